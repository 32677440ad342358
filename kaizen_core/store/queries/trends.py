"""Whether the agent is getting better, run by run.

The gate's trials are left out: their cases are picked for failing, and half of them ran a candidate. So are
other variants than the suite's own agent.
"""

import itertools

import msgspec

from ...records.trends import Cell, Point
from ..lookup import HAS_RESULTS, IS_OWN_RUN
from ..reader import Reader

_LATEST = f"""
    SELECT run_id, started_at, commit, dirty, position FROM run_records
    WHERE {IS_OWN_RUN} AND suite = $suite AND {{}} ORDER BY position DESC LIMIT $runs"""
RECENT_RUNS = _LATEST.format("true")
# A run of some of the cases, or a copy of an old one, would look like a change in the agent.
_WHOLE_RUNS = _LATEST.format("finished_at IS NOT NULL AND only_ids = [] AND only_tags = [] AND kind <> 'rescore'")
COUNTS = """
    count(*) FILTER (status = 'pass') AS passed, count(*) FILTER (status = 'fail') AS failed,
    count(*) FILTER (status = 'error') AS errors"""

_TREND = f"""
    WITH whole AS MATERIALIZED ({_WHOLE_RUNS})
    SELECT * EXCLUDE (dirty, position) FROM whole JOIN (
        SELECT
            run_id, {COUNTS}, sum(cost) AS cost, quantile_disc(seconds, [0.5, 0.95]) AS seconds,
            list(DISTINCT prompt_hash) AS prompt_hashes, list(DISTINCT tools_hash) AS tools_hashes
        FROM trials
        WHERE ($runs::BIGINT IS NULL OR run_id IN (SELECT run_id FROM whole))
            AND arm IS NULL AND status <> 'skip' AND ($tag::VARCHAR IS NULL OR list_contains(tags, $tag))
        GROUP BY run_id
    ) USING (run_id)
    ORDER BY position"""


def suites(reader: Reader) -> list[str]:
    """The most recently run first."""
    return [name for (name,) in reader.rows("SELECT suite FROM run_records GROUP BY suite ORDER BY max(position) DESC")]


def run_labels(reader: Reader) -> dict[str, str]:
    """The runs that can be compared, newest first, each with a line that tells it from the others."""
    sql = f"""
        SELECT run_id,
            concat_ws(' · ', run_id, kind, nullif(variant, 'default'), commit[:7] || if(dirty, ' with edits', ''))
        FROM run_records WHERE {HAS_RESULTS} ORDER BY position DESC"""
    return dict(reader.rows(sql))


def trend(reader: Reader, suite: str, runs: int | None = None, tag: str | None = None) -> list[Point]:
    """The latest `runs` of the whole suite, oldest first."""
    points = []
    known: dict[str, set[str]] = {}
    for row in reader.dicts(_TREND, {"suite": suite, "runs": runs, "tag": tag}):
        hashes = {"commit": [row["commit"]], "prompt": row.pop("prompt_hashes"), "tools": row.pop("tools_hashes")}
        # A run that saw no tools, or only some of them, has not changed any.
        seen = {name: found for name, values in hashes.items() if (found := set(values) - {None})}
        row["changed"] = [name for name, values in seen.items() if not values <= known.get(name, values)]
        known = seen | {name: values for name, values in known.items() if name not in row["changed"]}
        points.append(msgspec.convert(row, Point))
    return points


def by_tag(reader: Reader, suite: str, runs: int) -> dict[str, list[Cell]]:
    """The tags that fail most come first."""
    sql = f"""
        SELECT tag, run_id, {COUNTS} FROM (
            SELECT unnest(list_distinct(tags)) AS tag, run_id, status FROM trials
            SEMI JOIN ({_WHOLE_RUNS}) USING (run_id) WHERE arm IS NULL
        )
        GROUP BY tag, run_id ORDER BY sum(failed) OVER (PARTITION BY tag) DESC, tag"""
    rows = reader.rows(sql, {"suite": suite, "runs": runs})
    return {tag: [Cell(*row[1:]) for row in group] for tag, group in itertools.groupby(rows, lambda row: row[0])}
