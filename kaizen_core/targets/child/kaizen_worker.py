"""A worker process: imports a Python agent once, then answers trials, or forks copies of itself that do.

Requests and replies are lines of JSON on a socket of their own, so standard output is only a log.
"""

from __future__ import annotations

import array
import faulthandler
import fcntl
import json
import os
import socket
import sys
import termios
import time

import kaizen_capture
from kaizen_agent import LoadedAgent, describe_exception, missing_dependency
from kaizen_forking import ImportWatch, reseed
from kaizen_provider_errors import provider_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BATCH_SECONDS = 0.05


class WorkerServer:
    def __init__(self, fd: int) -> None:
        self.attach(fd)
        # A process that the agent forks must not hold the channel open, or a crash would go unseen.
        os.register_at_fork(after_in_child=lambda: self.channel.close())

    def attach(self, fd: int) -> None:
        self.channel = socket.socket(fileno=fd)
        self.channel.set_inheritable(False)

    def serve(self, spec: dict[str, Any], top: str) -> None:
        kaizen_capture.install()
        if "KAIZEN_LAYERS" in os.environ:
            import kaizen_linux

            kaizen_linux.stop_passing_on_capabilities()
        if "KAIZEN_GRADERS" in os.environ and "module" not in spec:
            import kaizen_graders

            kaizen_graders.install(top, os.environ["KAIZEN_GRADERS"])
        self.watch = watch = ImportWatch(top)
        try:
            agent = LoadedAgent(spec)
        except BaseException as problem:  # noqa: BLE001 - code that does not import fails its cases.
            error = provider_error(problem) or missing_dependency(problem, spec.get("module", ""))
            return self.send({"error": error} if error else {"fault": describe_exception(problem)})
        self.flush()  # Otherwise each fork would print the buffered text again.
        self.initial_state = _process_state()
        self.send(watch.finish())
        while True:
            request, fds = self.receive()
            if fds:
                self.fork(request["traffic"], *fds)
            elif "wait" in request:
                self.send({"code": os.waitstatus_to_exitcode(os.waitpid(request["wait"], 0)[1])})
            elif "function" in request:
                self.send(agent.check(request["function"], request["values"]))
            else:
                self.answer(agent, request["calls"])

    def answer(self, agent: LoadedAgent, calls: list[dict[str, Any]]) -> None:
        """Run a batch of calls, and reply to each.

        The batch ends early once `BATCH_SECONDS` have passed, a call changes the process's state, or a call prints
        something that could be attributed to the next one.
        """
        deadline = time.monotonic() + BATCH_SECONDS
        for call in calls:
            reply = agent.answer(call)
            self.flush()
            reply["dirty"] = _process_state() != self.initial_state
            is_last = call is calls[-1]
            reply["more"] = not (is_last or reply["dirty"] or time.monotonic() >= deadline or self.has_unread_output())
            self.send(reply)
            if not reply["more"]:
                break

    def has_unread_output(self) -> bool:
        """Whether the log pipe may hold unread output. Only Linux reports that to the writing end."""
        try:
            return sys.platform != "linux" or any(fcntl.ioctl(1, termios.FIONREAD, bytes(4)))
        except OSError:  # The agent has closed or replaced it.
            return True

    def fork(self, traffic: str, channel: int, log: int, layer: int | None = None) -> None:
        pid = os.fork()
        # Both sides make the group, so that it exists before either goes on.
        os.setpgid(pid, pid)
        if pid:
            os.close(channel)
            self.send({"pid": pid})
        else:
            self.attach(channel)
            os.dup2(log, 1)
            os.dup2(log, 2)
            if layer is not None:
                sys.modules["kaizen_linux"].join_mount_namespace(layer, os.getcwd())
            self.watch.make_folders_again()
            reseed()
            kaizen_capture.send_to(traffic)
            self.initial_state = _process_state()
        os.close(log)
        if layer is not None:
            os.close(layer)

    def receive(self) -> tuple[dict[str, Any], array.array[int]]:
        data, fds = bytearray(), array.array("i")
        while not data.endswith(b"\n"):
            chunk, extras, _, _ = self.channel.recvmsg(1 << 16, socket.CMSG_SPACE(3 * fds.itemsize))
            if not chunk:
                os._exit(0)
            data += chunk
            for _, _, extra in extras:
                fds.frombytes(extra)
        return json.loads(data), fds

    def flush(self) -> None:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (ValueError, OSError, AttributeError):  # The agent may have closed or replaced them.
            pass

    def send(self, reply: dict[str, Any]) -> None:
        self.channel.sendall(json.dumps(reply).encode() + b"\n")


def _process_state() -> object:
    """Snapshot the process-wide state that one trial could change for the next."""
    try:
        environment = os.environ._data.copy()  # type: ignore[attr-defined]  # Many times faster than `dict(os.environ)`.
        return os.getcwd(), environment, sys.stdout, sys.stderr, sys.stdout.closed, sys.stderr.closed
    except (OSError, AttributeError):
        return object()


if __name__ == "__main__":
    fd, spec, top = sys.argv[1:]
    del sys.argv[1:]  # An agent may parse its arguments when imported.
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    WorkerServer(int(fd)).serve(json.loads(spec), top)
    os._exit(0)
