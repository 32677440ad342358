"""Runs a program in a mount namespace where some files and folders are empty. All else is as it really is."""

import functools
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def command(argv: Sequence[str], paths: Sequence[Path]) -> list[str]:
    """The command that runs `argv` without these paths. It needs `is_possible`."""
    return [sys.executable, "-P", "-m", __name__, json.dumps(list(map(str, paths))), *argv]


@functools.cache
def is_possible() -> bool:
    """It takes Linux with user namespaces, which most containers forbid."""
    probe = command(["true"], [Path(__file__).parent])
    return sys.platform == "linux" and subprocess.run(probe, capture_output=True, check=False).returncode == 0


def _main(paths: list[str], argv: list[str]) -> None:
    from ..targets.child import kaizen_linux as linux
    from .overlay import cover, enter_user_namespace

    enter_user_namespace()
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    for path in paths:
        cover(Path(path))
    enter_user_namespace()  # In a second one, the kernel forbids undoing those mounts.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    try:
        os.execvp(argv[0], argv)
    except OSError as problem:
        sys.exit(f"Cannot start {argv[0]}: {problem.strerror}.")


if __name__ == "__main__":
    _main(json.loads(sys.argv[1]), sys.argv[2:])
