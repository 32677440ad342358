"""The loop's steps as tasks, and which of their results are outages."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

from prefect.events import emit_event

from kaizen_core.forge.remote import Remote
from kaizen_core.loop import evaluating, fixing, publishing, regressions, running
from kaizen_core.loop.lab import repository, resolve
from kaizen_core.loop.recording import new_id
from kaizen_core.loop.session import Session
from kaizen_core.records.base import replace
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.patch import Fix
from kaizen_core.records.report import Grid, Report
from kaizen_core.records.results import FixResult, RunResult
from kaizen_core.records.text import count, listed
from kaizen_core.records.verdict import Evaluation
from kaizen_core.redact import redacted, shorten
from kaizen_core.repo.repository import Repository
from kaizen_core.repo.state import State
from kaizen_core.report.fix import fix_report
from kaizen_core.report.run import run_report
from kaizen_core.report.verdict import evaluation_report

from .shift import UNTOLD, Shift

REGRESSION = "kaizen.regression"
_CASES_IN_EVENT = 100


class Tip(NamedTuple):
    branch: str | None
    commit: str | None
    """None outside a git repository, where the folder is tested as it is."""


def fetch(shift: Shift, branch: str | None) -> Tip:
    """The newest commit of `branch`, by default the base branch: origin's if it has one, else the local one."""
    session = shift.session
    branch = branch or session.base_branch
    if not session.state.commit or not branch:
        return Tip(None, session.state.commit)
    commit = shift.stage("fetch", lambda: _newest(session, branch))
    session.watcher.note(f"{branch} is at {commit[:10]}.")
    return Tip(branch, commit)


def run(shift: Shift, kind: Literal["run", "baseline"], tip: Tip, options: running.RunOptions) -> RunResult:
    """Every try goes on with one stored run, so only its missing and errored trials are paid for."""
    session = shift.session
    if tip.commit:
        session = dataclasses.replace(session, state=State(session.state.top, tip.commit, tip.branch))
    # A flow run that a person retries has the same id.
    same = (session.flow_run_id, tip.commit, kind)
    begun = (each.run_id for each in session.store.runs() if (each.flow_run_id, each.commit, each.kind) == same)
    options = replace(options, ref=tip.commit, run_id=next(begun, new_id()), retry_errors=True)
    step = running.run if kind == "run" else running.baseline
    result = shift.stage(kind, lambda: step(session, options), _untold)
    report = run_report(result)
    shift.report(replace(report, exit_code=UNTOLD) if result.stopped else report)
    if has_failures(result):
        _announce(shift, result, shift.stage("confirm", lambda: regressions.confirm(session, result)))
    return result


def has_failures(result: RunResult) -> bool:
    """Failures to act on: after the spending cap there are none."""
    return not result.stopped and any(case.status == "fail" for case in result.cases)


def fix(shift: Shift, tip: Tip, fixer: str | None, open_pr: bool, max_open: int) -> None:
    # A fixer's trials stay on this machine, where it can be kept from the keys.
    session = dataclasses.replace(shift.session, remote=None)
    settled: list[Fix] = []

    def attempt() -> FixResult:
        """A retry does not go back to a cause that has its verdict."""
        so_far = fixing.fix(session, fixing.FixOptions(fixer, base_branch=tip.branch, ref=tip.commit, settled=settled))
        settled[:] = [each for each in so_far.fixes if each.verdict != "inconclusive"]
        return so_far

    found = result = shift.stage("fix", attempt, _unfixed)
    if open_pr and any(each.branch for each in found.fixes):
        result = shift.stage("publish", lambda: publishing.publish(session, found, max_open=max_open))
    for each in result.fixes:
        if note := each.pr_url or each.next_step:
            session.watcher.note(note)
    shift.report(fix_report(result), {each.branch: each.pr_url for each in result.fixes if each.branch and each.pr_url})


def evaluate(shift: Shift, branch: str | None, base: str | None, failing: Sequence[str], full: bool) -> None:
    session = shift.session
    commit = fetch(shift, branch).commit if branch else None
    if commit and not base and (tip := fetch(shift, None)).commit != commit and tip.commit:
        base = repository(session).ask("merge-base", tip.commit, commit)
    options = evaluating.EvaluateOptions(failing, base, full, commit)
    shift.report(evaluation_report(shift.stage("evaluate", lambda: evaluating.evaluate(session, options), _unjudged)))


def _newest(session: Session, branch: str) -> str:
    repo = repository(session)
    try:
        fetched = _fetched(session, repo, branch) if repo.ask("remote", "get-url", "origin") else None
    except KaizenError as problem:
        raise Outage(str(problem)) from problem
    return fetched or resolve(repo, branch)


def _fetched(session: Session, repo: Repository, branch: str) -> str | None:
    """None if origin has no such branch."""
    try:
        forge = Remote(repo.top, session.env, None)  # It has the token, which a private repository needs.
    except KaizenError:
        if not repo.git("ls-remote", "origin", f"refs/heads/{branch}", GIT_TERMINAL_PROMPT="0"):
            return None
        with session.store.lock("fetch"):  # Git refuses two updates of one ref at once.
            return repo.fetch(branch)
    return forge.tip(branch)


def _untold(result: RunResult) -> str | None:
    erred = [case for case in result.cases if case.errors]
    if result.stopped or not erred:
        return None
    return f"{count(len(erred), 'case')} ended in an error. {erred[0].id}: {shorten(erred[0].reason, 300)}"


def _unfixed(result: FixResult) -> str | None:
    if result.stopped:
        return result.stopped if result.outage else None
    if result.errors and not result.fixes:
        return f"Ended in an error: {listed(result.errors)}."
    return next(filter(None, (_unjudged(each.evaluation) for each in result.fixes if each.evaluation)), None)


def _unjudged(evaluation: Evaluation) -> str | None:
    result = evaluation.result
    stopped = result.verdict == "inconclusive" and result.stopped_by == "errors"
    return f"{count(result.errors, 'trial')} of the gate ended in errors." if stopped else None


def _announce(shift: Shift, result: RunResult, found: list[regressions.Regression]) -> None:
    """One event for the run, however many cases broke."""
    if not found:
        return
    run, since = result.run, found[0].last_passed
    assert run.commit
    commits = f"{since[:10]}..{run.commit[:10]}"
    where = "with no new commit: look outside the repository" if since == run.commit else f"somewhere in {commits}"
    summary = f"{run.suite}: {listed([each.case_id for each in found], 5)} stopped passing {where}."
    cases = [
        {"id": each.case_id, "last_passed": each.last_passed, "reason": shorten(each.reason, 300)}
        for each in found[:_CASES_IN_EVENT]
    ]
    payload = {
        "summary": summary,
        "suite": run.suite,
        "branch": run.branch,
        "run_id": run.run_id,
        "commit": run.commit,
        "commits": commits,
        "count": len(found),
        "cases": cases,
    }
    resource = {"prefect.resource.id": f"kaizen.suite.{run.suite}", "prefect.resource.name": run.suite}
    emit_event(REGRESSION, resource, payload=redacted(payload))
    rows = [[case["id"], case["last_passed"][:10], case["reason"]] for case in cases]
    shift.report(Report(summary, [Grid(["case", "last passed on", "reason"], rows)]))
