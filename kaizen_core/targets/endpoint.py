"""Shared by HTTP agents and MCP servers: expanding variables, choosing a port, and running `start`."""

import contextlib
import re
import socket
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from ..records.agent import PORT, Agent
from ..records.errors import KaizenError
from ..records.protocols import Workspace
from ..records.trial import Trace
from ..redact import learn
from .missing_key import cause_of_exit, with_missing_key
from .pool import StartFailure
from .process import Processes
from .reasons import timed_out, with_log
from .service import Service

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Endpoint(Service):
    """A URL, and the server behind it if the agent has a `start` command."""

    def __init__(self, agent: Agent, workspace: Workspace, processes: Processes) -> None:
        super().__init__(agent, workspace, processes)
        self.url = ""
        self._reservation: socket.socket | None = None

    @property
    def is_local(self) -> bool:
        """Whether the server is on this machine, in which case proxies must be bypassed."""
        return bool(self.agent.start) or urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")

    def start(self, timeout: float) -> None:
        assert self.agent.address
        address = self.agent.address
        if PORT.search(address):
            self._reservation = _reserve_port()
            self.port = self._reservation.getsockname()[1]
            address = PORT.sub(str(self.port), address)
        self.url = expand_variables(address, self.workspace.env)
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
        cause = cause_of_exit(log) if self.child and self.child.returncode is not None else ""
        return StartFailure(with_missing_key(Trace(fault=reason, log=log), cause, self.workspace.env))

    def stop(self) -> None:
        super().stop()
        if self._reservation:
            self._reservation.close()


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


def _reserve_port() -> socket.socket:
    """Find a free TCP port, and hold the UDP port of that number, so that no other arm's process picks it too."""
    while True:
        # Bind without listening: a process that another thread is starting briefly inherits this socket.
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            reservation = socket.socket(type=socket.SOCK_DGRAM)
            try:
                reservation.bind(probe.getsockname())
            except OSError:
                reservation.close()
            else:
                return reservation


def _is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
