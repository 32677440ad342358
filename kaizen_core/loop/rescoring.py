"""Applies today's checks to stored outputs, without calling the agent."""

from ..records.base import replace
from ..records.errors import KaizenError
from ..records.results import RunResult
from ..records.suite import Case
from ..records.trial import Outcome, Run, Trial
from ..runner import Job, Runner, Stamp
from ..runner.pool import each
from ..runner.runner import shown_input
from ..runner.workspace import in_checkout
from .recording import new_run, recording
from .session import Session
from .summary import summarise

_BATCH = 256


def rescore(session: Session, old: Run) -> RunResult:
    """A new run. Cases that are gone, or that now ask something else, are left out."""
    suite = session.suite
    cases = {case.id: case for case in suite.cases}
    outcomes: list[Outcome] = []
    left_out = set()

    def grade(trial: Trial) -> None:
        case = _todays(cases, trial)
        if not case or not session.budget.lasts():
            left_out.add(trial.case_id)
            return
        graded = runner.grade(Job(case, trial.repeat), trial.trace, trial.started_at)
        recorder.trial(replace(graded, prompt_hash=trial.prompt_hash))
        outcomes.append(graded.outcome)

    run = new_run(session, "rescore", commit=old.commit, branch=old.branch, dirty=old.dirty, repeats=old.repeats)
    workspace = in_checkout(suite, session.state.top, session.env)
    runner = Runner(suite, workspace, Stamp(old.commit, old.dirty), cache=session.judge_cache)
    session.watcher.stage("Rescore")
    with runner, recording(session, run) as recorder:
        stored = (trial for trial in session.store.trials(old.run_id) if trial.arm is None)
        while batch := [trial for _, trial in zip(range(_BATCH), stored, strict=False)]:
            each(batch, grade, suite.settings.max_workers)
    stopped = None if session.budget.lasts() or not left_out else session.budget.complaint()
    if not outcomes and not stopped:
        raise KaizenError(f"Run {old.run_id} has no output for any of today's cases. Run the suite instead.")
    if left_out and not stopped:
        session.watcher.note(f"Left out {len(left_out)} of the run's cases, which are gone or now ask something else.")
    return summarise(session, recorder.run, outcomes, session.store.history(), stopped)


def _todays(cases: dict[str, Case], trial: Trial) -> Case | None:
    parent, _, test = trial.case_id.partition("::")
    case = cases.get(trial.case_id) or (cases[parent].for_test(test, trial.tags) if parent in cases else None)
    return case if case and shown_input(case) == trial.input else None
