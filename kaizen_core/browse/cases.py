"""The suite's cases as they are now: how each stands, and its trials."""

from collections import Counter, defaultdict
from typing import NamedTuple, get_args

from ..records.base import CaseKey
from ..records.results import worst
from ..records.standing import Result, Standing, standing
from ..records.trends import CaseGrid, CaseRow
from ..records.trial import DEFAULT_VARIANT, Run, StoredTrial
from ..store import lookup
from ..store.queries import cases as stored
from ..store.queries.cases import Latest, Slot
from .project import Project, is_whole

_URGENCY = get_args(Standing)
_PARTIAL_RUNS = 5
"""Runs of only some cases get at most this many of the grid's columns, so that they cannot crowd out the others."""


class Current(NamedTuple):
    tags: list[str]
    latest: Latest | None
    """None if it has not run as it is now written."""


class CaseTrials(NamedTuple):
    shown: StoredTrial
    seq: int
    slots: list[Slot]
    """Its repeats in that run."""
    last_pass: StoredTrial | None
    """Looked for only if the trial shown did not pass."""
    subject: str


def current_cases(project: Project) -> dict[str, Current]:
    """The suite's cases, with a runner's tests as its last whole run and any later ones found them.

    Without the suite file, they are the cases of those runs.
    """
    runs = project.own_runs
    since = next((number + 1 for number, run in enumerate(runs) if is_whole(run)), None)
    found = stored.latest(project.reader, runs[:since])
    if not project.suite:
        return {each.case_id: Current(each.tags, each) for each in found}
    cases = {case.id: case for case in project.suite.cases}
    current, commands = {}, set()
    for each in found:
        if each.test is not None:
            if (command := CaseKey.of_stored(each.case_id, each.test).parent) in cases:
                current[each.case_id] = Current(each.tags, each)
                commands.add(command)
        elif (case := cases.get(each.case_id)) and each.case_hash == case.hash:
            current[case.id] = Current(case.tags, each)
    # The last whole run may have been of other cases: another branch's, or an edit since taken back.
    absent = [name for name, case in cases.items() if name not in current and not case.adapter]
    if absent and since and (older := runs[since : lookup.HISTORY_TICKS]):
        for each in stored.latest(project.reader, older, absent):
            if each.case_hash == cases[each.case_id].hash:
                current[each.case_id] = Current(cases[each.case_id].tags, each)
    return {name: Current(case.tags, None) for name, case in cases.items() if name not in commands} | current


def case_grid(project: Project, runs: int, cases: int, search: str = "") -> CaseGrid:
    """The `cases` that most need a look, over the latest `runs`. `search` is part of an id, or a tag."""
    current = {
        name: case.latest
        for name, case in current_cases(project).items()
        if search.lower() in name.lower() or search in case.tags
    }
    standings = _standings(project, current)

    def urgency(name: str) -> tuple[int, bool, str]:
        latest = current[name]
        return _URGENCY.index(standings[name]), not (latest and latest.failures), name

    shown, columns = sorted(current, key=urgency)[:cases], _columns(project, runs)
    cells, counts = stored.cells(project.reader, columns, shown), Counter(standings.values())
    return CaseGrid(
        runs=columns,
        rows=[CaseRow(name, standings[name], cells[name]) for name in shown],
        standings={name: counts[name] for name in _URGENCY if counts[name]},
    )


def last_run_of(project: Project, case_id: str) -> str | None:
    hashes = (case.hash for case in project.suite.cases if case.id == case_id) if project.suite else iter(())
    return stored.last_run_of(project.reader, case_id, next(hashes, None), project.excluded)


def case_trials(project: Project, case_id: str, run_id: str, seq: str | None = None) -> CaseTrials | None:
    """Unless `seq` picks one of the case's trials in that run, the one shown is the first that did worst."""
    reader = project.reader
    if not (slots := stored.slots(reader, case_id, run_id)):
        return None
    slots = [slot for slot in slots if slot.arm is None] or slots
    status = worst(slot.status for slot in slots)
    slot = next((each for each in slots if str(each.seq) == seq), None) or next(s for s in slots if s.status == status)
    passed = stored.last_pass(reader, case_id, run_id, slot.seq, project.excluded) if slot.status != "pass" else None
    shown = stored.trial(reader, slot.seq)
    subject = project.subjects(run for run in project.runs if run.run_id == run_id).get(shown.trial.commit, "")
    return CaseTrials(shown, slot.seq, slots, stored.trial(reader, passed) if passed else None, subject)


def _columns(project: Project, limit: int) -> list[Run]:
    partial = [run.run_id for run in project.own_runs if not is_whole(run)][:_PARTIAL_RUNS]
    return [run for run in project.own_runs if is_whole(run) or run.run_id in partial][:limit][::-1]


def _standings(project: Project, cases: dict[str, Latest | None]) -> dict[str, Standing]:
    """From the trials that a run's report counts: each case's latest run, and its history on committed code."""
    history = lookup.history(project.reader, DEFAULT_VARIANT)
    with_edits = {run.run_id for run in project.own_runs if run.dirty}
    newest = project.own_runs[0].run_id if project.own_runs else None
    results: dict[tuple[str, str], list[Result]] = {}
    mixed: dict[str | None, list[Latest]] = defaultdict(list)
    for latest in filter(None, cases.values()):
        past = history.get(definition := (latest.case_id, latest.case_hash))
        has_passed = bool(latest.passes or (past and past.passes))
        has_failed = bool(latest.failures or (past and past.passes < past.trials))
        # These stand unless there are results to put in order, which a long-gone run has not.
        results[definition] = [Result(False, "")] * has_failed + [Result(True, "")] * has_passed
        if has_passed and has_failed:
            mixed[latest.run_id if latest.run_id in with_edits or latest.run_id == newest else None].append(latest)
    commits = {run.run_id: run.commit for run in project.own_runs}
    for run_id, own in mixed.items():
        found = lookup.recent_results(project.reader, [each.case_id for each in own], run_id, DEFAULT_VARIANT)
        for each in own:
            if ordered := found.get(definition := (each.case_id, each.case_hash)):
                results[definition] = _up_to(ordered, each, commits[each.run_id])
    return {name: _standing(latest, results) for name, latest in cases.items()}


def _up_to(results: list[Result], latest: Latest, commit: str | None) -> list[Result]:
    """Without those that came later and were of other code, as when `compare` or the gate ran an older commit."""
    for code in filter(None, (latest.run_id, commit)):
        if ends := [number + 1 for number, result in enumerate(results) if result.code.startswith(code)]:
            return results[: ends[-1]]
    return [Result(True, "")] * latest.passes + [Result(False, "")] * latest.failures or results


def _standing(latest: Latest | None, results: dict[tuple[str, str], list[Result]]) -> Standing:
    if not latest:
        return "not run"
    if not (latest.passes or latest.failures or latest.errors):
        return "skipped"
    found = standing(results[latest.case_id, latest.case_hash])
    return "errors" if latest.errors and found in ("stable", "repaired", "skipped") else found
