"""A stand-in for the home folder, for an arm that is a private copy."""

import collections
import contextlib
import os
import shutil
from pathlib import Path

MAX_ENTRIES = 2000
MAX_BYTES = 64 << 20

# macOS asks the user before a program may list these.
_GUARDED = {"Desktop", "Documents", "Downloads", "Library", "Movies", "Music", "Pictures"}


def mirror_home(home: Path, target: Path, links: dict[Path, Path]) -> None:
    """Copy the home folder from the top down, as far as the limits go, and link to the rest.

    So trials can read all of it, and what they write in the copied part stays there. `links` names folders that
    lead elsewhere.
    """
    entries_left, bytes_left = MAX_ENTRIES, MAX_BYTES
    waiting = collections.deque([(home, target)])
    while waiting:
        folder, mirror = waiting.popleft()
        entries = _entries(folder)
        must_be_real = folder == home or any(path.is_relative_to(folder) for path in links)
        if not must_be_real and (entries is None or len(entries) > entries_left):
            mirror.symlink_to(folder)
            continue
        mirror.mkdir(mode=0o700)
        entries_left -= len(entries or ())
        for entry in entries or ():
            source, copy = Path(entry.path), mirror / entry.name
            if source in links:
                copy.symlink_to(links[source])
            elif entry.is_dir(follow_symlinks=False) and not (folder == home and entry.name in _GUARDED):
                waiting.append((source, copy))
            elif (
                entry.is_file(follow_symlinks=False)
                and os.access(source, os.R_OK)
                and entry.stat().st_size <= bytes_left // 4
            ):
                bytes_left -= entry.stat().st_size
                shutil.copy2(source, copy)
            else:
                copy.symlink_to(source)


def _entries(folder: Path) -> list[os.DirEntry[str]] | None:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return None
