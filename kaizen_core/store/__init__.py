"""Every run's records, as journals and immutable Parquet under `.kaizen/`. `docs/traces.md` describes the format."""

from .journal import Journal
from .store import Store

__all__ = ["Journal", "Store"]
