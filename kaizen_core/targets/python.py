"""Python agents, in worker processes under the project's interpreter."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ..records.agent import Agent
from ..records.protocols import Workspace
from ..records.suite import Case
from ..records.trial import Trace
from .capture.observe import observe
from .conversation import Arguments, arguments_of, converse
from .process import CHILD, Processes
from .reasons import cannot_start
from .worker import Lost, Worker

IMPORT_SECONDS = 30
"""The least that an import may take, however short the time-out of a case."""
_IMPORTS_TO_BELIEVE = 5


class _NoWorker(Exception):
    def __init__(self, trace: Trace) -> None:
        self.trace = trace


class PythonAgent:
    """A warm parent imports the agent once and forks the workers. Where that is unsafe, each worker imports it."""

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._agent = agent
        self._workspace = workspace
        self._processes = Processes(workspace.env)
        self._lock = threading.RLock()
        self._imports = threading.Semaphore(os.cpu_count() or 1)
        self._idle: list[Worker] = []
        self._parent: Worker | None = None
        self._forks = True
        self._failed_imports: list[Trace] = []

    def run(self, case: Case, timeout: float) -> Trace:
        first = True

        def ask(arguments: Arguments, seconds: float) -> Trace:
            nonlocal first
            call, first = _call(case, arguments, first), False
            return next(_answers(worker, [call], seconds))[0]

        try:
            with self._worker(timeout, inherits=bool(case.depends_on)) as worker:
                return converse(case, timeout, ask, remembers=bool(self._agent.class_))
        except _NoWorker as problem:
            return problem.trace

    def run_in_a_row(self, cases: Sequence[Case], timeout: float) -> Iterator[list[Trace]]:
        """Traces of the first few cases, as they come: the worker goes on unasked for as long as they are quick.

        Asking for each trial costs several times more than a trivial agent does. No case may have turns.
        """
        try:
            with self._worker(timeout) as worker:
                yield from _answers(worker, [_call(case, arguments_of(case), True) for case in cases], timeout)
        except _NoWorker as problem:
            yield [problem.trace] * len(cases)

    def call(self, function: str, values: dict[str, Any], timeout: float) -> Trace:
        """Run one of the project's check functions."""
        try:
            with self._worker(timeout) as worker:
                return Trace(**worker.ask({"function": function, "values": values}, max(timeout, IMPORT_SECONDS)))
        except Lost as lost:
            return Trace(error=f"{function}: {lost}")
        except _NoWorker as problem:
            return Trace(error=problem.trace.error or problem.trace.fault)

    def close(self) -> None:
        self._processes.close()
        with self._lock:
            while self._idle:
                self._idle.pop().stop()
            if self._parent:
                self._parent.stop()

    @contextlib.contextmanager
    def _worker(self, timeout: float, *, inherits: bool = False) -> Iterator[Worker]:
        """Only a case that `inherits` from earlier ones gets a worker that they have changed."""
        try:
            while (worker := self._idle.pop()).spoilt and not inherits:
                worker.stop()
        except IndexError:
            worker = self._start(max(timeout, IMPORT_SECONDS))
        try:
            yield worker
        finally:
            if worker.alive and not self._workspace.fresh:
                self._idle.append(worker)
            else:
                worker.stop()

    def _start(self, timeout: float) -> Worker:
        with self._lock:
            # In the gate, one mishap must not count as many independent failures.
            if len(self._failed_imports) >= (_IMPORTS_TO_BELIEVE if self._workspace.fresh else 1):
                raise _NoWorker(self._failed_imports[-1])
            if self._forks and not (self._parent and self._parent.alive):
                try:
                    worker, ready = self._spawn(timeout)
                except _NoWorker as problem:
                    self._failed_imports.append(problem.trace)
                    raise
                self._forks = ready["safe"] and (ready["independent"] or not self._workspace.fresh)
                if not self._forks:
                    return worker
                self._parent = worker
            if self._parent:
                return self._fork(self._parent)
        with self._imports:
            return self._spawn(timeout)[0]

    def _spawn(self, timeout: float) -> tuple[Worker, dict[str, Any]]:
        root, given = self._workspace.root, self._agent.python
        python = given or self._workspace.python
        if given and "/" in given:  # A worktree lacks an environment that git ignores, and borrows the checkout's.
            checkout = Path(self._workspace.env.get("KAIZEN_CHECKOUT", self._workspace.top))
            places = (root / given, checkout / root.relative_to(self._workspace.top) / given)
            python = str(next((place for place in places if place.exists()), places[0]))
        worker = Worker()
        channel, log = worker.far_ends
        spec = msgspec.json.encode(self._agent).decode()
        argv = [python, str(CHILD / "kaizen_worker.py"), str(channel), spec, str(self._workspace.top)]
        try:
            child = self._processes.start(argv, root, stdout=log, stderr=log, pass_fds=[channel])
        except OSError as problem:
            worker.stop()
            raise _NoWorker(Trace(error=cannot_start(argv, problem))) from None
        worker.started(child.pid, lambda: self._processes.stop(child))
        try:
            ready = worker.ask(None, timeout)
        except Lost as lost:
            ready = {"fault": str(lost)}
        if "safe" in ready:
            return worker, ready
        worker.stop()
        fault = ready.get("fault") and f"cannot load {self._agent.module} with {python}: {ready['fault']}"
        raise _NoWorker(Trace(fault=fault, error=ready.get("error"), log=ready.get("log") or worker.take_log()))

    def _fork(self, parent: Worker) -> Worker:
        def reap() -> int | None:
            with self._lock, contextlib.suppress(Lost):
                return int(parent.ask({"wait": pid}, IMPORT_SECONDS)["code"])
            return None

        worker = Worker()
        try:
            pid = parent.ask(None, IMPORT_SECONDS, worker.far_ends)["pid"]
        except Lost as lost:
            worker.stop()
            raise _NoWorker(Trace(error=f"cannot fork a worker: {lost}")) from None
        worker.started(pid, reap)
        return worker


def _call(case: Case, arguments: Arguments, first: bool) -> dict[str, Any]:
    variables = case.variables if case.turns or case.expect.evaluation_targets else []
    return {"arguments": arguments, "first": first, "variables": variables}


def _answers(worker: Worker, calls: list[dict[str, Any]], timeout: float) -> Iterator[list[Trace]]:
    """Each call has its own deadline, and a worker that is lost fails only the call that it was in."""
    worker.send({"calls": calls})
    waiting, more = iter(calls), True
    while more:
        started = time.monotonic()
        try:
            replies = worker.replies(timeout)
        except Lost as lost:
            replies = [{"fault": str(lost), "seconds": time.monotonic() - started, "log": worker.take_log()}]
        traces = []
        for reply, call in zip(replies, waiting, strict=False):
            more, captured = reply.pop("more", False), reply.pop("captured", None)
            worker.spoilt |= reply.pop("spoilt", False)
            traces.append(observe(Trace(**reply), captured, call["arguments"]))
        yield traces
