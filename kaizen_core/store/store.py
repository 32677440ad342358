"""The one door to a store. Modules that import DuckDB are loaded when first needed."""

import contextlib
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..records.base import Arm, Status, digest
from ..records.errors import KaizenError
from ..records.patch import Event, Fix
from ..records.suite import Case, Gate
from ..records.trial import History, Outcome, Run, Trial, Usage
from ..records.verdict import Evaluation
from . import control, lookup
from .journal import Coverage, Journal, Split, is_open, live_runs
from .layout import Layout
from .lookup import StoredTrial

if TYPE_CHECKING:
    import pyarrow

    from .session import Params, Session


class Store:
    """Safe to use from many threads and processes. A store that does not exist reads as empty."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).absolute()
        self._layout = Layout(self.folder)

    # Writing

    @contextlib.contextmanager
    def journal(self, run: Run) -> Iterator[Journal]:
        """Start or resume a run. Add its `Run` again, with `finished_at`, once it is complete."""
        with self._layout.faults(), self._layout.writing():
            if run.run_id in live_runs(self._layout):
                raise KaizenError(f"Run {run.run_id} is still being written by another process. Wait for it to end.")
            journal = Journal(self._layout, run.run_id)
            journal.add(run)
        interrupted = False
        try:
            yield journal
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            journal.close()
            if not interrupted:
                self._settle()

    def draw_control(
        self, run_id: str, cases: Sequence[Case], treatment: Collection[str], gate: Gate, record: bool = True
    ) -> list[str]:
        """Draw a control sample, and `record` it and the treatment as covered, so that the next draw moves on."""
        with self._layout.lock("_rotation"):
            with self.session() as session:
                past = {"rotation": control.ROTATION, "durations": control.DURATIONS}
                seed = os.urandom(8).hex()
                drawn = session.run(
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
        with self._layout.faults(), self._layout.lock("_approvals"):
            self._layout.approvals.mkdir(exist_ok=True)
            if self.answer_to(approval_id) is None:
                (self._layout.approvals / digest(approval_id)).write_bytes(b"approved" if approved else b"rejected")

    # Reading

    @contextlib.contextmanager
    def session(self, **settings: str | int | bool) -> Iterator["Session"]:
        """For Kaizen's own SQL. Anyone else's goes through `query`."""
        from .session import open_session

        # Whoever cannot recover a dead run's journal, for a lock or a permission, reads it where it lies.
        with contextlib.suppress(OSError, KaizenError):
            files = self._layout.listing()
            if files.covered or any(file.is_journal and not is_open(file) for file in files.current):
                self._tidy(wait=False)
        with open_session(self._layout, **settings) as session:
            yield session

    def runs(self, limit: int | None = None) -> list[Run]:
        """Newest first."""
        with self.session() as session:
            sql = "SELECT data FROM run_records ORDER BY started_at DESC, seq DESC LIMIT ?"
            return lookup.decoded(session, Run, sql, [limit])

    def live_runs(self) -> set[str]:
        with self._layout.faults(), self._layout.reading():
            return live_runs(self._layout)

    def outcomes(self, run_id: str) -> list[Outcome]:
        """In stored order, without the gate's trials."""
        with self.session() as session:
            return lookup.outcomes(session, run_id)

    def trials(
        self, run_id: str | None = None, case_id: str | None = None, status: Status | None = None
    ) -> Iterator[Trial]:
        """Streamed: one run's in stored order, or every run's newest first."""
        where, params = lookup.matching(run_id=run_id, case_id=case_id, status=status)
        with self.session() as session:
            for found in lookup.trials(session, where, params, newest_first=run_id is None):
                yield found.trial

    def last_trial(
        self, case_id: str, *, run_id: str | None = None, status: Status | None = None, arm: Arm | None = None
    ) -> StoredTrial | None:
        """A candidate's trials are found only by asking for that `arm`, or for their run."""
        where, params = lookup.matching(case_id=case_id, run_id=run_id, status=status, arm=arm)
        if not arm and not run_id:
            where += " AND arm IS DISTINCT FROM 'candidate'"
        with self.session() as session:
            return next(lookup.trials(session, where, params, newest_first=True, limit=1), None)

    def measured(self, commit: str) -> list[Outcome]:
        """For each case and hash, its outcomes in the newest run or baseline of that commit with a clean tree.

        A run in which the case had only errors is used only if there is no other.
        """
        with self.session() as session:
            return lookup.measured(session, commit)

    def history(self) -> dict[tuple[str, str], History]:
        """By case id and hash, over recent passes and failures of committed code that is not a candidate."""
        with self.session() as session:
            return lookup.history(session)

    def fixes(self, base: str | None = None) -> list[Fix]:
        """Newest first."""
        return self._latest(Fix, "fixes", base=base)

    def evaluations(self) -> list[Evaluation]:
        """Newest first."""
        return self._latest(Evaluation, "evaluations")

    def events(self, run_id: str | None = None) -> list[Event]:
        """In the order in which they happened."""
        return self._latest(Event, "events", run_id=run_id)[::-1]

    def usage(self, run_id: str) -> list[Usage]:
        """A total for each role and model. Its cost is None if any of its prices is unknown."""
        with self.session() as session:
            return lookup.usage(session, run_id)

    def answer_to(self, approval_id: str) -> bool | None:
        with self._layout.faults(), contextlib.suppress(FileNotFoundError):
            answer = (self._layout.approvals / digest(approval_id)).read_bytes()
            return {b"approved": True, b"rejected": False}.get(answer)
        return None

    # A user's SQL: one SELECT, which can reach the views and nothing else

    def query(self, sql: str, params: "Params" = ()) -> list[dict[str, Any]]:
        """Rows that hold only what JSON can."""
        from . import sql as guarded

        with self.session() as session:
            return guarded.query(session, sql, params)

    def arrow(self, sql: str, params: "Params" = ()) -> "pyarrow.Table":
        from . import sql as guarded

        with self.session() as session:
            return guarded.arrow(session, sql, params)

    def export(self, sql: str, target: Path | str | IO[bytes], format: str) -> None:
        """Write the result, as `csv`, `json` or `parquet`, to a path or a binary stream."""
        from .engine import ONE_THREAD
        from .export import export

        if isinstance(target, Path | str) and Path(target).resolve().is_relative_to(self.folder.resolve()):
            raise KaizenError(f"{target} is inside the store. Export to a path outside {self.folder}.")
        with self.session(**(ONE_THREAD if format == "parquet" else {})) as session:
            export(session, sql, target, format)

    # Upkeep

    def compact(self) -> None:
        """Merge the store into as few files as can be. Small files are merged without asking as they pile up."""
        from . import upkeep

        if self.folder.exists():
            with self._upkeep():
                upkeep.compact_all(self._layout)

    def prune(self, before: datetime | None = None, keep: int | None = None) -> int:
        """Remove the runs that started before `before` and are not among the newest `keep`. Live ones stay."""
        from . import upkeep
        from .session import open_session

        if before is None and keep is None:
            raise KaizenError("Say which runs to remove: those before a date, or all but a number of the newest.")
        if keep is not None and keep < 0:
            raise KaizenError(f"Cannot keep {keep} runs. Give zero or more.")
        if not self.folder.exists():
            return 0
        with self._upkeep():
            with open_session(self._layout) as session:
                old = lookup.old_runs(session, before, keep or 0)
            if old:
                upkeep.remove_runs(self._layout, old)
        return len(old)

    @contextlib.contextmanager
    def _upkeep(self, *, wait: bool = True) -> Iterator[None]:
        from . import upkeep

        with self._layout.faults(), self._layout.writing(wait=wait):
            upkeep.seal(self._layout)
            try:
                yield
            finally:
                self._layout.delete_covered()

    def _tidy(self, *, wait: bool) -> None:
        from . import upkeep

        with self._upkeep(wait=wait):
            upkeep.compact_pile(self._layout)

    def _settle(self) -> None:
        """The records are safe in their journal, so a fault here is no reason to fail the run."""
        try:
            self._tidy(wait=True)
        except KaizenError as problem:
            logging.getLogger("kaizen").warning("%s\nNo result is lost; the next command will try again.", problem)

    def _record_coverage(self, run_id: str, cases: Sequence[Case], splits: Mapping[str, Split]) -> None:
        with self._layout.faults(), self._layout.writing():
            journal = Journal(self._layout, run_id)
        now = datetime.now(UTC)
        with contextlib.closing(journal):
            for case in cases:
                journal.add(Coverage(case.id, case.tags, splits.get(case.id, "waiting"), now))

    def _latest(self, kind: type[lookup.T], view: str, **wanted: str | None) -> list[lookup.T]:
        where, params = lookup.matching(**wanted)
        with self.session() as session:
            return lookup.decoded(session, kind, f"SELECT data FROM {view} WHERE {where} ORDER BY seq DESC", params)
