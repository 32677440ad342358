"""Kaizen's side of the connection to a host."""

import contextlib
import pickle
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ..records.base import POLL_SECONDS
from ..records.errors import KaizenError, Outage
from ..runner.hooks import HOOK_SECONDS
from ..targets.process import Processes, describe_exit
from .budget import Budget
from .host import Batch, Reply, Setup
from .shared_budget import serve_budget

_START = "from kaizen_core.experiment.host import main; main()"


class NoOverlay(Exception):
    """This machine does not allow the mounts that an overlay needs."""


class HostProcess:
    """Starts at once, and loads its modules while it waits for `set_up`."""

    def __init__(self, processes: Processes) -> None:
        self.is_busy = self.is_stopped = False
        self.setup_namespace: str | None = None
        """Set if the suite's `setup` lasts as long as this host."""
        self._processes = processes
        self._channel, theirs = socket.socketpair()
        self._buffer = bytearray()
        self._decoder = msgspec.json.Decoder(Reply)
        self._budget_channel, their_budget = socket.socketpair()
        self._sharing: threading.Thread | None = None
        with theirs, their_budget:
            fds = [theirs.fileno(), their_budget.fileno()]
            argv = [sys.executable, "-P", "-c", _START, *map(str, fds)]
            # What a project's own checks print goes to standard error, as it does in `kaizen run`.
            self._child = processes.start(argv, Path("/"), stdout=2, stderr=2, pass_fds=fds)

    @property
    def pid(self) -> int:
        return self._child.pid

    def set_up(self, setup: Setup) -> None:
        [ready] = self.ask(setup)
        self.setup_namespace = ready.setup_namespace

    def share(self, budget: Budget) -> None:
        """Have its trials spend from this budget, as they go."""
        if not self._sharing:
            self._sharing = threading.Thread(target=serve_budget, args=(self._budget_channel, budget), daemon=True)
            self._sharing.start()

    def ask(self, request: Setup | Batch) -> Iterator[Reply]:
        """Send a request, and yield its replies up to the one that ends it."""
        self.is_busy = True
        with contextlib.suppress(ConnectionError):  # Reading says how it ended.
            self._channel.sendall(pickle.dumps(request))
        while self.is_busy:
            for reply in self._receive():
                self.is_busy = reply.trial is not None
                if reply.no_overlay:
                    raise NoOverlay(reply.problem)
                if reply.problem:
                    raise (Outage if reply.is_outage else KaizenError)(reply.problem)
                yield reply

    def stop(self) -> None:
        """Ask it to end. It stops its trials, and runs the teardown hooks that are due."""
        if self.is_stopped:
            return
        self.is_stopped = True
        with contextlib.suppress(OSError):
            if self.is_busy:
                self._child.terminate()
            self._channel.shutdown(socket.SHUT_RD if self.is_busy else socket.SHUT_RDWR)

    def close(self) -> None:
        self.stop()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(HOOK_SECONDS)
        finally:
            self._processes.stop(self._child)
            self._channel.close()
            self._budget_channel.close()

    def _receive(self) -> list[Reply]:
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        while True:
            if not poller.poll(POLL_SECONDS * 1000):
                continue
            try:
                chunk = self._channel.recv(1 << 20)
            except OSError:
                chunk = b""
            if not chunk:
                raise Outage(f"The process that runs an arm's trials {describe_exit(self._child.wait())}.")
            self._buffer += chunk
            if b"\n" in chunk:
                lines, _, self._buffer = self._buffer.rpartition(b"\n")
                return self._decoder.decode_lines(lines)
