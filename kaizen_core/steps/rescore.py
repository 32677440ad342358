"""`rescore`: today's checks on stored outputs, without calling the agent."""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from ..experiment.recorder import Recorder, new_run, recording
from ..experiment.session import Session
from ..experiment.summary import summarise
from ..records.base import Status, as_text, replace
from ..records.errors import KaizenError
from ..records.expect import Expect
from ..records.results import RunResult
from ..records.suite import Case
from ..records.trial import Outcome, Run, Trace, Trial
from ..records.variant import Variant
from ..redact import MARK
from ..runner import Job, Provenance, TrialRunner
from ..runner.runner import shown_input
from ..runner.threads import stream
from ..runner.workspace import in_checkout
from ..targets.capture.meter import current_meter

_TRIALS_IN_MEMORY = 256
_GRADED_AT_ONCE = 32


def rescore(session: Session, old: Run) -> RunResult:
    """Store a new run, or nothing if it fails. Cases that are gone, or that now ask something else, are left out."""
    run = new_run(session, "rescore", Variant(old.variant, old.commit, old.dirty), repeats=old.repeats)
    session.watcher.stage("Rescore")
    left_out: set[str] = set()
    try:
        with recording(session, replace(run, branch=old.branch)) as recorder:
            outcomes = _grade_again(session, recorder, old, left_out)
            stopped = session.budget.message() if session.budget.interrupted else None
            if not outcomes:
                raise KaizenError(f"Run {old.run_id} has no output for any of today's cases. Run the suite instead.")
    except KaizenError:
        session.store.discard(run.run_id)
        raise
    if left_out and not stopped:
        session.watcher.note(f"Left out {len(left_out)} of the run's cases, which are gone or now ask something else.")
    return summarise(session, recorder.run, outcomes, session.store.history(old.variant), stopped)


def _grade_again(session: Session, recorder: Recorder, old: Run, left_out: set[str]) -> list[Outcome]:
    suite = session.suite
    cases = {case.id: case for case in suite.cases}

    def grade(trials: list[Trial]) -> Iterator[list[Trial]]:
        graded = []
        current_meter.set(None if session.budget.limit is None else session.budget)  # For check functions' requests.
        for trial in trials:
            case = _todays_case(cases, trial)
            if case and not session.budget.refusal():
                new = _grade_stored(runner, case, trial)
                graded.append(replace(new, prompt_hash=trial.prompt_hash, variant=trial.variant))
            else:
                left_out.add(trial.case_id)
        yield graded

    # Exact checks are quicker than handing each trial from thread to thread.
    is_slow = any(each.needs_judge or each.functions or each.checks for case in suite.cases for each in case.expects)
    size = 1 if is_slow else _GRADED_AT_ONCE
    outcomes = []
    workspace = in_checkout(suite, session.checkout.top, session.env)
    with TrialRunner(suite, workspace, Provenance(old.commit, old.dirty), cache=session.judge_cache) as runner:
        stored = (trial for trial in session.store.trials(old.run_id) if trial.arm is None)
        while loaded := list(itertools.islice(stored, _TRIALS_IN_MEMORY)):
            groups = [loaded[start : start + size] for start in range(0, len(loaded), size)]
            for trial in stream(groups, grade, suite.settings.max_workers):
                recorder.add_trial(trial)
                outcomes.append(trial.outcome)
    return outcomes


def _grade_stored(runner: TrialRunner, case: Case, trial: Trial) -> Trial:
    """Secrets were removed before the trial was stored, so a check that would have read one cannot run again."""
    trace = trial.trace
    new = runner.grade(Job(case, trial.repeat, purpose="rescore"), trace, trial.started_at)
    if trace.fault or trace.error or not any(_may_miss_a_secret(expect, trace, new.status) for expect in case.expects):
        return new
    if case.hash == trial.case_hash and not any(expect.is_scored or expect.needs_judge for expect in case.expects):
        return replace(new, status=trial.status, reason=trial.reason, score=trial.score, checks=trial.checks)
    reason = f"The stored trial has {MARK} in place of a secret, so its checks cannot tell. Run the case again."
    return replace(new, status="error", reason=reason, score=None, checks=[])


def _may_miss_a_secret(expect: Expect, trace: Trace, status: Status) -> bool:
    """The judge never sees secrets, and a phrase that is found without them would be found with them."""

    def is_redacted(*parts: Any) -> bool:
        return MARK in as_text(parts)

    if expect.functions or expect.checks:
        return is_redacted(replace(trace, log="", messages=[]))
    if any(rule.params for rule in expect.tools) and is_redacted(*(call.arguments for call in trace.tool_calls or [])):
        return True
    reads_all = expect.equals is not UNSET or expect.not_contains is not None or expect.matches or expect.schema
    found_nothing = status == "fail" and (expect.contains is not None or expect.icontains is not None)
    return bool(reads_all or found_nothing) and is_redacted(trace.output, *(turn.output for turn in trace.turns))


def _todays_case(cases: dict[str, Case], trial: Trial) -> Case | None:
    case = cases.get(trial.key.parent)
    if case and trial.test is not None:
        case = case.for_test(trial.test, trial.tags)
    return case if case and shown_input(case) == trial.input else None
