"""The control sample: which of the cases that a patch was not aimed at are run anyway."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import msgspec

from ..records.suite import Case, Gate
from .lookup import IS_OWN_TRIAL

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NO_ROTATION = "SELECT '' AS case_id, 0 AS turn, 0 AS waited WHERE false"
NO_DURATIONS = "SELECT '' AS case_id, 0.0 AS seconds WHERE false"
ROTATION = "SELECT case_id, tick AS turn, waited FROM rotation"
DURATIONS = f"""
    SELECT case_id, arg_max(seconds, seq) AS seconds FROM records
    WHERE status IN ('pass', 'fail') AND {IS_OWN_TRIAL} GROUP BY case_id"""

# The 1e-9 keeps 0.2 * 15, which is a little over 3 in binary, from rounding up to 4.
_DRAW = """
    WITH pool AS (
        SELECT
            case_id, stratum, waited,
            coalesce(seconds, avg(seconds) OVER (), 'infinity'::DOUBLE) AS seconds,
            row_number() OVER (ORDER BY turn NULLS FIRST, waited DESC NULLS LAST, md5($seed || case_id)) AS place
        FROM (SELECT unnest(from_json($cases, '[{{"case_id": "VARCHAR", "stratum": "VARCHAR"}}]'), recursive := true))
        LEFT JOIN ({rotation}) USING (case_id)
        LEFT JOIN ({durations}) USING (case_id)
    ),
    quota AS (
        SELECT *,
            row_number() OVER (PARTITION BY stratum ORDER BY place)
                <= ceil($fraction * count(*) OVER (PARTITION BY stratum) - 1e-9)
            OR (coalesce(waited, 0) + 1) * $fraction >= 1 - 1e-9 AS due
        FROM pool
    )
    SELECT case_id FROM quota
    QUALIFY due OR sum(if(due, 0, seconds)) OVER (ORDER BY place) < $budget
    ORDER BY place"""


def draw(
    con: "DuckDBPyConnection",
    cases: Sequence[Case],
    treatment: Collection[str],
    gate: Gate,
    seed: str,
    *,
    rotation: str = NO_ROTATION,
    durations: str = NO_DURATIONS,
) -> list[str]:
    """Sample the cases outside `treatment`: least recently covered first, and by `seed` among ties.

    A case's stratum is its first tag. Each stratum gives `control_fraction` of its cases, rounded up. A case that has
    waited a whole cycle is taken as well, so neither new cases nor a changing treatment can starve it. The sample
    then grows while the added cases' durations total under `control_seconds`; an unknown one counts as the mean.

    `rotation` and `durations` are queries on `con`. Without them, any connection will do.
    """
    treated = set(treatment)
    rest = [{"case_id": case.id, "stratum": next(iter(case.tags), None)} for case in cases if case.id not in treated]
    query = _DRAW.format(rotation=rotation, durations=durations if gate.control_seconds else NO_DURATIONS)
    params = {
        "cases": msgspec.json.encode(rest).decode(),  # Far quicker to bind than a list.
        "seed": seed,
        "fraction": float(gate.control_fraction),
        "budget": float(gate.control_seconds),
    }
    return [case_id for (case_id,) in con.execute(query, params).fetchall()]
