"""`evaluate --comment`: keeps the verdict in one comment on the pull request under test."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from .. import forge
from ..experiment.session import Session
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.report import Report
from ..records.verdict import Evaluation
from ..redact import shorten
from ..report import evaluation_report
from ..report.comment import comment_body
from ..report.disclosure import Disclosure
from .disclosure import disclosure_for


def with_comment(session: Session, judge: Callable[[], Evaluation]) -> Evaluation:
    """Judge the change, and post the verdict. A missing token or pull request is an error before any trial is run."""
    pull = forge.find_pull_request(session.checkout, session.env, None, session.suite.gate.base_branch)
    try:
        evaluation = judge()
    except KaizenError as problem:
        with contextlib.suppress(KaizenError):  # Or an earlier commit's verdict would stand.
            disclosure = disclosure_for(session, None, pull.repo)
            why = shorten(str(problem), 500) if disclosure.quotes_cases else "the command ended in an error."
            _post(session, pull, Report(f"Not judged: {why}"), disclosure)
        raise
    try:
        disclosure = disclosure_for(session, evaluation.run_id, pull.repo)
        return replace(evaluation, comment_url=_post(session, pull, evaluation_report(evaluation), disclosure))
    except KaizenError as problem:
        return replace(evaluation, comment_error=str(problem))


def _post(session: Session, pull: forge.PullRequestUnderTest, report: Report, disclosure: Disclosure) -> str:
    """Add or update this suite's comment, and return its URL."""
    top = session.checkout.top
    suite = Path(os.path.relpath(session.suite.path, top)).as_posix()
    edits = " with uncommitted edits" if session.checkout.edited else ""
    footer = f"Kaizen's verdict on {pull.commit[:10]}{edits}, by {suite}."
    body = comment_body(report, disclosure, footer)
    url, kept = forge.upsert_comment(top, session.env, pull, suite, body)
    if kept:
        session.watcher.note(
            f"The comment is about {kept[:10]} and was left as it is, since {pull.commit[:10]} is not the pull "
            "request's latest commit."
        )
    return url
