"""Git worktrees for the gate's arms and for fixers."""

import glob
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..records.errors import KaizenError
from .repository import Repository, create_repository
from .state import BUILT

_INSTALLED = (".venv", "venv", "node_modules")


class Worktree:
    """Checked out once, then moved from tree to tree."""

    def __init__(self, origin: Repository, folder: Path, name: str, commit: str) -> None:
        self.path = folder / f"{folder.name}-{name}"
        origin.git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.path), commit)
        self._origin = origin
        self._repo = Repository(self.path)
        self._linked: list[Path] = []

    def switch(self, tree: str) -> None:
        """Afterwards it holds exactly `tree`, and what `share` linked."""
        self._repo.git("read-tree", "--reset", "-u", tree)
        self._repo.git("clean", "-ffdxq", *(f"--exclude=/{glob.escape(str(path))}" for path in self._linked))

    def snapshot(self) -> str:
        return self._repo.snapshot(BUILT)

    def share(self, copies: Sequence[str], root: Path) -> None:
        """Bring in from the checkout what trials need and git does not hold. `copies` are globs, from `root`."""
        top = self._origin.top
        if not self._linked:
            self._link_installed()
        for pattern in copies:
            if not (names := glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)):  # noqa: PTH207
                raise KaizenError(f"`gate.copy` names {pattern!r}, but nothing in {root} matches it.")
            for source in (root / name for name in names):
                _copy(source, self.path / source.relative_to(top))

    def stand_alone(self) -> None:
        """Give it a repository of its own, so that a coding agent's git commands cannot reach the user's."""
        own = self.path / ".git"
        shutil.rmtree(own) if own.is_dir() and not own.is_symlink() else own.unlink(missing_ok=True)
        private = create_repository(self.path, self._origin.git("rev-parse", "--show-object-format"))
        # It borrows objects, so that nothing is stored again.
        (own / "objects/info/alternates").write_bytes(bytes(self._origin.common_dir / "objects"))
        shutil.copy2(self._repo.git_dir / "index", own / "index")
        private.commit_all("Base")

    def _link_installed(self) -> None:
        top = self._origin.top
        entries = [entry.split("\t", 1) for entry in self._repo.git("ls-files", "-z", "--stage").split("\0")[:-1]]
        for mode, name in entries:
            if mode.startswith("160000") and (top / name).is_dir():  # A submodule, which a worktree leaves empty.
                shutil.copytree(top / name, self.path / name, True, shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        folders = {
            parent
            for folder in {name.rpartition("/")[0] for _, name in entries}
            for parent in Path(folder, "x").parents
        }
        for path in (folder / name for folder in folders for name in _INSTALLED):
            if (top / path).is_dir() and not (self.path / path).exists():
                _link(top / path, self.path / path)
                self._linked.append(path)


def _link(source: Path, target: Path) -> None:
    """Packages are linked one by one, since a workspace's own are relative links that must stay in this tree."""
    if source.name == "node_modules" or (source.name.startswith("@") and not source.is_symlink()):
        target.mkdir()
        for entry in source.iterdir():
            if entry.name not in (".cache", ".vite"):
                _link(entry, target / entry.name)
    else:
        target.symlink_to(source.readlink() if source.is_symlink() and source.name not in _INSTALLED else source)


def _copy(source: Path, target: Path) -> None:
    """Never over a file of the tree, which would hide the patch."""
    if source.is_dir():
        for entry in source.iterdir():
            _copy(entry, target / entry.name)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
