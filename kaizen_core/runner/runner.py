"""Runs jobs in one workspace, and yields each trial as it finishes."""

import contextlib
import itertools
import threading
from collections.abc import Generator, Iterator, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from ..checks import Grader
from ..models import connect
from ..records.agent import Agent
from ..records.base import Record, as_text, replace
from ..records.errors import Outage
from ..records.protocols import Target, Workspace
from ..records.suite import Case, Suite
from ..records.trial import DEFAULT_VARIANT, Trace, Trial, Usage
from ..redact import redact
from ..targets import is_custom, open_target
from ..targets.capture.meter import Meter, current_meter
from ..targets.conversation import run_turn_by_turn
from ..targets.pool import StartsProcesses
from ..targets.python import PythonAgent
from ..targets.simulated_user import SimulatedUser, current_user
from .hooks import HookRunner
from .jobs import Job, batches, is_chain, schedule, split_tests
from .spares import Layer, Spares
from .threads import stream

MAX_REASON = 4000
# While the judge is slow or still loading, agents may run this many times `max_workers` trials ahead of it.
_BACKLOG = 4
_DETAIL = ("messages", "images", "variables", "turns", "fault", "error", "skipped")
_spent_by_checks: ContextVar[list[Usage]] = ContextVar("spent_by_checks")
"""By the check functions of the trial that this thread is grading."""


class Provenance(Record, frozen=True):
    """What every trial of a runner records of the code that it ran."""

    commit: str | None = None
    dirty: bool = False
    prompt_hash: str | None = None
    variant: str = DEFAULT_VARIANT


def shown_input(case: Case) -> str:
    return "" if (given := case.given) is None else redact(as_text(given))


class TrialRunner:
    """`cache` holds the judge's verdicts. With a `build_failure`, that is every trial's trace."""

    def __init__(
        self,
        suite: Suite,
        workspace: Workspace,
        provenance: Provenance,
        *,
        cache: Path | None = None,
        layer: Layer | None = None,
        build_failure: Trace | None = None,
        judge_env: dict[str, str] | None = None,
        suite_size: int = 0,
    ) -> None:
        self.suite = suite
        self.workspace = workspace
        self.provenance = provenance
        self.shared_files = False
        """Whether, in the last run, an agent's trials saw the files that the others wrote."""
        self._layer, self._build_failure = layer, build_failure
        self._functions = PythonAgent(_functions_agent(suite), workspace)
        self._judge_env = judge_env or workspace.env
        self._user: SimulatedUser | None = None
        self._grader = Grader(suite.model, self._judge_env, workspace.root, self._call, cache)
        self._targets: dict[tuple[bytes, bool], Target] = {}
        self._spares = Spares(suite.settings, suite_size)
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> "TrialRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self, jobs: Sequence[Job], meter: Meter | None = None, workers: int | None = None
    ) -> Generator[Trial, None, None]:
        """Once the `meter` refuses, no trial starts and no agent sends a request. Stopping early closes the runner.

        A trial is `fresh`, with a process of its own, if it is in an arm or if cases are repeated. Serial jobs may rely
        on what earlier ones left in memory, so in a chain, or outside an arm, each repeat of them shares its processes.
        """
        if not jobs:
            return
        self._grader.prepare([job.case for job in jobs if not job.case.skip])
        if not self._user and any(job.case.user and not job.case.skip for job in jobs):
            self._user = SimulatedUser(connect("user", self.suite.model, self._judge_env, self.workspace.root))
        parallel, serial = schedule(jobs, self.suite)
        workers = workers or self.suite.settings.max_workers
        self._agent_slots, self._judge_slots = threading.Semaphore(workers), threading.Semaphore(workers)
        self.shared_files = False
        hooks = HookRunner(self.workspace, self.suite.hooks)
        errors: set[tuple[str, int]] = set()

        def run_all(some: Sequence[Job], threads: int, *, fresh: bool) -> Iterator[Trial]:
            def run_job(job: Job) -> Iterator[list[Trial]]:
                if meter and meter.refusal():
                    return
                current_meter.set(meter)
                blocked_by = next((name for name in job.case.depends_on if (name, job.repeat) in errors), None)
                with self._own_files(job, fresh=fresh, alone=some is not parallel), self._spares.lending(job):
                    trials = self._run_job(job, hooks, blocked_by, fresh=fresh)
                errors.update((trial.case_id, trial.repeat) for trial in trials if trial.status == "error")
                if not self._closed:  # Or a trial that we killed would count as the agent's crash.
                    yield trials

            return stream(some, run_job, threads)

        with hooks:
            try:
                fresh = self.workspace.fresh or any(job.repeat for job in jobs)
                if not (meter or fresh or self._build_failure):
                    parallel = yield from self._run_batches(parallel, workers)
                judged = not meter and any(job.case.expect.needs_judge for job in parallel)
                with self._spares.expecting(parallel if fresh else [], None if self.suite.hooks.setup else self._layer):
                    yield from run_all(parallel, workers * _BACKLOG if judged else workers, fresh=fresh)
                for _, repeat in itertools.groupby(serial, lambda job: job.repeat):
                    yield from run_all(list(repeat), 1, fresh=self.workspace.fresh and not is_chain(jobs))
                    self._close_targets(keep_fresh=True)
            except BaseException:
                self._stop()
                raise

    def start_ahead(self, case: Case, meter: Meter | None) -> None:
        """Begin to load the case's agent in a layer of its own, for a later `run` in an arm. This does not wait."""
        if not self._layer or is_custom(case):
            return
        if isinstance(target := self._target(case, fresh=True), StartsProcesses):
            current_meter.set(meter)
            start = target.starter(case.timeout or self.suite.settings.timeout)
            self._spares.start_first(case.agent, start, self._layer)

    def grade(self, job: Job, trace: Trace, started: datetime | None) -> Trial:
        case = job.case
        by_checks: list[Usage] = []
        _spent_by_checks.set(by_checks)
        grade = self._grader.grade(case, trace)
        detail = {name: value for name in _DETAIL if (value := getattr(trace, name))}
        if trace.context is not None:  # An empty one says that nothing was retrieved.
            detail["context"] = trace.context
        return Trial(
            case_id=case.id,
            status=grade.status,
            reason=grade.reason if len(grade.reason) <= MAX_REASON else redact(grade.reason)[:MAX_REASON],
            repeat=job.repeat,
            retry=job.retry,
            arm=job.arm,
            name=case.name,
            tags=case.tags,
            input=shown_input(case),
            output=as_text(trace.output),
            output_is_json=not isinstance(trace.output, str),
            log=trace.log,
            score=grade.score,
            checks=grade.checks,
            tool_calls=trace.tool_calls,
            detail=as_text(detail) if detail else None,
            usage=trace.usage + grade.usage + by_checks,
            seconds=trace.seconds,
            started_at=started,
            commit=self.provenance.commit,
            dirty=self.provenance.dirty,
            case_hash=case.hash,
            prompt_hash=self.provenance.prompt_hash,
            tools_hash=trace.tools_hash,
            test=case.key.test,
            variant=self.provenance.variant,
            purpose=job.purpose,
            evaluation_id=job.evaluation_id,
            baseline_key=job.baseline_key,
        )

    def close(self) -> None:
        self._stop()
        self._grader.close()

    def _stop(self) -> None:
        with self._lock:
            self._closed = True
        with self._spares.closing():
            self._close_targets(keep_fresh=False)
        self._functions.close()
        if self._user:
            self._user.model.close()

    def _close_targets(self, *, keep_fresh: bool) -> None:
        with self._lock:
            closing = [self._targets.pop(key) for key in list(self._targets) if not (keep_fresh and key[1])]
        for target in closing:
            target.close()

    def _run_batches(self, jobs: list[Job], workers: int) -> Generator[Trial, None, list[Job]]:
        """Run a large suite's quick Python cases many to a request, and return the jobs that are left."""
        done: set[int] = set()

        def run_batch(batch: list[Job]) -> Iterator[list[Trial]]:
            case, waiting = batch[0].case, iter(batch)
            target = self._target(case, fresh=False)
            assert isinstance(target, PythonAgent)
            started = datetime.now(UTC)
            for traces in target.run_batch([job.case for job in batch], case.timeout or self.suite.settings.timeout):
                answered = list(zip(traces, waiting, strict=False))
                done.update(id(job) for _, job in answered)
                if not self._closed:
                    yield [self.grade(job, trace, started) for trace, job in answered]

        yield from stream(batches(jobs, workers), run_batch, workers)
        return [job for job in jobs if id(job) not in done]

    def _own_files(self, job: Job, *, fresh: bool, alone: bool) -> contextlib.AbstractContextManager[object]:
        """A layer for one trial, unless it needs what a setup hook or an earlier command has written."""
        if self._layer and fresh and not self.suite.hooks.setup and (job.case.agent or not alone):
            return self._layer()
        self.shared_files |= job.case.agent is not None
        return contextlib.nullcontext()

    def _run_job(self, job: Job, hooks: HookRunner, blocked_by: str | None, *, fresh: bool) -> list[Trial]:
        """One trial, or one for each test of a runner's command: the agent, then its checks, then `reset`."""
        case = job.case

        def graded(trace: Trace, started: datetime) -> list[Trial]:
            parts = split_tests(case, trace, whole=job.retry or job.arm is not None)
            with self._judge_slots:
                return [self.grade(job._replace(case=part), its_trace, started) for part, its_trace in parts]

        if case.skip:
            return graded(Trace(skipped="marked `skip`"), datetime.now(UTC))
        if blocked_by:
            return graded(Trace(error=f"It depends on {blocked_by}, which ended in an error."), datetime.now(UTC))
        if self._build_failure:
            return graded(self._build_failure, datetime.now(UTC))
        with hooks.around(case.hooks) as problems:
            with self._agent_slots:
                started, timeout = datetime.now(UTC), case.timeout or self.suite.settings.timeout
                trace = Trace(error=problems[0]) if problems else self._run_agent(case, timeout, fresh=fresh)
            trials = graded(trace, started)
        # State that was not reset affects later trials, so this one must not pass.
        if problems and not (trace.fault or trace.error):
            return [replace(trial, status="error", reason=problems[0], score=None) for trial in trials]
        return trials

    def _run_agent(self, case: Case, timeout: float, *, fresh: bool) -> Trace:
        target = self._target(case, fresh=fresh)
        if case.user and self._user:
            current_user.set(self._user)
            if is_custom(case):
                return run_turn_by_turn(target, case, timeout)
        return target.run(case, timeout)

    def _target(self, case: Case, *, fresh: bool) -> Target:
        key = (msgspec.json.encode((case.agent, bool(case.adapter))), fresh)
        with self._lock:
            if self._closed:
                raise Outage("The run was stopped.")
            if key not in self._targets:
                self._targets[key] = open_target(case, replace(self.workspace, fresh=fresh))
            return self._targets[key]

    def _call(self, function: str, values: dict[str, Any]) -> Trace:
        trace = self._functions.call(function, values, self.suite.settings.timeout)
        _spent_by_checks.get([]).extend(trace.usage)
        return trace


def _functions_agent(suite: Suite) -> Agent:
    """Check functions run under the same interpreter, and import from the same folders, as the first agent."""
    agent = next((case.agent for case in suite.cases if case.agent), Agent())
    return Agent(python=agent.python, path=agent.path)
