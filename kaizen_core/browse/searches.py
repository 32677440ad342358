"""Variants side by side, and searches for a better prompt."""

from typing import NamedTuple

from ..records.base import replace
from ..records.optimization import Optimization
from ..records.race import RaceResult
from ..records.trends import Point
from ..records.trial import DEFAULT_VARIANT, Run
from ..store import lookup
from ..store.queries import searches
from ..store.queries.searches import Progress, SearchRow
from .project import Project, is_whole
from .runs import points


class Optimizing(NamedTuple):
    result: Optimization
    progress: list[Progress]
    proof_trials: int
    """Those run so far."""
    is_live: bool
    can_resume: bool
    """`--resume` takes up only the newest search on this machine."""


def races(project: Project) -> list[SearchRow]:
    return searches.races(project.reader)


def race(project: Project, run_id: str) -> RaceResult:
    return replace(searches.race(project.reader, run_id), usage=lookup.usage(project.reader, run_id))


def variant_runs(project: Project) -> list[Point]:
    """Each variant's latest run of the whole suite, the suite's own agent first. Nothing, if it alone has run."""
    latest: dict[str, Run] = {}
    for run in filter(is_whole, project.timeline):
        if run.variant == DEFAULT_VARIANT or not project.suite or run.variant in project.suite.variants:
            latest.setdefault(run.variant, run)
    runs = sorted(latest.values(), key=lambda run: (run.variant != DEFAULT_VARIANT, run.variant))
    return points(project, runs) if latest.keys() - {DEFAULT_VARIANT} else []


def optimizations(project: Project) -> list[SearchRow]:
    """One with no verdict is `working`, or else `stopped`."""
    live = project.store.live_runs()
    return [
        row._replace(outcome=row.outcome or ("working" if row.run_id in live else "stopped"))
        for row in searches.optimizations(project.reader)
    ]


def optimization(project: Project, run_id: str) -> Optimizing:
    reader = project.reader
    result = replace(searches.optimization(reader, run_id), usage=lookup.usage(reader, run_id))
    progress, trials = searches.progress(reader, run_id), searches.trials_by_purpose(reader, run_id)
    is_live = False
    if not (result.verdict or result.stopped):  # It is stored only now and then, and a kill leaves no last record.
        is_live = run_id in project.store.live_runs()
        used = result.listing_trials + sum(trials.values())
        result = replace(result, trials=used, stopped=None if is_live else "It was cut short.")
        progress.append(progress[-1]._replace(trials=used))
    own = (row.run_id for row in searches.optimizations(reader) if row.run_id not in project.received)
    return Optimizing(result, progress, trials.get("proof", 0), is_live, run_id == next(own, None))
