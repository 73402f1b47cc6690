"""The client. It sends events and checks the answers; the gate alone decides."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import secrets
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from tollbar import _decision, _json
from tollbar._caller import Caller, acting, given, layered
from tollbar._child import Child
from tollbar._decision import Decision
from tollbar._http import Remote
from tollbar._transport import StartError, Transport

log = logging.getLogger("tollbar")

Event = dict[str, Any]
Path = str | os.PathLike[str]
_G = TypeVar("_G", bound="Gate")


class Gate:
    """Decides events under a policy file, or through the server at `url`.

    `state`, `key_dir` and `definitions` are the command's flags. `caller` is the default one, and
    `timeout` is in seconds, for each decision. If it cannot start, it raises `StartError`.

    It is safe to share between threads and tasks. Once it has started, whatever goes wrong is
    a deny, and no method raises. Each method has an async twin whose name starts with `a`.
    """

    def __init__(
        self,
        policy: Path | None = None,
        *,
        state: Path | None = None,
        key_dir: Path | None = None,
        definitions: Path | None = None,
        url: str | None = None,
        token: str | None = None,
        caller: Caller | None = None,
        timeout: float = 60.0,
    ) -> None:
        paths = {"policy": policy, "state": state, "key-dir": key_dir, "definitions": definitions}
        flags = {name: os.fspath(value) for name, value in paths.items() if value is not None}
        self._transport: Transport
        if url is not None and flags or url is None and token is not None:
            raise StartError("give a policy and its state, or else a url and its token")
        if url is not None:
            self._transport = Remote(url, token or os.environ.get("TOLLBAR_TOKEN", ""), timeout)
        else:
            is_durable = (flags.get("state") or os.environ.get("TOLLBAR_STATE")) != "memory"
            self._transport = Child([f"--{name}={value}" for name, value in flags.items()], restarts=is_durable)
        self._caller = layered(Caller(session=secrets.token_hex(12)), caller)
        self._timeout = timeout
        self._close = weakref.finalize(self, self._transport.close)

    def close(self) -> None:
        """End the child process, which signs a last checkpoint. Later events are denied."""
        self._close()

    def __enter__(self: _G) -> _G:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        caller: Caller | None = None,
        cwd: Path | None = None,
        nonce: str | None = None,
    ) -> Decision:
        """Decide a call. Run the tool only if that is allowed, and only with the decision's `arguments`.

        Of one caller's calls that have the same `nonce`, only one is allowed.
        """
        return self._send(self._event("call", caller, tool=tool, arguments=arguments, cwd=cwd) | _nonce_field(nonce))

    async def acheck(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        caller: Caller | None = None,
        cwd: Path | None = None,
        nonce: str | None = None,
    ) -> Decision:
        """The async form of `check`."""
        return await self._asend(
            self._event("call", caller, tool=tool, arguments=arguments, cwd=cwd) | _nonce_field(nonce)
        )

    def run(self, tool: str, arguments: Mapping[str, Any], *, caller: Caller | None = None) -> Decision:
        """Decide a call of a sandbox tool, and have the gate run it.

        Show the model only an allowed decision's `result`.
        """
        return self._send(self._event("run", caller, tool=tool, arguments=arguments))

    async def arun(self, tool: str, arguments: Mapping[str, Any], *, caller: Caller | None = None) -> Decision:
        """The async form of `run`."""
        return await self._asend(self._event("run", caller, tool=tool, arguments=arguments))

    def report(self, call: Decision, result: Any, *, error: bool = False, timeout: bool = False) -> Decision:
        """Say how an allowed call ended: with a result, or an exception.

        Show the model only an allowed decision's `result`.

        `timeout` says that nobody knows whether the tool did its work, so the call keeps its charge.
        """
        return self._send(_outcome(call, result, error, timeout))

    async def areport(self, call: Decision, result: Any, *, error: bool = False, timeout: bool = False) -> Decision:
        """The async form of `report`."""
        return await self._asend(_outcome(call, result, error, timeout))

    def prompt(self, text: str, *, caller: Caller | None = None) -> Decision:
        """Say what the user wrote. Give the model only an allowed decision's `text`."""
        return self._send(self._event("prompt", caller, text=text))

    async def aprompt(self, text: str, *, caller: Caller | None = None) -> Decision:
        """The async form of `prompt`."""
        return await self._asend(self._event("prompt", caller, text=text))

    def reply(self, text: str, *, caller: Caller | None = None) -> Decision:
        """Screen what the model wrote. Show the user only an allowed decision's `text`."""
        return self._send(self._event("reply", caller, text=text))

    async def areply(self, text: str, *, caller: Caller | None = None) -> Decision:
        """The async form of `reply`."""
        return await self._asend(self._event("reply", caller, text=text))

    def tools(self, definitions: Sequence[Mapping[str, Any]], *, caller: Caller | None = None) -> Decision:
        """Give the complete list of tools. The decision's `tools` are what the model may see."""
        return self._send(self._event("tools", caller, tools=definitions))

    async def atools(self, definitions: Sequence[Mapping[str, Any]], *, caller: Caller | None = None) -> Decision:
        """The async form of `tools`."""
        return await self._asend(self._event("tools", caller, tools=definitions))

    def confirm(
        self, approval: str, approved: bool, *, remember: str | None = None, caller: Caller | None = None
    ) -> Decision:
        """Pass on the answer of a call's own user. After a yes, check the call again.

        With `remember`, which is "session" or a length of time such as "8h", a yes holds for later calls too.
        """
        return self._send(self._confirmation(approval, approved, remember, caller))

    async def aconfirm(
        self, approval: str, approved: bool, *, remember: str | None = None, caller: Caller | None = None
    ) -> Decision:
        """The async form of `confirm`."""
        return await self._asend(self._confirmation(approval, approved, remember, caller))

    def _confirmation(self, approval: str, approved: bool, remember: str | None, caller: Caller | None) -> Event:
        event = self._event("confirm", caller, approval=approval, approved=approved)
        return event | ({"remember": remember} if remember and approved else {})

    def _event(self, kind: str, caller: Caller | None, **fields: Any) -> Event:
        who = given(self._caller, acting.get(), caller)
        event = {"id": secrets.token_hex(12), "type": kind, "session": who.pop("session")}
        return event | ({"caller": who} if who else {}) | fields

    def _submit(self, event: Event) -> Future[Any]:
        try:
            text = _json.dumps(_json.plain(event, lenient=event["type"] == "result"))
        except Exception as error:  # the objects' own methods may raise anything
            raise _Unreadable(error) from error
        return self._transport.submit(event["id"], text.encode())

    def _send(self, event: Event) -> Decision:
        try:
            future = self._submit(event)
            try:
                return _decision.read(future.result(self._timeout), event)
            finally:
                future.cancel()
        except Exception as error:
            return _failure(event, error)

    async def _asend(self, event: Event) -> Decision:
        try:
            future = self._submit(event)
            try:
                await _settled(future, self._timeout)
                return _decision.read(future.result(0), event)
            finally:
                future.cancel()
        except Exception as error:
            return _failure(event, error)


async def _settled(future: Future[Any], timeout: float) -> None:
    """Wait until a future is done, or the time is up.

    Before Python 3.12, asyncio.wait_for drops a cancellation that comes with the answer, and the tool would run.
    """
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(woken.set)

    future.add_done_callback(wake)
    timer = loop.call_later(timeout, woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()


class _Unreadable(Exception):
    """An event has no JSON form."""


class Unscreenable(TypeError):
    """A tool has run, and what it returned cannot be shown to the gate."""


_TIMEOUTS = (TimeoutError, concurrent.futures.TimeoutError)


def _failure(event: Event, error: Exception) -> Decision:
    kind = {"type": event["type"]}
    if isinstance(error, _Unreadable):
        return _decision.denial(kind, "request_invalid", f"The request cannot be sent: {error}.")
    cause = "it did not answer in time" if isinstance(error, _TIMEOUTS) else error
    log.error("denied, since the gate gave no decision: %s", cause)
    return _decision.denial(kind, "unavailable", "The gate cannot decide just now.", cause)


def _nonce_field(nonce: str | None) -> Event:
    return {} if nonce is None else {"nonce": nonce}


def _outcome(call: Decision, result: Any, error: bool, timeout: bool) -> Event:
    if isinstance(result, BaseException):
        result, error, timeout = error_text(result), True, timeout or _is_unclear(result)
    event = {"id": secrets.token_hex(12), **call._event, "type": "result", "result": result, "error": error}
    return event | {"timeout": True} if timeout else event


def paused(call: Decision, result: Any = "") -> Event:
    """Return the result of a call whose tool waits for a person, and then starts again. Its repeat takes its place."""
    return _outcome(call, result, error=True, timeout=False) | {"restarted": True}


def error_text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return type(error).__name__


def _is_unclear(error: BaseException) -> bool:
    """Whether the tool may have done its work all the same. Libraries' timeouts share only a word."""
    seen: dict[int, BaseException] = {}
    causes: list[object] = [error]
    while causes:
        cause = causes.pop()
        if isinstance(cause, BaseException) and id(cause) not in seen:
            seen[id(cause)] = cause
            members = getattr(cause, "exceptions", ())  # of an exception group
            causes += [cause.__cause__, cause.__context__, *(members if isinstance(members, tuple) else ())]
    return any(
        not isinstance(e, Exception)
        or isinstance(e, Unscreenable)
        or any("timeout" in t.__name__.lower() for t in type(e).__mro__)
        for e in seen.values()
    )
