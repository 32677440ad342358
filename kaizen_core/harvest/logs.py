"""Reads a chat log's record: a whole transcript, or one request to a model with its reply."""

from typing import Any

from ..records.base import as_list, as_text, decoded
from ..targets.capture.other_apis import chat_history
from ..targets.capture.streams import whole_reply
from ..targets.capture.transcripts import ParsedMessage
from .conversation import BAD_ENDINGS, Conversation, Turn, has_media, last_request, parse_messages
from .marks import Marks

_FLAGS = ("success", "ok", "passed", "correct", "resolved", "thumbs_up")
_GRADES = ("status", "status_code", "outcome", "feedback", "rating", "label", "score", "thumbs")
_ERRORS = ("error", "exception", "error_message", "is_error", "thumbs_down")
_BAD_WORDS = {
    *("error", "failed", "fail", "failure", "incomplete", "timeout", "false"),
    *("bad", "negative", "incorrect", "down", "thumbs_down", "dislike", "👎"),
}


def read_log(record: Any, source: str, failed: Marks) -> Conversation | None:
    """None if the user said nothing. Raises `UnreadableTranscript`, or one of `MALFORMED`."""
    record = {"messages": record} if isinstance(record, list) else record
    request = decoded(record.get("request", record))
    request = decoded(request.get("body", request))
    response = decoded(record.get("response", record.get("output")))
    given = decoded(request["messages"]) if isinstance(request.get("messages"), str) else chat_history(request)
    messages = parse_messages(given)
    failure = failed.failure(record) or _failure(record) or _failure(response) or _message_failure(given)
    if "request" in record or response is not None:
        found = last_request(messages, source)
        if found:
            start = max(at for at, message in enumerate(messages) if message.role == "user")
            found.turns[0].add([*messages[start:], *_reply(response, has_failed=bool(failure))])
    else:
        found = _transcript(messages, source, has_failed=bool(failure))
    if found:
        found.failure = failure
        found.has_media = has_media(request.get("contents", given))
    return found


def _transcript(messages: list[ParsedMessage], source: str, *, has_failed: bool) -> Conversation | None:
    turns: list[Turn] = []
    was_user = False
    for message in messages:
        if message.role == "user" and was_user:
            turns[-1].question += f"\n\n{message.content}"
        elif message.role == "user":
            turns.append(Turn(message.content))
        elif turns:
            turns[-1].add([message])
        was_user = message.role == "user"
    # A last message that has no reply is a goodbye, unless it is what the agent failed on.
    goodbye = turns.pop().question if len(turns) > 1 and was_user and not has_failed else ""
    return Conversation(source, [], turns, goodbye=goodbye) if any(turn.question.strip() for turn in turns) else None


def _reply(response: Any, *, has_failed: bool) -> list[ParsedMessage]:
    if isinstance(response, str | int | float):
        return [ParsedMessage("assistant", as_text(response))]
    if isinstance(response, dict):
        response = decoded(response.get("body", response))
        if not response.keys() & {"choices", "candidates", "role", "object", "output", "message", "type"}:
            return [] if has_failed else [ParsedMessage("assistant", as_text(response))]
    if not response or (isinstance(response, dict) and response.get("error")):
        return []
    is_items = isinstance(response, list) and any("role" in each or "call_id" in each for each in response)
    return parse_messages(response if is_items else whole_reply(as_list(response)))


def _failure(fields: Any) -> str | None:
    """What the fields of a record or of a model's reply say went wrong."""
    if not isinstance(fields, dict):
        return None
    for key, value in fields.items():
        if key in _ERRORS and value and value is not True:
            return as_text(value.get("message", value) if isinstance(value, dict) else value)
        if (key in _ERRORS and value) or _is_bad(key.removeprefix("user_"), value):
            return f"{key} is {as_text(value)}"
    inner = [fields.get("metadata"), decoded(fields.get("body"))]
    inner += [
        each for key in ("feedback", "user_feedback", "choices", "candidates") for each in as_list(fields.get(key))
    ]
    return next(filter(None, map(_failure, inner)), None)


def _is_bad(key: str, value: Any) -> bool:
    if key in ("finish_reason", "stop_reason", "finishReason", "stopReason"):
        return str(value).lower() in BAD_ENDINGS
    if key not in (*_FLAGS, *_GRADES, "reward"):
        return False
    value = decoded(value)
    if isinstance(value, str):
        return value.strip().lower().replace("-", "_").replace(" ", "_") in _BAD_WORDS
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value is False
    return value >= 400 if key.startswith("status") else value < (1 if key == "reward" else 0.5)


def _message_failure(messages: Any) -> str | None:
    for message in (message for message in as_list(messages) if isinstance(message, dict)):
        if message.get("weight") == 0:  # How a fine-tuning file marks a reply that is not to be learnt.
            return "a reply's weight is 0"
        if message.get("role") == "assistant" and (failure := _failure(message)):
            return failure
        for part in (message, *as_list(message.get("content"))):
            if isinstance(part, dict) and (part.get("is_error") is True or part.get("status") == "error"):
                return f"a tool's error: {as_text(part.get('content', ''))}"
    return None
