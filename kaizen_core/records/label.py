"""A person's opinion of one of the judge's verdicts."""

from datetime import datetime

from .base import Record, as_list, digest
from .suite import Case
from .trial import Trace, Trial


class Label(Record, frozen=True):
    """Whether an answer meets one criterion. It holds all that the judge was shown, so it outlives its run and case."""

    answer_hash: str
    criterion: str
    """The name of the check, as the trial has it."""
    passed: bool | None
    """What the person says of the answer. None withdraws an earlier label."""
    judge_passed: bool
    """What the judge said in the trial that was labelled."""
    case: Case
    trace: Trace
    run_id: str
    config: str
    """The suite file's name."""
    labelled_at: datetime
    note: str = ""
    revision: int = 0
    """How many labels of this answer and criterion it replaces, which orders them without a clock."""


def answer_hash(trial: Trial) -> str:
    """The same for trials of a case that gave the same answer, so that they share their labels."""
    trace = trial.trace
    parts = [
        (part.user_message, part.output, part.context, part.images, part.tool_calls, part.variables)
        for part in (*trace.turns, trace)
    ]
    return digest([trial.case_id, trial.input, parts])


def criteria_of(case: Case) -> list[str]:
    """The names that a trial gives to the checks of this case that the judge decides."""
    prefixes = [*(f"turn {number}: " for number in range(1, len(case.turns) + 1)), ""]
    return [
        prefix + name
        for prefix, expect in zip(prefixes, case.expects, strict=True)
        for name in (*as_list(expect.judge), *(each.name for each in expect.evaluation_targets if not each.function))
    ]
