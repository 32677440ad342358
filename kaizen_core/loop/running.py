"""Running the suite: on the checkout or on a commit, from the start or from where a run stopped."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from ..policy.patterns import CODE_SUFFIXES
from ..records.base import Record, Status, digest, replace
from ..records.errors import KaizenError
from ..records.results import RunResult
from ..records.suite import Case
from ..records.trial import Run, Trial
from ..runner import Job, Runner, Stamp
from ..runner.workspace import in_checkout
from ..suite import select
from ..suite.select import with_prerequisites
from .prompts import prompt_hash
from .recording import new_run, recording
from .session import Session, Sink
from .summary import summarise

Execute = Callable[[Sequence[Job], Sink], None]


class RunOptions(Record, frozen=True):
    ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    repeats: int | None = None
    ref: str | None = None
    """Test this commit, with its own suite, in a worktree."""
    resume: bool = False
    retry_errors: bool = False
    run_id: str | None = None
    """The run to go on with if it exists, and otherwise the new run's id."""


def run(session: Session, options: RunOptions) -> RunResult:
    options = _naming_tests(session, options)
    earlier = None if options.run_id else _earlier_run(session, options)
    if earlier and earlier.kind == "baseline" and earlier.commit and session.state.dirty:
        return baseline(session, options)  # It goes on as it began: without the edits.
    with _place(session, options.ref) as (session, execute):
        return execute_run(session, execute, "run", options)


def baseline(session: Session, options: RunOptions) -> RunResult:
    """A baseline belongs to a commit, so uncommitted edits are left out. The cases are those of the suite as it is."""
    state = session.state
    if not state.commit:
        session.watcher.note("There is no git commit here, so `evaluate` and `fix` cannot use this baseline.")
    elif state.dirty and not options.ref:
        session.watcher.note(f"Leaving out uncommitted edits: this is the baseline of {state.commit[:10]}.")
    ref = options.ref or (state.commit if state.dirty else None)
    with _place(session, ref, own_suite=bool(options.ref)) as (session, execute):
        return execute_run(session, execute, "baseline", options)


def execute_run(
    session: Session,
    execute: Execute,
    kind: Literal["run", "baseline"],
    options: RunOptions,
    cases: list[Case] | None = None,
) -> RunResult:
    """Run `cases`, by default those that the options choose, as one stored run."""
    run = _earlier_run(session, options) or new_run(
        session,
        kind,
        options.run_id,
        repeats=options.repeats or session.suite.settings.repeats,
        only_ids=list(options.ids),
        only_tags=list(options.tags),
    )
    cases = cases or select(session.suite.cases, run.only_ids, run.only_tags)
    key = _resume_key(session, cases)
    if run.resume_key and run.resume_key != key:
        raise KaizenError(f"The code or the cases have changed since run {run.run_id}. Start a new run instead.")
    stored = session.store.outcomes(run.run_id) if run.resume_key else []
    done: dict[tuple[str, int], Status] = {(outcome.case_id, outcome.repeat): outcome.status for outcome in stored}
    jobs = _jobs_left(cases, run, done, options.retry_errors)
    outcomes = {(outcome.case_id, outcome.repeat): outcome for outcome in stored}

    def sink(trial: Trial) -> None:
        before = done.get((trial.case_id, trial.repeat))
        if before is None or (before == "error" and options.retry_errors):
            recorder.trial(replace(trial, retry=True) if before else trial)
            outcomes[trial.case_id, trial.repeat] = trial.outcome

    session.watcher.stage(kind.capitalize(), None if any(case.adapter for case in cases) else len(jobs))
    session.budget.used |= bool(stored)
    with recording(session, replace(run, resume_key=key)) as recorder, ThreadPoolExecutor(1) as aside:
        past = aside.submit(session.store.history)  # Read while the trials run.
        execute(jobs, sink)
        if not session.budget.lasts():
            reached = {(case_id.partition("::")[0], repeat) for case_id, repeat in outcomes} | outcomes.keys()
            recorder.complete = all((job.case.id, job.repeat) in reached for job in jobs)
    stopped = None if recorder.complete else session.budget.complaint()
    return summarise(session, recorder.run, outcomes.values(), past.result(), stopped)


@contextlib.contextmanager
def _place(session: Session, ref: str | None, *, own_suite: bool = True) -> Iterator[tuple[Session, Execute]]:
    if ref or session.remote:
        from .lab import open_lab

        with open_lab(session, ref or "HEAD", own_suite=own_suite) as lab:
            yield lab.session, lab.bench("base").load(lab.commit).run
        return
    suite, state = session.suite, session.state
    stamp = Stamp(state.commit, state.dirty, prompt_hash(suite, suite.root))
    workspace = in_checkout(suite, state.top, session.env)
    with Runner(suite, workspace, stamp, cache=session.judge_cache) as runner:
        go_on = None if session.budget.limit is None else session.budget.lasts
        yield session, lambda jobs, sink: runner.run(jobs, sink, go_on)


def _naming_tests(session: Session, options: RunOptions) -> RunOptions:
    """A runner's tests are not in the suite file, so globs and tags are matched against those seen before."""
    runners = {case.id: case for case in session.suite.cases if case.adapter}
    if not runners or not (options.tags or any("::" in name for name in options.ids)):
        return options
    seen = session.store.query("SELECT case_id, last(tags) AS tags FROM trials GROUP BY case_id ORDER BY min(seq)")
    parts = [(*row["case_id"].partition("::")[::2], row["tags"]) for row in seen]
    tests = [runners[parent].for_test(name, tags) for parent, name, tags in parts if name and parent in runners]
    return replace(
        options, ids=[case.id for case in select(session.suite.cases + tests, options.ids, options.tags)], tags=()
    )


def _earlier_run(session: Session, options: RunOptions) -> Run | None:
    if not (options.resume or options.retry_errors or options.run_id):
        return None
    runs = [run for run in session.store.runs() if run.kind in ("run", "baseline") and run.suite == session.suite.name]
    if options.run_id:
        return next((run for run in runs if run.run_id == options.run_id), None)
    if options.ids or options.tags or options.repeats:
        raise KaizenError("A run goes on with the filters and repeats that it began with. Leave those options out.")
    live = session.store.live_runs()
    for run in runs:
        if run.run_id not in live and not (options.resume and run.finished_at):
            return run
    raise KaizenError(
        f"There is no {'interrupted ' if options.resume else ''}run to go on with. Use plain `kaizen run`."
    )


def _resume_key(session: Session, cases: list[Case]) -> str:
    """Of untracked files only code counts, since an agent may write others as it runs."""
    state = session.state
    names = [*state.edited, *(name for name in state.untracked if name.endswith(CODE_SUFFIXES))]
    edits = [(name, _modified(state.top / name)) for name in names]
    return digest([state.commit, ascii(edits), cases])


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _jobs_left(cases: list[Case], run: Run, done: dict[tuple[str, int], Status], retry: bool) -> list[Job]:
    if not done:
        return [Job(case, repeat) for repeat in range(run.repeats) for case in cases]
    ids = {case.id for case in cases}
    owners = {key: (key[0] if key[0] in ids else key[0].partition("::")[0], key[1]) for key in done}
    erred = {owners[key] for key, status in done.items() if retry and status == "error"}
    finished = set(owners.values()) - erred
    if not run.finished_at and (last := next(reversed(done)))[0] not in ids:
        finished.discard(owners[last])  # The run may have died between two tests of this command.
    return [
        Job(case, repeat, (case.id, repeat) in done)
        for repeat in range(run.repeats)
        for case in with_prerequisites(cases, [case for case in cases if (case.id, repeat) not in finished])
    ]
