"""An arm at the checkout's own path, copy-on-write, in this process's own mount namespace.

`enter` makes every file read-only, and mounts an overlay on each folder where programs write. It then enters a second
user namespace, in which the kernel forbids undoing those mounts. `Layers` stacks a throwaway overlay on each of them,
for one thread and the processes that it starts.
"""

import contextlib
import os
import re
import stat
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..repo.scratch import remove
from ..targets.child import kaizen_linux as linux
from .files import Changes, is_log, walk

# Programs do not keep their data here, and sockets in /run cannot be reached through an overlay.
_SYSTEM = re.compile(r"bin|boot|dev|etc|lib\w*|lost\+found|nix|proc|run|sbin|snap|sys|usr|var")
_ALSO_WRITTEN = ("/var/tmp", "/var/log", "/dev/shm")
_MAX_ROOTS = 64


class Mounts(NamedTuple):
    top: Path
    """The checkout."""
    scratch: Path
    """A folder for the overlays' own files."""
    pinned: Path
    """The checkout's tracked files as they were when the command began."""
    changes: Changes
    shared: Sequence[Path]
    """Left as they really are, and writable."""
    hidden: dict[Path, bytes | None]
    """Files and folders to replace with this content, or to leave out."""


def enter(mounts: Mounts) -> "Layers":
    """Put this process in the arm. It must have one thread. Raises OSError where Linux does not allow it."""
    roots = _roots(mounts.top)
    enter_user_namespace()
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    for path in (mounts.scratch, *mounts.shared):
        _bind(path, path)
    linux.set_read_only("/", True, recursive=True)
    for path in (Path("/proc"), mounts.scratch, *mounts.shared):
        linux.set_read_only(str(path), False)

    # Each overlay is also mounted in the scratch folder, since one with others mounted inside it cannot be stacked on.
    views: dict[Path, Path] = {}
    for number, root in enumerate(roots):
        folder = mounts.scratch / f"arm-{number}"
        try:
            _mount_overlay([mounts.pinned, root] if root == mounts.top else [root], folder, folder / "view")
            if root == mounts.top:
                mounts.changes.apply(folder / "view")
            _hide(mounts.hidden, root, folder / "view")
        except OSError:
            if root == mounts.top:
                raise
            continue  # It stays read-only.
        views[root] = folder / "view"
    for number, path in enumerate(mounts.shared):
        views[path] = mounts.scratch / f"shared-{number}"
        if path.is_dir():
            views[path].mkdir()
        else:
            views[path].touch()
        _bind(path, views[path])

    with _opened(mounts.scratch) as scratch:
        for path in sorted(views):
            _bind(scratch / views[path].relative_to(mounts.scratch), path)
        _bind(scratch, mounts.scratch)
    for path in mounts.hidden:
        if not any(path.is_relative_to(root) for root in views):
            cover(path)
    enter_user_namespace()
    os.chdir(mounts.top)
    layers = Layers(mounts, {path: view.relative_to(mounts.scratch) for path, view in views.items()})
    with layers.fresh():  # The kernel limits how deep overlays stack, and this finds out now.
        return layers


class Layer(NamedTuple):
    namespace: int
    folder: Path


class Layers:
    """Throwaway layers over the arm. One that was not written in is used again, which costs no mounts."""

    def __init__(self, mounts: Mounts, views: dict[Path, Path]) -> None:
        self._mounts, self._views = mounts, dict(sorted(views.items()))
        self._arm = linux.open_mount_namespace()
        self._scratch = Path(f"/proc/self/fd/{os.open(mounts.scratch, os.O_PATH)}")
        self._clean: list[Layer] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def fresh(self) -> Iterator[Layer]:
        """Within the block, this thread and whatever it starts see the arm as it was made."""
        before, folder = linux.open_mount_namespace(), os.getcwd()  # noqa: PTH109
        try:
            with self._lock:
                layer = self._clean.pop() if self._clean else None
            layer = layer or self._new()
            linux.join_mount_namespace(layer.namespace, folder)
            try:
                yield layer
            finally:
                self._release(layer)
        finally:
            linux.join_mount_namespace(before, folder)
            os.close(before)

    def left_files(self, layer: Layer) -> bool:
        """Whether anything but logs and empty folders has been written in the layer."""
        return not all(is_log(name) for upper in self._uppers(layer) for name in walk(upper))

    def _uppers(self, layer: Layer) -> list[Path]:
        return [self._scratch / layer.folder / name / "upper" for name in os.listdir(self._scratch / layer.folder)]  # noqa: PTH208

    def _new(self) -> Layer:
        linux.join_mount_namespace(self._arm, "/")
        linux.unshare(linux.CLONE_NEWNS)
        with _opened(self._mounts.scratch) as scratch:
            folder = Path(tempfile.mkdtemp(prefix="layer-", dir=scratch)).name
            for path, view in self._views.items():
                if path in self._mounts.shared:
                    _bind(scratch / view, path)
                else:
                    _mount_overlay([scratch / view], scratch / folder / view.parent, path)
        return Layer(linux.open_mount_namespace(), Path(folder))

    def _release(self, layer: Layer) -> None:
        if any(map(os.listdir, self._uppers(layer))):
            os.close(layer.namespace)
            remove(self._scratch / layer.folder)
        else:
            with self._lock:
                self._clean.append(layer)


def _roots(top: Path) -> list[Path]:
    """The folders to overlay. One with a mount inside it cannot be, so the folders that it holds are instead."""
    escaped = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    unescaped = (re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), name) for name in escaped)
    above_a_mount = {parent for name in unescaped for parent in Path(os.fsdecode(name)).parents}
    outermost = (path for path in Path("/").iterdir() if not _SYSTEM.fullmatch(path.name))
    waiting = [Path.home(), Path(tempfile.gettempdir()), *map(Path, _ALSO_WRITTEN), *outermost]
    roots = [top]
    for candidate in waiting:
        with contextlib.suppress(OSError):
            folder = candidate.resolve()
            if len(roots) == _MAX_ROOTS or folder in roots or folder.is_relative_to(top) or not folder.is_dir():
                continue
            if folder not in above_a_mount:
                roots.append(folder)
            elif folder != Path("/"):
                waiting += sorted(path for path in folder.iterdir() if not path.is_symlink())
    return roots


def _mount_overlay(lower: list[Path], folder: Path, target: Path) -> None:
    """What is written at `target` goes into `folder`."""
    for path in (folder / "upper", folder / "work", target):
        path.mkdir(parents=True, exist_ok=True)
    (folder / "upper").chmod(stat.S_IMODE(lower[-1].stat().st_mode) | stat.S_IRWXU)
    with contextlib.ExitStack() as stack:  # By descriptor, since the options cannot hold every path.
        upper, work, *below = (stack.enter_context(_opened(p)) for p in (folder / "upper", folder / "work", *lower))
        options = f"lowerdir={':'.join(map(str, below))},upperdir={upper},workdir={work},userxattr,volatile"
        linux.mount("overlay", str(target), "overlay", options=options)


def _hide(hidden: dict[Path, bytes | None], root: Path, view: Path) -> None:
    for path, content in hidden.items():
        if path.is_relative_to(root) and os.path.lexists(file := view / path.relative_to(root)):
            remove(file)
            if content is not None:
                file.write_bytes(content)


def cover(path: Path) -> None:
    """Hide something that no overlay holds."""
    if path.is_dir():
        linux.mount("tmpfs", str(path), "tmpfs")
    elif path.exists():
        _bind(Path(os.devnull), path)


def _bind(source: Path, target: Path) -> None:
    linux.mount(str(source), str(target), flags=linux.MS_BIND | linux.MS_REC)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Path]:
    """A path that still leads to this folder once something is mounted over it."""
    fd = os.open(path, os.O_PATH)
    try:
        yield Path(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)


def enter_user_namespace() -> None:
    """Enter new user and mount namespaces, as the same user."""
    maps = {
        "setgroups": "deny",
        "uid_map": f"{os.geteuid()} {os.geteuid()} 1",
        "gid_map": f"{os.getegid()} {os.getegid()} 1",
    }
    if os.geteuid() == 0:  # Root keeps its rights over every user's files.
        ranges = {name: Path("/proc/self", name).read_text().splitlines() for name in ("uid_map", "gid_map")}
        maps = {
            name: "".join(f"{first} {first} {count}\n" for first, _, count in map(str.split, lines))
            for name, lines in ranges.items()
        }
    # Only a process that stays outside may map more than one user.
    pid, (waits, signals) = os.getpid(), os.pipe()
    if not (helper := os.fork()):
        try:
            os.close(signals)
            os.read(waits, 1)
            for name, text in maps.items():
                Path(f"/proc/{pid}/{name}").write_text(text)
            os._exit(0)
        finally:
            os._exit(1)
    try:
        linux.unshare(linux.CLONE_NEWUSER | linux.CLONE_NEWNS)
    finally:
        os.close(waits)
        os.close(signals)
        _, failed = os.waitpid(helper, 0)
    if failed:
        raise PermissionError("users cannot be mapped in a new user namespace")
