"""The variant, and the suite, that the checkout or a commit holds."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path

from ..records.base import digest, replace
from ..records.errors import KaizenError
from ..records.suite import Suite
from ..records.text import listed
from ..records.variant import Variant
from ..suite import load
from ..suite.case_files import SUFFIXES
from .session import Session


def checkout_variant(session: Session) -> Variant:
    return Variant(commit=session.checkout.commit, dirty=session.checkout.dirty)


def commit_variant(session: Session, commit: str, own_suite: Suite | None) -> Variant:
    """A commit, with the agent and any build hook that its own suite names, to be given the session's cases.

    A case that the commit lacks gets the agent that the commit gave to the same input, or to cases of the same agent.
    """
    if not own_suite:
        return Variant(commit=commit, tree=commit)
    cases = [case for case in session.suite.cases if case.agent]
    own = {case.id: case.agent for case in own_suite.cases if case.agent}
    # Nearly all cases share one agent object, and this need not compare it for each.
    successors = {id(case.agent): own[case.id] for case in cases if case.id in own}
    only = next(iter(own.values())) if len({id(agent) for agent in own.values()}) == 1 else None
    by_input = (
        {digest(case.given): case.agent for case in own_suite.cases if case.agent}
        if own.keys() != {case.id for case in cases}
        else {}
    )
    agents = {}
    for case in cases:
        shared = only if case.agent is cases[0].agent else None
        agent = (
            own.get(case.id)
            or (by_input and by_input.get(digest(case.given)))
            or successors.get(id(case.agent))
            or shared
        )
        if agent and agent != case.agent:
            agents[case.id] = agent
    model = own_suite.model.runner_model
    runner_model = model if model != session.suite.model.runner_model else None
    build = own_suite.hooks.build if own_suite.hooks.build != session.suite.hooks.build else None
    return Variant(commit=commit, tree=commit, agents=agents, runner_model=runner_model, build=build)


def suite_differences(old_suite: Suite, suite: Suite) -> list[str]:
    """Sentences on how today's cases and hooks differ from a commit's own."""
    old = {case.id for case in old_suite.cases if not case.skip}
    new = [case.id for case in suite.cases if not case.skip and case.id not in old]
    notes = [f"New since the base: {listed(new)}."] if new else []
    return notes + unjudged_changes(old_suite, suite)


def unjudged_changes(old_suite: Suite, suite: Suite) -> list[str]:
    """Those of the sentences on changes that could hide harm, since both arms are given them."""
    old = {case.id: case for case in old_suite.cases if not case.skip}
    cases = [case for case in suite.cases if not case.skip]
    changes = {
        "Changed since the base": [case.id for case in cases if case.id in old and case.hash != old[case.id].hash],
        "Removed or skipped since the base, and not judged": sorted(old.keys() - {case.id for case in cases}),
    }
    notes = [f"{what}: {listed(ids)}." for what, ids in changes.items() if ids]
    if replace(old_suite.hooks, build=None) != replace(suite.hooks, build=None):
        notes.append("The hooks have changed since the base, and that change is not judged.")
    return notes


def suite_at(session: Session, commit: str) -> Suite:
    """The suite as a commit has it. A file that the commit lacks is read from the checkout."""
    top, path, repo = session.checkout.top, session.suite.path, session.repo
    with tempfile.TemporaryDirectory(prefix="kaizen-suite-") as name:
        folder = Path(name)

        def relocate(file: Path) -> Path:
            return folder / file.relative_to(top) if file.is_relative_to(top) else file

        kinds = (*SUFFIXES, *{file.suffix.lower() or file.name.lower() for file in session.suite.files})
        repo.export(commit, folder, lambda file: file.lower().endswith(kinds), links=True)
        if not relocate(path).exists():
            if old_name := repo.name_before_rename(commit, str(path.relative_to(top))):
                relocate(path).parent.mkdir(parents=True, exist_ok=True)
                relocate(path).write_bytes(repo.read(f"{commit}:{old_name}") or b"")
            elif commit != session.checkout.commit:
                session.watcher.note(f"{commit[:10]} has no {path.name}, so it is run with today's `agent`.")
        try:
            return load(path, relocate)
        except KaizenError as problem:
            raise KaizenError(f"At {commit[:10]}: {problem}".replace(f"{folder}/", "")) from problem


def suite_at_if_valid(session: Session, commit: str) -> Suite | None:
    with contextlib.suppress(KaizenError):
        return suite_at(session, commit)
    session.watcher.note(f"The suite does not load at {commit[:10]}, so that commit is run with today's `agent`.")
    return None


def with_suite_at(session: Session, commit: str) -> Session:
    return dataclasses.replace(session, suite=suite_at(session, commit))
