"""Runs a case against an agent: one call, or a conversation with a scripted or a simulated user."""

import re
import time
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from ..records.base import as_text, replace
from ..records.errors import Outage
from ..records.protocols import Target
from ..records.suite import Case, User
from ..records.trial import Trace, Usage
from .answers import read_answer
from .capture.observe import by_model
from .capture.transcripts import with_roles
from .replies import text_of
from .simulated_user import current_user

Arguments = list[Any] | dict[str, Any]
CallAgent = Callable[[Arguments, float], Trace]
"""Calls the agent once, with positional or named arguments, and a timeout in seconds."""

_QUESTION_MARK = re.compile("[?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}]")


def run_conversation(case: Case, timeout: float, ask: CallAgent, *, stateful: bool = False) -> Trace:
    """Call the agent once for each turn, and merge the traces. `timeout` covers the agent's part of all the turns.

    A `stateful` agent gets only the new turn's text, unless the case has `messages`. Others get the whole history.
    """
    if not (case.turns or case.user):
        return read_answer(ask(arguments_of(case), timeout), case)
    conversation = _Conversation(case, timeout, ask, sends_history=not stateful or case.messages is not None)
    if case.user:
        return _with_simulated_user(conversation, case.user)
    for turn in case.turns:
        if not conversation.say(turn.input):
            break
    return conversation.trace()


def run_turn_by_turn(target: Target, case: Case, timeout: float) -> Trace:
    """A simulated user's conversation with a custom target, which gets each turn as a case with `messages`."""

    def ask(arguments: Arguments, seconds: float) -> Trace:
        return target.run(replace(case, user=None, messages=as_payload(arguments)), seconds)

    return run_conversation(case, timeout, ask)


class _Conversation:
    def __init__(self, case: Case, timeout: float, ask: CallAgent, *, sends_history: bool) -> None:
        self.case = case
        self.turns: list[Trace] = []
        self._history = list(case.messages or [])
        self._seconds_left, self._ask, self._sends_history = timeout, ask, sends_history

    def say(self, message: Any) -> bool:
        """Give the agent one turn. Returns whether it answered."""
        self._history.append({"role": "user", "content": message})
        started = time.monotonic()
        trace = self._ask([list(self._history) if self._sends_history else message], max(self._seconds_left, 0.001))
        self._seconds_left -= time.monotonic() - started
        if self.case.user:
            # The message is the case's input, so that an answer which repeats it is recognised.
            trace = replace(read_answer(trace, replace(self.case, input=message)), user_message=message)
        else:
            trace = read_answer(trace, self.case)
        self.turns.append(trace)
        if trace.fault or trace.error:
            return False
        self._history += _new_messages(trace, message)
        return True

    def trace(self) -> Trace:
        turns, calls, loops = self.turns, [], 0
        for trace in turns:
            calls += [replace(call, loop=call.loop + loops) for call in trace.tool_calls or []]
            loops += max((call.loop for call in trace.tool_calls or []), default=0) + 1
        return replace(
            turns[-1] if turns else Trace(),
            user_message=None,
            seconds=sum(trace.seconds for trace in turns),
            log="".join(trace.log for trace in turns),
            tool_calls=None if any(trace.tool_calls is None for trace in turns) else calls,
            messages=with_roles(self._history),
            usage=[usage for trace in turns for usage in trace.usage],
            turns=[replace(trace, log="", messages=[], usage=[], transcript=[]) for trace in turns],
        )


def _with_simulated_user(conversation: _Conversation, user: User) -> Trace:
    """Run the conversation. The output lists all the replies, since a case cannot know which will hold the answer."""
    chat = _as_the_user_saw(conversation.case.messages or [])
    usage: list[Usage] = []
    error = None
    for number in range(user.max_turns):
        try:
            turn = current_user.get().next_turn(user.goal, chat, usage, may_end=number > 0)
        except Outage as problem:
            error = str(problem)
            break
        if not turn.message or not conversation.say(turn.message):
            break
        reply = conversation.turns[-1].output
        # The user decided to leave before this reply, which may ask for something that the goal needs.
        if turn.done and not _QUESTION_MARK.search(as_text(reply)):
            break
        chat += [{"role": "user", "content": turn.message}, {"role": "assistant", "content": reply}]
    trace = conversation.trace()
    replies = [each.output for each in trace.turns]
    return replace(trace, output=replies, error=trace.error or error, usage=trace.usage + by_model(usage))


def _as_the_user_saw(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Without the system prompt, tool calls and their results."""
    roles = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant"}
    chat = ((roles.get(each.get("role") or each["type"]), text_of(each.get("content"))) for each in messages)
    return [{"role": role, "content": text} for role, text in chat if role and text]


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
