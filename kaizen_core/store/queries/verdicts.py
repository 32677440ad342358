"""What the gate decided, and what fixers did."""

import itertools
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from ...records.patch import Event, Fix
from ...records.trial import Trial
from ...records.verdict import Evaluation
from .. import lookup
from ..reader import Reader

_OUTCOME = "if(fixes.data ->> 'overfitted' = 'true', 'overfitted', fixes.verdict)"


class EvaluationRow(NamedTuple):
    evaluation_id: str
    at: datetime
    outcome: str
    """The verdict; or for a fixer's patch, what came of the attempt."""
    cases: list[str]
    """Those that changed."""


class AttemptRow(NamedTuple):
    run_id: str
    fingerprint: str
    attempt: int
    outcome: str | None
    """None until it has been judged."""
    cases: list[str]

    @property
    def key(self) -> str:
        return f"{self.run_id}.{self.fingerprint}.{self.attempt}"


def evaluations(reader: Reader, limit: int, also: str | None = None) -> list[EvaluationRow]:
    """The newest first, and `also` that one however old it is.

    A fixer's patch may go before the gate more than once, and be refused afterwards. Only an evaluation that its
    attempt ended with is listed.
    """
    sql = f"""
        SELECT evaluation_id, evaluated_at, coalesce(outcome, verdict), gained || regressed
        FROM evaluations LEFT JOIN (
            SELECT evaluation_id, arg_max({_OUTCOME}, seq) AS outcome FROM fixes GROUP BY evaluation_id
        ) USING (evaluation_id)
        WHERE outcome IS NOT NULL OR run_id NOT IN (SELECT run_id FROM run_records WHERE kind = 'fix')
        QUALIFY row_number() OVER (ORDER BY seq DESC) <= ? OR evaluation_id = ?
        ORDER BY seq DESC"""
    return list(itertools.starmap(EvaluationRow, reader.rows(sql, [limit, also])))


def evaluation(reader: Reader, evaluation_id: str) -> tuple[Evaluation, Fix | None]:
    """With the fix that it judged, if a fixer made the patch."""
    where = "WHERE evaluation_id = ? ORDER BY seq DESC LIMIT 1"
    for fix in lookup.decoded(reader, Fix, f"SELECT data FROM fixes {where}", [evaluation_id]):
        assert fix.evaluation
        return fix.evaluation, fix
    return lookup.decoded(reader, Evaluation, f"SELECT data FROM evaluations {where}", [evaluation_id])[0], None


def gate_trials(reader: Reader, evaluation: Evaluation, case_id: str, limit: int) -> list[Trial]:
    """The first of one case's trials in an evaluation, on both arms.

    Format 1 did not record a trial's evaluation. There they are the trials stored since the run's last other record.
    """
    ids = {"run_id": evaluation.run_id, "id": evaluation.evaluation_id}
    sql = """
        WITH others AS (FROM records WHERE run_id = $run_id AND record IN ('evaluation', 'fix', 'event')),
        own AS (SELECT min(seq) AS last FROM others WHERE (data ->> 'evaluation_id') = $id)
        SELECT coalesce(max(seq), 0), any_value(last) FROM own LEFT JOIN others ON seq < last"""
    [(first, last)] = reader.rows(sql, ids)
    where = """
        run_id = $run_id AND case_id = $case_id
        AND (evaluation_id = $id OR (purpose = 'gate' AND seq BETWEEN $first AND $last))"""
    params = {**ids, "case_id": case_id, "first": first, "last": last}
    return [found.trial for found in lookup.trials(reader, where, params, newest_first=False, limit=limit)]


def attempts(reader: Reader, limit: int, also: str | None = None) -> list[AttemptRow]:
    """Newest first, whether under way or over, and `also` the one with that key however old it is."""
    sql = f"""
        SELECT run_id, fingerprint, attempt, {_OUTCOME}, coalesce(nullif(attempted, []), cases, begun_on, [])
        FROM fixes FULL JOIN (
            SELECT run_id, fingerprint, attempt, min(seq) AS first_step,
                arg_min((data -> 'cases')::VARCHAR[], seq) AS begun_on
            FROM events GROUP BY ALL
        ) USING (run_id, fingerprint, attempt)
        QUALIFY row_number() OVER (ORDER BY coalesce(first_step, seq) DESC) <= ?
            OR concat_ws('.', run_id, fingerprint, attempt) = ?
        ORDER BY coalesce(first_step, seq) DESC"""
    return list(itertools.starmap(AttemptRow, reader.rows(sql, [limit, also])))


def attempt_detail(reader: Reader, attempt: AttemptRow) -> tuple[list[Event], Fix | None]:
    where, params = lookup.matching(run_id=attempt.run_id, fingerprint=attempt.fingerprint, attempt=attempt.attempt)
    events = lookup.decoded(reader, Event, f"SELECT data FROM events WHERE {where} ORDER BY seq", params)
    return events, next(iter(lookup.decoded(reader, Fix, f"SELECT data FROM fixes WHERE {where}", params)), None)


def on_branch(reader: Reader, branch: str) -> list[tuple[str, str | None]]:
    """Each run that put a fix on a branch of that name, with its pull request, newest first."""
    return reader.rows("SELECT run_id, pr_url FROM fixes WHERE branch = ? ORDER BY seq DESC", [branch])


def last_on_branch(reader: Reader, branch: str, run_id: str) -> Fix:
    sql = "SELECT data FROM fixes WHERE branch = ? AND run_id = ? ORDER BY seq DESC LIMIT 1"
    return lookup.decoded(reader, Fix, sql, [branch, run_id])[0]


def waiting_approvals(reader: Reader, live_runs: Collection[str]) -> list[Event]:
    """Requests for approval that a live fixer has not moved on from."""
    sql = """
        SELECT data FROM events ANTI JOIN fixes USING (run_id, fingerprint, attempt) WHERE run_id IN $live::VARCHAR[]
        QUALIFY seq = max(seq) OVER (PARTITION BY run_id, fingerprint, attempt) AND approval_id IS NOT NULL
        ORDER BY seq"""
    return lookup.decoded(reader, Event, sql, {"live": list(live_runs)}) if live_runs else []
