"""What a place holds, and how its files are merged.

Any machine may merge at any time. A file is deleted only after files of a higher rank are known to hold all its
pieces, so the highest copy of a piece is never deleted. Two machines may leave two copies, of which readers take one.
"""

import contextlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ...records.base import digest
from ...records.errors import Outage
from ...records.sharing import Identity
from ..layout import Layout, checksum
from .files import Kind, Listing, SharedFile, describe, new_stem, read_listing
from .place import Place

if TYPE_CHECKING:
    from .pieces import Piece

MAX_SMALL_FILES = 24
"""With more than this many, some are merged, so that listing and a first sync take few requests."""
LARGE_FILE = 4 << 20
"""A file of this many bytes is not merged again, which bounds the work that one sync can inherit."""


class Vanished(Outage):
    """Another machine merged a file after it was listed."""


class Index(msgspec.Struct):
    """What was last seen in a place. It is only a cache, since a name always stands for the same content."""

    pieces: dict[str, list[tuple[str, str]]] = {}
    """By file."""
    pruned: dict[str, list[str]] = {}
    """By file."""
    settled: str = ""
    """A hash of the files on both sides when nothing was last left to exchange."""
    unfinished: int = 0
    identities: list[str] = []
    """The place's `project` files when it was last found to be this project's."""


def read_index(layout: Layout, place: Place) -> Index:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode((layout.shared / _index_name(place)).read_bytes(), type=Index)
    return Index()


def write_index(layout: Layout, place: Place, index: Index) -> None:
    with layout.writing():
        layout.write_shared(_index_name(place), msgspec.json.encode(index))


def _index_name(place: Place) -> str:
    return f"place-{digest(ascii(place.shown))}.json"


class Remote:
    """A connected place, during one exchange. Downloads are kept in `scratch`."""

    def __init__(self, place: Place, index: Index, scratch: Path) -> None:
        self.index, self.shown = index, place.shown
        self.listing = Listing([], [])
        self.damaged: set[str] = set()
        self._place, self._scratch = place, scratch
        self._downloaded: set[str] = set()

    def list_files(self) -> None:
        self.listing = read_listing(self._place.entries(), self._place.shown)

    def read_new_files(self) -> None:
        """Bring the index up to date with the listing."""
        from . import pieces

        index, names = self.index, {file.name for file in self.listing.whole}
        index.pieces = {name: held for name, held in index.pieces.items() if name in names}
        index.pruned = {name: run_ids for name, run_ids in index.pruned.items() if name in names}
        for file in self.download(file for file in self.listing.of("parquet") if file.name not in index.pieces):
            index.pieces[file.name] = pieces.pieces_in(self.path(file))
        for file in self.download(file for file in self.listing.of("pruned") if file.name not in index.pruned):
            index.pruned[file.name] = msgspec.json.decode(self.path(file).read_bytes(), type=list[str])

    def pruned(self) -> set[str]:
        return {run_id for run_ids in self.index.pruned.values() for run_id in run_ids}

    def sources(self, files: Iterable[SharedFile] | None = None) -> dict["Piece", SharedFile]:
        """For each piece that is not pruned, the highest of these files that holds it. By default, of all."""
        pruned = self.pruned()
        ranked = sorted(self._parts() if files is None else files)
        return {piece: file for file in ranked for piece in self.index.pieces[file.name] if piece[0] not in pruned}

    def path(self, file: SharedFile) -> Path:
        return self._scratch / file.name

    def download(self, files: Iterable[SharedFile]) -> list[SharedFile]:
        """Returns those that are sound."""
        wanted = sorted(set(files))
        missing = [file for file in wanted if file.name not in self._downloaded]
        if not self._place.get({file.name: file.size for file in missing}, self._scratch):
            raise Vanished(f"The files of {self._place.shown} keep changing. Try again.")
        for file in missing:
            self._downloaded.add(file.name)
            if checksum(self.path(file)) != file.checksum:
                self.damaged.add(file.name)
                self.index.pieces.pop(file.name, None)
        return [file for file in wanted if file.name not in self.damaged]

    def upload(self, files: Collection[tuple[Path, str]], kind: Kind) -> list[SharedFile]:
        """Each is a local file, with the stem of its name."""
        described = {describe(path, stem, kind): path for path, stem in files}
        self._place.put({file.name: path for file, path in described.items()})
        self.listing.whole.extend(described)
        return list(described)

    def add_records(self, records: str, generation: int = 0) -> None:
        from . import pieces

        draft = self._scratch / "draft"
        pieces.write(records, draft)
        held = pieces.pieces_in(draft)
        [file] = self.upload([(draft, new_stem(generation))], "parquet")
        self.index.pieces[file.name] = held
        draft.replace(self.path(file))
        self._downloaded.add(file.name)

    def add_pruned(self, run_ids: Collection[str]) -> None:
        self.index.pruned[self._add_json(sorted(run_ids), "pruned").name] = sorted(run_ids)

    def add_identity(self, identity: Identity) -> SharedFile:
        return self._add_json(identity, "project")

    def delete(self, files: Collection[SharedFile]) -> None:
        self._place.delete([file.name for file in files])
        for file in files:
            self.listing.whole.remove(file)
            self.index.pieces.pop(file.name, None)

    def tidy(self) -> None:
        """Deleting comes first, so that a machine that may not delete does not go on adding merged files."""
        self._place.delete(self.listing.abandoned)
        self._delete_superseded()
        pruned = self.pruned()
        for file in self._parts():
            if file in self._parts() and any(run_id in pruned for run_id, _ in self.index.pieces[file.name]):
                self._merge([file])
        small = sorted((file for file in self._parts() if file.size < LARGE_FILE), key=lambda file: -file.size)
        if len(small) > MAX_SMALL_FILES:
            # As in the store, a file joins a merge only if that doubles its size.
            sizes = [file.size for file in small]
            first = next((n for n in range(len(small)) if sizes[n] <= sum(sizes[n + 1 :])), 0)
            self._merge(small[first:])

    def _add_json(self, value: object, kind: Kind) -> SharedFile:
        draft = self._scratch / "draft"
        draft.write_bytes(msgspec.json.encode(value))
        return self.upload([(draft, new_stem())], kind)[0]

    def _parts(self) -> list[SharedFile]:
        return [file for file in self.listing.of("parquet") if file.name in self.index.pieces]

    def _merge(self, files: list[SharedFile]) -> None:
        from . import pieces

        if sources := self.sources(self.download(files)):
            records = pieces.from_files({piece: self.path(file) for piece, file in sources.items()})
            self.add_records(records, max(file.generation for file in files) + 1)
        self._delete_superseded()

    def _delete_superseded(self) -> None:
        needed = set(self.sources().values())
        self.delete([file for file in self._parts() if file not in needed])
