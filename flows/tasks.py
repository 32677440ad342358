"""The API's functions as Prefect tasks.

An outage is retried, and nothing else is. A timeout interrupts the task, which kills the agent's processes and keeps
the finished trials. The flow's parameters can change both: see `FlowRun.task`.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from prefect import State, task
from prefect.cache_policies import NO_CACHE

from kaizen_core import api
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.optimization import Optimization
from kaizen_core.records.patch import Fix
from kaizen_core.records.results import FixResult, Regression, RunResult
from kaizen_core.records.text import count, listed
from kaizen_core.records.trial import Run
from kaizen_core.records.variant import Tip
from kaizen_core.records.verdict import Evaluation

RETRY_DELAYS = [60.0, 300.0, 900.0]
TRIALS_TIMEOUT = 3 * 3600
NETWORK_TIMEOUT = 15 * 60


class Context:
    """What a task works with. Prefect does not look inside it, so it never sees the session's keys."""

    def __init__(self, session: api.Session) -> None:
        self.session = session
        self.settled: list[Fix] = []
        """The causes that `fix` has a verdict on, which its retries skip."""
        self.optimization_began = False


class Incomplete(Outage):
    """A result with errors that a retry may clear. It stands if the retries run out."""

    def __init__(self, why: str, result: Any = None) -> None:
        super().__init__(api.printable(why))
        self.result = result


def _is_outage(task: object, task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, Outage)


_POLICY: dict[str, Any] = {
    "retry_delay_seconds": RETRY_DELAYS,
    "retry_condition_fn": _is_outage,
    "cache_policy": NO_CACHE,
    "persist_result": False,
}


@contextlib.contextmanager
def _redacting_errors() -> Iterator[None]:
    """Prefect logs and stores a task's exception, with those that caused it."""
    try:
        yield
    except KaizenError as problem:
        raise type(problem)(api.printable(str(problem))) from None


@task(name="fetch", retries=3, timeout_seconds=NETWORK_TIMEOUT, **_POLICY)
def fetch(context: Context, branch: str | None) -> Tip:
    """Find the branch's newest commit."""
    with _redacting_errors():
        return api.fetch(context.session, branch)


@task(name="baseline", retries=3, timeout_seconds=TRIALS_TIMEOUT, **_POLICY)
def baseline(context: Context, tip: Tip, repeats: int | None) -> RunResult:
    """Record how every case does. A retry pays only for missing trials and errors."""
    with _redacting_errors():
        result = api.baseline(context.session, repeats=repeats, at=tip)
    return _without_errors(result)


@task(name="run", retries=3, timeout_seconds=TRIALS_TIMEOUT, **_POLICY)
def run(context: Context, tip: Tip, ids: Sequence[str], tags: Sequence[str], repeats: int | None) -> RunResult:
    """Run the suite. A retry pays only for missing trials and errors."""
    with _redacting_errors():
        result = api.run(context.session, ids=ids, tags=tags, repeats=repeats, at=tip)
    return _without_errors(result)


@task(name="confirm", retries=3, timeout_seconds=TRIALS_TIMEOUT, **_POLICY)
def confirm(context: Context, result: RunResult) -> list[Regression]:
    """Run new failures again, to tell regressions from noise."""
    with _redacting_errors():
        return api.regressions(context.session, result)


@task(name="bisect", timeout_seconds=TRIALS_TIMEOUT, **_POLICY)
def bisect(context: Context, run: Run, regression: Regression) -> Regression:
    """Find the commit that caused a regression. An outage ends the search, since the news must not wait for a retry."""
    with _redacting_errors():
        return api.redacted(api.cause_of(context.session, run, regression))


@task(name="evaluate", retries=3, timeout_seconds=TRIALS_TIMEOUT, **_POLICY)
def evaluate(
    context: Context, tip: Tip | None, base: str | None, failing: Sequence[str], full: bool, quick: bool, no_worse: bool
) -> Evaluation:
    """Gate a change. A retry takes fresh pairs."""
    with _redacting_errors():
        evaluation = api.evaluate(
            context.session, failing=failing, base=base, full=full, quick=quick, no_worse=no_worse, at=tip
        )
    if why := _gate_errors(evaluation):
        raise Incomplete(why, evaluation)
    return evaluation


@task(name="fix", retries=3, timeout_seconds=TRIALS_TIMEOUT, **_POLICY)
def fix(context: Context, tip: Tip, fixer: str | None, open_pr: bool) -> FixResult:
    """Propose and prove patches. A retry does not go back to a cause that has its verdict."""
    with _redacting_errors():
        # Only so many pull requests are opened at a time, so each must be safe to merge without those after it.
        result = api.fix(context.session, fixer=fixer, at=tip, settled=context.settled, sweep_each=open_pr)
    context.settled = [each for each in result.fixes if each.verdict != "inconclusive"]
    if why := _fix_errors(result):
        raise Incomplete(why, result)
    return result


@task(name="publish", retries=3, timeout_seconds=NETWORK_TIMEOUT, **_POLICY)
def publish(context: Context, result: FixResult, max_open: int) -> FixResult:
    """Push each branch and open its pull request."""
    with _redacting_errors():
        return api.publish(context.session, result, max_open=max_open)


@task(name="optimize", retries=3, timeout_seconds=TRIALS_TIMEOUT, **_POLICY)
def optimize(context: Context, tip: Tip, budget: int | None, fixer: str | None) -> Optimization:
    """Search for a better prompt, and test it. A retry resumes the run."""
    with _redacting_errors():
        result = api.optimize(context.session, budget=budget, fixer=fixer, at=tip, resume=context.optimization_began)
    context.optimization_began = True
    if result.stopped and result.outage:
        raise Incomplete(result.stopped, result)
    return result


@task(name="publish", retries=3, timeout_seconds=NETWORK_TIMEOUT, **_POLICY)
def publish_optimization(context: Context, result: Optimization, max_open: int) -> Optimization:
    """Push the branch and open its pull request."""
    with _redacting_errors():
        return api.publish_optimization(context.session, result, max_open=max_open)


def _without_errors(result: RunResult) -> RunResult:
    errors = [case for case in result.cases if case.errors]
    if errors and not result.stopped:
        first = f"{errors[0].id}: {api.shorten(errors[0].reason, 300)}"
        raise Incomplete(f"{count(len(errors), 'case')} ended in an error. {first}", result)
    return result


def _fix_errors(result: FixResult) -> str | None:
    if result.stopped:
        return result.stopped if result.outage else None
    if result.errors and not result.fixes:
        return f"Ended in an error: {listed(result.errors)}."
    return next(filter(None, (_gate_errors(each.evaluation) for each in result.fixes if each.evaluation)), None)


def _gate_errors(evaluation: Evaluation) -> str | None:
    result = evaluation.result
    if result.verdict == "inconclusive" and result.stopped_by == "errors":
        return f"{count(result.errors, 'trial')} of the gate ended in errors."
    return None
