"""The one step between what an agent returned and its checks: finds the answer, its context and its images."""

from typing import Any

from ..records.base import as_list, decoded, replace
from ..records.images import without_images
from ..records.suite import Case
from ..records.trial import Trace
from ..redact import shorten
from .child.kaizen_values import ANSWER_KEYS, STREAM
from .chunks import CONTEXT_KEYS, StreamError, UnreadableStream, assemble, is_list_of_chunks, parse_events
from .replies import reply_content, text_of

_ECHO_KEYS = ("input", "question", "query")
_HISTORY_KEYS = ("chat_history", "intermediate_steps")
_MAX_DEPTH = 200
_TOO_DEEP = f"The agent's answer is nested too deep: the limit is {_MAX_DEPTH} levels."


def decode_answer(text: str, content_type: str = "") -> Any:
    """Decode a stream, or a JSON object, array or string. All else stays text, so `007` and `1.10` are kept."""
    if (events := parse_events(text, content_type)) is not None:
        return {STREAM: events}
    plain = text.rstrip("\r\n")
    return decoded(text, plain) if text.lstrip().startswith(("{", "[", '"')) else plain


def read_answer(trace: Trace, case: Case) -> Trace:
    """Make the trace's output the answer alone. A stream that reports an error fails the trial."""
    try:
        # The evaluators of pydantic-evals compare all that the function returned.
        if isinstance(trace.output, dict | list) and "pydantic-evals" not in case.expect.checks:
            trace = _unwrap(trace, case)
        if isinstance(trace.output, dict | list) and _is_too_deep(trace.output):
            return _failed(trace, _TOO_DEEP)
        images = list(trace.images)
        output = without_images(trace.output, images)
    except StreamError as problem:
        return _failed(trace, f"The agent's stream reported an error: {shorten(str(problem), 500)}")
    except RecursionError:
        return _failed(trace, _TOO_DEEP)
    except UnreadableStream as problem:
        advice = "Send each piece as text, or under a key such as `delta`, `text` or `content`."
        error = f"No text was found in the agent's stream, which begins {shorten(str(problem), 200)}. {advice}"
        return replace(trace, error=trace.error or error)
    return replace(trace, output=output, images=images) if images else trace


def _is_too_deep(value: Any) -> bool:
    """Check against a fixed limit, since the depth at which recursion fails depends on the version of Python."""
    level = [value]
    for _ in range(_MAX_DEPTH + 1):
        if not (nested := [each for each in level if isinstance(each, dict | list)]):
            return False
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
    return True


def _failed(trace: Trace, fault: str) -> Trace:
    return replace(trace, output=None, fault=trace.fault or fault)


def _unwrap(trace: Trace, case: Case) -> Trace:
    """Take off one wrapping after another, until only the answer is left."""
    output = trace.output
    if isinstance(output, dict) and output.keys() == {STREAM}:
        return _unwrap(replace(trace, output=assemble(as_list(output[STREAM]))), case)
    if is_list_of_chunks(output):
        return _unwrap(replace(trace, output=assemble(output)), case)
    if (content := _last_reply(output)) is not None:
        images = list(trace.images)
        content = without_images(content, images)
        transcript = output if isinstance(output, list) else trace.transcript
        return replace(trace, output=text_of(content) or content, images=images, transcript=transcript)
    return _unwrap_map(trace, case) if isinstance(output, dict) else trace


def _unwrap_map(trace: Trace, case: Case) -> Trace:
    """Set aside the context, and what repeats the question. If only the answer's field is left, take its value."""
    output = trace.output
    keys = ("structured_response", *ANSWER_KEYS, "messages")
    answer_key = next((key for key in keys if output.get(key) is not None), None)
    has_context = (key for key in CONTEXT_KEYS if key in output and (answer_key or isinstance(output[key], list)))
    context_key = next(has_context, None) if len(output) > 1 else None
    if not answer_key and not context_key:
        return trace
    # `source: variable` may still ask for any field of the result.
    trace = replace(trace, variables=trace.variables | {key: output[key] for key in case.variables if key in output})
    aside = output.keys() & {context_key, *_HISTORY_KEYS}
    if context_key or answer_key in ("output", "messages"):
        aside |= {key for key in _ECHO_KEYS if key in output and _is_echo(output[key], case)}
    if answer_key != "messages" and "messages" in output and (trace.transcript or _last_reply(output["messages"])):
        aside.add("messages")
    expected = _expected_fields(case)
    rest = {key: item for key, item in output.items() if key not in aside or key in expected}
    if answer_key:
        trace = _unwrap(replace(trace, output=output[answer_key]), case)
        rest[answer_key] = trace.output
    is_alone = rest.keys() == {answer_key} and rest != output and answer_key not in expected
    context = output[context_key] if context_key else trace.context
    return replace(trace, output=trace.output if is_alone else rest, context=context)


def _last_reply(output: Any) -> Any:
    """The content of a model's reply, or of the one that ends a list of messages. None for anything else."""
    if isinstance(output, list):
        return reply_content(output[-1]) if output else None
    return reply_content(output)


def _expected_fields(case: Case) -> set[str]:
    """The fields that a `schema` or an `equals` asks for, which makes them part of the answer."""
    fields: set[str] = set()
    for expect in case.expects:
        schema, equals = expect.schema or {}, decoded(expect.equals)
        fields.update(schema.get("properties", ()), as_list(schema.get("required")))
        fields.update(equals if isinstance(equals, dict) else ())
    return fields


def _is_echo(value: Any, case: Case) -> bool:
    asked = [case.given, *(turn.input for turn in case.turns)]
    return any(value in (part.values() if isinstance(part, dict) else as_list(part)) for part in asked)
