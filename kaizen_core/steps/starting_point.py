"""The commit that `fix` and `optimize` build on, with its cases."""

import dataclasses

from ..experiment.session import Session
from ..experiment.versions import suite_at, with_suite_at
from ..records.base import replace
from ..records.text import listed
from ..records.variant import Tip
from ..suite.load import unmatched_paths


def starting_point(session: Session, base_branch: str | None, at: Tip | None) -> tuple[Session, Tip]:
    """The commit `at`, with its own settings, or else the local tip of the base branch."""
    at = at or Tip(None, None)
    branch = base_branch or at.branch or session.base_branch
    if session.checkout.commit and session.checkout.dirty and not at.commit:
        session.watcher.note(f"Leaving out uncommitted edits, and starting from the tip of {branch or 'HEAD'}.")
    commit = session.repo.resolve(at.commit or branch or "HEAD")
    if at.commit:
        session = dataclasses.replace(with_suite_at(session, commit), checkout=session.checkout.at(commit, at.branch))
    else:
        session = _with_cases_at(session, commit)
    for warning in unmatched_paths(session.suite):
        session.watcher.note(warning)
    return session, Tip(branch, commit)


def _with_cases_at(session: Session, commit: str) -> Session:
    """The cases are the commit's. Which fixer runs, and what is locked, must be as the user's file says now."""
    current, committed = session.suite, suite_at(session, commit)
    on_base = {case.id: case for case in committed.cases}
    changed = [
        case.id
        for case in current.cases
        if case.id not in on_base or (case.hash, case.agent) != (on_base[case.id].hash, on_base[case.id].agent)
    ]
    if changed:
        session.watcher.note(
            f"These cases are new or edited, and count only once they are committed: {listed(changed)}."
        )
    # A case is held out as soon as it is marked so, even before that is committed.
    held_out = {case.id for case in current.cases if case.split == "test"}
    cases = [replace(case, split="test") if case.id in held_out else case for case in committed.cases]
    suite = replace(
        committed, cases=cases, fixer=current.fixer, model=current.model, gate=current.gate, settings=current.settings
    )
    return dataclasses.replace(session, suite=suite)
