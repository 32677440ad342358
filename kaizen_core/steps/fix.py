"""`fix`: finds what fails, attempts each cause, and leaves a branch for each accepted patch."""

import contextlib
import dataclasses
from collections.abc import Sequence

from ..experiment.baseline import Baseline, ensure_baseline
from ..experiment.experiment import Experiment, Request
from ..experiment.gating import cases_for_gate
from ..experiment.local import LocalExecutor
from ..experiment.recorder import new_run, recording
from ..experiment.session import Session
from ..fixer import choose
from ..fixer.attempts import Attempts, is_accepted
from ..fixer.causes import Causes, needs_no_attempt
from ..records.base import Record, replace
from ..records.errors import Outage, OverBudget
from ..records.patch import Fix
from ..records.results import FixResult
from ..records.trial import Trial
from ..records.variant import Tip, Variant
from ..report.pull_request import commit_message
from ..suite.select import select, split_names
from .starting_point import starting_point


class FixOptions(Record, frozen=True):
    fixer: str | None = None
    ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    """Fix only such cases. The gate still looks at all."""
    max_retries: int | None = None
    base_branch: str | None = None
    at: Tip | None = None
    """Start from this commit, with its own settings, and not from the local tip of the base branch."""
    settled: Sequence[Fix] = ()
    """From an earlier try of this same call, which an outage cut short. Their cases are not attempted again."""
    subject: str | None = None
    """The first line of each commit's message."""
    sweep_each: bool = False
    """Turns on `fixer.sweep_each`."""


def fix(session: Session, options: FixOptions) -> FixResult:
    if options.fixer == "mutate":  # It traces lines to a file here, and only here are the keys known that it unsets.
        session = dataclasses.replace(session, make_executor=LocalExecutor)
    # One at a time, so that two cycles that overlap make one branch.
    with session.store.lock("fix"):
        session, tip = starting_point(session, options.base_branch, options.at)
        assert tip.commit
        base = Variant(commit=tip.commit, tree=tip.commit)
        with session.open_executor() as executor:
            baseline = ensure_baseline(session, executor, base, cases_for_gate(session.suite))
            result = FixResult(None, tip.commit, tip.branch, list(options.settled), errors=baseline.having("error"))
            if not (failing := _chosen_failures(baseline, options)):
                return result
            with recording(session, new_run(session, "fix", base)) as recorder:
                experiment = Experiment(session, executor, recorder, baseline.cases)
                result = _fix_each_cause(experiment, base, baseline, failing, options, result)
        return replace(result, run_id=recorder.run.run_id, usage=session.store.usage(recorder.run.run_id))


def _fix_each_cause(
    experiment: Experiment,
    base: Variant,
    baseline: Baseline,
    failing: list[str],
    options: FixOptions,
    result: FixResult,
) -> FixResult:
    session = experiment.session
    fixer = choose(options.fixer, session.suite, session.env)
    earlier = [old if _still_holds(old, session) else replace(old, base="") for old in session.store.fixes()]
    limit = options.max_retries or session.suite.fixer.max_retries

    def message(accepted: Fix) -> str:
        text = commit_message(accepted, publish_cases=session.suite.gate.publish_cases)
        return f"{options.subject}\n\n{text}" if options.subject else text

    with contextlib.closing(Attempts(experiment, base, baseline, fixer, limit, earlier)) as attempts:
        sweep_each = options.sweep_each or session.suite.fixer.sweep_each
        causes = Causes(experiment, attempts, earlier, message, sweep_each=sweep_each)
        causes.resume(options.settled)
        try:
            again = _confirm(experiment, base, failing)
            flaky = [trial.case_id for trial in again if trial.status == "pass"]
            errors = [trial.case_id for trial in again if trial.status == "error"]
            baseline.status.update(dict.fromkeys(flaky, "pass"))  # So that the gate looks for harm to them.
            left = [trial for trial in again if trial.status == "fail"]
            attempts.hide_some(left, (name for old in options.settled for name in old.hidden))
            hidden = [trial.case_id for trial in left if trial.case_id in attempts.hidden]
            result = replace(result, flaky=flaky, errors=result.errors + errors, hidden=hidden)
            causes.attempt_all(left)
        except (Outage, OverBudget) as problem:
            result = replace(result, stopped=str(problem), outage=isinstance(problem, Outage))
    return replace(result, fixes=causes.fixes, attempts=attempts.made)


def _chosen_failures(baseline: Baseline, options: FixOptions) -> list[str]:
    cases = list(baseline.cases.values())
    ids = split_names(options.ids, baseline.cases)
    tags = split_names(options.tags, {tag for case in cases for tag in case.tags})
    failing = set(baseline.having("fail")).difference(*map(needs_no_attempt, options.settled))
    return [case.id for case in select(cases, ids, tags) if case.id in failing]


def _confirm(experiment: Experiment, base: Variant, failing: list[str]) -> list[Trial]:
    """Run the failures again. Only what fails twice is worth a fixer's time."""
    experiment.session.watcher.stage("Confirming failures", len(failing))
    trials = {trial.case_id: trial for trial in experiment.trials("confirm", Request(base, failing))}
    return [trials[name] for name in failing if name in trials]


def _still_holds(old: Fix, session: Session) -> bool:
    """Whether an earlier run's attempt can be reused.

    It cannot if it was judged on other cases, as with a suite that git does not track. Nor if it is an accepted one
    with no `attempted`, since such a record may call cases repaired without pairs, and omits what still fails.
    """
    if old.branch and session.repo.try_git("cat-file", "-t", str(old.tree)) is None:
        return False  # It was made in another clone.
    return old.cases_hash == session.suite.cases_hash and (bool(old.attempted) or not is_accepted(old))
