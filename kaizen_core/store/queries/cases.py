"""What broke, and when. The gate's trials and other variants' are left out unless a run is named."""

import itertools
from collections import Counter
from typing import Any, NamedTuple, get_args

from ...records.standing import Result, Standing, standing
from ...records.trends import CaseGrid, CaseRow, Cell
from ...records.trial import StoredTrial
from .. import lookup
from ..reader import Reader
from .trends import COUNTS, RECENT_RUNS

_CELLS = f"""
    SELECT case_id, run_id, position, any_value(baseline_key) AS conditions, {COUNTS}
    FROM trials JOIN ({RECENT_RUNS}) USING (run_id)
    WHERE arm IS NULL AND (contains(lower(case_id), lower($search)) OR list_contains(tags, $search))
    GROUP BY ALL"""
_URGENCY = get_args(Standing)


class _Summary(NamedTuple):
    case_id: str
    last_position: int
    passes: int
    failures: int
    latest_failed: bool
    latest_errors: int
    mixed_cells: list[tuple[str, str | None, int, int]] | None
    """Run, conditions, passes and failures, oldest first. Only a case with both results has them."""


def case_grid(reader: Reader, suite: str, runs: int, cases: int, search: str = "") -> CaseGrid:
    """The `cases` that most need a look, over the latest `runs`. `search` is part of an id, or a tag."""
    window = {"suite": suite, "runs": runs}
    code = {
        run_id: run_id if dirty or not commit else commit
        for run_id, _, commit, dirty, _ in reader.rows(RECENT_RUNS, window)
    }
    reader.rows(f"CREATE OR REPLACE TEMP TABLE cells AS {_CELLS}", {**window, "search": search})
    rows = reader.rows("""
        SELECT
            case_id, max(position), sum(passed) AS passes, sum(failed) AS failures,
            coalesce(arg_max(failed > 0, position) FILTER (passed + failed > 0), false), arg_max(errors, position),
            if(passes > 0 AND failures > 0, list((run_id, conditions, passed, failed) ORDER BY position), NULL)
        FROM cells GROUP BY case_id""")
    summaries = list(itertools.starmap(_Summary, rows))
    standings = {case.case_id: _standing(case, code) for case in summaries}

    def urgency(case: _Summary) -> tuple[Any, ...]:
        rank = _URGENCY.index(standings[case.case_id])
        return rank, -case.last_position, not case.latest_failed, -case.failures, case.case_id

    shown = [case.case_id for case in sorted(summaries, key=urgency)[:cases]]
    sql = "SELECT case_id, list((run_id, passed, failed, errors)) FROM cells WHERE case_id IN ? GROUP BY case_id"
    cells = dict(reader.rows(sql, [shown])) if shown else {}
    counts = Counter(standings.values())
    return CaseGrid(
        runs=list(reversed(code)),
        rows=[CaseRow(name, standings[name], list(itertools.starmap(Cell, cells[name]))) for name in shown],
        standings={name: counts[name] for name in _URGENCY if counts[name]},
    )


def _standing(case: _Summary, code: dict[str, str]) -> Standing:
    results = []
    for run_id, conditions, passed, failed in case.mixed_cells or ():
        # Repeats have no order. Failures go first, so that they do not look like the start of a break.
        same = code[run_id] + (conditions or "")
        results += [Result(False, same)] * failed + [Result(True, same)] * passed
    if not case.mixed_cells and (case.passes or case.failures):
        results = [Result(case.passes > 0, "")]
    found = standing(results)
    return "errors" if case.latest_errors and found in ("stable", "repaired", "skipped") else found


def trial_to_show(reader: Reader, case_id: str, run_id: str | None) -> StoredTrial | None:
    """The case's trial in that run, or else in its latest outside the gate. Among repeats, one that did not pass."""
    where, params = lookup.matching(case_id=case_id, run_id=run_id)
    sql = f"""
        SELECT seq FROM trials WHERE {where} {"" if run_id else f"AND arm IS NULL AND {lookup.IS_OWN_TRIAL}"}
        ORDER BY max(seq) OVER (PARTITION BY run_id) DESC, status = 'pass', seq DESC LIMIT 1"""
    return _trial(reader, sql, params)


def last_pass(reader: Reader, case_id: str, run_id: str) -> StoredTrial | None:
    """The case's latest pass in that run or an earlier one."""
    sql = f"""
        SELECT seq FROM trials WHERE case_id = $case_id AND status = 'pass'
            AND ({lookup.IS_OWN_TRIAL} OR run_id = $run_id)
            AND seq <= (SELECT max(seq) FROM trials WHERE case_id = $case_id AND run_id = $run_id)
        ORDER BY seq DESC LIMIT 1"""
    return _trial(reader, sql, {"case_id": case_id, "run_id": run_id})


def _trial(reader: Reader, sql: str, params: dict[str, Any]) -> StoredTrial | None:
    found = reader.rows(sql, params)
    return next(lookup.trials(reader, "seq = $seq", {"seq": found[0][0]}, newest_first=True)) if found else None
