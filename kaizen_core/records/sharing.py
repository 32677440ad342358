"""Whose history is exchanged, and what an exchange did."""

from .base import Record


class Identity(Record, frozen=True):
    """What tells a project from another of the same name, as far as one copy of it knows."""

    origin: str | None = None
    """The host and path of git's `origin`, without credentials."""
    first_commits: list[str] = []
    """Those with no parent. A shallow clone knows none."""
    folder: str | None = None
    """The suite's folder in the repository. None outside one."""
    cases: list[str] = []
    """A sample of its cases' hashes."""


class SyncResult(Record, frozen=True):
    place: str
    """The suite's own folder in the place, without any credentials."""
    sent: int = 0
    """Runs, counting those of which only later records were new."""
    received: int = 0
    labels_sent: int = 0
    labels_received: int = 0
    unfinished: int = 0
    """Runs that stay on this machine until they end."""
    warnings: list[str] = []
