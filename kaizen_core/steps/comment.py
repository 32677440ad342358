"""`evaluate --comment`: keeps the verdict in one comment on the pull request under test."""

import os
from pathlib import Path

from .. import forge
from ..experiment.session import Session
from ..records.verdict import Evaluation
from ..report import evaluation_report
from ..report.comment import comment_body


def find_pull_request(session: Session, repo: str | None = None) -> forge.PullRequestUnderTest:
    """Raises KaizenError if there is no pull request or no token, so call it before any trial is paid for."""
    return forge.find_pull_request(session.checkout, session.env, repo, session.suite.gate.base_branch)


def comment(session: Session, evaluation: Evaluation, pull: forge.PullRequestUnderTest | None = None) -> str:
    """Add or update this suite's comment, and return its URL. `pull` saves looking for the pull request again."""
    pull = pull or find_pull_request(session)
    top = session.checkout.top
    suite = Path(os.path.relpath(session.suite.path, top)).as_posix()
    edits = " with uncommitted edits" if session.checkout.edited else ""
    footer = f"Kaizen's verdict on {pull.commit[:10]}{edits}, by {suite}."
    body = comment_body(evaluation_report(evaluation), session.suite.cases, footer)
    url, kept = forge.upsert_comment(top, session.env, pull, suite, body)
    if kept:
        session.watcher.note(
            f"The comment is about {kept[:10]} and was left as it is, since {pull.commit[:10]} is not the pull "
            "request's latest commit."
        )
    return url
