"""The git worktree that a fixer edits. It holds tracked files only."""

from pathlib import Path

from .checkout import BUILT
from .repository import Repository


class Worktree:
    """Made in a `scratch_folder`, which removes it. It is checked out once, then moved from tree to tree."""

    def __init__(self, origin: Repository, folder: Path, commit: str) -> None:
        self.path = folder / f"{folder.name}-tree"
        origin.git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.path), commit)
        self._repo = Repository(self.path)

    def switch(self, tree: str) -> None:
        """Afterwards it holds exactly `tree`."""
        self._repo.git("read-tree", "--reset", "-u", tree)
        self._repo.git("clean", "-ffdxq")

    def snapshot(self) -> str:
        return self._repo.snapshot(add_untracked_except=BUILT)
