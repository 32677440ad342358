"""Finds a branch's newest commit, for scheduled runs. No branch of the user's is moved."""

from ..experiment.session import Session
from ..forge.remote import Remote
from ..records.errors import KaizenError, Outage
from ..records.variant import Tip


def fetch(session: Session, branch: str | None) -> Tip:
    """The tip of `branch`, by default the base branch: origin's if it has one, else the local one."""
    branch = branch or session.base_branch
    if not session.checkout.commit or not branch:
        return Tip(None, session.checkout.commit)
    try:
        commit = _tip_on_origin(session, branch)
    except KaizenError as problem:
        raise Outage(str(problem)) from problem
    commit = commit or session.repo.resolve(branch)
    session.watcher.note(f"{branch} is at {commit[:10]}.")
    return Tip(branch, commit)


def _tip_on_origin(session: Session, branch: str) -> str | None:
    repo = session.repo
    if not repo.try_git("remote", "get-url", "origin"):
        return None
    try:
        forge = Remote(repo.top, session.env, None)  # It has the token, which a private repository needs.
    except KaizenError:
        with session.store.lock("fetch"):  # Git refuses two updates of one ref at once.
            return repo.fetch(branch)
    return forge.tip(branch)
