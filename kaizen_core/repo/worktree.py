"""The git worktree that a fixer edits. It holds tracked files only."""

import shutil
from pathlib import Path

from .checkout import BUILT
from .repository import Repository, create_repository
from .scratch import remove


class Worktree:
    """Made in a `scratch_folder`, which removes it. It is checked out once, then moved from tree to tree."""

    def __init__(self, origin: Repository, folder: Path, commit: str) -> None:
        self.path = folder / f"{folder.name}-tree"
        origin.git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.path), commit)
        self._origin = origin
        self._repo = Repository(self.path)

    def switch(self, tree: str) -> None:
        """Afterwards it holds exactly `tree`."""
        self._repo.git("read-tree", "--reset", "-u", tree)
        self._repo.git("clean", "-ffdxq")

    def snapshot(self) -> str:
        return self._repo.snapshot(add_untracked_except=BUILT)

    def detach_from_repository(self) -> None:
        """Give it a repository of its own, so that a coding agent's git commands cannot reach the user's."""
        own = self.path / ".git"
        remove(own)
        private = create_repository(self.path, self._origin.git("rev-parse", "--show-object-format"))
        # It borrows objects, so that nothing is stored again.
        (own / "objects/info/alternates").write_bytes(bytes(self._origin.common_dir / "objects"))
        for index in self._repo.git_dir.glob("*index*"):  # With `core.splitIndex`, it is in several files.
            shutil.copy2(index, own)
        private.commit_all("Base")
