"""The one report model. Every text in it is plain: renderers escape it, so an agent's words never act as markup."""

from typing import Any

from .base import Record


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
