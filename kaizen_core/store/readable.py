"""The half of a store that reads. Modules that import DuckDB are loaded when first needed."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from ..records.base import Arm, Status, digest
from ..records.errors import KaizenError
from ..records.optimization import Optimization
from ..records.patch import Event, Fix
from ..records.standing import Result
from ..records.suite import Case
from ..records.trial import DEFAULT_VARIANT, History, Outcome, Run, StoredTrial, Trial, Usage
from ..records.verdict import Evaluation
from . import lookup
from .journal import live_runs
from .layout import Layout
from .run_lists import read_list

if TYPE_CHECKING:
    import pyarrow

    from .reader import Params, Reader


class ReadableStore:
    """Safe to use from many threads and processes. A store that does not exist reads as empty.

    Suite files in one folder share a store. Given one's name as `config`, history, baselines, the rotation and fixes
    are that suite's alone. `cases` are its cases, by which their trials from format 1 are recognised.
    """

    def __init__(self, folder: Path | str, config: str | None = None, cases: Sequence[Case] = ()) -> None:
        self.folder = Path(folder).absolute()
        self.config = config
        self._cases = cases
        self._layout = Layout(self.folder)

    @classmethod
    def beside(cls, config: Path, cases: Sequence[Case] = ()) -> Self:
        """A suite file's store. If there is no such file, the store of every suite in that folder."""
        return cls(config.parent.resolve() / ".kaizen", config.name if config.is_file() else None, cases)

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

    @contextlib.contextmanager
    def _writing(self, *, wait: bool = True) -> Iterator[None]:
        with self._layout.translating_errors(), self._layout.writing(wait=wait):
            yield

    def _latest(self, kind: type[lookup.T], view: str, **wanted: str | None) -> list[lookup.T]:
        where, params = lookup.matching(**wanted)
        with self.reader(this_suite=True) as reader:
            return lookup.decoded(reader, kind, f"SELECT data FROM {view} WHERE {where} ORDER BY seq DESC", params)
