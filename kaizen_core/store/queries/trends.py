"""Whether the agent is getting better, run by run. The gate's trials are left out: their cases are picked to fail."""

from collections import defaultdict
from collections.abc import Sequence

from ...records.base import as_text
from ...records.trends import Point, Tally
from ...records.trial import Run
from ..reader import Reader
from ..schema import is_among

COUNTS = """
    count(*) FILTER (status = 'pass') AS passes, count(*) FILTER (status = 'fail') AS failures,
    count(*) FILTER (status = 'error') AS errors"""
# The range lets DuckDB skip most of the store.
_CHOSEN = f"""
    run_id BETWEEN $low AND $high AND {is_among("run_id", "$runs")}
    AND ($tag::VARCHAR IS NULL OR list_contains(tags, $tag))"""
_TALLIES = f"""
    SELECT {{by}},
        count(*) FILTER (passes > 0 AND failures + errors = 0), count(*) FILTER (failures > 0),
        count(*) FILTER (errors > 0 AND failures = 0), count(rate), coalesce(sum(rate), 0),
        if(count(score) > 0, avg(coalesce(score, rate)), NULL)
    FROM (
        SELECT {{by}}, {COUNTS}, passes / nullif(passes + failures, 0) AS rate,
            avg(score) FILTER (status <> 'error') AS score
        FROM {{trials}} WHERE arm IS NULL AND status <> 'skip' AND {_CHOSEN}
        GROUP BY {{by}}, hash(case_id)  -- Quicker than by the text.
    )
    GROUP BY {{by}}"""
_CONDITIONS = f"""
    SELECT run_id, quantile_disc(seconds, [0.5, 0.95]), list(DISTINCT prompt_hash), list(DISTINCT tools_hash),
        (bit_xor(hash(case_id, case_hash)) FILTER (repeat = 0))::VARCHAR
    FROM trials WHERE arm IS NULL AND status <> 'skip' AND {_CHOSEN} GROUP BY run_id"""
# From `records`, since an error that was retried was still paid for.
_COSTS = f"SELECT run_id, sum(cost) FROM records WHERE {_CHOSEN} GROUP BY run_id"


def trend(reader: Reader, runs: Sequence[Run], tag: str | None = None) -> list[Point]:
    """A point for each of the runs that has trials of the tag. Give them oldest first."""
    params = _choosing(runs, tag)
    rows = reader.rows(_TALLIES.format(by="run_id", trials="trials"), params)
    tallies = {run_id: Tally(*counts) for run_id, *counts in rows}
    conditions = {run_id: rest for run_id, *rest in reader.rows(_CONDITIONS, params)}
    costs = dict(reader.rows(_COSTS, params))
    points = []
    known: dict[str, set[str]] = {}
    for run in (run for run in runs if run.run_id in tallies):
        (median, slow), prompts, tools, cases = conditions[run.run_id]
        changed = []
        for name, values in (("commit", [run.commit]), ("prompt", prompts), ("tools", tools), ("cases", [cases])):
            # A run that saw no tools, or only some of them, has not changed any.
            seen = set(filter(None, values))
            if seen and not seen <= known.setdefault(name, seen):
                changed.append(name)
                known[name] = seen
        points.append(Point(run, tallies[run.run_id], costs[run.run_id], (median, slow), changed))
    return points


def by_tag(reader: Reader, runs: Sequence[Run]) -> dict[str, dict[str, Tally]]:
    """By tag, and then by run."""
    sql = _TALLIES.format(by="tag, run_id", trials="(SELECT *, unnest(list_distinct(tags)) AS tag FROM trials)")
    found: dict[str, dict[str, Tally]] = defaultdict(dict)
    for tag, run_id, *counts in reader.rows(sql, _choosing(runs, None)):
        found[tag][run_id] = Tally(*counts)
    return found


def _choosing(runs: Sequence[Run], tag: str | None) -> dict[str, str | None]:
    ids = [run.run_id for run in runs]
    return {"runs": as_text(ids), "low": min(ids, default=""), "high": max(ids, default=""), "tag": tag}
