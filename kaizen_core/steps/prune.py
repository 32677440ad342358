"""`prune`: removes old runs, except those that a shared place may still be waiting for."""

import contextlib
from datetime import datetime
from pathlib import Path

from ..records.errors import KaizenError
from ..records.text import count
from ..records.watcher import Watcher
from ..store import Store
from .sync import AUTOMATIC_PATIENCE, PATIENCE, exchange_for, may_share


def prune(store: Store, config: Path, before: datetime | None, keep: int | None, shared: bool, watcher: Watcher) -> int:
    """It covers every suite file in the folder. With `shared`, the runs of `config` leave its place too."""
    store.old_runs(before, keep)  # Refuses bad options before anything is sent.
    if shared:
        from .start import open_session

        session = open_session(config, watcher)
        if not session.suite.store.remote:
            raise KaizenError("The suite has no `store: {remote: PLACE}`, so there is no shared history.")
        exchange = exchange_for(session, None, PATIENCE)
        exchange.sync_whole()  # A run's age and place in the order are known only while it is here.
    # A received run's file name is another machine's text, so only its last part is used.
    names = {config.name, *(Path(run.config).name for run in store.runs() if run.config)}
    others = names - {config.name} if shared else names
    unsent = {run_id for name in sorted(others) for run_id in _send(config.parent / name, watcher)}
    old = store.old_runs(before, keep)
    if shared:
        exchange.sync(prune=old & {run.run_id for run in store.runs(this_suite=True)})
    if kept := old & unsent:
        watcher.note(f"Kept {count(len(kept), 'run')} that may not have been sent. `kaizen sync` says why.")
    return store.remove(old - kept)


def _send(config: Path, watcher: Watcher) -> set[str]:
    """Sync a suite if it has a place. Returns its finished runs that the place may still lack."""
    if not may_share(config):
        return set()
    from .start import open_session

    try:
        session = open_session(config, watcher)
        if not session.suite.store.remote:
            return set()
        exchange = exchange_for(session, None, AUTOMATIC_PATIENCE)
    except KaizenError:
        return {run.run_id for run in Store.beside(config).runs(this_suite=True) if run.finished_at}
    with contextlib.suppress(KaizenError):
        exchange.sync()
    return exchange.unsent()
