"""Kaizen's Python API, and the one door for its command line, flows and dashboard.

Each function does what the command of the same name does, and returns a record. They raise `KaizenError` for a bad
suite or bad usage, and its subclass `Outage` where a retry may help. A failing case or a rejected patch is a result.
All are safe to call inside a running event loop, which they block.
"""

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .fixer import NAMES as FIXERS
from .records.base import Arm
from .records.errors import KaizenError, Outage, OverBudget
from .records.watcher import Watcher
from .redact import printable, redacted, shorten

# Each function imports its own step, so that none waits for the libraries of another.
if TYPE_CHECKING:
    import pandas
    import pyarrow

    from . import browse, compat
    from . import report as reports
    from .experiment.remote import Cluster, Shard, ShardResult
    from .experiment.session import Session
    from .experiment.worker import run_shard
    from .records.bisect import BisectResult
    from .records.calibration import Calibration
    from .records.comparison import Comparison
    from .records.harvest import Harvest
    from .records.label import Label
    from .records.optimization import Optimization
    from .records.patch import Fix
    from .records.race import RaceResult
    from .records.report import Report
    from .records.results import FixResult, Regression, RunResult
    from .records.sharing import SyncResult
    from .records.suite import Suite
    from .records.trial import Run, Score, StoredTrial, Trial
    from .records.variant import Tip
    from .records.verdict import Evaluation
    from .store import Store
    from .suite.load import unmatched_paths
    from .suite.schema import json_schema
    from .targets.process import Processes

# For the command line, flows and dashboard. Each is imported when it is first used.
_LAZY = {
    "browse": ".browse",
    "compat": ".compat",
    "reports": ".report",
    "Processes": ".targets.process:Processes",
    "Session": ".experiment.session:Session",
    "Shard": ".experiment.remote:Shard",
    "ShardResult": ".experiment.remote:ShardResult",
    "Store": ".store:Store",
    "json_schema": ".suite.schema:json_schema",
    "run_shard": ".experiment.worker:run_shard",
    "unmatched_paths": ".suite.load:unmatched_paths",
}

__all__ = [
    "FIXERS",
    "KaizenError",
    "Outage",
    "OverBudget",
    "Processes",
    "Session",
    "Shard",
    "ShardResult",
    "Store",
    "Watcher",
    "arrow",
    "baseline",
    "bisect",
    "browse",
    "calibrate",
    "cause_of",
    "check",
    "check_fixer",
    "compare",
    "compat",
    "dataframe",
    "demo",
    "evaluate",
    "fetch",
    "fix",
    "harvest",
    "init",
    "json_schema",
    "label",
    "labels",
    "merge_base",
    "open_session",
    "optimize",
    "printable",
    "prune",
    "publish",
    "publish_optimization",
    "race",
    "redacted",
    "refresh",
    "regressions",
    "reports",
    "rescore",
    "run",
    "run_shard",
    "runs",
    "shorten",
    "show",
    "sql",
    "store",
    "sync",
    "unmatched_paths",
    "verdicts_to_label",
]

CONFIG = "kaizen.yaml"
Config = str | Path
Names = str | Sequence[str]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _LAZY[name].partition(":")
    found = importlib.import_module(module, __package__)
    return getattr(found, attribute) if attribute else found


# The commands


def check(config: Config = CONFIG) -> "Suite":
    """Load and validate the suite, without running or importing the agent."""
    from .steps import check as step

    return step.check(Path(config))


def harvest(
    files: Config | Sequence[Config],
    output: Config = "cases.yaml",
    *,
    limit: int = 200,
    failed: Names = (),
) -> "Harvest":
    """Write draft cases from traces and chat logs. Each of `failed` is a `KEY=VALUE` that marks a failure."""
    from .steps.harvest import harvest as write_drafts

    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    return write_drafts(paths, Path(output), limit, [failed] if isinstance(failed, str) else failed)


def init(
    folder: Config = ".",
    adapter: str | None = None,
    *,
    agent: str | None = None,
    choose: Callable[[list[str]], int] | None = None,
    watcher: Watcher | None = None,
) -> Path:
    """Write a short suite for the project in `folder`. Never overwrites.

    `agent` is `FILE:NAME`. If the agent is in doubt, `choose` picks a candidate by its index; without it, that raises.
    """
    from .steps.init import init as write_suite

    path = Path(folder) / CONFIG
    write_suite(path, adapter, agent, choose, watcher or Watcher())
    return path


def run(
    config: "Config | Session" = CONFIG,
    *,
    ids: Names = (),
    tags: Names = (),
    repeats: int | None = None,
    resume: bool = False,
    retry_errors: bool = False,
    variant: str | None = None,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
    at: "Tip | None" = None,
) -> "RunResult":
    """Run the suite on the working tree, on one of its variants or `at` a commit, and store every trial."""
    from .records.trial import DEFAULT_VARIANT
    from .steps import run as step

    _positive(repeats=repeats)
    name = DEFAULT_VARIANT if variant is None else variant
    options = step.RunOptions(_names(ids), _names(tags), repeats, resume, retry_errors, at, name)
    return step.run(_session(config, watcher, max_cost), options)


def baseline(
    config: "Config | Session" = CONFIG,
    *,
    repeats: int | None = None,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
    at: "Tip | None" = None,
) -> "RunResult":
    """Record how every case does on the checked-out commit, or `at` another."""
    from .steps import run as step

    _positive(repeats=repeats)
    return step.baseline(_session(config, watcher, max_cost), step.RunOptions(repeats=repeats, at=at))


def rescore(
    config: Config = CONFIG, run: str = "latest", *, max_cost: float | None = None, watcher: Watcher | None = None
) -> "RunResult":
    """Apply today's checks to a run's stored outputs, without calling the agent."""
    from .steps import rescore as step
    from .steps.show import named_run

    session = _session(config, watcher, max_cost)
    return step.rescore(session, named_run(session.store, run, session.suite.name))


def evaluate(
    config: "Config | Session" = CONFIG,
    *,
    failing: Names = (),
    base: str | None = None,
    full: bool = False,
    quick: bool = False,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
    at: "Tip | None" = None,
    no_worse: bool = False,
    variant: str | None = None,
    comment: bool = False,
) -> "Evaluation":
    """Gate the working tree with its uncommitted edits, the commit `at`, or a variant. The verdict is in `.result`."""
    from .steps import evaluate as step

    options = step.EvaluateOptions(_names(failing), base, full, at, quick, no_worse, variant)
    session = _session(config, watcher, max_cost)
    if not comment:
        return step.evaluate(session, options)
    from .steps.comment import with_comment

    return with_comment(session, lambda: step.evaluate(session, options))


def fix(
    config: "Config | Session" = CONFIG,
    *,
    fixer: str | None = None,
    ids: Names = (),
    tags: Names = (),
    max_retries: int | None = None,
    base_branch: str | None = None,
    open_pr: bool = False,
    repo: str | None = None,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
    at: "Tip | None" = None,
    settled: "Sequence[Fix]" = (),
    sweep_each: bool = False,
) -> "FixResult":
    """Propose and prove a patch for each cause of failure, and leave a branch for each that is accepted."""
    from .steps import fix as step

    _positive(max_retries=max_retries)
    session = _session(config, watcher, max_cost)
    options = step.FixOptions(
        fixer, _names(ids), _names(tags), max_retries, base_branch, at, settled, sweep_each=sweep_each
    )
    result = step.fix(session, options)
    return publish(session, result, repo=repo) if open_pr else result


def optimize(
    config: "Config | Session" = CONFIG,
    *,
    budget: int | None = None,
    fixer: str | None = None,
    resume: bool = False,
    base_branch: str | None = None,
    open_pr: bool = False,
    repo: str | None = None,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
    at: "Tip | None" = None,
) -> "Optimization":
    """Search for a better prompt within `budget` trials, test it on held-out cases, and leave it on a branch."""
    from .steps import optimize as step

    session = _session(config, watcher, max_cost)
    result = step.optimize(session, step.OptimizeOptions(budget, fixer, resume, base_branch, at))
    return publish_optimization(session, result, repo=repo) if open_pr else result


def race(
    config: "Config | Session" = CONFIG,
    *,
    variants: Names = (),
    max_trials: int | None = None,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
) -> "RaceResult":
    """Run variants, by default all, against the suite's own agent. The best and the cheapest are in `.ranking`."""
    from .steps import race as step

    _positive(max_trials=max_trials)
    return step.race(_session(config, watcher, max_cost), _names(variants), max_trials)


def bisect(
    case: str,
    config: "Config | Session" = CONFIG,
    *,
    good: str,
    bad: str = "HEAD",
    max_trials: int | None = None,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
) -> "BisectResult":
    """Find the commit after `good` on which a case began to do worse. If `.commit` is None, `.finding` says why."""
    from .steps import bisect as step

    _positive(max_trials=max_trials)
    return step.bisect(_session(config, watcher, max_cost), step.BisectOptions(case, good, bad, max_trials))


def compare(
    a: str, b: str, config: Config = CONFIG, *, max_cost: float | None = None, watcher: Watcher | None = None
) -> "Comparison":
    """Compare two runs, each named by its id, `latest`, `previous`, `baseline` or a git ref."""
    from .steps import compare as step

    return step.compare(_session(config, watcher, max_cost), a, b)


def show(
    case: str | None = None,
    config: Config = CONFIG,
    *,
    run: str | None = None,
    repeat: int | None = None,
    arm: Arm | None = None,
    variant: str | None = None,
) -> "StoredTrial":
    """One trial in full: by default the case's latest, or with no case the latest run's first failure."""
    from .steps.show import find_trial

    return find_trial(store(config), case, run, repeat, arm, variant)


def calibrate(
    file: str | Path | None = None,
    config: Config = CONFIG,
    *,
    models: Names = (),
    criterion: str | None = None,
    columns: Mapping[str, str] | None = None,
    with_stored: bool = False,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
) -> "Calibration":
    """Measure the suite's judge, or each of `models`, against the labels in `file`, or else the stored ones."""
    from .steps import calibrate as step

    options = step.CalibrateOptions(Path(file) if file else None, _names(models), criterion, columns or {}, with_stored)
    return step.calibrate(_session(config, watcher, max_cost), options)


def label(
    trial: "StoredTrial", criterion: str, config: Config = CONFIG, *, right: bool | None, note: str = ""
) -> "Label":
    """Record whether the judge was right about one criterion of a trial. The latest label wins; None withdraws it."""
    from .steps import label as step
    from .steps import start

    session = start.open_session(Path(config))
    return step.label(session.suite, session.store, trial, criterion, right, note)


def labels(config: Config = CONFIG, trial: "Trial | None" = None) -> "list[Label]":
    """The labels that stand, oldest first: all, or those of one trial's answer, in whichever run it was labelled."""
    from .records.label import answer_hash
    from .store.labels import latest_labels

    found = store(config)
    return latest_labels(found.folder, found.config, answer_hash(trial) if trial else "*")


def verdicts_to_label(trial: "Trial", config: Config = CONFIG) -> "list[Score]":
    """The checks of a trial that the judge passed or failed. Empty if its case has changed since."""
    from .steps import label as step
    from .suite import load

    return step.verdicts_to_label(load(Path(config)), trial)


def runs(config: Config = CONFIG, limit: int | None = None) -> "list[Run]":
    """Newest first."""
    return store(config).runs(limit)


def sql(query: str, config: Config = CONFIG, params: Sequence[Any] = ()) -> list[dict[str, Any]]:
    """One SELECT over the store's views."""
    return store(config).query(query, params)


def arrow(query: str, config: Config = CONFIG, params: Sequence[Any] = ()) -> "pyarrow.Table":
    return store(config).arrow(query, params)


def dataframe(query: str, config: Config = CONFIG, params: Sequence[Any] = ()) -> "pandas.DataFrame":
    return arrow(query, config, params).to_pandas()


def sync(place: str | Path | None = None, config: Config = CONFIG, *, same_project: bool = False) -> "SyncResult":
    """Exchange finished runs and labels, both ways, with a folder or URL: by default the suite's `store.remote`.

    A place that may hold another project's history is refused, unless `same_project` says that it is this one's.
    """
    from .steps import start
    from .steps import sync as step

    address = None if place is None else os.fspath(place)
    return step.sync(start.open_session(Path(config)), address, same_project=same_project)


def prune(
    config: Config = CONFIG,
    *,
    before: datetime | None = None,
    keep: int | None = None,
    shared: bool = False,
    watcher: Watcher | None = None,
) -> int:
    """Remove runs that started before `before` and are not among the newest `keep`. Returns their number.

    With `shared`, they are removed from the suite's `store.remote` too.
    """
    from .steps import prune as step

    return step.prune(store(config), Path(config), before, keep, shared, watcher or Watcher())


def refresh(config: Config = CONFIG, watcher: Watcher | None = None) -> None:
    """Sync if the suite has `store.remote`, as the commands that read the store do first. A failure is only a note."""
    from .steps import sync as step

    if session := step.sharing_session(Path(config), watcher):
        step.share_automatically(session)


def store(config: Config = CONFIG) -> "Store":
    """The store beside a suite file. The suite itself is not read."""
    from .store import Store

    found = Store.beside(Path(config))
    if not (Path(config).is_file() or found.folder.is_dir()):
        from .suite.load import missing_suite_error

        raise missing_suite_error(Path(config))
    return found


def demo(folder: Path | None, fixer: str, *, history: bool = False, watcher: Watcher | None = None) -> "Report":
    """Play the whole loop on a bundled example, in a new git repository."""
    from .steps.demo import play, play_history

    return (play_history if history else play)(folder, fixer, watcher or Watcher())


# For flows, whose steps share one session


def open_session(
    config: Config,
    watcher: Watcher | None = None,
    max_cost: float | None = None,
    *,
    flow_run_id: str | None = None,
    secrets: Mapping[str, str] | None = None,
    cluster: "Cluster | None" = None,
) -> "Session":
    """A suite with its budget and environment, to pass as `config`. With a `cluster`, its workers run the trials."""
    from .steps import start

    _positive(max_cost=max_cost)
    session = start.open_session(Path(config), watcher, max_cost)
    if flow_run_id or secrets or cluster:
        from .steps.flow_session import for_flow

        session = for_flow(session, flow_run_id, secrets or {}, cluster)
    if session.suite.store.remote:
        from .steps.sync import share_automatically

        share_automatically(session)
    return session


def fetch(session: "Session", branch: str | None = None) -> "Tip":
    """The newest commit of `branch`, by default the base branch: origin's if it has one, else the local one."""
    from .steps import fetch as step

    return step.fetch(session, branch)


def merge_base(session: "Session", one: str, other: str) -> str | None:
    return session.repo.merge_base(one, other)


def regressions(session: "Session", result: "RunResult") -> "list[Regression]":
    """Run a result's new failures again, and return those that keep failing and have not been reported."""
    from .steps.regressions import confirm

    return confirm(session, result)


def cause_of(session: "Session", run: "Run", regression: "Regression") -> "Regression":
    """The regression with the commit that caused it, or with why that cannot be told."""
    from .steps.regressions import find_cause

    return find_cause(session, run, regression)


def publish(
    session: "Session", result: "FixResult", *, repo: str | None = None, max_open: int | None = None
) -> "FixResult":
    """Push each branch that `fix` left, and open its pull request."""
    from .steps import publish as step

    return step.publish(session, result, repo, max_open)


def publish_optimization(
    session: "Session", result: "Optimization", *, repo: str | None = None, max_open: int | None = None
) -> "Optimization":
    """Push the branch that `optimize` left, and open its pull request."""
    from .steps import publish as step

    return step.publish_optimization(session, result, repo, max_open)


def check_fixer(session: "Session", name: str | None = None) -> None:
    """Raise KaizenError if `fix` could not use this fixer, such as for want of a key."""
    from .fixer import choose

    choose(name, session.suite, session.env)


def _session(config: "Config | Session", watcher: Watcher | None, max_cost: float | None) -> "Session":
    return open_session(config, watcher, max_cost) if isinstance(config, str | os.PathLike) else config


def _positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value > 0:
            raise KaizenError(f"{name} must be above zero, not {value}.")


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
