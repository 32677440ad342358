"""Commits, trees and branches, made from git's objects alone so that no checkout is touched."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import git

from ..records.errors import KaizenError
from ..records.patch import Change, Patch
from .state import BUILT, PRIVATE

# The user's hooks, monitors and warnings are for their own checkout.
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "core.safecrlf=false", "core.quotePath=false")
_PLAIN = [word for setting in _SETTINGS for word in ("-c", setting)]
_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")


class Entry(NamedTuple):
    """A file in a tree."""

    mode: str
    blob: str


class Difference(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class Repository:
    """One working directory of a repository: the user's checkout, or a worktree of ours."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._git = git.Git(top)
        try:
            with git.Repo(top, expand_vars=False) as found:
                self.git_dir, self.common_dir = Path(found.git_dir).resolve(), Path(found.common_dir).resolve()
        except git.GitError:
            raise KaizenError(f"{top} is not a git repository that can be read.") from None
        self._env = _places(top, self.git_dir)

    def git(self, *words: str, stdin: bytes | None = None, **env: str) -> str:
        return os.fsdecode(self.git_bytes(*words, stdin=stdin, **env)).removesuffix("\n")

    def git_bytes(self, *words: str, stdin: bytes | None = None, **env: str) -> bytes:
        argv = ["git", "--no-optional-locks", *_PLAIN, *words]
        process: Any = self._git.execute(argv, as_process=True, istream=subprocess.PIPE, env=self._env | env)
        out, err = process.proc.communicate(stdin)
        if process.proc.returncode:
            raise KaizenError(f"`git {words[0]}` failed in {self.top}: {os.fsdecode(err).strip()}")
        return bytes(out)

    def ask(self, *words: str) -> str | None:
        """None where git fails, or says nothing."""
        with contextlib.suppress(KaizenError):
            return self.git(*words) or None
        return None

    def commit(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def main_branch(self, preferred: str | None) -> str | None:
        default = (self.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or "").removeprefix("origin/")
        names = filter(None, (preferred, default, "main", "master"))
        return next((ref for name in names for ref in (name, f"origin/{name}") if self.commit(ref)), None)

    def fetch(self, branch: str) -> str | None:
        """The newest commit of origin's branch, kept under a ref of our own. None if there is no origin."""
        if not self.ask("remote", "get-url", "origin"):
            return None
        ref = f"refs/kaizen/fetched/{branch}"
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=")
        self.git("fetch", *options, "origin", f"+refs/heads/{branch}:{ref}", GIT_TERMINAL_PROMPT="0")
        return self.commit(ref)

    def snapshot(self, leave_out: Sequence[str] = BUILT + PRIVATE) -> str:
        """The tree of the working directory as it is, with its untracked files."""
        with self._spare_index() as index:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self.git_dir / "index", index)  # With its time, by which git spots edits made just after.
            self.git("add", "--update", GIT_INDEX_FILE=index)
            excludes = (f"--exclude={pattern}" for pattern in leave_out)
            new = self.git_bytes("ls-files", "-z", "--others", "--exclude-standard", *excludes, GIT_INDEX_FILE=index)
            self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=new, GIT_INDEX_FILE=index)
            return self.git("write-tree", GIT_INDEX_FILE=index)

    def differences(self, old: str, new: str) -> list[Difference]:
        words = self.git(*_DIFF, "-z", old, new).split("\0")
        found = []
        for header, path in zip(words[:-1:2], words[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = header[1:].split()
            entries = (
                Entry(*entry) if int(entry[0]) else None for entry in ((old_mode, old_blob), (new_mode, new_blob))
            )
            found.append(Difference(path, *entries))
        return found

    def diff(self, old: str, new: str, leave_out: Iterable[str] = ()) -> str:
        excludes = (f":(exclude,literal){path}" for path in leave_out)
        return self.git_bytes(*_DIFF, "--patch", old, new, "--", *excludes).decode(errors="replace")

    def bare_diff(self, old: str, new: str, path: str) -> list[str]:
        """One file's hunks, as lines, with no context and no file header."""
        text = self.git_bytes(*_DIFF, "--text", "-U0", old, new, "--", f":(literal){path}").decode(errors="replace")
        return ("@@" + hunks).split("\n") if (hunks := text.partition("\n@@")[2]) else []

    def patch(self, base: str, tree: str) -> Patch:
        changes = []
        for path, old, new in self.differences(base, tree):
            lines = self.bare_diff(base, tree, path)
            added, removed = ([line[1:].rstrip("\r") for line in lines if line[:1] == sign] for sign in "+-")
            status: Literal["added", "modified", "deleted"] = (
                "modified" if old and new else "added" if new else "deleted"
            )
            # A file name need not be UTF-8, but a stored record must be.
            name = os.fsencode(path).decode(errors="replace")
            changes.append(Change(name, status, new.mode if new else "000000", added, removed))
        return Patch(tree, self.diff(base, tree), changes)

    def read(self, name: str) -> bytes | None:
        """A blob, by its id or as `tree:path`."""
        with contextlib.suppress(KaizenError):
            return self.git_bytes("cat-file", "blob", name)
        return None

    def write_blob(self, content: bytes) -> str:
        return self.git("hash-object", "-w", "--no-filters", "--stdin", stdin=content)

    def write_tree(self, base: str, files: Mapping[str, Entry | None]) -> str:
        """`base` with these files put in, or taken out."""
        gone = Entry("0", "0" * len(base))
        lines = "".join(f"{' '.join(entry or gone)}\t{path}\0" for path, entry in files.items())
        with self._spare_index() as index:
            self.git("read-tree", base, GIT_INDEX_FILE=index)
            self.git("update-index", "-z", "--index-info", stdin=os.fsencode(lines), GIT_INDEX_FILE=index)
            return self.git("write-tree", GIT_INDEX_FILE=index)

    def export(self, commit: str, folder: Path) -> None:
        with self._spare_index() as index:
            self.git("read-tree", commit, GIT_INDEX_FILE=index)
            self.git("checkout-index", "--all", f"--prefix={folder}/", GIT_INDEX_FILE=index)

    def make_branch(self, name: str, base: str, tree: str, message: str, ours: set[str]) -> str:
        """One commit of `tree` on `base`. Gives the branch's name, which is `name` unless a person has taken that.

        A branch is only moved if its tip has one of the trees in `ours`, and it is not checked out.
        """
        if any(self.commit(f"refs/heads/{folder}") for folder in Path(name).parents[:-1]):
            name = name.replace("/", "-")  # A branch `kaizen` rules out every name below it.
        checked_out = self.git("worktree", "list", "--porcelain").split("\n")
        for number in range(1, 1000):
            branch = name if number == 1 else f"{name}-{number}"
            tip = self.commit(f"refs/heads/{branch}")
            if tip and self.tree(tip) == tree and self.commit(f"{tip}^") == base:
                return branch
            if not tip or (self.tree(tip) in ours and f"branch refs/heads/{branch}" not in checked_out):
                break
        who = self.identity()
        commit = self.git("commit-tree", "--no-gpg-sign", "-p", base, tree, stdin=message.encode(), **who)
        self.git("update-ref", f"refs/heads/{branch}", commit, tip or "", stdin=None, **who)
        return branch

    def commit_all(self, message: str) -> None:
        """For repositories of Kaizen's own making, never the user's."""
        self.git("add", "--all")
        self.git(
            "commit", "--quiet", "--allow-empty", "--no-gpg-sign", f"--message={message}", stdin=None, **self.identity()
        )

    def identity(self) -> dict[str, str]:
        """The user's, where git has one, since some forges refuse others."""
        name, email = (
            self.ask("config", "user.name") or "Kaizen",
            self.ask("config", "user.email") or "kaizen@localhost",
        )
        parts = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("NAME", name), ("EMAIL", email))
        }
        return {key: os.environ.get(key) or value for key, value in parts.items()}

    @contextlib.contextmanager
    def _spare_index(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="kaizen-index-") as folder:
            yield f"{folder}/index"


def create_repository(folder: Path, hashes: str = "sha1") -> Repository:
    git.Git(folder).init(
        quiet=True, template="", initial_branch="main", object_format=hashes, env=_places(folder, folder / ".git")
    )
    return Repository(folder)


def _places(top: Path, git_dir: Path) -> dict[str, str]:
    """Named outright, so that neither a git hook's variables nor a changed `.git` can lead us elsewhere."""
    return {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(git_dir / "index")}
