"""Opens the session that a command's steps share."""

from pathlib import Path

from ..experiment.budget import Budget
from ..experiment.local import LocalExecutor
from ..experiment.session import Session
from ..records.watcher import Watcher
from ..repo.checkout import read_checkout
from ..runner.workspace import load_env
from ..store import Store
from ..suite import load


def open_session(config: Path, watcher: Watcher | None = None, max_cost: float | None = None) -> Session:
    suite = load(config)
    checkout = read_checkout(suite.root)
    env = load_env(suite, checkout.top)
    store = Store.beside(config, suite.cases)
    return Session(suite, store, checkout, env, watcher or Watcher(), Budget(max_cost), LocalExecutor)
