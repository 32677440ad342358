"""The exact evaluators of pydantic-evals. They compare as Python does, which is stricter than Kaizen's own checks."""

import builtins
from typing import Any

from ..records.suite import Case
from ..records.trial import Score, Trace
from .values import show


class Evaluators:
    def __init__(self, evaluators: list[dict[str, Any]]) -> None:
        self._evaluators = evaluators

    def score(self, case: Case, trace: Trace) -> Score:
        for evaluator in self._evaluators:
            if not _holds(evaluator, trace.output):
                wanted = evaluator.get("type_name") or show(evaluator["value"])
                return Score("evaluators", "fail", f"Expected {evaluator['type']} {wanted}, got {show(trace.output)}.")
        return Score("evaluators", "pass")


def _holds(evaluator: dict[str, Any], output: Any) -> bool:
    if evaluator["type"] == "IsInstance":
        return isinstance(output, getattr(builtins, evaluator["type_name"]))
    value = evaluator["value"]
    if evaluator["type"] == "Equals":
        return bool(output == value)
    if evaluator.get("as_strings") or (isinstance(value, str) and isinstance(output, str)):
        part, whole = str(value), str(output)
        return part in whole if evaluator.get("case_sensitive", True) else part.lower() in whole.lower()
    if isinstance(value, dict) and isinstance(output, dict):
        return all(key in output and output[key] == item for key, item in value.items())
    try:
        return value in output
    except TypeError:
        return False
