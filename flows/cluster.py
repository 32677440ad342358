"""Shards as Prefect tasks on the workers of a Dask scheduler."""

import concurrent.futures
import contextlib
import contextvars
import threading
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import distributed
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect_dask.task_runners import DaskTaskRunner

from kaizen_core import api
from kaizen_core.records.errors import KaizenError, Outage

WORKER_WAIT = 120
_POLL_SECONDS = 5
_PACKAGE = "kaizen-evals"


@task(name="shard", cache_policy=NO_CACHE, persist_result=False, retries=0)
def run_shard(shard: api.Shard) -> api.ShardResult | None:
    worker = distributed.get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    # Dask cannot interrupt a task, but marks it once nobody waits for it, even if the flow's process was killed.
    return api.run_shard(shard, lambda: state.state != "cancelled")


class DaskCluster:
    """Create it in a flow. The scheduler is first reached by a task, which can wait out its absence."""

    def __init__(self, address: str) -> None:
        self._address = address
        # Shards are sent from threads that have no Prefect context. The flow's holds nothing of the session.
        self._context = contextvars.copy_context()
        self._stack = contextlib.ExitStack()
        self._runner: DaskTaskRunner | None = None
        self._lock = threading.Lock()
        self._checked = self._closed = False

    def slots(self) -> int:
        with self._outages():
            client: Any = self._connected().client
            client.wait_for_workers(1, timeout=WORKER_WAIT)
            if not self._checked:
                _check_versions(client)
                self._checked = True
            return max(1, sum(client.nthreads().values()))

    def send(self, shard: api.Shard) -> api.ShardResult | None:
        """If a worker is lost, Dask gives its shard to another."""
        try:
            with self._outages():
                runner = self._connected()
                future = self._context.copy().run(runner.submit, run_shard, {"shard": shard})
                handle: Any = future.wrapped_future
                while not _finishes(handle):
                    runner.client.wait_for_workers(1, timeout=WORKER_WAIT)
                lost = handle.exception()
                done: api.ShardResult | BaseException | None = lost or future.result(raise_on_failure=False)
            if isinstance(done, BaseException):
                raise Outage(
                    f"A worker could not run its shard: {done!r:.500}. Workers need a route to the Prefect server."
                )
            return done
        except KaizenError as problem:
            return api.ShardResult([], problem)

    def close(self) -> None:
        self._closed = True
        self._stack.close()

    def _connected(self) -> DaskTaskRunner:
        with self._lock:
            if self._closed:
                raise Outage("The run was stopped.")
            if not self._runner or self._runner.client.status != "running":
                self._runner = None
                runner = self._stack.enter_context(DaskTaskRunner(address=self._address))
                try:
                    runner.client  # noqa: B018 - connects.
                except ValueError as problem:
                    raise KaizenError(f"`dask` is not an address such as tcp://host:8786: {problem}") from problem
                self._runner = runner
            return self._runner

    @contextlib.contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (OSError, concurrent.futures.CancelledError) as problem:
            raise Outage(
                f"The Dask cluster at {self._address} does not answer, or has no worker: {problem}"
            ) from problem


def _check_versions(client: Any) -> None:
    """A worker that cannot unpickle a shard dies, which would pass for an outage."""
    ours = metadata.version(_PACKAGE)
    for worker, theirs in client.run(metadata.version, _PACKAGE, on_error="return").items():
        if isinstance(theirs, str | metadata.PackageNotFoundError) and theirs != ours:
            raise KaizenError(f"The Dask worker {worker} lacks this version of Kaizen. Install {ours} there.")


def _finishes(future: Any) -> bool:
    with contextlib.suppress(TimeoutError):
        future.exception(timeout=_POLL_SECONDS)
    return bool(future.done())
