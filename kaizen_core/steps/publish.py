"""`--open-pr`: opens a pull request for each branch that `fix` or `optimize` left."""

import os
from typing import NamedTuple

from .. import forge
from ..experiment.recorder import recording
from ..experiment.session import Session
from ..forge.publish import Published
from ..records.base import digest, replace
from ..records.optimization import Optimization
from ..records.patch import Fix, Tier
from ..records.results import FixResult
from ..records.trial import Run
from ..redact import redact
from ..report import optimization, pull_request
from ..report.disclosure import Disclosure
from .disclosure import disclosure_for


class _Text(NamedTuple):
    """What a pull request says of its branch."""

    fingerprint: str
    title: str
    body: str
    diff: str
    tier: Tier | None
    draft: bool
    disclosure: Disclosure


def publish(session: Session, result: FixResult, repo: str | None = None, max_open: int | None = None) -> FixResult:
    """With `max_open`, a branch waits while that many of Kaizen's pull requests are open."""
    if not any(fix.branch for fix in result.fixes):
        return result
    fixes: list[Fix] = []
    with session.store.lock("fix"), recording(session, _run(session, result.run_id), is_new=False) as recorder:
        for fix in result.fixes:
            if fix.follows and not any(earlier.branch == fix.follows and earlier.pr_url for earlier in fixes):
                fix = replace(fix, next_step=f"It builds on {fix.follows}, which has no pull request, so it waits.")
            elif fix.branch:
                session.watcher.stage(f"Publishing {fix.branch}")
                fix = _publish(session, fix, result, repo, max_open)
                recorder.update_fix(fix)
            fixes.append(fix)
    return replace(result, fixes=fixes)


def publish_optimization(
    session: Session, result: Optimization, repo: str | None = None, max_open: int | None = None
) -> Optimization:
    """A prompt that is not proven better goes as a draft, and one that was not tested does not go at all."""
    if not (result.branch and result.verdict and result.tree):
        return result
    session.watcher.stage(f"Publishing {result.branch}")
    disclosure = disclosure_for(session, result.run_id, repo)
    body = optimization.pull_request_body(result, disclosure)
    draft = result.verdict != "better"
    text = _Text(result.tree[:12], optimization.title(result), body, result.diff, "tier_1_safe", draft, disclosure)
    published = _send(session, result.branch, result.base_branch, text, repo, max_open)
    result = replace(result, pr_url=published.url, next_step=published.next_step, publish_failed=published.failed)
    with recording(session, _run(session, result.run_id), is_new=False) as recorder:
        recorder.add(replace(result, usage=[]))
    return result


def _run(session: Session, run_id: str | None) -> Run:
    return next(run for run in session.store.runs() if run.run_id == run_id)


def _publish(session: Session, fix: Fix, result: FixResult, repo: str | None, max_open: int | None) -> Fix:
    assert fix.branch
    config = os.path.relpath(session.suite.path, session.checkout.top)
    trials = [usage for usage in result.usage if usage.role != "fixer"]
    disclosure = disclosure_for(session, result.run_id, repo)
    body = pull_request.body(replace(fix, usage=fix.usage + trials), config, disclosure)
    draft = fix.verdict == "trade" or fix.overfitted
    text = _Text(fix.fingerprint, pull_request.title(fix), body, fix.diff, fix.tier, draft, disclosure)
    published = _send(session, fix.branch, fix.follows or result.base_branch, text, repo, max_open)
    return replace(fix, pr_url=published.url, next_step=published.next_step, publish_failed=published.failed)


def _send(
    session: Session, branch: str, base_branch: str | None, text: _Text, repo: str | None, max_open: int | None
) -> Published:
    """The body is also kept in the store, for when it cannot be sent."""
    kept = session.store.folder / "pull-requests" / f"{text.fingerprint}.md"
    kept.parent.mkdir(exist_ok=True)
    kept.write_text(redact(text.body), encoding="utf-8")
    if not base_branch:
        step = "HEAD is detached, so there is no branch to merge into. Set gate.base_branch."
        return Published(None, f"{step} The pull request's text is in {kept}.", failed=True)
    if text.disclosure.is_broken_by(text.diff):
        step = "The patch quotes a case, and the repository is not known to be private, so it was not pushed."
        return Published(None, f"{step} Push it yourself, or set gate.publish_cases. Its text is in {kept}.")
    published = forge.publish(
        session.checkout.top,
        branch=branch,
        base_branch=base_branch,
        title=text.title,
        body=text.body,
        draft=text.draft,
        labels=[f"kaizen:{text.tier.replace('_', '-')}"] if text.tier else [],
        fingerprint=text.fingerprint,
        patch_id=digest([line for line in text.diff.split("\n") if line.startswith(("+", "-"))]),
        env=session.env,
        repo=repo,
        max_open=max_open,
    )
    where = "" if published.url else f" The pull request's text is in {kept}."
    return replace(published, next_step=published.next_step + where)
