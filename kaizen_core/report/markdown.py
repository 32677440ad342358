"""Reports as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from ..records.report import Block, Code, Grid, Heading, Report, Text
from ..records.text import fenced
from ..redact import printable, shorten

_MAX_SUMMARY = 4000
_MARKUP = re.compile(r"[\\`*_\[\]|~$]|^[-+=]|(?<=^\d)[.)](?= )")
# GitHub links mentions, issue numbers and addresses even when they are escaped; a zero-width space stops it.
_LINKED = re.compile(r"[@#]|\bGH(?=-\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)


def markdown(report: Report) -> str:
    return f"**{escape(report.summary)}**\n\n{render(report.blocks)}"


def markdown_within(report: Report, max_bytes: int) -> str:
    """Whole blocks are left out, the largest first, since a cut inside a fence would make the rest live Markdown."""
    opening = f"**{escape(shorten(report.summary, _MAX_SUMMARY))}**"
    parts = [_block(block) for block in report.blocks]
    sizes = [len(part.encode()) + 2 for part in parts]
    excess = len(opening.encode()) + sum(sizes) + 1 - max_bytes
    if excess > 0:
        note = "(Some parts are too long to show here.)"
        excess += len(note) + 2
        for index in sorted(range(len(parts)), key=lambda index: (sizes[index], index), reverse=True):
            if excess > 0:
                parts[index] = ""
                excess -= sizes[index]
        parts.append(note)
    return "\n\n".join([opening, *filter(None, parts)]) + "\n"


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
