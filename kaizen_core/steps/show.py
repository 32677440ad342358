"""`show`: finds stored runs and trials by the names that people give them."""

import functools

from ..records.base import Arm
from ..records.errors import KaizenError, suggest
from ..records.results import worst
from ..records.trial import Run, StoredTrial
from ..store import Store

_SHORT_ID = 6


def find_run(store: Store, name: str, suite: str | None = None) -> Run | None:
    """By its id or the six characters that end it; or this suite's `latest`, `previous` or `baseline`.

    Runs of format 1 did not record their suite file, and are told apart by the `suite` name if it is given.
    """
    if name not in ("latest", "previous", "baseline"):
        return next((run for run in store.runs() if name in (run.run_id, run.run_id[-_SHORT_ID:])), None)
    runs = [
        run for run in store.runs_with_results() if run.config or run.kind == "import" or suite in (None, run.suite)
    ]
    # `evaluate` and `fix` store a filtered baseline of just the cases that they lack.
    top_ups = [run for run in runs if run.kind == "baseline" and run.only_ids]
    whole = [run for run in runs if not (run.kind == "baseline" and run.only_ids)]
    # Neither a colleague's run nor a look at another commit may come between two of one's own.
    received = store.received_runs()
    current = [run for run in whole if not run.is_of_another_commit] or whole
    own = [run for run in current if run.run_id not in received] or current
    found = {
        "latest": own,
        "previous": own[1:] or (own and whole[whole.index(own[0]) + 1 :]),
        "baseline": [run for run in whole if run.kind == "baseline"] or top_ups,
    }[name]
    if not found:
        command = "baseline" if name == "baseline" else "run"
        raise KaizenError(f"There is no {name} run yet. Make one with `kaizen {command}`.")
    return found[0]


def named_run(store: Store, name: str, suite: str | None = None) -> Run:
    if not (run := find_run(store, name, suite)):
        raise KaizenError(f"There is no run {name!r}. `kaizen runs` lists them.")
    return run


def find_trial(
    store: Store, case: str | None, run: str | None, repeat: int | None, arm: Arm | None, variant: str | None = None
) -> StoredTrial:
    """Of several repeats, the first that did worst, since that is the one that people look for."""
    if variant and not (run or case):
        run = _latest_run_of(store, variant)
    run_id = named_run(store, run or "latest").run_id if run or not case else None
    if not case:
        if not (outcomes := store.outcomes(run_id or "")):
            raise KaizenError(f"Run {run_id} has only the gate's trials, or none. Name a case.")
        status = worst(outcome.status for outcome in outcomes)
        case = next(outcome.case_id for outcome in outcomes if outcome.status == status)
    find = functools.partial(store.last_trial, case, run_id=run_id, arm=arm, variant=variant)
    if not (last := (not run_id and find(except_runs=_not_of_this_checkout(store))) or find()):
        known = store.case_ids()
        hint = (
            "Leave out the run or the arm, or name another run or variant." if case in known else suggest(case, known)
        )
        raise KaizenError(f"No such trial of {case!r} is stored. {hint}")
    version = (last.trial.arm, last.trial.variant, last.trial.commit)
    trials = [t for t in store.trials(last.run_id, case) if (t.arm, t.variant, t.commit) == version]
    trials = [trial for trial in trials if repeat in (None, trial.repeat)]
    if not trials:
        raise KaizenError(f"Run {last.run_id} has no repeat {repeat} of {case!r}. Repeats are counted from 0.")
    status = worst(trial.status for trial in trials)
    return StoredTrial(last.run_id, next(trial for trial in trials if trial.status == status))


def _not_of_this_checkout(store: Store) -> list[str]:
    received = store.received_runs()
    return [run.run_id for run in store.runs() if run.is_of_another_commit or (run.dirty and run.run_id in received)]


def _latest_run_of(store: Store, variant: str) -> str:
    runs = [run for run in store.runs(this_suite=True) if run.variant == variant and run.kind in ("run", "baseline")]
    if not runs:
        raise KaizenError(f"There is no run of the variant {variant!r}. Name a case, or make one with `kaizen run`.")
    return runs[0].run_id
