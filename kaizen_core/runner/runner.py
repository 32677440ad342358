"""Runs jobs in one workspace, and yields each trial as it finishes."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from ..checks import Grader
from ..records.agent import Agent
from ..records.base import Record, as_text
from ..records.errors import Outage
from ..records.protocols import Target, Workspace
from ..records.suite import Case, Suite
from ..records.trial import DEFAULT_VARIANT, Trace, Trial
from ..redact import redact
from ..targets import open_target
from ..targets.python import PythonAgent
from .hooks import HookRunner
from .jobs import Job, batches, schedule, split_tests
from .threads import stream

MAX_REASON = 4000
# While the judge is slow or still loading, agents may run this many times `max_workers` trials ahead of it.
_BACKLOG = 4
_DETAIL = ("messages", "variables", "turns", "fault", "error", "skipped")


class Provenance(Record, frozen=True):
    """What every trial of a runner records of the code that it ran."""

    commit: str | None = None
    dirty: bool = False
    prompt_hash: str | None = None
    variant: str = DEFAULT_VARIANT


def shown_input(case: Case) -> str:
    return "" if (given := case.given) is None else redact(as_text(given))


class TrialRunner:
    """`graders` is where the project's check functions are taken from, and `cache` holds the judge's verdicts."""

    def __init__(
        self,
        suite: Suite,
        workspace: Workspace,
        provenance: Provenance,
        *,
        graders: Workspace | None = None,
        cache: Path | None = None,
    ) -> None:
        self.suite = suite
        self.workspace = workspace
        self.provenance = provenance
        graders = graders or workspace
        self._functions = PythonAgent(_functions_agent(suite), graders)
        self._grader = Grader(suite.model, graders.env, graders.root, self._call, cache)
        self._targets: dict[bytes, Target] = {}
        self._lock = threading.Lock()
        self._agent_slots = threading.Semaphore(suite.settings.max_workers)
        self._judge_slots = threading.Semaphore(suite.settings.max_workers)
        self._closed = False

    def __enter__(self) -> "TrialRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, jobs: Sequence[Job], may_start: Callable[[], bool] | None = None) -> Generator[Trial, None, None]:
        """Once `may_start` is false no trial starts, and those under way finish. Stopping early closes the runner."""
        if not jobs:
            return
        self._grader.prepare([job.case for job in jobs if not job.case.skip])
        parallel, serial = schedule(jobs, self.suite)
        workers = self.suite.settings.max_workers
        hooks = HookRunner(self.workspace, self.suite.hooks)
        errors: set[tuple[str, int]] = set()

        def run_job(job: Job) -> Iterator[list[Trial]]:
            if may_start and not may_start():
                return
            blocked_by = next((name for name in job.case.depends_on if (name, job.repeat) in errors), None)
            trials = self._run_job(job, hooks, blocked_by)
            errors.update((trial.case_id, trial.repeat) for trial in trials if trial.status == "error")
            if not self._closed:  # Or a trial that we killed would count as the agent's crash.
                yield trials

        with hooks:
            try:
                if not (may_start or self.workspace.fresh):
                    parallel = yield from self._run_batches(parallel)
                judged = not may_start and any(job.case.expect.needs_judge for job in parallel)
                yield from stream(parallel, run_job, workers * _BACKLOG if judged else workers)
                yield from stream(serial, run_job, 1)
            except BaseException:
                self._stop_targets()
                raise

    def grade(self, job: Job, trace: Trace, started: datetime | None) -> Trial:
        case = job.case
        grade = self._grader.grade(case, trace)
        detail = {name: value for name in _DETAIL if (value := getattr(trace, name))}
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
            usage=trace.usage + grade.usage,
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
        self._stop_targets()
        self._grader.close()

    def _stop_targets(self) -> None:
        with self._lock:
            self._closed = True
            targets, self._targets = self._targets, {}
        for target in (*targets.values(), self._functions):
            target.close()

    def _run_batches(self, jobs: list[Job]) -> Generator[Trial, None, list[Job]]:
        """Run a large suite's quick Python cases many to a request, and return the jobs that are left."""
        done: set[int] = set()

        def run_batch(batch: list[Job]) -> Iterator[list[Trial]]:
            case, waiting = batch[0].case, iter(batch)
            target = self._target(case)
            assert isinstance(target, PythonAgent)
            started = datetime.now(UTC)
            for traces in target.run_batch([job.case for job in batch], case.timeout or self.suite.settings.timeout):
                answered = list(zip(traces, waiting, strict=False))
                done.update(id(job) for _, job in answered)
                if not self._closed:
                    yield [self.grade(job, trace, started) for trace, job in answered]

        workers = self.suite.settings.max_workers
        yield from stream(batches(jobs, workers), run_batch, workers)
        return [job for job in jobs if id(job) not in done]

    def _run_job(self, job: Job, hooks: HookRunner, blocked_by: str | None) -> list[Trial]:
        """One trial, or one for each test of a runner's command."""
        case = job.case
        with self._agent_slots:
            started = datetime.now(UTC)
            if case.skip:
                trace = Trace(skipped="marked `skip`")
            elif blocked_by:
                trace = Trace(error=f"It depends on {blocked_by}, which ended in an error.")
            else:
                timeout = case.timeout or self.suite.settings.timeout
                trace = hooks.around(case.hooks, lambda: self._target(case).run(case, timeout))
        parts = split_tests(case, trace, whole=job.retry or job.arm is not None)
        with self._judge_slots:
            return [self.grade(job._replace(case=part), its_trace, started) for part, its_trace in parts]

    def _target(self, case: Case) -> Target:
        key = msgspec.json.encode((case.agent, bool(case.adapter)))
        with self._lock:
            if self._closed:
                raise Outage("The run was stopped.")
            if key not in self._targets:
                self._targets[key] = open_target(case, self.workspace)
            return self._targets[key]

    def _call(self, function: str, values: dict[str, Any]) -> Trace:
        return self._functions.call(function, values, self.suite.settings.timeout)


def _functions_agent(suite: Suite) -> Agent:
    """Check functions run under the same interpreter, and import from the same folders, as the first agent."""
    agent = next((case.agent for case in suite.cases if case.agent), Agent())
    return Agent(python=agent.python, path=agent.path)
