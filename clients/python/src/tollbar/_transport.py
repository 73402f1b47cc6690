"""The two ways to reach a gate have one shape."""

from concurrent.futures import Future
from typing import Any, Protocol


class StartError(Exception):
    """The gate could not be started, or an adapter was given something that it cannot guard. The text says why."""


class Transport(Protocol):
    def submit(self, key: str, event: bytes) -> Future[Any]:
        """Send without blocking. The future gets the parsed answer, or an error."""

    def close(self) -> None: ...
