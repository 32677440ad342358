"""Processes that outlast one call: when they start, which trials share them, and when they are replaced."""

import contextlib
import os
import select
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from ..records.base import replace
from ..records.trial import Trace
from .process import Processes, Tail, describe_exit, kill_group
from .reasons import cannot_start

MIN_START_SECONDS = 5.0
"""Starting has a deadline of its own: the case's, or this if that is shorter."""


class StartFailure(Exception):
    def __init__(self, trace: Trace) -> None:
        self.trace = trace


class Service:
    """Something that answers calls, with the process behind it if Kaizen started one."""

    def __init__(self, processes: Processes) -> None:
        self.processes = processes
        self.child: subprocess.Popen[bytes] | None = None
        self.retired = False
        self.lost = False
        """Whether a trial saw it die or hang."""
        self.users = 0
        self.crowded = False
        """Whether trials have overlapped on it."""
        self._tail = Tail()
        self._pipe: int | None = None
        self._reading = threading.Lock()
        self._reader: threading.Thread | None = None

    def start(self, timeout: float) -> None:
        """Return once it can be called, or raise `StartFailure`."""
        raise NotImplementedError

    def launch(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, piped: bool = False, fds: Sequence[int] = ()
    ) -> None:
        """What it prints is its log, except that a `piped` process is spoken to on standard input and output."""
        self._pipe, theirs = os.pipe()
        os.set_blocking(self._pipe, False)
        self._reader = threading.Thread(target=self._drain, args=(self._pipe,), daemon=True)
        self._reader.start()
        stdin, stdout = (subprocess.PIPE, subprocess.PIPE) if piped else (subprocess.DEVNULL, theirs)
        try:
            child = self.processes.start(argv, cwd, env=env, stdin=stdin, stdout=stdout, stderr=theirs, pass_fds=fds)
        except OSError as problem:
            raise StartFailure(Trace(error=cannot_start(argv if cwd.is_dir() else [str(cwd)], problem))) from problem
        finally:
            os.close(theirs)
        self.child = child

    @property
    def usable(self) -> bool:
        return not self.retired and not (self.child and self.child.poll() is not None)

    def take_log(self) -> str:
        """What it has printed since this was last asked."""
        self._read_waiting()
        with self._reading:
            tail, self._tail = self._tail, Tail()
        return tail.text()

    def abandon(self, otherwise: str, *, grace: float = 0) -> tuple[str, str]:
        """Kill it. Returns how it ended (`otherwise`, if it did not end by itself within `grace`), and its log."""
        self.retired = self.lost = True
        if self.child and self._reader:
            with contextlib.suppress(subprocess.TimeoutExpired):
                otherwise = describe_exit(self.child.wait(grace))
            kill_group(self.child.pid)
            self._reader.join(1)
        return otherwise, self._tail.text()

    def stop(self) -> None:
        self.retired = True
        if self.child:
            self.processes.stop(self.child)

    def _drain(self, pipe: int) -> None:
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        while poller.poll() and self._read_waiting():
            pass
        os.close(pipe)

    def _read_waiting(self) -> bool:
        """False once the log has ended."""
        with self._reading, contextlib.suppress(BlockingIOError):
            if self._pipe is not None and not self._tail.read(self._pipe):
                self._pipe = None
        return self._pipe is not None


S = TypeVar("S", bound=Service)


class Services(Generic[S]):
    """Lends services to trials, and starts one when none is free.

    If `fresh`, each trial gets a new one. A failed start is then not remembered either, since one mishap would
    count as many independent failures. If `shared`, trials use one service at the same time.
    """

    def __init__(self, new: Callable[[], S], *, fresh: bool, shared: bool) -> None:
        self._new = new
        self._fresh, self._shared = fresh, shared
        self._starting = threading.Lock()
        self._counting = threading.Lock()
        self._ready: deque[S] = deque()
        self._live: set[S] = set()
        self._failure: tuple[float, Trace] | None = None

    def run(self, timeout: float, trial: Callable[[S], Trace]) -> Trace:
        patience = max(timeout, MIN_START_SECONDS)
        trace = Trace()
        try:
            if not self._fresh:
                service = self._borrow(patience)
                try:
                    trace = trial(service)
                finally:
                    self._give_back(service)
                # Any of the trials that shared it may have brought it down, so each is tried again alone.
                if not (service.crowded and service.lost and (trace.fault or trace.error)):
                    return trace
            service = self._started(patience)
        except StartFailure as failure:
            return failure.trace
        try:
            alone = trial(service)
        finally:
            self._stop(service)
        return replace(alone, usage=trace.usage + alone.usage)

    def close(self) -> None:
        """Call this after killing the processes. What a trial is using is released by that trial."""
        for service in list(self._live):
            service.retired = True
        for service in list(self._ready):
            if not service.users:
                self._stop(service)

    def _borrow(self, patience: float) -> S:
        with self._starting:
            while self._ready and not self._ready[0].usable:
                if not (dead := self._ready.popleft()).users:
                    self._stop(dead)
            service = self._ready.popleft() if self._ready else self._started_once(patience)
            with self._counting:
                service.users += 1
                service.crowded |= service.users > 1
            if self._shared:
                self._ready.append(service)
            return service

    def _give_back(self, service: S) -> None:
        with self._counting:
            service.users -= 1
        if not service.usable and not service.users:
            self._stop(service)
        elif not self._shared:
            self._ready.append(service)

    def _started_once(self, patience: float) -> S:
        if self._failure and patience <= self._failure[0]:
            raise StartFailure(self._failure[1])
        try:
            return self._started(patience)
        except StartFailure as failure:
            self._failure = (patience, failure.trace)
            raise

    def _started(self, patience: float) -> S:
        service = self._new()
        self._live.add(service)
        try:
            service.start(patience)
        except BaseException:
            self._stop(service)
            raise
        return service

    def _stop(self, service: S) -> None:
        with self._counting:
            live = service in self._live
            self._live.discard(service)
        if live:
            service.stop()
