"""What every reader makes of its records: what the user asked, and what the agent then did."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ..records.base import as_list, as_text
from ..targets.capture.observe import is_output_tool
from ..targets.capture.transcripts import ParsedCall, ParsedMessage, read_messages

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""What reading a value of the wrong shape raises."""
BAD_ENDINGS = frozenset(("length", "max_tokens", "max_output_tokens", "content_filter", "refusal", "error"))
"""The finish reasons of a reply that did not end normally."""
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri", "binary")


class Turn(msgspec.Struct):
    question: str
    calls: list[ParsedCall] = msgspec.field(default_factory=list)
    answer: str = ""

    def add(self, replies: Iterable[ParsedMessage]) -> None:
        """Take in the agent's next messages. What it says before it calls a tool is not yet its answer."""
        for reply in (reply for reply in replies if reply.role == "assistant"):
            results = [call for call in reply.tool_calls if is_output_tool({"name": call.name})]
            self.calls += [call for call in reply.tool_calls if call not in results]
            self.answer = as_text(results[-1].arguments) if results else "" if reply.tool_calls else reply.content


class Conversation(msgspec.Struct):
    source: str
    history: list[tuple[str, str]]
    """The role and text of what was said before the first turn."""
    turns: list[Turn]
    failure: str | None = None
    has_media: bool = False
    """The user sent more than text, so the text alone is not the question."""
    goodbye: str = ""
    """The user's last message, if it got no reply. It may say that the answer was wrong."""


def last_request(messages: list[ParsedMessage], source: str) -> Conversation | None:
    """The turn that the user's last message opens, with all before it as history. None if the user said nothing."""
    start = next((at for at in reversed(range(len(messages))) if messages[at].role == "user"), None)
    if start is None or not messages[start].content.strip():
        return None
    said = (message for message in messages[:start] if message.role in ("user", "assistant") and message.content)
    return Conversation(source, [(each.role, each.content) for each in said], [Turn(messages[start].content)])


def parse_messages(items: Any) -> list[ParsedMessage]:
    """As `read_messages`, but also in the forms that only traces have. Raises as it does, or one of `MALFORMED`."""
    if isinstance(items, str):
        return [ParsedMessage("user", items)]
    return read_messages([message for item in as_list(items) for message in _as_chat(item)])


def has_media(items: Any) -> bool:
    """Whether one of the user's messages has a part such as an image."""
    for item in as_list(items):
        if isinstance(item, dict) and item.get("role") == "user":
            for part in as_list(item.get("parts") or item.get("content")):
                kind = str(part.get("type") or list(part)).lower() if isinstance(part, dict) else "text"
                if kind != "text" and ("inline" in kind or any(word in kind for word in _MEDIA)):
                    return True
    return False


def _as_chat(item: Any) -> list[Any]:
    match item:
        case {"role": role, "parts": list(parts)}:  # OpenTelemetry's.
            texts = [part.get("content") or "" for part in parts if part.get("type") == "text"]
            calls = [part for part in parts if part.get("type") == "tool_call"]
            is_result = any(part.get("type") == "tool_call_response" for part in parts) and not any(texts)
            return [] if is_result else [{"role": role, "content": "".join(texts), "tool_calls": calls}]
        case {"type": str(role), "data": dict(message)}:  # LangChain's two.
            return [message | {"role": role}]
        case [str(role), content]:
            return [{"role": role, "content": content}]
        case {"role": str(role)}:
            return [item | {"role": role.strip().lower()}]
    return [item]
