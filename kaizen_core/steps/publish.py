"""`fix --open-pr`: opens a pull request for each branch that `fix` left."""

import os

from .. import forge
from ..experiment.recorder import recording
from ..experiment.session import Session
from ..records.base import digest, replace
from ..records.patch import Fix
from ..records.results import FixResult
from ..redact import redact
from ..report import pull_request
from .disclosure import disclosure_for


def publish(session: Session, result: FixResult, repo: str | None = None, max_open: int | None = None) -> FixResult:
    """With `max_open`, a branch waits while that many of Kaizen's pull requests are open."""
    if not any(fix.branch for fix in result.fixes):
        return result
    run = next(run for run in session.store.runs() if run.run_id == result.run_id)
    fixes = []
    with session.store.lock("fix"), recording(session, run, is_new=False) as recorder:
        for fix in result.fixes:
            if fix.follows and not any(earlier.branch == fix.follows and earlier.pr_url for earlier in fixes):
                fix = replace(fix, next_step=f"It builds on {fix.follows}, which has no pull request, so it waits.")
            elif fix.branch:
                session.watcher.stage(f"Publishing {fix.branch}")
                fix = _publish(session, fix, result, repo, max_open)
                recorder.update_fix(fix)
            fixes.append(fix)
    return replace(result, fixes=fixes)


def _publish(session: Session, fix: Fix, result: FixResult, repo: str | None, max_open: int | None) -> Fix:
    assert fix.branch
    top, suite, base_branch = session.checkout.top, session.suite, fix.follows or result.base_branch
    trials = [usage for usage in result.usage if usage.role != "fixer"]
    disclosure = disclosure_for(session, result.run_id, repo)
    body = pull_request.body(replace(fix, usage=fix.usage + trials), os.path.relpath(suite.path, top), disclosure)
    kept = session.store.folder / "pull-requests" / f"{fix.fingerprint}.md"
    kept.parent.mkdir(exist_ok=True)
    kept.write_text(redact(body), encoding="utf-8")
    if not base_branch:
        step = "HEAD is detached, so there is no branch to merge into. Set gate.base_branch."
        return replace(fix, next_step=f"{step} The pull request's text is in {kept}.", publish_failed=True)
    changed = [line for line in fix.diff.split("\n") if line.startswith(("+", "-"))]
    published = forge.publish(
        top,
        branch=fix.branch,
        base_branch=base_branch,
        title=pull_request.title(fix),
        body=body,
        draft=fix.verdict == "trade" or fix.overfitted,
        labels=[f"kaizen:{fix.tier.replace('_', '-')}"] if fix.tier else [],
        fingerprint=fix.fingerprint,
        patch_id=digest(changed),
        env=session.env,
        repo=repo,
        max_open=max_open,
    )
    text = "" if published.url else f" The pull request's text is in {kept}."
    return replace(fix, pr_url=published.url, next_step=published.next_step + text, publish_failed=published.failed)
