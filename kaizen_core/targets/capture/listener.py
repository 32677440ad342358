"""Receives what the hooks in `child/` send, on one loopback port for each of Kaizen's processes.

A hook opens a connection for each request, and sends lines of JSON. The first is an `Opening`, and the hook waits for
one byte in answer. After `RECORD` it sends a `Part` whenever more of the reply arrives, and then closes.
"""

import contextlib
import functools
import select
import socket
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Protocol

import msgspec

RECORD, IGNORE, STOP = b"y", b"n", b"s"

_MAX_OPENING = 256 * 1024 * 1024
_OPENING_SECONDS = 60


class Opening(msgspec.Struct):
    """A request that is about to be sent, or a message of `kaizen_tools`."""

    token: str
    test: str = ""
    method: str = ""
    url: str = ""
    data: bytes = b""
    call: dict[str, Any] | None = None
    reports_calls: bool = False


class Part(msgspec.Struct):
    status: int | None = None
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    simulated: bool = False
    data: bytes = b""
    failure: str | None = None


class Connection:
    def __init__(self, channel: socket.socket) -> None:
        self.is_open = True
        self._channel = channel
        self._unread = bytearray()

    def answer(self, byte: bytes) -> None:
        self._channel.sendall(byte)

    def wait(self) -> None:
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        poller.poll()

    def parts(self) -> Iterator[Part]:
        """Yield the parts that have arrived, without waiting. One thread at a time may call this."""
        while self.is_open:
            try:
                chunk = self._channel.recv(1 << 18, socket.MSG_DONTWAIT)
                self._unread += chunk
                self.is_open = bool(chunk)
                if b"\n" in chunk:
                    lines, _, self._unread = self._unread.rpartition(b"\n")
                    yield from _PARTS.decode_lines(lines)
            except BlockingIOError:
                return
            except (OSError, msgspec.DecodeError):
                self.is_open = False


class Receiver(Protocol):
    def receive(self, opening: Opening, connection: Connection) -> None:
        """Answer, and read the connection to its end. It is called on a thread of its own."""


_PARTS = msgspec.json.Decoder(Part)
_starting = threading.Lock()
receivers: weakref.WeakValueDictionary[str, Receiver] = weakref.WeakValueDictionary()
"""By token. Tokens are secret, so that no other program on the machine can add to a trial."""


def listening_port() -> int:
    """Start to listen, if this process does not yet."""
    with _starting:
        return _listen()


@functools.cache
def _listen() -> int:
    server = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)

    def accept() -> None:
        while True:
            with contextlib.suppress(OSError):
                threading.Thread(target=_serve, args=(server.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return int(server.getsockname()[1])


def _serve(channel: socket.socket) -> None:
    with channel, channel.makefile("rb") as lines, contextlib.suppress(OSError, msgspec.DecodeError):
        channel.settimeout(_OPENING_SECONDS)
        opening = msgspec.json.decode(lines.readline(_MAX_OPENING), type=Opening)
        channel.settimeout(None)
        if receiver := receivers.get(opening.token):
            receiver.receive(opening, Connection(channel))
