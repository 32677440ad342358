"""Filters cases by id and tag."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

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
    new: dict[str, list[Case]] = defaultdict(list)
    for name, case in chosen.items():
        if name not in by_id:
            new[case.parent].append(case)
    return with_prerequisites([each for case in cases for each in (case, *new[case.id])], list(chosen.values()))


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
        elif matches := [
            name for name in by_id if fnmatchcase(name, wanted) or name.startswith((f"{wanted}::", f"{wanted}["))
        ]:
            chosen |= {name: by_id[name] for name in matches}
        elif test and "*" not in test.partition("[")[0] and parent in by_id and by_id[parent].adapter:
            chosen[wanted] = by_id[parent].for_test(test, [])
        else:
            raise KaizenError(f"No case has the id {wanted!r}. {suggest(wanted, by_id)}")
    return chosen
