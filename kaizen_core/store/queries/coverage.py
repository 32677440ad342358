"""Which cases the control samples have covered, and which have waited."""

from typing import Any

from ..reader import Reader


def rotation_by_tag(reader: Reader, tags: int) -> list[dict[str, Any]]:
    """How many of each tag's cases have waited how long, for the `tags` that have waited longest. No tag is ''."""
    rows = reader.dicts("""
        SELECT tag, waited, count(*) AS cases, count(*) FILTER (times_covered = 0) AS never
        FROM (SELECT unnest(if(len(tags) = 0, [''], list_distinct(tags))) AS tag, waited, times_covered FROM coverage)
        GROUP BY tag, waited ORDER BY max(waited) OVER (PARTITION BY tag) DESC, tag, waited""")
    shown = list(dict.fromkeys(row["tag"] for row in rows))[:tags]
    return [row for row in rows if row["tag"] in shown]


def rotation_totals(reader: Reader) -> dict[str, Any]:
    return reader.dicts("""
        SELECT count(*) AS cases, count(*) FILTER (times_covered > 0) AS covered,
            count(*) FILTER (waited = 0) AS latest, max(waited) AS longest_wait
        FROM coverage""")[0]


def longest_waiting(reader: Reader, cases: int, runs: int) -> list[dict[str, Any]]:
    """Each with `splits`: its part in each of the latest `runs` that drew a control, oldest first."""
    sql = """
        WITH draws AS (SELECT case_id, run_id, split, seq FROM records WHERE record = 'coverage'),
        latest AS (SELECT run_id, min(seq) AS first FROM draws GROUP BY run_id ORDER BY first DESC LIMIT $runs),
        waiting AS (SELECT * EXCLUDE (run_id) FROM coverage ORDER BY waited DESC, times_covered, case_id LIMIT $cases),
        parts AS (
            SELECT case_id, first, arg_min(draws.split, draws.seq) FILTER (draws.split <> 'waiting') AS split
            FROM waiting CROSS JOIN latest LEFT JOIN draws USING (case_id, run_id) GROUP BY ALL
        )
        FROM waiting JOIN (SELECT case_id, list(split ORDER BY first) AS splits FROM parts GROUP BY ALL) USING (case_id)
        ORDER BY waited DESC, times_covered, case_id"""
    return reader.dicts(sql, {"cases": cases, "runs": runs})
