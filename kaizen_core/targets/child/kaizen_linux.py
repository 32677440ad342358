"""The Linux system calls for namespaces, mounts and capabilities. Python's `os` lacks most of them."""

from __future__ import annotations

import ctypes
import os

CLONE_FS, CLONE_NEWNS, CLONE_NEWUSER = 0x200, 0x20000, 0x10000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000

_SYS_MOUNT_SETATTR = 442  # The same on every architecture.
_AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = -100, 0x8000, 1
_PR_CAP_AMBIENT, _AMBIENT_RAISE, _AMBIENT_CLEAR_ALL = 47, 2, 4
_CAPABILITY_VERSION_3 = 0x20080522
_CAPABILITIES_FOR_SETNS = (18, 21)  # CAP_SYS_CHROOT and CAP_SYS_ADMIN

_libc = ctypes.CDLL(None, use_errno=True)


def unshare(flags: int) -> None:
    _check("unshare", _libc.unshare(flags))


def open_mount_namespace() -> int:
    """A descriptor of this thread's view of the files. Each thread can have its own."""
    return os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)


def join_mount_namespace(namespace: int, folder: str) -> None:
    """Give this thread, and whatever it starts, that view of the files, with `folder` as its working directory."""
    unshare(CLONE_FS)
    _check("setns", _libc.setns(namespace, CLONE_NEWNS))
    os.chdir(folder)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = (os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), os.fsencode(options))
    _check(f"mount {kind or source} on {target}", _libc.mount(*arguments))


def set_read_only(path: str, read_only: bool, *, recursive: bool = False) -> None:
    change = (_MOUNT_ATTR_RDONLY, 0) if read_only else (0, _MOUNT_ATTR_RDONLY)
    attributes = (ctypes.c_uint64 * 4)(*change, 0, 0)
    flags = _AT_RECURSIVE if recursive else 0
    size = ctypes.c_size_t(ctypes.sizeof(attributes))
    _check("mount_setattr", _libc.syscall(_SYS_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), flags, attributes, size))


def pass_on_capabilities() -> None:
    """Let the programs that this thread starts call `join_mount_namespace`."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _check("capget", _libc.capget(header, sets))
    sets[2] |= sum(1 << capability for capability in _CAPABILITIES_FOR_SETNS)  # The inheritable set.
    _check("capset", _libc.capset(header, sets))
    for capability in _CAPABILITIES_FOR_SETNS:
        _check("prctl", _libc.prctl(_PR_CAP_AMBIENT, *map(ctypes.c_ulong, (_AMBIENT_RAISE, capability, 0, 0))))


def stop_passing_on_capabilities() -> None:
    _check("prctl", _libc.prctl(_PR_CAP_AMBIENT, *map(ctypes.c_ulong, (_AMBIENT_CLEAR_ALL, 0, 0, 0))))


def _check(call: str, result: int) -> None:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{call}: {os.strerror(code)}")
