"""Shapes of text that prompts and reports share. Redact first: half a secret is no longer recognised."""

import re


def clipped(text: str, limit: int) -> str:
    """Its first `limit` characters, and a line that says how many are left out."""
    more = len(text) - limit
    return f"{text[:limit]}\n[{more:,} more characters are not shown]" if more > 0 else text


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
