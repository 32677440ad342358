"""Adds to a trace what the agent did and spent: from its model traffic, its own reports, or what it returned."""

import contextlib
import itertools
import re
from collections import Counter, defaultdict, deque
from typing import Any

import msgspec

from ...models.prices import Prices, usage_of
from ...records.base import as_list, as_text, decoded, digest, replace
from ...records.trial import ToolCall, Trace, Usage
from .traffic import Captured
from .transcripts import ParsedMessage, UnreadableTranscript, calls_in, read_call, read_messages
from .written_calls import written_calls

_TRANSCRIPT_KEYS = ("messages", "transcript")
_TRANSCRIPT_MARKERS = ('"role"', '"type"', '"tool_calls"', '"usage"')
_REPORT_KEYS = {"output", "usage", "tool_calls", "context", *_TRANSCRIPT_KEYS}
# The tools by which pydantic-ai and the Vercel AI SDK take a structured answer. Nothing is run for them.
_OUTPUT_TOOL = re.compile(r"final_result(_\w+)?")
_OUTPUT_DESCRIPTIONS = ("The final response which ends this conversation", "Respond with a JSON object.")


def observe(trace: Trace, captured: Captured | None = None, given: Any = None, prices: Prices | None = None) -> Trace:
    """Fill in calls, messages, usage and the tools' hash. `tool_calls` stays None unless all could be seen.

    `given` is what the agent was sent. An output that is a transcript becomes its final answer, so that no check passes
    on the user's own words or on a tool's result.
    """
    output = trace.output
    if (
        isinstance(output, str)
        and output.startswith(("{", "["))
        and any(marker in output for marker in _TRANSCRIPT_MARKERS)
    ):
        output = decoded(output)
    if isinstance(output, dict | list):
        if usage := _reported_usage(output, prices):
            trace = replace(trace, usage=usage)
            if isinstance(output, dict) and "output" in output and output.keys() <= _REPORT_KEYS:
                output = {key: value for key, value in output.items() if key != "usage"}
                trace = replace(trace, output=_without_key(output, "usage"))
        with contextlib.suppress(UnreadableTranscript):
            trace = _from_output(trace, output, given)
    return with_traffic(trace, captured)


def with_traffic(trace: Trace, captured: Captured | None, *, has_passed: bool = False) -> Trace:
    """Add the calls, the cost and any outage. `has_passed` is for a test, and is explained at `Captured.error`."""
    if not captured:
        return trace
    tools = {digest(tool): tool for each in captured.readings for tool in each.exchange.request.tools}
    messages = _messages(captured)
    outputs = {str(tool.get("name")) for tool in map(_definition, tools.values()) if is_output_tool(tool)}
    seen = [call for call in calls_in(messages) if call.name not in outputs]
    listed = trace.tool_calls
    if captured.reported is not None:
        listed = _joined(listed or [], _reported_calls(captured.reported))
    trace = with_cost(trace, captured, has_passed=has_passed)
    is_whole = any(each.reply for each in captured.readings) and not any(r.is_unreadable for r in captured.readings)
    offered = {str(_definition(tool).get("name")) for tool in tools.values()} - outputs
    is_whole = is_whole and not _may_have_run_written_calls(captured, offered, seen)
    # No rule is checked on a trial that ended badly, so the calls that are known can be shown.
    is_shown = is_whole or listed is not None or (seen and (trace.fault or trace.error))
    return replace(
        trace,
        tool_calls=_joined(seen, listed or []) if is_shown else None,
        messages=msgspec.to_builtins(messages) or trace.messages,
        tools_hash=digest(sorted(tools)) if tools else trace.tools_hash,
    )


def _may_have_run_written_calls(captured: Captured, offered: set[str], seen: list[ToolCall]) -> bool:
    """Whether a reply's text holds a call that was not seen. If the agent offers tools, only their names count."""
    written = {name for each in captured.readings if each.reply for name in written_calls(each.reply.content)}
    return bool((written & offered if offered else written) - {call.name for call in seen})


def with_cost(trace: Trace, captured: Captured | None, *, has_passed: bool = False) -> Trace:
    """Add only the cost and any outage."""
    if not captured:
        return trace
    error = captured.error(has_passed=has_passed)
    usage = by_model(captured.usage)
    # An agent that reports its usage may be counting these same requests, so the fuller account is taken.
    usage = max(usage, trace.usage, key=_fullness)
    return replace(trace, fault=None if error else trace.fault, error=error or trace.error, usage=usage)


def _fullness(usage: list[Usage]) -> tuple[float, int, int]:
    return (
        sum(each.cost or 0 for each in usage),
        sum(each.input_tokens + each.output_tokens for each in usage),
        len(usage),
    )


def _messages(captured: Captured) -> list[ParsedMessage]:
    messages: list[ParsedMessage] = []
    for reading in captured.readings:
        history = _history(reading.exchange.request.history)
        # The calls in a request are history: the case's, or copies of replies that are recorded here anyway.
        history = [replace(old, given=old.role == "assistant") for old in history]
        if messages[len(messages) - len(history) :] != history:  # As it is when a request is tried again.
            messages += history
        if reading.reply and not reading.outage:
            messages.append(reading.reply)
    return messages


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    return tool["function"] if isinstance(tool.get("function"), dict) else tool


def is_output_tool(tool: dict[str, Any]) -> bool:
    return bool(_OUTPUT_TOOL.fullmatch(str(tool.get("name")))) or tool.get("description") in _OUTPUT_DESCRIPTIONS


def _joined(calls: list[ToolCall], others: list[ToolCall]) -> list[ToolCall]:
    """Merge two records of the same calls. Each tool gets as many calls as the longer record has of it.

    Calls with the same arguments are paired first. The rest are paired in order, and take the other's arguments.
    """
    if not (calls and others):
        return calls or others
    unpaired = Counter(_identity(other) for other in others)
    places: dict[str, deque[int]] = defaultdict(deque)
    for at, call in enumerate(calls):
        if unpaired[identity := _identity(call)]:
            unpaired[identity] -= 1
        else:
            places[call.name].append(at)
    rest = []
    for other in reversed(others):
        if unpaired[identity := _identity(other)]:
            unpaired[identity] -= 1
            rest.append(other)
    joined = list(calls)
    for other in reversed(rest):
        if not places[other.name]:
            joined.append(other)
            continue
        call = calls[at := places[other.name].popleft()]
        if isinstance(call.arguments, dict) and isinstance(other.arguments, dict):
            joined[at] = replace(call, arguments=call.arguments | other.arguments)
    return sorted(joined, key=lambda call: call.loop)


def _identity(call: ToolCall) -> str:
    return digest([call.name, call.arguments])


def _from_output(trace: Trace, output: Any, given: Any) -> Trace:
    """Read calls from an output that is a transcript or lists them. Raises `UnreadableTranscript` otherwise."""
    key = next((key for key in _TRANSCRIPT_KEYS if key in output), None) if isinstance(output, dict) else None
    if isinstance(output, dict) and not key and "role" not in output and isinstance(output.get("tool_calls"), list):
        calls = _reported_calls(output["tool_calls"])
        return replace(trace, output=_without_key(output, "tool_calls") or output, tool_calls=calls)
    messages = read_messages(output[key] if key else output)
    history = _history(given)
    new_messages = _after_history(messages, history)
    if not new_messages and _ends_with_the_question(messages, history) and (key or isinstance(output, list)):
        answer: Any = {**output, key: ""} if key and len(output) > 1 else ""
        return replace(trace, output=_without_key(output, key) if key and "output" in output else answer)
    calls = calls_in(new_messages)
    # A result with no call means that the calls are written in an unknown format.
    if not new_messages or sum(message.role == "tool" for message in new_messages) > len(calls):
        raise UnreadableTranscript
    texts = [message.content for message in new_messages if message.role == "assistant" and message.content]
    answer = texts[-1] if texts else ""
    # A single reply may be the last of many, so it cannot show that no tool was called.
    single_reply = isinstance(output, dict) and not key
    if key and len(output) > 1:
        answer = _without_key(output, key) if "output" in output else {**output, key: answer}
    elif single_reply and not (answer and "usage" in output):
        answer = trace.output
    return replace(
        trace,
        output=answer,
        tool_calls=None if single_reply and not calls else calls,
        messages=msgspec.to_builtins(messages),
        transcript=[] if single_reply else as_list(output[key] if key else output),
    )


def _ends_with_the_question(messages: list[ParsedMessage], history: list[ParsedMessage]) -> bool:
    """Whether the transcript has no answer, as when an agent catches an exception and returns what it has."""
    return bool(messages) and messages[-1].role == "user" and messages[-1] in history


def _without_key(output: dict[str, Any], key: str) -> Any:
    rest = {name: value for name, value in output.items() if name != key}
    return rest["output"] if rest.keys() == {"output"} else rest


def _reported_calls(entries: list[Any]) -> list[ToolCall]:
    """Parse the calls that the agent listed itself. One with no `loop` gets a new loop."""
    calls: list[ToolCall] = []
    for entry in entries:
        call = read_call(entry)
        loop = entry.get("loop")
        if type(loop) is not int:
            loop = calls[-1].loop + 1 if calls else 1
        result = entry.get("result")
        calls.append(ToolCall(call.name, call.arguments, loop, None if result is None else as_text(result)))
    return calls


def _history(given: Any) -> list[ParsedMessage]:
    """The messages among an agent's arguments, or in its request. Plain text is the user's."""
    if isinstance(given, str):
        return [ParsedMessage("user", given)]
    with contextlib.suppress(UnreadableTranscript):
        return read_messages(given)
    if isinstance(given, dict):
        given = list(given.values())
    if not isinstance(given, list):
        return []
    return [message for part in given for message in _history(part)]


def _after_history(messages: list[ParsedMessage], history: list[ParsedMessage]) -> list[ParsedMessage]:
    """Return the messages from the first reply after `history`, of which the agent may repeat all, part or none."""
    keys = [_match_key(message) for message in messages]
    start = 0
    for key in filter(None, map(_match_key, history)):
        with contextlib.suppress(ValueError):
            start = keys.index(key, start) + 1
    return list(itertools.dropwhile(lambda message: message.role != "assistant", messages[start:]))


def _match_key(message: ParsedMessage) -> Any:
    """Return what identifies a history message. Assistant text is ignored, since the agent may repeat itself."""
    return message.content if message.role == "user" else message.tool_calls


def _reported_usage(output: Any, prices: Prices | None) -> list[Usage]:
    """From the agent's own `usage`, or else from that of each reply in its transcript."""
    holders = as_list(output)
    if isinstance(output, dict) and not output.get("usage"):
        holders = [entry for key in _TRANSCRIPT_KEYS for entry in as_list(output.get(key))]
    found = []
    for holder in (holder for holder in holders if isinstance(holder, dict)):
        for counts in (counts for counts in as_list(holder.get("usage")) if isinstance(counts, dict)):
            model = counts.get("model") or holder.get("model")
            # A field of the answer may have this name too, as on a phone bill.
            has_tokens = any("token" in key.lower() for key in counts)
            if isinstance(model, str) and (has_tokens or "output" in holder):
                found.append(usage_of(model, counts, prices))
            elif "output" in holder and holder.keys() <= _REPORT_KEYS and (has_tokens or counts.keys() == {"cost"}):
                found.append(usage_of("unnamed", counts, prices))
    return by_model(found)


def by_model(usage: list[Usage]) -> list[Usage]:
    groups = defaultdict(list)
    for item in usage:
        groups[item.role, item.model].append(item)
    return [
        Usage(
            role,
            model,
            sum(item.input_tokens for item in group),
            sum(item.output_tokens for item in group),
            None if any(item.cost is None for item in group) else sum(item.cost or 0 for item in group),
        )
        for (role, model), group in groups.items()
    ]
