"""Finds out which tools an agent called: from its captured requests, its own reports, or a transcript it returned."""

import contextlib
import itertools
from collections import defaultdict
from typing import Any

import msgspec

from ...models.prices import usage_of
from ...records.base import as_list, as_text, decoded, digest, replace
from ...records.trial import ToolCall, Trace, Usage
from ..child.kaizen_provider_errors import LOG_PREFIX, PROVIDER_FAILED, PROVIDER_RECOVERED
from .streams import parse_reply
from .transcripts import ParsedMessage, UnreadableTranscript, calls_in, read_call, read_messages

_TRANSCRIPT_KEYS = ("messages", "transcript")
_TRANSCRIPT_MARKERS = ('"role"', '"type"', '"tool_calls"')


def observe(trace: Trace, captured: Any = None, given: Any = None) -> Trace:
    """Fill in calls, messages, usage and the tools' hash. `tool_calls` stays None if nothing could be seen.

    `captured` is from `kaizen_capture.end()`, and `given` is what the agent was sent. An output that is a transcript
    becomes its final answer, so that no check passes on the user's own words or on a tool's result.
    """
    output = trace.output
    if (
        isinstance(output, str)
        and output.startswith(("{", "["))
        and any(marker in output for marker in _TRANSCRIPT_MARKERS)
    ):
        output = decoded(output)
    if isinstance(output, dict | list):
        with contextlib.suppress(UnreadableTranscript):
            trace = _from_output(trace, output, given)
    if captured:
        return _from_capture(trace, captured)
    last_error = trace.log.rfind(LOG_PREFIX + PROVIDER_FAILED)
    last_recovery = trace.log.rfind(LOG_PREFIX + PROVIDER_RECOVERED)
    if trace.fault and last_error > last_recovery:
        reason = trace.log.rpartition(LOG_PREFIX)[2].partition("\n")[0]
        return replace(trace, fault=None, error=f"{reason}. Then: {trace.fault}")
    return trace


def _from_capture(trace: Trace, captured: dict[str, Any]) -> Trace:
    messages: list[ParsedMessage] = []
    usage = []
    incomplete = not captured["exchanges"]
    for exchange in captured["exchanges"]:
        # The calls in a request are history: the case's, or copies of replies that are recorded here anyway.
        messages += [replace(old, given=old.role == "assistant") for old in _history(exchange["messages"])]
        try:
            reply = parse_reply(exchange["reply"])
            usage.append(usage_of(str(exchange["model"] or reply.get("model")), reply.get("usage")))
            parts = read_messages(reply)
        except UnreadableTranscript:
            incomplete = True
        else:
            reply_calls = [call for part in parts for call in part.tool_calls]
            messages.append(ParsedMessage("assistant", "".join(part.content for part in parts), reply_calls))
    calls = None if incomplete else calls_in(messages)
    if not calls and trace.tool_calls is not None:
        calls = trace.tool_calls
    if captured["reported"] is not None:
        seen = {call.name for call in calls or []}
        reported = [call for call in _reported_calls(captured["reported"]) if call.name not in seen]
        calls = sorted([*(calls or []), *reported], key=lambda call: call.loop)
    return replace(
        trace,
        fault=None if captured["provider_error"] else trace.fault,
        error=trace.error or captured["provider_error"],
        tool_calls=calls,
        messages=msgspec.to_builtins(messages) or trace.messages,
        tools_hash=digest(sorted(map(digest, captured["tools"]))) if captured["tools"] else trace.tools_hash,
        usage=_by_model(usage) or trace.usage,
    )


def _from_output(trace: Trace, output: Any, given: Any) -> Trace:
    """Read calls from an output that is a transcript or lists them. Raises `UnreadableTranscript` otherwise."""
    key = next((key for key in _TRANSCRIPT_KEYS if key in output), None) if isinstance(output, dict) else None
    if isinstance(output, dict) and not key and "role" not in output and isinstance(output.get("tool_calls"), list):
        calls = _reported_calls(output["tool_calls"])
        return replace(trace, output=_without_key(output, "tool_calls") or output, tool_calls=calls)
    messages = read_messages(output[key] if key else output)
    new_messages = _after_history(messages, _history(given))
    calls = calls_in(new_messages)
    # A result with no call means that the calls are written in an unknown format.
    if not new_messages or sum(message.role == "tool" for message in new_messages) > len(calls):
        raise UnreadableTranscript
    texts = [message.content for message in new_messages if message.role == "assistant" and message.content]
    answer: Any = texts[-1] if texts else ""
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
        usage=trace.usage or _reported_usage(output[key] if key else output),
    )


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


def _reported_usage(entries: Any) -> list[Usage]:
    replies = [entry for entry in as_list(entries) if entry.get("usage") and isinstance(entry.get("model"), str)]
    return _by_model([usage_of(reply["model"], reply["usage"]) for reply in replies])


def _by_model(usage: list[Usage]) -> list[Usage]:
    groups = defaultdict(list)
    for item in usage:
        groups[item.model].append(item)
    return [
        Usage(
            "agent",
            model,
            sum(item.input_tokens for item in group),
            sum(item.output_tokens for item in group),
            None if any(item.cost is None for item in group) else sum(item.cost or 0 for item in group),
        )
        for model, group in groups.items()
    ]
