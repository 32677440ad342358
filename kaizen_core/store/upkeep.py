"""Writing parts: from journals, from other parts, and from format 1. Call all of this while the layout is `writing`."""

import logging
import os
from collections.abc import Collection
from pathlib import Path

from ..records.base import as_text
from ..records.errors import KaizenError, Outage
from .catalog import JOURNALS_KEY, Holding, read_catalog, select_records, verify
from .engine import ONE_THREAD, READ_ERRORS, ROW_GROUP, connect
from .journal import measure
from .layout import Layout, checksum, is_being_written, pruned_marker
from .reader import open_reader
from .schema import FORMAT, is_among, literal

MAX_SMALL_PARTS = 12
"""With more than this many, some are merged."""
LARGE_PART = 8 << 20
"""A part of this many bytes is merged only on request, which bounds the work that the end of a run can inherit."""


def is_untidy(layout: Layout) -> bool:
    """Whether a command that died, or an older release, left work for `tidy`. Call it before `writing`."""
    with layout.reading():
        catalog = read_catalog(layout)
        unsealed = (holding.file for holding in catalog.current if holding.file.is_journal)
        return bool(catalog.superseded) or not all(is_being_written(file.path) for file in unsealed)


def tidy(layout: Layout) -> None:
    """Migrate, seal the journals that nobody is writing, and merge small parts if they have piled up."""
    try:
        seal(layout)
        small = [part for part in _parts(layout) if _size(part) < LARGE_PART]
        if len(small) > MAX_SMALL_PARTS:
            # A part joins a merge only if that doubles its size, so a record is rewritten few times in its life.
            sizes = [_size(part) for part in small]
            first = next((n for n in range(len(small)) if sizes[n] <= sum(sizes[n + 1 :])), len(small))
            _merge(layout, small[first:])
    finally:
        _delete_superseded(layout)


def compact(layout: Layout) -> None:
    seal(layout)
    _merge(layout, _parts(layout))
    _delete_superseded(layout)


def seal(layout: Layout) -> None:
    """Make a part of each journal that nobody is writing, whether its run ended or died."""
    migrate(layout)
    for holding in read_catalog(layout).current:
        if holding.file.is_journal and not is_being_written(holding.file.path):
            _seal(layout, holding)


def migrate(layout: Layout) -> None:
    """Rewrite each file of format 1 as a part. If it is killed, the store reads the same and the next call goes on."""
    if not layout.has_format1_files():
        return
    old = [holding for holding in read_catalog(layout).current if holding.is_format1]
    if any(is_being_written(holding.file.path) for holding in old):
        raise KaizenError(f"An older Kaizen is writing to {layout.folder}. Wait for it to end, then try again.")
    # The first line shuts older releases out. The rest still reads the old files, which are deleted last.
    if layout.views.exists():
        layout.write_views(layout.views.read_bytes().replace(b"format 1\n", b"format %d\n" % FORMAT, 1))
    for holding in old:
        _seal(layout, holding)
    layout.create()
    _delete_superseded(layout)


def add_records(layout: Layout, records: str, journals: frozenset[int]) -> None:
    """Store another machine's records. A journal is read from one file, so a part that has some of one is rewritten."""
    layout.create()
    overlapping = [part for part in _parts(layout) if part.journals & journals]
    _check_sound(layout, overlapping)
    generation = max((part.file.generation for part in overlapping), default=0) + 1
    query = f"({select_records(overlapping)}) UNION ALL BY NAME ({records})"
    _write_part(layout, query, journals.union(*(part.journals for part in overlapping)), generation)


def remove_runs(layout: Layout, run_ids: Collection[str]) -> None:
    """Files that hold nothing else are deleted first, which frees space on a disk that is too full for a rewrite."""
    unwanted = is_among("run_id", literal(as_text(list(run_ids))))
    with open_reader(layout) as reader:
        rows = reader.rows(f"SELECT DISTINCT journal, {unwanted} FROM records")
    losing = {journal for journal, is_unwanted in rows if is_unwanted}
    keeping = {journal for journal, is_unwanted in rows if not is_unwanted}
    if not losing:
        return

    catalog = read_catalog(layout)
    affected = [holding for holding in catalog.current if holding.journals & losing]
    emptied = [holding.file.path for holding in affected if not holding.journals & keeping]
    layout.delete(catalog.superseded + emptied)

    migrate(layout)
    catalog = read_catalog(layout)
    left = [holding for holding in catalog.current if holding.journals & losing]
    _check_sound(layout, left)
    layout.create()
    if kept := frozenset().union(*(holding.journals & keeping for holding in left)):
        generation = max(0, *(holding.file.generation for holding in left)) + 1
        _write_part(layout, f"FROM ({select_records(left)}) WHERE NOT {unwanted}", kept, generation)
    elif not keeping:  # `views.sql` needs a part to read.
        _write_part(layout, select_records([]), frozenset([layout.new_journal().journal]), 0)
    # Older copies go first, or they would take the place of the files that are marked.
    for path in (*catalog.superseded, *(holding.file.path for holding in left)):
        pruned_marker(path).touch()
    _delete_superseded(layout)


def _check_sound(layout: Layout, holdings: list[Holding]) -> None:
    """Rewriting a damaged part would give it a fresh checksum."""
    if not all(holding.file.is_journal or verify(layout, holding.file) for holding in holdings):
        raise KaizenError(f"A part in {layout.parts} is damaged, so it was not rewritten. Run the command again.")


def _parts(layout: Layout) -> list[Holding]:
    return [holding for holding in read_catalog(layout).current if not holding.file.is_journal]


def _size(part: Holding) -> int:
    return part.file.path.stat().st_size


def _seal(layout: Layout, holding: Holding) -> None:
    path = holding.file.path
    rows = _write_part(layout, select_records([holding]), holding.journals, generation=0)
    if path.suffix == ".jsonl" and (lost := measure(path).complete_lines - rows) > 0:
        logging.getLogger("kaizen").warning("%s is damaged: %d unreadable lines are left out.", path, lost)


def _merge(layout: Layout, parts: list[Holding]) -> None:
    # Checked again whatever is remembered, or damage would be given a fresh checksum.
    parts = [part for part in parts if verify(layout, part.file)]
    if len(parts) < 2:
        return
    records = f"FROM ({select_records(parts)})"
    # Trials go first, so that a query for the rarer records skips most row groups.
    query = f"{records} WHERE record = 'trial' UNION ALL {records} WHERE record <> 'trial'"
    journals = frozenset().union(*(part.journals for part in parts))
    _write_part(layout, query, journals, max(part.file.generation for part in parts) + 1)


def _delete_superseded(layout: Layout) -> None:
    layout.delete(read_catalog(layout).superseded)


def _write_part(layout: Layout, query: str, journals: frozenset[int], generation: int) -> int:
    """Returns the number of rows. The part appears whole or not at all, and only once it is on the disk."""
    layout.parts.mkdir(exist_ok=True)
    draft = layout.parts / "draft.tmp"
    metadata = f"{{kaizen_format: '{FORMAT}', {JOURNALS_KEY}: '{','.join(map(str, sorted(journals)))}'}}"
    options = f"""FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE_BYTES '{ROW_GROUP}',
        USE_TMP_FILE false, KV_METADATA {metadata}"""
    try:
        with connect(**ONE_THREAD) as con:
            [(rows,)] = con.execute(f"COPY ({query}) TO {literal(draft)} ({options})").fetchall()
        _sync(draft)
        draft.replace(layout.part_path(max(journals), generation, checksum(draft)))
        _sync(layout.parts)
    except READ_ERRORS as problem:
        raise Outage(f"Cannot write to {layout.parts}: {problem}") from problem
    finally:
        draft.unlink(missing_ok=True)
    return int(rows)


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
