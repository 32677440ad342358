"""Our end of one Python worker process."""

import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from .process import MAX_OUTPUT, Tail, describe_exit, kill_group


class Lost(Exception):
    """The worker was stopped before it replied. The message says why."""


class Worker:
    """Made before its process, which is given `far_ends`: a socket for requests, and a pipe for its log."""

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._log_fd, their_log = os.pipe()
        self.far_ends: tuple[int, ...] = (theirs.detach(), their_log)
        self._log = Tail()
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        self._poller.register(self._log_fd, select.POLLIN)
        self._reap: Callable[[], int | None] | None = None
        self._pid = 0
        self.alive = True

    def started(self, pid: int, reap: Callable[[], int | None]) -> None:
        """`reap` waits for the dead process, and gives its exit code."""
        self._pid, self._reap = pid, reap
        self._close_far_ends()

    def ask(self, request: Any, timeout: float, fds: Sequence[int] = ()) -> dict[str, Any]:
        """Raises `Lost`. With no request, only waits for a reply."""
        try:
            if fds:
                socket.send_fds(self._channel, [b"{}\n"], fds)
            elif request is not None:
                self._channel.sendall(msgspec.json.encode(request) + b"\n")
            reply: dict[str, Any] = msgspec.json.decode(self._read(timeout))
        except (OSError, EOFError, msgspec.DecodeError):
            code = self.stop()
            raise Lost(f"the process {'died' if code is None else describe_exit(code)} without answering") from None
        return reply

    def take_log(self) -> str:
        if not self._log.data:
            return ""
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
        self._close_far_ends()
        if any(fd == self._log_fd for fd, _ in self._poller.poll(0)):
            self._log.read(self._log_fd)
        self._channel.close()
        os.close(self._log_fd)
        return code

    def _read(self, timeout: float) -> bytearray:
        deadline = time.monotonic() + timeout
        reply = bytearray()
        while not reply.endswith(b"\n"):
            left = deadline - time.monotonic()
            if left <= 0 or len(reply) > MAX_OUTPUT:
                self.stop()
                too_large = f"the output is larger than {MAX_OUTPUT >> 20} MB"
                raise Lost(f"timed out after {timeout:.3g} s" if left <= 0 else too_large)
            for fd, _ in self._poller.poll(left * 1000):
                if fd == self._log_fd:
                    if not self._log.read(fd):
                        self._poller.unregister(fd)
                elif chunk := self._channel.recv(1 << 16):
                    reply += chunk
                else:
                    raise EOFError
        return reply

    def _close_far_ends(self) -> None:
        for fd in self.far_ends:
            os.close(fd)
        self.far_ends = ()
