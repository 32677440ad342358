"""Waits for standard input to close, then kills every process whose environment carries the given marker."""

import contextlib
import sys

import psutil


def kill_marked(name: str, marker: str) -> bool:
    found = False
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.environ().get(name, "").startswith(marker):
                process.kill()
                found = True
    return found


if __name__ == "__main__":
    sys.stdin.buffer.read()
    # A process may start another while we look.
    for _ in range(50):
        if not kill_marked(sys.argv[1], sys.argv[2]):
            break
