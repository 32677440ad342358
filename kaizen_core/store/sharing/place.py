"""A folder or URL that holds shared history.

Another process reads and writes it, since only a process can be stopped when a server or a mounted disk hangs. That
also keeps pyarrow's threads out of this one.
"""

import contextlib
import json
import os
import re
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from ...records.errors import KaizenError, Outage
from ...redact import MARK, is_secret, learn, shorten

_PROGRAM = Path(__file__).with_name("place_process.py")
_START_SECONDS = 60
_PATIENCE_ONCE_UP = 15
"""A place that has answered is given longer, since a CI machine has no later chance to send its run."""
_SLOWEST_BYTES_A_SECOND = 50_000
_SECONDS_A_FILE = 0.5
_URL = re.compile(
    r"(?P<scheme>[\w+.-]+://)(?:(?P<user>[^/?:@]*):(?!\d+[/?])(?P<password>.*)@)?(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.DOTALL,
)


class Entry(NamedTuple):
    size: int | None
    modified: float | None
    """By the place's clock."""


def check_address(address: str) -> None:
    """Raise KaizenError for an address that cannot be meant as it is written. No message repeats it."""
    if not address.strip():
        raise KaizenError("The place is empty. Give a folder, or a URL such as s3://bucket/kaizen.")
    if not (url := _URL.fullmatch(address)):
        if re.match(r"[\w+.-]{2,}:", address):
            raise KaizenError("The place is not a URL such as s3://bucket/kaizen. For a folder, start it with `./`.")
    elif re.search(r"[/?#@\s]", url["password"] or "") or re.match(r"[^/?]*:\d+[/?].*@", url["path"]):
        raise KaizenError(
            "The secret in the place's URL must be percent-encoded, as %2F for `/`. "
            "Better, take it out and set it in the environment, as AWS_SECRET_ACCESS_KEY for S3."
        )
    elif not url["path"]:
        raise KaizenError(f"The place names no bucket or folder after {url['scheme']}.")


class Place:
    """The folder `inside` an address. It is taken to be down if it does not answer in `patience` seconds."""

    def __init__(self, address: str, inside: Sequence[str], env: Mapping[str, str], patience: float) -> None:
        check_address(address)
        self._address, self._env, self._patience = address, env, patience
        # A URL's path is decoded once, and some stores decode keys again, so an escape is not written with `%`.
        self.inside = [quote(name, safe="").replace("%", "_").lstrip(".") or "_" for name in inside]
        self._secrets: list[str] = []
        if url := _URL.fullmatch(address):
            settings = [value for name, value in parse_qsl(url["query"] or "") if is_secret(name, value)]
            self._secrets = [each for each in (url["user"], url["password"], *settings) if each]
            for secret in self._secrets:
                learn({"SECRET": secret})
            address = url["scheme"] + url["path"]
        self._shown_address = address.rstrip("/")
        self.shown = "/".join([self._shown_address, *self.inside])
        self._process: subprocess.Popen[bytes] | None = None

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**self._env, "PYTHONPATH": os.environ.get("PYTHONPATH", "")},
        )
        try:
            self._answer(_START_SECONDS)
            self._ask("open", [[self._address, "/".join(self.inside)]])
            yield
        finally:
            process.kill()
            # A process that waits for a dead disk may outlive even this signal.
            with contextlib.suppress(subprocess.TimeoutExpired, OSError):
                process.communicate(timeout=1)

    def entries(self) -> dict[str, Entry]:
        [found] = self._ask("list", [[]])
        self._patience = max(self._patience, _PATIENCE_ONCE_UP)
        return {name: Entry(*entry) for name, entry in found.items()}

    def neighbours(self) -> list[str]:
        """The address's other folders."""
        [found] = self._ask("list", [[len(self.inside)]])
        return sorted(name for name, (size, _) in found.items() if size is None and name != self.inside[0])

    def create(self) -> None:
        self._ask("create", [[]])

    def get(self, sizes: Mapping[str, int], folder: Path) -> bool:
        """Copy files into a folder. False if any has gone."""
        return all(self._ask("get", [[name, str(folder / name)] for name in sizes], sum(sizes.values())))

    def put(self, files: Mapping[str, Path]) -> None:
        size = sum(path.stat().st_size for path in files.values())
        self._ask("put", [[name, str(path)] for name, path in files.items()], size)

    def delete(self, names: Sequence[str]) -> None:
        self._ask("delete", [[name] for name in names])

    def _ask(self, action: str, calls: list[list[Any]], size: int = 0) -> list[Any]:
        assert self._process and self._process.stdin
        if not calls:
            return []
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([action, calls]).encode() + b"\n")
            self._process.stdin.flush()
        return self._answer(self._patience + size / _SLOWEST_BYTES_A_SECOND + (len(calls) - 1) * _SECONDS_A_FILE)

    def _answer(self, seconds: float) -> list[Any]:
        assert self._process and self._process.stdout
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        if not waiting.poll(seconds * 1000):
            self._process.kill()  # Or its late answer would be taken for the next one.
            raise Outage(f"Cannot use {self.shown}: no answer in {seconds:.0f} s.")
        if not (line := self._process.stdout.readline()).endswith(b"\n"):
            raise Outage(f"Cannot use {self.shown}: the process that reads it has ended.")
        answer = json.loads(line)
        if "error" in answer:
            message = f"Cannot use {self.shown}: {self._without_secrets(answer['error']).rstrip('.')}."
            raise KaizenError(message) if answer["invalid"] else Outage(message)
        return list(answer["results"])

    def _without_secrets(self, text: str) -> str:
        text = text.replace(self._address, self._shown_address)
        for secret in self._secrets:
            for spelling in (secret, unquote(secret)):
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", MARK, text)
        return shorten(text, 500)
