"""Races between variants, and searches for a better prompt."""

import itertools
from datetime import datetime
from typing import NamedTuple

from ...records.optimization import Optimization
from ...records.race import RaceResult
from ..lookup import decoded
from ..reader import Reader


class SearchRow(NamedTuple):
    run_id: str
    started_at: datetime
    outcome: str | None
    """A race's best variant, or an optimisation's verdict."""


class Progress(NamedTuple):
    trials: int
    edits_tried: int
    edits_kept: int


def races(reader: Reader) -> list[SearchRow]:
    """Those that came to an end, newest first."""
    return _listed(reader, "races", "best")


def race(reader: Reader, run_id: str) -> RaceResult:
    return decoded(reader, RaceResult, "SELECT data FROM races WHERE run_id = ?", [run_id])[0]


def optimizations(reader: Reader) -> list[SearchRow]:
    """Newest first."""
    return _listed(reader, "optimizations", "verdict")


def optimization(reader: Reader, run_id: str) -> Optimization:
    return decoded(reader, Optimization, "SELECT data FROM optimizations WHERE run_id = ?", [run_id])[0]


def progress(reader: Reader, run_id: str) -> list[Progress]:
    """How an optimisation stood each time that it was stored."""
    sql = """
        SELECT (data ->> 'trials')::INTEGER, (data ->> 'edits_tried')::INTEGER, json_array_length(data, 'edits')
        FROM records WHERE record = 'optimization' AND run_id = ? ORDER BY seq"""
    return list(itertools.starmap(Progress, reader.rows(sql, [run_id])))


def trials_by_purpose(reader: Reader, run_id: str) -> dict[str, int]:
    return dict(reader.rows("SELECT purpose, count(*) FROM trials WHERE run_id = ? GROUP BY purpose", [run_id]))


def _listed(reader: Reader, view: str, outcome: str) -> list[SearchRow]:
    sql = f"SELECT run_id, started_at, {outcome} FROM {view} JOIN run_records USING (run_id) ORDER BY position DESC"
    return list(itertools.starmap(SearchRow, reader.rows(sql)))
