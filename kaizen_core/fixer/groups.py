"""Groups failures by likely cause."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..records.base import digest
from ..records.question import question
from ..records.suite import Case
from ..records.trial import Trial
from ..targets.adapters.errors import nearest_frame

_Key = tuple[str, ...]

_ASSERTION = re.compile(r"\A([\w.]*assert|(\w*Error: )?expect\(|expected\b)|^[\w.]*Assertion\w*Error\b", re.I | re.M)
_EXIT = "The command exited"
# Test runners and Node agents put the place before the message, and Python agents after it.
_PLACE_FIRST = re.compile(r"(?P<file>(?:[^:\n]|:(?!\s))+?):(?P<line>\d+): ")
_PLACE_LAST = re.compile(r"(?P<message>.*) \((?P<file>[^\n]+):(?P<line>\d+) in (?P<function>[^()\n]+)\)", re.DOTALL)
_VARIABLE_PARTS = re.compile(r"'[^']*'|\"[^\"]*\"|0x[0-9a-f]+|\d+")


class _Reason(NamedTuple):
    """A failure's reason in parts. Those that it does not give are empty."""

    message: str
    file: str = ""
    line: str = ""
    function: str = ""


def group(failures: Sequence[Trial]) -> list[list[Trial]]:
    """Group the failures, with one trial for each case, largest group first. Two that share any key are together."""
    trials = list({trial.case_id: trial for trial in failures}.values())
    keys = [_keys(trial) for trial in trials]
    merged_into: dict[_Key, _Key] = {}

    def root(key: _Key) -> _Key:
        while key in merged_into:
            key = merged_into[key]
        return key

    for first, *others in keys:
        for key in others:
            if root(key) != root(first):
                merged_into[root(key)] = root(first)
    groups: dict[_Key, list[Trial]] = defaultdict(list)
    for trial, (first, *_) in zip(trials, keys, strict=True):
        groups[root(first)].append(trial)
    return sorted(groups.values(), key=len, reverse=True)


def fingerprint(group: Sequence[Trial]) -> str:
    """A stable id for a group's cause: a hash of where its exception is raised, or otherwise of its case ids."""
    sites = {_exception_site(trial) for trial in group}
    if len(sites) == 1 and all(sites):
        return digest(sites.pop())[:12]
    return digest(sorted({trial.case_id for trial in group}))[:12]


def held_out(cases: Mapping[str, Case]) -> set[str]:
    """The ids of the cases with `split: test`, and of their twins."""
    questions = {_question(case) for case in cases.values() if case.split == "test"}
    return {name for name, case in cases.items() if _question(case) in questions} if questions else set()


def hide(group: Sequence[Trial], cases: Mapping[str, Case]) -> list[str]:
    """Choose the ids to keep from the fixer: those that are held out, and enough others to make a third.

    Twins count as one, and are hidden together. Of two cases, one is hidden if they raise the same exception or expect
    the same answer. A command case is not chosen, because the fixer can read its test file. Nor is a dependency, or a
    case with a twin outside the group.
    """
    members = sorted((cases[trial.case_id] for trial in group if trial.case_id in cases), key=lambda c: digest(c.id))
    twins: dict[str, list[Case]] = defaultdict(list)
    for case in members:
        twins[_question(case)].append(case)
    ids, marked = {case.id for case in members}, held_out(cases)
    dependencies = {earlier for case in cases.values() for earlier in case.depends_on}
    visible = {_question(case) for case in cases.values() if case.id not in ids or case.id in dependencies}
    hidden = [asked for asked, (case, *_) in twins.items() if case.id in marked]
    to_agents = [asked for asked, (case, *_) in twins.items() if not case.command]
    by_answer: dict[str, list[str]] = defaultdict(list)
    for asked in to_agents:
        if (case := twins[asked][0]).id not in marked:
            by_answer[digest([case.expects, case.expected_output])].append(asked)
    # Each answer gives up the same share of its cases, and its last one only if no other is left to hide.
    ranks = {asked: (index + 1) / len(same) for same in by_answer.values() for index, asked in enumerate(same)}
    choices = sorted((asked for asked in ranks if asked not in visible), key=ranks.__getitem__)
    is_one_cause = len(by_answer) == 1 or all(map(_exception_site, group))
    size = 1 if len(to_agents) == 2 and is_one_cause else len(to_agents) // 3
    hidden += choices[: max(0, size - len(hidden))]
    return sorted(case.id for asked in hidden for case in twins[asked])


def _question(case: Case) -> str:
    """A command has no twin, and nor has a case with no input."""
    return f"case {case.id}" if case.command or case.given is None else question(case)


def _keys(trial: Trial) -> list[_Key]:
    """What a failure has in common with others of its cause: the line where it failed, and its symptom."""
    tag = trial.tags[0] if trial.tags else ""
    if check := _failed_check(trial):
        return [("check", check, tag)]
    if site := _exception_site(trial):
        return [site]
    reason = _parse(trial)
    keys: list[_Key] = [("line", reason.file, reason.line)] if reason.line else []
    if not _is_generic(reason.message):
        first_line = reason.message.strip().partition("\n")[0]
        keys.append(("fault", reason.file, _VARIABLE_PARTS.sub("", first_line)[:200]))
    elif tag:
        keys.append(("tag", tag))
    elif trial.test and reason.file:
        keys.append(("tag", reason.file))
    return keys or [("case", trial.case_id)]


def _exception_site(trial: Trial) -> _Key:
    """The exception's type, file and function, or () if there is none. Unrelated commits move its line number."""
    reason = _parse(trial)
    if _failed_check(trial) or not reason.function or _is_generic(reason.message):
        return ()
    return re.split(r"[: ]", reason.message, maxsplit=1)[0], reason.file, reason.function


def _parse(trial: Trial) -> _Reason:
    if trial.reason.startswith(_EXIT):
        frame = nearest_frame(f"{trial.output}\n{trial.log}")
        return _Reason(trial.reason, frame.file, frame.line) if frame else _Reason(trial.reason)
    if place := _PLACE_FIRST.match(trial.reason):
        return _Reason(trial.reason[place.end() :], place["file"], place["line"])
    if trial.reason.endswith(")") and (place := _PLACE_LAST.fullmatch(trial.reason)):
        return _Reason(**place.groupdict())
    return _Reason(trial.reason)


def _is_generic(message: str) -> bool:
    """Whether this is an exit code or an assertion. Their words do not show the cause, so they group nothing."""
    return message.startswith(_EXIT) or bool(_ASSERTION.search(message))


def _failed_check(trial: Trial) -> str | None:
    return next((check.name for check in trial.checks if check.status == "fail"), None)
