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
from .streams import reply_of
from .transcripts import Said, Unreadable, calls_in, read, read_call

_TRANSCRIPT_KEYS = ("messages", "transcript")
_SIGNS = ('"role"', '"type"', '"tool_calls"')


def observe(trace: Trace, captured: Any = None, given: Any = None) -> Trace:
    """Fill in calls, messages, usage and the tools' hash. `tool_calls` stays None if nothing could be seen.

    `captured` is from `kaizen_capture.end()`, and `given` is what the agent was sent. An output that is a transcript
    becomes its final answer, so that no check passes on the user's own words or on a tool's result.
    """
    output = trace.output
    if isinstance(output, str) and output.startswith(("{", "[")) and any(sign in output for sign in _SIGNS):
        output = decoded(output)
    if isinstance(output, dict | list):
        with contextlib.suppress(Unreadable):
            trace = _from_output(trace, output, given)
    if captured:
        return _from_capture(trace, captured)
    if trace.fault and trace.log.rfind(LOG_PREFIX + PROVIDER_FAILED) > trace.log.rfind(LOG_PREFIX + PROVIDER_RECOVERED):
        why = trace.log.rpartition(LOG_PREFIX)[2].partition("\n")[0]
        return replace(trace, fault=None, error=f"{why}. Then: {trace.fault}")
    return trace


def _from_capture(trace: Trace, captured: dict[str, Any]) -> Trace:
    messages: list[Said] = []
    usage = []
    blind = not captured["exchanges"]
    for exchange in captured["exchanges"]:
        # The calls in a request are history: the case's, or copies of replies that are recorded here anyway.
        messages += [replace(old, given=old.role == "assistant") for old in _history(exchange["said"])]
        try:
            reply = reply_of(exchange["reply"])
            usage.append(usage_of(str(exchange["model"] or reply.get("model")), reply.get("usage")))
            parts = read(reply)
        except Unreadable:
            blind = True
        else:
            made = [call for part in parts for call in part.tool_calls]
            messages.append(Said("assistant", "".join(part.content for part in parts), made))
    calls = None if blind else calls_in(messages)
    if not calls and trace.tool_calls is not None:
        calls = trace.tool_calls
    if captured["reported"] is not None:
        seen = {call.name for call in calls or []}
        reported = [call for call in _listed(captured["reported"]) if call.name not in seen]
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
    key = next((key for key in _TRANSCRIPT_KEYS if key in output), None) if isinstance(output, dict) else None
    if isinstance(output, dict) and not key and "role" not in output and isinstance(output.get("tool_calls"), list):
        return replace(trace, output=_rest(output, "tool_calls") or output, tool_calls=_listed(output["tool_calls"]))
    messages = read(output[key] if key else output)
    own = _after(messages, _history(given))
    calls = calls_in(own)
    # A result with no call means that the calls are written in some form that we do not know.
    if not own or sum(said.role == "tool" for said in own) > len(calls):
        raise Unreadable
    answer: Any = next((said.content for said in reversed(own) if said.role == "assistant" and said.content), "")
    # A lone reply may be the last of many, so it cannot show that no tool was called.
    lone = isinstance(output, dict) and not key
    if key and len(output) > 1:
        answer = _rest(output, key) if "output" in output else {**output, key: answer}
    elif lone and not (answer and "usage" in output):
        answer = trace.output
    return replace(
        trace,
        output=answer,
        tool_calls=calls or (None if lone else []),
        messages=msgspec.to_builtins(messages),
        usage=trace.usage or _stated_usage(output[key] if key else output),
    )


def _rest(output: dict[str, Any], key: str) -> Any:
    rest = {name: value for name, value in output.items() if name != key}
    return rest["output"] if rest.keys() == {"output"} else rest


def _listed(entries: list[Any]) -> list[ToolCall]:
    """Calls that the agent told us of. One with no `loop` gets a loop of its own."""
    calls: list[ToolCall] = []
    for entry in entries:
        call = read_call(entry)
        loop = entry["loop"] if type(entry.get("loop")) is int else calls[-1].loop + 1 if calls else 1
        result = entry.get("result")
        calls.append(ToolCall(call.name, call.arguments, loop, None if result is None else as_text(result)))
    return calls


def _history(given: Any) -> list[Said]:
    """The messages among an agent's arguments, or in its request. Plain text is the user's."""
    if isinstance(given, str):
        return [Said("user", given)]
    with contextlib.suppress(Unreadable):
        return read(given)
    parts = given.values() if isinstance(given, dict) else given if isinstance(given, list) else ()
    return [said for part in parts for said in _history(part)]


def _after(messages: list[Said], history: list[Said]) -> list[Said]:
    """From the first reply after the given history. The agent may have returned all of that, part of it or none."""
    marks = [_mark(said) for said in messages]
    start = 0
    for mark in filter(None, map(_mark, history)):
        with contextlib.suppress(ValueError):
            start = marks.index(mark, start) + 1
    return list(itertools.dropwhile(lambda said: said.role != "assistant", messages[start:]))


def _mark(said: Said) -> Any:
    """The assistant's words are left out, since it may well say the same thing again."""
    return said.content if said.role == "user" else said.tool_calls


def _stated_usage(entries: Any) -> list[Usage]:
    replies = [entry for entry in as_list(entries) if entry.get("usage") and isinstance(entry.get("model"), str)]
    return _by_model([usage_of(reply["model"], reply["usage"]) for reply in replies])


def _by_model(usage: list[Usage]) -> list[Usage]:
    groups = defaultdict(list)
    for spent in usage:
        groups[spent.model].append(spent)
    return [
        Usage(
            "agent",
            model,
            sum(spent.input_tokens for spent in group),
            sum(spent.output_tokens for spent in group),
            None if any(spent.cost is None for spent in group) else sum(spent.cost or 0 for spent in group),
        )
        for model, group in groups.items()
    ]
