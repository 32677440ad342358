"""A report as a comment on a pull request."""

from ..records.base import replace
from ..records.report import Report
from .disclosure import Disclosure
from .markdown import escape, markdown_within
from .pull_request import MAX_BODY


def comment_body(report: Report, disclosure: Disclosure, footer: str) -> str:
    """The report in Markdown, within GitHub's size limit."""
    blocks = [disclosure.block(block) for block in report.blocks]
    report = replace(report, summary=disclosure.text(report.summary), blocks=blocks)
    ending = f"\n<sub>{escape(footer)}</sub>\n"
    return markdown_within(report, MAX_BODY - len(ending.encode())) + ending
