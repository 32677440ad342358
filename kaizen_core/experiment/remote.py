"""The executor that runs trials on other machines, in shards.

A worker shares neither disk nor git with the sender. It gets trees as git packs, and returns trials.
"""

import functools
import math
from collections.abc import Iterator, Sequence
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
from .session import Session

MAX_PACK = 500 * 1024 * 1024
# A lost worker wastes its shard, so a shard is at most this many times `max_workers` trials.
_MAX_WAVES = 4
_SHARDS_PER_SLOT = 4


class Shard(Record, frozen=True):
    suite: Suite
    """Without most of its cases."""
    top: Path
    """The top of the sender's checkout, which the suite's paths are under."""
    variant: Variant
    """Its `files` are already in its tree, and its `agents` in the jobs."""
    jobs: list[Job]
    max_cost: float | None = None
    packs: dict[str, bytes] = {}  # noqa: RUF012 - msgspec copies it.
    """By tree: the commit's whole content first, then only what each patch adds."""

    @property
    def trees(self) -> set[str]:
        return {each.tree for each in (self.variant, self.variant.graded_by) if each and each.tree}


class ShardResult(Record, frozen=True):
    trials: list[Trial]
    problem: KaizenError | None = None
    """What stopped the shard after those trials."""
    left_files: bool = False
    interrupted: bool = False
    """It spent its `max_cost` before all its jobs were done."""


class _Unfinished(NamedTuple):
    """What is left of a shard that used up its share of the budget."""

    jobs: list[Job]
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

    def run(self, variant: Variant, jobs: Sequence[Job], workers: int | None = None) -> Iterator[Trial]:
        """Each worker has a machine's `max_workers` to itself, so `workers` plays no part."""
        if not jobs:
            return
        session, slots = self._session, self._cluster.slots()
        jobs = [job._replace(case=variant.apply(job.case)) for job in jobs]
        self._left_files.discard(variant.name)
        template = self._describe(variant)
        problems: list[KaizenError] = []
        unfinished: list[_Unfinished] = []

        def send(its_jobs: list[Job], max_cost: float | None) -> ShardResult:
            result = self._deliver(replace(template, jobs=its_jobs, max_cost=max_cost))
            for usage in (usage for trial in result.trials for usage in trial.usage):
                session.budget.charge(usage)
            if result.problem:  # Raised once the shards under way, which are paid for, have been yielded.
                problems.append(result.problem)
            if result.left_files:
                self._left_files.add(variant.name)
            return result

        def run_beside_others(its_jobs: list[Job]) -> Iterator[list[Trial]]:
            with self._allowances.share(slots) as max_cost:
                if problems or session.budget.refusal():
                    return
                result = send(its_jobs, max_cost)
            if result.interrupted:
                unfinished.append(_unfinished(its_jobs, result.trials))
            yield [trial for trial in result.trials if not (result.interrupted and _is_cut_short(trial))]

        def run_alone(work: _Unfinished) -> Iterator[list[Trial]]:
            trials: list[Trial] = []
            with self._allowances.whole() as max_cost:
                if work.jobs and not problems and not session.budget.refusal():
                    result = send(work.jobs, max_cost)
                    session.budget.interrupted |= result.interrupted
                    trials = result.trials
            yield _after(work.cut_short, trials)

        parallel, serial = split_into_shards(jobs, session.suite, slots)
        yield from stream(parallel, run_beside_others, slots)
        yield from stream([*unfinished, _Unfinished(serial, [])], run_alone, 1)
        if problems:
            raise problems[0]

    def left_files(self, variant: Variant) -> bool:
        return variant.name in self._left_files

    def keeps_setup(self, variant: Variant) -> bool:
        return False

    def why_no_sandbox(self, variant: Variant) -> str | None:
        return "a fixer's code is not sent to workers"

    def close(self) -> None:
        """The cluster outlives the executor, and cancels its shards when it is closed."""

    def _describe(self, variant: Variant) -> Shard:
        session, repo = self._session, self._session.repo

        def resolved(each: Variant) -> Variant:
            graded_by = resolved(each.graded_by) if each.graded_by else None
            return replace(each, tree=repo.tree_of(each), files={}, agents={}, graded_by=graded_by)

        # The runner takes the interpreter for check functions from the first agent.
        suite = replace(session.suite, cases=[case for case in session.suite.cases if case.agent][:1], files=[])
        return Shard(suite, session.checkout.top, resolved(variant), [])

    def _deliver(self, shard: Shard) -> ShardResult:
        """Workers keep what they are sent, so content travels only when it is new or a worker asks for it."""
        result = self._cluster.send(shard) if self._delivered >= shard.trees else None
        if not result:
            base = self._session.repo.tree(shard.variant.commit or "HEAD")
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


def _unfinished(jobs: list[Job], trials: list[Trial]) -> _Unfinished:
    done = {(trial.case_id, trial.repeat) for trial in trials if not _is_cut_short(trial)}
    return _Unfinished([job for job in jobs if (job.case.id, job.repeat) not in done], [*filter(_is_cut_short, trials)])


def _after(cut_short: list[Trial], trials: list[Trial]) -> list[Trial]:
    """A trial takes the place of its earlier attempt, and bears its cost."""
    earlier = {(trial.case_id, trial.repeat): trial for trial in cut_short}
    merged = []
    for trial in trials:
        attempt = earlier.pop((trial.case_id, trial.repeat), None)
        merged.append(replace(trial, usage=attempt.usage + trial.usage) if attempt else trial)
    return [*merged, *earlier.values()]


def split_into_shards(jobs: Sequence[Job], suite: Suite, slots: int) -> tuple[list[list[Job]], list[Job]]:
    """The shards that may run at once, and the one that must follow them, alone and in order."""
    if is_chain(jobs) or suite.hooks.manage_state:
        return [], list(jobs)
    parallel, serial = schedule(jobs, suite)
    workers = suite.settings.max_workers
    size = workers * max(1, min(_MAX_WAVES, math.ceil(len(parallel) / (workers * slots * _SHARDS_PER_SLOT))))
    return [parallel[start : start + size] for start in range(0, len(parallel), size)], serial
