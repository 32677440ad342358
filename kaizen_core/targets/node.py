"""TypeScript and JavaScript agents, in Node processes that run `child/kaizen_node.mjs`."""

import shutil
import socket
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ..records.agent import Agent
from ..records.base import replace
from ..records.protocols import Workspace
from ..records.suite import Case
from ..records.trial import Trace
from .capture.observe import observe
from .child.kaizen_provider_errors import MISSING_KEY_MESSAGE, PROVIDER_EXCEPTIONS, PROVIDER_FAILED, PROVIDER_STATUSES
from .conversation import Arguments, run_conversation
from .missing_key import last_exception, with_missing_key
from .pool import StartFailure
from .process import CHILD_DIR, MAX_OUTPUT, Processes
from .reasons import timed_out, with_log
from .service import MIN_START_SECONDS, Service, run_on_service, service_pool


class NodeAgent:
    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._stateful = bool(agent.class_)
        self._processes = Processes(workspace.env)
        self._workers = service_pool(NodeWorker, agent, workspace, self._processes, shared=False)

    def run(self, case: Case, timeout: float) -> Trace:
        def trial(worker: NodeWorker) -> Trace:
            worker.trials += 1
            return run_conversation(case, timeout, partial(worker.ask, case.variables), stateful=self._stateful)

        return run_on_service(self._workers, timeout, trial)

    def starter(self, timeout: float) -> Callable[[], Service]:
        return self._workers.starter(max(timeout, MIN_START_SECONDS))

    def close(self) -> None:
        self._processes.close()
        self._workers.close()


class NodeWorker(Service):
    """One Node process. It exchanges JSON lines on a socket, so whatever the agent prints goes only to the log."""

    def __init__(self, agent: Agent, workspace: Workspace, processes: Processes) -> None:
        super().__init__(agent, workspace, processes)
        self.trials = 0
        self._socket, self._child_socket = socket.socketpair()

    def start(self, timeout: float) -> None:
        root, fd = self.workspace.root, self._child_socket.fileno()
        with self._child_socket:
            self.launch(
                ["node", "--enable-source-maps", str(CHILD_DIR / "kaizen_node.mjs"), str(fd)], root, {}, fds=[fd]
            )
        installed = (shutil.which(name, path=self.workspace.env.get("PATH")) for name in ("tsx", "ts-node"))
        request = {
            "file": str(root / (self.agent.module or "")),
            "class": self.agent.class_,
            "method": self.agent.method,
            "programs": [str(Path(program).resolve()) for program in installed if program],
            "providerErrors": {
                "statuses": sorted(PROVIDER_STATUSES),
                "exceptions": PROVIDER_EXCEPTIONS,
                "missingKey": MISSING_KEY_MESSAGE,
                "prefix": PROVIDER_FAILED,
            },
        }
        loaded = self._exchange(request, timeout)
        if loaded.fault or loaded.error:
            raise StartFailure(loaded)

    def ask(self, variables: list[str], arguments: Arguments, timeout: float) -> Trace:
        """Call the agent once. JavaScript has no named arguments, so a map is passed as one object."""
        positional = arguments if isinstance(arguments, list) else [arguments]
        request = {"trial": self.trials, "args": positional, "variables": variables}
        return observe(self._exchange(request, timeout), self.traffic.take(), arguments, self.workspace.models.prices)

    def stop(self) -> None:
        super().stop()
        self._socket.close()

    def _exchange(self, request: dict[str, Any], timeout: float) -> Trace:
        started = time.monotonic()
        try:
            line = self._round_trip(msgspec.json.encode(request) + b"\n", started + timeout)
            answer = msgspec.json.decode(line, type=Trace)
            answer = with_missing_key(answer, last_exception(answer.log), self.workspace.env)
            return replace(answer, seconds=time.monotonic() - started, log=self.take_log() + answer.log)
        except TimeoutError:
            how, log = self.kill(timed_out(timeout))
        except ConnectionError:
            how, log = self.kill("closed its channel", grace=1)
        except (OverflowError, msgspec.DecodeError, RecursionError) as problem:
            how, log = self.kill(f"gave an answer that cannot be read: {problem}")
        return Trace(fault=with_log(f"The agent {how}.", log), log=log, seconds=time.monotonic() - started)

    def _round_trip(self, request: bytes, deadline: float) -> bytearray:
        self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
        self._socket.sendall(request)
        line = bytearray()
        while not line.endswith(b"\n"):
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (chunk := self._socket.recv(1 << 16)):
                raise ConnectionError
            line += chunk
            if len(line) > MAX_OUTPUT:
                raise OverflowError(f"it is longer than {MAX_OUTPUT >> 20} MiB")
        return line
