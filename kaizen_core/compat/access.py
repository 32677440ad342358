"""Kaizen Agent's checks of access to GitHub. They write nothing there."""

from pathlib import Path

from ..records.report import Grid, Report
from .setup import folder_environment


def access_report(repo: str | None, base_branch: str | None, *, every_check: bool) -> Report:
    from ..forge import diagnose

    top, env = folder_environment(Path.cwd())
    findings = diagnose(top, env, repo, base_branch)
    last = findings[-1]
    summary = f"Kaizen has access to {findings[0].detail}." if last.ok else f"No access ({last.check}): {last.detail}"
    rows = [[each.check, "pass" if each.ok else "fail", each.detail] for each in findings]
    data = {"ok": last.ok, "checks": [each._asdict() for each in findings]}
    return Report(
        summary, [Grid(["check", "status", "detail"], rows)] if every_check else [], data, 0 if last.ok else 1
    )
