"""Questions about what the gate decided and what fixers did."""

from collections.abc import Collection
from typing import Any

from ...records.base import Record
from ...records.patch import Event, Fix
from ...records.verdict import Evaluation
from .. import lookup
from ..reader import Reader


class AttemptRow(Record, frozen=True):
    run_id: str
    fingerprint: str
    attempt: int
    verdict: str | None
    """None until it has been judged."""
    cases: list[str] | None

    @property
    def key(self) -> str:
        return f"{self.run_id}.{self.fingerprint}.{self.attempt}"


def evaluation_list(reader: Reader, limit: int, also: str | None = None) -> list[dict[str, Any]]:
    """The newest first, and `also` that one however old it is."""
    sql = """
        SELECT evaluation_id, evaluated_at, verdict, failing FROM evaluations
        QUALIFY row_number() OVER (ORDER BY seq DESC) <= ? OR evaluation_id = ? ORDER BY seq DESC"""
    return reader.dicts(sql, [limit, also])


def evaluation(reader: Reader, evaluation_id: str) -> tuple[Evaluation, Fix | None]:
    """With the fix that it judged, if a fixer made the patch."""
    where = "WHERE evaluation_id = ? ORDER BY seq DESC"
    found = lookup.decoded(reader, Evaluation, f"SELECT data FROM evaluations {where}", [evaluation_id])
    fixes = lookup.decoded(reader, Fix, f"SELECT data FROM fixes {where}", [evaluation_id])
    return found[0], next(iter(fixes), None)


def attempts(reader: Reader) -> list[AttemptRow]:
    """Newest first, whether under way or over."""
    sql = """
        SELECT run_id, fingerprint, attempt, verdict, cases FROM fixes FULL JOIN (
            SELECT run_id, fingerprint, attempt, max(seq) AS last_step FROM events GROUP BY ALL
        ) USING (run_id, fingerprint, attempt)
        ORDER BY greatest(seq, last_step) DESC"""
    return [AttemptRow(*row) for row in reader.rows(sql)]


def attempt_detail(reader: Reader, attempt: AttemptRow) -> tuple[list[Event], Fix | None]:
    where, params = lookup.matching(run_id=attempt.run_id, fingerprint=attempt.fingerprint, attempt=attempt.attempt)
    events = lookup.decoded(reader, Event, f"SELECT data FROM events WHERE {where} ORDER BY seq", params)
    return events, next(iter(lookup.decoded(reader, Fix, f"SELECT data FROM fixes WHERE {where}", params)), None)


def waiting_approvals(reader: Reader, live_runs: Collection[str]) -> list[Event]:
    """Requests for approval that a live fixer has not moved on from."""
    sql = """
        SELECT data FROM events ANTI JOIN fixes USING (run_id, fingerprint, attempt)
        WHERE list_contains(?::VARCHAR[], run_id)
        QUALIFY seq = max(seq) OVER (PARTITION BY run_id, fingerprint, attempt) AND approval_id IS NOT NULL
        ORDER BY seq"""
    return lookup.decoded(reader, Event, sql, [list(live_runs)])
