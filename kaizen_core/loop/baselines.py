"""What is known of each case on the base."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..records.base import Status
from ..records.errors import OverBudget
from ..records.results import worst
from ..records.suite import Case
from ..records.text import listed
from ..records.trial import Outcome
from ..suite.select import with_prerequisites
from .arms import Side
from .lab import Lab
from .running import RunOptions, execute_run
from .session import Sink

_FEWEST_RECHECKED = 5


class Baseline(NamedTuple):
    cases: dict[str, Case]
    """In the suite's order, with a test runner's command opened into its tests."""
    status: dict[str, Status]

    def having(self, status: Status) -> list[str]:
        return [name for name in self.cases if self.status.get(name) == status]


def ensure_baseline(lab: Lab, cases: list[Case]) -> Baseline:
    """From the store, after measuring on the lab's commit whichever cases it lacks. None is assumed to have failed."""
    session = lab.session
    known = baseline_of(cases, session.store.measured(lab.commit))
    told = {known.cases[name].parent for name, status in known.status.items() if status != "error"}
    if missing := [case for case in cases if case.id not in told]:
        what = f"for {listed([case.id for case in missing], 3)}" if told else "since it has none"
        session.watcher.note(f"Taking a baseline on {lab.commit[:10]}, {what}.")
        execute = lab.bench("base").load(lab.commit).run
        # Some of the cases are a filtered run, which does not show in a trend as the whole suite.
        options = RunOptions(ids=[case.id for case in missing] if len(missing) < len(cases) else ())
        result = execute_run(session, execute, "baseline", options, with_prerequisites(cases, missing))
        if result.stopped:
            raise OverBudget(result.stopped)
        known = baseline_of(cases, session.store.measured(lab.commit))
    return known


def recheck(base: Side, baseline: Baseline, stored: list[Outcome], sink: Sink) -> Baseline:
    """Run stored failures again, as far as `gate.control_seconds` allows, or all of them if those mostly pass.

    They may date from before a key was set, and the gate sees no harm to a case that it believes to fail already.
    """
    seconds = {outcome.case_id: outcome.seconds for outcome in stored if outcome.status == "fail"}
    failed = [name for name in baseline.having("fail") if name in seconds]
    totals = itertools.accumulate(seconds[name] for name in failed)
    affordable = max(_FEWEST_RECHECKED, sum(total < base.bench.session.suite.gate.control_seconds for total in totals))
    status = dict(baseline.status)
    for ids in filter(None, (failed[:affordable], failed[affordable:])):
        passed = {name: now for name, now in base.run(ids, sink).items() if now == "pass"}
        status |= passed
        if 2 * len(passed) <= len(ids):
            break
    return Baseline(baseline.cases, status)


def baseline_of(cases: Sequence[Case], outcomes: Iterable[Outcome]) -> Baseline:
    """Outcomes of other definitions of a case are passed over."""
    seen: dict[tuple[str, str], list[Status]] = defaultdict(list)
    tests: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for outcome in outcomes:
        seen[outcome.case_id, outcome.case_hash].append(outcome.status)
        parent, _, test = outcome.case_id.partition("::")
        if test:
            tests[parent][test] = outcome.tags
    baseline = Baseline({}, {})
    for case in cases:
        parts = [case.for_test(name, tags) for name, tags in tests[case.id].items()] if case.adapter else []
        found = [(part, statuses) for part in (*parts, case) if (statuses := seen.get((part.id, part.hash)))]
        if len(found) > 1 and case.expect.empty and found[-1][0] is case and worst(found[-1][1]) != "fail":
            found.pop()  # The command says nothing that its tests do not.
        baseline.cases.update({part.id: part for part, _ in found} or {case.id: case})
        baseline.status.update({part.id: worst(statuses) for part, statuses in found})
    return baseline
