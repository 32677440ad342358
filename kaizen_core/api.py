"""Kaizen's public Python API. Each function does what the command of the same name does, and returns a record.

They raise `KaizenError` for a bad suite or bad usage, and its subclass `Outage` where trying again may help. A failing
case or a rejected patch is a result. All are safe to call inside a running event loop, which they block.
"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .records.base import Arm
from .records.errors import KaizenError, Outage, OverBudget
from .records.watcher import Watcher

# Each function imports its own step, so that none waits for the libraries of another.
if TYPE_CHECKING:
    import pandas
    import pyarrow

    from .loop.session import Session
    from .records.results import FixResult, RunResult
    from .records.suite import Suite
    from .records.trial import Run
    from .records.verdict import Comparison, Evaluation
    from .store import Store
    from .store.lookup import StoredTrial

__all__ = [
    "KaizenError",
    "Outage",
    "OverBudget",
    "Watcher",
    "arrow",
    "baseline",
    "check",
    "compare",
    "dataframe",
    "evaluate",
    "fix",
    "init",
    "prune",
    "rescore",
    "run",
    "runs",
    "show",
    "sql",
    "store",
]

CONFIG = "kaizen.yaml"
Config = str | Path
Names = str | Sequence[str]


def check(config: Config = CONFIG) -> "Suite":
    """Load and validate the suite, without running or importing the agent."""
    from .suite import load

    return load(Path(config))


def init(folder: Config = ".", adapter: str | None = None) -> Path:
    """Write a short suite for the project in `folder`. Never overwrites."""
    from .suite.scaffold import scaffold

    path = Path(folder) / CONFIG
    if not path.parent.is_dir():
        raise KaizenError(f"{folder} is not a folder.")
    if path.exists():
        raise KaizenError(f"{path} is already there, and is never overwritten. Move it away to start again.")
    text = scaffold(path.parent.resolve(), adapter)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return path


def run(
    config: Config = CONFIG,
    *,
    ids: Names = (),
    tags: Names = (),
    repeats: int | None = None,
    resume: bool = False,
    retry_errors: bool = False,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
) -> "RunResult":
    """Run the suite on the working tree, and store every trial."""
    from .loop import running

    _positive(repeats=repeats)
    options = running.RunOptions(_names(ids), _names(tags), repeats, resume=resume, retry_errors=retry_errors)
    return running.run(_session(config, watcher, max_cost), options)


def baseline(
    config: Config = CONFIG,
    *,
    repeats: int | None = None,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
) -> "RunResult":
    """Record how every case does on the checked-out commit."""
    from .loop import running

    _positive(repeats=repeats)
    return running.baseline(_session(config, watcher, max_cost), running.RunOptions(repeats=repeats))


def rescore(
    config: Config = CONFIG, run: str = "latest", *, max_cost: float | None = None, watcher: Watcher | None = None
) -> "RunResult":
    """Apply today's checks to a run's stored outputs, without calling the agent."""
    from .loop import looking, rescoring

    session = _session(config, watcher, max_cost)
    return rescoring.rescore(session, looking.named_run(session.store, run))


def evaluate(
    config: Config = CONFIG,
    *,
    failing: Names = (),
    base: str | None = None,
    full: bool = False,
    max_cost: float | None = None,
    watcher: Watcher | None = None,
) -> "Evaluation":
    """Judge the working tree, uncommitted edits included, against `base`. The verdict is in `.result`."""
    from .loop import evaluating

    options = evaluating.EvaluateOptions(_names(failing), base, full)
    return evaluating.evaluate(_session(config, watcher, max_cost), options)


def fix(
    config: Config = CONFIG,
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
) -> "FixResult":
    """Propose and prove a patch for each cause of failure, and leave a branch for each that is accepted."""
    from .loop import fixing

    _positive(max_retries=max_retries)
    session = _session(config, watcher, max_cost)
    result = fixing.fix(session, fixing.FixOptions(fixer, _names(ids), _names(tags), max_retries, base_branch))
    if not open_pr:
        return result
    from .loop import publishing

    return publishing.publish(session, result, repo)


def compare(a: str, b: str, config: Config = CONFIG, *, watcher: Watcher | None = None) -> "Comparison":
    """Compare two runs, each named by its id, `latest`, `previous`, `baseline` or a git ref."""
    from .loop import comparing

    return comparing.compare(_session(config, watcher, None), a, b)


def show(
    case: str | None = None,
    config: Config = CONFIG,
    *,
    run: str | None = None,
    repeat: int | None = None,
    arm: Arm | None = None,
) -> "StoredTrial":
    """One trial in full: by default the case's latest, or with no case the latest run's first failure."""
    from .loop import looking

    return looking.find_trial(store(config), case, run, repeat, arm)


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


def prune(config: Config = CONFIG, *, before: datetime | None = None, keep: int | None = None) -> int:
    """Remove runs that started before `before` and are not among the newest `keep`. Gives their number."""
    return store(config).prune(before, keep)


def store(config: Config = CONFIG) -> "Store":
    """The store beside a suite file. The suite itself is not read."""
    from .loop.looking import store_of

    found = store_of(Path(config))
    if not (Path(config).is_file() or found.folder.is_dir()):
        from .suite.load import missing

        raise missing(Path(config))
    return found


def _session(config: Config, watcher: Watcher | None, max_cost: float | None) -> "Session":
    from .loop.session import open_session

    _positive(max_cost=max_cost)
    return open_session(Path(config), watcher, max_cost)


def _positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value > 0:
            raise KaizenError(f"{name} must be above zero, not {value}.")


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
