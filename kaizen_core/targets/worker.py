"""Our end of one Python worker process."""

import contextlib
import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from .pool import PoolMember
from .process import MAX_OUTPUT, Tail, describe_exit, kill_group
from .reasons import TOO_LONG, timed_out

_DECODER = msgspec.json.Decoder()


class WorkerFailure(Exception):
    """The worker was stopped before it replied. The message says why."""


class PythonWorker(PoolMember):
    """Made before its process, which is given `child_fds`: a socket for requests, and a pipe for its log."""

    def __init__(self) -> None:
        self._channel, child_channel = socket.socketpair()
        self._log_fd, child_log = os.pipe()
        self.child_fds: tuple[int, ...] = (child_channel.detach(), child_log)
        self._log = Tail()
        self._unread = bytearray()
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        self._poller.register(self._log_fd, select.POLLIN)
        self._reap: Callable[[], int | None] | None = None
        self._pid = 0
        self.alive = True

    @property
    def usable(self) -> bool:
        return self.alive

    def started(self, pid: int, reap: Callable[[], int | None]) -> None:
        """`reap` waits for the dead process, and gives its exit code."""
        self._pid, self._reap = pid, reap
        self._close_child_fds()

    def ask(self, request: Any, timeout: float, fds: Sequence[int] = ()) -> dict[str, Any]:
        """The first reply. Raises `WorkerFailure`. With no request, only waits."""
        self.send(request, fds)
        return self.replies(timeout)[0]

    def send(self, request: Any, fds: Sequence[int] = ()) -> None:
        with contextlib.suppress(OSError):  # Its death is told when the reply is missed.
            if fds:
                socket.send_fds(self._channel, [b"{}\n"], fds)
            elif request is not None:
                self._channel.sendall(msgspec.json.encode(request) + b"\n")

    def replies(self, timeout: float) -> list[dict[str, Any]]:
        """All that have come, after waiting for one. Raises `WorkerFailure`."""
        try:
            replies: list[dict[str, Any]] = _DECODER.decode_lines(self._read(timeout))
        except (OSError, EOFError, msgspec.DecodeError):
            code = self.stop()
            raise WorkerFailure(
                f"the process {'died' if code is None else describe_exit(code)} without answering"
            ) from None
        # What was printed before these is the first one's. A worker stops at a reply whose printing is still unread.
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
            kill_group(self._pid)
            code = self._reap()
        self._close_child_fds()
        self._drain()
        self._channel.close()
        os.close(self._log_fd)
        return code

    def _read(self, timeout: float) -> bytearray:
        """Whole lines. The log is only read while no reply waits, so that it is never ahead of the replies."""
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0 and len(self._unread) <= MAX_OUTPUT:
            ready = dict(self._poller.poll(left * 1000))
            if self._channel.fileno() in ready:
                if not (chunk := self._channel.recv(1 << 16)):
                    raise EOFError
                self._unread += chunk
                if b"\n" in chunk:
                    lines, _, self._unread = self._unread.rpartition(b"\n")
                    return lines
            elif ready and not self._log.read(self._log_fd):
                self._poller.unregister(self._log_fd)
        self.stop()
        raise WorkerFailure(timed_out(timeout) if left <= 0 else TOO_LONG)

    def _drain(self) -> bool:
        return self._log_fd in dict(self._poller.poll(0)) and self._log.read(self._log_fd)

    def _close_child_fds(self) -> None:
        for fd in self.child_fds:
            os.close(fd)
        self.child_fds = ()
