"""The gate's verdicts, and the trials behind them."""

from collections import Counter
from typing import NamedTuple

from ..records.base import Arm, replace
from ..records.patch import Fix
from ..records.trial import Trial
from ..records.verdict import Evaluation, Verdict
from ..report.fix import attempt_heading, outcome
from ..report.verdict import changes, verdict_summary
from ..store.queries import verdicts
from ..store.queries.verdicts import EvaluationRow
from .attempts import Whereabouts, whereabouts
from .project import Project

_LISTED = 500


class Judged(NamedTuple):
    evaluation: Evaluation
    fix: Fix | None
    outcome: str
    summary: str
    """What `evaluate` said, or for a fixer's patch what `fix` said."""
    whereabouts: Whereabouts


def evaluations(project: Project, also: str | None = None) -> list[EvaluationRow]:
    return verdicts.evaluations(project.reader, _LISTED, also)


def evaluation(project: Project, evaluation_id: str) -> Judged:
    found, fix = verdicts.evaluation(project.reader, evaluation_id)
    if not fix:
        return Judged(found, None, found.result.verdict, verdict_summary(found.result), Whereabouts())
    return Judged(found, fix, outcome(fix), attempt_heading(fix), whereabouts(project, found.run_id, fix))


def changed_cases(result: Verdict) -> dict[str, str]:
    """Each case that the report names, with its change, harm first. Then the others that a test tried."""
    named = changes(result)
    order = ("regressed", "unresolved", "gained", "likely gained")
    found = {name: change for change in order for name in named[change]}
    return found | {name: "no change shown" for name in result.tables if name not in found}


def trials_by_arm(project: Project, judged: Judged, case_id: str, limit: int) -> dict[Arm, list[list[Trial]]]:
    """A case's first trials in an evaluation, with those that did the very same put together.

    On each arm the usual status comes first, and within it the commonest answer.
    """
    trials = verdicts.gate_trials(project.reader, judged.evaluation, case_id, limit)
    if judged.fix and judged.fix.follows:  # Its base is a commit, stored as dirty only to keep it out of the history.
        trials = [replace(trial, dirty=False) if trial.arm == "base" else trial for trial in trials]
    arms: tuple[Arm, ...] = ("base", "candidate")
    return {arm: _alike([trial for trial in trials if trial.arm == arm]) for arm in arms}


def _alike(trials: list[Trial]) -> list[list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        did = (trial.status, trial.reason, trial.output, trial.tool_calls, trial.checks, trial.detail)
        groups.setdefault(repr(did), []).append(trial)
    statuses = Counter(trial.status for trial in trials)
    return sorted(groups.values(), key=lambda same: (-statuses[same[0].status], same[0].status, -len(same)))
