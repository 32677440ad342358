"""The folder that a fixer edits: a git tree's files, less whatever gives away a hidden case."""

import contextlib
import posixpath
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from ..experiment.session import Session
from ..policy.policy import Policy
from ..records.suite import Case
from ..records.variant import Blob
from ..repo.repository import SUBMODULE, SYMLINK, create_repository
from ..repo.scratch import remove, scratch_folder
from ..repo.worktree import Worktree
from .examples import files_run_by
from .hidden_text import HiddenText

_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".log", ".ipynb")
_MARKER = re.compile(rb"\[hidden text (\d+)\]")


class Folder(NamedTuple):
    top: Path
    root: Path
    """The suite's folder in it."""
    private: Sequence[Path] = ()
    """The places outside it where hidden cases can be read."""


class ScratchCopy:
    """Files of cases are left out, and where another file quotes a hidden case, a marker takes the quotation's place.

    `hidden` holds ids. `cases` are all the cases, by default the suite's.
    """

    def __init__(self, session: Session, hidden: Collection[str], cases: Collection[Case] | None = None) -> None:
        self._session, self._repo, self._hidden = session, session.repo, hidden
        self._cases = session.suite.cases if cases is None else cases
        self._policy = Policy(session.suite, session.checkout.top)
        self.hidden_text = HiddenText(self._cases, hidden)
        self._left_out = self._files_of_cases() if hidden else set()
        self._cleanup = contextlib.ExitStack()
        self._scratch = self._cleanup.enter_context(scratch_folder(self._repo.top, self._repo.common_dir))
        self._worktree = Worktree(self._repo, self._scratch, self._repo.resolve("HEAD"))
        self._tree = self._shown = ""
        self._masked: dict[tuple[str, Blob], Blob | None] = {}
        self._originals: list[bytes] = []

    def switch(self, tree: str) -> Folder:
        """Make the folder hold this tree or commit, and nothing that an earlier fixer left."""
        top, tree = self._worktree.path, self._repo.tree(tree)
        self._worktree.switch(tree)
        withheld = self._withheld(tree) if self._hidden else {}
        self._tree, self._shown = tree, self._repo.write_tree(tree, withheld)
        self._worktree.switch(self._shown)
        # A repository of its own, which borrows no objects: the user's hold every case.
        remove(top / ".git")
        own = create_repository(top)
        # Into one pack. Thousands of loose objects are slow to write, and start `git gc` in the background.
        own.git("-c", "core.bigFileThreshold=1", "add", "--all", "--force")
        own.commit_all("Base")
        return Folder(top, top / self._policy.root, self._private(withheld) if self._hidden else ())

    def snapshot(self) -> str:
        """The tree that was switched to, with the edits made in the folder since."""
        edits = self._repo.differences(self._shown, self._worktree.snapshot())
        return self._repo.write_tree(self._tree, {path: new and self._unmask(path, new) for path, _, new in edits})

    def close(self) -> None:
        self._cleanup.close()

    def _files_of_cases(self) -> set[str]:
        """The suite's files, and the tests that only hidden commands run."""
        suite, policy = self._session.suite, self._policy
        of_hidden = {path for case in self._cases if case.id in self._hidden for path in files_run_by(case, policy)}
        of_shown = {path for case in self._cases if case.id not in self._hidden for path in files_run_by(case, policy)}
        tests = filter(policy.affects_grading, of_hidden - of_shown)
        return {*tests, *map(policy.from_top, (suite.path, *suite.files))}

    def _withheld(self, tree: str) -> dict[str, Blob | None]:
        """What to put in place of each file of the tree that gives a case away. The worktree must hold the tree."""
        suite = self._session.suite
        own_program = {posixpath.normpath(f"{self._policy.root}/{word}") for word in suite.fixer.command or []}
        withheld: dict[str, Blob | None] = {}
        for path, _, blob in self._repo.differences(self._repo.empty_tree(), tree):
            if path in self._left_out:
                withheld[path] = None
            elif blob and blob.mode not in (SYMLINK, SUBMODULE) and path not in own_program:
                if (path, blob) not in self._masked:
                    self._masked[path, blob] = self._mask(path, blob)
                if self._masked[path, blob] != blob:
                    withheld[path] = self._masked[path, blob]
        return withheld

    def _mask(self, path: str, blob: Blob) -> Blob | None:
        """The file with markers for hidden text, or None if it is binary and has some."""
        file, hidden = self._worktree.path / path, self.hidden_text
        if not file.is_file():  # A sparse checkout lacks it.
            return blob
        masked = text = file.read_bytes().decode(errors="surrogateescape")
        if hidden.sentences.occur_in(text):
            if "\0" in text:
                return None
            masked = hidden.everything.replace(text, self._marker)
        # In the agent's own files, a keyword beside its answer is a rule, which the fixer must see.
        is_data = path.endswith(_DATA_SUFFIXES) or self._policy.affects_grading(path)
        if is_data and "\0" not in text and hidden.inputs.occur_in(masked):
            masked = re.sub(
                r"[^\r\n]+", lambda row: self._marker(row[0]) if hidden.is_a_row(row[0]) else row[0], masked
            )
        if masked == text:
            return blob
        return Blob(blob.mode, self._repo.write_blob(masked.encode(errors="surrogateescape")))

    def _marker(self, original: str) -> str:
        self._originals.append(self._restored(original.encode(errors="surrogateescape")))
        return f"[hidden text {len(self._originals) - 1}]"

    def _unmask(self, path: str, blob: Blob) -> Blob:
        """Markers are looked for in the file, since a filter such as Git LFS leaves none to be seen in its blob."""
        if not self._originals or blob.mode in (SYMLINK, SUBMODULE):
            return blob
        content = (self._worktree.path / path).read_bytes()
        if (restored := self._restored(content)) == content:
            return blob
        filters = "--no-filters" if self._repo.read(blob.sha) == content else f"--path={path}"
        return Blob(blob.mode, self._repo.git("hash-object", "-w", filters, "--stdin", stdin=restored))

    def _restored(self, content: bytes) -> bytes:
        known = self._originals
        return _MARKER.sub(lambda found: known[int(found[1])] if int(found[1]) < len(known) else found[0], content)

    def _private(self, withheld: Collection[str]) -> list[Path]:
        """The checkout's own copies, its history, the store, and the arms, whose folders are named like this one."""
        session, scratch = self._session, self._scratch
        arms = [path for path in scratch.parent.glob("-".join([*scratch.name.split("-")[:2], "*"])) if path != scratch]
        copies = [self._repo.top / path for path in {*withheld, *self._left_out}]
        return [*copies, *arms, session.store.folder, self._repo.common_dir]
