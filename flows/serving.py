"""`kaizen serve`: the schedules, a process that runs them, and if need be a Prefect server."""

import asyncio
import contextlib
import fcntl
import os
import signal
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import cast
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.exceptions import PrefectHTTPStatusError
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from kaizen_core.api import Processes, Store
from kaizen_core.records.base import digest
from kaizen_core.records.errors import KaizenError, Outage

from . import flows
from .local_server import local_server, unreachable
from .schedules import Deployment, ScheduleOptions, deployments


def serve(options: ScheduleOptions, store: Store, port: int, now: bool, ready: Callable[[str], None]) -> None:
    """Until a signal, which cancels the runs under way and pauses the schedules. `ready` is told where the UI is."""
    with contextlib.ExitStack() as stack:
        home = _private_folder(store)
        stack.enter_context(_serving_alone(home, options.suite))
        processes = stack.enter_context(contextlib.closing(Processes(os.environ)))
        processes.start_watchdog()
        os.environ.update(processes.env)  # With its marker, so that no flow run outlives us either.
        if get_current_settings().api.url:
            _check_configured_server()
            ui = get_current_settings().ui_url or ""
            # Other machines may run these deployments too, so only the runs that began here are known to be ours.
            received = store.received_runs()
            own_runs = {run.flow_run_id for run in store.runs() if run.flow_run_id and run.run_id not in received}
        else:
            ui, own_runs = stack.enter_context(local_server(processes, home, port)), None
        runner = Runner(name="kaizen")
        ids = {each.flow: _add_deployment(runner, each) for each in deployments(options)}
        _mark_crashed(ids.values(), own_runs)
        if now:
            with get_client(sync_client=True) as client:
                client.create_flow_run_from_deployment(ids["cycle"])
        ready(ui)
        for name in (signal.SIGINT, signal.SIGHUP):  # The runner takes SIGTERM itself.
            if signal.getsignal(name) is not signal.SIG_IGN:
                signal.signal(name, runner.handle_sigterm)
        asyncio.run(runner.start())


def _private_folder(store: Store) -> Path:
    """Closed to other users, since Prefect's database holds both its Secret blocks and their key."""
    home = store.folder / "prefect"
    with store.lock("serve"):  # Which also makes the store, and has git ignore it.
        home.mkdir(exist_ok=True)
        home.chmod(0o700)
    return home


@contextlib.contextmanager
def _serving_alone(home: Path, suite: str) -> Iterator[None]:
    """A second `serve` would take the runs of the first for dead."""
    with (home / f"{digest(suite)}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KaizenError(f"Another `kaizen serve` is serving {suite} from this folder. Stop it first.") from None
        yield


def _check_configured_server() -> None:
    url = get_current_settings().api.url
    if problem := unreachable():
        raise Outage(
            f"The Prefect server at {url} does not answer: {problem}. "
            "Start it, or unset PREFECT_API_URL to have a local one."
        )
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)  # The health check needs no password.
    except PrefectHTTPStatusError as refusal:
        raise KaizenError(
            f"The Prefect server at {url} answered {refusal.response.status_code}. Put its password in "
            "PREFECT_API_AUTH_STRING, or for Prefect Cloud, a key in PREFECT_API_KEY."
        ) from None


def _add_deployment(runner: Runner, schedule: Deployment) -> UUID:
    deployment = getattr(flows, schedule.flow).to_deployment(
        schedule.name,
        description=schedule.description,
        schedules=[Cron(schedule.cron, timezone="UTC", slug=schedule.flow, active=schedule.active)],
        concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
        parameters=schedule.parameters,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return cast(UUID, runner.add_deployment(deployment))


def _mark_crashed(deployment_ids: Collection[UUID], only: Collection[str] | None) -> None:
    """End the runs that a killed `serve` left under way. Each holds the one slot of its deployment until it ends."""
    under_way = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": list(deployment_ids)},
            "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
        }
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=under_way):
            if only is None or str(run.id) in only:
                message = "`kaizen serve` was killed during this run. Finished trials are stored."
                client.set_flow_run_state(run.id, Crashed(message=message), force=True)
