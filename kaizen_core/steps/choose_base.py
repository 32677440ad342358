"""Which commit `evaluate` compares a change with."""

from collections.abc import Iterator
from typing import NamedTuple

from ..experiment.session import Session
from ..records.errors import KaizenError


class Base(NamedTuple):
    commit: str
    label: str
    """How it was chosen."""


def choose_base(session: Session, tip: str, tree: str, ref: str | None) -> Base:
    """`ref` if it is given, else the first default whose tree differs from the candidate's. `tip` is its commit."""
    repo = session.repo
    if ref:
        commit = repo.resolve(ref)
        if repo.tree(commit) == tree:
            raise KaizenError(
                f"The working tree is the same as {ref}, so there is no patch to judge. Name another --base."
            )
        return Base(commit, ref)
    for base in _defaults(session, tip):
        if repo.commit(base.commit) and repo.tree(base.commit) != tree:
            return base
    raise KaizenError(
        "There is no patch to judge: the working tree has no edits, and no other commit has a baseline. "
        "Make a change, `git add` any new file, or name the commit to compare with, as in --base HEAD~1."
    )


def _defaults(session: Session, tip: str) -> Iterator[Base]:
    repo, checkout = session.repo, session.checkout
    main = repo.main_branch(session.suite.gate.base_branch)
    if main and (main.removeprefix("origin/") != checkout.branch or tip != checkout.commit):
        # With origin's too, since a local branch that is behind would credit others' commits to the patch.
        mains = [main, f"origin/{main}"] if repo.commit(f"origin/{main}") else [main]
        if commit := repo.merge_base(tip, *mains):
            yield Base(commit, f"the merge-base with {main}")
    yield Base(tip, "HEAD")
    for run in session.store.runs(this_suite=True):
        if run.kind == "baseline" and run.commit:
            yield Base(run.commit, "the last baseline")
