"""`kaizen serve`: the schedules, a process that runs them, and if need be a Prefect server."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from kaizen_core.api import Processes, Store
from kaizen_core.records.errors import KaizenError, Outage

from . import flows
from .schedules import ScheduleOptions, deployments

_HOST = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 10


def serve(options: ScheduleOptions, store: Store, port: int, now: bool, ready: Callable[[str], None]) -> None:
    """Until a signal, which cancels the runs under way and pauses the schedules. `ready` is given the UI's address."""
    with contextlib.ExitStack() as stack:
        processes = stack.enter_context(contextlib.closing(Processes(os.environ)))
        processes.start_watchdog()
        os.environ.update(processes.env)  # With its marker, so that no flow run outlives us either.
        if not get_current_settings().api.url:
            ui = stack.enter_context(_local_server(processes, store, port))
        elif problem := _unreachable():
            raise Outage(
                f"The Prefect server at {get_current_settings().api.url} does not answer: {problem}. "
                "Start it, or unset PREFECT_API_URL to have a local one."
            )
        else:
            ui = get_current_settings().ui_url or ""
        runner = _runner(options, now)
        ready(ui)
        for name in (signal.SIGINT, signal.SIGHUP):  # The runner takes SIGTERM itself.
            if signal.getsignal(name) is not signal.SIG_IGN:
                signal.signal(name, runner.handle_sigterm)
        asyncio.run(runner.start())


def _runner(options: ScheduleOptions, now: bool) -> Runner:
    runner = Runner(name="kaizen")
    for each in deployments(options):
        deployment = getattr(flows, each.flow).to_deployment(
            each.name,
            description=each.description,
            schedules=[Cron(each.cron, timezone="UTC", slug=each.flow, active=each.active)],
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            parameters=each.parameters,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        deployment_id = runner.add_deployment(deployment)
        if now and each.flow == "cycle":
            with get_client(sync_client=True) as client:
                client.create_flow_run_from_deployment(cast(UUID, deployment_id))
    return runner


@contextlib.contextmanager
def _local_server(processes: Processes, store: Store, port: int) -> Iterator[str]:
    """Its database and log are kept in the store."""
    _check_free(port)
    address, home = f"http://{_HOST}:{port}", store.folder / "prefect"
    with store.lock("serve"):  # Which also makes the store, and has git ignore it.
        home.mkdir(exist_ok=True)
    env = {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"{address}/api",
        # By default any web page may call it, and so read its secrets or start runs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"{address},http://localhost:{port}",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    argv = [sys.executable, "-P", "-m", "prefect", "server", "start", "--host", _HOST, "--port", str(port)]
    with (home / "server.log").open("wb") as log:
        server = processes.start([*argv, "--analytics-off"], home, env=env, stdout=log.fileno(), stderr=log.fileno())
    try:
        with temporary_settings({PREFECT_API_URL: env["PREFECT_API_URL"]}):
            _wait_for(server, home / "server.log")
            yield address
    finally:
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_STOP_SECONDS)


def _check_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as problem:
        raise KaizenError(
            f"Cannot listen on port {port}: {os.strerror(problem.errno or 0)}. Pass another --port, "
            f"or use a Prefect server that is there by setting PREFECT_API_URL=http://{_HOST}:{port}/api"
        ) from problem


def _wait_for(server: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while _unreachable():
        if server.poll() is not None or time.monotonic() > deadline:
            raise Outage(f"The Prefect server did not start. Its log is {log}.")
        time.sleep(0.5)


def _unreachable() -> Exception | None:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck()
