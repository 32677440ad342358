"""Finds stored runs and trials by the names that people give them."""

from pathlib import Path

from ..records.base import Arm
from ..records.errors import KaizenError, suggest
from ..records.results import worst
from ..records.trial import Run
from ..store import Store
from ..store.lookup import StoredTrial


def store_of(config: Path) -> Store:
    return Store(config.parent.resolve() / ".kaizen")


def find_run(store: Store, name: str) -> Run | None:
    """By its id, the six characters that end it, `latest`, `previous` or `baseline`."""
    runs = store.runs()
    whole = [
        run for run in runs if run.kind not in ("evaluate", "fix") and not (run.kind == "baseline" and run.only_ids)
    ]
    baselines = sorted((run for run in runs if run.kind == "baseline"), key=lambda run: bool(run.only_ids))
    named = {"latest": whole, "previous": whole[1:], "baseline": baselines}
    if name in named and not named[name]:
        raise KaizenError(
            f"There is no {name} run yet. Make one with `kaizen {'baseline' if name == 'baseline' else 'run'}`."
        )
    return next(iter(named.get(name) or (run for run in runs if name in (run.run_id, run.run_id[-6:]))), None)


def named_run(store: Store, name: str) -> Run:
    if not (run := find_run(store, name)):
        raise KaizenError(f"There is no run {name!r}. `kaizen runs` lists them.")
    return run


def find_trial(store: Store, case: str | None, run: str | None, repeat: int | None, arm: Arm | None) -> StoredTrial:
    """Of several repeats, the first that did worst, since that is the one that people look for."""
    run_id = named_run(store, run or "latest").run_id if run or not case else None
    if not case:
        if not (outcomes := store.outcomes(run_id or "")):
            raise KaizenError(f"Run {run_id} has only the gate's trials, or none. Name a case.")
        status = worst(outcome.status for outcome in outcomes)
        case = next(outcome.case_id for outcome in outcomes if outcome.status == status)
    if not (last := store.last_trial(case, run_id=run_id, arm=arm)):
        known = [row["case_id"] for row in store.query("SELECT DISTINCT case_id FROM trials")]
        hint = "Leave out the run or the arm." if case in known else suggest(case, known)
        raise KaizenError(f"No such trial of {case!r} is stored. {hint}")
    trials = [t for t in store.trials(last.run_id, case) if t.arm == last.trial.arm and repeat in (None, t.repeat)]
    if not trials:
        raise KaizenError(f"Run {last.run_id} has no repeat {repeat} of {case!r}. Repeats are counted from 0.")
    status = worst(trial.status for trial in trials)
    return StoredTrial(last.run_id, next(trial for trial in trials if trial.status == status))
