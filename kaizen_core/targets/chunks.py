"""Assembles an answer that was streamed: by a generator, as server-sent events, or as lines of JSON."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ..records.base import as_list, as_text, decoded
from .child.kaizen_values import ANSWER_KEYS
from .replies import reply_content, text_of

CONTEXT_KEYS = ("context", "contexts", "retrieved_contexts", "retrieval_context", "source_documents")

_TEXT_KEYS = ("delta", "textDelta", "token", "chunk", "content", *ANSWER_KEYS, "message", "data", "value")
_WHOLE_ANSWER_KEYS = ("answer", "response", "reply", "output")
# Words in the name of an event that is not part of the answer, of one that may repeat it whole, and of a piece of it.
_ASIDE = re.compile(
    r"reason|think|thought|tool|function|status|progress|source|citation|ping|heartbeat|meta|^log$", re.I
)
_FINAL = re.compile(r"final|done|complete|finish|result|(?<![a-z])end", re.I)
_PIECE = re.compile(r"(token|delta|\bchunk|\btext|\bcontent|\banswer)\b", re.I)
_EVENT_FIELD = re.compile(r"(data|event|id|retry|):")
_NEWLINE = re.compile(r"\r\n|\r|\n")
_VERCEL_PART = re.compile(r'([0-9a-k]):(["\[{].*)')


class StreamError(Exception):
    """The stream itself reported a failure."""


class UnreadableStream(Exception):
    """No text could be found in the stream."""


class _ServerSentEvent(dict[str, Any]):
    """An event's fields, with its name under `event`. Data that is not a JSON object is under `data`."""


def parse_events(text: str, content_type: str = "") -> list[Any] | None:
    """The events in a response's body or a program's output, or None if it is not a stream."""
    if "event-stream" in content_type or _looks_like_events(text):
        return list(_server_sent_events(text))
    if not text.startswith("{") and not _VERCEL_PART.match(text):
        return None
    lines = [line for line in _NEWLINE.split(text) if line.strip()]
    if all(parts := [_VERCEL_PART.fullmatch(line) for line in lines]):
        kinds = {"0": "text", "3": "error"}
        return [{"type": kinds.get(part[1], "meta"), "text": decoded(part[2])} for part in filter(None, parts)]
    events = [decoded(line) for line in lines] if len(lines) > 1 else []
    if not events or not all(isinstance(event, dict) for event in events):
        return None
    # Lines of JSON may as well be a list of records, which stays as it is.
    is_stream = "ndjson" in content_type or "jsonl" in content_type or not _are_records(events)
    return events if is_stream else None


def assemble(events: list[Any]) -> Any:
    """What the stream's reader would have in the end. Raises `StreamError` and `UnreadableStream`."""
    if all(isinstance(event, str) for event in events):
        text = _join(events)
        inner = parse_events(text)
        return text if inner is None else assemble(inner)
    for event in events:
        _raise_if_error(event)
    if _ends_in_an_error(events):
        raise StreamError(as_text(events[-1]))
    answer = _answer(events)
    maps = [event for event in events if isinstance(event, dict) and reply_content(event) is None]
    context = [item for event in maps for key in CONTEXT_KEYS for item in as_list(event.get(key))]
    return {"output": answer, "context": context} if context and isinstance(answer, str) else answer


def is_list_of_chunks(value: Any) -> bool:
    """Whether a plain list is a model's stream, which the agent collected."""
    match value:
        case [{"choices": [] | [{"delta": _}, *_]} | {"candidates": _} | {"done": False, "model": _}, *_]:
            return True
        case [{"type": "message_start" | "response.created" | "AIMessageChunk"}, *_]:
            return True
    return False


def _answer(events: list[Any]) -> Any:
    match events[-1]:
        case {"event_kind": "agent_run_result", "result": {"output": result}} | {"type": "result", "result": result}:
            return result
        case {"messages": list()}:
            return events[-1]  # LangGraph's whole state, after each step.
    # The SDKs' helpers add events that repeat the provider's own, so these two are never mixed.
    if text := "".join(map(_model_delta, events)):
        return text
    if messages := [message for event in events for message in _new_messages(event)]:
        return {"messages": messages}
    if any(map(_is_from_model, events)):
        return ""
    if _are_records(events):
        return _from_unknown_events(events) if isinstance(events[0], _ServerSentEvent) else events
    return _from_own_events([event for event in events if _own_text(event) and not _ASIDE.search(_name(event))])


def _from_own_events(events: list[Any]) -> str:
    """The text of the agent's own events. Those with unknown names may report progress, so they are a fallback."""
    finals = [event for event in events if _FINAL.search(_name(event))]
    pieces = [event for event in events if not _FINAL.search(_name(event))]
    tokens = [event for event in pieces if _PIECE.search(_name(event))]
    whole = [event for event in finals[-1:] if event is events[-1] and _is_whole_answer(event)]
    return _join([_own_text(event) or "" for event in tokens or whole or pieces or finals[-1:]])


def _is_whole_answer(final: dict[str, Any]) -> bool:
    """Whether a closing event holds the answer, and not just "ok" or a `message` such as "Finished"."""
    is_named_so = "final" in _name(final).lower() and "message" not in final
    return is_named_so or any(_own_text(final.get(key)) for key in _WHOLE_ANSWER_KEYS)


def _from_unknown_events(events: list[dict[str, Any]]) -> Any:
    """A lone event is the answer. Several are its pieces, if only one of their fields has text that changes."""
    fields = [{key: item for key, item in event.items() if key != "event"} for event in events]
    if len(fields) == 1:
        return fields[0]
    texts = {key: [each[key] for each in fields if isinstance(each.get(key), str)] for key in fields[0] if key != "id"}
    changing = [pieces for pieces in texts.values() if len(set(pieces)) > 1]
    if len(changing) != 1:
        raise UnreadableStream(as_text(fields[0]))
    return _join(changing[0])


def _join(pieces: list[str]) -> str:
    """Join the pieces, unless the last holds all the text, as in pydantic-ai's `stream_text` or a closing repeat."""
    grows = len(set(filter(None, pieces))) > 1 and all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    repeats = len(set(pieces[:-1])) > 1 and pieces[-1] == "".join(pieces[:-1])
    return pieces[-1] if grows or repeats else "".join(pieces)


def _model_delta(event: Any) -> str:
    """The new text in an event of a provider or a framework."""
    match event:
        case {"choices": [{"delta": dict(delta)} as choice, *_]}:
            return "" if choice.get("index") else text_of(delta.get("content") or delta.get("refusal"))
        case {"type": "response.output_text.delta" | "response.refusal.delta", "delta": str(text)}:
            return text
        case {"type": "content_block_delta", "delta": {"text": str(text)}}:
            return text
        case {"contentBlockDelta": {"delta": {"text": str(text)}}}:
            return text
        case {"type": "text-delta" | "TEXT_MESSAGE_CONTENT"}:  # The Vercel AI SDK, and AG-UI.
            return _own_text(event) or ""
        case {"event_kind": "part_start", "part": {"part_kind": "text", "content": str(text)}}:
            return text
        case {"event_kind": "part_delta", "delta": {"part_delta_kind": "text", "content_delta": str(text)}}:
            return text
        case {"type": "raw_response_event", "data": inner} | {"type": "chunk", "chunk": dict(inner)}:
            return _model_delta(inner)
        case {"event": "on_chat_model_stream", "data": {"chunk": inner}} | [inner, {"langgraph_node": _}]:
            return _model_delta(inner)
        case ["messages", inner] | {"type": "messages", "data": inner}:
            return _model_delta(inner)
    return text_of(reply_content(event))


def _is_from_model(event: Any) -> bool:
    """Whether it opens or belongs to a model's reply, which may have no text at all."""
    match event:
        case {"choices": list()} | {"type": "message_start" | "response.created" | "start-step"} | {"messageStart": _}:
            return True
    return reply_content(event) is not None


def _new_messages(event: Any) -> list[Any]:
    """The messages in one of LangGraph's updates, which is a map from a node to what it returned."""
    updates = event.values() if isinstance(event, dict) else ()
    return [message for update in updates if isinstance(update, dict) for message in as_list(update.get("messages"))]


def _own_text(event: Any) -> str | None:
    """The text in an event of the agent's own design."""
    if not isinstance(event, dict):
        return event if isinstance(event, str) else None
    return next((text for key in _TEXT_KEYS if (text := _own_text(event.get(key))) is not None), None)


def _are_records(events: list[Any]) -> bool:
    """Whether these are data, such as search results, and not pieces of one text."""
    envelope = {*_TEXT_KEYS, "type", "event", "id", "index", "done", "role", "finish_reason"}
    for event in events:
        is_piece = _own_text(event) is not None and (isinstance(event, str) or _name(event) or event.keys() <= envelope)
        if is_piece or _model_delta(event):
            return False
    return True


def _name(event: Any) -> str:
    return " ".join(str(event[key]) for key in ("type", "event") if event.get(key)) if isinstance(event, dict) else ""


def _raise_if_error(event: Any) -> None:
    if not isinstance(event, dict):
        return
    named = {"error", "response.failed", "run_error"} & set(_name(event).lower().split())
    if named or (event.get("error") and event.keys() <= {"error", "event", "done"}):
        raise StreamError(as_text(event))


def _ends_in_an_error(events: list[Any]) -> bool:
    """Whether the last event has an `error`. An earlier one may have been retried, and in a record it is data."""
    return isinstance(events[-1], dict) and bool(events[-1].get("error")) and not _are_records(events)


def _looks_like_events(text: str) -> bool:
    if not _EVENT_FIELD.match(text):
        return False
    lines = _NEWLINE.split(text)
    has_event = any(line.startswith("data:") for line in lines) and "" in lines[:-1]
    return has_event and all(_EVENT_FIELD.match(line) for line in lines if line)


def _server_sent_events(text: str) -> Iterator[Any]:
    name, lines = "message", []
    for line in [*_NEWLINE.split(text.removeprefix("\ufeff")), ""]:
        field, _, value = line.partition(":")
        if field == "data":
            lines.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            # Some servers leave out the empty line between events.
            are_apart = all(isinstance(decoded(line), dict) or line == "[DONE]" for line in lines)
            yield from (_event(name, data) for data in (lines if are_apart else ["\n".join(lines)]) if data != "[DONE]")
            name, lines = "message", []


def _event(name: str, data: str) -> Any:
    parsed = decoded(data)
    if isinstance(parsed, dict):
        return _ServerSentEvent({"event": name} | parsed)
    if isinstance(parsed, list) and _model_delta(parsed):
        return parsed
    return _ServerSentEvent(event=name, data=parsed if isinstance(parsed, str) else data)
