"""Shapes of text that prompts and reports share. Redact first: half a secret is no longer recognised."""

import re
from collections.abc import Sequence


def clipped(text: str, limit: int) -> str:
    """Its first `limit` characters, and a line that says how many are left out."""
    more = len(text) - limit
    return f"{text[:limit]}\n[{more:,} more characters are not shown]" if more > 0 else text


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def listed(names: Sequence[str], limit: int = 8) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def p_value(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1g}"
