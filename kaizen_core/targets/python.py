"""Python agents, in worker processes under the project's interpreter."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import msgspec

from ..records.agent import Agent
from ..records.base import replace
from ..records.protocols import Workspace
from ..records.suite import Case
from ..records.trial import Trace
from .answers import read_answer
from .capture.observe import observe, with_cost
from .capture.traffic import Traffic
from .conversation import Arguments, arguments_of, run_conversation
from .footprint import cores, measure
from .pool import Pool, StartFailure, current_supplier
from .process import CHILD_DIR, Processes
from .reasons import cannot_start
from .worker import PythonWorker, WorkerFailure

IMPORT_SECONDS = 30
"""The timeout for importing the agent is the case's timeout, but at least this."""
LAYERS_VARIABLE = "KAIZEN_LAYERS"
"""Set in an overlay, where each trial has a layer of its own."""
_MAX_FAILED_IMPORTS = 5
"""In the gate, a failed import is cached only after this many, so that one flaky import is not many failures."""


class _Spawned(NamedTuple):
    """A worker that has imported the agent, and whether its forks can serve trials. See `child/kaizen_forking.py`."""

    worker: PythonWorker
    can_fork: bool


class PythonAgent:
    """Runs a Python agent in worker processes.

    A parent process imports the agent once and forks the workers. Where that is unsafe, each worker imports it.
    """

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._agent = agent
        self._workspace = workspace
        self._processes = Processes(workspace.env)
        self._lock = threading.RLock()
        self._import_slots = threading.Semaphore(math.ceil(cores()))
        # `_start` caches failed imports itself, so that workers which cannot be forked still import in parallel.
        self._workers = Pool(self._start, fresh=workspace.fresh, shared=False, cache_failure=False)
        self._parent: PythonWorker | None = None
        self._can_fork = True
        self._failed_imports: list[Trace] = []

    def run(self, case: Case, timeout: float) -> Trace:
        first = True

        def ask(arguments: Arguments, seconds: float) -> Trace:
            nonlocal first
            request = _request(case, arguments, first=first)
            first = False
            [trace] = next(self._run_calls(worker, [request], seconds))
            return trace

        try:
            # A case with dependencies is meant to see the state that they left behind.
            with self._lease(timeout, allow_dirty=bool(case.depends_on)) as worker:
                return run_conversation(case, timeout, ask, stateful=bool(self._agent.class_))
        except StartFailure as problem:
            return problem.trace

    def run_batch(self, cases: Sequence[Case], timeout: float) -> Iterator[list[Trace]]:
        """Send the cases to one worker as a batch, and yield traces as they arrive. No case may have turns.

        The worker stops early once calls are slow, so only the first few cases may be run. Batching pays because a
        round trip for each trial costs several times more than a trivial agent does.
        """
        try:
            with self._lease(timeout) as worker:
                requests = [_request(case, arguments_of(case), first=True) for case in cases]
                waiting = iter(cases)
                for traces in self._run_calls(worker, requests, timeout):
                    yield [read_answer(trace, next(waiting)) for trace in traces]
        except StartFailure as problem:
            yield [problem.trace, *[replace(problem.trace, usage=[])] * (len(cases) - 1)]

    def call(self, function: str, values: dict[str, Any], timeout: float) -> Trace:
        """Run one of the project's check functions. What it spends on a model of its own counts as a judge's."""
        current_supplier.set(None)  # Spares are the agent's.
        try:
            with self._lease(timeout) as worker:
                try:
                    trace = Trace(**worker.ask({"function": function, "values": values}, max(timeout, IMPORT_SECONDS)))
                except WorkerFailure as failure:
                    trace = Trace(error=f"{function}: {failure}")
                return with_cost(trace, worker.traffic.take())
        except StartFailure as problem:
            return Trace(error=problem.trace.error or problem.trace.fault)

    def starter(self, timeout: float) -> Callable[[], PythonWorker]:
        return self._workers.starter(max(timeout, IMPORT_SECONDS))

    def close(self) -> None:
        self._processes.close()
        with self._lock:
            self._workers.close()
            if self._parent:
                self._parent.stop()

    def _lease(self, timeout: float, *, allow_dirty: bool = False) -> AbstractContextManager[PythonWorker]:
        return self._workers.lease(max(timeout, IMPORT_SECONDS), allow_dirty=allow_dirty)

    def _run_calls(self, worker: PythonWorker, calls: list[dict[str, Any]], timeout: float) -> Iterator[list[Trace]]:
        """Yield the calls' traces. Each call has its own timeout, and a crash fails only the call that was running."""
        worker.send({"calls": calls})
        unanswered, more = iter(calls), True
        while more:
            started = time.monotonic()
            try:
                replies = worker.replies(timeout)
            except WorkerFailure as failure:
                replies = [{"fault": str(failure), "seconds": time.monotonic() - started, "log": worker.take_log()}]
            traces = []
            for reply, call in zip(replies, unanswered, strict=False):
                more, captured = reply.pop("more", False), worker.traffic.take(before=reply.pop("ended", None))
                worker.dirty |= reply.pop("dirty", False)
                traces.append(observe(Trace(**reply), captured, call["arguments"], self._workspace.models.prices))
            yield traces

    def _new_worker(self) -> PythonWorker:
        return PythonWorker(Traffic(self._workspace, "agent" if self._agent.module else "judge"))

    def _start(self, timeout: float) -> PythonWorker:
        """Fork a worker from the parent, starting the parent first if needed. If forking is unsafe, spawn one."""
        with self._lock:
            max_failures = _MAX_FAILED_IMPORTS if self._workspace.fresh else 1
            if len(self._failed_imports) >= max_failures:
                raise StartFailure(replace(self._failed_imports[-1], usage=[]))
            if self._can_fork and not (self._parent and self._parent.alive):
                try:
                    spawned = self._spawn(timeout)
                except StartFailure as problem:
                    self._failed_imports.append(problem.trace)
                    raise
                self._can_fork = spawned.can_fork
                if not self._can_fork:
                    if footprint := spawned.worker.footprint:  # An import that mostly waits needs less than a core.
                        self._import_slots = threading.Semaphore(footprint.starts_at_once)
                    return spawned.worker
                self._parent = spawned.worker
            if self._parent:
                return self._fork(self._parent)
        with self._import_slots:
            return self._spawn(timeout).worker

    def _spawn(self, timeout: float) -> _Spawned:
        """Start a new interpreter and wait until it has imported the agent. Raises `StartFailure`."""
        root = self._workspace.root
        python = self._agent.python or self._workspace.python
        python = str(root / python) if "/" in python else python
        worker, began = self._new_worker(), time.monotonic()
        channel, log = worker.child_fds
        spec = msgspec.json.encode(self._agent).decode()
        argv = [python, str(CHILD_DIR / "kaizen_worker.py"), str(channel), spec, str(self._workspace.top)]
        try:
            with self._able_to_join_layers():
                child = self._processes.start(
                    argv, root, env=worker.traffic.added_to({}), stdout=log, stderr=log, pass_fds=[channel]
                )
        except OSError as problem:
            worker.stop()
            raise StartFailure(Trace(error=cannot_start(argv, problem))) from None
        worker.started(child.pid, lambda: self._processes.stop(child))
        try:
            ready = worker.ask(None, timeout)
        except WorkerFailure as failure:
            ready = {"fault": str(failure)}
        if "safe" in ready:
            called_a_model = worker.traffic.mark_started()
            can_fork = ready["safe"] and (ready["independent"] or not self._workspace.fresh)
            if not can_fork:
                worker.footprint = measure(child.pid, time.monotonic() - began, called_a_model=called_a_model)
            return _Spawned(worker, can_fork)
        worker.stop()
        fault = None
        if ready.get("fault"):
            fault = f"cannot load {self._agent.module} with {python}: {ready['fault']}"
        trace = Trace(fault=fault, error=ready.get("error"), log=ready.get("log") or worker.take_log())
        raise StartFailure(with_cost(trace, worker.traffic.take()))

    def _fork(self, parent: PythonWorker) -> PythonWorker:
        def reap() -> int | None:
            with self._lock, contextlib.suppress(WorkerFailure):
                return int(parent.ask({"wait": pid}, IMPORT_SECONDS)["code"])
            return None

        worker = self._new_worker()
        try:
            with self._current_layer() as layer:
                request, fds = {"traffic": worker.traffic.address}, (*worker.child_fds, *layer)
                pid = parent.ask(request, IMPORT_SECONDS, fds)["pid"]
        except WorkerFailure as failure:
            worker.stop()
            raise StartFailure(Trace(error=f"cannot fork a worker: {failure}")) from None
        worker.started(pid, reap)
        worker.traffic.inherit(parent.traffic)
        return worker

    @contextlib.contextmanager
    def _able_to_join_layers(self) -> Iterator[None]:
        if LAYERS_VARIABLE not in self._workspace.env:
            yield
            return
        from .child import kaizen_linux

        kaizen_linux.pass_on_capabilities()
        try:
            yield
        finally:
            kaizen_linux.stop_passing_on_capabilities()

    @contextlib.contextmanager
    def _current_layer(self) -> Iterator[tuple[int, ...]]:
        """The mount namespace of the trial that this thread is running, for its worker to join."""
        if LAYERS_VARIABLE not in self._workspace.env:
            yield ()
            return
        from .child import kaizen_linux

        namespace = kaizen_linux.open_mount_namespace()
        try:
            yield (namespace,)
        finally:
            os.close(namespace)


def _request(case: Case, arguments: Arguments, *, first: bool) -> dict[str, Any]:
    """Build the request for one call. The `first` call of a trial creates a new instance of the agent's class."""
    variables = case.variables if case.turns or case.expect.evaluation_targets else []
    return {"arguments": arguments, "first": first, "variables": variables}
