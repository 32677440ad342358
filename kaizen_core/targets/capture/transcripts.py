"""Reads messages in the formats of Anthropic, OpenAI chat and OpenAI Responses into one form."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ...records.base import as_list, as_text, decoded
from ...records.trial import ToolCall


class Call(msgspec.Struct):
    id: Any
    name: str
    arguments: Any


class Said(msgspec.Struct, omit_defaults=True):
    """One message. Each of the assistant's is one loop."""

    role: str
    content: str
    tool_calls: list[Call] = msgspec.field(default_factory=list)
    tool_call_id: Any = None
    given: bool = False
    """An assistant's message from the history that the agent was given."""


class Unreadable(Exception):
    """Not a transcript, or one that may hold calls in a form that we do not know."""


_ROLES = {role: role for role in ("user", "assistant", "system", "tool")}
_ROLES |= {"developer": "system", "function": "tool", "human": "user", "ai": "assistant"}
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call")
_CALL_ITEMS = ("function_call", "tool_call", "custom_tool_call", "mcp_call")
_HOSTED = "web_search file_search code_interpreter image_generation computer shell local_shell apply_patch"
_HOSTED_ITEMS = {f"{name}_call": name for name in _HOSTED.split()}
_SILENT_ITEMS = ("reasoning", "item_reference", "compaction", "mcp_list_tools", "tool_search_", "mcp_approval_")


def read(items: Any) -> list[Said]:
    """Takes a message, a whole reply, or a list of either. Raises `Unreadable`."""
    messages: list[Said] = []
    was_item = False
    for item in (item for entry in as_list(items) for item in _unwrap(entry)):
        # Responses spreads one reply over several items.
        is_item = str(item.get("type")).endswith("_call")
        for said in _read_item(item):
            if (is_item or was_item) and messages and said.role == messages[-1].role == "assistant":
                messages[-1].content += said.content
                messages[-1].tool_calls += said.tool_calls
            else:
                messages.append(said)
            was_item = is_item
    return messages


def calls_in(messages: list[Said]) -> list[ToolCall]:
    """Ids can repeat within a conversation, so a result goes to the latest unanswered call that has its id."""
    made: list[tuple[Call, int]] = []
    results: dict[int, str] = {}
    waiting: dict[str, list[int]] = {}
    loop = 0
    for said in (said for said in messages if not said.given):
        loop += said.role == "assistant"
        for offset, call in reversed(list(enumerate(said.tool_calls))):
            waiting.setdefault(str(call.id), []).append(len(made) + offset)
        made += [(call, loop) for call in said.tool_calls]
        if said.role == "tool" and (places := waiting.get(str(said.tool_call_id))):
            results[places.pop()] = said.content
    return [ToolCall(call.name, call.arguments, loop, results.get(at)) for at, (call, loop) in enumerate(made)]


def read_call(written: Any) -> Call:
    if not isinstance(written, dict):
        raise Unreadable
    inner = next((written[key] for key in ("function", "custom") if isinstance(written.get(key), dict)), written)
    name = inner.get("name") or inner.get("toolName") or inner.get("tool")
    if not isinstance(name, str):
        raise Unreadable
    arguments: Any = next((inner[key] for key in ("arguments", "input", "args", "action") if inner.get(key)), {})
    return Call(written.get("call_id") or written.get("toolCallId") or written.get("id"), name, decoded(arguments))


def _unwrap(entry: Any) -> list[dict[str, Any]]:
    try:
        if entry.get("object") == "response":
            return msgspec.convert(entry["output"], list[dict[str, Any]])
        return [dict(entry["choices"][0]["message"])] if "choices" in entry else [entry]
    except (AttributeError, LookupError, TypeError, ValueError) as problem:
        raise Unreadable from problem


def _read_item(item: dict[str, Any]) -> Iterator[Said]:
    kind = str(item.get("type"))
    role = _ROLES.get(str(item.get("role") or kind))
    if kind.startswith(_SILENT_ITEMS):
        return
    if kind in _CALL_ITEMS or kind in _HOSTED_ITEMS:
        yield Said("assistant", "", [read_call({"name": _HOSTED_ITEMS.get(kind), **item})])
    elif kind.endswith("_call_output"):
        yield Said("tool", _text(item.get("output")), tool_call_id=item.get("call_id"))
    elif role and item.keys() & {"content", "tool_calls", "function_call"}:
        yield from _read_message(role, item)
    else:
        raise Unreadable


def _read_message(role: str, message: dict[str, Any]) -> Iterator[Said]:
    content = message.get("content")
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    if role == "assistant":
        listed = message.get("tool_calls") or message.get("toolCalls") or message.get("function_call")
        # LangChain gives each call twice, in the list and as a block.
        calls = [read_call(call) for call in as_list(listed) or filter(_is_call, blocks)]
        yield Said(role, _text(content), calls)
        return
    results = [block for block in blocks if block.get("type") in ("tool_result", "tool-result")]
    for block in results:
        call_id = block.get("tool_use_id") or block.get("toolCallId")
        yield Said("tool", _text(block.get("content", block.get("output"))), tool_call_id=call_id)
    if (text := _text(content)) or not results:
        yield Said(role, text, tool_call_id=message.get("tool_call_id"))


def _is_call(block: dict[str, Any]) -> bool:
    kind = str(block.get("type"))
    if kind not in _CALL_BLOCKS and (kind.endswith(("_call", "_use")) or block.keys() & {"toolUse", "functionCall"}):
        raise Unreadable
    # Looking a tool up is not using one.
    return kind in _CALL_BLOCKS and not str(block.get("name")).startswith("tool_search_tool")


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return "" if content is None else as_text(content)
