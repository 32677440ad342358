"""The rotation of control samples, over the suite's cases as they are now."""

from collections import Counter, defaultdict

from ..records.trends import Rotation, Wait
from ..store.queries import coverage as stored
from .cases import current_cases
from .project import Project


def rotation(project: Project, tags: int, cases: int, runs: int) -> Rotation | None:
    """With the `tags` and the `cases` that have waited longest. None before the first evaluation."""
    if not (known := {wait.case_id: wait for wait in stored.waits(project.reader)}):
        return None
    never_drawn = {case.id for case in project.suite.cases if case.skip} if project.suite else set()
    waits = [
        Wait(name, case.tags, known[name].waited, known[name].last_covered_at)
        if name in known
        else Wait(name, case.tags)
        for name, case in current_cases(project).items()
        if name not in never_drawn
    ] or list(known.values())
    waits.sort(key=lambda wait: (wait.last_covered_at is not None, -wait.waited, wait.case_id))
    by_tag: dict[str, Counter[int | None]] = defaultdict(Counter)
    for wait in waits:
        for tag in dict.fromkeys(wait.tags or [""]):
            by_tag[tag][wait.waited if wait.last_covered_at else None] += 1
    covered = [wait for wait in waits if wait.last_covered_at]
    parts = stored.parts(project.reader, [wait.case_id for wait in waits[:cases]], runs)
    return Rotation(
        cases=len(waits),
        covered=len(covered),
        in_latest=sum(not wait.waited for wait in covered),
        longest_wait=max(wait.waited for wait in waits),
        by_tag={tag: dict(counts) for tag, counts in list(by_tag.items())[:tags]},
        waiting=[(wait, parts[wait.case_id]) for wait in waits[:cases]],
    )
