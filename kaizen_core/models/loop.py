"""The tool-calling loop, with limits on turns, time and cost."""

import time
from collections.abc import Callable, Sequence
from typing import Literal

from ..records.base import Record
from ..records.errors import Outage
from ..records.protocols import Message, Model, Reply, Tool, ToolUse
from ..records.trial import Usage
from .request import reply_before

Ending = Literal["end", "done", "max_turns", "deadline", "max_cost", "cut_off", "refused", "outage"]


class Conversation(Record, frozen=True):
    messages: list[Message]
    """From the prompt on. Each assistant message is one loop."""
    usage: list[Usage]
    """One for each request."""
    stop: Ending
    """`end` if the model replied without calling a tool, and `done` if the caller's `done` returned True."""
    problem: str = ""
    """The error message, if `stop` is `outage`."""


def run_tool_loop(
    model: Model,
    system: str,
    prompt: str,
    tools: Sequence[Tool],
    execute: Callable[[ToolUse], tuple[str, bool]],
    *,
    max_turns: int,
    deadline: float,
    max_cost: float | None = None,
    on_reply: Callable[[Reply], None] | None = None,
    done: Callable[[], bool] | None = None,
) -> Conversation:
    """Send the prompt, run the tool calls in the reply, and repeat until the model stops or a limit is reached.

    `execute` gets only calls of the given tools with a map of arguments, and returns the result and whether it is an
    error. `deadline` is a `time.monotonic()` value; it interrupts a request but not `execute`. `done` is checked after
    each turn's calls. A bad key or model raises `KaizenError`; an outage is returned, with the usage so far.
    """
    messages = [Message("user", prompt)]
    usage: list[Usage] = []
    names = [tool.name for tool in tools]
    for _ in range(max_turns):
        if max_cost is not None and sum(spent.cost or 0 for spent in usage) >= max_cost:
            return Conversation(messages, usage, "max_cost")
        try:
            reply = reply_before(deadline, lambda: model.complete(system, list(messages), tools=tools))
        except Outage as problem:
            return Conversation(messages, usage, "outage", str(problem))
        if reply is None:
            return Conversation(messages, usage, "deadline")
        messages.append(reply.message)
        usage.append(reply.usage)
        if on_reply:
            on_reply(reply)
        # The calls of a reply that was cut off may be half written, so none is run.
        if reply.stop in ("cut_off", "refused"):
            return Conversation(messages, usage, reply.stop)
        if not reply.message.calls:
            return Conversation(messages, usage, "end")
        for call in reply.message.calls:
            if time.monotonic() >= deadline:
                return Conversation(messages, usage, "deadline")
            if error := _call_error(call, names):
                text, is_error = error, True
            else:
                text, is_error = execute(call)
            messages.append(Message("tool", text, call_id=call.id, is_error=is_error))
        if done and done():
            return Conversation(messages, usage, "done")
    return Conversation(messages, usage, "max_turns")


def _call_error(call: ToolUse, names: list[str]) -> str | None:
    if call.name not in names:
        return f"There is no tool {call.name!r}. The tools are: {', '.join(names)}."
    if not isinstance(call.arguments, dict):
        return "The arguments must be one JSON object."
    return None
