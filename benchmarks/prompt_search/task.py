"""What every search in the benchmark is given."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Lines = tuple[str, ...]


class Task(Protocol):
    size: int
    """Cases are numbered from 0 up to this."""
    deterministic: bool
    original: Lines

    def run(self, prompt: Lines, case: int) -> str | None:
        """One trial. Returns the cause that its feedback suggests, or None for a pass."""

    def propose(self, prompt: Lines, failures: Sequence[int]) -> Lines:
        """One call of the proposer, which edits the prompt for up to three of the failures."""

    def truth(self, prompt: Lines) -> float:
        """The pass rate on cases that no search has. Only the benchmark calls it."""


class Standing(NamedTuple):
    """What a search holds when a budget has run out."""

    prompt: Lines
    proposals: int
