"""Kaizen's side of the connection to one Python worker process."""

import contextlib
import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from .capture.traffic import Traffic
from .pool import PoolMember
from .process import MAX_OUTPUT, Tail, describe_exit, kill_group
from .reasons import TOO_LONG, timed_out

_DECODER = msgspec.json.Decoder()


class WorkerFailure(Exception):
    """The worker crashed, timed out or sent too much, and has been stopped. The message says which."""


class PythonWorker(PoolMember):
    """A handle on a worker. Create it first, then give the process `child_fds`: a request socket and a log pipe."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic = traffic
        self._channel, child_channel = socket.socketpair()
        self._log_fd, child_log = os.pipe()
        self.child_fds: tuple[int, ...] = (child_channel.detach(), child_log)
        self._log = Tail()
        self._buffer = bytearray()
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        self._poller.register(self._log_fd, select.POLLIN)
        self._reap: Callable[[], int | None] | None = None
        self.alive = True

    @property
    def usable(self) -> bool:
        """An idle worker sends nothing, so its channel can be read only if it has died."""
        return self.alive and self._channel.fileno() not in dict(self._poller.poll(0))

    def started(self, pid: int, reap: Callable[[], int | None]) -> None:
        """Attach the process. `reap` waits for it once it is killed, and returns its exit code."""
        self.pid, self._reap = pid, reap
        self._close_child_fds()

    def ask(self, request: Any, timeout: float, fds: Sequence[int] = ()) -> dict[str, Any]:
        """Send the request, if there is one, and return the first reply. Raises `WorkerFailure`."""
        self.send(request, fds)
        return self.replies(timeout)[0]

    def send(self, request: Any, fds: Sequence[int] = ()) -> None:
        with contextlib.suppress(OSError):  # A dead worker is reported by `replies`.
            if fds:
                socket.send_fds(self._channel, [msgspec.json.encode(request) + b"\n"], fds)
            elif request is not None:
                self._channel.sendall(msgspec.json.encode(request) + b"\n")

    def replies(self, timeout: float) -> list[dict[str, Any]]:
        """Wait for at least one reply, and return all that have arrived. Raises `WorkerFailure`."""
        if not self.alive:  # Its descriptors are closed, and their numbers may be another worker's by now.
            raise WorkerFailure("the process died without answering")
        try:
            replies: list[dict[str, Any]] = _DECODER.decode_lines(self._read(timeout))
        except (OSError, EOFError, msgspec.DecodeError):
            code = self.stop()
            how = "died" if code is None else describe_exit(code)
            raise WorkerFailure(f"the process {how} without answering") from None
        # Log text read so far belongs to the first reply. Text still in the pipe belongs to the last, because a worker
        # ends its batch when it has unread output.
        if self._log.data:
            replies[0]["log"] = self.take_log()
        if not replies[-1].get("more") and self._drain():
            replies[-1]["log"] = replies[-1].get("log", "") + self.take_log()
        return replies

    def take_log(self) -> str:
        log, self._log = self._log, Tail()
        return log.text()

    def stop(self) -> int | None:
        if not self.alive:
            return None
        self.alive = False
        code = None
        if self._reap:
            kill_group(self.pid)
            code = self._reap()
        self._close_child_fds()
        self._drain()
        self._channel.close()
        os.close(self._log_fd)
        return code

    def _read(self, timeout: float) -> bytearray:
        """Read whole reply lines. The log is read only while no reply is pending, so it never gets ahead of them."""
        deadline = time.monotonic() + timeout
        while (remaining := deadline - time.monotonic()) > 0 and len(self._buffer) <= MAX_OUTPUT:
            ready = dict(self._poller.poll(remaining * 1000))
            if self._channel.fileno() in ready:
                if not (chunk := self._channel.recv(1 << 16)):
                    raise EOFError
                self._buffer += chunk
                if b"\n" in chunk:
                    lines, _, self._buffer = self._buffer.rpartition(b"\n")
                    return lines
            elif ready and not self._log.read(self._log_fd):
                self._poller.unregister(self._log_fd)
        self.stop()
        raise WorkerFailure(timed_out(timeout) if remaining <= 0 else TOO_LONG)

    def _drain(self) -> bool:
        return self._log_fd in dict(self._poller.poll(0)) and self._log.read(self._log_fd)

    def _close_child_fds(self) -> None:
        for fd in self.child_fds:
            os.close(fd)
        self.child_fds = ()
