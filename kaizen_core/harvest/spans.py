"""Reads an OTLP span or log record, by OpenTelemetry's GenAI conventions or by OpenInference's."""

from typing import Any, Literal

import msgspec

from ..records.base import as_list, as_text, decoded
from ..targets.capture.transcripts import ParsedMessage, UnreadableTranscript
from ..targets.child.kaizen_values import ANSWER_KEYS
from .conversation import BAD_ENDINGS, MALFORMED, has_media, parse_messages
from .marks import Marks

Kind = Literal["agent", "model", "tool", "other"]
"""An `agent` span covers one request of the user's. The model calls under a `tool` span are not the agent's own."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    **dict.fromkeys(("execute_tool", "tool", "guardrail", "evaluator", "retriever", "reranker"), "tool"),
}
_QUESTION_KEYS = ("input", "question", "query", "message", "prompt", "user_input", "text")
_ANSWER_KEYS = ("structured_response", *ANSWER_KEYS, "generation", "final_answer")
_ERROR = (2, "2", "STATUS_CODE_ERROR")
_ROLE_OF_EVENT = {"gen_ai.user.message": "user", "gen_ai.assistant.message": "assistant"}


class Span(msgspec.Struct, array_like=True):
    """What is kept of a span. A log record gives a part of the span that it belongs to."""

    trace: str
    id: str
    parent: str
    time: int
    kind: Kind = "other"
    given: list[ParsedMessage] = msgspec.field(default_factory=list)
    replies: list[ParsedMessage] = msgspec.field(default_factory=list)
    failure: str | None = None
    has_media: bool = False
    transcript: list[ParsedMessage] = msgspec.field(default_factory=list)
    """Of a failed pydantic-ai run, whose model span has no messages if the request was refused."""


def is_span(record: Any) -> bool:
    return isinstance(record, dict) and any(
        record.get(trace) and record.get(span) and record.keys().isdisjoint(("messages", "request", "input"))
        for trace, span in (("traceId", "spanId"), ("trace_id", "span_id"))
    )


def read_span(record: dict[str, Any], failed: Marks) -> Span:
    """Raises one of `MALFORMED`."""
    field = record.get
    time = field("startTimeUnixNano") or field("start_time_unix_nano") or field("timeUnixNano")
    span = Span(
        str(field("traceId") or field("trace_id")).lower(),
        str(field("spanId") or field("span_id")).lower(),
        str(field("parentSpanId") or field("parent_span_id") or "").lower(),
        int(time or field("observedTimeUnixNano") or 0) % 2**63,
    )
    attributes = _attributes(field("attributes"))
    for event in field("events") or ():
        attributes = _attributes(event.get("attributes")) | attributes
    named = str(attributes.get("openinference.span.kind") or attributes.get("gen_ai.operation.name")).lower()
    span.kind = _KINDS.get(named, "other")
    if named in ("agent", "chain") and "input.value" in attributes:
        span.kind = "agent"
    elif named == "none" and attributes.keys() & {"gen_ai.input.messages", "gen_ai.prompt.0.role"}:
        span.kind = "model"

    given, replies = _messages(span.kind, attributes)
    event_name = field("eventName") or attributes.get("event.name")
    if event_name in _ROLE_OF_EVENT:
        message = _value(field("body") or {}, {})
        span.kind, given = "model", [{"content": None} | message | {"role": _ROLE_OF_EVENT[event_name]}]
    elif event_name == "gen_ai.choice":
        choice = _value(field("body") or {}, {})
        ending = {"role": "assistant", "finish_reason": choice.get("finish_reason")}
        span.kind, replies = "model", [{"content": None} | choice.get("message", {}) | ending]
    span.failure = failed.failure(attributes) or _failure(record, attributes, replies)
    span.has_media = has_media(given)
    span.given, span.replies = _dialogue(given), _parse_or_empty(replies)
    if span.failure:
        span.transcript = _dialogue(decoded(attributes.get("pydantic_ai.all_messages"), []))
    return span


def _parse_or_empty(messages: Any) -> list[ParsedMessage]:
    """An exporter may cut a long value short. The span still tells of its place in the trace, and of any failure."""
    try:
        return parse_messages(messages) if messages else []
    except (UnreadableTranscript, *MALFORMED):
        return []


def _dialogue(messages: Any) -> list[ParsedMessage]:
    return [
        ParsedMessage(each.role, each.content)
        for each in _parse_or_empty(messages)
        if each.role in _ROLE_OF_EVENT.values()
    ]


def _messages(kind: Kind, attributes: dict[str, Any]) -> tuple[Any, Any]:
    """What the span was given and what it replied, in forms that `parse_messages` takes."""
    if kind not in ("agent", "model"):
        return [], []
    if "gen_ai.input.messages" in attributes or "gen_ai.output.messages" in attributes:
        given, replies = (decoded(attributes.get(f"gen_ai.{side}.messages")) for side in ("input", "output"))
        return given if isinstance(given, list) else [], replies if isinstance(replies, list) else []
    if kind == "agent":
        answer = _answer(attributes.get("output.value"))
        return _question(attributes.get("input.value")), [{"role": "assistant", "content": answer}] if answer else []
    return (
        _flat_messages(attributes, "llm.input_messages.") or _flat_messages(attributes, "gen_ai.prompt."),
        (_flat_messages(attributes, "llm.output_messages.") or _flat_messages(attributes, "gen_ai.completion."))[:1],
    )


def _question(value: Any) -> Any:
    match decoded(value):
        case {"messages": messages}:
            return messages
        case dict(fields):
            return next((fields[key] for key in _QUESTION_KEYS if isinstance(fields.get(key), str)), None)
        case list(messages):
            return messages
        case str(text):
            return None if text.startswith(("{", "[")) else text  # JSON that was cut short.
    return None if value is None else as_text(value)


def _answer(value: Any) -> str | None:
    """What an agent span returned. Its last model call may instead have graded the answer, or made up a title."""
    match decoded(value):
        case dict(fields) if key := next((key for key in _ANSWER_KEYS if fields.get(key)), None):
            return _answer(fields[key])
        case {"messages": messages} | ([{"role": _} | {"type": _}, *_] as messages):
            return next((each.content for each in _parse_or_empty(messages)[-1:] if each.role == "assistant"), None)
        case ({"role": _} | {"type": _, "data": _}) as message:
            return _answer([message])
        case str(text):
            return None if text.startswith(("{", "[")) else text  # JSON that was cut short.
    return None if value is None else as_text(value)


def _flat_messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Messages from attributes such as `llm.input_messages.0.message.role`."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *steps, last = key[len(prefix) :].split(".")
            node = tree
            for step in steps:
                node = node.setdefault(step, {})
            node[last] = value
    messages = []
    for message in _in_order(tree, "message"):
        parts = _in_order(message.get("contents", {}), "message_content")
        calls = _in_order(message.get("tool_calls", {}), "tool_call")
        role = "assistant" if message.get("role") == "model" else message.get("role")
        content = [{"type": "text"} | part for part in parts] or message.get("content")
        messages.append(message | {"role": role, "content": content, "tool_calls": calls})
    return [message for message in messages if message["role"]]


def _in_order(numbered: dict[str, Any], wrapper: str) -> list[dict[str, Any]]:
    return [numbered[key].get(wrapper, numbered[key]) for key in sorted(filter(str.isdecimal, numbered), key=int)]


def _failure(record: dict[str, Any], attributes: dict[str, Any], replies: Any) -> str | None:
    status = record.get("status") or {}
    if status.get("code") in _ERROR or attributes.get("error.type"):
        reasons = (attributes.get("exception.message"), status.get("message"), attributes.get("error.type"))
        return f"{record.get('name', 'a span')}: {next(filter(None, reasons), 'an error')}"
    if str(attributes.get("gen_ai.evaluation.score.label")).lower() in ("fail", "failed", "incorrect"):
        return f"the evaluation {attributes.get('gen_ai.evaluation.name', '')} failed"
    endings = [*as_list(attributes.get("gen_ai.response.finish_reasons")), attributes.get("llm.finish_reason")]
    endings += [reply.get("finish_reason") for reply in as_list(replies) if isinstance(reply, dict)]
    return next((f"the model stopped for {each}" for each in endings if str(each).lower() in BAD_ENDINGS), None)


def _attributes(pairs: Any) -> dict[str, Any]:
    if isinstance(pairs, dict):
        return pairs
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or ()}


def _value(value: dict[str, Any], default: Any = None) -> Any:
    """One of OTLP's `AnyValue`s. It writes an integer as text."""
    for kind, held in value.items():
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in held.get("values", ())]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(held.get("values"))
        return int(held) if kind in ("intValue", "int_value") else held
    return default
