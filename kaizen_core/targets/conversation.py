"""Runs a case against an agent: one call, or the turns of a scripted conversation."""

import time
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from ..records.base import as_text, replace
from ..records.suite import Case
from ..records.trial import Trace
from .answers import decode_answer as decode_answer
from .answers import read_answer
from .replies import text_of

Arguments = list[Any] | dict[str, Any]
CallAgent = Callable[[Arguments, float], Trace]
"""Calls the agent once, with positional or named arguments, and a timeout in seconds."""


def run_conversation(case: Case, timeout: float, ask: CallAgent, *, stateful: bool = False) -> Trace:
    """Call the agent once for each turn, and merge the traces. `timeout` covers all the turns.

    A `stateful` agent gets only the new turn's text, unless the case has `messages`. Others get the whole history.
    """
    if not case.turns:
        return read_answer(ask(arguments_of(case), timeout), case)
    deadline = time.monotonic() + timeout
    history = list(case.messages or [])
    turns: list[Trace] = []
    calls = []
    loops = 0
    for turn in case.turns:
        history.append({"role": "user", "content": turn.input})
        turn_input = turn.input if stateful and case.messages is None else list(history)
        trace = read_answer(ask([turn_input], max(deadline - time.monotonic(), 0.001)), case)
        turns.append(trace)
        calls += [replace(call, loop=call.loop + loops) for call in trace.tool_calls or []]
        loops += max((call.loop for call in trace.tool_calls or []), default=0) + 1
        if trace.fault or trace.error:
            break
        history += _new_messages(trace, turn.input)
    return replace(
        turns[-1],
        seconds=sum(trace.seconds for trace in turns),
        log="".join(trace.log for trace in turns),
        tool_calls=None if any(trace.tool_calls is None for trace in turns) else calls,
        messages=history,
        usage=[usage for trace in turns for usage in trace.usage],
        turns=[replace(trace, log="", messages=[], usage=[], transcript=[]) for trace in turns],
    )


def as_payload(arguments: Arguments) -> Any:
    """Return the JSON value to send to an agent: a single argument by itself, otherwise the list or map."""
    return arguments[0] if isinstance(arguments, list) and len(arguments) == 1 else arguments


def _new_messages(trace: Trace, question: Any) -> list[Any]:
    """What a turn adds to the history: the agent's own messages since the question, or else its answer."""
    asked = (at for at, message in enumerate(trace.transcript, 1) if _is_question(message, question))
    start = max(asked, default=0)
    return trace.transcript[start:] or [{"role": "assistant", "content": as_text(trace.output)}]


def _is_question(message: Any, question: Any) -> bool:
    """Whether the user wrote this message. Anthropic's format gives tools' results the user's role too."""
    if not isinstance(message, dict) or (message.get("role") or message.get("type")) not in ("user", "human"):
        return False
    content = message.get("content", message.get("parts"))
    return content == question or bool(text_of(content))


def arguments_of(case: Case) -> Arguments:
    if case.messages is not None:
        if case.input is UNSET:
            return [case.messages]
        return [[*case.messages, {"role": "user", "content": case.input}]]
    if case.input is not UNSET:
        return [case.input]
    return case.args or []
