"""Reads the files of store format 1 as format 2. `upkeep.migrate` rewrites them through the same query.

Format 1 numbered its journals, and named a part `first-last-generation.parquet` for the range that it holds.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..records.base import digest, replace
from ..records.suite import Case
from .engine import READ_ERRORS, connect
from .journal import measure
from .layout import FIRST_OFFSET, FORMAT1_JOURNAL, FORMAT1_PART, JOURNAL_GENERATION, File, Layout, checksum
from .schema import NO_RECORDS, TICK, from_journal, from_parts, literal

_LINES = 10**9
"""A record's `seq` was its journal's number times this, plus its line."""


class Files(NamedTuple):
    current: list[File]
    superseded: list[Path]
    damaged: list[Path]


class _Range(NamedTuple):
    first: int
    last: int
    generation: int
    path: Path


def came_from_format1(journal: int) -> bool:
    return journal % TICK < FIRST_OFFSET


def list_files(layout: Layout) -> Files:
    """Each current file stands for one journal, whose id comes from its content.

    It ranks as a journal does, so the part that it is migrated to supersedes it.
    """
    ranges = []
    for path in layout.paths():
        if name := FORMAT1_PART.fullmatch(path.name):
            ranges.append(_Range(int(name[1]), int(name[2]), int(name[3]), path))
        elif name := FORMAT1_JOURNAL.fullmatch(path.name):
            ranges.append(_Range(int(name[1]), int(name[1]), JOURNAL_GENERATION, path))
    found, covered_up_to = Files([], [], []), 0
    for each in sorted(ranges, key=lambda each: (each.first, -each.last, -each.generation)):
        if each.last <= covered_up_to:
            found.superseded.append(each.path)
            continue
        covered_up_to = each.last
        offset = _content_id(each.path, each.path.stat().st_ctime_ns)
        if offset is None:
            found.damaged.append(each.path)
        else:
            found.current.append(File(each.last * TICK + offset, JOURNAL_GENERATION, each.path))
    return found


def select_records(file: File) -> str:
    """The file's records, with the columns that format 2 added. Every column that it had keeps its values."""
    if file.path.suffix == ".jsonl":
        stored = from_journal(file.path, file.journal, measure(file.path).longest_line)
    else:
        stored = f"({NO_RECORDS}) UNION ALL BY NAME {from_parts([file.path])}"
    # A run's record is always in the same file as its trials.
    kinds = f"SELECT run_id, any_value(data ->> 'kind') AS kind FROM ({stored}) WHERE record = 'run' GROUP BY ALL"
    kind = f"(SELECT map_from_entries(list((run_id, kind))) FROM ({kinds}))[run_id]"
    return f"""
        SELECT * REPLACE (
            {file.journal}::BIGINT AS journal,
            seq // {_LINES} AS tick,
            if(arm = 'candidate', 'patch', 'default') AS variant,
            CASE
                WHEN arm IS NOT NULL THEN if({kind} IN ('run', 'baseline'), 'confirm', 'gate')
                WHEN {kind} IN ('rescore', 'import') THEN {kind}
                ELSE 'run'
            END AS purpose,
            -- The input of a runner's test is its command.
            if(case_hash <> '' AND starts_with(input, '["'), nullif(regexp_extract(case_id, '(?s)::(.*)', 1), ''), NULL)
                AS test
        )
        FROM ({stored})"""


def with_current_hashes(records: str, cases: Sequence[Case]) -> str:
    """`records`, in which format 1's trials of these cases have today's `case_hash`. Theirs included the agent."""
    pairs = [
        {"old": digest(replace(case, name="", description="", tags=[], deterministic=False)), "new": case.hash}
        for case in cases
        if case.agent
    ]
    encoded = literal(msgspec.json.encode(pairs).decode())
    hashes = f"""SELECT unnest(from_json({encoded}, '[{{"old": "VARCHAR", "new": "VARCHAR"}}]'), recursive := true)"""
    return f"""
        SELECT stored.* REPLACE (coalesce(hashes.new, case_hash) AS case_hash)
        FROM ({records}) stored LEFT JOIN ({hashes}) hashes ON case_hash = hashes.old"""


@functools.lru_cache(maxsize=1024)
def _content_id(path: Path, changed_at: int) -> int | None:
    """None for a damaged part. Format 1 has no checksum, so a part counts as sound if all of it can be read."""
    if path.suffix == ".parquet":
        with connect(threads=1) as con:
            try:
                con.execute(f"SELECT count(seq), max(hash(COLUMNS(*))) FROM ({from_parts([path])})").fetchall()
            except READ_ERRORS:
                return None
    return checksum(path)
