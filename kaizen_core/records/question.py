"""Recognises twins: cases that ask the same thing, so that whoever sees one has seen the other."""

from typing import Any

from msgspec import to_builtins

from .base import as_list, as_text
from .suite import Case


def question(case: Case) -> str:
    """The same for two cases if a line that quotes one would answer the other, in whichever form each is written."""
    given = case.user.goal if case.user else None if case.given is case.messages else case.given
    parts = to_builtins([*(case.messages or []), *as_list(given), *case.tests])
    return "\n".join(_letters(as_text(_content(part))) for part in parts)


def _content(part: Any) -> Any:
    return part["content"] if isinstance(part, dict) and part.keys() == {"role", "content"} else part


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold())) or text
