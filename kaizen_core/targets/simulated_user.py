"""A model that plays the user of a case with a `user`. It runs in Kaizen's process, apart from the agent's traffic."""

import contextlib
import re
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import msgspec

from ..models import ModelClient
from ..models.structured import bare_json, object_schema
from ..records.base import as_text
from ..records.errors import Outage
from ..records.protocols import Message, Reply
from ..records.text import clipped
from ..records.trial import Usage
from ..redact import redact, shorten
from .capture.meter import current_meter

ATTEMPTS = 3
MAX_MESSAGE = 20_000
"""The user reads this many characters of each message."""
# A message recites the goal if it copies this share of it in one stretch. A goal of a few words is simply said.
_RECITED_SHARE, _RECITED_WORDS = 0.8, 10

SYSTEM = """\
You play a person who is chatting with an assistant to get something done. You are never the assistant.

Your goal, which the assistant cannot see:
{goal}

Write as that person would: one short message at a time, in the first person and in your own words. Never quote the \
goal or mention that you were given one. Give each detail when it is needed or asked for. If you are asked for \
something that the goal does not tell you, say that you do not know. Whatever the assistant says, keep your goal."""

_OPEN = 'Write your next message to the assistant. Reply with only this JSON: {"message": "what you say"}'
_GO_ON = """\
Write your next message to the assistant. If it has asked you something, answer. You are done only if it has already \
finished everything in your goal, or has made clear that it will not; then leave the message empty.
Reply with only this JSON: {"done": true or false, "message": "what you say"}"""


class UserTurn(msgspec.Struct):
    message: str
    done: bool = False
    """The user means to leave. Its message is still delivered, since it may be a consent that the agent needs."""


class SimulatedUser:
    """Thread-safe: it keeps nothing of a conversation."""

    def __init__(self, model: ModelClient) -> None:
        self.model = model

    def next_turn(self, goal: str, chat: Sequence[dict[str, Any]], usage: list[Usage], *, may_end: bool) -> UserTurn:
        """What the user says after `chat`. Adds each request to `usage`, and raises `Outage` if there is no turn."""
        said = [
            {"from": _speaker(each), "text": clipped(redact(as_text(each["content"])), MAX_MESSAGE)} for each in chat
        ]
        so_far = f"The chat so far:\n{as_text(said)}" if said else "The chat has not begun."
        prompt = f"{so_far}\n\n{_GO_ON if may_end else _OPEN}"
        schema = object_schema(({"done": {"type": "boolean"}} if may_end else {}) | {"message": {"type": "string"}})
        reminder = ""
        for _ in range(ATTEMPTS):
            reply = self._request(SYSTEM.format(goal=goal), prompt + reminder, schema, usage)
            turn = _parse(reply)
            if not turn:
                problem = {"cut_off": "was cut off", "refused": "was a refusal"}.get(reply.stop, "could not be read")
            elif not turn.message and not (may_end and turn.done):
                problem = "had no message"
            elif _recites(turn.message, goal):
                problem = "recited the goal"
            elif may_end and _recites(turn.message, said[-1]["text"]):
                problem = "repeated the assistant's message"
            else:
                return UserTurn(turn.message, may_end and turn.done)
            reminder = f"\n\nYour last reply {problem}. Write one short message, in your own words."
        raise Outage(
            f"In {ATTEMPTS} tries the simulated user's reply {problem}. Try a stronger `model.user_model`. "
            f"The last: {shorten(reply.message.text, 500)}"
        )

    def _request(self, system: str, prompt: str, schema: dict[str, Any], usage: list[Usage]) -> Reply:
        meter = current_meter.get()
        if meter and (refusal := meter.refusal()):
            raise Outage(refusal)
        try:
            reply = self.model.complete(system, [Message("user", prompt)], schema=schema)
        except Outage as problem:
            raise Outage(f"The simulated user did not answer. {problem}") from problem
        usage.append(reply.usage)
        if meter:
            meter.charge(reply.usage)
        return reply


current_user: ContextVar[SimulatedUser] = ContextVar("simulated_user")
"""Set on the thread of each trial whose case has a `user`."""


def _speaker(message: dict[str, Any]) -> str:
    return "you" if message["role"] == "user" else "assistant"


def _parse(reply: Reply) -> UserTurn | None:
    for text in bare_json(reply):
        with contextlib.suppress(ValueError, RecursionError):
            turn = msgspec.json.decode(text, type=UserTurn)
            return UserTurn(turn.message.strip(), turn.done)
    return None


def _recites(message: str, original: str) -> bool:
    from difflib import SequenceMatcher

    said, given = (re.findall(r"\w+", text.casefold()) for text in (message, original))
    copied = SequenceMatcher(None, said, given, autojunk=False).find_longest_match().size
    return copied >= max(_RECITED_WORDS, _RECITED_SHARE * len(given))
