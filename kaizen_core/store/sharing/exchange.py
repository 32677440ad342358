"""Gives a store and a place what each lacks of one suite's history. DuckDB is loaded only if a side has changed."""

import contextlib
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...records.base import digest, replace
from ...records.errors import KaizenError, Outage
from ...records.sharing import Identity, SyncResult
from ...records.text import listed
from .. import labels
from ..layout import Layout, is_being_written
from ..run_lists import read_list, remove_from_list
from .place import Place
from .projects import Membership
from .remote import Remote, Vanished, read_index, write_index

if TYPE_CHECKING:
    from .local import Local

_TRIES = 8


class Exchange:
    """`config` is the suite file's name. Its runs have the suite name `name` here, and `shared_name` in the place."""

    def __init__(
        self, folder: Path, config: str, place: Place, name: str, shared_name: str, identify: Callable[[], Identity]
    ) -> None:
        self._layout, self._config, self._place = Layout(folder), config, place
        self._name, self._shared_name, self._identify = name, shared_name, identify

    def sync(self, prune: Collection[str] = (), *, same_project: bool = False) -> SyncResult:
        """Raises Outage if the place cannot be used. The runs in `prune` are removed from it, for good.

        Raises KaizenError if it may hold another project's history, unless `same_project` says that it does not.
        """
        with (
            self._layout.translating_errors(),
            self._place.connected(),
            tempfile.TemporaryDirectory(prefix="kaizen-sync-") as scratch,
        ):
            remote = Remote(self._place, read_index(self._layout, self._place), Path(scratch))
            for _ in range(_TRIES - 1):
                with contextlib.suppress(Vanished):
                    return self._sync(remote, prune, same_project)
            return self._sync(remote, prune, same_project)

    def sync_whole(self) -> None:
        """Sync, and receive again the place's runs that were pruned only here."""
        self.sync()
        there = {run_id for held in read_index(self._layout, self._place).pieces.values() for run_id, _ in held}
        with self._layout.translating_errors(), self._layout.writing():
            remove_from_list(self._layout, "pruned", there)
        self.sync()

    def unsent(self) -> set[str]:
        """The finished runs that the place lacked, in whole or part, when it was last reached."""
        index = read_index(self._layout, self._place)
        there = {piece for held in index.pieces.values() for piece in held}
        pruned = {run_id for run_ids in index.pruned.values() for run_id in run_ids}
        with self._local() as local, local.snapshot() as (_, held):
            return {piece[0] for piece in held.sizes.keys() - there} - held.unfinished - pruned

    def _sync(self, remote: Remote, prune: Collection[str], same_project: bool) -> SyncResult:
        remote.list_files()
        warnings = [] if any(file.kind != "project" for file in remote.listing.whole) else self._start()
        membership = Membership(remote, self._identify, same_project=same_project)
        warnings += membership.check()
        result = SyncResult(self._place.shown, unfinished=remote.index.unfinished, warnings=warnings)
        if prune or same_project or remote.index.settled != _state(self._own_state(), remote):
            result = self._exchange_runs(remote, membership, prune, result)
        result = self._exchange_labels(remote, result)
        for name in sorted(remote.damaged):
            warnings.append(
                f"{self._place.shown}/{name} is damaged, and is left out. Delete it, and any machine that has what "
                "it held sends that again."
            )
        return result

    def _start(self) -> list[str]:
        self._place.create()
        if others := self._place.neighbours():
            return [
                f"The place has no history of {self._shared_name!r} yet, only of {listed(others, 5)}. "
                "If that is this project, give the suite that `name`."
            ]
        return []

    def _exchange_runs(
        self, remote: Remote, membership: Membership, prune: Collection[str], result: SyncResult
    ) -> SyncResult:
        from . import pieces

        with self._local() as local:
            remote.read_new_files()
            if prune:
                remote.add_pruned(prune)
            received = self._receive(remote, local)
            # After receiving, and optional, since a machine may be allowed only to read.
            with contextlib.nullcontext() if membership.is_vouched_for else contextlib.suppress(Outage):
                membership.record()
            own_state = self._own_state()  # Before the snapshot, so that a run that ends meanwhile counts as a change.
            with local.snapshot() as (records, held):
                kept_back = held.unfinished | remote.pruned()
                there = remote.sources()
                new = {piece: size for piece, size in held.sizes.items() if piece not in there}
                new = {piece: size for piece, size in new.items() if piece[0] not in kept_back}
                for batch in pieces.batches(new):
                    remote.add_records(pieces.renamed(pieces.only(records, batch), self._name, self._shared_name))
            try:
                with contextlib.suppress(Vanished):  # Another machine is doing it.
                    remote.tidy()
            except Outage as problem:
                if prune:
                    raise
                result.warnings.append(f"{problem} The runs were exchanged, but the place's files were not merged.")
        remote.index.settled = "" if remote.damaged else _state(own_state, remote)
        remote.index.unfinished = len(held.unfinished)
        write_index(self._layout, self._place, remote.index)
        sent = {run_id for run_id, _ in new}
        return replace(result, sent=len(sent), received=len(received), unfinished=len(held.unfinished))

    def _receive(self, remote: Remote, local: "Local") -> set[str]:
        sources = remote.sources()
        wanted = local.lacking(sources)
        sound = set(remote.download(sources[piece] for piece in wanted))
        paths = {piece: remote.path(sources[piece]) for piece in wanted if sources[piece] in sound}
        return local.add(paths, self._shared_name, self._name)

    def _exchange_labels(self, remote: Remote, result: SyncResult) -> SyncResult:
        here = labels.label_files(self._layout.folder)
        there = {file.stem: file for file in remote.listing.of("label")}
        received = remote.download(file for stem, file in there.items() if stem not in here)
        for file in received:
            labels.copy_label(self._layout.folder, file.stem, remote.path(file))
        new = [(path, stem) for stem, path in here.items() if stem not in there]
        sent = remote.upload([(path, stem) for path, stem in new if labels.config_of(path) == self._config], "label")
        return replace(result, labels_sent=len(sent), labels_received=len(received))

    def _own_state(self) -> str:
        """Changes when a run ends, dies or is pruned."""
        with self._layout.reading():
            paths = self._layout.paths()
            names = sorted((path.name, path.suffix == ".jsonl" and is_being_written(path)) for path in paths)
        return digest([ascii(names), len(read_list(self._layout, "pruned"))])

    @contextlib.contextmanager
    def _local(self) -> Iterator["Local"]:
        from ..engine import READ_ERRORS
        from .local import Local

        try:
            yield Local(self._layout, self._config)
        except READ_ERRORS as problem:
            raise KaizenError(f"Cannot exchange runs with {self._place.shown}: {problem}") from problem


def _state(own: str, remote: Remote) -> str:
    return digest([own, sorted(file.name for file in remote.listing.whole if file.kind != "label")])
