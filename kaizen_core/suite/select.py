"""Filters cases by id and tag."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from ..records.base import CaseKey
from ..records.errors import KaizenError, suggest
from ..records.suite import Case

# Names between commas. A comma in a test's brackets, or after a backslash, is part of its name.
_LISTED_NAME = re.compile(r"(?:\\,|\[[^\]]*\]|[^,])+")


def split_names(values: Iterable[str], known: Collection[str]) -> list[str]:
    """Each value is one name if it is a known name or a glob of some, and otherwise a list between commas."""
    names = []
    for value in values:
        if value in known or ("," in value and any(fnmatchcase(name, value) for name in known)):
            names.append(value)
        else:
            names += [name.strip().replace("\\,", ",") for name in _LISTED_NAME.findall(value) if name.strip()]
    return names


def named_test(name: str, cases: Iterable[Case]) -> Case | None:
    """The test that someone means by typing `name`, if it starts with the id of a test runner's case."""
    for case in sorted((case for case in cases if case.adapter), key=lambda case: -len(case.key.parent)):
        prefix = CaseKey(case.key.parent, "").id
        if name.startswith(prefix) and name != prefix:
            return case.for_test(name.removeprefix(prefix), [])
    return None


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
    new: dict[str, list[Case]] = defaultdict(list)
    for name, case in chosen.items():
        if name not in by_id:
            new[case.key.parent].append(case)
    return with_dependencies([each for case in cases for each in (case, *new[case.id])], list(chosen.values()))


def with_dependencies(cases: list[Case], chosen: Sequence[Case]) -> list[Case]:
    """`chosen` and all that they depend on, in the suite's order."""
    found = {case.id: case for case in chosen}
    needed: set[str] = set()
    for case in reversed(cases):
        if case.id in found or case.id in needed or case.key.parent in needed:
            found.setdefault(case.id, case)
            needed.update(case.depends_on)
    return [found[case.id] for case in cases if case.id in found]


def _with_ids(by_id: dict[str, Case], ids: Sequence[str]) -> dict[str, Case]:
    chosen: dict[str, Case] = {}
    for wanted in ids:
        if wanted in by_id:
            chosen[wanted] = by_id[wanted]
        elif matches := [
            name for name in by_id if fnmatchcase(name, wanted) or name.startswith((f"{wanted}::", f"{wanted}["))
        ]:
            chosen |= {name: by_id[name] for name in matches}
        elif test := named_test(wanted, by_id.values()):
            chosen[wanted] = test
        else:
            raise KaizenError(f"No case has the id {wanted!r}. {suggest(wanted, by_id)}")
    return chosen
