"""Groups failures by likely cause."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..records.base import digest
from ..records.suite import Case
from ..records.trial import Trial

_GENERIC_REASON = re.compile(r"assert|expect\(|^The command exited", re.IGNORECASE)
_LOCATION = re.compile(r" \(([^()\n]+):\d+ in ([^()\n]+)\)$")
_VARIABLE_PARTS = re.compile(r"'[^']*'|\"[^\"]*\"|0x[0-9a-f]+|\d+")


def group(failures: Sequence[Trial]) -> list[list[Trial]]:
    """Group the failures, with one trial for each case, largest group first."""
    groups: dict[tuple[str, ...], list[Trial]] = defaultdict(list)
    for trial in {trial.case_id: trial for trial in failures}.values():
        groups[_exception_site(trial) or _symptom(trial)].append(trial)
    return sorted(groups.values(), key=len, reverse=True)


def fingerprint(group: Sequence[Trial]) -> str:
    """A stable id for a group's cause: a hash of where its exception is raised, or otherwise of its case ids."""
    sites = {_exception_site(trial) for trial in group}
    if len(sites) == 1 and all(sites):
        return digest(sites.pop())[:12]
    return digest(sorted({trial.case_id for trial in group}))[:12]


def hide(group: Sequence[Trial], cases: Mapping[str, Case]) -> list[str]:
    """Choose the ids to hold out from the fixer: a third of the agent cases, if there are three or more.

    Command cases are never hidden, because the fixer can read their test files. Nor are other cases' dependencies.
    """
    ids = {trial.case_id for trial in group if trial.case_id in cases and not cases[trial.case_id].command}
    dependencies = {earlier for case in cases.values() for earlier in case.depends_on}
    shuffled = sorted(ids - dependencies, key=digest)
    return sorted(shuffled[: len(ids) // 3])


def _exception_site(trial: Trial) -> tuple[str, ...]:
    """The exception's type, file and function, or () if there is none. Unrelated commits move its line number."""
    if _failed_check(trial) or _has_generic_reason(trial):
        return ()
    location = _LOCATION.search(trial.reason[-500:])
    if not location:
        return ()
    exception = re.split(r"[: ]", trial.reason, maxsplit=1)[0]
    return exception, *location.groups()


def _symptom(trial: Trial) -> tuple[str, ...]:
    """The grouping key of a failure that has no exception site."""
    tag = trial.tags[0] if trial.tags else ""
    if check := _failed_check(trial):
        return "check", check, tag
    if _has_generic_reason(trial):
        return ("tag", tag) if tag else ("case", trial.case_id)
    return "fault", _VARIABLE_PARTS.sub("", trial.reason[:200].partition("\n")[0])


def _has_generic_reason(trial: Trial) -> bool:
    """Whether the reason is an exit code or an assertion. These do not show the cause, so only a tag groups them."""
    return bool(_GENERIC_REASON.search(trial.reason[:40]))


def _failed_check(trial: Trial) -> str | None:
    return next((check.name for check in trial.checks if check.status == "fail"), None)
