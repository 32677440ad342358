"""Turns the messages of Gemini, Bedrock's Converse and Ollama into those of OpenAI's chat API.

A value of the wrong shape raises AttributeError, LookupError or TypeError.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...records.base import as_list
from .framing import Json


def from_gemini(chunks: list[Json]) -> Json:
    candidates = [candidate for chunk in chunks for candidate in chunk.get("candidates") or []]
    parts = [part for candidate in candidates for part in (candidate.get("content") or {}).get("parts") or []]
    grounding = [candidate.get("groundingMetadata") or {} for candidate in candidates]
    queries = list(dict.fromkeys(query for each in grounding for query in each.get("webSearchQueries") or []))
    message = _gemini_message("assistant", parts)
    message["tool_calls"] += [{"name": "google_search", "arguments": {"query": query}} for query in queries]
    fields = {key: value for chunk in chunks for key, value in chunk.items()}
    return message | {
        "usage": fields.get("usageMetadata"),
        "model": fields.get("modelVersion"),
        "webSearchQueries": queries,
    }


def from_bedrock(events: list[Json]) -> Json:
    if "output" in events[0]:
        return _bedrock_message("assistant", events[0]["output"]["message"]["content"]) | {
            "usage": events[0].get("usage")
        }
    blocks: dict[int, Json] = defaultdict(dict)
    for event in events:
        part = event.get("contentBlockStart") or event.get("contentBlockDelta") or {}
        block, delta = blocks[part.get("contentBlockIndex", 0)], part.get("delta") or {}
        if use := (part.get("start") or {}).get("toolUse"):
            block["toolUse"] = use | {"input": ""}
        elif "toolUse" in delta:
            block["toolUse"]["input"] += delta["toolUse"]["input"]
        elif "text" in delta:
            block["text"] = block.get("text", "") + delta["text"]
    usage = next((event["metadata"].get("usage") for event in events if "metadata" in event), None)
    return _bedrock_message("assistant", list(blocks.values())) | {"usage": usage}


def from_ollama(chunks: list[Json]) -> Json:
    """Its calls lose their ids, since results have none and are matched by their order."""
    messages, last = [chunk.get("message") or {"content": chunk.get("response")} for chunk in chunks], chunks[-1]
    counts = {"input_tokens": last.get("prompt_eval_count"), "output_tokens": last.get("eval_count")}
    return {
        "role": "assistant",
        "content": "".join(message.get("content") or "" for message in messages),
        "tool_calls": [call["function"] for message in messages for call in message.get("tool_calls") or []],
        "usage": counts if any(counts.values()) else None,
        "eval_count": last.get("eval_count"),
    }


def chat_history(request: Json) -> Any:
    """A request's messages, in a format that `read_messages` takes."""
    if "contents" in request:
        return [message for content in as_list(request["contents"]) for message in _gemini_history(content)]
    messages = request.get("messages", request.get("input", request.get("prompt")))
    if not isinstance(messages, list):
        return messages
    return [message for entry in messages for message in (_bedrock_history(entry) if _is_bedrock(entry) else [entry])]


def offered_tools(request: Json) -> list[Json]:
    """Each tool's own definition, without the API's wrapping."""
    bedrock = (request.get("toolConfig") or {}).get("tools")
    tools: list[Any] = []
    for tool in as_list(request.get("tools") or request.get("functions") or bedrock):
        declared = tool.get("functionDeclarations") or tool.get("function_declarations")
        tools += declared or [tool.get("toolSpec") or tool]
    return [dict(tool) for tool in tools]


def _gemini_message(role: str, parts: list[Json]) -> Json:
    calls = []
    for part in parts:
        # A call whose arguments are streamed goes on in parts that have no name.
        if (call := part.get("functionCall") or part.get("function_call")) and call.get("name"):
            calls.append({"id": call["name"], "name": call["name"], "arguments": call.get("args")})
        elif code := part.get("executableCode"):
            calls.append({"name": "code_execution", "arguments": code})
        elif hosted := part.get("toolCall"):
            calls.append({"name": hosted["toolType"].lower(), "arguments": hosted.get("args")})
    text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
    return {"role": role, "content": text, "tool_calls": calls}


def _gemini_history(content: Json) -> Iterator[Json]:
    """Calls and results are matched by name, since ids are optional."""
    parts = as_list(content.get("parts"))
    results = [result for part in parts if (result := part.get("functionResponse") or part.get("function_response"))]
    for result in results:
        yield {"role": "tool", "tool_call_id": result.get("name"), "content": result.get("response")}
    if len(results) < len(parts):
        yield _gemini_message("assistant" if content.get("role") == "model" else "user", parts)


def _is_bedrock(message: Any) -> bool:
    """Bedrock is the only API whose content blocks have no `type`."""
    blocks = message.get("content") if isinstance(message, dict) else None
    return isinstance(blocks, list) and any(isinstance(block, dict) and "type" not in block for block in blocks)


def _bedrock_message(role: str, blocks: list[Json]) -> Json:
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    calls = [{"id": use.get("toolUseId"), "name": use["name"], "arguments": use.get("input")} for use in uses]
    return {"role": role, "content": "".join(block.get("text", "") for block in blocks), "tool_calls": calls}


def _bedrock_history(message: Json) -> Iterator[Json]:
    results = [block["toolResult"] for block in message["content"] if "toolResult" in block]
    for result in results:
        content = [block.get("text", block.get("json")) for block in result.get("content", [])]
        yield {
            "role": "tool",
            "tool_call_id": result["toolUseId"],
            "content": content[0] if len(content) == 1 else content,
        }
    if len(results) < len(message["content"]):
        yield _bedrock_message(message["role"], message["content"])
