"""Works out which files make the checkout into a variant."""

from pathlib import Path

from ..records.variant import Blob
from ..repo.checkout import tracked
from ..repo.repository import SUBMODULE, Repository
from ..sandbox.files import Changes, put

# A larger file is data, which is rarely edited and slow to copy.
_MAX_PINNED_BYTES = 1 << 20


class PinnedCheckout:
    """The checkout's tracked files as they are now, in `folder`.

    Arms read them from there, so that the user can go on editing, or switch branch, while trials run. `repo` holds the
    trees of variants. On a worker that is not the repository of the checkout, which may then have none.
    """

    def __init__(self, top: Path, repo: Repository, folder: Path) -> None:
        self.folder = folder
        self._top, self._repo = top, repo
        self._is_foreign = repo.top != top
        folder.mkdir()
        self._tree = repo.empty_tree() if self._is_foreign else repo.snapshot()
        self._edited = [] if self._is_foreign else [each.path for each in repo.differences("HEAD", self._tree)]
        for name in () if self._is_foreign else repo.files(self._tree):
            file = top / name
            if (file.is_file() or file.is_symlink()) and file.lstat().st_size <= _MAX_PINNED_BYTES:
                put(file, folder / name)

    def changes(self, tree: str, folder: Path) -> Changes:
        """The changes that give `tree`, with their files written to `folder`."""
        folder.mkdir()
        deleted = self._export(self._repo, self._tree, tree, folder, self._top)
        if self._is_foreign:
            deleted += [name for name in tracked(self._top, ["*"]) if (self._top / name).is_file()]
        return Changes(folder, deleted, self._edited)

    def _export(self, repo: Repository, old: str, new: str, folder: Path, place: Path) -> list[str]:
        """Write the files that `new` adds or edits, in submodules too, and return the paths of those that it lacks."""
        deleted, written = [], set()
        for path, before, after in repo.differences(old, new):
            commits = [_submodule_commit(before), _submodule_commit(after)]
            if any(commits):
                if (place / path / ".git").exists():
                    inner = Repository(place / path)
                    was, now = (commit or inner.empty_tree() for commit in commits)
                    if self._is_foreign:
                        was = inner.snapshot()
                    deleted += [f"{path}/{name}" for name in self._export(inner, was, now, folder / path, place / path)]
            elif after:
                written.add(path)
            else:
                deleted.append(path)
        if written:
            repo.export(new, folder, written.__contains__)
        return deleted


def _submodule_commit(blob: Blob | None) -> str | None:
    return blob.sha if blob and blob.mode == SUBMODULE else None
