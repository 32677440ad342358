"""Explains a log in `test-logs/`, whether Kaizen or Kaizen Agent wrote it."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from ..records.base import as_text
from ..records.errors import KaizenError
from ..records.report import Block, Grid, Heading, Report, Text
from ..records.text import count
from ..redact import shorten

_MAX_EXPLAINED = 50


class _Case(msgspec.Struct):
    name: Any
    status: str
    input: Any = None
    expected_output: Any = None
    actual_output: Any = None
    error_message: Any = None
    evaluation: Any = None

    @property
    def reason(self) -> str:
        judged = self.evaluation.get("reasoning") if isinstance(self.evaluation, dict) else self.evaluation
        return as_text(self.error_message or judged or "")

    @property
    def unmet(self) -> dict[str, Any]:
        """The judge's reason for each target that did not pass."""
        targets = self.evaluation.get("target_evaluations") if isinstance(self.evaluation, dict) else None
        found = targets.items() if isinstance(targets, dict) else ()
        return {name: t.get("reasoning") for name, t in found if isinstance(t, dict) and t.get("status") != "passed"}


class _Results(msgspec.Struct):
    test_cases_detailed: list[_Case] = []


class _DetailedLog(msgspec.Struct):
    unified_test_results: _Results | None = None
    auto_fix_attempts: list[dict[str, Any]] | None = None
    detailed_logs_file: str | None = None
    error: Any = None


def analyze_logs_report(path: Path) -> Report:
    log = _read(path)
    if log.detailed_logs_file:  # A summary, which lies beside its log.
        log = _read(path.with_name(Path(log.detailed_logs_file).name))
    if not (log.unified_test_results or log.error):
        raise KaizenError(f"{path} holds no test results. Name a file that `kaizen test-all --save-logs` wrote.")
    cases = (log.unified_test_results or _Results()).test_cases_detailed
    counts = Counter(case.status for case in cases)
    bad = [case for case in cases if case.status not in ("passed", "skipped")]
    blocks: list[Block] = [Text(f"The run stopped: {as_text(log.error)}")] if log.error else []
    blocks += [block for case in bad[:_MAX_EXPLAINED] for block in _explained(case)]
    if hidden := bad[_MAX_EXPLAINED:]:
        blocks.append(Text(f"{len(hidden):,} more are not shown: --json has all.", quiet=True))
    attempts = log.auto_fix_attempts or []
    if rows := [_attempt(number, attempt) for number, attempt in enumerate(attempts, 1)]:
        blocks += [Heading("Attempts at a fix"), Grid(["attempt", "outcome", "result"], rows)]
    others = "".join(f", {number:,} {status}" for status, number in counts.items() if status != "passed")
    data = {"passed": counts["passed"], "failed": counts["failed"], "errors": counts["error"], "attempts": attempts}
    data["cases"] = [{"id": case.name, "status": case.status, "reason": case.reason} for case in cases]
    return Report(f"{counts['passed']:,} of {count(len(cases), 'case')} passed{others}.", blocks, data, neutral=True)


def _read(path: Path) -> _DetailedLog:
    try:
        # Python's own reader, since Kaizen Agent may write NaN.
        return msgspec.convert(json.loads(path.read_bytes()), _DetailedLog)
    except FileNotFoundError:
        raise KaizenError(f"There is no log at {path}. `kaizen test-all --save-logs` writes one.") from None
    except (ValueError, RecursionError) as problem:
        raise KaizenError(f"{path} is not a test log: {problem}. Name a JSON file in test-logs/.") from None


def _explained(case: _Case) -> list[Block]:
    parts = {f"Not met, {name}": reason for name, reason in case.unmet.items() if reason} or {"Reason": case.reason}
    parts |= {"Input": case.input, "Expected": case.expected_output, "Got": case.actual_output}
    lines = [Text(f"{label}: {shorten(as_text(part), 600)}") for label, part in parts.items() if part not in (None, "")]
    return [Heading(f"{case.name}: {case.status}"), *lines]


def _attempt(number: int, attempt: dict[str, Any]) -> list[str]:
    outcome = attempt.get("verdict") or attempt.get("status") or ""
    result = attempt.get("pr_url") or attempt.get("branch") or attempt.get("reason") or ""
    return [str(number), as_text(outcome), shorten(as_text(result), 240)]
