"""Applies a promptfoo test's assertions, and combines their results as promptfoo does."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..promptfoo import scripts
from ..promptfoo.prompts import variables_of
from ..promptfoo.values import output_text, parse_json
from ..records.suite import Case
from ..records.trial import Score, Trace, Usage
from .functions import FunctionCaller
from .judge import Evidence, ModelJudge, Question
from .promptfoo_exact import TEXT_TESTS, is_valid_call, is_within_edits
from .values import CheckError, show

Assertion = dict[str, Any]
_GRADES = tuple(map(str, range(1, 11)))
_DEFAULT_SIMILARITY = 0.75
_DEFAULT_EDITS = 5
_FACTUAL = "It does not disagree on any fact with this answer, of which it may say more or less: "


class Services(NamedTuple):
    call: FunctionCaller
    judge: Callable[[], ModelJudge]
    similarities: Callable[[str, list[str], str], tuple[list[float], Usage]]


class _Result(NamedTuple):
    passed: bool
    score: float
    reason: str = ""


class _ScriptError(Exception):
    """The config's own code raised."""


class TestGrader:
    """Grades one trial. `usage` holds what that cost."""

    def __init__(self, case: Case, trace: Trace, services: Services) -> None:
        self._case, self._trace, self._services = case, trace, services
        self._response = trace.variables.get("response", {})
        self.usage: list[Usage] = []

    def score(self, test: dict[str, Any]) -> Score:
        try:
            result = self._grade_group(test, self._transformed(test, self._trace.output), needs_scores=False)
        except CheckError as problem:
            return Score("assert", "error", str(problem))
        except _ScriptError as problem:
            return Score("assert", "fail", f"The transform failed: {problem}")
        value = min(max(result.score, 0), 1)
        if result.passed:
            return Score("assert", "pass", value=value)
        return Score("assert", "fail", result.reason, value=value)

    def _grade_group(self, group: dict[str, Any], output: Any, *, needs_scores: bool) -> _Result:
        """All must pass or, with a threshold, their weighted mean score must reach it."""
        if not group["assert"]:
            return _Result(True, 1)
        threshold = group.get("threshold")
        needs_scores |= threshold is not None
        earned, total, failures = 0.0, 0.0, []
        for each in group["assert"]:
            grade = self._grade_group if "assert" in each else self._grade_assertion
            result = grade(each, output, needs_scores=needs_scores)
            weight = each.get("weight", 1)
            earned, total = earned + weight * result.score, total + weight
            if not result.passed and (weight or "assert" in each):
                failures.append(result.reason)
        score = earned / total if total > 0 else 0
        reason = "".join(failures[:1]) + (f" (and {len(failures) - 1} more)" if len(failures) > 1 else "")
        if threshold is None:
            return _Result(not failures, score, reason)
        return _Result(score >= threshold, score, f"The score {score:.3g} is under {threshold:g}. {reason}".strip())

    def _grade_assertion(self, assertion: Assertion, output: Any, *, needs_scores: bool) -> _Result:
        kind, negated, value = assertion["type"], assertion["not"], assertion["value"]
        output = self._transformed(assertion, output)
        if kind in ("javascript", "python"):
            result = self._code(assertion, output)
        elif kind == "similar":
            result = self._similar(assertion, output)
        elif kind == "llm-rubric" or "factuality" in kind or "closedqa" in kind:
            result = self._judged(assertion, output, needs_scores=needs_scores)
        else:
            passed = self._holds(assertion, output) != negated
            measured = {
                "latency": f"Took {self._trace.seconds * 1000:.0f} ms.",
                "cost": f"Cost ${self._response.get('cost')}.",
            }
            result = _Result(passed, float(passed), measured.get(kind, ""))
        shown = assertion.get("threshold") if value is None else value
        name = ("not-" if negated else "") + kind + ("" if shown is None else f" {show(shown)}")
        return result._replace(reason=f"{name}: {result.reason or f'Got {show(output)}.'}")

    def _holds(self, assertion: Assertion, output: Any) -> bool:
        kind, value, text = assertion["type"], assertion["value"], output_text(output)
        match kind:
            case "regex":  # Python's patterns differ from JavaScript's in `$`, `\b`, `\d`, `\w` and more.
                request = scripts.javascript("return RegExp(pattern).test(text)", pattern=value, text=text)
                try:
                    return bool(self._run(request))
                except _ScriptError as problem:
                    raise CheckError(str(problem)) from None
            case "levenshtein":
                return is_within_edits(text, value, assertion.get("threshold", _DEFAULT_EDITS))
            case "latency":
                return bool(self._trace.seconds * 1000 <= assertion["threshold"])
            case "cost":
                if not isinstance(cost := self._response.get("cost"), int | float):
                    raise CheckError("`cost` needs a price, and this provider has none. Give one in `model.prices`.")
                return bool(cost <= assertion["threshold"])
            case "finish-reason":
                return bool(value.lower() == (self._response.get("finishReason") or "").lower())
        if kind in TEXT_TESTS:
            return TEXT_TESTS[kind](text, value)
        return is_valid_call(output, self._trace.variables["provider"]["config"], as_tools="tools" in kind)

    def _code(self, assertion: Assertion, output: Any) -> _Result:
        """Code that throws fails, even under `not-`: `JSON.parse(output).total` is a usual way to write a check."""
        code, is_python = assertion["value"], assertion["type"] == "python"
        context = self._context() | ({"config": assertion["config"]} if "config" in assertion else {})
        if code.startswith("file://"):
            request = scripts.file_call(code, "get_assert", output, context)
        elif is_python:
            request = {"language": "python", "body": code, "arguments": [output, context]}
        else:
            request = scripts.javascript(code.rstrip(), output=output, context=context)
            request["line"] = "\n" not in code.rstrip()
        try:
            return _script_result(self._run(request), assertion, is_python=is_python)
        except _ScriptError as problem:
            return _Result(False, 0, str(problem))

    def _similar(self, assertion: Assertion, output: Any) -> _Result:
        cosines, usage = self._services.similarities(output_text(output), assertion["value"], assertion["model"])
        self.usage.append(usage)
        threshold, negated = assertion.get("threshold", _DEFAULT_SIMILARITY), assertion["not"]
        decisive = (each for each in cosines if (each > threshold if negated else each >= threshold))
        cosine = next(decisive, max(cosines))
        passed = cosine <= threshold if negated else cosine >= threshold
        return _Result(passed, 1 - cosine if negated else cosine, f"The similarity is {cosine:.3f}.")

    def _judged(self, assertion: Assertion, output: Any, *, needs_scores: bool) -> _Result:
        kind, threshold = assertion["type"], assertion.get("threshold")
        criterion = (_FACTUAL if "factuality" in kind else "") + assertion["value"]
        questions = [Question(criterion, "the output")]
        record = {"output": output}
        if kind != "llm-rubric":
            record = {"input": self._trace.variables.get("prompt"), **record}
        elif needs_scores or threshold is not None:
            questions.append(Question(criterion, "the output", None, _GRADES))
        answers, usage = self._services.judge().answer(Evidence(record, []), questions)
        self.usage += usage
        if error := next((answer for answer in answers if answer.status == "error"), None):
            raise CheckError(error.reason)
        passed, grade = answers[0].status == "pass", answers[-1].grade
        score = float(passed) if grade is None else (grade - 1) / (len(_GRADES) - 1)
        passed = passed and (grade is None or threshold is None or score >= threshold)
        return _Result(passed != assertion["not"], 1 - score if assertion["not"] else score, answers[0].reason)

    def _transformed(self, holder: dict[str, Any], output: Any) -> Any:
        if "transform" not in holder:
            return output
        context = self._context()
        output = self._run(
            scripts.transform_call(holder["transform"], output, context | {"prompt": {"label": context["prompt"]}})
        )
        if output is None:
            raise _ScriptError("it returned nothing.")
        return output

    def _context(self) -> dict[str, Any]:
        case, facts = self._case, self._trace.variables
        variables = variables_of(case.input)
        return {
            "prompt": facts.get("prompt"),
            "vars": variables,
            "test": {"description": case.name, "vars": variables, "metadata": case.metadata},
            "provider": facts.get("provider"),
            "providerResponse": self._response | {"output": self._trace.output},
            "metadata": self._response.get("metadata"),
        }

    def _run(self, request: dict[str, Any]) -> Any:
        trace = self._services.call(f"{scripts.MODULE}:{scripts.FUNCTION}", {"output": scripts.encode(request)})
        if problem := trace.error or trace.fault:
            raise CheckError(f"The assertion could not be run: {problem}")
        reply = json.loads(trace.output)
        if "error" in reply:
            raise CheckError(reply["error"])
        if "threw" in reply:
            raise _ScriptError(reply["threw"])
        return reply["value"]


def _script_result(returned: Any, assertion: Assertion, *, is_python: bool) -> _Result:
    """What an assertion's code returned: true or false, a score, or an object with `pass`, `score` and `reason`."""
    threshold, negated = assertion.get("threshold"), assertion["not"]
    if is_python and isinstance(returned, str):
        returned = parse_json(returned if returned.startswith("{") else returned.lower(), returned)
    if isinstance(returned, bool):
        return _Result(returned != negated, float(returned != negated))
    if _is_number(returned):
        passed = returned > 0 if threshold is None else returned >= threshold
        return _Result(passed != negated, returned, f"Returned {returned}.")
    fields = returned if isinstance(returned, dict) else {}
    passed = fields.get("pass", fields.get("pass_") if is_python else None)
    score = fields.get("score")
    if not (isinstance(passed, bool) and _is_number(score) and isinstance(fields.get("reason"), str)):
        return _Result(False, 0, f"Returned {show(returned)}, not true or false, a number, or {{pass, score, reason}}.")
    if is_python and threshold is not None and score < threshold:
        passed = False
    return _Result(passed != negated, fields["score"], fields["reason"])


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
