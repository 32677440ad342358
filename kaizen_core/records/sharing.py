"""What an exchange of history did."""

from .base import Record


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
