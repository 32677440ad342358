"""Turns a trace into a status: runs every check of its case, and combines the results."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..models import connect
from ..records.base import Record, Status, as_list, replace
from ..records.errors import KaizenError
from ..records.expect import PROMPTFOO, Expect
from ..records.protocols import Check, load_extension
from ..records.results import worst
from ..records.suite import Case, Models
from ..records.trial import Score, Trace, Usage
from .criteria import criteria_scores, judge_evidence
from .exact import exact_scores
from .functions import FunctionCaller, run_function
from .judge import AskJudge, JudgeAnswer, ModelJudge, Question
from .scores import is_valid_value, trial_score, with_values
from .tools import tool_scores

# Other tools' checks, loaded by name so that only a suite that has them imports them.
_BUILT_IN = {"pydantic-evals": f"{__package__}.pydantic_evals:Evaluators"}


class Grade(Record, frozen=True):
    status: Status
    reason: str = ""
    score: float | None = None
    """From 0 to 1, as `trial_score` defines it."""
    checks: list[Score] = msgspec.field(default_factory=list)
    usage: list[Usage] = msgspec.field(default_factory=list)


class _Part(NamedTuple):
    """One turn, or the whole trial, with the checks that apply to it."""

    expect: Expect
    trace: Trace
    input: Any
    turn: int | None = None


class _Judged(NamedTuple):
    scores: list[list[Score]]
    """For each part, the scores of its tool rules and criteria."""
    usage: list[Usage]


class Grader:
    """Grades traces. Thread-safe. `cache` is a folder for the judge's verdicts, which processes may share."""

    def __init__(
        self, models: Models, env: Mapping[str, str], root: Path, call: FunctionCaller, cache: Path | None
    ) -> None:
        self._models, self._env, self._root, self._call, self._cache = models, env, root, call, cache
        self._lock = threading.Lock()
        self._judge: ModelJudge | None = None
        self._classes: dict[str, Any] = {}

    def prepare(self, cases: Iterable[Case]) -> None:
        """Raise for a missing key or check class before any agent runs, and start loading the judge's SDK."""
        expects = [expect for case in cases if not case.skip for expect in case.expects]
        for name in {name for expect in expects for name in expect.checks} - {PROMPTFOO}:
            self._load_class(name)
        if any(expect.needs_judge for expect in expects):
            self._get_judge().model.warm()

    def grade(self, case: Case, trace: Trace) -> Grade:
        """Run the case's checks. Raises `KaizenError` for a bad key or an unknown model; an outage is an `error`."""
        grade = self._run_checks(case, trace)
        score = trial_score(case, grade.status, grade.checks)
        return Grade(grade.status, grade.reason, score, with_values(grade.checks), grade.usage)

    def close(self) -> None:
        if self._judge:
            self._judge.model.close()

    def _run_checks(self, case: Case, trace: Trace) -> Grade:
        if trace.error is not None:
            return Grade("error", trace.error)
        if trace.fault is not None:
            return Grade("fail", trace.fault)
        if trace.skipped is not None:
            return Grade("skip", trace.skipped)
        expect = case.expect
        # Fast path: most cases have only exact checks, which cost less than the general path's set-up.
        if not (case.turns or expect.tools or expect.is_scored):
            return _combine(list(exact_scores(expect, trace)), _Part(expect, trace, None))
        if len(trace.turns) < len(case.turns):
            return Grade("error", f"Only {len(trace.turns)} of the {len(case.turns)} turns were answered.")
        turns = enumerate(zip(case.turns, trace.turns, strict=False), 1)
        parts = [_Part(turn.expect, reply, turn.input, number) for number, (turn, reply) in turns]
        parts.append(_Part(case.expect, trace, case.given))
        judged = self._judged_scores(case, trace, parts)
        usage = list(judged.usage)
        grades = [
            _combine([*exact_scores(part.expect, part.trace), *self._custom_scores(case, part, usage), *scores], part)
            for part, scores in zip(parts, judged.scores, strict=True)
        ]
        checks = [score for grade in grades for score in grade.checks]
        status = worst(grade.status for grade in grades)
        reason = next(grade.reason for grade in grades if grade.status == status)
        return Grade(status, reason, checks=checks, usage=usage)

    def _judged_scores(self, case: Case, trace: Trace, parts: list[_Part]) -> _Judged:
        """Score the tool rules and criteria of all parts with one request to the judge.

        A first pass collects the questions, assuming that each one passes. A second pass uses the real answers.
        """
        answers: dict[Question, JudgeAnswer] = {}

        def collect(question: Question) -> JudgeAnswer:
            return answers.setdefault(question, JudgeAnswer("pass"))

        def look_up(question: Question) -> JudgeAnswer:
            return answers.get(question, JudgeAnswer("error", "The judge was not asked about this call."))

        scores = [_tool_and_criteria_scores(part, collect) for part in parts]
        if not answers:
            return _Judged(scores, [])
        questions = list(answers)
        real_answers, usage = self._get_judge().answer(judge_evidence(case, trace), questions)
        answers.update(zip(questions, real_answers, strict=True))
        return _Judged([_tool_and_criteria_scores(part, look_up) for part in parts], usage)

    def _custom_scores(self, case: Case, part: _Part, usage: list[Usage]) -> Iterator[Score]:
        """Run the project's check functions, `Check` classes and assertions. What models cost is added to `usage`."""
        for function in as_list(part.expect.function):
            yield self._function_score(function, "", case, part)
        for target in part.expect.evaluation_targets:
            if target.function:
                score = self._function_score(target.function, target.criteria, case, part)
                yield replace(score, name=target.name, weight=target.weight)
        for name, argument in part.expect.checks.items():
            if name == PROMPTFOO:
                yield self._promptfoo_score(argument, case, part.trace, usage)
            else:
                yield self._class_score(name, argument, case, part.trace)

    def _promptfoo_score(self, test: dict[str, Any], case: Case, trace: Trace, usage: list[Usage]) -> Score:
        from .embeddings import similarities
        from .promptfoo import Services, TestGrader

        compare = partial(similarities, models=self._models, env=self._env)
        grader = TestGrader(case, trace, Services(self._call, self._get_judge, compare))
        score = grader.score(test)
        usage += grader.usage
        return score

    def _function_score(self, function: str, criteria: str, case: Case, part: _Part) -> Score:
        arguments = {
            "output": part.trace.output,
            "input": part.input,
            "expected": case.expected_output,
            "tool_calls": part.trace.tool_calls,
            "criteria": criteria,
            "context": part.trace.context,
            "metadata": case.metadata,
            "images": part.trace.images,
        }
        return run_function(self._call, function, msgspec.to_builtins(arguments))

    def _class_score(self, name: str, argument: Any, case: Case, trace: Trace) -> Score:
        build = self._load_class(name)
        try:
            check: Check = build(argument)
            score = check.score(case, trace)
        except KaizenError:
            raise
        except Exception as problem:  # noqa: BLE001 - The user's code may raise anything, and the run must go on.
            return Score(name, "error", f"The check itself failed: {type(problem).__name__}: {problem}")
        if not isinstance(score, Score) or score.status not in ("pass", "fail", "error"):
            return Score(name, "error", f"Returned {score!r}. Return a Score of pass, fail or error.")
        if score.weight is not None and not (isinstance(score.weight, int | float) and 0 <= score.weight < math.inf):
            return Score(score.name, "error", f"Returned the weight {score.weight!r}. Give a number from 0 up.")
        if score.value is None or score.status == "error":
            return replace(score, value=None)
        if not is_valid_value(score.value):
            reason = f"Returned the value {score.value!r}. Set `value` to a number from 0 to 1, or leave it out."
            return Score(score.name, "error", reason, score.weight)
        return replace(score, value=float(score.value))

    def _load_class(self, name: str) -> Any:
        with self._lock:
            if name not in self._classes:
                self._classes[name] = load_extension(_BUILT_IN.get(name, name), self._root)
            return self._classes[name]

    def _get_judge(self) -> ModelJudge:
        with self._lock:
            self._judge = self._judge or ModelJudge(connect("judge", self._models, self._env, self._root), self._cache)
            return self._judge


def _tool_and_criteria_scores(part: _Part, ask: AskJudge) -> list[Score]:
    rules = tool_scores(part.expect.tools, part.trace.tool_calls, ask) if part.expect.tools else []
    if part.turn:
        about = f"the output of turn {part.turn}"
    elif part.trace.turns:
        about = "the conversation"
    else:
        about = "the output"
    return [*rules, *criteria_scores(part.expect, part.trace, about, ask)]


def _combine(scores: list[Score], part: _Part) -> Grade:
    """Combine a part's scores into a grade.

    It is a `fail` if it would fail even if every errored check had passed. Otherwise any error makes it an `error`.
    """
    if part.turn:
        scores = [replace(score, name=f"turn {part.turn}: {score.name}") for score in scores]
    if all(score.status == "pass" for score in scores):
        return Grade("pass", checks=scores)
    threshold = part.expect.pass_threshold
    failed = [score for score in scores if score.status == "fail"]
    if decisive := [score for score in failed if score.weight is None or threshold is None]:
        return Grade("fail", _summary(decisive), checks=scores)
    if failed and threshold:
        best = _share_not_failed(scores)
        if best < threshold:
            reason = f"Met {best:g} of the criteria by weight, under {threshold:g}. {_summary(failed)}"
            return Grade("fail", reason, checks=scores)
    if errors := [score for score in scores if score.status == "error"]:
        return Grade("error", _summary(errors[:1]), checks=scores)
    return Grade("pass", checks=scores)


def _share_not_failed(scores: list[Score]) -> float:
    """The share of the total weight that passed, or that still might have."""
    total = sum(score.weight or 0 for score in scores)
    not_failed = sum(score.weight or 0 for score in scores if score.status != "fail")
    # Rounded, so that weights of 0.7 and 0.1 reach a threshold of 0.8.
    return round(not_failed / total, 9) if total else 0.0


def _summary(scores: list[Score]) -> str:
    more = f" (and {len(scores) - 1} more)" if len(scores) > 1 else ""
    return f"{scores[0].name.rstrip('.')}: {scores[0].reason}{more}"
