"""What `evaluate` compares: a patch with its base, or a variant with the working tree."""

from collections.abc import Sequence
from typing import NamedTuple

from ..experiment.graders import changed_graders, needed_in_the_arm
from ..experiment.session import Session
from ..experiment.variants import named_variant, working_tree_variant
from ..experiment.versions import commit_variant, suite_at_if_valid, suite_differences, unjudged_changes
from ..policy.policy import Policy
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.text import listed
from ..records.trial import DEFAULT_VARIANT
from ..records.variant import Variant
from ..repo.repository import Difference
from .choose_base import choose_base

_WITH_OLD_TESTS = "patch with old tests"


class Change(NamedTuple):
    original: Variant
    base: Variant
    """The original, with any tests and check functions that the candidate has changed."""
    candidate: Variant
    base_label: str
    notes: list[str]
    files: Sequence[Difference] = ()
    not_judged: str | None = None
    graders: Sequence[str] = ()
    """The tests and check functions that the candidate has changed."""
    unsure_graders: Sequence[str] = ()
    """Those that the base is given, and that may as well be part of the agent."""
    with_old_tests: Variant | None = None
    """The candidate, with the tests that the base has."""


def patch_against_base(session: Session, tip: str | None, base_ref: str | None, *, no_worse: bool) -> Change:
    """The commit `tip`, or else the working tree."""
    repo = session.repo
    tree = repo.tree(tip) if tip else repo.snapshot()
    commit, base_label = choose_base(session, tip or repo.resolve("HEAD"), tree, base_ref)
    session.watcher.note(f"Comparing with {commit[:10]} ({base_label}).")

    files = repo.differences(commit, tree)
    suite_on_base = suite_at_if_valid(session, commit)
    notes = suite_differences(suite_on_base, session.suite) if suite_on_base else []
    not_judged = (suite_on_base and " ".join(unjudged_changes(suite_on_base, session.suite))) or None
    original = commit_variant(session, commit, suite_on_base)
    policy = Policy(session.suite, session.checkout.top)
    graders = changed_graders(policy, files)
    if no_worse:  # Harm that came through a file that the base was given could not be seen.
        edited = {file.path for file in files if file.old}
        graders = {
            path: new for path, new in graders.items() if not (path in edited and policy.may_be_the_agents(path))
        }
    if graders:
        notes.append(f"Both arms were graded by the candidate's version of {listed(list(graders))}.")
    added, deleted = {file.path for file in files if not file.old}, {file.path for file in files if not file.new}
    grading, given = replace(original, files=graders, dirty=bool(graders)), needed_in_the_arm(policy, graders, added)
    own = commit_variant(session, tip, suite_at_if_valid(session, tip)) if tip else Variant()
    candidate = replace(grading.patched(tree), agents=own.agents, runner_model=own.runner_model, build=own.build)
    old_tests = {file.path: file.old for file in files if file.old and policy.affects_grading(file.path)}
    return Change(
        original,
        base=replace(grading, files=given, graded_by=grading if given != graders else None),
        candidate=candidate,
        base_label=base_label,
        notes=notes,
        not_judged=not_judged,
        files=files,
        graders=list(graders),
        unsure_graders=list(filter(policy.may_be_the_agents, given)),
        with_old_tests=replace(candidate, name=_WITH_OLD_TESTS, files=needed_in_the_arm(policy, old_tests, deleted)),
    )


def variant_against_working_tree(session: Session, name: str) -> Change:
    if name == DEFAULT_VARIANT:
        raise KaizenError(f"`{name}` is the working tree, which is the base here. Name one of the suite's `variants`.")
    candidate, base = named_variant(session, name), working_tree_variant(session)
    session.watcher.note(f"Comparing the variant {name} with the working tree.")
    notes = [f"The candidate is the variant {name}, and the base is the working tree."]
    files = session.repo.differences(session.repo.tree_of(base), session.repo.tree_of(candidate))
    return Change(base, base, candidate, "the working tree", notes, files)
