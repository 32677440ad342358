"""The worktrees of one command: made when first needed, used again for every attempt, and removed at the end."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from ..records.errors import KaizenError
from ..records.suite import Suite
from ..repo.repository import Repository
from ..repo.scratch import scratch_folder
from ..repo.state import State
from ..repo.worktree import Worktree
from ..suite import load
from .bench import Bench
from .session import Session


class Lab:
    def __init__(self, session: Session, repo: Repository, commit: str, folder: Path) -> None:
        self.session = session
        self.repo = repo
        self.commit = commit
        self.folder = folder
        self._worktrees: dict[str, Worktree] = {}
        self._benches: dict[str, Bench] = {}

    def worktree(self, name: str) -> Worktree:
        if name not in self._worktrees:
            # Numbered, so that a path does not tell an agent which arm it is in.
            self._worktrees[name] = Worktree(self.repo, self.folder, str(len(self._worktrees)), self.commit)
        return self._worktrees[name]

    def bench(self, name: str) -> Bench:
        if name not in self._benches:
            self._benches[name] = Bench(self.session, self.worktree(name), self.commit)
        return self._benches[name]

    def use(self, session: Session) -> None:
        """Go on with another suite or environment."""
        self.close()
        self.session = session

    def suite_at_commit(self) -> Suite:
        top, worktree = self.repo.top, self.worktree("base")
        worktree.switch(self.commit)

        def relocate(path: Path) -> Path:
            return worktree.path / path.relative_to(top) if path.is_relative_to(top) else path

        return load(self.session.suite.path, relocate)

    def close(self) -> None:
        while self._benches:
            self._benches.popitem()[1].close()


def repository(session: Session) -> Repository:
    state = session.state
    if not state.commit:
        raise KaizenError(
            f"This needs a git repository with a commit, to compare a patch with, and {state.top} has none. "
            "Run `git init`, `git add` and `git commit` there. `kaizen run` works without git."
        )
    return Repository(state.top)


def resolve(repo: Repository, ref: str) -> str:
    if not (commit := repo.commit(ref)):
        shallow = (
            " This clone is shallow: `git fetch --unshallow` may bring it." * (repo.common_dir / "shallow").exists()
        )
        raise KaizenError(f"There is no commit or branch {ref!r} in {repo.top}.{shallow}")
    return commit


@contextlib.contextmanager
def open_lab(session: Session, ref: str, *, own_suite: bool) -> Iterator[Lab]:
    """The lab's session describes the commit rather than the checkout, and with `own_suite` has the commit's cases."""
    repo = repository(session)
    commit = resolve(repo, ref)
    branch = session.state.branch if commit == session.state.commit else None
    session = dataclasses.replace(session, state=State(repo.top, commit, branch))
    with (
        scratch_folder(repo.top, repo.common_dir) as folder,
        contextlib.closing(Lab(session, repo, commit, folder)) as lab,
    ):
        if own_suite:
            lab.use(dataclasses.replace(session, suite=lab.suite_at_commit()))
        yield lab
