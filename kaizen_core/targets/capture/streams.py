"""Rebuilds a model's reply from its documents. A stream that the agent closed early gives a partial reply.

The result is a message or a response that `read_messages` takes, with the `usage` and whatever else sets its price.
"""

from collections import defaultdict
from typing import Any

from .framing import Json
from .other_apis import from_bedrock, from_gemini, from_ollama
from .transcripts import UnreadableTranscript


def whole_reply(documents: list[Json]) -> Json:
    """Raises `UnreadableTranscript`."""
    keys = {key for document in documents for key in document}
    kinds = {str(document.get("type") or document.get("object")) for document in documents}
    try:
        if "choices" in keys:
            return _from_chat(documents)
        if any(kind.startswith("response.") for kind in kinds) and "response" in keys:
            return _from_responses_events(documents)
        if "message_start" in kinds:
            return _from_messages_events(documents)
        if keys & {"candidates", "promptFeedback", "usageMetadata"}:
            return from_gemini(documents)
        if keys & {"messageStart", "stopReason"}:
            return from_bedrock(documents)
        if keys & {"done", "prompt_eval_count"}:
            return from_ollama(documents)
    except (AttributeError, LookupError, TypeError) as problem:
        raise UnreadableTranscript from problem
    if len(documents) != 1:
        raise UnreadableTranscript
    return documents[0]


def _from_messages_events(events: list[Json]) -> Json:
    start = next(event["message"] for event in events if event.get("type") == "message_start")
    usage: Json = {}
    blocks: dict[int, Json] = dict(enumerate(start.get("content") or []))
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
    return {"role": "assistant", "content": list(blocks.values()), "usage": usage, "model": start.get("model")}


def _from_chat(documents: list[Json]) -> Json:
    """A whole completion is read as a stream of one chunk. The text is the first choice's; any choice's calls count."""
    text, calls = [], []
    latest: dict[Any, Json] = {}
    for choice in (choice for document in documents for choice in document.get("choices") or []):
        delta = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        if isinstance(delta.get("content"), str) and not choice.get("index"):
            text.append(delta["content"])
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for piece in delta.get("tool_calls") or legacy:
            place, function = (
                (choice.get("index"), piece.get("index")),
                piece.get("function") or piece.get("custom") or {},
            )
            # Some servers give every call the same index, or none, so a new id also opens a new call.
            is_new = place not in latest or not choice.get("delta")
            if is_new or (piece.get("id") and function.get("name") and piece["id"] != latest[place]["id"]):
                latest[place] = {"id": piece.get("id"), "name": "", "arguments": ""}
                calls.append(latest[place])
            call, arguments = latest[place], function.get("arguments") or function.get("input") or ""
            call["name"] = function.get("name") or call["name"]
            call["arguments"] = call["arguments"] + arguments if isinstance(arguments, str) else arguments
    if not all(call["name"] for call in calls):
        raise UnreadableTranscript
    fields = {key: value for document in documents for key, value in document.items() if key != "choices"}
    # Groq and Moonshot put a stream's usage elsewhere.
    holders = (part for each in documents for part in (each.get("x_groq") or {}, *(each.get("choices") or ()), each))
    usage = [holder["usage"] for holder in holders if holder.get("usage")]
    message = {"role": "assistant", "content": "".join(text), "tool_calls": calls}
    return fields | message | {"usage": usage[-1] if usage else None}


def _from_responses_events(events: list[Json]) -> Json:
    last: Json = next((event["response"] for event in reversed(events) if event.get("response")), {})
    items = {event.get("output_index"): event["item"] for event in events if "item" in event}
    return last | {"object": "response", "output": last.get("output") or list(items.values())}
