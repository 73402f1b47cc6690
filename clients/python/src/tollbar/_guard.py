"""A decorator that puts any function behind the gate."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Any, TypeVar

from tollbar import _json
from tollbar._caller import holding, permit
from tollbar._decision import Decision, Refused
from tollbar._defaults import defaults_of
from tollbar._frameworks import as_told, for_model, is_context, is_for_model
from tollbar._gate import Gate, Unscreenable, error_text

R = TypeVar("R")


class ToolError(Exception):
    """Stands in for a tool's exception, whose own text had something masked."""


def guard(
    gate: Gate, *, name: str | None = None, ignore: Collection[str] = ("self", "cls")
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Check each call of a function, and report its result. A refusal raises `Refused`.

    The tool has the function's name, unless `name` gives another. The gate does not
    see a framework's context or the parameters in `ignore`, and fills in those that the policy binds.
    """
    if not isinstance(gate, Gate):
        raise TypeError("write @guard(gate)")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator's output cannot be screened as a whole; guard a function that returns a list")
        tool, parameters = name or function.__name__, _Parameters(function, ignore)

        def call_event(arguments: dict[str, Any]) -> dict[str, Any]:
            event = gate._event("call", None, tool=tool, arguments=arguments)
            unused = {key: value for key, value in parameters.defaults.items() if key not in arguments}
            return event | {"defaults": unused} if unused else event

        def call(*args: Any, **kwargs: Any) -> Any:
            arguments, ignored = parameters.split(args, kwargs)
            decision = allowed(gate._send(call_event(arguments)))
            try:
                with holding(permit, decision.permit):
                    result = whole(parameters.apply(ignored | decision.arguments, arguments))
            except BaseException as error:
                told = as_told(error)
                check_error(gate.report(decision, told), told)
                raise
            return allowed(gate.report(decision, result)).result

        async def acall(*args: Any, **kwargs: Any) -> Any:
            arguments, ignored = parameters.split(args, kwargs)
            decision = allowed(await gate._asend(call_event(arguments)))
            try:
                with holding(permit, decision.permit):
                    result = whole(await parameters.apply(ignored | decision.arguments, arguments))
            except BaseException as error:
                told = as_told(error)
                check_error(await gate.areport(decision, told), told)
                raise
            return allowed(await gate.areport(decision, result)).result

        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        return functools.wraps(function)(acall if is_async else call)

    return decorate


def allowed(decision: Decision) -> Decision:
    if not decision:
        raise for_model(Refused(decision))
    return decision


def check_error(report: Decision, error: BaseException) -> None:
    """Raise in place of an error whose text may not reach the model. A cancellation goes on."""
    if not isinstance(error, Exception) or report and report.result == error_text(error):
        return
    stand_in = ToolError(report.result) if report else Refused(report)
    raise (for_model(stand_in) if is_for_model(error) else stand_in) from None


def whole(result: Any) -> Any:
    """Return a result, or raise Unscreenable if its content is yet to be made."""
    if inspect.iscoroutine(result):
        result.close()
    if inspect.isawaitable(result) or isinstance(result, (Iterator, AsyncIterator)):
        raise Unscreenable("a guarded function must return its whole result, not a coroutine or an iterator")
    return result


class _Parameters:
    """Turns a call into named arguments, and back."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self._function, self._signature = function, inspect.signature(function)
        self._ignore = set([ignore] if isinstance(ignore, str) else ignore) & self._signature.parameters.keys()
        self._rest = next((p.name for p in self._signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)
        self.defaults = {
            name: value
            for name, value in defaults_of(function).items()
            if name not in self._ignore and not is_context(self._signature.parameters[name], value)
        }

    def split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        given = dict(self._signature.bind_partial(*args, **kwargs).arguments)
        rest = given.pop(self._rest, {}) if self._rest else {}
        if clash := rest.keys() & self._signature.parameters.keys() - {self._rest}:
            raise TypeError(f"{min(clash)} cannot be given by name")
        contexts = {name for name, value in given.items() if is_context(self._signature.parameters[name], value)}
        ignored = {name: given.pop(name) for name in self._ignore | contexts if name in given}
        return given | rest, ignored

    def apply(self, judged: dict[str, Any], given: Collection[str]) -> Any:
        """Call the function. A default that the gate has left alone is passed as the object that it is."""
        added = [name for name in self.defaults if name in judged and name not in given]
        unchanged = [name for name in added if _json.same_json(self.defaults[name], judged[name])]
        arguments = judged | {name: self.defaults[name] for name in unchanged}
        named = self._signature.parameters.keys() - {self._rest}
        call = self._signature.bind_partial()
        call.arguments.update({name: value for name, value in arguments.items() if name in named})
        call.apply_defaults()
        return self._function(
            *call.args, **call.kwargs, **{name: value for name, value in arguments.items() if name not in named}
        )
