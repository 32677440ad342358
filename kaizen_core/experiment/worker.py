"""What a worker on another machine does with a shard: it runs it on a local executor."""

import atexit
import contextlib
import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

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
from .executor import Work
from .local import LocalExecutor
from .remote import Shard, ShardResult
from .session import Session

IDLE_SECONDS = 30
"""How long arms wait for their sender's next shard."""


def run_shard(shard: Shard, is_wanted: Callable[[], bool]) -> ShardResult | None:
    """Run the shard, or stop once it is no longer wanted. Returns None if its packs have yet to be sent here.

    The worker's own folder stands in for the checkout: whatever git does not hold, such as `.venv`, comes from it.
    """
    first = shard.work[0][0]
    with _opening:
        cache = _cache(Path.cwd().resolve(), "sha1" if len(str(first.tree)) == 40 else "sha256")
    trials: list[Trial] = []
    try:
        if not shard.trees <= cache.unpack(shard.packs):
            return None
        with cache.arms(shard, is_wanted) as (session, executor):
            no_sandbox = executor.why_no_sandbox(first)
            left_files: set[str] = set()
            for work in _batches(shard.work, has_layers=not no_sandbox):
                for trial in executor.run_together(work):
                    trials.append(redacted(trial))  # Here, since the sender does not know this machine's keys.
                    session.budget.spend(trial.usage, session.watcher)
                left_files.update(each.name for each, jobs in work if jobs[0].arm and executor.left_files(each))
            return ShardResult(trials, None, sorted(left_files), session.budget.interrupted, no_sandbox)
    except KaizenError as problem:
        kind = Outage if isinstance(problem, Outage) else KaizenError
        return ShardResult(trials, kind(redact(f"On a worker: {problem}")))


def _batches(work: list[Work], *, has_layers: bool) -> Iterator[list[Work]]:
    """Repeats of a case in an arm must not see each other's files, and the sender may have asked another worker."""
    batches: dict[int, list[Work]] = defaultdict(list)
    for variant, jobs in work:
        by_repeat = defaultdict(list)
        for job in jobs:
            by_repeat[job.repeat if job.arm and not has_layers else 0].append(job)
        for repeat, own in by_repeat.items():
            batches[repeat].append((variant, own))
    return iter(batches.values())


class _Arms(NamedTuple):
    session: Session
    executor: LocalExecutor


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
        self._idle: dict[threading.Timer, tuple[str, _Arms]] = {}
        """Each with its sender, by the timer that will close it."""
        self._cleanup.callback(self.close_idle)

    def unpack(self, packs: Mapping[str, bytes]) -> set[str]:
        """Returns all the trees that it now has."""
        with self._lock:
            for tree, pack in packs.items():
                if tree not in self._trees:
                    self._repo.git("unpack-objects", "-q", stdin=pack)
                    self._trees.add(tree)
            return set(self._trees)

    @contextlib.contextmanager
    def arms(self, shard: Shard, is_wanted: Callable[[], bool]) -> Iterator[_Arms]:
        """The gate's and the search's rounds are small, so their arms stay open for the sender's next shard."""
        if not (arms := self._take_idle(shard.sender)):
            session = self._session(shard)
            arms = _Arms(session, LocalExecutor(session, self._repo))
        budget = arms.session.budget
        budget.limit, budget.interrupted = None if shard.max_cost is None else budget.spent + shard.max_cost, False
        with contextlib.ExitStack() as closing:
            closing.callback(arms.executor.close)
            with _stopped_unless(is_wanted, arms.executor):
                yield arms
            is_in_rounds = all(job.arm for _, jobs in shard.work for job in jobs)
            # Another worker may run the same hooks next, on a state that both reach.
            if is_in_rounds and is_wanted() and not shard.suite.hooks.manage_state:
                closing.pop_all()
                self._keep_idle(shard.sender, arms)

    def close_idle(self) -> None:
        for timer in list(self._idle):
            self._close(timer)

    def _take_idle(self, sender: str) -> _Arms | None:
        with self._lock:
            if not (timer := next((timer for timer, (whose, _) in self._idle.items() if whose == sender), None)):
                return None
            timer.cancel()
            return self._idle.pop(timer)[1]

    def _keep_idle(self, sender: str, arms: _Arms) -> None:
        timer: threading.Timer = threading.Timer(IDLE_SECONDS, lambda: self._close(timer))
        timer.daemon = True
        with self._lock:
            self._idle[timer] = sender, arms
        timer.start()

    def _close(self, timer: threading.Timer) -> None:
        timer.cancel()
        with self._lock:
            idle = self._idle.pop(timer, None)
        if idle:
            idle[1].executor.close()

    def _session(self, shard: Shard) -> Session:
        home = self._home
        root = home / shard.suite.root.relative_to(shard.top)
        inside = shard.suite.path.is_relative_to(shard.top)
        path = home / shard.suite.path.relative_to(shard.top) if inside else root / shard.suite.path.name
        suite = replace(shard.suite, root=root, path=path)
        # Dask's variables can hold the scheduler's address and keys, and it runs whatever it is sent.
        env = without_prefect(load_env(suite, home))
        env = {name: value for name, value in env.items() if not name.startswith("DASK_")}
        return Session(suite, Store(self._folder / "store"), Checkout(home), env, Watcher(), Budget(), LocalExecutor)


_cache = functools.cache(_Cache)
_opening = threading.Lock()


@contextlib.contextmanager
def _stopped_unless(is_wanted: Callable[[], bool], executor: LocalExecutor) -> Iterator[None]:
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
