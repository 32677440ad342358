"""The commands that check access to GitHub, without writing anything there."""

from pathlib import Path

import click

from ..records.report import Grid, Report
from .common import Command, reports


def access_options(command: Command) -> Command:
    repo = click.option("--repo", metavar="OWNER/NAME", help="[default: origin]")
    base = click.option("--base-branch", metavar="BRANCH", help="[default: the repository's default branch]")
    return repo(base(command))


@click.command("test-github-access")
@access_options
@reports
def test_access(repo: str | None, base_branch: str | None) -> Report:
    """Say whether a pull request could be opened."""
    return _access(repo, base_branch, every_check=False)


@click.command("diagnose-github-access")
@access_options
@reports
def diagnose_access(repo: str | None, base_branch: str | None) -> Report:
    """Check, one by one, what opening a pull request needs."""
    return _access(repo, base_branch, every_check=True)


def _access(repo: str | None, base_branch: str | None, *, every_check: bool) -> Report:
    from ..compat.setup import surroundings
    from ..forge import diagnose

    top, env = surroundings(Path.cwd())
    findings = diagnose(top, env, repo, base_branch)
    last = findings[-1]
    summary = f"Kaizen has access to {findings[0].detail}." if last.ok else f"No access ({last.check}): {last.detail}"
    rows = [[each.check, "pass" if each.ok else "fail", each.detail] for each in findings]
    data = {"ok": last.ok, "checks": [each._asdict() for each in findings]}
    return Report(summary, [Grid(["check", "status", "detail"], rows)] if every_check else [], data, int(not last.ok))
