"""Checks, without writing anything, each thing that publishing needs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..records.errors import KaizenError
from .remote import Remote

_CHECKS = ("repository", "token", "API", "write access", "pull requests", "git remote")


class Finding(NamedTuple):
    check: str
    ok: bool
    detail: str


def diagnose(top: Path, env: Mapping[str, str], repo: str | None, base_branch: str | None = None) -> list[Finding]:
    """Run the checks in order, and stop at the first that fails, since each depends on those before it."""
    findings: list[Finding] = []
    try:
        for check, detail in zip(_CHECKS, _run_checks(top, env, repo, base_branch), strict=True):
            findings.append(Finding(check, True, detail))
    except KaizenError as problem:
        findings.append(Finding(_CHECKS[len(findings)], False, str(problem)))
    return findings


def _run_checks(top: Path, env: Mapping[str, str], repo: str | None, base_branch: str | None) -> Iterator[str]:
    """Yield the detail of each of `_CHECKS` as it passes. Raises KaizenError at the one that fails."""
    remote = Remote(top, env, repo)
    site = remote.site
    yield f"{site.repo} on {site.web}"
    if site.token:
        yield f"from {site.variable}"
    with remote.connect() as client:
        yield f"{site.api} accepts the token"
        info = client.repo.raw_data
        # For an app's token, such as that of Actions, the API reports no permissions at all, not even to read.
        permissions = info.get("permissions") or {}
        if info.get("archived"):
            raise KaizenError(f"{site.repo} is archived. Unarchive it, or pass another --repo.")
        if permissions.get("pull") and not permissions.get("push") and site.head_repo == site.repo:
            raise KaizenError(
                f"The token may read {site.repo} but not push to it. Give it write access, or use a fork."
            )
        if permissions.get("push"):
            yield "the account may push; the token's own permissions can only be checked by pushing"
        else:
            yield "unknown: the forge does not report it"
        yield f"{len(client.open_pulls())} open from {site.head_repo}"
    base = base_branch or info.get("default_branch", "main")
    if not remote.tip(base, remote.upstream):
        raise KaizenError(f"{remote.upstream} has no branch {base}. Push it first.")
    yield f"{remote.upstream} answers, and has {base}"
