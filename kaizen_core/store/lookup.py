"""Queries that give records back."""

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from ..records.trial import History, Outcome, Trial, Usage
from .schema import LINES

if TYPE_CHECKING:
    from .session import Params, Session

T = TypeVar("T")

RECENT = 20
"""A case's history is this many of its latest trials."""
_NEAR = 200
"""History reaches back this many journals, about one a run, so that it costs the same in a store of any size."""
_BATCH_BYTES = 16 << 20
_OUTCOME = ", ".join(Outcome.__struct_fields__)
_TRIAL = ", ".join(Trial.__struct_fields__)


class StoredTrial(NamedTuple):
    run_id: str
    trial: Trial


def decoded(session: "Session", kind: type[T], sql: str, params: "Params" = ()) -> list[T]:
    return [msgspec.json.decode(data, type=kind) for (data,) in session.rows(sql, params)]


def matching(**wanted: Any) -> tuple[str, dict[str, Any]]:
    """A condition, with its parameters, that each column given has its value."""
    given = {name: value for name, value in wanted.items() if value is not None}
    return " AND ".join(["true", *(f"{name} = ${name}" for name in given)]), given


def outcomes(session: "Session", run_id: str) -> list[Outcome]:
    sql = f"SELECT {_OUTCOME} FROM trials WHERE run_id = ? AND arm IS NULL ORDER BY seq"
    return list(itertools.starmap(Outcome, session.rows(sql, [run_id])))


def measured(session: "Session", commit: str) -> list[Outcome]:
    sql = f"""
        WITH seen AS (
            SELECT {_OUTCOME}, run_id, seq FROM trials
            WHERE commit = ? AND NOT dirty AND arm IS NULL
                AND run_id IN (
                    -- A few tests of a runner are not that command's baseline.
                    SELECT run_id FROM run_records
                    WHERE kind IN ('run', 'baseline') AND only_ids::VARCHAR NOT LIKE '%::%'
                )
        )
        SELECT {_OUTCOME} FROM seen
        SEMI JOIN (
            SELECT case_id, case_hash,
                coalesce(arg_max(run_id, seq) FILTER (status <> 'error'), arg_max(run_id, seq)) AS run_id
            FROM seen GROUP BY ALL
        ) USING (case_id, case_hash, run_id)
        ORDER BY seq"""
    return list(itertools.starmap(Outcome, session.rows(sql, [commit])))


def history(session: "Session") -> dict[tuple[str, str], History]:
    since = max(0, max((file.last for file in session.files), default=0) - _NEAR) * LINES
    sql = f"""
        SELECT case_id, case_hash, list_sum(recent), len(recent) FROM (
            SELECT case_id, case_hash, arg_max((status = 'pass')::INTEGER, seq, {RECENT}) AS recent FROM records
            WHERE status IN ('pass', 'fail') AND NOT dirty AND arm IS DISTINCT FROM 'candidate'
                AND seq > {since} AND run_id NOT IN (
                    SELECT run_id FROM records WHERE record = 'run' AND seq > {since} AND (data ->> 'kind') = 'rescore'
                )
            GROUP BY ALL
        )"""
    return {(case_id, case_hash): History(passes, trials) for case_id, case_hash, passes, trials in session.rows(sql)}


def trials(
    session: "Session", where: str, params: dict[str, Any], *, newest_first: bool, limit: int | None = None
) -> Iterator[StoredTrial]:
    """Sorting whole trials would hold them all in memory, so only their keys are sorted."""
    order = f"ORDER BY seq {'DESC' if newest_first else ''}"
    keys = session.rows(f"SELECT seq, bytes FROM trials WHERE {where} {order} LIMIT $n", {**params, "n": limit})
    sql = f"SELECT run_id, {_TRIAL} FROM trials WHERE {where} AND seq BETWEEN $low AND $high {order}"
    for batch in _batches(keys):
        for row in session.dicts(sql, {**params, "low": min(batch), "high": max(batch)}):
            for call in row["tool_calls"] or ():
                call["arguments"] = call["arguments"] and msgspec.json.decode(call["arguments"])
            yield StoredTrial(row.pop("run_id"), msgspec.convert(row, Trial))


def usage(session: "Session", run_id: str) -> list[Usage]:
    # From `records`, since an error that was retried was still paid for.
    sql = """
        SELECT u.role, u.model, sum(u.input_tokens), sum(u.output_tokens),
            if(count(u.cost) = count(*), sum(u.cost), NULL)
        FROM (
            SELECT unnest(usage) AS u FROM records WHERE run_id = $run_id
            UNION ALL
            SELECT unnest(from_json(data -> 'usage', '[{
                "role": "VARCHAR", "model": "VARCHAR", "input_tokens": "BIGINT", "output_tokens": "BIGINT",
                "cost": "DOUBLE"
            }]')) FROM fixes WHERE run_id = $run_id
        )
        GROUP BY ALL ORDER BY ALL"""
    return list(itertools.starmap(Usage, session.rows(sql, {"run_id": run_id})))


def old_runs(session: "Session", before: datetime | None, keep: int) -> list[str]:
    """Without the runs that are still in a journal."""
    sql = f"""
        SELECT run_id FROM (FROM run_records ORDER BY started_at DESC, seq DESC OFFSET ?)
        WHERE coalesce(started_at < ?::TIMESTAMPTZ, true) AND NOT list_contains(?::BIGINT[], seq // {LINES})"""
    journals = [file.first for file in session.files if file.is_journal]
    return [run_id for (run_id,) in session.rows(sql, [keep, before and before.astimezone(), journals])]


def _batches(keys: list[tuple[Any, ...]]) -> Iterator[list[int]]:
    # A trial takes about 2 kB as Python objects, whatever its text.
    totals = itertools.accumulate(size + 2048 for _, size in keys)
    for _, batch in itertools.groupby(zip(keys, totals, strict=True), lambda pair: pair[1] // _BATCH_BYTES):
        yield [seq for (seq, _), _ in batch]
