"""The pool of workers or servers that a target reuses between trials."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar, cast, runtime_checkable

from ..records.base import replace
from ..records.trial import Trace
from .footprint import Footprint


class StartFailure(Exception):
    """A worker or server did not start. `trace` is the result of the trial that needed it."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


class PoolMember:
    """A worker or server that a `Pool` can lend."""

    pid = 0
    """Of its process, once that has started."""
    users = 0
    """How many trials are using it now."""
    overlapped = False
    """Whether two trials have ever used it at the same time."""
    dirty = False
    """Whether a trial changed state that the next one would see, such as the working directory."""
    footprint: Footprint | None = None
    """Set if it is a new process that was slow to start."""

    @property
    def usable(self) -> bool:
        raise NotImplementedError

    def stop(self) -> object:
        raise NotImplementedError


Supplier = Callable[[Callable[[], PoolMember]], PoolMember]
"""Given the way to start a member, returns one that no trial has used. It may have been started earlier."""
current_supplier: ContextVar[Supplier | None] = ContextVar("supplier", default=None)
"""Set on the thread of each trial that may be given a spare."""


@runtime_checkable
class StartsProcesses(Protocol):
    """A target whose first process can be started before its first trial."""

    def starter(self, timeout: float) -> Callable[[], PoolMember]:
        """The way to start a member for a trial with this timeout."""


class _FailedStart(NamedTuple):
    timeout: float
    trace: Trace


M = TypeVar("M", bound=PoolMember)


class Pool(Generic[M]):
    """Lends members to trials, and calls `start(timeout)` for a new one when none is available. Thread-safe.

    - `fresh`: every trial gets a private member, from the `current_supplier` if there is one.
    - `shared`: trials use one member at the same time.
    - `cache_failure`: a failed start is retried only with a longer timeout, so members start one at a time until one
      has been slow. Private members bypass this cache, so that in the gate one flaky start is not many failures.
    """

    def __init__(self, start: Callable[[float], M], *, fresh: bool, shared: bool, cache_failure: bool) -> None:
        self._start = start
        self._fresh = fresh
        self._shared = shared
        self._cache_failure = cache_failure
        self._one_at_a_time = cache_failure or shared
        self._start_slots = threading.Semaphore() if self._one_at_a_time else None
        self._lock = threading.Lock()
        self._available: list[M] = []
        self._failed_start: _FailedStart | None = None
        self._closed = False

    @contextlib.contextmanager
    def lease(self, start_timeout: float, *, private: bool = False, allow_dirty: bool = False) -> Iterator[M]:
        """Lend a member. A `private` one is started for this trial and stopped after it. Raises `StartFailure`."""
        if private or self._fresh:
            start, supplier = self.starter(start_timeout), current_supplier.get()
            member = cast(M, supplier(start)) if supplier else start()
            try:
                yield member
            finally:
                member.stop()
            return
        with self._start_slots or contextlib.nullcontext():
            member = self._reuse(allow_dirty) or self._add(start_timeout)
        try:
            yield member
        finally:
            self._release(member)

    def starter(self, start_timeout: float) -> Callable[[], M]:
        return partial(self._start, start_timeout)

    def stop_sharing(self, member: M) -> bool:
        """From now on, give each trial a member to itself. Returns whether this one serves at most one already."""
        with self._lock:
            self._shared = False
            self._available = [other for other in self._available if not other.users]
            member.overlapped = member.users > 1
            return not member.overlapped

    def close(self) -> None:
        """Stop the idle members. One that is in use is stopped when its trial ends, so kill the processes first."""
        with self._lock:
            self._closed = True
            idle = [member for member in self._available if not member.users]
            self._available.clear()
        for member in idle:
            member.stop()

    def _reuse(self, allow_dirty: bool) -> M | None:
        """Take the most recently used member that is suitable, and discard unsuitable ones on the way."""
        while True:
            with self._lock:
                if not self._available:
                    return None
                member = self._available.pop()
                if member.usable and (allow_dirty or not member.dirty):
                    self._add_user(member)
                    return member
                idle = not member.users
            if idle:
                member.stop()

    def _add(self, timeout: float) -> M:
        if self._failed_start and timeout <= self._failed_start.timeout:
            raise StartFailure(self._failed_start.trace)
        try:
            member = self._start(timeout)
        except StartFailure as failure:
            if self._cache_failure:
                self._failed_start = _FailedStart(timeout, replace(failure.trace, usage=[]))
            raise
        with self._lock:
            self._add_user(member)
            if self._start_slots and self._one_at_a_time and member.footprint and not self._shared:
                self._one_at_a_time = False
                for _ in range(member.footprint.starts_at_once - 1):
                    self._start_slots.release()
        return member

    def _add_user(self, member: M) -> None:
        member.users += 1
        if member.users > 1:
            member.overlapped = True
        if self._shared:
            self._available.append(member)

    def _release(self, member: M) -> None:
        with self._lock:
            member.users -= 1
            if member.users:
                return
            if member.usable and not self._closed:
                if not self._shared:
                    self._available.append(member)
                return
            if member in self._available:
                self._available.remove(member)
        member.stop()
