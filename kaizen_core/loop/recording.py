"""Stores a run as it happens."""

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from ..records.base import replace
from ..records.patch import Fix
from ..records.trial import Run, RunKind, Trial
from ..repo.scratch import clear_stale
from ..store import Journal
from .session import Session


class Recorder:
    def __init__(self, session: Session, run: Run, journal: Journal) -> None:
        self.run = run
        self.add = journal.add
        self.complete = True
        """Set it to False to leave the run open to `--resume`."""
        self._session = session

    def trial(self, trial: Trial) -> None:
        self.add(trial)
        self._session.budget.spend(trial.usage, self._session.watcher)
        self._session.watcher.trial(trial)

    def accepted(self, fix: Fix) -> None:
        """A fix that has gained a branch or a pull request. What an earlier run paid for it is not counted again."""
        self.add(fix if fix.evaluation and fix.evaluation.run_id == self.run.run_id else replace(fix, usage=[]))


def new_id() -> str:
    """Sorts by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def new_run(session: Session, kind: RunKind, run_id: str | None = None, **fields: Any) -> Run:
    """Of the checkout as it is, unless `fields` say otherwise."""
    state = session.state
    fields = {"commit": state.commit, "branch": state.branch, "dirty": state.dirty} | fields
    return Run(
        run_id or new_id(), kind, session.suite.name, datetime.now(UTC), flow_run_id=session.flow_run_id, **fields
    )


@contextlib.contextmanager
def recording(session: Session, run: Run) -> Iterator[Recorder]:
    clear_stale(session.state.top)
    run = replace(run, finished_at=None)
    with session.store.journal(run) as journal:
        recorder = Recorder(session, run, journal)
        yield recorder
        if recorder.complete:
            recorder.run = replace(run, finished_at=datetime.now(UTC))
            journal.add(recorder.run)
