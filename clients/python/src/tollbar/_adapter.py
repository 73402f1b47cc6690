"""What the adapters of agent frameworks share."""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from tollbar._caller import Caller, acting, layered
from tollbar._decision import Decision, denial
from tollbar._defaults import completed
from tollbar._gate import Event, Gate, _nonce_field

log = logging.getLogger("tollbar")

Definitions = dict[str, dict[str, Any]]
Who = Caller | Callable[[Any], Caller] | None  # the function takes the run's context

# How soon the model sees the effect of `tollbar pin` or a new policy. Calls are always judged afresh.
KEEP_SECONDS = 60.0

_UNLISTED = denial({}, "unavailable", "The gate cannot decide just now.")
_CHANGED = denial({}, "tool_changed", "This tool is withheld, and must be reviewed with `tollbar pin`.")


def refusal(decision: Decision) -> str:
    """What the model gets in place of a tool's result."""
    return json.dumps({"status": "refused", "message": decision.explain()}, ensure_ascii=False)


class Toolbox:
    """Lists tools to the gate.

    Every listing holds all that are known so far, since the gate pins the first as complete.
    """

    def __init__(self, gate: Gate) -> None:
        self.known: Definitions = {}
        self._gate, self._lock = gate, threading.Lock()
        self._answers: dict[str, Definitions] = {}
        self._expiry = 0.0

    def add(self, definitions: Definitions) -> None:
        with self._lock:
            if (known := self.known | definitions) != self.known:
                self.known, self._answers = known, {}

    def visible(self, caller: Caller | None) -> Definitions | None:
        """Return what the caller's model may see, or None if the gate took no listing."""
        answers, key = self._slot(caller)
        if key not in answers:
            _keep(answers, key, self._gate.tools([*self.known.values()], caller=caller))
        return answers.get(key)

    async def avisible(self, caller: Caller | None) -> Definitions | None:
        answers, key = self._slot(caller)
        if key not in answers:
            _keep(answers, key, await self._gate.atools([*self.known.values()], caller=caller))
        return answers.get(key)

    def check(
        self,
        tool: str,
        arguments: Any,
        caller: Caller | None,
        defaults: dict[str, Any] | None = None,
        invocation: str | None = None,
    ) -> Decision:
        """Decide a call. Unless `defaults` is None, those and the definition's own complete its arguments.

        `invocation` is the framework's id for the call, by which the gate knows it again after its tool has paused.
        The gate goes by a tool's name, and another host may since have listed its own tool under that.
        """
        if (visible := self.visible(caller)) is None:
            return _UNLISTED
        if defaults is not None:
            arguments = completed(arguments, visible.get(tool, {}), defaults)
        call = self._gate._send(self._call(tool, arguments, caller, None, invocation))
        if call and tool in self.known and tool not in visible:
            self._answers = {}
            return call if tool in (self.visible(caller) or ()) else _CHANGED
        return call

    async def acheck(
        self,
        tool: str,
        arguments: Any,
        caller: Caller | None,
        nonce: str | None = None,
        defaults: dict[str, Any] | None = None,
        invocation: str | None = None,
    ) -> Decision:
        if (visible := await self.avisible(caller)) is None:
            return _UNLISTED
        if defaults is not None:
            arguments = completed(arguments, visible.get(tool, {}), defaults)
        call = await self._gate._asend(self._call(tool, arguments, caller, nonce, invocation))
        if call and tool in self.known and tool not in visible:
            self._answers = {}
            return call if tool in (await self.avisible(caller) or ()) else _CHANGED
        return call

    def _call(
        self, tool: str, arguments: Any, caller: Caller | None, nonce: str | None, invocation: str | None
    ) -> Event:
        event = self._gate._event("call", caller, tool=tool, arguments=arguments) | _nonce_field(nonce)
        if invocation:  # it is hashed, since some providers' ids are longer than the gate takes
            event["invocation"] = hashlib.sha256(invocation.encode(errors="replace")).hexdigest()
        return event

    def _slot(self, caller: Caller | None) -> tuple[dict[str, Definitions], str]:
        if time.monotonic() > self._expiry:
            self._answers, self._expiry = {}, time.monotonic() + KEEP_SECONDS
        whole = layered(acting.get(), caller)
        return self._answers, repr((whole.agent, whole.user, whole.grants))


def _keep(answers: dict[str, Definitions], key: str, listing: Decision) -> None:
    if not listing:
        log.error("the gate took no list of tools, so all are withheld: %s", listing.message)
        return
    for evaluation in listing.evaluations:
        log.warning("%s", evaluation.get("rationale"))
    answers[key] = {definition["name"]: definition for definition in listing.tools}
