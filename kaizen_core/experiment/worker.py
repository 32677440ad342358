"""What a worker on another machine does with a shard: it runs it on a local executor."""

import atexit
import contextlib
import functools
import sys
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
from ..repo.worktree import Worktrees
from ..runner.workspace import load_env, without_prefect
from ..store import Store
from .local import LocalExecutor
from .remote import Shard, ShardResult
from .session import Budget, Session


def run_shard(shard: Shard, is_wanted: Callable[[], bool]) -> ShardResult | None:
    """Run the shard, or stop once it is no longer wanted. Returns None if its packs have yet to be sent here.

    The worker's own folder stands in for the checkout: `.venv`, `node_modules`, `.env` and `gate.copy` come from it.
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
            return ShardResult(trials, left_files=bool(shard.jobs[0].arm) and executor.left_files(variant))
    except KaizenError as problem:
        kind = Outage if isinstance(problem, Outage) else KaizenError
        return ShardResult(trials, kind(redact(f"On a worker: {problem}")))


class _Cache:
    """A worker's own repository and worktrees, kept from shard to shard until its process ends."""

    def __init__(self, home: Path, hashes: str) -> None:
        self._cleanup = contextlib.ExitStack()
        atexit.register(self._cleanup.close)
        self._folder = self._cleanup.enter_context(scratch_folder(home, Path(".git")))
        self._repo = create_repository(self._folder, hashes)
        self._repo.git(
            "commit", "--allow-empty", "--no-gpg-sign", "--message=Empty", stdin=None, **self._repo.identity()
        )
        # Where a worktree finds what git does not hold. A folder that holds the worktrees, such as /, is no project's.
        self._repo.top = self._folder / "empty" if self._folder.is_relative_to(home) else home
        self._trees: set[str] = set()
        self._idle: list[Worktrees] = []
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
        home = self._repo.top
        root = home / shard.suite.root.relative_to(shard.top)
        inside = shard.suite.path.is_relative_to(shard.top)
        path = home / shard.suite.path.relative_to(shard.top) if inside else root / shard.suite.path.name
        suite = replace(shard.suite, root=root, path=path)
        store, env = Store(self._folder / "store"), without_prefect(load_env(suite, home))
        return Session(suite, store, Checkout(home), env, Watcher(), Budget(shard.max_cost), LocalExecutor)

    @contextlib.contextmanager
    def executor(self, session: Session) -> Iterator[LocalExecutor]:
        """An executor on worktrees that no other thread is using."""
        with self._lock:
            if not self._idle:
                self._idle.append(self._cleanup.enter_context(contextlib.closing(Worktrees(self._repo))))
            worktrees = self._idle.pop()
        try:
            with contextlib.closing(LocalExecutor(session, worktrees)) as executor:
                yield executor
        finally:
            _forget_modules(worktrees.folder)
            with self._lock:
                self._idle.append(worktrees)


_cache = functools.cache(_Cache)
_opening = threading.Lock()


@contextlib.contextmanager
def _closed_unless(is_wanted: Callable[[], bool], executor: LocalExecutor) -> Iterator[None]:
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(0.1):
            if not is_wanted():
                executor.close()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _forget_modules(folder: Path) -> None:
    """A project's own checks, models and targets are imported into this process, which will see other commits."""
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(f"{folder}/"):
            sys.modules.pop(name, None)
