"""What a model's reply says, in the forms that the providers' SDKs and the frameworks give it."""

from typing import Any

_ASSISTANT = ("assistant", "model", "ai", "aimessagechunk")
_TEXT_BLOCKS = (None, "text", "output_text", "refusal", "message")
_MESSAGE_KEYS = {
    *("role", "content", "parts", "type", "id", "name", "refusal", "annotations", "audio", "parsed", "images"),
    *("tool_calls", "function_call", "tool_name", "thinking", "reasoning", "reasoning_content"),
}


def reply_content(value: Any) -> Any:
    """The content of a whole reply or of an assistant's message, without its envelope. None for anything else."""
    match value:
        case {"choices": [{"message": dict(message)}, *_]} | {"candidates": [{"content": dict(message)}, *_]}:
            return _message_content(message)
        case {"message": dict(message), "done": _} | {"output": {"message": dict(message)}, "stopReason": _}:
            return _message_content(message)
        case {"choices": [{"text": str(text), "index": _}, *_]} | {"response": str(text), "done": _, "model": _}:
            return text
        case {"object": "response", "output": list(items)}:
            return items
        case {"kind": "response", "parts": list(parts)}:  # pydantic-ai's.
            return [part.get("content") for part in parts if isinstance(part, dict) and part.get("part_kind") == "text"]
        case {"lc": 1, "id": [*_, "AIMessage" | "AIMessageChunk"], "kwargs": dict(message)}:
            return _message_content(message)
        case {"role": str(role)} | {"type": str(role)} if role.lower() in _ASSISTANT:
            # A map of the user's own may have a `role` too.
            is_message = value.keys() <= _MESSAGE_KEYS or value.keys() & {"response_metadata", "stop_reason"}
            return _message_content(value) if is_message and value.keys() & {"content", "parts"} else None
    return None


def text_of(content: Any) -> str:
    """The text that content shows to a user: no reasoning, and no tool calls."""
    match content:
        case str():
            return content
        case list():
            return "".join(map(text_of, content))
        case dict() if content.get("type") in _TEXT_BLOCKS and not content.get("thought"):
            return text_of(content.get("text") or content.get("refusal") or content.get("content"))
    return ""


def _message_content(message: dict[str, Any]) -> Any:
    return next((message[key] for key in ("content", "parts", "refusal", "tool_calls") if message.get(key)), "")
