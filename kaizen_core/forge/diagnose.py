"""Checks, without writing anything, each thing that publishing needs."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..records.errors import KaizenError
from .publish import connect
from .remote import Remote

_CHECKS = ("repository", "token", "API", "write access", "pull requests", "git remote")


class Finding(NamedTuple):
    check: str
    ok: bool
    detail: str


def diagnose(top: Path, env: Mapping[str, str], repo: str | None, base_branch: str | None = None) -> list[Finding]:
    """Stops at the first check that fails, since each needs those before it."""
    findings: list[Finding] = []
    try:
        for check, detail in zip(_CHECKS, _details(top, env, repo, base_branch), strict=True):
            findings.append(Finding(check, True, detail))
    except KaizenError as problem:
        findings.append(Finding(_CHECKS[len(findings)], False, str(problem)))
    return findings


def _details(top: Path, env: Mapping[str, str], repo: str | None, base_branch: str | None) -> Iterator[str]:
    remote = Remote(top, env, repo)
    site = remote.site
    yield f"{site.repo} on {site.web}"
    if site.token:
        yield f"from {site.variable}"
    with contextlib.closing(connect(remote)) as client:
        yield f"{site.api} accepts the token"
        about = client.repo.raw_data
        # An app's token, such as that of Actions, is told no rights at all, not even to read.
        rights = about.get("permissions") or {}
        if about.get("archived"):
            raise KaizenError(f"{site.repo} is archived. Unarchive it, or pass another --repo.")
        if rights.get("pull") and not rights.get("push") and site.head_repo == site.repo:
            raise KaizenError(
                f"The token may read {site.repo} but not push to it. Give it write access, or use a fork."
            )
        yield "the account may push; a token's own limits show only when it does" if rights.get("push") else "not told"
        yield f"{len(client.open_pulls())} open from {site.head_repo}"
    base = base_branch or about.get("default_branch", "main")
    if not remote.tip(base, remote.upstream):
        raise KaizenError(f"{remote.upstream} has no branch {base}. Push it first.")
    yield f"{remote.upstream} answers, and has {base}"
