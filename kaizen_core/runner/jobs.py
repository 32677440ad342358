"""Jobs, and the order and groups in which they run."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..records.agent import Agent
from ..records.base import Arm, replace
from ..records.suite import Case, RunnerTest, Suite
from ..records.trial import Purpose, Trace
from ..targets import kind_of
from ..targets.child.kaizen_selection import Selection

_SMALLEST_BATCH, _LARGEST_BATCH = 8, 128


class Job(NamedTuple):
    """One trial to run. Its trial records the fields from `repeat` to `baseline_key`."""

    case: Case
    repeat: int = 0
    retry: bool = False
    purpose: Purpose = "run"
    arm: Arm | None = None
    """With an arm, the trial is independent of all others: it gets a new process, and no cached verdict."""
    evaluation_id: str | None = None
    baseline_key: str | None = None
    after_earlier: bool = False
    """The case relies on what the jobs before it leave behind, although it has no `depends_on`."""


class Schedule(NamedTuple):
    parallel: list[Job]
    serial: list[Job]
    """Jobs that share files or state. They run afterwards, one at a time and in order."""


def is_chain(jobs: Sequence[Job]) -> bool:
    """Whether these jobs of an arm rely on what earlier ones leave in memory, and so must share processes."""
    return any(job.arm and (job.after_earlier or job.case.depends_on) for job in jobs)


def schedule(jobs: Sequence[Job], suite: Suite) -> Schedule:
    dependencies = {name for job in jobs for name in job.case.depends_on}
    parallel = suite.settings.parallel
    take_turns = suite.hooks.manage_state and not suite.hooks.shared
    all_serial = suite.hooks.reset or parallel is False or (parallel is None and take_turns)
    found = Schedule([], [])
    for job in _join_tests(jobs):
        case = job.case
        shares_state = case.hooks or case.depends_on or case.id in dependencies or case.adapter
        if all_serial or shares_state or (case.agent and case.agent.has_fixed_port) or (case.command and not parallel):
            found.serial.append(job)
        else:
            found.parallel.append(job)
    return found


def batches(jobs: list[Job], workers: int) -> list[list[Job]]:
    """Runs of neighbouring jobs that one Python worker can be given at once. A small suite has none."""

    def kind(job: Job) -> tuple[Agent | None, float | None] | None:
        case, expect = job.case, job.case.expect
        graded_at_once = not (expect.function or expect.checks or expect.evaluation_targets or expect.needs_judge)
        return (case.agent, case.timeout) if graded_at_once and not (case.turns or case.user or case.skip) else None

    size = min(_LARGEST_BATCH, len(jobs) // (4 * workers))
    if size < _SMALLEST_BATCH:
        return []
    alike = (list(group) for key, group in itertools.groupby(jobs, kind) if key)
    python = (group for group in alike if len(group) > 1 and kind_of(group[0].case) == "python")
    return [group[start : start + size] for group in python for start in range(0, len(group), size)]


def _join_tests(jobs: Sequence[Job]) -> Sequence[Job]:
    """Join the tests of one command into one job. A job for the whole command takes their place."""
    if not any(isinstance(job.case, RunnerTest) for job in jobs):
        return jobs
    by_command: dict[tuple[str, int], list[Job]] = defaultdict(list)
    for job in jobs:
        by_command[job.case.key.parent, job.repeat].append(job)
    joined = []
    for group in by_command.values():
        job = next((job for job in group if not isinstance(job.case, RunnerTest)), group[0])
        if isinstance(job.case, RunnerTest):
            job = job._replace(case=job.case.with_siblings([each.case.tests[0] for each in group]))
        joined.append(job)
    return joined


def split_tests(case: Case, trace: Trace, *, whole: bool) -> Iterator[tuple[Case, Trace]]:
    """One trace for each test. The command itself counts only if it has more to say, or for `whole`."""
    if trace.tests is None and not case.tests:
        yield case, trace
        return
    tests = trace.tests or {}
    absent = Trace(
        fault=trace.fault,
        error=trace.error,
        skipped=None if trace.fault or trace.error else trace.skipped or "the test is not there",
        log=trace.log,
    )
    # A name that is not a test's own may stand for several.
    others = Selection(name for name in case.tests if name not in tests)
    under = {test: names for test in tests if (names := others.names_for(test))} if others.names else {}
    answered = {name for names in under.values() for name in names}
    for name in (
        dict.fromkeys([*(name for name in case.tests if name not in answered), *under]) if case.tests else tests
    ):
        test = tests.get(name, absent)
        yield case.for_test(name, test.tags), test
    if not case.tests and (whole or trace.fault or trace.error or not case.expect.empty):
        yield case, replace(trace, tests=None)
