"""From a run's trials to its result."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from ..records.results import CaseResult, RunResult, worst
from ..records.trial import History, Outcome, Run
from .session import Session

Past = dict[tuple[str, str], History]


def summarise(session: Session, run: Run, outcomes: Iterable[Outcome], past: Past, stopped: str | None) -> RunResult:
    """`past` is the store's history from before the run."""
    by_case: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_case[outcome.case_id].append(outcome)
    order = {case.id: index for index, case in enumerate(session.suite.cases)}
    ids = sorted(by_case, key=lambda name: order[name] if name in order else order.get(name.partition("::")[0], 0))
    names = {case.id: case.name for case in session.suite.cases if case.name}
    cases = [_case(by_case[name], names.get(name, ""), past) for name in ids]
    status = _status(cases, session.suite.settings.min_pass_rate)
    usage = session.store.usage(run.run_id) if session.budget.used else []
    return RunResult(run, cases, "error" if stopped and status == "pass" else status, usage, stopped)


def _case(outcomes: list[Outcome], name: str, past: Past) -> CaseResult:
    statuses = [outcome.status for outcome in outcomes]
    shown = outcomes[statuses.index(worst(statuses)) if len(outcomes) > 1 else 0]
    passes, errors = statuses.count("pass"), statuses.count("error")
    trials = passes + statuses.count("fail")
    before = past.get((shown.case_id, shown.case_hash)) or History()
    label = History(before.passes + passes, before.trials + trials).label
    seconds = sum([outcome.seconds for outcome in outcomes]) / len(outcomes)
    return CaseResult(
        shown.case_id, name, shown.status, shown.reason, shown.tags, passes, trials, errors, seconds, label
    )


def _status(cases: list[CaseResult], needed: float) -> Literal["pass", "fail", "error"]:
    """An error is never a pass: it leaves the run untold, unless the run passes or fails whichever way it would go."""
    counts = Counter(case.status for case in cases)
    total = len(cases) - counts["skip"]
    if total and (counts["pass"] + counts["error"]) / total < needed:
        return "fail"
    return "pass" if counts["pass"] + counts["fail"] and counts["pass"] / total >= needed else "error"
