"""A store's side of an exchange: the pieces of one suite."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from .. import upkeep
from ..catalog import read_catalog, select_records
from ..layout import Layout
from ..run_lists import add_to_list, read_list
from ..schema import literal
from . import pieces
from .pieces import Holdings, Piece


class Local:
    def __init__(self, layout: Layout, config: str) -> None:
        self._layout, self._config = layout, config

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[tuple[str, Holdings]]:
        """A query for the suite's records, which can be run until the block ends, and the pieces in them."""
        with self._layout.reading():
            current = read_catalog(self._layout).current
            # Format 1 did not record the suite file, so its runs are every suite's.
            records = f"FROM ({select_records(current)}) WHERE config IS NULL OR config = {literal(self._config)}"
            open_journals = [holding.file.journal for holding in current if holding.file.is_journal]
            yield records, pieces.holdings(records, open_journals)

    def lacking(self, offered: Collection[Piece]) -> list[Piece]:
        """Those that are not here, and were not pruned here. Journals that have ended are sealed first."""
        with self._layout.writing():
            upkeep.tidy(self._layout)
            return self._compare(offered)[0]

    def add(self, sources: Mapping[Piece, Path], shared_name: str, name: str) -> set[str]:
        """Store the pieces that are still lacking, all or none. Returns the ids of their runs."""
        if not sources:
            return set()
        with self._layout.writing():
            new, known_runs = self._compare(sources)  # Again, since another process may have added or pruned them.
            run_ids = {run_id for run_id, _ in new}
            if new:
                records = pieces.renamed(pieces.from_files({piece: sources[piece] for piece in new}), shared_name, name)
                add_to_list(self._layout, "received", run_ids - known_runs)
                upkeep.add_records(self._layout, records, pieces.journals_in(records))
                upkeep.tidy(self._layout)
        return run_ids

    def _compare(self, offered: Collection[Piece]) -> tuple[list[Piece], set[str]]:
        """The pieces that are lacking, and the runs that are here."""
        here = set(pieces.pieces_of(select_records(read_catalog(self._layout).current))) if offered else set()
        pruned = read_list(self._layout, "pruned")
        lacking = [piece for piece in offered if piece not in here and piece[0] not in pruned]
        return lacking, {run_id for run_id, _ in here}
