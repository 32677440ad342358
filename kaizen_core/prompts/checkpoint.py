"""The results and proposals of a run of `optimize`, in order. The search is deterministic, so a replay resumes it."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from ..records.base import digest

T = TypeVar("T")


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._unread: deque[bytes] = deque()
        self._size = 0
        path.parent.mkdir(exist_ok=True)
        path.touch()
        self._unread.extend(path.read_bytes().split(b"\n")[:-1])  # A kill may have cut the last line short.

    @property
    def is_replaying(self) -> bool:
        return bool(self._unread)

    def answer(self, question: object, kind: type[T], ask: Callable[[], T]) -> T:
        """The next recorded answer, if it is to this question. Otherwise `ask`, and record that."""
        key = digest(question).encode()
        if self._unread and (line := self._unread.popleft()).startswith(key):
            self._size += len(line) + 1
            return msgspec.json.decode(line[len(key) :], type=kind)
        self._unread.clear()
        answer = ask()
        with self._path.open("ab") as file:
            file.truncate(self._size)
            self._size += file.write(key + msgspec.json.encode(answer) + b"\n")
        return answer

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
