"""Which cases the control samples have covered, and which have waited."""

import itertools
from collections.abc import Collection

from ...records.trends import Wait
from ..reader import Reader


def waits(reader: Reader) -> list[Wait]:
    """Every case that an evaluation has known of, including any that are gone."""
    return list(itertools.starmap(Wait, reader.rows("SELECT case_id, tags, waited, last_covered_at FROM coverage")))


def parts(reader: Reader, case_ids: Collection[str], runs: int) -> dict[str, list[str | None]]:
    """Each case's part in each of the latest `runs` that drew a control, oldest first."""
    sql = "SELECT run_id FROM records WHERE record = 'coverage' GROUP BY run_id ORDER BY min(seq) DESC LIMIT ?"
    run_ids = [run_id for (run_id,) in reversed(reader.rows(sql, [runs]))]
    sql = """
        SELECT case_id, run_id, arg_min(split, seq) FROM records
        WHERE record = 'coverage' AND split <> 'waiting' AND case_id IN $cases::VARCHAR[] AND run_id IN $runs::VARCHAR[]
        GROUP BY ALL"""
    rows = reader.rows(sql, {"cases": list(case_ids), "runs": list(run_ids)})
    splits = {(case_id, run_id): split for case_id, run_id, split in rows}
    return {case_id: [splits.get((case_id, run_id)) for run_id in run_ids] for case_id in case_ids}
