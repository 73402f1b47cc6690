"""What the client knows of agent frameworks without importing them."""

import functools
import inspect
import re
import sys
from typing import Any, TypeVar

from tollbar._transport import StartError

E = TypeVar("E", bound=Exception)

# The classes, by package and name, of the objects that frameworks pass to a tool. No model can write one.
_CONTEXTS = {
    ("pydantic_ai", "RunContext"),
    ("agents", "RunContextWrapper"),
    ("google", "ReadonlyContext"),
    ("langgraph", "ToolRuntime"),
    ("langgraph", "Runtime"),
    ("langgraph", "BaseStore"),
    ("langchain_core", "BaseCallbackManager"),
    ("langchain_core", "BaseRunManager"),
    ("mcp", "Context"),
    ("fastmcp", "Context"),
}


def is_context(parameter: inspect.Parameter, value: object) -> bool:
    """Whether an argument is a framework's context.

    LangChain's config is a plain dict, which only its annotation tells.
    """
    if re.fullmatch(r"(<class ')?([\w.]+\.)?RunnableConfig('>)?", str(parameter.annotation)):
        return True
    return any((kind.__module__.partition(".")[0], kind.__name__) in _CONTEXTS for kind in type(value).__mro__)


def for_model(error: E) -> E:
    """Make an error one that Pydantic AI, if it is loaded, gives to the model. Any other would end its run."""
    failed = getattr(sys.modules.get("pydantic_ai.exceptions"), "ToolFailed", None)
    if failed is None:
        return error
    own: Any = type(error)
    both: E = Exception.__new__(_joined(own, failed), *error.args)
    vars(both).update(vars(error), message=str(error))
    return both


def as_told(error: BaseException) -> BaseException:
    """Return an error with all that a model would read of it.

    Pydantic AI gives the model a ValidationError's whole inputs, which the error's own text cuts short.
    """
    exceptions = sys.modules.get("pydantic_ai.exceptions")
    if exceptions is None or not isinstance(error, sys.modules["pydantic"].ValidationError):
        return error
    try:
        text = error.json(include_url=False)
    except ValueError:  # an input has no JSON form, such as bytes that are not UTF-8
        text = repr(error.errors(include_url=False))
    told: BaseException = exceptions.ModelRetry(text)
    told.__cause__ = error
    return told


def is_for_model(error: BaseException) -> bool:
    """Whether a tool raised this for Pydantic AI to give to the model."""
    names = {kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "pydantic_ai.exceptions"}
    return bool(names & {"ModelRetry", "ToolFailed"})


@functools.cache
def _joined(own: Any, failed: Any) -> Any:
    # No module has this class, so it is pickled as the plain one.
    members = {"__module__": own.__module__, "__reduce__": lambda error: (own, error.args)}
    return type(own.__name__, (own, failed), members)


def require(extra: str, owner: object, *names: str) -> None:
    """Raise StartError if a framework's module, class or object lacks a private name, without which
    a guard could lapse.
    """
    for name in names:
        if not hasattr(owner, name):
            lack = f"{getattr(owner, '__name__', type(owner).__name__)} has no {name}"
            raise StartError(
                f"cannot guard this version of the framework: {lack}; install one that the extra `{extra}` allows"
            )
