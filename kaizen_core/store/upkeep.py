"""Turning journals into parts, and parts into fewer parts. Call all of this while the layout is `writing`."""

import itertools
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import duckdb
import msgspec

from ..records.errors import Outage
from .engine import ONE_THREAD, ROW_GROUP, check_parts, connect, find_damaged, log
from .journal import is_open, measure
from .layout import File, Layout
from .schema import FORMAT, from_journal, from_parts, literal

PILE = 12
"""This many small parts in a row are left alone."""
FULL = 8 << 20
"""A part of this many bytes is merged only on request, which bounds the work that a run's end can inherit."""


def seal(layout: Layout) -> None:
    """Make a part of each journal that nobody is writing, whether its run ended or died."""
    for file in layout.listing().current:
        if file.is_journal and not is_open(file):
            extent = measure(file.path)
            rows = _write(layout.part(file.first, file.last, 0), from_journal(file.path, extent.longest))
            if rows < extent.lines:
                log.warning("%s is damaged: %d unreadable lines are left out.", file.path, extent.lines - rows)


def compact_pile(layout: Layout) -> None:
    def choose(parts: list[File]) -> list[File]:
        if len(parts) <= PILE:
            return []
        # A part joins a merge only if that doubles it, so a record is rewritten few times in its life.
        sizes = [part.path.stat().st_size for part in parts]
        return next((parts[n:] for n in range(len(parts)) if sizes[n] <= sum(sizes[n + 1 :])), [])

    _merge(layout, choose, largest=FULL)


def compact_all(layout: Layout) -> None:
    _merge(layout, lambda parts: parts if len(parts) > 1 else [])


def remove_runs(layout: Layout, run_ids: Collection[str]) -> None:
    listed = literal(msgspec.json.encode(list(run_ids)).decode())
    _merge(layout, list, where=f"run_id NOT IN (SELECT unnest(from_json({listed}, '[\"VARCHAR\"]')))")


def _merge(
    layout: Layout, choose: Callable[[list[File]], list[File]], *, largest: float = float("inf"), where: str = "true"
) -> None:
    """Replace the chosen parts of each stretch with one part."""
    pending = list(_stretches(layout.listing().current, lambda file: file.path.stat().st_size < largest))
    while pending:
        if not (parts := choose(pending.pop(0))):
            continue
        merged = layout.part(parts[0].first, parts[-1].last, max(part.generation for part in parts) + 1)
        paths = [part.path for part in parts]
        # Trials go first, so that a query for the rarer records skips most row groups.
        kept = f"FROM ({from_parts(paths)}) WHERE {where}"
        try:
            _write(merged, f"{kept} AND record = 'trial' UNION ALL {kept} AND record <> 'trial'", paths)
        except Outage:
            if not (damaged := find_damaged(parts)):
                raise
            pending[:0] = _stretches(parts, (set(parts) - set(damaged)).__contains__)


def _stretches(files: list[File], usable: Callable[[File], bool]) -> Iterator[list[File]]:
    """Neighbouring usable parts. A merge may not reach across any other file, for its name would cover it."""
    for wanted, stretch in itertools.groupby(files, lambda file: not file.is_journal and usable(file)):
        if wanted:
            yield list(stretch)


def _write(part: File, query: str, sources: list[Path] | None = None) -> int:
    """Returns the number of rows. The part appears whole or not at all, and only once it is on the disk."""
    draft = part.path.with_name("draft.tmp")
    draft.parent.mkdir(exist_ok=True)
    options = f"""FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE_BYTES '{ROW_GROUP}',
        USE_TMP_FILE false, KV_METADATA {{kaizen_format: '{FORMAT}'}}"""
    try:
        with connect(**ONE_THREAD) as con:
            if sources:
                check_parts(con, sources)
            [(rows,)] = con.execute(f"COPY ({query}) TO {literal(draft)} ({options})").fetchall()
        _sync(draft)
        draft.replace(part.path)
        _sync(draft.parent)
    except (duckdb.Error, UnicodeDecodeError) as problem:
        raise Outage(f"Cannot write {part.path}: {problem}") from problem
    finally:
        draft.unlink(missing_ok=True)
    return int(rows)


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
