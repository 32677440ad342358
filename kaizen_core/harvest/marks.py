"""The user's own signs that a conversation failed."""

from collections.abc import Sequence
from typing import Any

from ..checks.values import lookup
from ..records.base import as_text, decoded
from ..records.errors import KaizenError
from ..records.text import listed


class Marks:
    def __init__(self, texts: Sequence[str]) -> None:
        """Each text is `KEY=VALUE`."""
        self._marks = list(map(_parse, texts))
        self._unseen = {key for key, _ in self._marks}

    def failure(self, fields: dict[str, Any]) -> str | None:
        """The first mark that the record has."""
        found = None
        for key, mark in self._marks:
            if isinstance(value := lookup(fields, key), str | int | float):
                self._unseen.discard(key)
                if as_text(value).lower() == mark.lower() or value == decoded(mark):
                    found = found or f"{key} is {mark}"
        return found

    def check_all_seen(self) -> None:
        """With a mistyped key, bad answers would be drafted as the expected ones."""
        if self._unseen:
            raise KaizenError(
                f"--failed names {listed(sorted(self._unseen))}, which no record has. Nothing was written."
            )


def _parse(text: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not key or not value:
        raise KaizenError(f"--failed takes KEY=VALUE, such as feedback.stars=1, and not {text!r}.")
    return key, value
