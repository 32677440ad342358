"""Child processes that are killed on timeout and never outlive Kaizen."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..records.base import Record

CHILD_DIR = Path(__file__).parent / "child"
MAX_OUTPUT = 32 * 1024 * 1024
MAX_LOG = 64 * 1024
TRUNCATION_NOTICE = "[earlier output cut] "
OWNER_VARIABLE = "KAIZEN_OWNER"


class ProcessResult(Record, frozen=True):
    code: int | None
    """None if it timed out."""
    stdout: str
    stderr: str
    seconds: float
    overflowed: bool = False
    """Standard output exceeded `MAX_OUTPUT`, and only its end was kept."""


class Processes:
    """Starts processes, each in a group of its own, and kills them all on `close`.

    A watchdog kills whatever carries this object's marker in its environment as soon as our end of its pipe closes.
    That covers children that left their group, and our own death by `kill -9`.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = {**env, OWNER_VARIABLE: f"{env.get(OWNER_VARIABLE, '')}:{os.urandom(8).hex()}"}
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._closed = False

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        *,
        env: Mapping[str, str] | None = None,
        stdin: int = subprocess.DEVNULL,
        stdout: int = subprocess.PIPE,
        stderr: int = subprocess.PIPE,
        pass_fds: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        """Start a process, with `env` added to the environment. Raises OSError if it cannot be started."""
        with self._lock:
            if self._closed:
                raise OSError("the run was stopped")
            self.start_watchdog()
            child = subprocess.Popen(
                [self._in_tree(word) for word in argv],
                cwd=cwd,
                env={**self.env, "PWD": str(cwd), **(env or {})},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=pass_fds,
                start_new_session=True,
            )
            self._running.add(child)
            return child

    def start_watchdog(self) -> None:
        """Start the watchdog. Call this before a library starts a process with `self.env`."""
        self._watchdog = self._watchdog or subprocess.Popen(
            [sys.executable, "-P", str(CHILD_DIR / "kaizen_watchdog.py"), OWNER_VARIABLE, self.env[OWNER_VARIABLE]],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def stop(self, child: subprocess.Popen[bytes]) -> int:
        kill_group(child.pid)
        child.wait()
        self._running.discard(child)
        for pipe in (child.stdin, child.stdout, child.stderr):
            if pipe:
                pipe.close()
        return child.returncode

    def run(
        self,
        argv: Sequence[str],
        cwd: Path,
        timeout: float,
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
    ) -> ProcessResult:
        """Run until exit or timeout, then kill the process group. Raises OSError if the program cannot be started."""
        started = time.monotonic()
        child = self.start(argv, cwd, env=env, stdin=subprocess.PIPE)
        try:
            out, err = _communicate(child, stdin, started + timeout)
            code = child.poll()
        finally:
            self.stop(child)
        return ProcessResult(code, out.text(), err.text(), time.monotonic() - started, out.truncated)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            watchdog, self._watchdog = self._watchdog, None
        for child in list(self._running):
            kill_group(child.pid)
            child.wait()
        if watchdog:
            watchdog.communicate()

    def _in_tree(self, word: str) -> str:
        """In a private copy, a command that names a file of the checkout by its full path must get the copy's."""
        checkout = self.env.get("KAIZEN_CHECKOUT")
        if not checkout or word.startswith(str(CHILD_DIR)):
            return word
        return moved_paths(word, checkout, self.env["KAIZEN_TREE"])


class Tail:
    """Keeps the last `limit` bytes of a stream, so that memory stays bounded."""

    def __init__(self, limit: int = MAX_LOG) -> None:
        self.limit = limit
        self.data = bytearray()
        self.truncated = False

    def read(self, fd: int) -> bool:
        """Read one chunk from `fd`. Return False at end of file."""
        chunk = os.read(fd, 1 << 16)
        self.data += chunk
        if len(self.data) > self.limit:
            del self.data[: -self.limit]
            self.truncated = True
        return bool(chunk)

    def text(self) -> str:
        text = self.data.decode("utf-8", "backslashreplace")
        if not self.truncated:
            return text
        # Drop the first word: it may be the end of a secret, which redaction would no longer recognise.
        words = text.split(None, 1)
        return TRUNCATION_NOTICE + (words[1] if len(words) == 2 else text[200:])


def moved_paths(text: str, checkout: str, copy: str) -> str:
    """The text, with each full path into the checkout leading to the same place in a private copy of it."""
    if checkout not in text:
        return text
    return re.sub(rf"(?:(?<![\w./-])|(?<=://)|(?<=:///)){re.escape(checkout)}(?![\w.-])", lambda _: copy, text)


def kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"


def _communicate(child: subprocess.Popen[bytes], data: bytes, deadline: float) -> tuple[Tail, Tail]:
    """Send `data`, and return stdout and stderr.

    Unlike `Popen.communicate`, this bounds memory and does not wait for grandchildren that hold the pipes open.
    """
    assert child.stdin and child.stdout and child.stderr
    out, err = Tail(MAX_OUTPUT), Tail()
    tails = {child.stdout.fileno(): out, child.stderr.fileno(): err}
    unsent = memoryview(data)
    os.set_blocking(child.stdin.fileno(), False)
    poller = select.poll()
    poller.register(child.stdin, select.POLLOUT)
    for fd in tails:
        poller.register(fd, select.POLLIN)
    while tails and (remaining := deadline - time.monotonic()) > 0:
        exited = child.poll() is not None
        if exited:
            kill_group(child.pid)
        ready = poller.poll(0 if exited else min(remaining, 0.05) * 1000)
        if exited and not ready:
            break
        for fd, _ in ready:
            if fd not in tails:
                try:
                    unsent = unsent[os.write(fd, unsent[: 1 << 16]) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                if not unsent:
                    poller.unregister(fd)
                    child.stdin.close()
            elif not tails[fd].read(fd):
                poller.unregister(fd)
                del tails[fd]
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(max(0, deadline - time.monotonic()))
    return out, err
