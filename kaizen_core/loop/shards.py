"""Trials on other machines: how jobs are cut into shards, and sent.

A worker shares neither disk nor git with the sender. It gets trees as git packs, and gives back trials.
"""

import functools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..records.base import Record, replace
from ..records.errors import KaizenError
from ..records.suite import Hooks, Suite
from ..records.trial import Trial
from ..repo.repository import Repository
from ..runner import Job, Stamp
from ..runner.jobs import lanes
from ..runner.pool import each
from .bench import Bench
from .session import Sink

MAX_PACK = 500 * 1024 * 1024
# A shard is what a lost worker wastes, so it is at most this many times `max_workers` trials.
_WAVES = 4
_SHARDS_PER_SLOT = 4


class Shard(Record, frozen=True):
    suite: Suite
    """Without most of its cases."""
    top: Path
    """The top of the sender's checkout, which the suite's paths are under."""
    jobs: list[Job]
    chained: bool
    stamp: Stamp
    tree: str
    graders: str | None
    """The tree that check functions are taken from, if it is another."""
    allowance: float | None = None
    packs: dict[str, bytes] = {}  # noqa: RUF012 - msgspec copies it.
    """By tree: the commit's whole content first, then only what each patch adds."""


class Done(Record, frozen=True):
    trials: list[Trial]
    problem: KaizenError | None = None
    """What stopped the shard after those trials."""


def without_prefect(env: Mapping[str, str]) -> dict[str, str]:
    """With the variables of a flow's process, an agent or a fixer could read every Secret block."""
    return {name: value for name, value in env.items() if not name.startswith("PREFECT_")}


def cut(jobs: Sequence[Job], suite: Suite, slots: int, *, chained: bool = False) -> tuple[list[list[Job]], list[Job]]:
    """The shards that may run at once, and the one that must follow them, alone and in order."""
    if chained or suite.hooks != Hooks():
        return [], list(jobs)
    free, ordered = lanes(jobs, suite)
    width = suite.settings.max_workers
    size = width * max(1, min(_WAVES, math.ceil(len(free) / (width * slots * _SHARDS_PER_SLOT))))
    return [free[start : start + size] for start in range(0, len(free), size)], ordered


class Sender:
    """A `Session.remote`. `send` returns a worker's answer, and `slots` how many shards can run at once.

    Trials are stored only from a shard's one answer, so a shard that was run again stores none twice.
    """

    def __init__(self, send: Callable[[Shard], Done | None], slots: Callable[[], int]) -> None:
        self._send, self._slots = send, slots
        self._pack = functools.lru_cache(8)(_pack)
        self._delivered: set[str] = set()
        self._lock = threading.Lock()

    def __call__(self, bench: Bench, jobs: Sequence[Job], sink: Sink, chained: bool = False) -> None:
        if not jobs:
            return
        budget, slots = bench.session.budget, self._slots()
        blank, packs = self._describe(bench, chained)
        capped = budget.limit is not None and not bench.stamp.arm  # The gate stops only between its rounds.
        problems: list[KaizenError] = []
        over = threading.Event()

        def run(part: list[Job]) -> None:
            if problems or (capped and not budget.lasts()):
                return
            allowance = (budget.limit or 0) - budget.spent if capped else None
            done = self._deliver(replace(blank, jobs=part, allowance=allowance), packs)
            with self._lock:
                for trial in () if over.is_set() else done.trials:
                    sink(trial)
            if done.problem:  # Raised once the shards under way, which are paid for, have been stored.
                problems.append(done.problem)

        free, ordered = cut(jobs, bench.session.suite, slots, chained=chained)
        try:
            each(free, run, slots)
            each([ordered] if ordered else [], run, 1)
        finally:
            with self._lock:
                over.set()
        if problems:
            raise problems[0]

    def _describe(self, bench: Bench, chained: bool) -> tuple[Shard, dict[str, bytes]]:
        suite, top = bench.session.suite, bench.session.state.top
        base, tree, graders = map(Repository(top).tree, (bench.commit, bench.tree, bench.graders.tree))
        packs = {name: self._pack(top, name, base) for name in (base, tree, graders)}
        # The runner takes the interpreter for check functions from the first agent.
        lean = replace(suite, cases=[case for case in suite.cases if case.agent][:1], files=[])
        return Shard(lean, top, [], chained, bench.stamp, tree, None if bench.graders is bench else graders), packs

    def _deliver(self, shard: Shard, packs: dict[str, bytes]) -> Done:
        """Workers keep what they are sent, so content travels only when it is new or a worker asks for it."""
        done = self._send(shard) if self._delivered >= packs.keys() else None
        done = done or self._send(replace(shard, packs=packs))
        assert done
        self._delivered.update(packs)
        return done


def _pack(top: Path, tree: str, base: str) -> bytes:
    wanted = f"{tree}\n" if tree == base else f"{tree}\n^{base}\n"
    pack = Repository(top).git_bytes("pack-objects", "--revs", "--stdout", "--quiet", stdin=wanted.encode())
    if len(pack) > MAX_PACK:
        raise KaizenError(
            f"The commit packs to {len(pack) >> 20} MB, and workers take {MAX_PACK >> 20}. Run it locally."
        )
    return pack
