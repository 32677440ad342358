"""Sorts failures by likely cause."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..records.base import digest
from ..records.suite import Case
from ..records.trial import Trial

_VAGUE = re.compile(r"assert|expect\(|^The command exited", re.IGNORECASE)
_PLACE = re.compile(r" \(([^()\n]+):\d+ in ([^()\n]+)\)$")
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|0x[0-9a-f]+|\d+")


def group(failures: Sequence[Trial]) -> list[list[Trial]]:
    """One trial for each failing case, largest group first."""
    groups: dict[tuple[str, ...], list[Trial]] = defaultdict(list)
    for trial in {trial.case_id: trial for trial in failures}.values():
        groups[_place(trial) or _symptom(trial)].append(trial)
    return sorted(groups.values(), key=len, reverse=True)


def fingerprint(group: Sequence[Trial]) -> str:
    """An exception is named by where it is raised, whatever cases reach it. Other causes are named by their cases."""
    places = {_place(trial) for trial in group}
    return digest(places.pop() if len(places) == 1 and all(places) else sorted({t.case_id for t in group}))[:12]


def hide(group: Sequence[Trial], cases: Mapping[str, Case]) -> list[str]:
    """A third of the agent cases, if there are three or more. A command's test is a file that the fixer can read."""
    ids = {trial.case_id for trial in group if trial.case_id in cases and not cases[trial.case_id].command}
    needed = {earlier for case in cases.values() for earlier in case.depends_on}
    return sorted(sorted(ids - needed, key=digest)[: len(ids) // 3])


def _place(trial: Trial) -> tuple[str, ...]:
    """The exception, file and function. The line is left out, since unrelated commits move it."""
    place = None if _failed_check(trial) or _is_vague(trial) else _PLACE.search(trial.reason[-500:])
    return (re.split(r"[: ]", trial.reason, maxsplit=1)[0], *place.groups()) if place else ()


def _symptom(trial: Trial) -> tuple[str, ...]:
    area = trial.tags[0] if trial.tags else ""
    if check := _failed_check(trial):
        return "check", check, area
    if _is_vague(trial):
        return ("tag", area) if area else ("case", trial.case_id)
    return "fault", _PARTICULARS.sub("", trial.reason[:200].partition("\n")[0])


def _is_vague(trial: Trial) -> bool:
    """An exit code or a test's assertion says nothing of its cause, so only a shared tag joins two of them."""
    return bool(_VAGUE.search(trial.reason[:40]))


def _failed_check(trial: Trial) -> str | None:
    return next((check.name for check in trial.checks if check.status == "fail"), None)
