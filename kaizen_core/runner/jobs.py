"""Jobs, and how the tests of one command are run together and told apart again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..records.base import replace
from ..records.suite import Case
from ..records.trial import Trace


class Job(NamedTuple):
    case: Case
    repeat: int = 0
    retry: bool = False


def batched(jobs: Sequence[Job]) -> list[Job]:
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
