"""`test-logs/`, in the layout that scripts written for Kaizen Agent read."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from ..records.results import FixResult, RunResult
from ..records.suite import Suite
from ..records.trial import Trial
from ..redact import redacted
from ..report.markdown import markdown
from .run_and_fix_report import run_and_fix_report

FOLDER = "test-logs"
LATEST = "latest_test.json"
_WORDS = {"pass": "passed", "fail": "failed", "error": "error", "skip": "skipped"}
_ATTEMPT_FIELDS = ("attempt", "verdict", "cases", "reason", "summary", "files", "diff", "branch", "pr_url")


def save(folder: Path, suite: Suite, ran: RunResult, trials: Iterable[Trial], fixed: FixResult | None) -> Path:
    """Write the detailed log, its copy `LATEST`, the summary and the report. Returns the detailed log's path."""
    if not folder.exists():
        folder.mkdir()
        # Or the logs would count as uncommitted edits in every later run.
        (folder / ".gitignore").write_text("*\n")
    at = ran.run.started_at.astimezone()
    while (report := folder / f"test_report_{at:%Y-%m-%d_%H-%M-%S}.md").exists():
        at += timedelta(seconds=1)
    stem = re.sub(r"[^\w.-]+", "_", suite.name)[:50].strip("._") + f"_{at:%Y%m%d_%H%M%S}"
    path = folder / f"{stem}_detailed_logs.json"
    detailed = _detailed(suite, ran, trials, fixed, at)
    for file in (path, folder / LATEST):
        _write(file, detailed)
    _write(folder / f"{stem}_summary.json", _summary(detailed, path))
    report.write_text(markdown(run_and_fix_report(ran, fixed, None, None)), encoding="utf-8")
    return path


def _detailed(
    suite: Suite, ran: RunResult, trials: Iterable[Trial], fixed: FixResult | None, at: datetime
) -> dict[str, Any]:
    expected = {case.id: case.expected_output for case in suite.cases}
    order = {case.id: index for index, case in enumerate(ran.cases)}
    cases = [_case(trial, expected.get(trial.case_id)) for trial in sorted(trials, key=lambda t: order[t.case_id])]
    statuses = Counter(case["status"] for case in cases)
    counts = {"total": len(cases)} | {status: statuses[status] for status in ("passed", "failed", "error")}
    status = _WORDS[ran.status]
    metadata = {
        "test_name": suite.name,
        "file_path": next((case.agent.module for case in suite.cases if case.agent), None),
        "config_path": str(suite.path),
        "start_time": ran.run.started_at,
        "end_time": ran.run.finished_at,
        "status": status,
        "timestamp": at,
        "config": {"settings": suite.settings, "files_to_fix": suite.fixer.files_to_fix},
        "run_id": ran.run.run_id,
    }
    log = {
        "metadata": metadata,
        "test_results": {"overall_status": {"status": status, "summary": counts}, "tests": {"test_cases": cases}},
        "error": ran.stopped,
        "steps": [case.id for case in suite.cases],
        "unified_test_results": {"test_summary": counts, "test_cases_detailed": cases},
    }
    if fixed and fixed.attempts:
        # Only the best attempt at a cause has its branch recorded.
        best = {(fix.fingerprint, fix.attempt): fix for fix in fixed.fixes}
        attempts = [best.get((fix.fingerprint, fix.attempt), fix) for fix in fixed.attempts]
        log["auto_fix_attempts"] = [{name: getattr(fix, name) for name in _ATTEMPT_FIELDS} for fix in attempts]
    return log


def _case(trial: Trial, expected: Any) -> dict[str, Any]:
    status = _WORDS[trial.status]
    targets = {each.name: {"status": _WORDS[each.status], "reasoning": each.reason} for each in trial.checks}
    return {
        "name": trial.case_id,
        "status": status,
        "input": trial.input,
        "expected_output": expected,
        "actual_output": trial.trace.output,
        "error_message": trial.reason or None,
        "error_details": (trial.log or None) if trial.reason else None,
        "evaluation": {"status": status, "reasoning": trial.reason, "target_evaluations": targets},
        "evaluation_score": trial.score,
        "execution_time": trial.seconds,
        "timestamp": trial.started_at,
        "metadata": {"tags": trial.tags, "repeat": trial.repeat},
        "summary": f"{trial.case_id}: {status}",
    }


def _summary(detailed: dict[str, Any], path: Path) -> dict[str, Any]:
    results, attempts = detailed["unified_test_results"], detailed.get("auto_fix_attempts", [])
    return {key: value for key, value in detailed["metadata"].items() if key != "config"} | {
        "error": detailed["error"],
        "overall_status": detailed["test_results"]["overall_status"],
        "detailed_logs_file": path.name,
        "test_cases_summary": results["test_summary"],
        "failed_test_cases": [case for case in results["test_cases_detailed"] if case["status"] in ("failed", "error")],
        "has_unified_results": True,
        "has_auto_fix_attempts": bool(attempts),
        "auto_fix_attempts_count": len(attempts),
    }


def _write(path: Path, data: dict[str, Any]) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(redacted(data))) + b"\n")
