"""Queries that give records back."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ..records.base import as_text
from ..records.standing import RECENT, Result
from ..records.trial import DEFAULT_VARIANT, History, Outcome, Run, StoredTrial, Trial, Usage
from .schema import is_among

if TYPE_CHECKING:
    from .reader import Params, Reader

T = TypeVar("T")

HISTORY_TICKS = 200
"""History reaches back this many journals, about one a run, so that it costs the same in a store of any size."""
_BATCH_BYTES = 16 << 20
_OUTCOME = ", ".join(Outcome.__struct_fields__)
_AGENT_COST = """
    CASE WHEN len(usage) = 0 THEN 0 WHEN len([u FOR u IN usage IF u.role = 'agent' AND u.cost IS NULL]) = 0
    THEN coalesce(list_sum([u.cost FOR u IN usage IF u.role = 'agent']), 0) END AS agent_cost"""
_TRIAL = ", ".join(Trial.__struct_fields__)

IS_IN_ORDER = "purpose NOT IN ('race', 'bisect', 'optimize', 'proof')"
"""A race runs the working tree, a bisection runs old commits out of order, and `optimize` runs prompts of its own."""
_ON_RECORD = f"arm IS DISTINCT FROM 'candidate' AND {IS_IN_ORDER}"
_IS_HISTORY = f"status IN ('pass', 'fail') AND purpose <> 'rescore' AND variant = $variant AND {_ON_RECORD}"

IS_OWN_TRIAL = f"variant = '{DEFAULT_VARIANT}' AND {_ON_RECORD}"
"""Of a trial: it says how the suite's own agent was doing at the time."""
IS_NOT_STACKED = "(arm IS NULL OR NOT dirty)"
"""A base with edits is an earlier patch of the same `fix`, which nobody has merged."""
HAS_RESULTS = "kind NOT IN ('evaluate', 'fix', 'optimize', 'race', 'bisect')"
"""Of a run: it ran the cases that it was asked to on one variant, and so can be shown or compared as a whole."""
IS_OWN_RUN = f"{HAS_RESULTS} AND variant = '{DEFAULT_VARIANT}'"


def decoded(reader: "Reader", kind: type[T], sql: str, params: "Params" = ()) -> list[T]:
    return [msgspec.json.decode(data, type=kind) for (data,) in reader.rows(sql, params)]


def matching(**wanted: Any) -> tuple[str, dict[str, Any]]:
    """A condition, with its parameters, that each column given has its value."""
    given = {name: value for name, value in wanted.items() if value is not None}
    return " AND ".join(["true", *(f"{name} = ${name}" for name in given)]), given


def outcomes(reader: "Reader", run_id: str) -> list[Outcome]:
    sql = f"SELECT {_OUTCOME} FROM (SELECT *, {_AGENT_COST} FROM trials) WHERE run_id = ? AND arm IS NULL ORDER BY seq"
    return list(itertools.starmap(Outcome, reader.rows(sql, [run_id])))


def measured(reader: "Reader", commit: str, except_runs: Collection[str]) -> list[Outcome]:
    sql = f"""
        WITH seen AS (
            SELECT {_OUTCOME}, run_id, seq FROM (SELECT *, {_AGENT_COST} FROM trials)
            WHERE commit = ? AND NOT dirty AND baseline_key IS NOT NULL
                AND run_id NOT IN (SELECT unnest(?::VARCHAR[]))
                -- A run may find only at its end that the checkout was edited under it.
                AND run_id NOT IN (SELECT run_id FROM records WHERE record = 'run' AND (data ->> 'dirty') = 'true')
        )
        SELECT {_OUTCOME} FROM seen
        SEMI JOIN (
            SELECT case_id, case_hash, baseline_key,
                coalesce(arg_max(run_id, seq) FILTER (status <> 'error'), arg_max(run_id, seq)) AS run_id
            FROM seen GROUP BY ALL
        ) USING (case_id, case_hash, baseline_key, run_id)
        ORDER BY seq"""
    return list(itertools.starmap(Outcome, reader.rows(sql, [commit, list(except_runs)])))


def history(reader: "Reader", variant: str) -> dict[tuple[str, str], History]:
    sql = f"""
        SELECT case_id, case_hash, list_sum(recent), len(recent) FROM (
            SELECT case_id, case_hash, arg_max((status = 'pass')::INTEGER, seq, {RECENT}) AS recent FROM records
            WHERE {_IS_HISTORY} AND NOT dirty AND tick >= $since
            GROUP BY ALL
        )"""
    rows = reader.rows(sql, {"variant": variant, "since": reader.newest_tick - HISTORY_TICKS})
    return {(case_id, case_hash): History(passes, trials) for case_id, case_hash, passes, trials in rows}


def recent_results(
    reader: "Reader", case_ids: Collection[str], run_id: str | None, variant: str
) -> dict[tuple[str, str], list[Result]]:
    sql = f"""
        SELECT case_id, case_hash, status = 'pass',
            concat(if(dirty OR commit IS NULL, run_id, commit), baseline_key) FROM records
        WHERE {_IS_HISTORY} AND (NOT dirty OR run_id = $run_id) AND tick >= $since
            AND {is_among("case_id", "$case_ids")}
        QUALIFY row_number() OVER (PARTITION BY case_id, case_hash ORDER BY seq DESC) <= {RECENT} OR run_id = $run_id
        ORDER BY seq"""
    since, encoded = reader.newest_tick - HISTORY_TICKS, as_text(list(case_ids))
    params = {"run_id": run_id, "since": since, "case_ids": encoded, "variant": variant}
    results = defaultdict(list)
    for case_id, case_hash, passed, code in reader.rows(sql, params):
        results[case_id, case_hash].append(Result(passed, code))
    return results


def runs(reader: "Reader", limit: int | None = None) -> list[Run]:
    return decoded(reader, Run, "SELECT data FROM run_records ORDER BY position DESC LIMIT ?", [limit])


def runs_with_results(reader: "Reader") -> list[Run]:
    sql = f"""
        SELECT data FROM run_records
        WHERE {IS_OWN_RUN} AND (kind <> 'rescore' OR finished_at IS NOT NULL)
            AND run_id IN (SELECT run_id FROM records WHERE record = 'trial')
        ORDER BY position DESC"""
    return decoded(reader, Run, sql)


def code_that_called_a_model(reader: "Reader", case_ids: Collection[str]) -> dict[str, list[str]]:
    sql = f"""
        SELECT case_id, list(DISTINCT if(trials.dirty, data ->> 'code_hash', trials.commit))
        FROM trials JOIN run_records USING (run_id, variant)
        WHERE {IS_OWN_TRIAL} AND list_contains([u.role FOR u IN usage], 'agent')
            AND {is_among("case_id", "?")}
        GROUP BY case_id"""
    return dict(reader.rows(sql, [as_text(list(case_ids))]))


def tests_seen(reader: "Reader") -> list[Outcome]:
    columns = ", ".join(f"arg_max({name}, seq)" for name in Outcome.__struct_fields__)
    sql = f"""
        SELECT {columns} FROM (SELECT *, {_AGENT_COST} FROM records) WHERE test IS NOT NULL AND purpose <> 'bisect'
        GROUP BY case_id ORDER BY min(seq)"""
    return list(itertools.starmap(Outcome, reader.rows(sql)))


def trials(
    reader: "Reader", where: str, params: dict[str, Any], *, newest_first: bool, limit: int | None = None
) -> Iterator[StoredTrial]:
    """Sorting whole trials would hold them all in memory, so only their keys are sorted."""
    order = f"ORDER BY seq {'DESC' if newest_first else ''}"
    keys = reader.rows(f"SELECT seq, bytes FROM trials WHERE {where} {order} LIMIT $n", {**params, "n": limit})
    sql = f"SELECT run_id, {_TRIAL} FROM trials WHERE {where} AND seq BETWEEN $low AND $high {order}"
    for batch in _batches(keys):
        for row in reader.dicts(sql, {**params, "low": min(batch), "high": max(batch)}):
            for call in row["tool_calls"] or ():
                call["arguments"] = call["arguments"] and msgspec.json.decode(call["arguments"])
            yield StoredTrial(row.pop("run_id"), msgspec.convert(row, Trial))


def usage(reader: "Reader", run_id: str) -> list[Usage]:
    # From `records`, since an error that was retried was still paid for.
    sql = """
        SELECT u.role, u.model, sum(u.input_tokens), sum(u.output_tokens),
            if(count(u.cost) = count(*), sum(u.cost), NULL)
        FROM (
            SELECT unnest(usage) AS u FROM records WHERE run_id = $run_id
            UNION ALL
            SELECT unnest(from_json(used, '[{
                "role": "VARCHAR", "model": "VARCHAR", "input_tokens": "BIGINT", "output_tokens": "BIGINT",
                "cost": "DOUBLE"
            }]')) FROM (
                SELECT run_id, data -> 'usage' AS used FROM fixes
                UNION ALL
                SELECT run_id, data -> 'proposer_usage' FROM optimizations
            ) WHERE run_id = $run_id
        )
        GROUP BY ALL ORDER BY ALL"""
    return list(itertools.starmap(Usage, reader.rows(sql, {"run_id": run_id})))


def old_runs(reader: "Reader", before: datetime | None, keep: int) -> list[str]:
    """The runs that started before `before`, less the newest `keep`."""
    oldest_first = runs(reader)[keep:][::-1]
    if before is None:
        return [run.run_id for run in oldest_first]
    # Whatever follows a run that is recent is recent too, even if its own clock was behind.
    before, now = before.astimezone(), datetime.now(UTC)
    earlier = itertools.takewhile(lambda run: not before <= run.started_at.astimezone() <= now, oldest_first)
    return [run.run_id for run in earlier if run.started_at.astimezone() < before]


def _batches(keys: list[tuple[Any, ...]]) -> Iterator[list[int]]:
    # A trial takes about 2 kB as Python objects, whatever its text.
    totals = itertools.accumulate(size + 2048 for _, size in keys)
    for _, batch in itertools.groupby(zip(keys, totals, strict=True), lambda pair: pair[1] // _BATCH_BYTES):
        yield [seq for (seq, _), _ in batch]
