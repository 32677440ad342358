"""What `kaizen harvest` read and wrote."""

from pathlib import Path

from .base import Record


class Harvest(Record, frozen=True):
    path: Path
    cases: list[str]
    """The drafts' ids, in the file's order."""
    failed: int
    """Drafts from a conversation that failed."""
    skipped: int
    """Drafts that wait for a person to say what is right: the failed ones, and any with nothing to check."""
    conversations: int
    duplicates: int
    over_limit: int
    """Distinct questions that were not written."""
    without_question: int
    """Traces and records in which the user says nothing, as when content was not captured."""
    unreadable: int
    first_unreadable: list[str]
    """The places of the first few."""
