"""The program that reads and writes a place, through `pyarrow.fs`. It imports nothing of Kaizen's.

Each line of its input is a request, and each line of its output the answer. The first request gives the address.
"""

import contextlib
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import fs

_PARALLEL = 8
_CHUNK = 1 << 20


class Folder:
    def __init__(self, address: str, inside: str) -> None:
        self._fs, root = fs.FileSystem.from_uri(address)
        self._path = f"{root.rstrip('/')}/{inside}"

    def list(self, above: int = 0) -> dict[str, tuple[int | None, float | None]]:
        """The size and time of each entry of the folder, or of one so many levels above it."""
        selector = fs.FileSelector(self._path.rsplit("/", above)[0], allow_not_found=True)
        found = self._fs.get_file_info(selector)
        return {each.base_name: (each.size, each.mtime_ns and each.mtime_ns / 1e9) for each in found}

    def create(self) -> None:
        self._fs.create_dir(self._path)

    def get(self, name: str, target: str) -> bool:
        """False if the file has gone."""
        try:
            with self._fs.open_input_stream(f"{self._path}/{name}") as source, Path(target).open("wb") as copy:
                while chunk := source.read(_CHUNK):
                    copy.write(chunk)
        except OSError:
            if self._fs.get_file_info(f"{self._path}/{name}").type == fs.FileType.NotFound:
                return False
            raise
        return True

    def put(self, name: str, source: str) -> None:
        with Path(source).open("rb") as original, self._fs.open_output_stream(f"{self._path}/{name}") as copy:
            while chunk := original.read(_CHUNK):
                copy.write(chunk)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.delete_file(f"{self._path}/{name}")


def _answer(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)


def _call_each(method: Callable[..., Any], calls: list[list[Any]]) -> list[Any]:
    with ThreadPoolExecutor(_PARALLEL) as pool:
        return list(pool.map(lambda arguments: method(*arguments), calls))


def main() -> None:
    _answer(results=[])
    for line in sys.stdin:
        action, calls = json.loads(line)
        try:
            if action == "open":
                folder = Folder(*calls[0])
                _answer(results=[])
            else:
                _answer(results=_call_each(getattr(folder, action), calls))
        except (OSError, ValueError, ImportError, pyarrow.ArrowException) as problem:
            _answer(error=str(problem), invalid=action == "open" and not isinstance(problem, OSError))
    os._exit(0)  # The S3 client's own shutdown waits for the network.


if __name__ == "__main__":
    main()
