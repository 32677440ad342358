"""Lists of run ids that belong to one copy of a store, and are never shared."""

import contextlib
from collections.abc import Collection
from typing import Literal

import msgspec

from .layout import Layout

Name = Literal["pruned", "received"]
"""The runs that must not be received again, and those that began on another machine."""


def read_list(layout: Layout, name: Name) -> set[str]:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode((layout.shared / f"{name}.json").read_bytes(), type=set[str])
    return set()


def add_to_list(layout: Layout, name: Name, run_ids: Collection[str]) -> None:
    """Call this while `writing`."""
    if run_ids:
        layout.write_shared(f"{name}.json", msgspec.json.encode(sorted(read_list(layout, name).union(run_ids))))


def remove_from_list(layout: Layout, name: Name, run_ids: Collection[str]) -> None:
    """Call this while `writing`."""
    layout.write_shared(f"{name}.json", msgspec.json.encode(sorted(read_list(layout, name).difference(run_ids))))
