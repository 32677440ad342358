"""What it takes to start one worker or server, and so how many of them this machine can afford."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

SLOW_START_SECONDS = 0.25
"""A quicker start is not measured."""
_MEMORY_SHARE = 1 / 8
"""Of the free memory, for the spares of one arm."""
_WEB_PORTS = (80, 443)
_GPU = re.compile(r"/dev/(nvidia|dri/|kfd|dxg)")
_LOCK = re.compile(r"^lock:.* WRITE ", re.MULTILINE)
_CGROUP = Path("/sys/fs/cgroup")


class Footprint(NamedTuple):
    """Of a process and its children, at the moment when it became ready."""

    seconds: float
    """Less its wait for a core, or on a busy machine work would pass for sleep."""
    cpu_seconds: float
    memory: int
    is_scarce: bool
    """It `holds_what_others_need`, or has paid a model. It gets no spares."""

    @property
    def starts_at_once(self) -> int:
        """How many starts it takes to keep the cores busy."""
        return max(1, round(cores() * max(1, self.seconds / max(self.cpu_seconds, 0.01))))

    @property
    def fit_in_memory(self) -> int:
        return int(_free_memory() * _MEMORY_SHARE / max(self.memory, 1))


def measure(pid: int, seconds: float, *, called_a_model: bool, own_port: int | None = None) -> Footprint | None:
    """None if the start was quick, or the process cannot be examined. `own_port` is one that Kaizen gave it."""
    if seconds < SLOW_START_SECONDS:
        return None
    import psutil

    try:
        tree = [top := psutil.Process(pid), *top.children(recursive=True)]
        return Footprint(
            max(0, seconds - max(_waited_for_a_core(process.pid) for process in tree)),
            sum(sum(process.cpu_times()[:4]) for process in tree),
            sum(process.memory_info().rss for process in tree),
            called_a_model or holds_what_others_need(pid, own_port),
        )
    except (psutil.Error, OSError):
        return None


def holds_what_others_need(pid: int, own_port: int | None = None) -> bool:
    """Whether it or a child holds a port, a lock, a GPU or a connection such as a database's. True if in doubt."""
    import psutil

    try:
        tree = [top := psutil.Process(pid), *top.children(recursive=True)]
        holds_a_socket = any(
            each.laddr and each.laddr.port != own_port and not (each.raddr and each.raddr.port in _WEB_PORTS)
            for process in tree
            for each in process.net_connections()
        )
        return holds_a_socket or any(_holds_a_gpu(each.pid) or _holds_a_lock(each.pid) for each in tree)
    except (psutil.Error, OSError):
        return True


def cores() -> float:
    """A container sees all of its host's cores, whatever its quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        return min(count, quota / period)
    return count


def _free_memory() -> int:
    import psutil

    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        limit, used = (int((_CGROUP / name).read_text()) for name in ("memory.max", "memory.current"))
        return min(free, limit - used)
    return free


def _waited_for_a_core(pid: int) -> float:
    """Only Linux says."""
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    return 0


def _holds_a_lock(pid: int) -> bool:
    """An exclusive one, on a file."""
    return any(_LOCK.search(file.read_text()) for file in Path(f"/proc/{pid}/fdinfo").glob("*"))


def _holds_a_gpu(pid: int) -> bool:
    return any(_GPU.match(os.path.realpath(fd)) for fd in Path(f"/proc/{pid}/fd").glob("*"))
