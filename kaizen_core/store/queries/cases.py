"""How single cases did, and their trials."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...records.base import Arm, Status, as_text
from ...records.trends import Cell
from ...records.trial import Run, StoredTrial
from .. import lookup
from ..reader import Reader
from ..schema import is_among
from .trends import COUNTS

_IS_OWN = f"{lookup.IS_OWN_TRIAL} AND purpose <> 'rescore'"


class Latest(NamedTuple):
    """One definition of a case, in the latest run that has it."""

    case_id: str
    case_hash: str
    test: str | None
    tags: list[str]
    run_id: str
    passes: int
    failures: int
    errors: int


class Slot(NamedTuple):
    """Where a trial is stored."""

    seq: int
    status: Status
    repeat: int
    arm: Arm | None


def latest(reader: Reader, runs: Sequence[Run], case_ids: Collection[str] | None = None) -> list[Latest]:
    """Of these runs, which are newest first. A case's older definitions come before its newer ones."""
    sql = f"""
        SELECT case_id, case_hash, any_value(test), any_value(tags), run_id, {COUNTS}
        FROM trials WHERE arm IS NULL AND run_id IN $runs::VARCHAR[]
            AND ($cases::JSON IS NULL OR {is_among("case_id", "$cases")})
        GROUP BY case_id, case_hash, run_id
        QUALIFY max(seq) = max(max(seq)) OVER (PARTITION BY case_id, case_hash) ORDER BY max(seq)"""
    params = {"runs": [run.run_id for run in runs], "cases": None if case_ids is None else as_text(list(case_ids))}
    return list(itertools.starmap(Latest, reader.rows(sql, params)))


def cells(reader: Reader, runs: Sequence[Run], case_ids: Collection[str]) -> dict[str, dict[str, Cell]]:
    """By case, and then by run."""
    sql = f"""
        SELECT case_id, run_id, {COUNTS} FROM trials
        WHERE arm IS NULL AND run_id IN $runs::VARCHAR[] AND case_id IN $cases::VARCHAR[] GROUP BY ALL"""
    found: dict[str, dict[str, Cell]] = defaultdict(dict)
    for case_id, run_id, *counts in reader.rows(sql, {"runs": [r.run_id for r in runs], "cases": list(case_ids)}):
        found[case_id][run_id] = Cell(*counts)
    return found


def last_run_of(reader: Reader, case_id: str, case_hash: str | None, excluded: Collection[str]) -> str | None:
    """If there is one, a run that is not `excluded`, and that has this definition of the case."""
    sql = f"""
        SELECT arg_max(run_id, (run_id NOT IN ?::VARCHAR[], case_hash IS NOT DISTINCT FROM ?, seq))
        FROM records WHERE case_id = ? AND record = 'trial' AND arm IS NULL AND {_IS_OWN}"""
    run_id: str | None = reader.rows(sql, [list(excluded), case_hash, case_id])[0][0]
    return run_id


def slots(reader: Reader, case_id: str, run_id: str) -> list[Slot]:
    sql = "SELECT seq, status, repeat, arm FROM trials WHERE case_id = ? AND run_id = ? ORDER BY repeat, seq"
    return list(itertools.starmap(Slot, reader.rows(sql, [case_id, run_id])))


def last_pass(reader: Reader, case_id: str, run_id: str, before: int, excluded: Collection[str]) -> int | None:
    """The `seq` of the case's latest pass in that run, or else of the suite's own agent's before `before`.

    Runs that are `excluded` do not count, nor a base with edits, such as a fix that is not yet merged.
    """
    sql = f"""
        SELECT max(seq) FROM records WHERE case_id = $case_id AND status = 'pass'
            AND if(run_id = $run_id, arm IS NULL, {_IS_OWN} AND seq < $before
                AND (arm IS NULL OR NOT dirty) AND run_id NOT IN $excluded::VARCHAR[])"""
    params = {"case_id": case_id, "run_id": run_id, "before": before, "excluded": list(excluded)}
    seq: int | None = reader.rows(sql, params)[0][0]
    return seq


def trial(reader: Reader, seq: int) -> StoredTrial:
    return next(lookup.trials(reader, "seq = $seq", {"seq": seq}, newest_first=True))
