"""What a worker on another machine does with a shard: it runs it on a local executor."""

import atexit
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..records.base import replace
from ..records.errors import KaizenError, Outage
from ..records.trial import Trial
from ..records.watcher import Watcher
from ..redact import redact, redacted
from ..repo.checkout import Checkout
from ..repo.repository import create_repository
from ..repo.scratch import scratch_folder
from ..runner.workspace import load_env, without_prefect
from ..store import Store
from .budget import Budget
from .local import LocalExecutor
from .remote import Shard, ShardResult
from .session import Session


def run_shard(shard: Shard, is_wanted: Callable[[], bool]) -> ShardResult | None:
    """Run the shard, or stop once it is no longer wanted. Returns None if its packs have yet to be sent here.

    The worker's own folder stands in for the checkout: whatever git does not hold, such as `.venv`, comes from it.
    """
    variant = shard.variant
    with _opening:
        cache = _cache(Path.cwd().resolve(), "sha1" if len(str(variant.tree)) == 40 else "sha256")
    trials: list[Trial] = []
    try:
        if not shard.trees <= cache.unpack(shard.packs):
            return None
        session = cache.session(shard)
        with cache.executor(session) as executor, _closed_unless(is_wanted, executor):
            for trial in executor.run(variant, shard.jobs):
                trials.append(redacted(trial))  # Here, since the sender does not know this machine's keys.
                session.budget.spend(trial.usage, session.watcher)
            left_files = bool(shard.jobs[0].arm) and executor.left_files(variant)
            return ShardResult(trials, left_files=left_files, interrupted=session.budget.interrupted)
    except KaizenError as problem:
        kind = Outage if isinstance(problem, Outage) else KaizenError
        return ShardResult(trials, kind(redact(f"On a worker: {problem}")))


class _Cache:
    """A worker's own repository, kept from shard to shard until its process ends."""

    def __init__(self, home: Path, hashes: str) -> None:
        self._cleanup = contextlib.ExitStack()
        atexit.register(self._cleanup.close)
        self._folder = self._cleanup.enter_context(scratch_folder(home, Path(".git")))
        (self._folder / "trees").mkdir()
        self._repo = create_repository(self._folder / "trees", hashes)
        # A folder that holds the temporary folder, such as /, is no project's.
        self._home = self._folder / "empty" if self._folder.is_relative_to(home) else home
        self._home.mkdir(exist_ok=True)
        self._trees: set[str] = set()
        self._lock = threading.Lock()

    def unpack(self, packs: Mapping[str, bytes]) -> set[str]:
        """Returns all the trees that it now has."""
        with self._lock:
            for tree, pack in packs.items():
                if tree not in self._trees:
                    self._repo.git("unpack-objects", "-q", stdin=pack)
                    self._trees.add(tree)
            return set(self._trees)

    def session(self, shard: Shard) -> Session:
        home = self._home
        root = home / shard.suite.root.relative_to(shard.top)
        inside = shard.suite.path.is_relative_to(shard.top)
        path = home / shard.suite.path.relative_to(shard.top) if inside else root / shard.suite.path.name
        suite = replace(shard.suite, root=root, path=path)
        store, env = Store(self._folder / "store"), without_prefect(load_env(suite, home))
        return Session(suite, store, Checkout(home), env, Watcher(), Budget(shard.max_cost), LocalExecutor)

    def executor(self, session: Session) -> contextlib.closing[LocalExecutor]:
        return contextlib.closing(LocalExecutor(session, self._repo))


_cache = functools.cache(_Cache)
_opening = threading.Lock()


@contextlib.contextmanager
def _closed_unless(is_wanted: Callable[[], bool], executor: LocalExecutor) -> Iterator[None]:
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(0.1):
            if not is_wanted():
                executor.stop()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
