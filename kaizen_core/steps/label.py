"""Records whether a person thinks that one of the judge's verdicts was right."""

from collections import Counter
from datetime import UTC, datetime

from ..records.base import as_list, replace
from ..records.errors import KaizenError
from ..records.label import Label, answer_hash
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
    verdicts = {score.name: score.status == "pass" for score in judge_verdicts(case, trial.checks)}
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
    return judge_verdicts(case, trial.checks) if case else []


def judge_verdicts(case: Case, checks: list[Score]) -> list[Score]:
    """The checks that the judge passed or failed. Two of one name are left out, since a label could mean either."""
    names = Counter(criteria_of(case))
    weighted = [check for check in checks if check.weight is not None]
    counts = Counter(check.name for check in weighted)
    return [c for c in weighted if c.name in names and counts[c.name] == 1 and c.status in ("pass", "fail")]


def criteria_of(case: Case) -> list[str]:
    """The names that a trial gives to the checks of this case that the judge decides."""
    prefixes = [*(f"turn {number}: " for number in range(1, len(case.turns) + 1)), ""]
    return [
        redact(prefix + name)
        for prefix, expect in zip(prefixes, case.expects, strict=True)
        for name in (*as_list(expect.judge), *(each.name for each in expect.evaluation_targets if not each.function))
    ]


def _graded_case(suite: Suite, trial: Trial) -> Case | None:
    return next((case for case in suite.cases if case.id == trial.case_id and case.hash == trial.case_hash), None)
