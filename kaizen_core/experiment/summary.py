"""From a run's trials to its result."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from ..records.base import CaseKey, replace
from ..records.results import CaseResult, RunResult, worst
from ..records.standing import LABELS, Label, standing
from ..records.suite import Case, Suite
from ..records.trial import History, Outcome, Run
from .session import Session


def summarise(
    session: Session,
    run: Run,
    outcomes: Iterable[Outcome],
    history: dict[tuple[str, str], History],
    stopped: str | None,
) -> RunResult:
    """Summarise a run that has been stored. `history` need not include it."""
    names = {case.id: case.name for case in session.suite.cases if case.name}

    cases: list[CaseResult] = []
    mixed: dict[tuple[str, str], int] = {}
    for own in _by_case(outcomes, session.suite.cases):
        first = own[0]
        case = _case_result(own, names.get(first.case_id, ""), history.get((first.case_id, first.case_hash)))
        if case.label == "flaky":
            mixed[first.case_id, first.case_hash] = len(cases)
        cases.append(case)
    # Only a case with both passes and failures needs its results in order, and most suites have few of those.
    results = session.store.recent_results([case_id for case_id, _ in mixed], run.run_id, run.variant)
    for definition, index in mixed.items():
        cases[index] = replace(cases[index], label=LABELS[standing(results.get(definition, []))])

    status = _run_status(cases, session.suite.settings.min_pass_rate)
    usage = session.store.usage(run.run_id) if session.budget.used else []
    return RunResult(run, cases, "error" if stopped and status == "pass" else status, usage, stopped)


def without_history(run: Run, outcomes: Iterable[Outcome], suite: Suite | None) -> RunResult:
    """A stored run by itself, held to the suite as it is now."""
    known = suite.cases if suite else []
    names = {case.id: case.name for case in known}
    cases = [_case_result(own, names.get(own[0].case_id, ""), None) for own in _by_case(outcomes, known)]
    return RunResult(run, cases, _run_status(cases, suite.settings.min_pass_rate if suite else 1))


def _by_case(outcomes: Iterable[Outcome], cases: Sequence[Case]) -> list[list[Outcome]]:
    """In the suite's order."""
    by_case: dict[CaseKey, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_case[outcome.key].append(outcome)
    order = {case.id: index for index, case in enumerate(cases)}
    return [by_case[key] for key in sorted(by_case, key=lambda key: order.get(key.parent, 0))]


def _case_result(outcomes: list[Outcome], name: str, history: History | None) -> CaseResult:
    """Its label is provisional if it is `flaky`: the case may instead have been broken, or repaired."""
    statuses = [outcome.status for outcome in outcomes]
    shown = outcomes[statuses.index(worst(statuses))] if len(outcomes) > 1 else outcomes[0]
    passes, failures, errors = statuses.count("pass"), statuses.count("fail"), statuses.count("error")
    has_passed = passes or (history and history.passes)
    has_failed = failures or (history and history.passes < history.trials)
    label: Label
    if has_passed and has_failed:
        label = "flaky"
    elif has_passed:
        label = "stable"
    else:
        label = "failing" if has_failed else "new"
    seconds = sum([outcome.seconds for outcome in outcomes]) / len(outcomes)
    scores = [outcome.score for outcome in outcomes if outcome.score is not None and outcome.status != "error"]
    score = round(sum(scores) / len(scores), 9) if scores else None
    return CaseResult(
        shown.case_id,
        name,
        shown.status,
        shown.reason,
        shown.tags,
        passes,
        passes + failures,
        errors,
        seconds,
        label,
        score,
    )


def _run_status(cases: list[CaseResult], min_pass_rate: float) -> Literal["pass", "fail", "error"]:
    """Errors make the run an `error`, unless it would pass, or fail, whichever way they had gone."""
    counts = Counter(case.status for case in cases)
    total = len(cases) - counts["skip"]
    if total and (counts["pass"] + counts["error"]) / total < min_pass_rate:
        return "fail"
    return "pass" if counts["pass"] + counts["fail"] and counts["pass"] / total >= min_pass_rate else "error"
