"""The one place that starts git."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import git

from ..records.base import POLL_SECONDS
from ..records.errors import KaizenError
from ..redact import redact


class GitError(KaizenError):
    """Git exited with an error."""


def run_git(
    folder: Path,
    words: Sequence[str],
    *,
    config: Sequence[str] = (),
    stdin: bytes | None = None,
    env: Mapping[str, str | None] | None = None,
    timeout: float | None = None,
) -> bytes:
    """Run git and return its output. `config` holds `name=value` settings, and None in `env` unsets a variable.

    Give a `timeout` for anything that uses the network. Git then has no terminal, so ssh fails rather than asks for a
    passphrase, and it is killed with its children at the timeout or on an interrupt.
    """
    env = env or {}
    # GitPython adds to the environment of this process, and cannot take from it.
    unset = [word for name, value in env.items() if value is None and name in os.environ for word in ("-u", name)]
    argv = ["git", "--no-optional-locks", *(word for setting in config for word in ("-c", setting)), *words]
    try:
        started: Any = git.Git(folder).execute(
            ["env", *unset, *argv] if unset else argv,
            as_process=True,
            istream=subprocess.PIPE,
            env={name: value for name, value in env.items() if value is not None},
            start_new_session=timeout is not None,
        )
    except git.GitCommandNotFound as problem:
        raise KaizenError("Cannot run git. Install it, and put it on the PATH.") from problem
    process: subprocess.Popen[bytes] = started.proc
    try:
        out, err = process.communicate(stdin) if timeout is None else _communicate_within(process, timeout)
    except subprocess.TimeoutExpired:
        raise KaizenError(f"git {words[0]} did not finish in {timeout:g} s.") from None
    if process.returncode:
        said = " ".join(redact(os.fsdecode(err)).split())[-500:].rstrip(".")
        raise GitError(f"git {words[0]} failed: {said}.")
    return out


def find_git_dirs(top: Path) -> tuple[Path, Path]:
    """A working directory's own git folder, and the one that it shares with other worktrees."""
    try:
        with git.Repo(top, expand_vars=False) as found:
            return Path(found.git_dir).resolve(), Path(found.common_dir).resolve()
    except git.GitError:
        raise GitError(f"{top} is not a git repository that can be read.") from None


def _communicate_within(process: subprocess.Popen[bytes], timeout: float) -> tuple[bytes, bytes]:
    deadline = time.monotonic() + timeout
    try:
        while True:
            try:
                return process.communicate(timeout=POLL_SECONDS)
            except subprocess.TimeoutExpired:
                if time.monotonic() > deadline:
                    raise
    except BaseException:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise
