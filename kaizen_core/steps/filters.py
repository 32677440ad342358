"""Turns the ids and tags that someone typed into the filters that a run stores."""

from collections.abc import Sequence

from ..experiment.session import Session
from ..records.base import CaseKey
from ..records.suite import Case
from ..suite.select import named_test, select, split_names


def run_filters(session: Session, typed_ids: Sequence[str], typed_tags: Sequence[str]) -> tuple[list[str], list[str]]:
    """A runner's tests are not in the suite file, so a name that stands for several is left for the runner to match."""
    if not (typed_ids or typed_tags):
        return [], []
    cases = session.suite.cases
    runners = {case.id: case for case in cases if case.adapter}
    seen = [each for each in session.store.tests_seen() if each.key.parent in runners] if runners else []
    tests = [runners[each.key.parent].for_test(str(each.test), each.tags) for each in seen]
    ids = split_names(typed_ids, {case.id for case in (*cases, *tests)})
    tags = split_names(typed_tags, {tag for case in (*cases, *tests) for tag in case.tags})
    if not runners:
        return ids, tags
    if not tags:
        return [found for name in ids for found in _ids_for(name, cases, tests)], []

    # Under pytest a test's tag is its file, which is asked for whole, new tests and all.
    pytests = [case for case in runners.values() if case.adapter and case.adapter.name == "pytest"]
    files = [tag for tag in tags if tag.endswith(".py")] if pytests and not ids else []
    chosen = []
    for file in files:
        owners = [test.key.parent for test in tests if file in test.tags] or [case.id for case in pytests]
        chosen += [CaseKey(owner, file).id for owner in dict.fromkeys(owners)]
    if other_tags := [tag for tag in tags if tag not in files]:
        matched = select([*cases, *tests], ids, other_tags)
        if any(case.key.test for case in matched):
            session.watcher.note("A runner's tests have tags only once they have run, so any new test is left out.")
        chosen += [case.id for case in matched]
    return chosen, []


def _ids_for(name: str, cases: Sequence[Case], tests: Sequence[Case]) -> list[str]:
    if any(case.id == name for case in cases):
        return [name]
    if named_test(name, cases):
        is_group = any(test.id.startswith(f"{name}::") for test in tests)
        return [f"{name}::*" if is_group else name]
    if "::" in name:  # A glob over several commands.
        return [case.id for case in select([*cases, *tests], [name])]
    return [name]
