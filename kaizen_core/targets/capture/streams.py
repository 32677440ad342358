"""Rebuilds a model's reply from its server-sent events. A stream that the agent left early gives what had arrived."""

import re
from collections import defaultdict
from typing import Any

from ...records.base import decoded
from .transcripts import Unreadable

Json = dict[str, Any]


def reply_of(text: str) -> Json:
    """The reply as it would have been without streaming. Raises `Unreadable`."""
    if isinstance(whole := decoded(text), dict):
        return whole
    events = [event for line in re.findall(r"(?m)^data: ?(.*)", text) if isinstance(event := decoded(line), dict)]
    try:
        if any("choices" in event for event in events):
            return _completion(events)
        if any(str(event.get("type")).startswith("response.") for event in events):
            return _response(events)
        if any(event.get("type") == "message_start" for event in events):
            return _message(events)
    except (AttributeError, LookupError, TypeError) as problem:
        raise Unreadable from problem
    raise Unreadable


def _message(events: list[Json]) -> Json:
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
        if written := "".join(pieces[index]):
            block["input" if "input" in block else "text"] = written
    return {"role": "assistant", "content": list(blocks.values()), "usage": usage}


def _completion(events: list[Json]) -> Json:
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


def _response(events: list[Json]) -> Json:
    last: Json = next((event["response"] for event in reversed(events) if event.get("response")), {})
    items = {event.get("output_index"): event["item"] for event in events if "item" in event}
    return {"object": "response", "output": last.get("output") or list(items.values()), "usage": last.get("usage")}
