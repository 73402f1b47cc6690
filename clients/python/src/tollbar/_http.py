"""`tollbar serve`, over connections that are kept."""

import contextlib
import http.client
import os
import selectors
import ssl
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from tollbar import _json
from tollbar._transport import StartError

MAX_CONCURRENT = 64


class Remote:
    """Follows no redirect and repeats no request: the first would leak the token, the second could charge twice."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        self._timeout, self._closed, token = timeout, False, token.strip()
        try:
            self._url = urlsplit(url)
            is_address = self._url.scheme in ("http", "https") and self._url.hostname and self._url.port != 0
        except ValueError:
            is_address = False
        if not is_address:
            raise StartError("give url as http://HOST:PORT or https://HOST")
        if not token or not token.isascii() or not token.isprintable():
            raise StartError("give the token that `tollbar tokens create` printed, as token= or in TOLLBAR_TOKEN")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None
        self._start()

    def _start(self) -> None:
        self._workers = ThreadPoolExecutor(MAX_CONCURRENT, thread_name_prefix="tollbar")
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._owner = os.getpid()  # last, so that no other thread takes the parent's sockets

    def submit(self, key: str, event: bytes) -> Future[Any]:
        if self._closed:
            raise ConnectionError("the gate is closed")
        if self._owner != os.getpid():  # a fork has our sockets, but not our threads
            self._start()
        return self._workers.submit(self._post, event)

    def _post(self, event: bytes) -> Any:
        if self._closed:
            raise ConnectionError("the gate is closed")
        connection = self._connection()
        try:
            connection.request("POST", self._url.path.rstrip("/") + "/v1/events", event, self._headers)
            response = connection.getresponse()
            body = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        if self._closed:  # meanwhile
            self._hang_up()
        try:
            answer = _json.loads(body)
        except ValueError:
            answer = None
        if not isinstance(answer, dict) or response.status != 200 and answer.get("decision") != "deny":
            raise ConnectionError(
                f"the server answered {response.status} with no decision; check that it is `tollbar serve`"
            )
        return answer

    def _connection(self) -> http.client.HTTPConnection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                break
            if _is_open(connection):
                return connection
            connection.close()
        address = self._url.netloc.rpartition("@")[2]
        if self._tls:
            return http.client.HTTPSConnection(address, timeout=self._timeout, context=self._tls)
        return http.client.HTTPConnection(address, timeout=self._timeout)

    def close(self) -> None:
        self._closed = True
        if self._owner == os.getpid():  # cancelling what waits would raise in its tasks, so _post refuses it
            self._workers.shutdown(wait=False)
        self._hang_up()

    def _hang_up(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()


def _is_open(connection: http.client.HTTPConnection) -> bool:
    """An idle socket has something to read only once the server has closed it."""
    if connection.sock is None:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return not selector.select(0)
