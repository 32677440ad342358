"""A patch as hunks, any of which can be left out."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..records.variant import Blob
from .repository import Difference, Repository

_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Hunk(NamedTuple):
    file: Difference
    lines: tuple[slice, slice] | None
    """The old lines, and the new ones that replace them. None for a file that changes as a whole."""


def split(repo: Repository, base: str, tree: str) -> list[Hunk]:
    hunks = []
    for file in repo.differences(base, tree):
        if file.old and file.new and file.old.mode == file.new.mode and file.new.mode.startswith("100"):
            headers = filter(None, map(_HEADER.match, repo.bare_diff(base, tree, file.path)))
            hunks += [Hunk(file, (_span(found[1], found[2]), _span(found[3], found[4]))) for found in headers]
        else:
            hunks.append(Hunk(file, None))
    return hunks


def join(repo: Repository, base: str, hunks: Sequence[Hunk]) -> str:
    """The tree of `base` with these hunks applied."""
    files: dict[str, Blob | None] = {}
    for file in dict.fromkeys(hunk.file for hunk in hunks):
        files[file.path] = file.new
        spans = [hunk.lines for hunk in hunks if hunk.file == file and hunk.lines]
        if spans and file.old and file.new:
            old, new = (re.findall(rb"[^\n]*\n|[^\n]+", repo.read(each.sha) or b"") for each in (file.old, file.new))
            for replaced, replacement in reversed(spans):
                old[replaced] = new[replacement]
            files[file.path] = Blob(file.new.mode, repo.write_blob(b"".join(old)))
    return repo.write_tree(base, files)


def _span(start: str, length: str | None) -> slice:
    """A range of no lines is named by the line before it."""
    first = int(start) if length == "0" else int(start) - 1
    return slice(first, first + int(length or 1))
