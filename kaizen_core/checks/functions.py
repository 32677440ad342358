"""Checks that the project wrote as functions."""

from collections.abc import Callable
from typing import Any

from ..records.base import Status, as_text
from ..records.trial import Trace
from .values import show

Call = Callable[[str, dict[str, Any]], Trace]
"""Runs `module:attr` under the project's interpreter, with those of the arguments that it names."""


def run_function(call: Call, name: str, arguments: dict[str, Any]) -> tuple[Status, str]:
    """A failed assertion fails the agent. Any other exception means that the check itself is broken."""
    result = call(name if ":" in name else ":".join(name.rsplit(".", 1)), arguments)
    if result.fault and result.fault.startswith("AssertionError"):
        return "fail", result.fault.removeprefix("AssertionError").lstrip(": ") or "An assertion failed."
    if problem := result.error or result.fault:
        return "error", f"The check itself failed: {problem}"
    verdict, reason = result.output, ""
    if isinstance(verdict, list) and len(verdict) == 2 and isinstance(verdict[1], str):
        verdict, reason = verdict
    elif isinstance(verdict, dict):
        reason = as_text(verdict.get("reason") or "")
        verdict = next((verdict[key] for key in ("pass", "passed", "score") if key in verdict), None)
    # None is no pass: it is also what a function returns when it falls off the end of an `if`.
    if not isinstance(verdict, int | float) or not 0 <= verdict <= 1:
        return "error", f"Returned {show(result.output)}. Return True or False, (passed, reason), or a score of 0 to 1."
    return ("pass", reason) if verdict >= 0.5 else ("fail", reason or f"Returned {verdict}.")
