"""Jobs, and how they are put together to be run."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..records.agent import Agent
from ..records.base import replace
from ..records.suite import Case, Hooks, Suite
from ..records.trial import Trace
from ..targets import kind_of

_SHORTEST_ROW, _LONGEST_ROW = 8, 128


class Job(NamedTuple):
    case: Case
    repeat: int = 0
    retry: bool = False


def lanes(jobs: Sequence[Job], suite: Suite) -> tuple[list[Job], list[Job]]:
    """The jobs that can run at once; and those that share files or state, and so run one at a time and in order."""
    needed = {name for job in jobs for name in job.case.depends_on}
    parallel = suite.settings.parallel
    all_alone = bool(suite.hooks.reset) or (suite.hooks != Hooks() if parallel is None else not parallel)
    found: tuple[list[Job], list[Job]] = ([], [])
    for job in _batched(jobs) if any(job.case.tests for job in jobs) else jobs:
        case = job.case
        shares = case.hooks or case.depends_on or case.adapter or case.id in needed or (case.command and not parallel)
        found[all_alone or bool(shares)].append(job)
    return found


def rows(jobs: list[Job], width: int) -> list[list[Job]]:
    """Neighbouring jobs that one Python worker can be given at once. A small suite has none."""

    def kind(job: Job) -> tuple[Agent | None, float | None] | None:
        case, expect = job.case, job.case.expect
        graded_at_once = not (expect.function or expect.checks or expect.evaluation_targets or expect.needs_judge)
        return (case.agent, case.timeout) if graded_at_once and not (case.turns or case.skip) else None

    length = min(_LONGEST_ROW, len(jobs) // (4 * width))
    if length < _SHORTEST_ROW:
        return []
    alike = (list(group) for key, group in itertools.groupby(jobs, kind) if key)
    python = (group for group in alike if len(group) > 1 and kind_of(group[0].case) == "python")
    return [group[start : start + length] for group in python for start in range(0, len(group), length)]


def _batched(jobs: Sequence[Job]) -> list[Job]:
    """The tests of one command run together, in one job."""
    batches: dict[tuple[str, int], Job] = {}
    for job in jobs:
        case = job.case
        key = (case.parent, job.repeat)
        if key not in batches:
            batches[key] = job._replace(case=replace(case, id=case.parent, tests=[*case.tests])) if case.tests else job
        elif not case.tests:
            batches[key] = job
        elif batches[key].case.tests:
            batches[key].case.tests.extend(case.tests)
    return list(batches.values())


def split(case: Case, trace: Trace, *, whole: bool) -> Iterator[tuple[Case, Trace]]:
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
    for name in case.tests or tests:
        test = tests.get(name, absent)
        yield case.for_test(name, test.tags), test
    if not case.tests and (whole or trace.fault or trace.error or not case.expect.empty):
        yield case, replace(trace, tests=None)
