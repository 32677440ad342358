"""The tool-calling loop, with limits on turns, time and cost."""

import time
from collections.abc import Callable, Sequence
from typing import Literal

from ..records.base import Record
from ..records.errors import Outage
from ..records.protocols import Message, Model, Reply, Tool, ToolUse
from ..records.trial import Usage
from .failures import MalformedReply
from .request import reply_before

Ending = Literal["end", "done", "max_turns", "deadline", "max_cost", "cut_off", "refused", "outage"]

TURN_RETRIES = 2
"""How many replies in a row may be cut off or malformed before the loop ends."""
# In place of such a reply, whose calls may be half written. Some servers need the roles to alternate.
_TRY_AGAIN = (
    Message("assistant", "(This reply was lost.)"),
    Message(
        "user",
        "Your last reply was cut off or held a malformed tool call, so none of it was run. "
        "Go on with a shorter reply, in smaller steps, and with valid JSON arguments.",
    ),
)


class Interrupted(Outage):
    """An outage after some requests were already paid for."""

    def __init__(self, message: str, usage: list[Usage]) -> None:
        super().__init__(message)
        self.usage = usage


class Conversation(Record, frozen=True):
    messages: list[Message]
    """From the prompt on. Each assistant message is one loop. Replies that were retried are left out."""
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
    extra_time: Callable[[], float] = lambda: 0,
    max_cost: float | None = None,
    on_reply: Callable[[Reply], None] | None = None,
    done: Callable[[], bool] | None = None,
) -> Conversation:
    """Send the prompt, run the tool calls in the reply, and repeat until the model stops or a limit is reached.

    `execute` gets only calls of the given tools with a map of arguments, and returns the result and whether it is an
    error. `deadline` is a `time.monotonic()` value; it interrupts a request but not `execute`. `done` is checked after
    each turn's calls. A bad key or model raises `KaizenError`; an outage is returned, with the usage so far.
    `extra_time` gives the seconds by which the deadline has been put off.
    """
    messages = [Message("user", prompt)]
    sent = list(messages)
    usage: list[Usage] = []
    names = [tool.name for tool in tools]
    retries = 0
    for _ in range(max_turns):
        if max_cost is not None and sum(spent.cost or 0 for spent in usage) >= max_cost:
            return Conversation(messages, usage, "max_cost")
        try:
            if not (
                reply := reply_before(deadline + extra_time(), lambda: model.complete(system, list(sent), tools=tools))
            ):
                return Conversation(messages, usage, "deadline")
        except MalformedReply:
            reply = None
        except Outage as problem:
            return Conversation(messages, usage, "outage", str(problem))
        else:
            usage.append(reply.usage)
            if on_reply:
                on_reply(reply)
        if reply is None or reply.stop == "cut_off":
            if retries == TURN_RETRIES:
                return Conversation(messages, usage, "cut_off")
            retries += 1
            sent.extend(_TRY_AGAIN)
            continue
        retries, first_new = 0, len(messages)
        messages.append(reply.message)
        if reply.stop == "refused" or not reply.message.calls:
            return Conversation(messages, usage, "refused" if reply.stop == "refused" else "end")
        for call in reply.message.calls:
            if time.monotonic() >= deadline + extra_time():
                return Conversation(messages, usage, "deadline")
            error = _call_error(call, names)
            text, is_error = (error, True) if error else execute(call)
            messages.append(Message("tool", text, call_id=call.id, is_error=is_error))
        sent.extend(messages[first_new:])
        if done and done():
            return Conversation(messages, usage, "done")
    return Conversation(messages, usage, "max_turns")


def _call_error(call: ToolUse, names: list[str]) -> str | None:
    if call.name not in names:
        return f"There is no tool {call.name!r}. The tools are: {', '.join(names)}."
    if not isinstance(call.arguments, dict):
        return "The arguments must be one JSON object."
    return None
