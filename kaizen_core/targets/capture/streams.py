"""Rebuilds a model's reply from its server-sent events. A stream that the agent closed early gives a partial reply."""

import re
from collections import defaultdict
from typing import Any

from ...records.base import decoded
from .transcripts import UnreadableTranscript

Json = dict[str, Any]


def parse_reply(text: str) -> Json:
    """Parse a response body, streamed or not, into the non-streamed form. Raises `UnreadableTranscript`."""
    whole = decoded(text)
    if isinstance(whole, dict):
        return whole
    payloads = map(decoded, re.findall(r"(?m)^data: ?(.*)", text))
    events = [payload for payload in payloads if isinstance(payload, dict)]
    try:
        if any("choices" in event for event in events):
            return _from_chat_events(events)
        if any(str(event.get("type")).startswith("response.") for event in events):
            return _from_responses_events(events)
        if any(event.get("type") == "message_start" for event in events):
            return _from_messages_events(events)
    except (AttributeError, LookupError, TypeError) as problem:
        raise UnreadableTranscript from problem
    raise UnreadableTranscript


def _from_messages_events(events: list[Json]) -> Json:
    usage: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[int, list[str]] = defaultdict(list)
    for event in events:
        counts = event.get("message", event).get("usage") or {}
        usage |= {name: count for name, count in counts.items() if count is not None}
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event.get("type") == "content_block_delta":
            pieces[event["index"]].append(event["delta"].get("text") or event["delta"].get("partial_json") or "")
    for index, block in blocks.items():
        if text := "".join(pieces[index]):
            block["input" if "input" in block else "text"] = text
    return {"role": "assistant", "content": list(blocks.values()), "usage": usage}


def _from_chat_events(events: list[Json]) -> Json:
    choices = [choice for event in events for choice in event.get("choices") or [] if not choice.get("index")]
    deltas = [choice.get("delta") or {} for choice in choices]
    calls: list[Json] = []
    latest: dict[int | None, Json] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or []):
        index, function = piece.get("index"), piece.get("function") or piece.get("custom") or {}
        # Some servers give every call the same index, or none, so a new id also opens a new call.
        if index not in latest or (piece.get("id") and function.get("name") and piece["id"] != latest[index]["id"]):
            latest[index] = {"id": piece.get("id"), "name": "", "arguments": []}
            calls.append(latest[index])
        latest[index]["name"] = function.get("name") or latest[index]["name"]
        latest[index]["arguments"].append(function.get("arguments") or function.get("input") or "")
    return {
        "role": "assistant",
        "content": "".join(delta["content"] for delta in deltas if isinstance(delta.get("content"), str)),
        "tool_calls": [call | {"arguments": "".join(call["arguments"])} for call in calls],
        "usage": next((event["usage"] for event in reversed(events) if event.get("usage")), None),
    }


def _from_responses_events(events: list[Json]) -> Json:
    last: Json = next((event["response"] for event in reversed(events) if event.get("response")), {})
    items = {event.get("output_index"): event["item"] for event in events if "item" in event}
    return {"object": "response", "output": last.get("output") or list(items.values()), "usage": last.get("usage")}
