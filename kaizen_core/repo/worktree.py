"""Git worktrees for the gate's arms and for fixers."""

import contextlib
import glob
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..records.errors import KaizenError
from . import installed
from .checkout import BUILT
from .repository import Repository, create_repository
from .scratch import scratch_folder


class Worktree:
    """Checked out once, then moved from tree to tree."""

    def __init__(self, origin: Repository, folder: Path, name: str, commit: str) -> None:
        self.path = folder / f"{folder.name}-{name}"
        origin.git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.path), commit)
        self._origin = origin
        self._repo = Repository(self.path)
        self._linked: list[Path] = []
        self._lent = False
        self._submodules: dict[str, str] = {}

    def switch(self, tree: str) -> None:
        """Afterwards it holds exactly `tree`, and what `share` linked."""
        self._repo.git("read-tree", "--reset", "-u", tree)
        self._repo.git("clean", "-ffdxq", *(f"--exclude=/{glob.escape(str(path))}" for path in self._linked))

    def snapshot(self) -> str:
        return self._repo.snapshot(BUILT)

    def status(self) -> str:
        """Differs from what it was once any file is added or edited."""
        return self._repo.git("status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules")

    def lacks_ignored_file(self, path: Path) -> bool:
        """Whether a file is missing here only because git ignores it."""
        if not path.is_relative_to(self.path) or path.exists():
            return False
        original = self._origin.top / path.relative_to(self.path)
        return original.exists() and bool(self._origin.try_git("check-ignore", str(original)))

    def share(self, copies: Sequence[str], root: Path, start_up: Path) -> None:
        """Bring in from the checkout what trials need and git does not hold. `copies` are globs, from `root`."""
        top = self._origin.top
        (self.path / root.relative_to(top)).mkdir(parents=True, exist_ok=True)  # It may be newer than this tree.
        if not self._lent:
            self._lend(start_up)
        if (self.path / ".gitmodules").exists():
            self._fill_submodules()
        for pattern in copies:
            if not (names := glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)):  # noqa: PTH207
                raise KaizenError(f"`gate.copy` names {pattern!r}, but nothing in {root} matches it.")
            for source in (root / name for name in names):
                _copy(source, self.path / source.relative_to(top))

    def detach_from_repository(self) -> None:
        """Give it a repository of its own, so that a coding agent's git commands cannot reach the user's."""
        own = self.path / ".git"
        if own.is_dir() and not own.is_symlink():
            shutil.rmtree(own)
        else:
            own.unlink(missing_ok=True)
        private = create_repository(self.path, self._origin.git("rev-parse", "--show-object-format"))
        # It borrows objects, so that nothing is stored again.
        (own / "objects/info/alternates").write_bytes(bytes(self._origin.common_dir / "objects"))
        for index in self._repo.git_dir.glob("*index*"):  # With `core.splitIndex`, it is in several files.
            shutil.copy2(index, own)
        private.commit_all("Base")

    def _lend(self, start_up: Path) -> None:
        """Installed packages, and the modules that a build writes among the project's own, such as `_version.py`."""
        self._lent, top = True, self._origin.top
        names = self._repo.git("ls-files", "-z").split("\0")
        folders = {parent for name in {name.rpartition("/")[0] for name in names} for parent in Path(name, "x").parents}
        for path in (folder / name for folder in folders for name in installed.NAMES):
            if (top / path).is_dir() and not (self.path / path).exists():
                installed.lend(top / path, self.path / path, start_up)
                self._linked.append(path)
        packages = [Path(name).parent for name in names if name.endswith("/__init__.py")]
        modules = (
            file.relative_to(top) for each in packages for end in ("py", "so") for file in (top / each).glob(f"*.{end}")
        )
        for path in modules:
            if self.lacks_ignored_file(self.path / path):
                shutil.copy2(top / path, self.path / path)
                self._linked.append(path)

    def _fill_submodules(self) -> None:
        """A worktree leaves them empty. Each gets the commit that this tree names, from the checkout's copy."""
        for entry in self._repo.git("ls-files", "-z", "--stage").split("\0"):
            header, _, name = entry.partition("\t")
            if header.startswith("160000") and (self._origin.top / name / ".git").exists():
                commit = header.split()[1]
                if self._submodules.get(name) != commit or not any((self.path / name).iterdir()):
                    shutil.rmtree(self.path / name)
                    Repository(self._origin.top / name).export(commit, self.path / name)
                    self._submodules[name] = commit


class Worktrees:
    """Worktrees by name, each made when it is first needed. `close` removes them all."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self._cleanup = contextlib.ExitStack()
        self.folder = self._cleanup.enter_context(scratch_folder(repo.top, repo.common_dir))
        self._by_name: dict[str, Worktree] = {}

    def get(self, name: str, commit: str | None) -> Worktree:
        """A new worktree has `commit` as its HEAD, if the repository has it."""
        if name not in self._by_name:
            head = self.repo.commit(commit or "HEAD") or "HEAD"
            # Numbered, so that a path does not tell an agent which arm it is in.
            self._by_name[name] = Worktree(self.repo, self.folder, str(len(self._by_name)), head)
        return self._by_name[name]

    def close(self) -> None:
        self._cleanup.close()


def _copy(source: Path, target: Path) -> None:
    """Never over a file of the tree, which would hide the patch."""
    if source.is_dir():
        for entry in source.iterdir():
            _copy(entry, target / entry.name)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
