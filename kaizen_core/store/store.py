"""The interface of a store. Modules that import DuckDB are loaded when first needed."""

import contextlib
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..records.base import Arm, Status, digest
from ..records.errors import KaizenError
from ..records.optimization import Optimization
from ..records.patch import Event, Fix
from ..records.standing import Result
from ..records.suite import Case, Gate
from ..records.trial import DEFAULT_VARIANT, History, Outcome, Run, StoredTrial, Trial, Usage
from ..records.verdict import Evaluation
from . import control, lookup
from .journal import Coverage, Journal, Split, live_runs
from .layout import Layout
from .run_lists import add_to_list, read_list

if TYPE_CHECKING:
    import pyarrow

    from .reader import Params, Reader

_log = logging.getLogger("kaizen")


class Store:
    """Safe to use from many threads and processes. A store that does not exist reads as empty.

    Suite files in one folder share a store. Given one's name as `config`, history, baselines, the rotation and fixes
    are that suite's alone. `cases` are its cases, by which their trials from format 1 are recognised.
    """

    def __init__(self, folder: Path | str, config: str | None = None, cases: Sequence[Case] = ()) -> None:
        self.folder = Path(folder).absolute()
        self.config = config
        self._cases = cases
        self._layout = Layout(self.folder)
        self.after_run: Callable[[], None] | None = None
        """Called when a run's journal has been closed without an error."""

    @classmethod
    def beside(cls, config: Path, cases: Sequence[Case] = ()) -> "Store":
        """A suite file's store. If there is no such file, the store of every suite in that folder."""
        return cls(config.parent.resolve() / ".kaizen", config.name if config.is_file() else None, cases)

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

    # Reading

    @contextlib.contextmanager
    def reader(self, *, this_suite: bool = False, **settings: str | int | bool) -> Iterator["Reader"]:
        """For Kaizen's own SQL. Anyone else's goes through `query`."""
        from . import upkeep
        from .reader import open_reader

        # If a lock or a permission prevents tidying, the files are read as they are.
        with contextlib.suppress(OSError, KaizenError):
            if upkeep.is_untidy(self._layout):
                with self._writing(wait=False):
                    upkeep.tidy(self._layout)
        config = self.config if this_suite else None
        with open_reader(self._layout, config=config, cases=self._cases, settings=settings) as reader:
            yield reader

    def runs(self, limit: int | None = None, *, this_suite: bool = False) -> list[Run]:
        """Newest first."""
        with self.reader(this_suite=this_suite) as reader:
            return lookup.runs(reader, limit)

    def runs_with_results(self) -> list[Run]:
        """The runs of this suite's own agent that can be shown or compared as a whole, newest first."""
        with self.reader(this_suite=True) as reader:
            return lookup.runs_with_results(reader)

    def received_runs(self) -> set[str]:
        """The ids of the runs that began on another machine."""
        with self._layout.translating_errors():
            return read_list(self._layout, "received")

    def live_runs(self) -> set[str]:
        with self._layout.translating_errors(), self._layout.reading():
            return live_runs(self._layout)

    def outcomes(self, run_id: str) -> list[Outcome]:
        """In stored order, without the gate's trials."""
        with self.reader() as reader:
            return lookup.outcomes(reader, run_id)

    def trials(
        self, run_id: str | None = None, case_id: str | None = None, status: Status | None = None
    ) -> Iterator[Trial]:
        """Streamed: one run's in stored order, or every run's newest first."""
        where, params = lookup.matching(run_id=run_id, case_id=case_id, status=status)
        with self.reader() as reader:
            for found in lookup.trials(reader, where, params, newest_first=run_id is None):
                yield found.trial

    def last_trial(
        self,
        case_id: str,
        *,
        run_id: str | None = None,
        status: Status | None = None,
        arm: Arm | None = None,
        variant: str | None = None,
        except_runs: Collection[str] = (),
    ) -> StoredTrial | None:
        """Any but the suite's own agent's trials are found only by asking for their `arm`, `variant` or run."""
        where, params = lookup.matching(case_id=case_id, run_id=run_id, status=status, arm=arm, variant=variant)
        if not (run_id or variant):
            where += f" AND {lookup.IS_IN_ORDER}" if arm else f" AND {lookup.IS_OWN_TRIAL} AND {lookup.IS_NOT_STACKED}"
        if except_runs:
            where += " AND run_id NOT IN (SELECT unnest($except_runs))"
            params["except_runs"] = list(except_runs)
        with self.reader(this_suite=not run_id) as reader:
            return next(lookup.trials(reader, where, params, newest_first=True, limit=1), None)

    def measured(self, commit: str, *, own_only: bool = False) -> list[Outcome]:
        """For each case, hash and baseline key, its outcomes in the newest run of that commit with a clean tree.

        A run in which the case had only errors is used only if there is no other. `own_only` leaves out the runs
        of other machines.
        """
        except_runs = self.received_runs() if own_only else ()
        with self.reader(this_suite=True) as reader:
            return lookup.measured(reader, commit, except_runs)

    def history(self, variant: str = DEFAULT_VARIANT) -> dict[tuple[str, str], History]:
        """By case id and hash, over a variant's recent passes and failures on committed code, not as a candidate."""
        with self.reader(this_suite=True) as reader:
            return lookup.history(reader, variant)

    def recent_results(
        self, case_ids: Collection[str], run_id: str | None = None, variant: str = DEFAULT_VARIANT
    ) -> dict[tuple[str, str], list[Result]]:
        """The trials that `history` counts, and all of one run's, oldest first."""
        if not case_ids:
            return {}
        with self.reader(this_suite=True) as reader:
            return lookup.recent_results(reader, case_ids, run_id, variant)

    def case_ids(self) -> list[str]:
        with self.reader(this_suite=True) as reader:
            return [case_id for (case_id,) in reader.rows("SELECT DISTINCT case_id FROM trials")]

    def code_that_called_a_model(self, case_ids: Collection[str]) -> dict[str, list[str]]:
        """By case, the commits and `code_hash`es on which the agent was seen to make model requests for it."""
        with self.reader(this_suite=True) as reader:
            return lookup.code_that_called_a_model(reader, case_ids)

    def tests_seen(self) -> list[Outcome]:
        """The latest outcome of each test that a runner has reported."""
        with self.reader(this_suite=True) as reader:
            return lookup.tests_seen(reader)

    def fixes(self, base: str | None = None) -> list[Fix]:
        """Newest first."""
        return self._latest(Fix, "fixes", base=base)

    def evaluations(self) -> list[Evaluation]:
        """Newest first."""
        return self._latest(Evaluation, "evaluations")

    def optimizations(self) -> list[Optimization]:
        """Newest first."""
        return self._latest(Optimization, "optimizations")

    def events(self, run_id: str | None = None) -> list[Event]:
        """In the order in which they happened."""
        return self._latest(Event, "events", run_id=run_id)[::-1]

    def usage(self, run_id: str) -> list[Usage]:
        """A total for each role and model. Its cost is None if any of its prices is unknown."""
        with self.reader() as reader:
            return lookup.usage(reader, run_id)

    def answer_to(self, approval_id: str) -> bool | None:
        with self._layout.translating_errors(), contextlib.suppress(FileNotFoundError):
            answer = (self._layout.approvals / digest(approval_id)).read_bytes()
            return {b"approved": True, b"rejected": False}.get(answer)
        return None

    # A user's SQL: one SELECT, which can reach the views and nothing else

    def query(self, sql: str, params: "Params" = ()) -> list[dict[str, Any]]:
        """Rows that hold only what JSON can."""
        from . import sql as guarded

        with self.reader() as reader:
            return guarded.query(reader, sql, params)

    def arrow(self, sql: str, params: "Params" = ()) -> "pyarrow.Table":
        from . import sql as guarded

        with self.reader() as reader:
            return guarded.arrow(reader, sql, params)

    def export(self, sql: str, target: Path | str | IO[bytes], format: str) -> None:
        """Write the result, as `csv`, `json` or `parquet`, to a path or a binary stream."""
        from .engine import ONE_THREAD
        from .export import export

        if isinstance(target, Path | str) and Path(target).resolve().is_relative_to(self.folder.resolve()):
            raise KaizenError(f"{target} is inside the store. Export to a path outside {self.folder}.")
        with self.reader(this_suite=False, **(ONE_THREAD if format == "parquet" else {})) as reader:
            export(reader, sql, target, format)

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

    @contextlib.contextmanager
    def _writing(self, *, wait: bool = True) -> Iterator[None]:
        with self._layout.translating_errors(), self._layout.writing(wait=wait):
            yield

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

    def _latest(self, kind: type[lookup.T], view: str, **wanted: str | None) -> list[lookup.T]:
        where, params = lookup.matching(**wanted)
        with self.reader(this_suite=True) as reader:
            return lookup.decoded(reader, kind, f"SELECT data FROM {view} WHERE {where} ORDER BY seq DESC", params)
