"""What the judge is asked about a trial, and what it is shown."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET

from ..records.base import as_list, as_text
from ..records.expect import Criterion, Expect
from ..records.images import without_images
from ..records.suite import Case
from ..records.text import clipped
from ..records.trial import Score, ToolCall, Trace
from ..redact import redact
from .judge import AskJudge, Evidence, Question
from .text import as_data
from .values import lookup

MAX_RESULT = 20_000


def criteria_scores(expect: Expect, trace: Trace, about: str, ask: AskJudge) -> Iterator[Score]:
    """Score the `judge` criteria and the evaluation targets that need the judge."""
    for criterion in as_list(expect.judge):
        answer = ask(Question(criterion, about))
        yield Score(criterion, answer.status, answer.reason, 1.0)
    for target in expect.evaluation_targets:
        if target.source == "return":
            yield _target_score(target, about, None, ask)
        elif target.source == "variable":
            value = _variable(target.name, trace)
            if value is UNSET:
                reason = f"{target.name!r} is neither a field of the result nor an attribute of the agent."
                yield Score(target.name, "fail", reason, target.weight)
            else:
                yield _target_score(target, f"the variable {target.name}", as_text(value), ask)


def judge_evidence(case: Case, trace: Trace) -> Evidence:
    """Build what the judge sees of a trial. Images, wherever they were, are attached and not spelt out."""
    images = list(dict.fromkeys(image for part in (*trace.turns, trace) for image in part.images))
    if case.turns:
        turns = enumerate(zip(case.turns, trace.turns, strict=False), 1)
        record: dict[str, Any] = {f"turn_{n}": _exchange(turn.input, reply, images) for n, (turn, reply) in turns}
    elif case.user:
        said = enumerate(trace.turns, 1)
        record = {"user_goal": case.user.goal, **{f"turn_{n}": _exchange(t.user_message, t, images) for n, t in said}}
    else:
        record = _exchange(case.given, trace, images)
    history = case.messages if case.given is not case.messages else None
    about_case = {"history": history, "expected_output": case.expected_output, "metadata": case.metadata or None}
    record = {key: part for key, part in about_case.items() if part is not None} | record
    return Evidence(without_images(msgspec.to_builtins(record), images), images)


def _target_score(target: Criterion, about: str, value: str | None, ask: AskJudge) -> Score:
    """The judge is not told which grade passes, so that the limit cannot sway it and can change without a request."""
    criterion = f"{target.criteria} ({target.description})" if target.description else target.criteria
    levels = target.levels
    answer = ask(Question(criterion, about, value, levels))
    if answer.grade is None:
        return Score(target.name, answer.status, answer.reason, target.weight)
    named = f" ({levels[answer.grade - 1]})" if isinstance(target.scale, list) else ""
    passed = answer.grade >= target.passing_grade
    shortfall = "" if passed else f", under {target.passing_grade}"
    reason = f"Graded {answer.grade} of {len(levels)}{named}{shortfall}. {answer.reason}"
    return Score(
        target.name, "pass" if passed else "fail", reason, target.weight, (answer.grade - 1) / (len(levels) - 1)
    )


def _variable(name: str, trace: Trace) -> Any:
    result = as_data(trace.turns[-1].output if trace.turns else trace.output)
    value = lookup(result, name) if isinstance(result, dict) else UNSET
    return trace.variables.get(name, UNSET) if value is UNSET else value


def _exchange(given: Any, trace: Trace, images: list[str]) -> dict[str, Any]:
    calls = "not observed" if trace.tool_calls is None else [_call(call, images) for call in trace.tool_calls]
    context = {} if trace.context is None else {"context": trace.context}
    return {"input": given, **context, "tool_calls": calls, "output": trace.output}


def _call(call: ToolCall, images: list[str]) -> dict[str, Any]:
    result = clipped(redact(without_images(call.result, images)), MAX_RESULT) if call.result else call.result
    return {"loop": call.loop, "tool": call.name, "arguments": call.arguments, "result": result}
