"""Long-lived processes that answer many calls: Node workers, HTTP servers and MCP servers."""

import contextlib
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..records.agent import Agent
from ..records.base import replace
from ..records.protocols import Workspace
from ..records.trial import Trace
from .capture.observe import by_model, with_cost
from .capture.traffic import Traffic
from .footprint import measure
from .pool import Pool, PoolMember, StartFailure
from .process import Processes, Tail, describe_exit, kill_group
from .reasons import cannot_start

MIN_START_SECONDS = 5.0
"""The start-up timeout is the case's timeout, but at least this."""


class Termination(NamedTuple):
    how: str
    """Completes a sentence about the process, such as "exited with code 1"."""
    log: str


class Service(PoolMember):
    """A worker or server that answers calls, with its process if Kaizen started one."""

    def __init__(self, agent: Agent, workspace: Workspace, processes: Processes) -> None:
        self.agent = agent
        self.workspace = workspace
        self.processes = processes
        self.child: subprocess.Popen[bytes] | None = None
        self.port: int | None = None
        """The port that it was told to listen on."""
        # A server may catch the refusal in its handler and never answer, so the cap ends it.
        self.traffic = Traffic(workspace, admit=self._admit, at_the_cap=lambda: self.kill("was stopped"))
        self.claim: Callable[[], bool] = lambda: True
        """Stops sharing it between trials. Returns False if several are already using it."""
        self.stopped = False
        self.crashed = False
        """Whether a trial saw it die or hang."""
        self._tail = Tail()
        self._pipe: int | None = None
        self._log_lock = threading.Lock()
        self._reader: threading.Thread | None = None

    def start(self, timeout: float) -> None:
        """Block until it is ready for calls, or raise `StartFailure`."""
        raise NotImplementedError

    def launch(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, piped: bool = False, fds: Sequence[int] = ()
    ) -> None:
        """Start the process and collect its output as the log. If `piped`, stdin and stdout carry messages instead."""
        self._pipe, write_end = os.pipe()
        os.set_blocking(self._pipe, False)
        self._reader = threading.Thread(target=self._drain, args=(self._pipe,), daemon=True)
        self._reader.start()
        stdin, stdout = (subprocess.PIPE, subprocess.PIPE) if piped else (subprocess.DEVNULL, write_end)
        env = self.traffic.added_to(env)
        try:
            child = self.processes.start(argv, cwd, env=env, stdin=stdin, stdout=stdout, stderr=write_end, pass_fds=fds)
        except OSError as problem:
            raise StartFailure(Trace(error=cannot_start(argv if cwd.is_dir() else [str(cwd)], problem))) from problem
        finally:
            os.close(write_end)
        self.child, self.pid = child, child.pid

    @property
    def usable(self) -> bool:
        return not self.stopped and not (self.child and self.child.poll() is not None)

    def take_log(self) -> str:
        """Return what the process has printed since the last call of this method."""
        self._read_waiting()
        with self._log_lock:
            tail, self._tail = self._tail, Tail()
        return tail.text()

    def kill(self, how: str, *, grace: float = 0) -> Termination:
        """Kill the process. `how` describes its end, unless it exits by itself within `grace` seconds."""
        self.stopped = self.crashed = True
        if self.child and self._reader:
            with contextlib.suppress(subprocess.TimeoutExpired):
                how = describe_exit(self.child.wait(grace))
            kill_group(self.child.pid)
            self._reader.join(1)
        return Termination(how, self._tail.text())

    def stop(self) -> None:
        self.stopped = True
        if self.child:
            self.processes.stop(self.child)

    def _admit(self) -> bool:
        """Whether the server may send a model request, which it may only while it serves a single trial.

        A request does not say which trial it is for. So a shared server is stopped at its first one, before anything
        is spent, and `run_on_service` retries its trials.
        """
        if not self.stopped and self.claim():
            return True
        self.kill("was stopped")
        return False

    def _drain(self, pipe: int) -> None:
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        while poller.poll() and self._read_waiting():
            pass
        os.close(pipe)

    def _read_waiting(self) -> bool:
        """Read the pending output into the log. Return False at end of file."""
        with self._log_lock, contextlib.suppress(BlockingIOError):
            if self._pipe is not None and not self._tail.read(self._pipe):
                self._pipe = None
        return self._pipe is not None


S = TypeVar("S", bound=Service)


def service_pool(kind: type[S], agent: Agent, workspace: Workspace, processes: Processes, *, shared: bool) -> Pool[S]:
    def start(timeout: float) -> S:
        service, began = kind(agent, workspace, processes), time.monotonic()
        try:
            service.start(timeout)
        except BaseException as problem:
            service.stop()
            if isinstance(problem, StartFailure):
                problem.trace = with_cost(problem.trace, service.traffic.take())
            raise
        called_a_model, seconds = service.traffic.mark_started(), time.monotonic() - began
        if service.child:
            service.footprint = measure(
                service.child.pid, seconds, called_a_model=called_a_model, own_port=service.port
            )
        service.claim = lambda: pool.stop_sharing(service)
        return service

    pool = Pool(start, fresh=workspace.fresh, shared=shared, cache_failure=True)
    return pool


def run_on_service(pool: Pool[S], timeout: float, trial: Callable[[S], Trace]) -> Trace:
    """Run a trial on a service from the pool.

    If a shared service crashes or hangs, any of its trials may be the cause, so each is retried on a private one.
    """
    start_timeout = max(timeout, MIN_START_SECONDS)
    try:
        with pool.lease(start_timeout) as service:
            trace = _run_with_cost(trial, service)
        if not (service.overlapped and service.crashed and (trace.fault or trace.error)):
            return trace
        with pool.lease(start_timeout, private=True) as service:
            retry = _run_with_cost(trial, service)
    except StartFailure as failure:
        return failure.trace
    return replace(retry, usage=trace.usage + retry.usage)


def _run_with_cost(trial: Callable[[S], Trace], service: S) -> Trace:
    """Run the trial, and add any traffic that it did not take itself, such as that of an MCP server's tools."""
    trace = trial(service)
    if not (captured := service.traffic.take()) or not (captured.readings or captured.usage or captured.refusal):
        return trace
    own = with_cost(replace(trace, usage=[]), captured)
    return replace(own, usage=by_model(trace.usage + own.usage))
