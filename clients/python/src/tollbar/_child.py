"""`tollbar check` as a child process."""

import contextlib
import os
import queue
import shutil
import subprocess
import sysconfig
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any

from tollbar import _json
from tollbar._transport import StartError

RESTART_AFTER = 1.0
START_TIMEOUT = 60.0
CLOSE_TIMEOUT = 10.0
PIPE_ROOM = 4096  # what an empty pipe takes without blocking, on any system


def find_binary() -> str:
    """Prefer the program that came with this package, since the two were made for each other."""
    name = "tollbar" + (sysconfig.get_config_var("EXE") or "")
    found = os.environ.get("TOLLBAR_BINARY") or _bundled(name) or shutil.which(name)
    if not found:
        raise StartError("there is no tollbar program; install this package from its wheel, or set TOLLBAR_BINARY")
    return found


def _bundled(name: str) -> str | None:
    from importlib import metadata  # slow to import, and often not needed

    places = [Path(__file__).parent.parent / "bin" / name]  # after `pip install --target`, whose record is wrong
    with contextlib.suppress(metadata.PackageNotFoundError):
        places += [Path(str(file.locate())) for file in metadata.files("tollbar") or () if file.name == name]
    return next((os.path.realpath(place) for place in places if place.is_file()), None)


class Child:
    """Keeps one process, and replaces it a moment after it dies. Calls meanwhile are denied."""

    def __init__(self, flags: list[str], restarts: bool) -> None:
        self._command = [find_binary(), "check", "--concurrent", *flags]
        self._restarts = restarts
        self._lock = threading.Lock()
        self._closed = False
        try:  # with no events, it only opens the policy and the state
            trial = subprocess.run(
                self._command, stdin=subprocess.DEVNULL, capture_output=True, timeout=START_TIMEOUT, check=False
            )
            if trial.returncode != 0:
                raise StartError(
                    trial.stderr.decode(errors="replace").strip() or f"tollbar ended with status {trial.returncode}"
                )
            self._process = _Process(self._command, os.getcwd(), dict(os.environ))
        except (OSError, subprocess.TimeoutExpired) as error:
            raise StartError(f"cannot run {self._command[0]}: {error}") from error
        _children.add(self)

    def submit(self, key: str, event: bytes) -> Future[Any]:
        with self._lock:
            old = self._process
            if self._closed:
                raise ConnectionError("the gate is closed")
            may_restart = old.refusing_since is not None and time.monotonic() - old.refusing_since > RESTART_AFTER
            if may_restart or old.owner != os.getpid():
                if not self._restarts:
                    raise ConnectionError("the gate's state was in the memory of another process")
                self._process = _Process(self._command, old.folder, old.environment)
                if self._closed:  # meanwhile
                    self._process.close()
            return self._process.submit(key, event)

    def close(self) -> None:
        self._closed = True
        if self._process.owner == os.getpid():
            self._process.close()

    def leave_to_parent(self) -> None:
        """In a fork, let go of the parent's process. A fork has our pipes and locks, but not our threads."""
        self._lock = threading.Lock()
        self._process.drop_pipes()


_children: "weakref.WeakSet[Child]" = weakref.WeakSet()


def _after_fork() -> None:
    for child in _children:
        child.leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class _Process:
    def __init__(self, command: list[str], folder: str, environment: dict[str, str]) -> None:
        self.owner, self.folder, self.environment = os.getpid(), folder, environment
        self.refusing_since: float | None = None
        # In a session of its own, Ctrl-C does not reach it. It ends when its input does.
        # The pipes have no buffers, whose locks a fork would find held.
        self._popen = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
        self._outbox: queue.SimpleQueue[tuple[str, bytes, Future[Any]] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[Future[Any]]] = {}
        self._ended = False
        for work, pipe in ((self._write, self._popen.stdin), (self._read, self._popen.stdout)):
            threading.Thread(target=work, args=(pipe,), name="tollbar", daemon=True).start()

    def submit(self, key: str, event: bytes) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._ended:
                self.refusing_since = self.refusing_since or time.monotonic()
                raise ConnectionError("the gate's process has ended")
            is_idle = not self._waiting
            self._waiting.setdefault(key, deque()).append(future)
            if is_idle and len(event) < PIPE_ROOM and self._popen.stdin:  # quicker than waking the writer
                with contextlib.suppress(OSError, ValueError):  # the reader reports a process that has gone
                    _write_line(self._popen.stdin, event)
                return future
        self._outbox.put((key, event, future))
        return future

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError):
            while item := self._outbox.get():
                key, event, future = item
                if future.cancelled():  # its sender has given up, so it must not be charged
                    self._forget(key, future)
                else:
                    _write_line(pipe, event)
        with self._lock:
            pipe.close()

    def _forget(self, key: str, future: Future[Any] | None = None) -> Future[Any] | None:
        with self._lock:
            futures = self._waiting.get(key)
            if not futures:
                return None
            future = future or futures[0]
            futures.remove(future)
            if not futures:
                del self._waiting[key]
            return future

    def _read(self, pipe: IO[bytes]) -> None:
        try:
            with contextlib.suppress(ValueError, ArithmeticError, RecursionError), pipe:
                for line in _lines(pipe):
                    answer = _json.loads(line)
                    key = answer.get("id") if isinstance(answer, dict) else None
                    future = self._forget(key) if isinstance(key, str) else None
                    if future is None:  # nothing that it says can be trusted now
                        break
                    if future.set_running_or_notify_cancel():
                        future.set_result(answer)
        finally:
            self._end()

    def _end(self) -> None:
        with self._lock:
            self._ended, waiting, self._waiting = True, self._waiting, {}
        for futures in waiting.values():
            for future in futures:
                if future.set_running_or_notify_cancel():
                    future.set_exception(
                        ConnectionError("the gate's process ended, or wrote something that is no decision")
                    )
        self.close()

    def close(self) -> None:
        self._outbox.put(None)
        try:
            self._popen.wait(CLOSE_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._popen.kill()
            self._popen.wait()

    def drop_pipes(self) -> None:
        """While a fork holds the process's input open, the parent cannot end it."""
        for pipe in (self._popen.stdin, self._popen.stdout):
            if pipe:
                pipe.close()


def _write_line(pipe: IO[bytes], line: bytes) -> None:
    rest = memoryview(line + b"\n")
    while rest:
        rest = rest[pipe.write(rest) :]


def _lines(pipe: IO[bytes]) -> Iterator[bytes]:
    parts: list[bytes] = []
    while chunk := pipe.read(1 << 16):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*parts, end])
            parts.clear()
        parts.append(rest)
