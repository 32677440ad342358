"""Checks that the project wrote as functions."""

from collections.abc import Callable
from typing import Any

from ..records.base import as_text
from ..records.trial import Score, Trace
from .scores import is_valid_value
from .values import show

FunctionCaller = Callable[[str, dict[str, Any]], Trace]
"""Runs `module:attr` under the project's interpreter, passing the arguments that its signature names."""

PASS_THRESHOLD = 0.5


def run_function(call: FunctionCaller, function: str, arguments: dict[str, Any]) -> Score:
    """Call a check function. A failed assertion is a `fail`; any other exception is an `error` in the check."""
    result = call(function if ":" in function else ":".join(function.rsplit(".", 1)), arguments)
    if result.fault and result.fault.startswith("AssertionError"):
        reason = result.fault.removeprefix("AssertionError").lstrip(": ")
        return Score(function, "fail", reason or "An assertion failed.")
    if problem := result.error or result.fault:
        return Score(function, "error", f"The check itself failed: {problem}")
    return _interpret(function, result.output)


def _interpret(name: str, returned: Any) -> Score:
    """Turn a function's return value into a score."""
    verdict, reason, stated_score = returned, "", None
    if isinstance(returned, list) and len(returned) == 2 and isinstance(returned[1], str):
        verdict, reason = returned
    elif isinstance(returned, dict):
        verdict = next((returned[key] for key in ("pass", "passed", "score") if key in returned), None)
        reason = as_text(returned.get("reason") or "")
        stated_score = returned.get("score")
    # None is an error, because a function also returns it when it is missing a `return`.
    if not is_valid_value(verdict) or not (stated_score is None or is_valid_value(stated_score)):
        advice = "Return True or False, (passed, reason), or a score of 0 to 1."
        return Score(name, "error", f"Returned {show(returned)}. {advice}")
    number = verdict if stated_score is None else stated_score
    value = None if isinstance(number, bool) else float(number)
    if verdict >= PASS_THRESHOLD:
        return Score(name, "pass", reason, value=value)
    return Score(name, "fail", reason or f"Returned {verdict}.", value=value)
