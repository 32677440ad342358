"""How each case does on a commit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..records.base import CaseKey, Metric, Status
from ..records.errors import Outage, OverBudget
from ..records.results import worst
from ..records.suite import Case
from ..records.text import listed
from ..records.trial import Outcome
from ..records.variant import Variant
from ..suite.select import with_dependencies
from .conditions import baseline_keys
from .executor import Executor
from .recorder import new_run
from .runs import run_cases
from .session import Session


class Baseline(NamedTuple):
    cases: dict[str, Case]
    """By id, in the suite's order, with a test runner's command replaced by its tests."""
    status: dict[str, Status]
    outcomes: list[Outcome]
    """The trials that it was made from."""
    reused: list[Outcome]
    """Those of them that an earlier command stored."""

    def having(self, status: Status) -> list[str]:
        return [name for name in self.cases if self.status.get(name) == status]

    def means(self, metric: Metric) -> dict[str, float]:
        """Each case's pass rate or mean score, if it has one."""
        values = defaultdict(list)
        for outcome in self.outcomes:
            if (value := outcome.value(metric)) is not None:
                values[outcome.case_id].append(value)
        return {name: sum(own) / len(own) for name, own in values.items()}


def ensure_baseline(
    session: Session,
    executor: Executor,
    variant: Variant,
    cases: list[Case],
    *,
    runners_only: bool = False,
    own_only: bool = False,
) -> Baseline:
    """The variant's stored baseline, after running the cases that it lacks. None is assumed to have failed.

    With `runners_only`, just test runners are run, whose tests are not known until they have been. With
    `own_only`, other machines' results are not used.
    """
    assert variant.commit
    stored = _stored_baseline(session, variant, cases, own_only=own_only)
    graded = {stored.cases[name].key.parent for name, status in stored.status.items() if status != "error"}
    missing = [case for case in cases if case.id not in graded and (case.adapter or not runners_only)]
    if stored.outcomes:
        session.watcher.note(f"Using stored results of {variant.commit[:10]}. `kaizen baseline` there takes new ones.")
    if not missing:
        return stored._replace(reused=stored.outcomes)
    ids = [case.id for case in missing]
    why = f"for {listed(ids, 3)}" if graded else "since it has none with these settings"
    session.watcher.note(f"Taking a baseline on {variant.commit[:10]}, {why}.")
    # Some of the cases are stored as a filtered run, so that a trend does not take them for the whole suite.
    only_ids = ids if len(missing) < len(cases) else []
    run = new_run(session, "baseline", variant, repeats=session.suite.settings.repeats, only_ids=only_ids)
    result = run_cases(session, executor, variant, run, with_dependencies(cases, missing))
    if result.stopped:
        raise OverBudget(result.stopped)
    measured = _stored_baseline(session, variant, cases, own_only=own_only)
    if lost := [name for name in ids if name in measured.cases and name not in measured.status]:
        raise Outage(f"The baseline of {listed(lost, 3)} could not be read back from {session.store.folder}.")
    return measured._replace(reused=stored.outcomes)


def baseline_of(cases: Sequence[Case], outcomes: Iterable[Outcome]) -> Baseline:
    """Outcomes of other cases, and of other definitions of these, are ignored."""
    seen: dict[tuple[CaseKey, str], list[Outcome]] = defaultdict(list)
    tests: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for outcome in outcomes:
        seen[outcome.key, outcome.case_hash].append(outcome)
        if outcome.test is not None:
            tests[outcome.key.parent][outcome.test] = outcome.tags

    baseline = Baseline({}, {}, [], [])
    for case in cases:
        parts = [case.for_test(name, tags) for name, tags in tests[case.id].items()] if case.adapter else []
        found: list[tuple[Case, list[Outcome]]] = [
            (part, own) for part in parts if (own := seen.get((part.key, part.hash)))
        ]
        whole = seen.get((case.key, case.hash), [])
        # Beside its tests, a command counts only if it has checks of its own or failed outside them.
        if whole and (not found or not case.expect.empty or any(each.status == "fail" for each in whole)):
            found.append((case, whole))
        if not found:
            baseline.cases[case.id] = case
        for part, own in found:
            baseline.cases[part.id] = part
            baseline.status[part.id] = worst(outcome.status for outcome in own)
            baseline.outcomes.extend(own)
    return baseline


def _stored_baseline(session: Session, variant: Variant, cases: list[Case], *, own_only: bool) -> Baseline:
    assert variant.commit
    key_of = baseline_keys(session, variant)
    keys = {case.id: key_of(case) for case in cases}
    measured = session.store.measured(variant.commit, own_only=own_only)
    return baseline_of(cases, [outcome for outcome in measured if outcome.baseline_key == keys.get(outcome.key.parent)])
