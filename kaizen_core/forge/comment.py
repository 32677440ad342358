"""Keeps one comment up to date on a pull request."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..records.base import digest
from ..redact import redact
from .remote import Remote
from .under_test import PullRequestUnderTest, commenting

if TYPE_CHECKING:
    from .client import Comment

# It counts only at the very start of a comment, where a quotation cannot put it.
_MARKER = re.compile(r"<!-- kaizen suite=(?P<suite>\w+) commit=(?P<commit>[0-9a-f]+) -->")


class Commented(NamedTuple):
    url: str
    kept: str | None = None
    """If the comment was left as it was: the commit that it is about."""


def upsert_comment(top: Path, env: Mapping[str, str], pull: PullRequestUnderTest, suite: str, text: str) -> Commented:
    """Add the comment about `suite`, or replace its text. The token's own comment with its marker is the only one."""
    key = digest(suite)
    body = f"<!-- kaizen suite={key} commit={pull.commit} -->\n\n{redact(text)}"
    remote = Remote(top, env, pull.repo)
    with commenting(remote, env, from_fork=pull.from_fork) as client:

        def own() -> list["Comment"]:
            comments = client.comments(pull.number)
            return [each for each in comments if each.author == pull.login and _marked(each, "suite") == key]

        comments = own()
        if not comments:
            added = client.add_comment(pull.number, body, lambda: next(iter(own()), None))
            # Another run, or a request of ours that timed out, may have added one at the same time.
            comments = own() or [added]
        head = client.head_commit(pull.number)
        comment = next((each for each in comments if _marked(each, "commit") == head), comments[0])
        for duplicate in comments:
            if duplicate is not comment:
                client.delete_comment(duplicate)
        previous = _marked(comment, "commit")
        if not _supersedes(pull.commit, previous, head, remote):
            return Commented(comment.url, kept=previous)
        if comment.body != body:
            client.edit_comment(comment, body)
        return Commented(comment.url)


def _marked(comment: "Comment", field: str) -> str:
    marker = _MARKER.match(comment.body)
    return marker[field] if marker else ""


def _supersedes(commit: str, previous: str, head: str, remote: Remote) -> bool:
    """Whether a verdict on `commit` may replace one on `previous`, while the pull request is at `head`.

    The head outranks ancestry, since a force-push can go back to an earlier commit.
    """
    return commit in (head, previous) or (previous != head and remote.contains(commit, previous))
