"""Reports as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from ..records.report import Block, Code, Grid, Heading, Report, Text
from ..records.text import fenced
from ..redact import printable

_MARKUP = re.compile(r"[\\`*_\[\]|~$]|^[-+=]|(?<=^\d)[.)](?= )")
# GitHub links mentions, issue numbers and addresses even when they are escaped; a zero-width space stops it.
_LINKED = re.compile(r"[@#]|\bGH(?=-\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)


def markdown(report: Report) -> str:
    return f"**{escape(report.summary)}**\n\n{render(report.blocks)}"


def render(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def escape(text: str) -> str:
    """Escape text to one line that renders literally: no markup, mention, link or closing keyword."""
    text = " ".join(printable(text).split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _LINKED.sub("\\g<0>\u200b", _MARKUP.sub(r"\\\g<0>", text))


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {escape(text)}"
        case Text(text):
            return escape(text)
        case Grid(header, rows):
            lines = [map(escape, header), ["---"] * len(header), *(map(escape, row) for row in rows)]
            return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        case Code(text, language):
            return fenced(printable(text).rstrip(), language)
