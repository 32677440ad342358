"""Commits, trees and branches, made from git's objects alone so that no checkout is touched."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ..records.errors import KaizenError
from ..records.patch import Change, Patch
from ..records.variant import Blob, Variant
from .git import GitError, find_git_dirs, run_git

# The user's hooks, monitors and warnings are for their own checkout.
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "core.safecrlf=false", "core.quotePath=false")
_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
_FETCH_SECONDS = 3600
SYMLINK, SUBMODULE = "120000", "160000"


class Difference(NamedTuple):
    path: str
    old: Blob | None
    new: Blob | None


class Repository:
    """One working directory of a repository: the user's checkout, or a worktree of ours."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self.git_dir, self.common_dir = find_git_dirs(top)
        self._env = _location_variables(top, self.git_dir)

    def git(self, *words: str, stdin: bytes | None = None, **env: str) -> str:
        return os.fsdecode(self.git_bytes(*words, stdin=stdin, **env)).removesuffix("\n")

    def git_bytes(self, *words: str, stdin: bytes | None = None, **env: str) -> bytes:
        return run_git(self.top, words, config=_SETTINGS, stdin=stdin, env=self._env | env)

    def try_git(self, *words: str) -> str | None:
        """Git's output, or None if it fails or prints nothing."""
        with contextlib.suppress(GitError):
            return self.git(*words) or None
        return None

    def commit(self, ref: str) -> str | None:
        return self.try_git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def resolve(self, ref: str) -> str:
        """Like `commit`, but raises KaizenError for an unknown ref."""
        if commit := self.commit(ref):
            return commit
        message = f"There is no commit or branch {ref!r} in {self.top}."
        if (self.common_dir / "shallow").exists():
            message += " This clone is shallow: `git fetch --unshallow` may bring it."
        raise KaizenError(message)

    def merge_base(self, *refs: str) -> str | None:
        return self.try_git("merge-base", *refs)

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def tree_of(self, variant: Variant) -> str:
        """The git tree that holds a variant's files."""
        tree = self.tree(variant.tree) if variant.tree else self.snapshot()
        return self.write_tree(tree, variant.files) if variant.files else tree

    def main_branch(self, preferred: str | None) -> str | None:
        default = (self.try_git("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or "").removeprefix("origin/")
        names = filter(None, (preferred, default, "main", "master"))
        return next((ref for name in names for ref in (name, f"origin/{name}") if self.commit(ref)), None)

    def fetch(self, branch: str) -> str | None:
        """The newest commit of origin's branch, kept under a ref of our own. None if origin has no such branch."""

        def contact_origin(*words: str) -> bytes:
            env = self._env | {"GIT_TERMINAL_PROMPT": "0"}
            return run_git(self.top, words, config=_SETTINGS, env=env, timeout=_FETCH_SECONDS)

        if not contact_origin("ls-remote", "origin", f"refs/heads/{branch}"):
            return None
        ref = f"refs/kaizen/fetched/{branch}"
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=")
        contact_origin("fetch", *options, "origin", f"+refs/heads/{branch}:{ref}")
        return self.commit(ref)

    def snapshot(self, add_untracked_except: Sequence[str] | None = None) -> str:
        """The tree of the tracked and staged files as they are now, edits inside submodules included."""
        with self._temporary_index() as index:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self.git_dir / "index", index)  # With its time, by which git spots edits made just after.
            self.git("add", "--update", GIT_INDEX_FILE=index)
            if add_untracked_except is not None:
                words = ("--others", "--exclude-standard", *(f"--exclude={name}" for name in add_untracked_except))
                new = self.git_bytes("ls-files", "-z", *words, GIT_INDEX_FILE=index)
                self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=new, GIT_INDEX_FILE=index)
            tree = self.git("write-tree", GIT_INDEX_FILE=index)
        edited = self._edited_submodules(tree) if (self.top / ".gitmodules").exists() else {}
        return self.write_tree(tree, edited) if edited else tree

    def empty_tree(self) -> str:
        return self.git("mktree", stdin=b"")

    def files(self, tree: str, patterns: Sequence[str] = ("*",), under: Path = Path()) -> list[str]:
        """The tree's files that match patterns written as in `.gitignore`, by their paths from the folder `under`."""
        prefix = "" if under == Path() else f"{under}/"
        with self._temporary_index() as index:
            self.git("read-tree", tree, GIT_INDEX_FILE=index)
            words = ("ls-files", "-z", "--cached", "--ignored", *(f"--exclude={pattern}" for pattern in patterns))
            names = self.git(*words, GIT_INDEX_FILE=index).split("\0")[:-1]
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def differences(self, old: str, new: str) -> list[Difference]:
        words = self.git(*_DIFF, "-z", old, new).split("\0")
        found = []
        for header, path in zip(words[:-1:2], words[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = header[1:].split()
            # A file that one side lacks has the mode 000000 there.
            before = Blob(old_mode, old_blob) if int(old_mode) else None
            after = Blob(new_mode, new_blob) if int(new_mode) else None
            found.append(Difference(path, before, after))
        return found

    def name_before_rename(self, commit: str, path: str) -> str | None:
        """What a file of the working directory was called in `commit`, if git can tell that it was renamed."""
        listed = self.git("diff-index", "-z", "--name-status", "--find-renames=30%", "--diff-filter=R", commit)
        words = listed.split("\0")  # For each file: its status, its old name and its new name.
        return dict(zip(words[2::3], words[1::3], strict=False)).get(path)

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
        with contextlib.suppress(GitError):
            return self.git_bytes("cat-file", "blob", name)
        return None

    def write_blob(self, content: bytes) -> str:
        return self.git("hash-object", "-w", "--no-filters", "--stdin", stdin=content)

    def write_tree(self, base: str, files: Mapping[str, Blob | None]) -> str:
        """`base` with these files put in, or taken out."""
        gone = Blob("0", "0" * len(base))
        lines = "".join(f"{' '.join(entry or gone)}\t{path}\0" for path, entry in files.items())
        with self._temporary_index() as index:
            self.git("read-tree", base, GIT_INDEX_FILE=index)
            self.git("update-index", "-z", "--index-info", stdin=os.fsencode(lines), GIT_INDEX_FILE=index)
            return self.git("write-tree", GIT_INDEX_FILE=index)

    def reapplied(self, base: str, tree: str, onto: str) -> str | None:
        """The tree of `onto` with the change from `base` to `tree`. None if they conflict, or git lacks one."""
        with contextlib.suppress(GitError), self._temporary_index() as index:
            change = self.git_bytes(*_DIFF, "--binary", "--full-index", base, tree)
            self.git("read-tree", onto, GIT_INDEX_FILE=index)
            self.git("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=change, GIT_INDEX_FILE=index)
            return self.git("write-tree", GIT_INDEX_FILE=index)
        return None

    def export(self, commit: str, folder: Path, wanted: Callable[[str], bool], *, links: bool = False) -> None:
        """Write the files whose paths are `wanted` to `folder`, and with `links` every symlink."""
        with self._temporary_index() as index:
            self.git("read-tree", commit, GIT_INDEX_FILE=index)
            paths = ""
            for entry in self.git("ls-files", "-z", "--stage", GIT_INDEX_FILE=index).split("\0")[:-1]:
                header, _, path = entry.partition("\t")
                if wanted(path) or (links and header.startswith(SYMLINK)):
                    paths += f"{path}\0"
            words = ("checkout-index", "-z", "--stdin", f"--prefix={folder}/")
            self.git(*words, stdin=os.fsencode(paths), GIT_INDEX_FILE=index)

    def make_branch(self, name: str, base: str, tree: str, message: str, ours: set[str]) -> str:
        """One commit of `tree` on `base`. Returns the branch's name: `name`, unless a person has taken that.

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
        commit = self.write_commit(base, tree, message)
        self.git("update-ref", f"refs/heads/{branch}", commit, tip or "", stdin=None, **self.identity())
        return branch

    def write_commit(self, base: str, tree: str, message: str) -> str:
        """A commit that no branch points to."""
        return self.git("commit-tree", "--no-gpg-sign", "-p", base, tree, stdin=message.encode(), **self.identity())

    def commit_all(self, message: str) -> None:
        """For repositories of Kaizen's own making, never the user's."""
        self.git("add", "--all")
        self.git(
            "commit", "--quiet", "--allow-empty", "--no-gpg-sign", f"--message={message}", stdin=None, **self.identity()
        )

    def identity(self) -> dict[str, str]:
        """Git's variables for the author and committer: the user, if git knows one, as some forges refuse others."""
        name = self.try_git("config", "user.name") or "Kaizen"
        email = self.try_git("config", "user.email") or "kaizen@localhost"
        parts = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("NAME", name), ("EMAIL", email))
        }
        return {key: os.environ.get(key) or value for key, value in parts.items()}

    def _edited_submodules(self, tree: str) -> dict[str, Blob | None]:
        """For each submodule with uncommitted edits, a commit of them that no branch points to."""
        edited: dict[str, Blob | None] = {}
        for entry in self.git("ls-tree", "-r", "-z", tree).split("\0"):
            header, _, path = entry.partition("\t")
            if header.startswith(SUBMODULE) and (self.top / path / ".git").exists():
                inner = Repository(self.top / path)
                if (its_tree := inner.snapshot()) != inner.tree("HEAD"):
                    # With a fixed date, the same edits give the same commit.
                    who = inner.identity() | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "@0 +0000")
                    commit = inner.git("commit-tree", "--no-gpg-sign", "-p", "HEAD", its_tree, stdin=b"Edits", **who)
                    edited[path] = Blob(SUBMODULE, commit)
        return edited

    @contextlib.contextmanager
    def _temporary_index(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="kaizen-index-") as folder:
            yield f"{folder}/index"


def create_repository(folder: Path, hashes: str = "sha1") -> Repository:
    words = ("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hashes}")
    run_git(folder, words, env=_location_variables(folder, folder / ".git"))
    return Repository(folder)


def _location_variables(top: Path, git_dir: Path) -> dict[str, str]:
    """Always set, so that neither a git hook's variables nor a changed `.git` can point git at another repository."""
    return {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(git_dir / "index")}
