"""Errors that stop a command. What goes wrong in one trial is data, in its `Trace`, and is never raised."""

from collections.abc import Iterable


class KaizenError(Exception):
    """A usage, suite or set-up error. The message names the cause and what to do next. Exit 2."""


class Outage(KaizenError):
    """A service or the machine failed, so a retry may work. Exit 3."""


class OverBudget(KaizenError):
    """The spending cap was reached, so trying again would not help. Exit 3."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else the first few of them."""
    import difflib

    known = list(known)
    if close := difflib.get_close_matches(word.lower(), known, n=1) or difflib.get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Known: {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}." if known else "There are none."
