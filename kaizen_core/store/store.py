"""The interface of a store: this adds writing and pruning to `ReadableStore`.

Modules that import DuckDB are loaded when first needed.
"""

import contextlib
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from ..records.base import digest
from ..records.errors import KaizenError
from ..records.suite import Case, Gate
from ..records.trial import Run
from . import lookup
from .journal import Coverage, Journal, Split, live_runs
from .readable import ReadableStore
from .run_lists import add_to_list

_log = logging.getLogger("kaizen")


class Store(ReadableStore):
    after_run: Callable[[], None] | None = None
    """Called when a run's journal has been closed without an error."""

    # Writing

    @contextlib.contextmanager
    def journal(self, run: Run) -> Iterator[Journal]:
        """Start or resume a run. Add its `Run` again, with `finished_at`, once it is complete."""
        with self._writing():
            if run.run_id in live_runs(self._layout):
                raise KaizenError(f"Run {run.run_id} is still being written by another process. Wait for it to end.")
            journal = self._open_journal(run.run_id)
            journal.add(run)
        interrupted = False
        try:
            yield journal
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            self._close_journal(journal)
            if not interrupted:
                self._tidy_after_run()
        if self.after_run:
            self.after_run()

    def draw_control(
        self, run_id: str, cases: Sequence[Case], treatment: Collection[str], gate: Gate, record: bool = True
    ) -> list[str]:
        """Draw a control sample, and `record` it and the treatment as covered, so that the next draw moves on."""
        from . import control

        with self._layout.lock("_rotation"):
            with self.reader(this_suite=True) as reader:
                past = {"rotation": control.ROTATION, "durations": control.DURATIONS}
                seed = os.urandom(8).hex()
                drawn = reader.run(
                    lambda con: control.draw(con, cases, treatment, gate, seed, **past), control.ROTATION
                )
            splits: dict[str, Split] = {**dict.fromkeys(drawn, "control"), **dict.fromkeys(treatment, "treatment")}
            if record:
                self._record_coverage(run_id, cases, splits)
        return drawn

    def cover(self, run_id: str, cases: Sequence[Case], split: Split = "sweep") -> None:
        """Record that these cases ran or, with the split `waiting`, that a control sample passed them over."""
        with self._layout.lock("_rotation"):
            self._record_coverage(run_id, cases, {case.id: split for case in cases})

    def lock(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Wait until no other thread or process holds the lock of this name."""
        return self._layout.lock(digest(name))

    def answer(self, approval_id: str, approved: bool) -> None:
        """The first answer stands."""
        with self._layout.translating_errors(), self._layout.lock("_approvals"):
            self._layout.approvals.mkdir(exist_ok=True)
            if self.answer_to(approval_id) is None:
                (self._layout.approvals / digest(approval_id)).write_bytes(b"approved" if approved else b"rejected")

    # Upkeep

    def compact(self) -> None:
        """Merge the store into as few files as can be. Small files are merged without asking as they pile up."""
        from . import upkeep

        if self.folder.exists():
            with self._writing():
                upkeep.compact(self._layout)

    def prune(self, before: datetime | None = None, keep: int | None = None) -> int:
        """Remove the `old_runs`, and return their number."""
        return self.remove(self.old_runs(before, keep))

    def old_runs(self, before: datetime | None, keep: int | None) -> set[str]:
        """The runs that started before `before` and are not among the newest `keep`, less the live ones."""
        from .reader import open_reader

        if before is None and keep is None:
            raise KaizenError("Say which runs to remove: those before a date, or all but a number of the newest.")
        if keep is not None and keep < 0:
            raise KaizenError(f"Cannot keep {keep} runs. Give zero or more.")
        with open_reader(self._layout) as reader:
            return set(lookup.old_runs(reader, before, keep or 0)) - self.live_runs()

    def remove(self, run_ids: Collection[str]) -> int:
        """Remove runs, so that no sync brings them back, and return their number. Live ones stay."""
        from . import upkeep

        if not run_ids:
            return 0
        with self._writing():
            if ended := set(run_ids) - live_runs(self._layout):
                upkeep.remove_runs(self._layout, ended)
                add_to_list(self._layout, "pruned", ended)  # Second, since the disk may have been full.
        return len(ended)

    def discard(self, run_id: str) -> None:
        """Remove one run that has ended, if it is there."""
        from . import upkeep

        with self._writing():
            upkeep.remove_runs(self._layout, [run_id])

    def _open_journal(self, run_id: str) -> Journal:
        """Call this while writing."""
        if self._layout.has_format1_files():
            from . import upkeep

            upkeep.migrate(self._layout)
        return Journal(self._layout, run_id, self.config)

    def _close_journal(self, journal: Journal) -> None:
        with contextlib.closing(journal):
            if not journal.path.exists():
                with self._writing():
                    journal.restore()
                _log.warning(
                    "%s was deleted during the run. This run is stored, but earlier ones are gone.", self.folder
                )

    def _tidy_after_run(self) -> None:
        """The records are safe in their journal, so an error here is no reason to fail the run."""
        from . import upkeep

        try:
            with self._writing():
                upkeep.tidy(self._layout)
        except KaizenError as problem:
            _log.warning("%s\nNo result is lost; the next command will try again.", problem)

    def _record_coverage(self, run_id: str, cases: Sequence[Case], splits: Mapping[str, Split]) -> None:
        with self._writing():
            journal = self._open_journal(run_id)
        now = datetime.now(UTC)
        with contextlib.closing(journal):
            for case in cases:
                journal.add(Coverage(case.id, case.tags, splits.get(case.id, "waiting"), now))
