"""`optimize`: searches for a better prompt, tests it once on held-out cases, and leaves it on a branch."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ..experiment.baseline import ensure_baseline
from ..experiment.conditions import settings_hash
from ..experiment.executor import Executor
from ..experiment.experiment import Experiment
from ..experiment.gating import cases_for_gate
from ..experiment.recorder import Recorder, new_run, recording
from ..experiment.session import Session
from ..optimizer.held_out import Split, split
from ..prompts.checkpoint import Checkpoint
from ..prompts.optimizing import Optimizing
from ..prompts.prompt_files import PromptFiles
from ..prompts.proposals import Proposals
from ..records.base import Record, digest, replace
from ..records.errors import KaizenError, Outage, OverBudget
from ..records.optimization import Optimization
from ..records.suite import Case
from ..records.trial import Run
from ..records.variant import Tip, Variant
from ..report.optimization import commit_message
from .starting_point import starting_point

MIN_BUDGET = 100
_MIN_CASES = 3
"""On each side of the split."""
_FEW_HELD_OUT = 20
_TRIALS_PER_CASE, _DEFAULT_BUDGETS = 8, (400, 3200)


class OptimizeOptions(Record, frozen=True):
    budget: int | None = None
    fixer: str | None = None
    resume: bool = False
    base_branch: str | None = None
    at: Tip | None = None


def optimize(session: Session, options: OptimizeOptions) -> Optimization:
    if options.budget is not None and options.budget < MIN_BUDGET:
        raise KaizenError(
            f"A budget of {options.budget} is too small for a search and a proof. Give {MIN_BUDGET} or more."
        )
    with session.store.lock("optimize"):
        session, tip = starting_point(session, options.base_branch, options.at)
        assert tip.commit
        base, files = Variant(commit=tip.commit, tree=tip.commit), PromptFiles(session, tip.commit)
        with session.open_executor() as executor:
            cases, listing_trials = _cases(session, executor, base)
            earlier = session.store.optimizations()
            run = new_run(
                session,
                "optimize",
                base,
                resume_key=_resume_key(session, base, files),
                settings_hash=settings_hash(session),
            )
            with contextlib.closing(Proposals(session, options.fixer, files, cases.values())) as proposals:
                halves = _split(list(cases.values()), earlier)
                if (held := len(halves.held_out)) < _FEW_HELD_OUT:
                    session.watcher.note(f"With {held} held-out cases, only a very large gain can be proven.")
                if options.resume:
                    run, record = _unfinished(session, run, earlier, options.budget)
                    halves = _split(list(cases.values()), [record])  # Runs received since may have split otherwise.
                else:
                    record = _new_record(session, run, tip, halves, earlier, options.budget, proposals.proposer.name)
                    at_once = executor.trials_at_once()
                    record = replace(record, trials=listing_trials, listing_trials=listing_trials, at_once=at_once)
                with recording(session, run, is_new=not options.resume) as recorder:
                    recorder.add(record)
                    experiment = Experiment(session, executor, recorder, cases)
                    checkpoint = Checkpoint(_checkpoint_path(session, run.run_id))
                    optimizing = Optimizing(experiment, files, halves, proposals, checkpoint, record)
                    record = _search_and_prove(session, recorder, optimizing)
    if record.verdict:
        checkpoint.remove()
    return replace(record, usage=session.store.usage(run.run_id))


def _search_and_prove(session: Session, recorder: Recorder, optimizing: Optimizing) -> Optimization:
    """However it ends, the best prompt so far is stored and left on a branch."""
    try:
        optimizing.search()
        optimizing.prove()
    except (Outage, OverBudget) as problem:
        stopped = replace(optimizing.record, stopped=str(problem), outage=isinstance(problem, Outage))
        return _conclude(session, recorder, stopped)
    except BaseException:
        if branch := _conclude(session, recorder, replace(optimizing.record, stopped="It was interrupted.")).branch:
            session.watcher.note(f"The best prompt so far is on the branch {branch}. It has not been tested.")
        raise
    return _conclude(session, recorder, optimizing.record)


def _conclude(session: Session, recorder: Recorder, record: Optimization) -> Optimization:
    recorder.complete = record.verdict is not None
    branch = None
    if record.tree and (record.held_out is None or record.held_out.estimate > 0):
        prefix = session.suite.gate.branch_prefix.rstrip("/").removesuffix("/fix")
        name = f"{prefix}/optimize/{record.tree[:8]}{'' if record.verdict == 'better' else '-not-proven'}"
        branch = session.repo.make_branch(name, record.base, record.tree, commit_message(record), set())
    if record.branch and record.branch != branch:  # From before the run was resumed.
        _remove_own_branch(session, record.branch)
    record = replace(record, branch=branch)
    recorder.add(record)
    return record


def _remove_own_branch(session: Session, branch: str) -> None:
    """Its name has its tree in it, so a person's commits show. Git itself refuses one that is checked out."""
    if (tip := session.repo.commit(f"refs/heads/{branch}")) and session.repo.tree(tip)[:8] in branch:
        session.repo.try_git("branch", "--delete", "--force", branch)


def _cases(session: Session, executor: Executor, base: Variant) -> tuple[dict[str, Case], int]:
    """The cases, with a test runner's command replaced by its tests, and the trials that it took to list those."""
    cases = cases_for_gate(session.suite)
    if not any(case.adapter for case in cases):
        return {case.id: case for case in cases}, 0
    baseline = ensure_baseline(session, executor, base, cases, runners_only=True)
    skipped = set(baseline.having("skip"))
    listed = {name: case for name, case in baseline.cases.items() if name not in skipped}
    return listed, len(baseline.outcomes) - len(baseline.reused)


def _split(cases: list[Case], earlier: Sequence[Optimization]) -> Split:
    halves = split(
        cases,
        held_before={name for old in earlier for name in old.held_out_ids},
        searched_before={name for old in earlier for name in old.search_ids},
    )
    if min(len(halves.search), len(halves.held_out)) < _MIN_CASES:
        raise KaizenError(
            f"There are too few cases: {len(halves.search)} to search on and {len(halves.held_out)} to hold out, and "
            f"each needs {_MIN_CASES} or more. Cases with the same input count as one. Add cases, or use `kaizen fix`."
        )
    return halves


def _new_record(
    session: Session, run: Run, tip: Tip, halves: Split, earlier: Sequence[Optimization], budget: int | None, fixer: str
) -> Optimization:
    assert tip.commit
    held_out = [name for family in halves.held_out for name in family]
    least, most = _DEFAULT_BUDGETS
    return Optimization(
        run_id=run.run_id,
        base=tip.commit,
        base_branch=tip.branch,
        proposer=fixer,
        budget=budget or min(max(_TRIALS_PER_CASE * (len(halves.search) + len(held_out)), least), most),
        metric=session.suite.gate.metric,
        alpha=session.suite.gate.alpha,
        search_ids=halves.search,
        held_out_ids=held_out,
        earlier_proofs=sum(bool(old.proof_trials and set(old.held_out_ids) & set(held_out)) for old in earlier),
    )


def _resume_key(session: Session, base: Variant, files: PromptFiles) -> str:
    """All that the search's steps depend on, beside the answers that it is given."""
    suite = session.suite
    cases = [(case.hash, case.agent, case.split, case.tags) for case in suite.cases]
    return digest([base.commit, files.paths, cases, suite.gate.metric])


def _unfinished(
    session: Session, wanted: Run, earlier: Sequence[Optimization], budget: int | None
) -> tuple[Run, Optimization]:
    received = session.store.received_runs()
    earlier = [old for old in earlier if old.run_id not in received]
    record = next((old for old in earlier if not old.verdict), None)
    if not record or record is not earlier[0] or not _checkpoint_path(session, record.run_id).exists():
        raise KaizenError("There is no unfinished run of `kaizen optimize` to resume. Leave out --resume to start one.")
    run = next(run for run in session.store.runs() if run.run_id == record.run_id)
    if (run.resume_key, run.settings_hash) != (wanted.resume_key, wanted.settings_hash):
        raise KaizenError(
            f"The commit, the cases or the settings have changed since {run.run_id} began, so it cannot be resumed. "
            "Leave out --resume to start again."
        )
    # A kill leaves no record of its own, and the errors of a proof are run again in place.
    stored = [
        trial for trial in session.store.trials(run.run_id) if (trial.purpose, trial.status) != ("proof", "error")
    ]
    trials = record.listing_trials + len(stored)
    return run, replace(record, budget=budget or record.budget, trials=trials, stopped=None, outage=False)


def _checkpoint_path(session: Session, run_id: str) -> Path:
    return session.store.folder / "checkpoints" / run_id
