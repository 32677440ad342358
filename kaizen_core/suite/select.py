"""Filters cases by id and tag."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.suite import Case


def select(cases: list[Case], ids: Sequence[str] = (), tags: Sequence[str] = ()) -> list[Case]:
    """The cases that have one of `ids` and one of `tags`, with those that they depend on.

    An id may be a glob, or name one test of a runner's command as `case::test`.
    """
    if not ids and not tags:
        return cases
    by_id = {case.id: case for case in cases}
    chosen = _with_ids(by_id, ids) if ids else by_id
    known = dict.fromkeys(tag for case in cases for tag in case.tags)
    for tag in tags:
        if tag not in known:
            raise KaizenError(f"No case has the tag {tag!r}. {suggest(tag, known)}")
    chosen = {name: case for name, case in chosen.items() if not tags or set(tags) & set(case.tags)}
    if not chosen:
        raise KaizenError("No case has both one of those ids and one of those tags. Drop one of the filters.")
    return with_prerequisites(cases, list(chosen.values()))


def with_prerequisites(cases: list[Case], chosen: Sequence[Case]) -> list[Case]:
    """`chosen` and all that they depend on, in the suite's order."""
    found = {case.id: case for case in chosen}
    needed: set[str] = set()
    for case in reversed(cases):
        if case.id in found or case.id in needed or case.parent in needed:
            found.setdefault(case.id, case)
            needed.update(case.depends_on)
    return [found[case.id] for case in cases if case.id in found]


def _with_ids(by_id: dict[str, Case], ids: Sequence[str]) -> dict[str, Case]:
    chosen: dict[str, Case] = {}
    for wanted in ids:
        parent, _, test = wanted.partition("::")
        if wanted in by_id:
            chosen[wanted] = by_id[wanted]
        elif test and parent in by_id and by_id[parent].adapter:
            case = chosen.get(parent, by_id[parent])
            chosen[parent] = replace(case, tests=[*case.tests, test])
        elif matches := {name: case for name, case in by_id.items() if fnmatchcase(name, wanted)}:
            chosen |= matches
        else:
            raise KaizenError(f"No case has the id {wanted!r}. {suggest(wanted, by_id)}")
    return chosen
