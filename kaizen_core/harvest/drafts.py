"""Writes a question as a draft case. A failed conversation's answer and calls become comments, never checks."""

import re
from typing import Any, NamedTuple

from ..checks.text import normal
from ..records.base import as_text
from ..records.text import count
from ..redact import MARK, printable, redact, redacted, shorten
from ..suite.yamlwriter import write_yaml
from ..targets.capture.transcripts import ParsedCall
from .conversation import Conversation
from .spool import Question

HEADER = """\
# Drafts from `kaizen harvest`. Read each before you rely on it: a recorded answer may be wrong.
# Secrets are removed, but personal data is not.
"""
SAME_ANSWER = "The answer agrees in substance with the expected output."
GOOD_ANSWER = "The answer does all that the user asked, and reports no error."
_MAX_PARAMETER = 60
_MAX_COMMENT = 300


class Draft(NamedTuple):
    id: str
    text: str
    """An item of a YAML list."""
    has_failed: bool
    is_skipped: bool


def draft(question: Question) -> Draft:
    conversation = question.conversation
    turns, answer = conversation.turns, redact(conversation.turns[-1].answer).strip()
    case: dict[str, Any] = {
        "id": _case_id(turns[0].question, question.key),
        "description": _one_line(_description(question)),
        "tags": ["harvested", "failed"] if conversation.failure else ["harvested"],
    }
    if conversation.history:
        case["messages"] = [{"role": role, "content": redact(text)} for role, text in conversation.history]
    if len(turns) == 1:
        case["input"] = redact(turns[0].question)
    else:
        case["turns"] = [{"input": redact(turn.question)} for turn in turns]

    rules = _rules(conversation)
    if not (todo := _todo(conversation, is_checkable=bool(rules or answer))):
        case["expect"] = ({"tools": rules} if rules else {}) | ({"judge": SAME_ANSWER} if answer else {})
        case |= {"expected_output": answer} if answer else {}
        goodbye = f"  # The user then said: {_one_line(conversation.goodbye)}\n" if conversation.goodbye else ""
        return Draft(case["id"], write_yaml([case]) + goodbye, has_failed=False, is_skipped=False)

    # A suite refuses a case with no check, even a skipped one. `expect` comes last, so that the rules fall under it.
    text = write_yaml([case | {"skip": True, "expect": {"judge": GOOD_ANSWER}}])
    if rules:
        text += "".join(f"    # {line}\n" for line in write_yaml({"tools": rules}).splitlines())
    notes = [f"It answered: {answer}"] if answer else []
    text += "".join(f"  # {_one_line(note)}\n" for note in [*notes, f"{todo}, then remove `skip`."])
    return Draft(case["id"], text, bool(conversation.failure), is_skipped=True)


def _todo(conversation: Conversation, *, is_checkable: bool) -> str | None:
    """What a person must do before the case can run."""
    if conversation.has_media:
        return "The user also sent an image or a file. Add it, say what is right"
    if conversation.failure:
        return "This one failed. Say under `expect` what is right"
    if any(MARK in redact(text) for turn in conversation.turns for text in (turn.question, turn.answer)):
        return "A secret was removed, which the agent may have needed or leaked. Say under `expect` what is right"
    return None if is_checkable else "No answer was recorded. Say under `expect` what is right"


def _description(question: Question) -> str:
    conversation = question.conversation
    seen = f"Seen {count(question.seen, 'time')}"
    if not conversation.failure:
        return f"{seen}, as in {conversation.source}."
    failure = conversation.failure.partition("Traceback (most recent")[0]
    return f"{seen}, {question.failures:,} failed, as in {conversation.source}: {failure}"


def _rules(conversation: Conversation) -> list[dict[str, Any]]:
    """A rule for each distinct call. A repeated call may have been a retry, which need not happen again."""
    said = [text for _, text in conversation.history] + [turn.question for turn in conversation.turns]
    text = redact("\n".join(said))
    rules = (_rule(call, text) for turn in conversation.turns for call in turn.calls if call.name)
    return list({as_text(rule): rule for rule in rules}.values())


def _rule(call: ParsedCall, said: str) -> dict[str, Any]:
    """It checks the arguments that come from the user's words. Others, such as a search's query, may rightly vary."""
    arguments = redacted(call.arguments) if isinstance(call.arguments, dict) else {}
    params = {name: {"equals": value} for name, value in arguments.items() if _is_quoted(value, said)}
    return {"tool": redact(call.name)} | ({"params": params} if params else {})


def _is_quoted(value: Any, said: str) -> bool:
    text = as_text(value)
    if type(value) not in (str, int, float) or not 0 < len(text.strip()) <= _MAX_PARAMETER or MARK in text:
        return False
    return len(text.split()) <= 3 and text in said and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", said))


def _case_id(question: str, key: str) -> str:
    words = re.findall(r"[^\W_]{1,20}", normal(redact(question))[:200].casefold())
    return "-".join([*words[:5], key[:10]])


def _one_line(text: str) -> str:
    return printable(shorten(text, _MAX_COMMENT))
