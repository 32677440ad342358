"""What someone writing a query needs at hand."""

import re
from pathlib import Path

from ..reader import Reader

VIEWS = (
    "runs",
    "trials",
    "checks",
    "tool_calls",
    "evaluations",
    "fixes",
    "events",
    "coverage",
    "races",
    "optimizations",
)


def examples() -> dict[str, str]:
    """Worked queries, by what they answer."""
    text = Path(__file__).with_name("examples.sql").read_text("utf-8")
    return dict(re.findall(r"^-- (.+)\n([^;]+);", text, re.MULTILINE))


def schema(reader: Reader) -> dict[str, list[tuple[str, str]]]:
    """Each public view's columns, with their types."""
    return {view: [(name, kind) for name, kind, *_ in reader.rows(f"DESCRIBE FROM {view}")] for view in VIEWS}
