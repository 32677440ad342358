"""Runs: as a trend, one by one, and two compared."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ..experiment.summary import without_history
from ..records.base import replace
from ..records.comparison import Comparison
from ..records.results import CaseResult, RunResult
from ..records.trends import Point, TagRow, Tally
from ..records.trial import Outcome, Run
from ..report.run import pass_rate
from ..steps.compare import compare_stored
from ..store import lookup
from ..store.queries import trends
from . import branches
from .project import Project, is_whole


class RunDetail(NamedTuple):
    result: RunResult
    """Its cases' labels take no account of other runs."""
    not_passed: list[CaseResult]
    """Failures, then errors."""
    others: list[CaseResult]
    subject: str
    previous: Run | None
    """The last whole run before it, of the same variant and branch. For a run made here, one made here if any is."""
    is_live: bool


def trend(project: Project, runs: int, tag: str | None = None) -> list[Point]:
    """The latest runs of the whole suite, oldest first."""
    return points(project, _whole_runs(project, runs), tag)


def points(project: Project, runs: Sequence[Run], tag: str | None = None) -> list[Point]:
    subjects = project.subjects(runs)
    return [
        replace(point, tally=_rated(point.tally), subject=subjects.get(point.run.commit, ""))
        for point in trends.trend(project.reader, runs, tag)
    ]


def tag_rows(project: Project, runs: int) -> list[TagRow]:
    """The tags of the latest run of the whole suite, with those that fail most there first."""
    whole = _whole_runs(project, runs)
    rows = [
        TagRow(tag, {run.run_id: _rated(tallies[run.run_id]) for run in whole if run.run_id in tallies})
        for tag, tallies in trends.by_tag(project.reader, whole).items()
        if whole[-1].run_id in tallies
    ]
    return sorted(rows, key=lambda row: (-row.tallies[whole[-1].run_id].failed, row.tag))


def run_detail(project: Project, run_id: str, tag: str | None = None) -> RunDetail:
    run, *earlier = itertools.dropwhile(lambda run: run.run_id != run_id, project.runs)
    result = without_history(run, _outcomes(project, run_id, tag), None if tag else project.suite)
    excluded = project.on_branch(branch).excluded if (branch := branches.of_run(run)) else project.excluded
    before = [old for old in earlier if is_whole(old) and old.variant == run.variant and old.run_id not in excluded]
    if run_id not in project.received:
        before = [old for old in before if old.run_id not in project.received] or before
    return RunDetail(
        replace(result, usage=[] if tag else lookup.usage(project.reader, run_id)),
        [case for status in ("fail", "error") for case in result.cases if case.status == status],
        [case for case in result.cases if case.status in ("pass", "skip")],
        project.subjects([run]).get(run.commit, ""),
        next(iter(before), None),
        run_id in project.store.live_runs(),
    )


def is_priced(project: Project, run_id: str) -> bool:
    """Whether each request of the run has a known price. If not, a `Point` has only a part of the cost."""
    return all(usage.cost is not None for usage in lookup.usage(project.reader, run_id))


def compare(project: Project, a: str, b: str, tag: str | None = None) -> Comparison:
    """A tag is one of several that a reader could have picked, so its change is judged as in the whole comparison."""
    whole = compare_stored(_outcomes(project, a, None), _outcomes(project, b, None), project.gate)
    if tag is None:
        return whole
    found = compare_stored(_outcomes(project, a, tag), _outcomes(project, b, tag), project.gate)
    by_tag = [each for each in whole.by_tag if each.tag == tag]
    if any(each.holm_p <= whole.alpha for each in by_tag):
        return replace(found, by_tag=by_tag)
    return replace(found, by_tag=by_tag, significant_gain=False, significant_loss=False)


def _outcomes(project: Project, run_id: str, tag: str | None) -> list[Outcome]:
    return [each for each in lookup.outcomes(project.reader, run_id) if tag is None or tag in each.tags]


def _whole_runs(project: Project, limit: int) -> list[Run]:
    return list(filter(is_whole, project.own_runs))[:limit][::-1]


def _rated(tally: Tally) -> Tally:
    return replace(tally, rate=pass_rate(tally.passing, tally.graded))
