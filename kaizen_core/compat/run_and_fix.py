"""Kaizen Agent's `test-all`: run, then fix, then publish."""

import functools
from pathlib import Path

from ..experiment.session import Session
from ..records.base import Record
from ..records.errors import KaizenError
from ..records.report import Report
from ..records.results import FixResult, RunResult
from ..records.text import listed
from ..steps.run import RunOptions, run
from . import logs
from .better_ai import with_stronger_model
from .run_and_fix_report import run_and_fix_report


class AutoFixOptions(Record, frozen=True):
    auto_fix: bool = False
    create_pr: bool = False
    max_retries: int | None = None
    base_branch: str | None = None
    pr_strategy: str = "ANY_IMPROVEMENT"
    repo: str | None = None
    commit_message: str | None = None
    test_github_access: bool = False
    better_ai: bool = False


def auto_fix_report(session: Session, options: AutoFixOptions, *, save_logs: bool, verbose: bool) -> Report:
    ran, fixed = run_and_fix(session, options)
    trials = functools.partial(session.store.trials, ran.run.run_id)
    saved = logs.save(Path(logs.FOLDER), session.suite, ran, trials(), fixed) if save_logs else None
    return run_and_fix_report(ran, fixed, trials() if verbose else None, saved)


def run_and_fix(session: Session, options: AutoFixOptions) -> tuple[RunResult, FixResult | None]:
    if options.create_pr and not options.auto_fix:
        session.watcher.note("--create-pr has nothing to publish without --auto-fix.")
    if options.test_github_access:
        _require_access(session, options)
    if options.better_ai:
        session = with_stronger_model(session, "judge")
        session = with_stronger_model(session, "fixer") if options.auto_fix else session
    ran = run(session, RunOptions())
    failed = [case.id for case in ran.cases if case.status == "fail"]
    if not (options.auto_fix and failed) or options.max_retries == 0 or ran.stopped:
        return ran, None
    return ran, _fix(session, options, failed)


def _fix(session: Session, options: AutoFixOptions, failed: list[str]) -> FixResult:
    from ..steps.fix import FixOptions, fix

    wanted = FixOptions(
        max_retries=options.max_retries, base_branch=options.base_branch, subject=options.commit_message
    )
    fixed = fix(session, wanted)
    if not options.create_pr or options.pr_strategy == "NONE" or not any(each.branch for each in fixed.fixes):
        return fixed
    if options.pr_strategy == "ALL_PASSING" and (left := _not_passing(failed, fixed)):
        session.watcher.note(f"No pull request is opened, since ALL_PASSING is not met: {listed(left)}.")
        return fixed
    from ..steps.publish import publish

    return publish(session, fixed, options.repo)


def _not_passing(failed: list[str], fixed: FixResult) -> list[str]:
    """What is not known to pass once every branch is merged."""
    branches = [fix for fix in fixed.fixes if fix.branch]
    passing = {*fixed.flaky, *(case for fix in branches for case in fix.cases)}
    left = [case for case in (*failed, *(case for fix in fixed.fixes for case in fix.cases)) if case not in passing]
    broken = [case for fix in branches if fix.evaluation for case in fix.evaluation.result.regressed]
    return list(dict.fromkeys([*left, *broken, *fixed.errors]))


def _require_access(session: Session, options: AutoFixOptions) -> None:
    from ..forge import diagnose

    base = options.base_branch or session.base_branch
    findings = diagnose(session.checkout.top, session.env, options.repo, base)
    if not findings[-1].ok:
        raise KaizenError(f"No pull request could be opened ({findings[-1].check}): {findings[-1].detail}")
    session.watcher.note(f"Kaizen has access to {findings[0].detail}.")
