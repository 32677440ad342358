"""Pieces: the unit in which history is exchanged.

A piece is what one journal recorded of one run. It never changes, and is the same however a machine has merged or
pruned its files. A run that is resumed, or that gains a pull request, gains a piece.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..engine import ONE_THREAD, ROW_GROUP, connect
from ..layout import FIRST_OFFSET
from ..schema import FORMAT, TICK, from_parts, literal

Piece = tuple[str, str]
"""A run's id, and an origin."""

BATCH_BYTES = 128 << 20

# Two machines may import the same trace, which is then one piece. Two copies of a store of format 1 may have merged
# its journals differently, but agree on their numbers, which are the ticks.
_ORIGIN = f"""CASE
    WHEN record = 'trial' AND purpose = 'import' THEN 'case ' || case_id
    WHEN journal % {TICK} < {FIRST_OFFSET} THEN tick::VARCHAR
    ELSE journal::VARCHAR END"""


class Holdings(NamedTuple):
    sizes: dict[Piece, int]
    """Each piece's bytes, as JSON."""
    unfinished: set[str]


def holdings(records: str, open_journals: Collection[int]) -> Holdings:
    """A run is unfinished if its last `Run` says so, or if one of these journals may yet add to it."""
    last_says_so = "arg_max((data ->> 'finished_at') IS NULL, seq)"
    with connect() as con:
        sizes = con.execute(f"SELECT run_id, {_ORIGIN}, sum(bytes) FROM ({records}) GROUP BY ALL").fetchall()
        unfinished = con.execute(
            f"""SELECT run_id FROM ({records}) WHERE record = 'run' GROUP BY run_id HAVING {last_says_so}
            UNION SELECT run_id FROM ({records}) WHERE journal IN (SELECT unnest(?::BIGINT[]))""",
            [list(open_journals)],
        ).fetchall()
    return Holdings({(run_id, origin): size for run_id, origin, size in sizes}, {run_id for (run_id,) in unfinished})


def pieces_of(records: str) -> list[Piece]:
    with connect() as con:
        return con.execute(f"SELECT DISTINCT run_id, {_ORIGIN} FROM ({records})").fetchall()


def pieces_in(path: Path) -> list[Piece]:
    return pieces_of(from_parts([path]))


def batches(sizes: Mapping[Piece, int]) -> Iterator[list[Piece]]:
    """Each is one upload, so an interrupted sync keeps most of its work. A run is never split."""
    batch: list[Piece] = []
    total = 0
    for _, run in itertools.groupby(sorted(sizes), lambda piece: piece[0]):
        if total > BATCH_BYTES:
            yield batch
            batch, total = [], 0
        for piece in run:
            batch.append(piece)
            total += sizes[piece]
    if batch:
        yield batch


def journals_in(records: str) -> frozenset[int]:
    with connect() as con:
        return frozenset(journal for (journal,) in con.execute(f"SELECT DISTINCT journal FROM ({records})").fetchall())


def only(records: str, pieces: Iterable[Piece]) -> str:
    """A query for the records of these pieces."""
    listed = literal(msgspec.json.encode([{"r": run_id, "o": origin} for run_id, origin in pieces]).decode())
    wanted = f"""SELECT unnest(from_json({listed}, '[{{"r": "VARCHAR", "o": "VARCHAR"}}]'), recursive := true)"""
    return f"FROM ({records}) SEMI JOIN ({wanted}) wanted ON run_id = wanted.r AND {_ORIGIN} = wanted.o"


def from_files(sources: Mapping[Piece, Path]) -> str:
    """A query for each piece, from its own file alone, since others may hold it too."""
    by_file = defaultdict(list)
    for piece, path in sources.items():
        by_file[path].append(piece)
    queries = [f"({only(from_parts([path]), own)})" for path, own in by_file.items()]
    while len(queries) > 1:  # In pairs, since a long chain would pass DuckDB's limit on nesting.
        queries = [f"({' UNION ALL BY NAME '.join(queries[at : at + 2])})" for at in range(0, len(queries), 2)]
    return f"FROM {queries[0]}"


def renamed(records: str, old: str, new: str) -> str:
    """`records`, with another name for the suite of each run that has the name `old`."""
    if old == new:
        return records
    patch = literal(msgspec.json.encode({"suite": new}).decode())
    is_old = f"record = 'run' AND (data ->> 'suite') = {literal(old)}"
    return f"SELECT * REPLACE (if({is_old}, json_merge_patch(data, {patch}), data) AS data) FROM ({records})"


def write(records: str, target: Path) -> None:
    options = f"""FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE_BYTES '{ROW_GROUP}', USE_TMP_FILE false,
        KV_METADATA {{kaizen_format: '{FORMAT}'}}"""
    with connect(**ONE_THREAD) as con:
        con.execute(f"COPY ({records}) TO {literal(target)} ({options})")
