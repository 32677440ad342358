"""Runs cases on a variant as one stored run, from the start or from where that run stopped."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from ..records.base import CaseKey, replace
from ..records.results import RunResult
from ..records.suite import Case
from ..records.trial import Outcome, Run
from ..records.variant import Variant
from ..repo.checkout import read_checkout
from ..runner import Job
from ..suite.select import with_dependencies
from ..targets.capture.meter import AT_THE_CAP
from .conditions import baseline_keys
from .executor import Executor
from .recorder import recording
from .session import Session
from .summary import summarise

Outcomes = Mapping[tuple[CaseKey, int], Outcome]
"""By case and repeat, in stored order."""


def run_cases(
    session: Session,
    executor: Executor,
    variant: Variant,
    run: Run,
    cases: list[Case],
    *,
    resume: bool = False,
    retry_errors: bool = False,
) -> RunResult:
    """With `resume`, only the trials that a stored run lacks are run. With `retry_errors`, so are its errors."""
    stored = session.store.outcomes(run.run_id) if resume else []
    outcomes = {(outcome.key, outcome.repeat): outcome for outcome in stored}
    jobs = _missing_jobs(session, variant, run, cases, outcomes, retry_errors)
    session.watcher.stage(run.kind.capitalize(), None if any(case.adapter for case in cases) else len(jobs))
    session.budget.used |= bool(stored)

    with recording(session, run, is_new=not resume) as recorder, ThreadPoolExecutor(1) as background:
        history = background.submit(session.store.history, run.variant)  # Read while the trials run.
        for trial in executor.run(variant, jobs):
            slot = (trial.key, trial.repeat)
            earlier = outcomes.get(slot)
            # A dependency, or a command's other tests, may have been run again only for the sake of a missing trial.
            if not earlier or _needs_another(earlier, retry_errors):
                recorder.add_trial(replace(trial, retry=True) if earlier else trial)
                outcomes[slot] = trial.outcome
            else:
                session.budget.spend(trial.usage, session.watcher)
        if variant.tree is None and variant.commit and not variant.dirty:
            now = read_checkout(session.suite.root)
            if now.edited or now.commit != variant.commit:
                session.watcher.note("The checkout changed during this run, so it is stored as one with edits.")
                recorder.run = replace(recorder.run, dirty=True)
        recorder.complete = not session.budget.interrupted

    stopped = None if recorder.complete else session.budget.message()
    # The first read fails if the store is deleted under it.
    past = session.store.history(run.variant) if history.exception() else history.result()
    return summarise(session, recorder.run, outcomes.values(), past, stopped)


def _missing_jobs(
    session: Session, variant: Variant, run: Run, cases: list[Case], stored: Outcomes, retry_errors: bool
) -> list[Job]:
    key_of = baseline_keys(session, variant)
    finished = _finished(run, cases, stored, retry_errors)
    jobs = []
    for repeat in range(run.repeats):
        missing = cases
        if finished:
            missing = with_dependencies(cases, [case for case in cases if (case.key, repeat) not in finished])
        for case in missing:
            jobs.append(Job(case, repeat, retry=(case.key, repeat) in stored, baseline_key=key_of(case)))
    return jobs


def _finished(run: Run, cases: list[Case], stored: Outcomes, retry_errors: bool) -> set[tuple[CaseKey, int]]:
    """The cases, with their repeats, that need no further trial. A test counts towards its command."""
    if not stored:
        return set()
    listed = {case.key for case in cases}

    def case_of(key: CaseKey) -> CaseKey:
        return key if key in listed else CaseKey(key.parent)

    finished = {(case_of(key), repeat) for key, repeat in stored}
    finished -= {(case_of(key), repeat) for (key, repeat), each in stored.items() if _needs_another(each, retry_errors)}
    last_key, last_repeat = list(stored)[-1]
    if not run.finished_at and last_key not in listed:  # The run may have died between two tests of this command.
        finished.discard((case_of(last_key), last_repeat))
    return finished


def _needs_another(outcome: Outcome, retry_errors: bool) -> bool:
    """A trial that the spending cap cut short is as good as missing."""
    return outcome.status == "error" and (retry_errors or AT_THE_CAP in outcome.reason)
