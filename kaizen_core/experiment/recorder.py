"""Stores a run as it happens."""

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from ..records.base import replace
from ..records.errors import KaizenError
from ..records.optimization import Optimization
from ..records.patch import Event, Fix
from ..records.race import RaceResult
from ..records.trial import Run, RunKind, Trial
from ..records.variant import Variant
from ..records.verdict import Evaluation
from ..repo.scratch import clear_stale
from ..store import Journal
from .session import Session


class Recorder:
    def __init__(self, session: Session, run: Run, journal: Journal) -> None:
        self.run = run
        self.complete = True
        """Set it to False to leave the run open to `--resume`."""
        self.is_empty = True
        self._session = session
        self._journal = journal
        cases = session.suite.cases if run.kind != "rescore" else []
        self._may_be_unseen = {case.id for case in cases if case.agent and (case.agent.url or case.agent.command)}

    def add_trial(self, trial: Trial) -> None:
        """Store a trial, count its cost, and show it."""
        self.add(trial)
        self._session.budget.spend(trial.usage, self._session.watcher)
        if trial.status in ("pass", "fail") and trial.case_id in self._may_be_unseen:
            self._session.budget.note_if_unseen(self._session.watcher)
        self._session.watcher.trial(trial)

    def add(self, record: Trial | Evaluation | Fix | Optimization | RaceResult | Event) -> None:
        self._journal.add(record)
        self.is_empty = False

    def update_fix(self, fix: Fix) -> None:
        """Store a fix that has gained a branch or a pull request. An earlier run's cost is not counted again."""
        is_from_this_run = fix.evaluation and fix.evaluation.run_id == self.run.run_id
        self.add(fix if is_from_this_run else replace(fix, usage=[]))


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def new_run(session: Session, kind: RunKind, variant: Variant, **fields: Any) -> Run:
    checkout = session.checkout
    return Run(
        new_id(),
        kind,
        session.suite.name,
        datetime.now(UTC),
        commit=variant.commit,
        branch=checkout.branch if variant.commit == checkout.commit else None,
        dirty=variant.dirty,
        flow_run_id=session.flow_run_id,
        code_hash=checkout.code_hash() if variant.dirty and not variant.tree else None,
        config=session.store.config,
        variant=variant.name,
        was_checked_out=variant.commit == checkout.commit,
        **fields,
    )


@contextlib.contextmanager
def recording(session: Session, run: Run, *, is_new: bool = True) -> Iterator[Recorder]:
    """Open a run, and mark it finished at the end. A new run that is refused before it stores anything is removed."""
    clear_stale(session.checkout.top)
    run = replace(run, finished_at=None)
    recorder = None
    try:
        with session.store.journal(run) as journal:
            recorder = Recorder(session, run, journal)
            yield recorder
            if recorder.complete:
                recorder.run = replace(recorder.run, finished_at=datetime.now(UTC))
            if recorder.run != run:
                journal.add(recorder.run)
    except KaizenError:
        if is_new and recorder and recorder.is_empty:
            session.store.discard(run.run_id)
        raise
