"""`compare`: two stored runs, or two commits."""

from ..experiment.baseline import ensure_baseline
from ..experiment.session import Session
from ..experiment.versions import commit_variant, suite_at_if_valid, suite_differences
from ..gate.compare import compare as compare_outcomes
from ..records.base import replace
from ..records.comparison import Comparison
from ..records.errors import KaizenError
from ..records.suite import Gate
from ..records.trial import Outcome
from .show import find_run


def compare(session: Session, a: str, b: str) -> Comparison:
    """Both names are looked up first, since measuring a commit stores a run that would become `latest`."""
    runs = [find_run(session.store, name, session.suite.name) for name in (a, b)]
    first, second = (
        _run_outcomes(session, run.run_id) if run else _commit_outcomes(session, name)
        for name, run in zip((a, b), runs, strict=True)
    )
    return compare_stored(first, second, session.suite.gate)


def compare_stored(first: list[Outcome], second: list[Outcome], gate: Gate) -> Comparison:
    return compare_outcomes(_with_lost_tests(first, second), _with_lost_tests(second, first), gate.alpha, gate.metric)


def _with_lost_tests(outcomes: list[Outcome], others: list[Outcome]) -> list[Outcome]:
    """Where a command failed outside its tests, as when a file does not import, the tests that it lacks have failed."""
    broken = {each.case_id for each in outcomes if each.test is None and each.status == "fail"}
    present = {each.case_id for each in outcomes}
    lost = (each for each in others if each.key.parent in broken and each.case_id not in present)
    return [*outcomes, *(replace(each, status="fail", score=0.0) for each in lost)]


def _run_outcomes(session: Session, run_id: str) -> list[Outcome]:
    if not (outcomes := session.store.outcomes(run_id)):
        raise KaizenError(f"Run {run_id} has no trials outside the gate, so it cannot be compared.")
    return outcomes


def _commit_outcomes(session: Session, ref: str) -> list[Outcome]:
    """Today's cases on the commit's own agent. They are run if this machine has not run them.

    No fresh pair checks these results, so any difference between two machines would count as one between the commits.
    """
    commit = session.repo.commit(ref) if session.checkout.commit else None
    if not commit:
        raise KaizenError(f"{ref!r} is neither a run nor a git ref. `kaizen runs` lists the runs.")
    own_suite = suite_at_if_valid(session, commit)
    if own_suite and (differences := suite_differences(own_suite, session.suite)):
        session.watcher.note(f"{ref} is run with today's cases, checks and hooks. {' '.join(differences)}")
    variant = commit_variant(session, commit, own_suite)
    with session.open_executor() as executor:
        return ensure_baseline(session, executor, variant, session.suite.cases, own_only=True).outcomes
