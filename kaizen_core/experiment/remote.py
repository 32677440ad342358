"""The executor that runs trials on other machines, in shards.

A worker shares neither disk nor git with the sender. It gets trees as git packs, and returns trials.
"""

import functools
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, Protocol

from ..records.base import Record, replace
from ..records.errors import KaizenError
from ..records.suite import Suite
from ..records.trial import Trial
from ..records.variant import Variant
from ..runner import Job
from ..runner.jobs import is_chain, schedule
from ..runner.threads import stream
from ..targets.capture.meter import AT_THE_CAP
from .allowances import Allowances
from .executor import Work
from .session import Session

MAX_PACK = 500 * 1024 * 1024
# A lost worker wastes its shard, so a shard is at most this many times `max_workers` trials.
_MAX_WAVES = 4
_SHARDS_PER_SLOT = 4


class Shard(Record, frozen=True):
    sender: str
    """Names the executor, for whose next shards a worker keeps its arms open."""
    suite: Suite
    """Without most of its cases."""
    top: Path
    """The top of the sender's checkout, which the suite's paths are under."""
    work: list[Work]
    """Each variant's `files` are already in its tree, and its `agents` in the jobs. No jobs asks about the sandbox."""
    max_cost: float | None = None
    packs: dict[str, bytes] = {}  # noqa: RUF012 - msgspec copies it.
    """By tree: the commit's whole content first, then only what each patch adds."""

    @property
    def trees(self) -> set[str]:
        return {each.tree for variant, _ in self.work for each in (variant, variant.graded_by) if each and each.tree}


class ShardResult(Record, frozen=True):
    trials: list[Trial]
    problem: KaizenError | None = None
    """What stopped the shard after those trials."""
    left_files: Sequence[str] = ()
    """The names of the variants whose trials did."""
    interrupted: bool = False
    """It spent its `max_cost` before all its jobs were done."""
    no_sandbox: str | None = None
    """Why the worker has none."""


class _Unfinished(NamedTuple):
    """What is left of a shard that used up its share of the budget."""

    work: list[Work]
    cut_short: list[Trial]


class Cluster(Protocol):
    def slots(self) -> int:
        """How many shards can run at once."""

    def send(self, shard: Shard) -> ShardResult | None:
        """Have a worker call `worker.run_shard`, and return what that does."""


class RemoteExecutor:
    """Trials come only from a shard's one result, so a shard that was run again gives none twice."""

    def __init__(self, session: Session, cluster: Cluster, delivered: set[str]) -> None:
        """`delivered` holds the trees that the cluster has been sent, by this executor or an earlier one."""
        self._session, self._cluster = session, cluster
        self._pack = functools.lru_cache(8)(self._make_pack)
        self._delivered = delivered
        self._left_files: set[str] = set()
        self._allowances = Allowances(session.budget)
        # The runner takes the interpreter for check functions from the first agent.
        suite = replace(session.suite, cases=[case for case in session.suite.cases if case.agent][:1], files=[])
        self._blank = Shard(os.urandom(8).hex(), suite, session.checkout.top, [])
        self._about_sandbox: ShardResult | None = None

    def run(self, variant: Variant, jobs: Sequence[Job]) -> Iterator[Trial]:
        return self.run_together([(variant, jobs)])

    def run_together(self, work: Sequence[Work]) -> Iterator[Trial]:
        work = [
            (self._resolved(variant), [job._replace(case=variant.apply(job.case)) for job in jobs])
            for variant, jobs in work
            if jobs
        ]
        if not work:
            return
        session, slots = self._session, self._cluster.slots()
        self._left_files -= {variant.name for variant, _ in work}
        problems: list[KaizenError] = []
        unfinished: list[_Unfinished] = []

        def send(its_work: list[Work], max_cost: float | None) -> ShardResult:
            result = self._deliver(replace(self._blank, work=its_work, max_cost=max_cost))
            for usage in (usage for trial in result.trials for usage in trial.usage):
                session.budget.charge(usage)
            if result.problem:  # Raised once the shards under way, which are paid for, have been yielded.
                problems.append(result.problem)
            self._left_files.update(result.left_files)
            return result

        def run_beside_others(its_work: list[Work]) -> Iterator[list[Trial]]:
            with self._allowances.share(slots) as max_cost:
                if problems or session.budget.refusal():
                    return
                result = send(its_work, max_cost)
            if result.interrupted:
                unfinished.append(_unfinished(its_work, result.trials))
            yield [trial for trial in result.trials if not (result.interrupted and _is_cut_short(trial))]

        def run_alone(rest: _Unfinished) -> Iterator[list[Trial]]:
            trials: list[Trial] = []
            with self._allowances.whole() as max_cost:
                if rest.work and not problems and not session.budget.refusal():
                    result = send(rest.work, max_cost)
                    session.budget.interrupted |= result.interrupted
                    trials = result.trials
            yield _after(rest.cut_short, trials)

        parallel, serial = split_into_shards(work, session.suite, slots)
        yield from stream(parallel, run_beside_others, slots)
        yield from stream([*unfinished, *(_Unfinished([each], []) for each in serial)], run_alone, 1)
        if problems:
            raise problems[0]

    def start_ahead(self, variant: Variant, job: Job) -> None:
        """Which worker will get the variant is not known yet."""

    def trials_at_once(self) -> int:
        return self._cluster.slots() * self._session.suite.settings.max_workers

    def left_files(self, variant: Variant) -> bool:
        return variant.name in self._left_files

    def keeps_setup(self, variant: Variant) -> bool:
        return False

    def why_no_sandbox(self, variant: Variant) -> str | None:
        """One worker answers for all. Any other that has no sandbox refuses a confined variant."""
        if not self._about_sandbox:
            self._cluster.slots()  # Waits for a worker.
            result = self._deliver(replace(self._blank, work=[(self._resolved(variant), [])]))
            if result.problem:
                raise result.problem
            self._about_sandbox = result
        return self._about_sandbox.no_sandbox and f"on a worker, {self._about_sandbox.no_sandbox}"

    def close(self) -> None:
        """The cluster outlives the executor, and cancels its shards when it is closed."""

    def _resolved(self, variant: Variant) -> Variant:
        graded_by = self._resolved(variant.graded_by) if variant.graded_by else None
        return replace(variant, tree=self._session.repo.tree_of(variant), files={}, agents={}, graded_by=graded_by)

    def _deliver(self, shard: Shard) -> ShardResult:
        """Workers keep what they are sent, so content travels only when it is new or a worker asks for it."""
        result = self._cluster.send(shard) if self._delivered >= shard.trees else None
        if not result:
            base = self._session.repo.tree(shard.work[0][0].commit or "HEAD")
            packs = {tree: self._pack(tree, base) for tree in (base, *shard.trees)}
            result = self._cluster.send(replace(shard, packs=packs))
            self._delivered.update(packs)
        assert result
        return result

    def _make_pack(self, tree: str, base: str) -> bytes:
        wanted = f"{tree}\n" if tree == base else f"{tree}\n^{base}\n"
        pack = self._session.repo.git_bytes("pack-objects", "--revs", "--stdout", "--quiet", stdin=wanted.encode())
        if len(pack) > MAX_PACK:
            raise KaizenError(
                f"The commit packs to {len(pack) >> 20} MB, and workers take {MAX_PACK >> 20}. Run it locally."
            )
        return pack


def _is_cut_short(trial: Trial) -> bool:
    return trial.status == "error" and AT_THE_CAP in trial.reason


def _slot(trial: Trial) -> tuple[str, str, int]:
    return trial.variant, trial.case_id, trial.repeat


def _unfinished(work: list[Work], trials: list[Trial]) -> _Unfinished:
    done = {_slot(trial) for trial in trials if not _is_cut_short(trial)}
    left: list[Work] = [
        (variant, [job for job in jobs if (variant.name, job.case.id, job.repeat) not in done])
        for variant, jobs in work
    ]
    return _Unfinished([(variant, jobs) for variant, jobs in left if jobs], [*filter(_is_cut_short, trials)])


def _after(cut_short: list[Trial], trials: list[Trial]) -> list[Trial]:
    """A trial takes the place of its earlier attempt, and bears its cost."""
    earlier = {_slot(trial): trial for trial in cut_short}
    merged = []
    for trial in trials:
        attempt = earlier.pop(_slot(trial), None)
        merged.append(replace(trial, usage=attempt.usage + trial.usage) if attempt else trial)
    return [*merged, *earlier.values()]


def split_into_shards(work: Sequence[Work], suite: Suite, slots: int) -> tuple[list[list[Work]], list[Work]]:
    """The shards that may run at once, and those that must follow them, each alone and in order.

    A variant fills whole shards where it can, since each one's arm has to be opened. What is left over shares them.
    """
    parts = [
        ([], list(jobs)) if is_chain(jobs) or suite.hooks.manage_state else schedule(jobs, suite) for _, jobs in work
    ]
    workers, total = suite.settings.max_workers, sum(len(free) for free, _ in parts)
    size = workers * max(1, min(_MAX_WAVES, math.ceil(total / (workers * slots * _SHARDS_PER_SLOT))))
    whole: list[tuple[float, list[Work]]] = []
    left_over: list[tuple[Variant, Job]] = []
    serial: list[Work] = []
    for (variant, _), (free, in_order) in zip(work, parts, strict=True):
        end = len(free) - len(free) % size
        whole += [(start / end, [(variant, free[start : start + size])]) for start in range(0, end, size)]
        left_over += [(variant, job) for job in free[end:]]
        if in_order:
            serial.append((variant, in_order))
    # The variants take turns, so that a drift falls on all of them alike.
    shards = [shard for _, shard in sorted(whole, key=itemgetter(0))]
    for start in range(0, len(left_over), size):
        by_variant = itertools.groupby(left_over[start : start + size], itemgetter(0))
        shards.append([(variant, [job for _, job in own]) for variant, own in by_variant])
    return shards, serial
