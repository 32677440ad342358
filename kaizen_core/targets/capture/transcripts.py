"""Reads messages in the formats of Anthropic, OpenAI chat and OpenAI Responses into one form."""

import contextlib
from collections.abc import Iterator
from typing import Any

import msgspec

from ...records.base import as_list, as_text, decoded, replace
from ...records.trial import ToolCall


class ParsedCall(msgspec.Struct):
    id: Any
    name: str
    arguments: Any


class ParsedMessage(msgspec.Struct, omit_defaults=True):
    """One message. Each assistant message is one loop."""

    role: str
    content: str
    tool_calls: list[ParsedCall] = msgspec.field(default_factory=list)
    tool_call_id: Any = None
    given: bool = False
    """An assistant's message from the history that the agent was given."""


class UnreadableTranscript(Exception):
    """The value is not a transcript, or may contain tool calls in an unknown format."""


_ROLES = {role: role for role in ("user", "assistant", "system", "tool")}
_ROLES |= {"developer": "system", "function": "tool", "human": "user", "ai": "assistant"}
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call")
_CALL_ITEMS = ("function_call", "tool_call", "custom_tool_call", "mcp_call")
_HOSTED = "web_search file_search code_interpreter image_generation computer shell local_shell apply_patch"
_HOSTED_ITEMS = {f"{name}_call": name for name in _HOSTED.split()}
_IGNORED_ITEMS = ("reasoning", "item_reference", "compaction", "mcp_list_tools", "tool_search_", "mcp_approval_")


def read_messages(items: Any) -> list[ParsedMessage]:
    """Parse a message, a whole reply, or a list of either. Raises `UnreadableTranscript`."""
    messages: list[ParsedMessage] = []
    was_item = False
    for item in (item for entry in as_list(items) for item in _unwrap(entry)):
        # Responses spreads one reply over several items.
        is_item = str(item.get("type")).endswith("_call")
        for message in _read_item(item):
            if (is_item or was_item) and messages and message.role == messages[-1].role == "assistant":
                messages[-1].content += message.content
                messages[-1].tool_calls += message.tool_calls
            else:
                messages.append(message)
            was_item = is_item
    return messages


def with_roles(history: list[Any]) -> list[Any]:
    """A history to store and show. LangChain's messages and Responses' items have no role until they are read."""
    with contextlib.suppress(UnreadableTranscript):
        if not all(isinstance(message, dict) and "role" in message for message in history):
            return list(msgspec.to_builtins(read_messages(history)))
    return history


def calls_in(messages: list[ParsedMessage]) -> list[ToolCall]:
    """Return the agent's tool calls with their results.

    Ids can repeat, so a result goes to the first unanswered call with its id in the latest message that has one.
    """
    calls: list[ToolCall] = []
    unanswered: dict[str, list[int]] = {}
    loop = 0
    for message in messages:
        if message.given:
            continue
        if message.role == "assistant":
            loop += 1
        for offset, call in reversed(list(enumerate(message.tool_calls))):
            unanswered.setdefault(str(call.id), []).append(len(calls) + offset)
        calls += [ToolCall(call.name, call.arguments, loop) for call in message.tool_calls]
        if message.role == "tool" and (indexes := unanswered.get(str(message.tool_call_id))):
            index = indexes.pop()
            calls[index] = replace(calls[index], result=message.content)
    return calls


def read_call(entry: Any) -> ParsedCall:
    if not isinstance(entry, dict):
        raise UnreadableTranscript
    inner = next((entry[key] for key in ("function", "custom") if isinstance(entry.get(key), dict)), entry)
    name = inner.get("name") or inner.get("toolName") or inner.get("tool")
    if not isinstance(name, str):
        raise UnreadableTranscript
    arguments: Any = next((inner[key] for key in ("arguments", "input", "args", "action") if inner.get(key)), {})
    return ParsedCall(entry.get("call_id") or entry.get("toolCallId") or entry.get("id"), name, decoded(arguments))


def _unwrap(entry: Any) -> list[dict[str, Any]]:
    try:
        if entry.get("object") == "response":
            return msgspec.convert(entry["output"], list[dict[str, Any]])
        return [dict(entry["choices"][0]["message"])] if "choices" in entry else [entry]
    except (AttributeError, LookupError, TypeError, ValueError) as problem:
        raise UnreadableTranscript from problem


def _read_item(item: dict[str, Any]) -> Iterator[ParsedMessage]:
    kind = str(item.get("type"))
    role = _ROLES.get(str(item.get("role") or kind))
    if kind.startswith(_IGNORED_ITEMS):
        return
    if kind in _CALL_ITEMS or kind in _HOSTED_ITEMS:
        yield ParsedMessage("assistant", "", [read_call({"name": _HOSTED_ITEMS.get(kind), **item})])
    elif kind.endswith("_call_output"):
        yield ParsedMessage("tool", _text(item.get("output")), tool_call_id=item.get("call_id"))
    elif role and item.keys() & {"content", "tool_calls", "function_call"}:
        yield from _read_message(role, item)
    else:
        raise UnreadableTranscript


def _read_message(role: str, message: dict[str, Any]) -> Iterator[ParsedMessage]:
    content = message.get("content")
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    if role == "assistant":
        listed = message.get("tool_calls") or message.get("toolCalls") or message.get("function_call")
        # LangChain gives each call twice, in the list and as a block.
        calls = [read_call(call) for call in as_list(listed) or filter(_is_call, blocks)]
        yield ParsedMessage(role, _text(content), calls)
        return
    results = [block for block in blocks if block.get("type") in ("tool_result", "tool-result")]
    for block in results:
        call_id = block.get("tool_use_id") or block.get("toolCallId")
        yield ParsedMessage("tool", _text(block.get("content", block.get("output"))), tool_call_id=call_id)
    if (text := _text(content)) or not results:
        yield ParsedMessage(role, text, tool_call_id=message.get("tool_call_id"))


def _is_call(block: dict[str, Any]) -> bool:
    kind = str(block.get("type"))
    if kind not in _CALL_BLOCKS and (kind.endswith(("_call", "_use")) or block.keys() & {"toolUse", "functionCall"}):
        raise UnreadableTranscript
    # A search for tools does not count as a tool call.
    return kind in _CALL_BLOCKS and not str(block.get("name")).startswith("tool_search_tool")


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return "" if content is None else as_text(content)
