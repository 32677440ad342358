"""Questions that span runs: is the agent getting better, what broke and when, and what has not been looked at.

The gate's trials are left out: their cases are picked for failing, and half of them ran a candidate.
"""

import itertools
from datetime import datetime
from typing import Any, Literal, get_args

import msgspec

from ..records.base import Record
from . import lookup
from .session import Session

Standing = Literal["newly failing", "flaky", "failing", "errors", "repaired", "stable", "skipped"]

# Without the OFFSET, DuckDB parses each record again for every condition.
_LATEST = """
    SELECT run_id, started_at, commit, dirty FROM (FROM run_records OFFSET 0)
    WHERE kind NOT IN ('evaluate', 'fix') AND suite = $suite AND {} ORDER BY started_at DESC, seq DESC LIMIT $runs"""
_RECENT_RUNS = _LATEST.format("true")
# A run of some of the cases, or a copy of an old one, would look like a change in the agent.
_WHOLE_RUNS = _LATEST.format("finished_at IS NOT NULL AND only_ids = [] AND only_tags = [] AND kind <> 'rescore'")
_COUNTS = """
    count(*) FILTER (status = 'pass') AS passed, count(*) FILTER (status = 'fail') AS failed,
    count(*) FILTER (status = 'error') AS errors"""

_TREND = f"""
    WITH whole AS MATERIALIZED ({_WHOLE_RUNS})
    SELECT * EXCLUDE (dirty) FROM whole JOIN (
        SELECT
            run_id, {_COUNTS}, sum(cost) AS cost, quantile_disc(seconds, [0.5, 0.95]) AS seconds,
            list(DISTINCT prompt_hash) AS prompt_hashes, list(DISTINCT tools_hash) AS tools_hashes
        FROM trials
        WHERE ($runs::BIGINT IS NULL OR run_id IN (SELECT run_id FROM whole))
            AND arm IS NULL AND status <> 'skip' AND ($tag::VARCHAR IS NULL OR list_contains(tags, $tag))
        GROUP BY run_id
    ) USING (run_id)
    ORDER BY started_at"""


class Point(Record, frozen=True):
    """One run, in a trend."""

    run_id: str
    started_at: datetime
    commit: str | None
    passed: int
    failed: int
    errors: int
    cost: float | None
    seconds: tuple[float, float]
    """The median, and the 95th percentile."""
    changed: list[str]
    """Which of `commit`, `prompt` and `tools` differ from what was seen before."""


class Cell(Record, frozen=True):
    """How a case or a tag did in one run."""

    run_id: str
    passed: int
    failed: int
    errors: int


class CaseRow(Record, frozen=True):
    case_id: str
    standing: Standing
    cells: list[Cell]


class CaseGrid(Record, frozen=True):
    runs: list[str]
    """Oldest first."""
    rows: list[CaseRow]
    standings: dict[Standing, int]
    """Counts all the cases that match, whether or not they fit in `rows`."""


def suites(session: Session) -> list[str]:
    """The most recently run first."""
    return [name for (name,) in session.rows("SELECT suite FROM run_records GROUP BY suite ORDER BY max(seq) DESC")]


def run_labels(session: Session) -> dict[str, str]:
    """The runs that can be compared, newest first, each with a line that tells it from the others."""
    sql = """
        SELECT run_id, concat_ws(' · ', run_id, kind, commit[:7] || if(dirty, ' with edits', '')) FROM run_records
        WHERE kind NOT IN ('evaluate', 'fix') ORDER BY started_at DESC, seq DESC"""
    return dict(session.rows(sql))


def trend(session: Session, suite: str, runs: int | None = None, tag: str | None = None) -> list[Point]:
    """The latest `runs` of the whole suite, oldest first."""
    points = []
    known: dict[str, set[str]] = {}
    for row in session.dicts(_TREND, {"suite": suite, "runs": runs, "tag": tag}):
        hashes = {"commit": [row["commit"]], "prompt": row.pop("prompt_hashes"), "tools": row.pop("tools_hashes")}
        # A run that saw no tools, or only some of them, has not changed any.
        seen = {name: found for name, values in hashes.items() if (found := set(values) - {None})}
        row["changed"] = [name for name, values in seen.items() if not values <= known.get(name, values)]
        known = seen | {name: values for name, values in known.items() if name not in row["changed"]}
        points.append(msgspec.convert(row, Point))
    return points


def by_tag(session: Session, suite: str, runs: int) -> dict[str, list[Cell]]:
    """The tags that fail most come first."""
    sql = f"""
        SELECT tag, run_id, {_COUNTS} FROM (
            SELECT unnest(list_distinct(tags)) AS tag, run_id, status FROM trials
            SEMI JOIN ({_WHOLE_RUNS}) USING (run_id) WHERE arm IS NULL
        )
        GROUP BY tag, run_id ORDER BY sum(failed) OVER (PARTITION BY tag) DESC, tag"""
    rows = session.rows(sql, {"suite": suite, "runs": runs})
    return {tag: [Cell(*row[1:]) for row in group] for tag, group in itertools.groupby(rows, lambda row: row[0])}


def case_grid(session: Session, suite: str, runs: int, cases: int, search: str = "") -> CaseGrid:
    """The `cases` that most need a look, over the latest `runs`. `search` is part of an id, or a tag.

    One break and one repair are a history. A case is flaky if it changed more often, or within one clean commit;
    but a rare slip in its past does not hide that it now keeps failing.
    """
    sql = f"""
        WITH cells AS (
            SELECT case_id, run_id, recent.started_at, if(recent.dirty, NULL, recent.commit) AS commit, {_COUNTS}
            FROM trials JOIN ({_RECENT_RUNS}) recent USING (run_id)
            WHERE arm IS NULL AND (contains(lower(case_id), lower($search)) OR list_contains(tags, $search))
            GROUP BY ALL
        ),
        steps AS (
            SELECT *, if(passed + failed > 0, failed = 0, NULL) AS ok,
                ok <> lag(ok IGNORE NULLS) OVER earlier AS flipped, commit = lag(commit) OVER earlier AS same_code
            FROM cells WINDOW earlier AS (PARTITION BY case_id ORDER BY started_at)
        ),
        cases AS (
            SELECT case_id, list((run_id, passed, failed, errors)) AS cells, max(started_at) AS seen,
                arg_max(ok, started_at) AS latest_ok, sum(failed) AS failures,
                list(ok ORDER BY started_at DESC) FILTER (ok IS NOT NULL) AS oks,
                oks[list_position(oks, true):] AS before_break, CASE
                WHEN list_position(oks, true) > 2 AND list_avg(before_break::INTEGER[]) >= 0.9 THEN 'newly failing'
                WHEN bool_or(passed * failed > 0 OR flipped AND same_code) OR count_if(flipped) > 2 THEN 'flaky'
                WHEN NOT latest_ok THEN if(bool_or(ok), 'newly failing', 'failing')
                WHEN arg_max(errors, started_at) > 0 THEN 'errors'
                WHEN bool_or(ok) THEN if(bool_and(ok), 'stable', 'repaired')
                ELSE 'skipped' END AS standing
            FROM steps GROUP BY case_id
        )
        SELECT case_id, standing, cells, histogram(standing) OVER () FROM cases
        ORDER BY list_position($order, standing), seen DESC, latest_ok, failures DESC, case_id LIMIT $cases"""
    window = {"suite": suite, "runs": runs}
    order = list(get_args(Standing))
    rows = session.rows(sql, {**window, "search": search, "cases": cases, "order": order})
    return CaseGrid(
        runs=[row[0] for row in reversed(session.rows(_RECENT_RUNS, window))],
        rows=[CaseRow(case, standing, list(itertools.starmap(Cell, cells))) for case, standing, cells, _ in rows],
        standings={name: rows[0][3][name] for name in order if rows and name in rows[0][3]},
    )


def telling_trial(session: Session, case_id: str, run_id: str | None) -> lookup.StoredTrial | None:
    """The case's trial in that run, or else in its latest outside the gate. Among repeats, one that did not pass."""
    where, params = lookup.matching(case_id=case_id, run_id=run_id)
    sql = f"""
        SELECT seq FROM trials WHERE {where} {"" if run_id else "AND arm IS NULL"}
        ORDER BY max(seq) OVER (PARTITION BY run_id) DESC, status = 'pass', seq DESC LIMIT 1"""
    return _trial(session, sql, params)


def last_pass(session: Session, case_id: str, run_id: str) -> lookup.StoredTrial | None:
    """The case's latest pass in that run or an earlier one."""
    sql = """
        SELECT seq FROM trials WHERE case_id = $case_id AND status = 'pass'
            AND (arm IS DISTINCT FROM 'candidate' OR run_id = $run_id)
            AND seq <= (SELECT max(seq) FROM trials WHERE case_id = $case_id AND run_id = $run_id)
        ORDER BY seq DESC LIMIT 1"""
    return _trial(session, sql, {"case_id": case_id, "run_id": run_id})


def rotation_by_tag(session: Session, tags: int) -> list[dict[str, Any]]:
    """How many of each tag's cases have waited how long, for the `tags` that have waited longest. No tag is ''."""
    rows = session.dicts("""
        SELECT tag, waited, count(*) AS cases, count(*) FILTER (times_covered = 0) AS never
        FROM (SELECT unnest(if(len(tags) = 0, [''], list_distinct(tags))) AS tag, waited, times_covered FROM coverage)
        GROUP BY tag, waited ORDER BY max(waited) OVER (PARTITION BY tag) DESC, tag, waited""")
    shown = list(dict.fromkeys(row["tag"] for row in rows))[:tags]
    return [row for row in rows if row["tag"] in shown]


def rotation_totals(session: Session) -> dict[str, Any]:
    return session.dicts("""
        SELECT count(*) AS cases, count(*) FILTER (times_covered > 0) AS covered,
            count(*) FILTER (waited = 0) AS latest, max(waited) AS longest_wait
        FROM coverage""")[0]


def longest_waiting(session: Session, cases: int, runs: int) -> list[dict[str, Any]]:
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
    return session.dicts(sql, {"cases": cases, "runs": runs})


def _trial(session: Session, sql: str, params: dict[str, Any]) -> lookup.StoredTrial | None:
    found = session.rows(sql, params)
    return next(lookup.trials(session, "seq = $seq", {"seq": found[0][0]}, newest_first=True)) if found else None
