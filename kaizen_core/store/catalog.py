"""Which files hold the store's records at one moment, and whether they are sound.

Each part names the journals whose records it holds, and a journal's records are read from the file with the highest
generation that names it. So sealing, merging and pruning each take effect by one rename, a kill at any point leaves
each record counted once, and files from two stores can be put in one folder.
"""

import contextlib
import functools
import logging
import time
from pathlib import Path
from typing import NamedTuple

from . import format1
from .engine import connect
from .journal import measure
from .layout import File, Layout, checksum, is_format1, pruned_marker
from .schema import NO_RECORDS, from_journal, from_parts, literal, pattern

JOURNALS_KEY = "kaizen_journals"

# A checksum costs about a second for each gigabyte, so a large part that has not been touched is checked once a day.
_ALWAYS_VERIFIED_BYTES = 1 << 20
_TRUSTED_SECONDS = 24 * 3600


class Holding(NamedTuple):
    """A file, and the journals whose records are read from it."""

    file: File
    journals: frozenset[int]
    whole: bool
    """No other file has taken over any of its journals."""

    @property
    def is_format1(self) -> bool:
        return is_format1(self.file.path)


class Catalog(NamedTuple):
    current: list[Holding]
    """Oldest first."""
    superseded: list[Path]
    """Files that wait to be deleted, in a safe order."""
    damaged: list[Path]


def read_catalog(layout: Layout) -> Catalog:
    """Call this while `reading` or `writing`."""
    old = format1.list_files(layout)
    files, damaged = list(old.current), list(old.damaged)
    pruned = []
    for file in layout.files():
        if pruned_marker(file.path).exists():
            pruned.append(file.path)
        elif file.is_journal or _is_verified(layout, file):
            files.append(file)
        else:
            damaged.append(file.path)
    for path in damaged:
        _warn_once(path)

    held = _journals_held(files)
    taken: set[int] = set()
    current, superseded = [], [*old.superseded, *pruned]
    for file in sorted(files, key=lambda file: (file.generation, file.path.name), reverse=True):
        if own := held[file] - taken:
            current.append(Holding(file, own, whole=own == held[file]))
            taken |= own
        else:
            superseded.append(file.path)
    return Catalog(sorted(current, key=lambda holding: holding.file.journal), superseded, damaged)


def select_records(holdings: list[Holding]) -> str:
    """A query for all the records that are read from these files."""
    whole_parts, others = [], []
    for holding in holdings:
        file = holding.file
        if holding.is_format1:
            others.append(format1.select_records(file))
        elif file.is_journal:
            others.append(from_journal(file.path, file.journal, measure(file.path).longest_line))
        elif holding.whole:
            whole_parts.append(file.path)
        else:
            others.append(f"{from_parts([file.path])} WHERE journal IN ({', '.join(map(str, holding.journals))})")
    queries = [from_parts(whole_parts), *others] if whole_parts else others
    return " UNION ALL BY NAME ".join(f"({query})" for query in queries) or NO_RECORDS


def verify(layout: Layout, part: File) -> bool:
    """Compare a part's bytes with the checksum in its name, and remember the result for a large one."""
    sound = checksum(part.path) == part.checksum
    marker = layout.verified / part.path.name
    with contextlib.suppress(OSError):  # A read-only store is checked every time.
        if not sound:
            marker.unlink(missing_ok=True)
        elif part.path.stat().st_size > _ALWAYS_VERIFIED_BYTES:
            layout.verified.mkdir(exist_ok=True)
            marker.touch()
    return sound


def _is_verified(layout: Layout, part: File) -> bool:
    with contextlib.suppress(FileNotFoundError):
        verified_at = (layout.verified / part.path.name).stat().st_mtime
        if part.path.stat().st_ctime < verified_at and 0 <= time.time() - verified_at < _TRUSTED_SECONDS:
            return True
    return verify(layout, part)


def _journals_held(files: list[File]) -> dict[File, frozenset[int]]:
    """A merged part lists its journals in its footer. Any other file holds the one that it is named for."""
    footers = _read_footers(tuple(file.path for file in files if file.generation > 0))
    return {file: footers.get(file.path.name) or frozenset([file.journal]) for file in files}


@functools.lru_cache(maxsize=4)
def _read_footers(parts: tuple[Path, ...]) -> dict[str, frozenset[int]]:
    if not parts:
        return {}
    names = ", ".join(literal(pattern(path)) for path in parts)
    with connect(threads=1) as con:
        sql = f"SELECT file_name, value FROM parquet_kv_metadata([{names}]) WHERE key = '{JOURNALS_KEY}'"
        rows = con.execute(sql).fetchall()
    return {Path(name).name: frozenset(map(int, journals.split(b","))) for name, journals in rows}


@functools.cache
def _warn_once(path: Path) -> None:
    message = "%s is damaged, and its runs are left out. Restore it from a backup, or delete it."
    logging.getLogger("kaizen").warning(message, path)
