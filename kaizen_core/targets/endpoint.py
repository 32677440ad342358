"""Shared by HTTP agents and MCP servers: expanding variables, choosing a port, and running `start`."""

import contextlib
import re
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

from ..records.agent import PORT, Agent
from ..records.errors import KaizenError
from ..records.protocols import Workspace
from ..records.trial import Trace
from ..redact import learn
from .pool import StartFailure
from .process import Processes
from .reasons import timed_out, with_log
from .service import Service

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

# Module-level, because both arms of the gate share the machine's ports.
_reserved_ports: set[int] = set()
_fixed_port_locks: dict[str, threading.Lock] = {}
_reservation_lock = threading.Lock()


class Endpoint(Service):
    """A URL, and the server behind it if the agent has a `start` command."""

    def __init__(self, agent: Agent, workspace: Workspace, processes: Processes) -> None:
        super().__init__(agent, workspace, processes)
        self.url = ""
        self._port: int | None = None

    @property
    def is_local(self) -> bool:
        """Whether the server is on this machine, in which case proxies must be bypassed."""
        return bool(self.agent.start) or urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")

    def start(self, timeout: float) -> None:
        assert self.agent.address
        if PORT.search(self.agent.address):
            self._port = _reserve_port()
        self.url = expand_variables(PORT.sub(str(self._port), self.agent.address), self.workspace.env)
        host, port = _host_and_port(self.url)
        if not self.agent.start:
            return
        if _is_listening(host, port):
            reason = f"Port {port} is in use, so another program would answer. Stop it, or use {{port}} in `url`."
            raise StartFailure(Trace(error=reason))
        deadline = time.monotonic() + timeout
        self.launch([PORT.sub(str(port), arg) for arg in self.agent.start], self.workspace.root, {"PORT": str(port)})
        while not _is_listening(host, port):
            if not self.usable or time.monotonic() > deadline:
                how, log = self.kill(timed_out(timeout))
                raise self.start_failure(with_log(f"The server {how} before it listened on its port.", log), log)
            time.sleep(0.02)

    def start_failure(self, reason: str, log: str) -> StartFailure:
        return StartFailure(Trace(fault=reason, log=log))

    def stop(self) -> None:
        super().stop()
        _reserved_ports.discard(self._port or 0)


def has_fixed_port(agent: Agent) -> bool:
    return bool(agent.start and not PORT.search(agent.address or ""))


def port_lock(agent: Agent) -> AbstractContextManager[object]:
    """Return the lock to hold during a trial. Only one server can listen on a fixed port, so its trials are serial."""
    if not has_fixed_port(agent):
        return contextlib.nullcontext()
    port = urlsplit(agent.address or "").netloc.rpartition(":")[2]
    return _fixed_port_locks.setdefault(port, threading.Lock())


def expand_variables(text: str, env: Mapping[str, str]) -> str:
    """Replace each `${NAME}` with its value from the environment. Values are not expanded again."""
    for name in _VARIABLE.findall(text):
        if name not in env:
            raise KaizenError(f"The agent needs the variable {name}, which is not set. Export it, or put it in .env.")
    return _VARIABLE.sub(lambda match: env[match[1]], text)


def expand_headers(headers: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    expanded = {name: expand_variables(value, env).strip() for name, value in headers.items()}
    for name, value in expanded.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise KaizenError(
                f"The header {name!r} cannot be sent: its name and value must be plain ASCII on one line."
            )
        # The header's name decides whether the value is a secret to redact, whatever the variable is called.
        label = "TOKEN" if name.lower() in ("authorization", "cookie") else name.replace("-", "_")
        for variable in _VARIABLE.findall(headers[name]):
            learn({label: env[variable]})
    return expanded


def _host_and_port(url: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in ("http", "https") and url.isprintable():
            return parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    raise KaizenError("The agent's `url` is not a valid address. Write it like http://127.0.0.1:8000/chat.")


def _reserve_port() -> int:
    with _reservation_lock:
        while True:
            # Bind without listening: a process that another thread is starting briefly inherits this socket.
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                port: int = probe.getsockname()[1]
            if port not in _reserved_ports:
                _reserved_ports.add(port)
                return port


def _is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
