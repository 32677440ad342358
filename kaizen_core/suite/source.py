"""Tracks where a value was written, so that every error names a file and a line."""

import contextlib
import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import yaml

from ..records.errors import KaizenError

MAX_BYTES = 256 * 1024 * 1024
MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."

Relocate = Callable[[Path], Path]
"""Maps a path in the checkout to where it is read, such as an export of another commit."""


class Source(NamedTuple):
    """A line of a file, or the keys that lead to a value in a YAML file, whose line is only looked up for an error."""

    path: Path
    keys: tuple[str | int, ...] = ()
    line: int | None = None

    def at(self, *keys: str | int) -> "Source":
        return Source(self.path, self.keys + keys, self.line)

    def error(self, message: str) -> KaizenError:
        return KaizenError(f"{self}: {message}")

    def __str__(self) -> str:
        name = os.path.relpath(self.path) if self.path.is_relative_to(Path.cwd()) else self.path
        return f"{name}:{self.line or self._find_line()}"

    def _find_line(self) -> int:
        node, line = yaml.compose(read_text(self.path), yaml.CBaseLoader), 0
        for key in self.keys:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                line, node = next(((k.start_mark.line, v) for k, v in node.value if k.value == key), (line, node))
        return line + 1


def matching_paths(pattern: str, folder: Path) -> list[str]:
    """What a path or a glob names, from `folder`. A file's own name is never read as a glob."""
    if os.path.isfile(folder / pattern):  # noqa: PTH113 - Path raises for a long name
        return [pattern]
    return glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise KaizenError(f"{path} is larger than {MAX_BYTES >> 20} MB. Split it into several files.")
        content = path.read_bytes()
    except OSError as problem:
        raise KaizenError(f"Cannot read {path}: {problem.strerror}.") from None
    if (text := decode(content)) is None:
        raise Source(path, line=1).error("this file is not UTF-8, UTF-16 or Windows-1252. Save it again as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(content: bytes) -> str | None:
    with contextlib.suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig")
    import charset_normalizer

    best = charset_normalizer.from_bytes(content, cp_isolation=["utf_16", "cp1252"], threshold=1).best()
    return None if best is None else str(best)
