"""Compares two stored runs, or two commits."""

from ..gate.compare import compare as mcnemar
from ..records.errors import KaizenError
from ..records.trial import Outcome
from ..records.verdict import Comparison
from .baselines import ensure_baseline
from .lab import open_lab, repository
from .looking import find_run
from .session import Session


def compare(session: Session, a: str, b: str) -> Comparison:
    return mcnemar(_outcomes(session, a), _outcomes(session, b), session.suite.gate.alpha)


def _outcomes(session: Session, name: str) -> list[Outcome]:
    """A commit's are those of today's cases, which are run on it if they have not been."""
    if run := find_run(session.store, name):
        if not (outcomes := session.store.outcomes(run.run_id)):
            raise KaizenError(f"Run {run.run_id} has no trials outside the gate, so it cannot be compared.")
        return outcomes
    if not session.state.commit or not repository(session).commit(name):
        raise KaizenError(f"{name!r} is neither a run nor a git ref. `kaizen runs` lists the runs.")
    with open_lab(session, name, own_suite=False) as lab:
        hashes = {case.hash for case in ensure_baseline(lab, session.suite.cases).cases.values()}
        return [outcome for outcome in session.store.measured(lab.commit) if outcome.case_hash in hashes]
