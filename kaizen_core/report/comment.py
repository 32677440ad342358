"""A report as a comment on a pull request, which more people can read than can read the suite."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..records.base import replace
from ..records.report import Block, Code, Grid, Report
from ..records.suite import Case
from ..redact import redact
from .markdown import escape, markdown_within
from .pull_request import MAX_BODY

_SHORTEST_INPUT = 12
"""Shorter text, such as `yes`, would blank the report's own words."""


def comment_body(report: Report, cases: Sequence[Case], footer: str) -> str:
    """The report in Markdown, within GitHub's size limit, and without any case's input that an error quotes."""
    labels = {label for case in cases for label in (case.id, *case.tags)}
    texts = {" ".join(redact(text).split()) for case in cases for text in _texts(msgspec.to_builtins(case.given))}
    inputs = sorted((text for text in texts - labels if len(text) >= _SHORTEST_INPUT), key=len, reverse=True)
    blocks = [_block_without(block, inputs) for block in report.blocks]
    report = replace(report, summary=_without(report.summary, inputs), blocks=blocks)
    ending = f"\n<sub>{escape(footer)}</sub>\n"
    return markdown_within(report, MAX_BODY - len(ending.encode())) + ending


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _block_without(block: Block, inputs: list[str]) -> Block:
    if isinstance(block, Grid):
        return replace(block, rows=[[_without(cell, inputs) for cell in row] for row in block.rows])
    text = block.text if isinstance(block, Code) else " ".join(block.text.split())
    return replace(block, text=_without(text, inputs))


def _without(text: str, inputs: list[str]) -> str:
    """Replace each input, whether it is quoted whole or cut short with an ellipsis."""
    text = redact(text)
    for given in inputs:
        opening = given[:_SHORTEST_INPUT]
        at = text.find(opening)
        while at >= 0:
            quoted = given if text.startswith(given, at) else text[at:].partition("…")[0]
            if given.startswith(quoted):
                text = f"{text[:at]}[input]{text[at + len(quoted) :]}"
            at = text.find(opening, at + 1)
    return text
