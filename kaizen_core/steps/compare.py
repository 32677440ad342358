"""`compare`: two stored runs, or two commits."""

import contextlib

from ..experiment.baseline import ensure_baseline
from ..experiment.session import Session
from ..experiment.versions import commit_variant, suite_at_if_valid
from ..gate.compare import compare as compare_outcomes
from ..records.errors import KaizenError
from ..records.suite import Gate
from ..records.trial import Outcome
from ..records.verdict import Comparison
from ..store import Store
from ..suite import load
from .show import find_run, named_run


def compare(session: Session, a: str, b: str) -> Comparison:
    """Both names are looked up first, since measuring a commit stores a run that would become `latest`."""
    runs = [find_run(session.store, name, session.suite.name) for name in (a, b)]
    first, second = (
        _run_outcomes(session, run.run_id) if run else _commit_outcomes(session, name)
        for name, run in zip((a, b), runs, strict=True)
    )
    return compare_outcomes(first, second, session.suite.gate.alpha)


def compare_runs(store: Store, a: str, b: str) -> Comparison:
    """For a caller that has a store and no suite."""
    alpha = Gate().alpha
    if config := named_run(store, b).config or named_run(store, a).config:
        with contextlib.suppress(KaizenError):
            suite = load(store.folder.parent / config)
            store, alpha = Store.beside(suite.path, suite.cases), suite.gate.alpha
    return compare_outcomes(store.outcomes(a), store.outcomes(b), alpha)


def _run_outcomes(session: Session, run_id: str) -> list[Outcome]:
    if not (outcomes := session.store.outcomes(run_id)):
        raise KaizenError(f"Run {run_id} has no trials outside the gate, so it cannot be compared.")
    return outcomes


def _commit_outcomes(session: Session, ref: str) -> list[Outcome]:
    """Today's cases on the commit's own agent. They are run if they have not been."""
    commit = session.repo.commit(ref) if session.checkout.commit else None
    if not commit:
        raise KaizenError(f"{ref!r} is neither a run nor a git ref. `kaizen runs` lists the runs.")
    variant = commit_variant(session, commit, suite_at_if_valid(session, commit))
    with session.open_executor() as executor:
        return ensure_baseline(session, executor, variant, session.suite.cases).outcomes
