"""Records whether a person thinks that one of the judge's verdicts was right."""

from collections import Counter
from datetime import UTC, datetime

from ..records.base import replace
from ..records.errors import KaizenError
from ..records.label import Label, answer_hash, criteria_of
from ..records.suite import Case, Suite
from ..records.trial import Score, StoredTrial, Trial
from ..redact import redact, redacted
from ..store import Store
from ..store.labels import add_label


def label(suite: Suite, store: Store, stored: StoredTrial, criterion: str, right: bool | None, note: str) -> Label:
    trial = stored.trial
    if not (case := _graded_case(suite, trial)):
        raise KaizenError(
            f"The case {trial.case_id!r} has changed or gone since this trial, so what the judge was asked is not "
            "known. Label a newer trial, such as one from `kaizen rescore`."
        )
    verdicts = {score.name: score.status == "pass" for score in verdicts_to_label(suite, trial)}
    if criterion not in verdicts:
        known = f"It has: {', '.join(map(repr, verdicts))}." if verdicts else "It has none."
        raise KaizenError(f"This trial has no verdict of the judge on {criterion!r}. {known}")

    new = Label(
        answer_hash=answer_hash(trial),
        criterion=criterion,
        passed=None if right is None else verdicts[criterion] == right,
        judge_passed=verdicts[criterion],
        case=redacted(replace(case, agent=None, hooks=None)),
        trace=replace(trial.trace, log=""),
        run_id=stored.run_id,
        config=suite.path.name,
        labelled_at=datetime.now(UTC),
        note=redact(note),
    )
    return add_label(store.folder, new)


def verdicts_to_label(suite: Suite, trial: Trial) -> list[Score]:
    case = _graded_case(suite, trial)
    return [check for check in judged_checks(case, trial.checks) if check.status != "error"] if case else []


def judged_checks(case: Case, checks: list[Score]) -> list[Score]:
    """Of a stored trial's checks, the judge's. Two of one name are left out, since a label could mean either."""
    names = set(map(redact, criteria_of(case)))
    weighted = [check for check in checks if check.weight is not None]
    counts = Counter(check.name for check in weighted)
    return [check for check in weighted if check.name in names and counts[check.name] == 1]


def _graded_case(suite: Suite, trial: Trial) -> Case | None:
    return next((case for case in suite.cases if case.id == trial.case_id and case.hash == trial.case_hash), None)
