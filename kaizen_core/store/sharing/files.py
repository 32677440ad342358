"""The names of the files in a place.

A name holds its file's size and checksum. So an upload needs no rename, which not every file system has, and one that
was cut short is never read.
"""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, cast

from ..layout import checksum
from ..schema import FORMAT, check_format
from .place import Entry

Kind = Literal["parquet", "pruned", "label", "project"]
"""Records; the ids of runs that the place no longer keeps; a person's label; a project's identity."""

_NAME = re.compile(r"(?P<stem>[\w-]+)\.(?P<size>\d+)-(?P<checksum>[0-9a-f]{8})\.v(?P<format>\d+)\.(?P<kind>\w+)")
_GENERATION = re.compile(r"(\d+)-[0-9a-f]{24}")
_ABANDONED_SECONDS = 24 * 3600


class SharedFile(NamedTuple):
    """Files sort by rank. One is deleted only when files of a higher rank hold all that it does."""

    generation: int
    name: str
    stem: str
    kind: Kind
    size: int
    checksum: int


class Listing(NamedTuple):
    whole: list[SharedFile]
    abandoned: list[str]
    """Uploads that stopped at least a day before the newest file was written."""

    def of(self, kind: Kind) -> list[SharedFile]:
        return [file for file in self.whole if file.kind == kind]


def new_stem(generation: int = 0) -> str:
    return f"{generation}-{secrets.token_hex(12)}"


def describe(path: Path, stem: str, kind: Kind) -> SharedFile:
    """What a local file is called in a place."""
    size, crc = path.stat().st_size, checksum(path)
    return SharedFile(_generation(stem), f"{stem}.{size}-{crc:08x}.v{FORMAT}.{kind}", stem, kind, size, crc)


def read_listing(entries: Mapping[str, Entry], where: str) -> Listing:
    """Files that Kaizen did not name are left alone."""
    listing = Listing([], [])
    newest = max((entry.modified or 0 for entry in entries.values()), default=0)
    for name, entry in sorted(entries.items()):
        if not (found := _NAME.fullmatch(name)):
            continue
        check_format(int(found["format"]), where)
        if entry.size == int(found["size"]):
            stem, kind, crc = found["stem"], cast(Kind, found["kind"]), int(found["checksum"], 16)
            listing.whole.append(SharedFile(_generation(stem), name, stem, kind, entry.size, crc))
        elif entry.modified and newest - entry.modified > _ABANDONED_SECONDS:
            listing.abandoned.append(name)
    return listing


def _generation(stem: str) -> int:
    found = _GENERATION.fullmatch(stem)
    return int(found[1]) if found else 0
