"""Who acts, and what a running tool may find in its context."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Who acts. Take it from your own sign-in, never from the model. What is None comes from the gate."""

    agent: str | None = None
    user: str | None = None
    grants: Sequence[str] | None = None
    claims: Mapping[str, Any] | None = None
    session: str | None = None
    """Names the conversation, which is where facts are kept."""

    def __post_init__(self) -> None:
        if isinstance(self.grants, str):
            raise TypeError(f"grants is a list; write grants=[{self.grants!r}]")


def given(*callers: Caller | None) -> dict[str, Any]:
    """Let each caller fill in or replace the fields of those before it."""
    return {name: value for caller in callers if caller for name, value in vars(caller).items() if value is not None}


def layered(*callers: Caller | None) -> Caller:
    return Caller(**given(*callers))


acting: ContextVar[Caller | None] = ContextVar("tollbar.caller", default=None)
permit: ContextVar[str | None] = ContextVar("tollbar.permit", default=None)


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def is_inside_tool() -> bool:
    """Whether a guarded tool is running.

    An agent that a tool runs talks with a model, whose words must vouch for nothing.
    """
    return permit in copy_context()


def acting_as(caller: Caller) -> AbstractContextManager[None]:
    """Make this the caller inside a `with` block, and in the tasks that it starts."""
    return holding(acting, layered(acting.get(), caller))


def current_permit() -> str | None:
    """Inside a guarded tool, return its call's permit, if the policy gives one."""
    return permit.get()
