"""The Prefect server that `kaizen serve` starts when none is configured."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, get_current_settings, temporary_settings

from kaizen_core.api import Processes
from kaizen_core.records.errors import KaizenError, Outage

_HOST = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 10


@contextlib.contextmanager
def local_server(processes: Processes, home: Path, port: int) -> Iterator[str]:
    """Run it with its database, log and password in `home`. Yields where it is, in words for a person."""
    _check_free(port)
    address, password_file = f"http://{_HOST}:{port}", home / "password"
    if configured := get_current_settings().server.api.auth_string:
        password, where = configured.get_secret_value(), address
    else:
        password, where = _password(password_file), f"{address} (its password is in {password_file})"
    env = {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        # By default any web page may call it.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"{address},http://localhost:{port}",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Slots are counted in the database. A lease that was kept in memory would be lost, and never free its slot.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    }
    argv = [sys.executable, "-P", "-m", "prefect", "server", "start", "--host", _HOST, "--port", str(port)]
    with (home / "server.log").open("wb") as log:
        server = processes.start([*argv, "--analytics-off"], home, env=env, stdout=log.fileno(), stderr=log.fileno())
    try:
        with temporary_settings({PREFECT_API_URL: env["PREFECT_API_URL"], PREFECT_API_AUTH_STRING: password}):
            _wait_for(server, home / "server.log")
            yield where
    finally:
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_STOP_SECONDS)


def unreachable() -> Exception | None:
    """Why the configured server does not answer, if it does not."""
    with get_client(sync_client=True) as client:
        return client.api_healthcheck()


def _password(file: Path) -> str:
    """Prefect's `user:password`. It is made once, so that browsers and scripts can keep it."""
    file.touch(0o600)
    if not file.read_text().strip():
        file.write_text(f"kaizen:{secrets.token_urlsafe(24)}\n")
    return file.read_text().strip()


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
    while unreachable():
        if server.poll() is not None or time.monotonic() > deadline:
            raise Outage(f"The Prefect server did not start. Its log is {log}.")
        time.sleep(0.5)
