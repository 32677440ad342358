"""An arm as a private copy of the checkout, for where there are no overlays.

The checkout is copied once. After that, only files that a trial or another variant has changed are copied again.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..records.errors import Outage
from ..repo.scratch import remove
from ..targets.process import moved_paths
from .files import Changes, is_log, put, scan, walk
from .home import mirror_home

_MAX_RELOCATED_BYTES = 1 << 20
# Installed packages name their own folder only in their scripts and path files, and there are too many to read.
_PACKAGE_FILE = re.compile(r"(^|/)node_modules/(?!\.bin/)|/site-packages/[^/]+/")
_FULL_PATH = re.compile(r"/\w[^\s:;,?]*")
# `cp` clones files where the file system can, which Python's own functions do not.
_CP = ("cp", "-Rpc") if sys.platform == "darwin" else ("cp", "-RP", "--preserve=mode,timestamps", "--reflink=auto")

Stamps = dict[str, tuple[int, int]]
"""For each file, its size and when it was last changed in any way."""


class PrivateCopy:
    """`pinned` holds the checkout's tracked files as they were when the command began. `shared` paths are linked."""

    def __init__(
        self, checkout: Path, pinned: Path, shared: Sequence[Path], folder: Path, env: Mapping[str, str]
    ) -> None:
        self._checkout, self._pinned, self._shared = checkout, pinned, shared
        self._names = _names_of(checkout, env)
        self.top = folder / "root" / checkout.relative_to("/")
        self._home, self._tmp = folder / "home", folder / "tmp"
        self._own = folder / "own"
        """A second copy of each file that differs from the checkout's, to restore it from."""
        self._differing: set[str] = set()
        self._link_neighbours(folder / "root")
        self._copy_checkout(folder)
        self._relocate(walk(self.top))
        for path in shared:
            if path.is_relative_to(checkout):
                remove(link := self.top / path.relative_to(checkout))
                link.symlink_to(path)
        self._stamps = _stamps(self.top)
        self._folders: set[str] = set()
        self._home_stamps: Stamps | None = None

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, with its paths leading to the copy."""
        checkout, home = str(self._checkout), str(Path.home())
        moved = {name: self._moved(value) for name, value in env.items()}
        moved |= {name: moved_paths(moved[name], home, str(self._home)) for name in moved if name.startswith("XDG_")}
        if not (self.top / moved.get("UV_PROJECT_ENVIRONMENT", ".venv")).resolve().is_relative_to(self.top.resolve()):
            moved["UV_NO_SYNC"] = "1"  # `uv run` would install the copy into the user's own environment.
        return moved | {
            "HOME": str(self._home),
            "TMPDIR": str(self._tmp),
            "KAIZEN_CHECKOUT": checkout,
        }

    def switch(self, changes: Changes, hidden: Mapping[Path, bytes | None]) -> None:
        """Hold the checkout with these changes, and no others. Call `keep` once the arm is built."""
        self.reset()
        remove(self._own)
        self._restore(self._differing)
        names = changes.apply(self.top)
        for path, content in hidden.items():
            if path.is_relative_to(self._checkout):
                names.append(str(path.relative_to(self._checkout)))
                remove(self.top / names[-1])
                if content is not None:
                    (self.top / names[-1]).write_bytes(content)
        self._relocate(name for name in names if os.path.lexists(self.top / name))
        self._differing.clear()

    def keep(self) -> None:
        """Take the files as they are now for the state that `reset` goes back to."""
        now = _stamps(self.top)
        changed = _differences(self._stamps, now)
        for name in changed & now.keys():
            put(self.top / name, self._own / name)
        self._differing |= changed
        self._stamps, self._folders = now, _folders(self.top)

    def reset(self) -> bool:
        """Undo what trials did. Returns whether they had left anything but logs."""
        changed = _differences(self._stamps, _stamps(self.top))
        self._restore(changed)
        if self._folders:
            folders = _folders(self.top)
            for name in folders - self._folders:
                remove(self.top / name)
            for name in self._folders - folders:
                (self.top / name).mkdir(parents=True, exist_ok=True)
        outside = set(walk(self._tmp)) if self._tmp.exists() else set()
        remove(self._tmp)
        self._tmp.mkdir()
        in_home = _differences(self._home_stamps, _stamps(self._home)) if self._home_stamps is not None else set()
        if in_home or self._home_stamps is None:
            remove(self._home)
            mirror_home(Path.home(), self._home, {path: path for path in self._shared} | {self._checkout: self.top})
            self._home_stamps = _stamps(self._home)
        return not all(map(is_log, changed | outside | in_home))

    def _restore(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            file = self.top / name
            sources = (folder / name for folder in (self._own, self._pinned, self._checkout))
            source = next((each for each in sources if each.is_file() or each.is_symlink()), None)
            if source and (name in self._stamps or (name in self._differing and not self._own.exists())):
                put(source, file)
                self._relocate([name])
                self._stamps[name] = _stamp(file.lstat())
            else:
                remove(file)
                self._stamps.pop(name, None)

    def _link_neighbours(self, root: Path) -> None:
        """Make the folders above the copy, with links to all else in them, so that `../data` still leads there."""
        self.top.mkdir(parents=True)
        for parent in self._checkout.parents:
            with contextlib.suppress(PermissionError):
                for entry in parent.iterdir():
                    if not self._checkout.is_relative_to(entry):
                        (root / entry.relative_to("/")).symlink_to(entry)

    def _copy_checkout(self, folder: Path) -> None:
        entries = [entry for entry in self._checkout.iterdir() if entry.name not in (".git", ".kaizen")]
        done = subprocess.run([*_CP, *entries, self.top], capture_output=True, text=True) if entries else None
        # A file that the user cannot read, or that has just gone, is no use to a trial either.
        said = done.stderr.splitlines() if done else []
        if problems := [line for line in said if not re.search("Permission denied|No such file", line)]:
            raise Outage(f"Cannot copy the checkout to {folder}: {problems[0]}")
        for name, entry in scan(self._pinned):
            copy = self.top / name
            if not os.path.lexists(copy) or copy.lstat().st_mtime_ns != entry.stat(follow_symlinks=False).st_mtime_ns:
                put(self._pinned / name, copy)
        if (self._checkout / ".git").exists():
            _copy_git(self._checkout, self.top / ".git")

    def _moved(self, text: str) -> str:
        for name in self._names:
            text = moved_paths(text, name, str(self.top))
        return text

    def _relocate(self, names: Iterable[str]) -> None:
        """Point full paths into the checkout at the copy: in links, and in text such as scripts and `.pth` files."""
        for name in names:
            file = self.top / name
            if file.is_symlink():
                if (target := self._moved(str(file.readlink()))) != str(file.readlink()):
                    file.unlink()
                    file.symlink_to(target)
            elif (
                not (_PACKAGE_FILE.search(name) or name.startswith(".git/"))
                and file.is_file()
                and file.stat().st_size <= _MAX_RELOCATED_BYTES
            ):
                content = file.read_bytes()
                if not any(os.fsencode(each) in content for each in self._names):
                    continue
                if name.endswith(".pyc"):
                    file.unlink()
                elif b"\0" not in content:
                    mode = file.stat().st_mode
                    file.unlink()
                    file.write_bytes(os.fsencode(self._moved(os.fsdecode(content))))
                    file.chmod(mode)


def _names_of(checkout: Path, env: Mapping[str, str]) -> list[str]:
    """The checkout's path, and those through links by which variables such as `PWD` reach it."""
    paths = {Path(found) for value in env.values() for found in (value, *_FULL_PATH.findall(value)) if found[:1] == "/"}
    folders = {str(folder) for path in paths for folder in (path, *path.parents)} - {str(checkout)}
    return [str(checkout), *sorted(name for name in folders if os.path.realpath(name) == str(checkout))]


def _copy_git(checkout: Path, target: Path) -> None:
    """Give the copy a repository of its own, which reads the user's objects where they are."""
    from ..repo.git import find_git_dirs

    own, common = find_git_dirs(checkout)

    def leave_out(folder: str, names: list[str]) -> list[str]:
        return (
            [name for name in names if name in ("objects", "lfs", "worktrees") or name.endswith(".ipc")]
            if "HEAD" in names
            else []
        )

    shutil.copytree(common, target, symlinks=True, ignore=leave_out)
    for name in ("HEAD", "index"):
        if (own / name).exists():
            shutil.copy2(own / name, target / name)
    for head in list(target.rglob("HEAD")):  # Its own, and each submodule's.
        if (objects := common / head.parent.relative_to(target) / "objects").is_dir():
            (head.parent / "objects/info").mkdir(parents=True)
            (head.parent / "objects/info/alternates").write_bytes(bytes(objects))


def _stamps(top: Path) -> Stamps:
    return {name: _stamp(entry.stat(follow_symlinks=False)) for name, entry in scan(top)}


def _folders(top: Path) -> set[str]:
    return {os.path.relpath(folder, top) for folder, _, _ in os.walk(top)}


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_ctime_ns


def _differences(before: Stamps, after: Stamps) -> set[str]:
    return {name for name, _ in before.items() ^ after.items()}
