"""The one report model. Every text in it is plain: renderers escape it, so an agent's words never act as markup."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from ..records.base import Record
from ..redact import redact, redacted

# Control codes, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


class Heading(Record, frozen=True):
    text: str


class Text(Record, frozen=True):
    text: str
    quiet: bool = False


class Grid(Record, frozen=True):
    header: list[str]
    rows: list[list[str]]


class Code(Record, frozen=True):
    text: str
    language: str = ""


Block = Heading | Text | Grid | Code


class Report(Record, frozen=True):
    summary: str
    """One sentence that someone with no statistics can act on."""
    blocks: list[Block] = []
    data: dict[str, Any] = {}
    """What `--json` prints beside the summary."""
    exit_code: int = 0
    neutral: bool = False
    """The summary is neither good news nor bad."""


def as_json(report: Report) -> str:
    return msgspec.json.encode(redacted({"summary": report.summary, **report.data})).decode()


def printable(text: str) -> str:
    """Without secrets, and with control codes spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], redact(text).replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    """On one line."""
    text = " ".join(redact(text)[: limit * 4].split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(names: Sequence[str], limit: int = 8) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def p_value(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1g}"
