"""Starts workers and servers before the trials that will need them, where each trial needs a new process.

A spare serves one trial, as any fresh process does. In an overlay it starts in a layer of its own, which that trial
then joins. So what its import wrote is seen by that trial and its checks, and by no other.
"""

import contextlib
import contextvars
import math
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence

from ..records.agent import Agent
from ..records.suite import Settings
from ..targets import kind_of
from ..targets.footprint import Footprint, holds_what_others_need
from ..targets.pool import PoolMember, current_supplier
from .jobs import Job

Layer = Callable[[], contextlib.AbstractContextManager[object]]
"""Gives the calling thread files of its own for the length of a block."""
Start = Callable[[], PoolMember]

_KINDS = ("python", "node", "http", "mcp")
MAX_WAIT_SECONDS = 30
"""A spare that has been ready for longer is not used, since a token or a connection of its start may have expired."""


class _Spare:
    """A thread that starts one process, and keeps its layer until `release`."""

    def __init__(self, start: Start, layer: Layer | None, on_ready: Callable[["_Spare"], None]) -> None:
        self.member: PoolMember | None = None
        """Still None once `ready`, if the start failed."""
        self.ready = threading.Event()
        self._ready_at = math.inf
        self._namespace: int | None = None
        self._released = threading.Event()
        context = contextvars.copy_context()  # It holds the spending cap.
        self._thread = threading.Thread(target=context.run, args=(self._keep, start, layer, on_ready), daemon=True)
        self._thread.start()

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._ready_at > MAX_WAIT_SECONDS

    def join_layer(self) -> None:
        """The calling thread must be in a layer, and leaves this one when it leaves that."""
        if self._namespace is not None:
            from ..targets.child import kaizen_linux

            kaizen_linux.join_mount_namespace(self._namespace, os.getcwd())  # noqa: PTH109

    def release(self) -> None:
        self._released.set()

    def wait_until_gone(self) -> None:
        self._thread.join()

    def _keep(self, start: Start, layer: Layer | None, on_ready: Callable[["_Spare"], None]) -> None:
        with contextlib.ExitStack() as stack:
            # Whatever went wrong, the trial starts a process of its own, and reports it if it happens again.
            with contextlib.suppress(Exception):
                if layer:
                    from ..targets.child import kaizen_linux

                    stack.enter_context(layer())
                    self._namespace = kaizen_linux.open_mount_namespace()
                    stack.callback(os.close, self._namespace)
                self.member = start()
            self._ready_at = time.monotonic()
            self.ready.set()
            on_ready(self)
            self._released.wait()
            if self.member:
                self.member.stop()


class _AgentSpares:
    """The spares of one agent. There are none until a first process has started, and that was slow. Thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self.layer: Layer | None = None
        self.certain = 0
        """Trials of this round that have yet to ask for a process."""
        self.likely = 0
        """Trials that later rounds may bring."""
        self._settings = settings
        self._start: Start | None = None
        self._footprint: Footprint | None = None
        self._trial_seconds = math.inf
        self._waiting: deque[_Spare] = deque()
        self._dropped: list[_Spare] = []
        self._starting: set[_Spare] = set()
        self._limit = settings.max_spares
        self._lock, self._discarding = threading.RLock(), threading.Lock()

    def supply(self, trial: contextlib.ExitStack, start: Start) -> PoolMember:
        """The oldest spare, or else a new process. Taking the first that is ready would favour quick starts."""
        current_supplier.set(None)
        with self._lock:
            self.certain -= 1
            self._drop_stale()
            spare = self._waiting.popleft() if self._waiting else None
            self.top_up()
        member = self._adopt(spare, trial) if spare else None
        if not member:
            with self._discarding:  # A spare may hold what this start needs.
                pass
            member = start()
        began = time.monotonic()
        trial.callback(lambda: self._note_trial(time.monotonic() - began))
        self._note_start(start, member.footprint)
        return member

    def start_first(self, start: Start) -> None:
        """Start one spare before any trial has asked, and learn from it whether to start more."""
        with self._lock:
            if self._limit:
                self._add(start)

    def top_up(self) -> None:
        with self._lock:
            if not (self._start and self._footprint) or MAX_WAIT_SECONDS < self._trial_seconds < math.inf:
                return
            at_once = self._footprint.starts_at_once
            # A guess may waste no more CPU time than the machine has during one start.
            coming = self.certain + min(self.likely, at_once)
            # Enough for the trials that will begin while the next spare starts.
            enough = self._settings.max_workers * (1 + self._footprint.seconds / self._trial_seconds)
            while len(self._waiting) < min(coming, enough, self._limit) and len(self._starting) < at_once:
                self._add(self._start)

    def stop_starting(self) -> None:
        with self._lock:
            self._limit = 0

    def discard(self) -> None:
        """Stop the spares that no trial has taken, and wait until they are gone."""
        with self._discarding:
            with self._lock:
                self.certain = self.likely = 0
                spares, self._waiting, self._dropped = [*self._waiting, *self._dropped], deque(), []
            for spare in spares:
                spare.release()
            for spare in spares:
                spare.wait_until_gone()

    def _add(self, start: Start) -> None:
        spare = _Spare(start, self.layer, lambda ready: self._on_ready(ready, start))
        self._waiting.append(spare)
        self._starting.add(spare)

    def _drop_stale(self) -> None:
        for spare in [spare for spare in self._waiting if spare.is_stale]:
            self._drop(spare)

    def _drop(self, spare: _Spare) -> None:
        self._waiting.remove(spare)
        self._dropped.append(spare)
        spare.release()

    def _adopt(self, spare: _Spare, trial: contextlib.ExitStack) -> PoolMember | None:
        """A spare that failed or died is no result, since the other spares may be the cause. It ends them all."""
        trial.callback(spare.release)
        spare.ready.wait()
        if spare.member and spare.member.usable:
            spare.join_layer()
            member, spare.member = spare.member, None
            return member
        self.stop_starting()
        spare.release()
        self.discard()
        return None

    def _on_ready(self, spare: _Spare, start: Start) -> None:
        with self._lock:
            self._starting.discard(spare)
            member = spare.member if spare in self._waiting else None
            # Nothing was known of the first, and the other arm may be waiting for what it holds.
            if member and not self._footprint and holds_what_others_need(member.pid):
                self._limit = 0
                self._drop(spare)
            self._note_start(start, member.footprint if member else None)

    def _note_start(self, start: Start, footprint: Footprint | None) -> None:
        with self._lock:
            if footprint and footprint.is_scarce:
                self._limit = 0
            elif footprint and not self._footprint:
                self._start, self._footprint = start, footprint
                self._limit = min(self._limit, footprint.fit_in_memory)
            self.top_up()

    def _note_trial(self, seconds: float) -> None:
        known = self._trial_seconds
        self._trial_seconds = max(0.001, seconds if math.isinf(known) else 0.75 * known + 0.25 * seconds)
        self.top_up()


class Spares:
    """A runner's spares. `suite_size` is the number of cases that its rounds choose from."""

    def __init__(self, settings: Settings, suite_size: int) -> None:
        self._settings, self._suite_size = settings, suite_size
        self._agents: list[tuple[Agent | None, _AgentSpares]] = []
        self._of_job: dict[int, _AgentSpares] = {}
        self._seen: set[str] = set()

    @contextlib.contextmanager
    def expecting(self, jobs: Sequence[Job], layer: Layer | None) -> Iterator[None]:
        """Around a round of jobs that may run at once, each in a new process and, if there is one, a `layer`.

        Only an arm's spares in layers outlast the round. Any others have seen files that will not be there in the next.
        """
        if self._settings.max_workers > 1:  # One at a time may be all that the agent can bear.
            wanted = [job for job in jobs if kind_of(job.case) in _KINDS and not job.case.skip]
            self._of_job = {id(job): self._for_agent(job.case.agent) for job in wanted}
        self._seen.update(job.case.id for job in jobs)
        arm = jobs[0].arm if jobs and layer else None
        # A candidate is accepted only after every case has run on it.
        unscreened = max(0, self._suite_size - len(self._seen)) if arm == "candidate" else 0
        counts = Counter(self._of_job.values())
        for spares, count in counts.items():
            spares.layer, spares.certain = layer, count
            spares.likely = (self._settings.max_workers + unscreened) // len(self._agents) if arm else 0
            spares.top_up()
        yield
        self._of_job = {}
        for spares in () if arm else counts:
            spares.discard()

    def start_first(self, agent: Agent | None, start: Start, layer: Layer) -> None:
        """For an arm whose first round is yet to come."""
        spares = self._for_agent(agent)
        spares.layer, spares.likely = layer, self._settings.max_workers
        spares.start_first(start)

    @contextlib.contextmanager
    def lending(self, job: Job) -> Iterator[None]:
        """Around a trial and its checks, inside its layer."""
        if not (spares := self._of_job.get(id(job))):
            yield
            return
        with contextlib.ExitStack() as trial:
            current_supplier.set(lambda start: spares.supply(trial, start))
            trial.callback(current_supplier.set, None)
            yield

    @contextlib.contextmanager
    def closing(self) -> Iterator[None]:
        """Around closing the targets, which kills the spares that are still starting."""
        for _, spares in self._agents:
            spares.stop_starting()
        yield
        for _, spares in self._agents:
            spares.discard()

    def _for_agent(self, agent: Agent | None) -> _AgentSpares:
        found = next((spares for other, spares in self._agents if other == agent), None)
        if not found:
            self._agents.append((agent, found := _AgentSpares(self._settings)))
        return found
