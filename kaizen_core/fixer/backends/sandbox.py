"""A shell for the built-in fixer, inside bubblewrap: no network, no environment, and a read-only worktree."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ...policy.policy import Policy
from ...targets.process import Processes, ProcessResult, describe_exit

# Not all of /usr: containers often keep the project, with its .env, in /usr/src.
_SYSTEM_FOLDERS = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share"),
    *("/usr/local/bin", "/usr/local/lib", "/etc/alternatives"),
)
_OPTIONS = "--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp"
_MOUNT_POINT = "/repo"


@functools.cache
def works() -> bool:
    """Whether bubblewrap can run. In most containers it cannot create its namespaces, even if it is installed."""
    return shutil.which("bwrap") is not None and _bwrap([], "true", 10).code == 0


def run(command: str, top: Path, policy: Policy, timeout: float) -> str:
    """Run a shell command with secrets masked, and return its output and exit status.

    The worktree is read-only, so that every edit goes through the tools that check its tier and ask for approval.
    """
    mounts = ["--ro-bind", str(top), _MOUNT_POINT, "--chdir", _MOUNT_POINT]
    for name, secret in walk(top, top, policy):
        if secret and not (top / name).is_symlink():
            mask = ["--tmpfs"] if (top / name).is_dir() else ["--ro-bind", os.devnull]
            mounts += [*mask, f"{_MOUNT_POINT}/{name}"]
    finished = _bwrap(mounts, command, timeout)
    ending = "timed out" if finished.code is None else describe_exit(finished.code)
    return f"{finished.stdout}{finished.stderr}\n[The command {ending}.]"


def walk(start: Path, top: Path, policy: Policy) -> Iterator[tuple[str, bool]]:
    """Each file's path from the top, and whether it is secret. A secret folder counts as one file."""
    for path in sorted(start.iterdir()):
        name = path.relative_to(top).as_posix()
        secret = policy.is_secret(name)
        if path.is_dir() and not path.is_symlink() and not secret:
            yield from walk(path, top, policy)
        else:
            yield name, secret


def _bwrap(mounts: list[str], command: str, timeout: float) -> ProcessResult:
    system = [word for path in _SYSTEM_FOLDERS for word in ("--ro-bind-try", path, path)]
    argv = [shutil.which("bwrap") or "bwrap", *_OPTIONS.split(), *system, *mounts, "/bin/sh", "-c", command]
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}
    with contextlib.closing(Processes(env)) as processes:
        return processes.run(argv, Path("/"), timeout)
