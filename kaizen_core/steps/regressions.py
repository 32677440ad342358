"""Which of a run's failures are news: the case was stable, now fails every time, and has not been reported."""

import functools
from collections import Counter
from collections.abc import Sequence

from ..experiment.baseline import baseline_of
from ..experiment.experiment import Experiment, Request
from ..experiment.recorder import recording
from ..experiment.session import Session
from ..experiment.versions import with_suite_at
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.results import Regression, RunResult
from ..records.standing import Result, failure_streak, standing
from ..records.trial import DEFAULT_VARIANT, Run
from ..records.variant import Variant
from ..report.bisect import bisect_summary
from ..store.queries.regressions import PastTrial, past_of_failures
from .bisect import BisectOptions, bisect

RERUNS = 3
"""A case that passes half the time fails a run and all of these once in 16."""


def confirm(session: Session, result: RunResult) -> list[Regression]:
    """Run the suspects again on the run's commit, and return those that fail each time, the longest broken first.

    The new trials are stored with the run, apart from its pass rate. They are also how a later run knows to keep quiet.
    """
    run = result.run
    if not run.commit or run.dirty or run.variant != DEFAULT_VARIANT:
        return []
    with session.store.lock("regressions"):
        last_passed = _suspects(session, result, run.commit)
        if not last_passed:
            return []
        confirmed = _keep_failing(with_suite_at(session, run.commit), run, list(last_passed))

    @functools.cache
    def commits_since(commit: str) -> int:
        return int(session.repo.git("rev-list", "--count", f"{commit}..{run.commit}"))

    reasons = {case.id: case.reason for case in result.cases}
    found = [Regression(name, last_passed[name], reasons[name]) for name in confirmed]
    return sorted(found, key=lambda each: -commits_since(each.last_passed))


def find_cause(session: Session, run: Run, regression: Regression) -> Regression:
    """Bisect from its last pass, with the run's own cases and checks. A search that fails only says why."""
    assert run.commit
    if regression.last_passed == run.commit:
        return replace(regression, cause="It has passed on this very commit, so look outside the repository.")
    options = BisectOptions(
        regression.case_id,
        regression.last_passed,
        run.commit,
        metric="pass",
        graded_by=Variant(commit=run.commit, tree=run.commit),
    )
    try:
        result = bisect(with_suite_at(session, run.commit), options)
    except KaizenError as problem:
        return replace(regression, cause=f"The search for its cause failed: {problem}")
    return replace(regression, commit=result.commit, cause=bisect_summary(result))


def _keep_failing(session: Session, run: Run, suspects: list[str]) -> list[str]:
    variant = Variant(commit=run.commit, tree=run.commit)
    cases = baseline_of(session.suite.cases, session.store.outcomes(run.run_id)).cases
    failing = [name for name in suspects if name in cases]
    session.watcher.stage("Confirming new failures", len(failing))
    with session.open_executor() as executor, recording(session, run, is_new=False) as recorder:
        experiment = Experiment(session, executor, recorder, cases)
        for _ in range(RERUNS):
            if failing:
                in_order = [name for name in failing if experiment.runs_in_order(cases[name])]
                statuses = experiment.statuses("confirm", Request(variant, failing, after_earlier=in_order))
                failing = [name for name in failing if statuses[name] == "fail"]
    return failing


def _suspects(session: Session, result: RunResult, commit: str) -> dict[str, str]:
    """Each with the commit where it last passed. Trials on other lines of history say nothing of this one."""

    @functools.cache
    def is_ancestor(old: str) -> bool:
        return session.repo.merge_base(old, commit) == old

    with session.store.reader(this_suite=True) as reader:
        past = past_of_failures(reader, result.run.run_id)
    found = {}
    for case in result.cases:
        if case.status == "fail" and not case.passes:
            trials = [trial for trial in past.get(case.id, []) if is_ancestor(trial.commit)]
            if last_passed := _unreported_break(trials, commit):
                found[case.id] = last_passed
    return found


def _unreported_break(trials: Sequence[PastTrial], commit: str) -> str | None:
    """The commit of the last pass, if further failures on `commit` would make this a break that is still news."""
    results = [Result(trial.passed, trial.commit) for trial in trials]
    streak = failure_streak(results)
    if not streak or standing([*results, Result(False, commit)]) != "newly failing":
        return None
    reruns = Counter(trial.confirmed_in for trial in trials[-streak:] if trial.confirmed_in)
    return None if max(reruns.values(), default=0) >= RERUNS else trials[-streak - 1].commit
