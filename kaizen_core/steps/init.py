"""Writes a project's first suite."""

from pathlib import Path

from ..records.errors import KaizenError
from ..records.watcher import Watcher
from ..scaffold import Choose, scaffold


def init(path: Path, adapter: str | None, agent: str | None, choose: Choose | None, watcher: Watcher) -> None:
    """Write the suite at `path`, and beside it any file that it needs. If one of them is there, write nothing."""
    if not path.parent.is_dir():
        raise KaizenError(f"{path.parent} is not a folder.")
    _refuse_to_overwrite(path)
    written = scaffold(path.parent.resolve(), adapter, agent, choose)
    files = {path.with_name(name): text for name, text in written.files.items()} | {path: written.suite}
    for file in files:
        _refuse_to_overwrite(file)
    for file, text in files.items():
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    for note in written.notes:
        watcher.note(note)


def _refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise KaizenError(f"{path} is already there, and is never overwritten. Move it away to start again.")
