"""Publishes one pull request for each cause, and never overrides what a person has done with it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from ..records.base import Record
from ..records.errors import KaizenError
from ..redact import redact
from .remote import Remote

if TYPE_CHECKING:
    from github.PullRequest import PullRequest

    from .client import Client

MAX_BODY = 65_536
_MARKER = re.compile(r"<!-- kaizen cause=(\S+) patch=(\S+) -->")


class Published(Record, frozen=True):
    url: str | None
    """The open pull request, if there is one."""
    next_step: str = ""
    """What a person should know or do. Empty when all went well."""
    failed: bool = False
    """An error kept the patch from the forge. Holding it back on purpose, as when a person closed it, is no failure."""


class _Request(Record, frozen=True):
    branch: str
    base: str
    title: str
    body: str
    draft: bool
    labels: Sequence[str]
    fingerprint: str
    patch_id: str
    max_open: int | None


def publish(
    top: Path,
    *,
    branch: str,
    base_branch: str,
    title: str,
    body: str,
    draft: bool,
    labels: Sequence[str],
    fingerprint: str,
    patch_id: str,
    env: Mapping[str, str],
    repo: str | None,
    max_open: int | None = None,
) -> Published:
    """Push the local branch, then open or update its pull request. Failures are returned in `next_step`, not raised.

    No new pull request is opened while `max_open` of Kaizen's are open.
    """
    try:
        remote = Remote(top, env, repo)
    except KaizenError as problem:
        return Published(None, f"{problem} The patch is kept on the branch {branch}.", failed=True)
    marker = f"\n\n<!-- kaizen cause={fingerprint} patch={patch_id} -->"
    body = redact(body)[: MAX_BODY - len(marker)] + marker
    request = _Request(branch, base_branch, redact(title)[:240], body, draft, labels, fingerprint, patch_id, max_open)
    try:
        with remote.connect() as client:
            return _publish(request, remote, client)
    except KaizenError as problem:
        site = remote.site
        compare = f"{site.web}/{site.repo}/compare/{quote(base_branch)}...{quote(site.head(branch), safe='/:')}"
        by_hand = f"To publish it by hand, run `{shlex.join(['git', 'push', remote.name, branch])}` and open {compare}"
        return Published(None, f"{problem} The patch is kept on the branch {branch}. {by_hand}", failed=True)


def is_private(top: Path, env: Mapping[str, str], repo: str | None) -> bool:
    """Whether the forge says that the repository is private. False if it cannot be asked."""
    try:
        with Remote(top, env, repo).connect() as client:
            return client.repo.private is True
    except KaizenError:
        return False


def _publish(request: _Request, remote: Remote, client: "Client") -> Published:
    open_pulls = client.open_pulls()
    pull = next((pull for pull in open_pulls if pull.head.ref == request.branch), None)
    base = remote.tip(request.base, remote.upstream)
    commit = remote.local(request.branch)
    if base is None or not remote.contains(base, f"{commit}^"):
        raise KaizenError(
            f"{request.base} has commits that the forge lacks, and they would be published. Push it first."
        )
    if pull is None:
        if duplicate := _find_duplicate(request, open_pulls, client, behind=not remote.contains(commit, base)):
            return duplicate
        open_count = sum(_patch_id_of(other) is not None for other in open_pulls)
        if request.max_open is not None and open_count >= request.max_open:
            return Published(
                None,
                f"Kaizen has {open_count} open pull requests, and the limit is {request.max_open}. Review one. "
                f"The patch is kept on the branch {request.branch}.",
            )
    pushed = remote.tip(request.branch)
    if pushed and not remote.is_ours(pushed) and not remote.contains(base, pushed):
        return Published(
            pull.html_url if pull else None,
            f"Someone else has committed to {request.branch} on the forge, so it was left alone. "
            "The new patch is on the local branch of that name.",
        )
    if not (pushed and remote.same_change(pushed, commit)):
        remote.push(request.branch, pushed)
    if pull:
        client.update(pull, request.base, request.title, request.body, request.draft)
    else:
        pull = client.create(request.branch, request.base, request.title, request.body, request.draft)
    try:
        client.label(pull, request.labels)
    except KaizenError as problem:
        return Published(pull.html_url, f"The labels could not be set. {problem}")
    return Published(pull.html_url)


def _find_duplicate(
    request: _Request, open_pulls: list["PullRequest"], client: "Client", behind: bool
) -> Published | None:
    """The outcome if the same patch is already open, closed or merged, perhaps for other cases of the same bug."""
    for pull in open_pulls:
        if _patch_id_of(pull) == request.patch_id:
            return Published(pull.html_url, "The same patch is already open, so nothing was pushed.")
    for pull in client.closed_pulls(request.branch):
        if _patch_id_of(pull) != request.patch_id:
            continue
        if not pull.merged_at:
            return Published(None, f"This patch was closed in {pull.html_url}. Reopen it there if you want it.")
        if behind:
            return Published(None, f"This patch was merged in {pull.html_url}. Pull {request.base} to get it.")
    return None


def _patch_id_of(pull: "PullRequest") -> str | None:
    """The patch id in the body's last marker. An earlier one could be forged by an agent's quoted output."""
    markers = _MARKER.findall(pull.body or "")
    return markers[-1][1] if markers else None
