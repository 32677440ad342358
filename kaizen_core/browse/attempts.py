"""What fixers did and are doing, and the edits that wait for a person."""

from datetime import UTC, datetime
from typing import NamedTuple

from ..records.patch import Event, Fix
from ..store import Store
from ..store.queries import verdicts
from ..store.queries.verdicts import AttemptRow
from .project import Project

_LISTED = 500


class Whereabouts(NamedTuple):
    """Of a fix's branch."""

    superseded_by: Fix | None = None
    is_elsewhere: bool = False
    """Another machine made it, and branches are not shared."""


class Attempt(NamedTuple):
    steps: list[Event]
    fix: Fix | None
    """None until it has been judged."""
    whereabouts: Whereabouts


def attempts(project: Project, also: str | None = None) -> list[AttemptRow]:
    """Newest first. One that has not been judged is `working`, or else `stopped`."""
    live = project.store.live_runs()
    return [
        row._replace(outcome=row.outcome or ("working" if row.run_id in live else "stopped"))
        for row in verdicts.attempts(project.reader, _LISTED, also)
    ]


def attempt(project: Project, row: AttemptRow) -> Attempt:
    steps, fix = verdicts.attempt_detail(project.reader, row)
    return Attempt(steps, fix, whereabouts(project, row.run_id, fix))


def whereabouts(project: Project, run_id: str, fix: Fix | None) -> Whereabouts:
    """A cause keeps its branch from run to run, so a later patch may have taken this one's place there.

    Two machines have the same branch only through its pull request.
    """
    if not (fix and fix.branch):
        return Whereabouts()
    is_elsewhere = run_id in project.received
    rivals = (
        other
        for other, pr_url in verdicts.on_branch(project.reader, fix.branch)
        if (pr_url and pr_url == fix.pr_url) or not (is_elsewhere or other in project.received)
    )
    last = verdicts.last_on_branch(project.reader, fix.branch, later) if (later := next(rivals, None)) else fix
    return Whereabouts(last if (last.base, last.tree) != (fix.base, fix.tree) else None, is_elsewhere)


def waiting_approvals(project: Project) -> list[Event]:
    """Of every suite in the folder, so that none waits unseen."""
    if not (live := project.store.live_runs()):
        return []
    with project.store.reader() as reader:
        requests = verdicts.waiting_approvals(reader, live)
    return [request for request in requests if project.store.answer_to(request.approval_id or "") is None]


def answer(store: Store, request: Event, approved: bool) -> str | None:
    """Approve or reject an edit. The first answer stands: if this one does not count, returns why."""
    assert request.approval_id
    was_open = store.answer_to(request.approval_id) is None
    store.answer(request.approval_id, approved)
    stands = store.answer_to(request.approval_id)
    if was_open and stands == approved:
        return None
    if stands:
        what = "been approved"
    elif request.deadline and request.deadline <= datetime.now(UTC):
        what = "been rejected, or run out of time"
    else:
        what = "been rejected"
    return f"Your answer did not count: the edit to {request.subject} had already {what}."
