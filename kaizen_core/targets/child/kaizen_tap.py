"""Copies one request, and its reply, to Kaizen as they happen. `capture/listener.py` describes the messages."""

from __future__ import annotations

import _socket  # Not `socket`, which tests patch.
import re
from binascii import b2a_base64
from json import dumps
from os import _exit, close, read, write  # Bound now, for the same reason.

import kaizen_capture

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_REFUSALS = 20
_refusals = 0


class RequestRefused(BaseException):
    """Not an `Exception`, so that neither an SDK's retries nor the agent's own handlers go on after it."""


class Tap:
    """One connection to Kaizen. It never raises: if Kaizen has gone, the agent goes on unrecorded."""

    def __init__(self, host: str = "") -> None:
        self.host = host
        self._fd: int | None = None
        port, self._token, _ = kaizen_capture.address.split(":", 2)
        connection = _socket.socket()
        try:
            connection.settimeout(None)
            connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            connection.connect(("127.0.0.1", int(port)))
        except OSError:
            connection.close()
        else:
            self._fd = connection.detach()

    def ask(self, **fields: Any) -> bytes:
        """Send the first message, and wait for the answer."""
        self._send(token=self._token, test=kaizen_capture.test, **fields)
        try:
            return b"" if self._fd is None else read(self._fd, 1)
        except OSError:
            return b""

    def response(self, status: int, headers: Any, *, simulated: bool = False) -> None:
        self._send(
            status=status, headers={str(name).lower(): str(value) for name, value in headers}, simulated=simulated
        )

    def data(self, chunk: Any) -> None:
        if chunk:
            self._send(data=b2a_base64(chunk, newline=False).decode())

    def fail(self, problem: BaseException) -> None:
        self._send(failure=type(problem).__name__)
        self.close()

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            close(fd)

    __del__ = close

    def _send(self, **message: Any) -> None:
        unsent = memoryview(dumps(message).encode() + b"\n")
        try:
            while unsent and self._fd is not None:
                unsent = unsent[write(self._fd, unsent) :]
        except OSError:
            self.close()


def host_of(url: str) -> str:
    return re.sub(r"^\w+://([^/]*@)?|(:\d+)?([/?].*)?$", "", url).lower()


def open_tap(method: str, url: str, body: Any) -> Tap | None:
    """Return a tap if Kaizen takes this for a model request. Raises `RequestRefused` at the spending cap."""
    global _refusals
    if isinstance(body, str):
        body = body.encode("utf-8", "replace")
    elif not isinstance(body, (bytes, bytearray)):
        body = b""
    if b'"model"' not in body and not re.search(kaizen_capture.address.split(":", 2)[2], url):
        return None
    tap = Tap(host_of(url))
    answer = tap.ask(method=method.upper(), url=url, data=b2a_base64(body, newline=False).decode())
    if answer == b"y":
        return tap
    tap.close()
    if answer != b"s":
        return None
    _refusals += 1
    if _refusals > _MAX_REFUSALS:  # The agent catches everything, and would loop until its time-out.
        _exit(1)
    raise RequestRefused("Kaizen's spending cap allows no more model requests.")
