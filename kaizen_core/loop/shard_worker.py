"""What a worker on another machine does with a shard."""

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
from ..repo.repository import create_repository
from ..repo.scratch import scratch_folder
from ..repo.state import State
from ..repo.worktree import Worktree
from ..runner.workspace import load_env
from ..store import Store
from .bench import Bench
from .session import Budget, Session
from .shards import Done, Shard, without_prefect


def work(shard: Shard, wanted: Callable[[], bool]) -> Done | None:
    """On a worker: run the shard, or stop it once it is not `wanted`. None if its content has yet to be sent here.

    The worker's own folder stands in for the checkout: `.venv`, `node_modules`, `.env` and `gate.copy` come from it.
    """
    with _opening:
        depot = _depot(Path.cwd().resolve(), "sha1" if len(shard.tree) == 40 else "sha256")
    trials: list[Trial] = []
    try:
        if not depot.take(shard.packs, {shard.tree, shard.graders or shard.tree}):
            return None
        session = depot.session(shard)

        def sink(trial: Trial) -> None:
            trials.append(redacted(trial))  # Here, since the sender does not know this machine's keys.
            session.budget.spend(trial.usage, session.watcher)

        with contextlib.ExitStack() as stack:
            graders = stack.enter_context(depot.bench(session, shard.graders)) if shard.graders else None
            bench = stack.enter_context(depot.bench(session, shard.tree))
            bench.stamp, bench.graders = shard.stamp, graders or bench
            with _closed_unless(wanted, bench):
                bench.run(shard.jobs, sink, chained=shard.chained)
    except KaizenError as problem:
        kind = Outage if isinstance(problem, Outage) else KaizenError
        return Done(trials, kind(redact(f"On a worker: {problem}")))
    return Done(trials)


class _Depot:
    """A worker's own repository and worktrees, kept from shard to shard until its process ends."""

    def __init__(self, home: Path, hashes: str) -> None:
        stack = contextlib.ExitStack()
        atexit.register(stack.close)
        self._folder = stack.enter_context(scratch_folder(home, Path(".git")))
        self._repo = create_repository(self._folder, hashes)
        self._repo.git(
            "commit", "--allow-empty", "--no-gpg-sign", "--message=Empty", stdin=None, **self._repo.identity()
        )
        # Where a worktree finds what git does not hold. A folder that holds the worktrees, such as /, is no project's.
        self._repo.top = self._folder / "empty" if self._folder.is_relative_to(home) else home
        self._held: set[str] = set()
        self._idle: dict[Worktree, str] = {}
        self._made = 0
        self._lock = threading.Lock()

    def take(self, packs: Mapping[str, bytes], needed: set[str]) -> bool:
        with self._lock:
            for tree, pack in packs.items():
                if tree not in self._held:
                    self._repo.git("unpack-objects", "-q", stdin=pack)
                    self._held.add(tree)
            return needed <= self._held

    def session(self, shard: Shard) -> Session:
        home = self._repo.top
        root = home / shard.suite.root.relative_to(shard.top)
        inside = shard.suite.path.is_relative_to(shard.top)
        path = home / shard.suite.path.relative_to(shard.top) if inside else root / shard.suite.path.name
        suite = replace(shard.suite, root=root, path=path)
        env = without_prefect(load_env(suite, home))
        return Session(suite, Store(self._folder / "store"), State(home), env, Watcher(), Budget(shard.allowance))

    @contextlib.contextmanager
    def bench(self, session: Session, tree: str) -> Iterator[Bench]:
        """In an idle worktree: if there is one, that which last held this tree."""
        with self._lock:
            if self._idle:
                worktree = max(self._idle, key=lambda idle: self._idle[idle] == tree)
                del self._idle[worktree]
            else:
                self._made += 1
                worktree = Worktree(self._repo, self._folder, str(self._made), "HEAD")
        try:
            with contextlib.closing(Bench(session, worktree, tree)) as bench:
                yield bench.load(tree)
        finally:
            _forget_modules(worktree.path)
            with self._lock:
                self._idle[worktree] = tree


_depot = functools.cache(_Depot)
_opening = threading.Lock()


@contextlib.contextmanager
def _closed_unless(wanted: Callable[[], bool], bench: Bench) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.1):
            if not wanted():
                bench.close()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _forget_modules(folder: Path) -> None:
    """A project's own checks, models and targets are imported into this process, which will see other commits."""
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(f"{folder}/"):
            sys.modules.pop(name, None)
