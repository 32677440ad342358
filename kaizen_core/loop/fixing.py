"""Finds what fails, attempts each cause, and leaves a branch for each accepted patch."""

import dataclasses
import re
from collections.abc import Sequence

from ..fixer import choose
from ..fixer.groups import fingerprint, group
from ..records.base import Record, replace
from ..records.errors import Outage, OverBudget
from ..records.patch import Fix
from ..records.results import FixResult
from ..records.suite import Suite
from ..records.text import listed
from ..records.trial import Trial
from ..report.pull_request import commit_message
from ..runner.workspace import without_secrets
from ..suite import select
from ..suite.load import unmatched_paths
from .arms import Side
from .attempts import Attempts, is_accepted
from .baselines import Baseline, ensure_baseline
from .gating import runnable
from .lab import Lab, open_lab
from .recording import Recorder, new_run, recording
from .session import Session


class FixOptions(Record, frozen=True):
    fixer: str | None = None
    ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    """Fix only such cases. The gate still looks at all."""
    max_retries: int | None = None
    base_branch: str | None = None
    ref: str | None = None
    """The commit to start from, where that is not the local tip of the base branch."""
    settled: Sequence[Fix] = ()
    """From an earlier try of this same call, which an outage cut short. Their cases are not attempted again."""
    subject: str | None = None
    """The first line of each commit's message."""


def fix(session: Session, options: FixOptions) -> FixResult:
    branch = options.base_branch or session.base_branch
    if session.state.commit and session.state.dirty and not options.ref:
        session.watcher.note(f"Leaving out uncommitted edits: fixing starts from the tip of {branch or 'HEAD'}.")
    # One at a time, so that two cycles that overlap make one branch.
    with session.store.lock("fix"), open_lab(session, options.ref or branch or "HEAD", own_suite=True) as lab:
        if not options.ref:
            _keep_settings(lab, session.suite)
        session = lab.session
        for warning in unmatched_paths(session.suite):
            session.watcher.note(warning)
        baseline = ensure_baseline(lab, runnable(session.suite))
        result = FixResult(None, lab.commit, branch, list(options.settled), errors=baseline.having("error"))
        if not (failing := _chosen(baseline, options)):
            return result
        with recording(session, new_run(session, "fix")) as recorder:
            result = _fix_all(lab, recorder, baseline, failing, options, replace(result, run_id=recorder.run.run_id))
        return replace(result, usage=session.store.usage(recorder.run.run_id))


def _fix_all(
    lab: Lab, recorder: Recorder, baseline: Baseline, failing: list[str], options: FixOptions, result: FixResult
) -> FixResult:
    session = lab.session
    fixer = choose(options.fixer, session.suite, session.env)
    # What was decided for other cases, as with a suite that git does not track, is not decided for these.
    cases_hash = session.suite.cases_hash
    earlier = [fix if fix.cases_hash == cases_hash else replace(fix, base="") for fix in session.store.fixes()]
    fixes = list(result.fixes)
    attempts = Attempts(lab, recorder, baseline, fixer, options.max_retries or session.suite.fixer.max_retries, earlier)
    try:
        again = _run_again(lab, recorder, baseline, failing)
        flaky, erred = ([trial.case_id for trial in again if trial.status == status] for status in ("pass", "error"))
        result = replace(result, flaky=flaky, errors=result.errors + erred)
        baseline.status.update(dict.fromkeys(flaky, "pass"))  # So that the gate looks for harm to them.
        left = [trial for trial in again if trial.status == "fail"]
        if fixer.name == "mutate":
            lab.use(dataclasses.replace(session, env=without_secrets(session.env)))
            attempts.notes.append("Blind edits run without secrets, so cases that need one could not be judged.")
        while left:
            cause = group(left)[0]
            best = _proven_before(earlier, lab.commit, cause) or attempts.best(cause, [trial.case_id for trial in left])
            fixes.append(_branch(lab, recorder, best, earlier, options.subject) if is_accepted(best) else best)
            # What an accepted patch leaves of its group may have another cause, and so goes round again.
            # A hidden case does not: shown to a fixer that overfits, it would get a second such patch, and no warning.
            done = {*best.cases, *(best.hidden if best.overfitted else ())}
            rest = [trial for trial in cause if trial.case_id not in done]
            if len(rest) == len(cause) or (rest and fingerprint(rest) == best.fingerprint):
                done.update(trial.case_id for trial in rest)
            left = [trial for trial in left if trial.case_id not in done]
    except (Outage, OverBudget) as problem:
        result = replace(result, stopped=str(problem), outage=isinstance(problem, Outage))
    return replace(result, fixes=fixes, attempts=attempts.made)


def _keep_settings(lab: Lab, typed: Suite) -> None:
    """The cases are the base's. Which fixer runs, and what is locked, must be as the user's file says now."""
    session = lab.session
    on_base = {case.hash for case in session.suite.cases}
    if changed := [case.id for case in typed.cases if case.hash not in on_base]:
        session.watcher.note(
            f"These cases are new or edited, and count only once they are committed: {listed(changed)}."
        )
    settings = {name: getattr(typed, name) for name in ("fixer", "model", "gate", "settings")}
    lab.use(dataclasses.replace(session, suite=replace(session.suite, **settings)))


def _chosen(baseline: Baseline, options: FixOptions) -> list[str]:
    cases = list(baseline.cases.values())
    failing = set(baseline.having("fail")).difference(*(fix.cases for fix in options.settled))
    return [case.id for case in select(cases, options.ids, options.tags) if case.id in failing]


def _run_again(lab: Lab, recorder: Recorder, baseline: Baseline, failing: list[str]) -> list[Trial]:
    """Only what fails twice is worth a fixer's time."""
    trials: dict[str, Trial] = {}

    def sink(trial: Trial) -> None:
        recorder.trial(trial)
        trials[trial.case_id] = trial

    lab.session.watcher.stage("Confirming failures", len(failing))
    Side(lab.bench("base").load(lab.commit, "base"), baseline.cases).run(failing, sink)
    return [trials[name] for name in failing if name in trials]


def _proven_before(earlier: list[Fix], base: str, cause: list[Trial]) -> Fix | None:
    ids = {trial.case_id for trial in cause}
    return next((f for f in earlier if f.base == base and f.verdict == "fix" and f.branch and ids & set(f.cases)), None)


def _branch(lab: Lab, recorder: Recorder, fix: Fix, earlier: list[Fix], subject: str | None) -> Fix:
    """The very tree that the gate judged, as one commit."""
    assert fix.tree
    same_cause = [old for old in earlier if old.fingerprint == fix.fingerprint and old.branch]
    slug = re.sub(r"[^a-z0-9]+", "-", fix.cases[0].rpartition("::")[2].lower())[:40].strip("-") or "case"
    name = f"{lab.session.suite.gate.branch_prefix.rstrip('/')}/{slug}-{fix.fingerprint[:6]}"
    ours = {old.tree for old in same_cause if old.tree}
    name = (same_cause[-1].branch if same_cause else None) or name
    message = f"{subject}\n\n{commit_message(fix)}" if subject else commit_message(fix)
    fix = replace(fix, branch=lab.repo.make_branch(name, lab.commit, fix.tree, message, ours))
    recorder.accepted(fix)
    return fix
