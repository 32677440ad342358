"""An agent that needs no code: a model, and a file that holds its system prompt."""

import re
import time
from functools import partial
from typing import Any

from ..models import connect
from ..models.failures import MalformedReply, TimedOut
from ..models.request import Request
from ..records.agent import Agent
from ..records.base import as_list, as_text, decoded, replace
from ..records.errors import KaizenError, Outage
from ..records.protocols import Message, Reply, ToolUse, Workspace
from ..records.suite import Case
from ..records.trial import ToolCall, Trace
from .capture.meter import current_meter
from .conversation import Arguments, as_payload, run_conversation
from .reasons import timed_out

# Some servers leave a model's reasoning in its reply. It has no closing tag if it was cut off, and no opening tag if
# the model's chat template wrote that.
_REASONING = re.compile(r"\A(\s*<think>.*?(</think>|\Z)|((?!<think>).)*?^</think>$)\s*", re.DOTALL | re.MULTILINE)
_SYSTEM_ROLES = ("system", "developer")


class ModelAgent:
    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._agent, self._root = agent, workspace.root
        models = workspace.models
        # The suite's own runner keeps its claim to `base_url`.
        models = replace(
            models, runner_model=agent.model, agent_models=[*models.agent_models, *as_list(models.runner_model)]
        )
        self._client = connect("runner", models, workspace.env, workspace.root)

    def run(self, case: Case, timeout: float) -> Trace:
        if case.args is not None or case.given is None:
            raise KaizenError(f"Case {case.id!r} is for a model, so give it `input`, `messages` or `turns`.")
        name = self._agent.system
        try:
            # Read for each trial, since one folder may hold several versions of the agent in turn.
            system = (self._root / name).read_text(encoding="utf-8-sig") if name else ""
        except (OSError, UnicodeError) as problem:
            cause = problem.strerror if isinstance(problem, OSError) else "it is not UTF-8 text"
            return Trace(error=f"Cannot read {name!r}, the file that the agent's `system` names: {cause}.")
        self._client.load()  # Importing the SDK is no part of the trial's time.
        return run_conversation(case, timeout, partial(self._ask, case, system))

    def close(self) -> None:
        self._client.close()

    def _ask(self, case: Case, system: str, arguments: Arguments, timeout: float) -> Trace:
        chat = _as_chat(system, as_payload(arguments))
        try:
            request = _request(chat, self._agent.options)
        except (ValueError, LookupError, TypeError, AttributeError) as problem:
            raise KaizenError(
                f"Case {case.id!r} has a message that cannot be sent to a model ({problem!r}). "
                "Write each in OpenAI's chat format, such as {role: user, content: ...}."
            ) from problem
        meter = current_meter.get()
        if meter and (refusal := meter.refusal()):
            return Trace(error=refusal)
        started = time.monotonic()
        try:
            trace = _trace(chat, self._client.send(request, timeout))
        except TimedOut:
            trace = Trace(fault=f"The agent {timed_out(timeout)}.", messages=chat)
        except MalformedReply as problem:
            trace = Trace(fault=str(problem), messages=chat)
        except Outage as problem:
            trace = Trace(error=str(problem), messages=chat)
        if meter and trace.usage:
            meter.charge(trace.usage[0])
        return replace(trace, seconds=time.monotonic() - started)


def _as_chat(system: str, given: Any) -> list[dict[str, Any]]:
    """The conversation in OpenAI's chat format. Anything but a list of messages is what the user says."""
    is_chat = isinstance(given, list) and any(isinstance(item, dict) and "role" in item for item in given)
    opening = [{"role": "system", "content": system}] if system.strip() else []
    return [*opening, *(given if is_chat else [{"role": "user", "content": as_text(given)}])]


def _request(chat: list[dict[str, Any]], options: dict[str, Any]) -> Request:
    system = "\n\n".join(_message(entry | {"role": "user"}).text for entry in chat if entry["role"] in _SYSTEM_ROLES)
    messages = [_message(entry) for entry in chat if entry["role"] not in _SYSTEM_ROLES]
    # Each API has its own name for the limit.
    body = {name: value for name, value in options.items() if name != "max_tokens"}
    return Request(system, messages, max_tokens=options.get("max_tokens"), options=body)


def _message(entry: dict[str, Any]) -> Message:
    role = entry["role"]
    if role not in ("user", "assistant", "tool"):
        raise ValueError(f"the role {role} is unknown")
    calls = [
        ToolUse(call["id"], call["function"]["name"], decoded(call["function"]["arguments"]))
        for call in entry.get("tool_calls") or []
    ]
    parts = _content_parts(entry.get("content"))
    if other := [part["type"] for part in parts if part["type"] not in ("text", "image_url")]:
        raise ValueError(f"content of the type {other[0]} is not supported")
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    images = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return Message(role, text, calls, entry["tool_call_id"] if role == "tool" else None, images=images)


def _content_parts(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return content
    return [] if content is None else [{"type": "text", "text": as_text(content)}]


def _trace(chat: list[dict[str, Any]], reply: Reply) -> Trace:
    """A reply that was cut off is graded as it stands, since that is what the agent's user would get."""
    text, calls = _REASONING.sub("", reply.message.text), reply.message.calls
    is_empty = reply.stop == "cut_off" and not text.strip() and not calls
    return Trace(
        output=text,
        fault="The reply was cut off before it held an answer. `max_tokens` may be too low." if is_empty else None,
        tool_calls=[ToolCall(call.name, call.arguments, 1) for call in calls],
        messages=[*chat, {"role": "assistant", "content": text}],
        usage=[reply.usage],
    )
