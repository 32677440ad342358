"""The files that a promptfoo config refers to."""

import base64
import contextlib
import functools
import mimetypes
import operator
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ...promptfoo.values import SPACES, is_script, split_function, stringify
from ...records.errors import suggest
from ..source import MAX_DEPTH, Relocate, Source, matching_paths, read_text
from ..yamlfile import read_yaml

DATA_SUFFIXES = (".yaml", ".yml", ".json")
_MAX_REFERENCES = 1_000_000


@contextlib.contextmanager
def errors_at(source: Source) -> Iterator[None]:
    """Turn a ValueError or an OSError into an error that names the config's file and line."""
    try:
        yield
    except (ValueError, OSError) as problem:
        text = str(problem)
        raise source.error(text if text.endswith((".", "?")) else f"{text}.") from None


def supported_keys(raw: Any, keys: Collection[str], what: str, source: Source) -> dict[str, Any]:
    """The map without its nulls. Any other key is an error, since leaving it out could change a result."""
    if not isinstance(raw, dict):
        raise source.error(f"{what} must be a map of keys and values.")
    given = {key: value for key, value in raw.items() if value is not None}
    if unknown := [key for key in given if key not in keys]:
        raise source.at(unknown[0]).error(f"`{unknown[0]}` in {what} is not supported. {suggest(unknown[0], keys)}")
    return given


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("file://")


def _matching_files(pattern: str, folder: Path) -> list[str]:
    return [name for name in matching_paths(pattern, folder) if (folder / name).is_file()]


class Files:
    def __init__(self, root: Path, relocate: Relocate) -> None:
        self.root, self._relocate = root, relocate
        self.case_files: list[Path] = []
        """The files that were read `for_cases`."""
        self.named: set[str] = set()
        """All that the config refers to, as paths from its folder."""
        self._references = 0

    def names(self, reference: str) -> list[str]:
        """The files that a path or a glob names, as paths from the config's folder."""
        pattern = reference.removeprefix("file://")
        relocated = _matching_files(pattern, self._relocate(self.root))
        # An export of a commit holds only some kinds of file. Those of other kinds come from the checkout.
        kinds = {Path(name).suffix for name in relocated}
        others = (name for name in _matching_files(pattern, self.root) if Path(name).suffix not in kinds)
        return sorted(os.path.relpath(self.root / name, self.root) for name in (*relocated, *others))

    def find(self, reference: str, source: Source) -> list[str]:
        if not (names := self.names(reference)):
            raise source.error(f"no file matches {reference!r} in {self.root}.")
        self.named.update(names)
        return names

    def path(self, name: str, *, for_cases: bool = False) -> Path:
        """Where to read a file."""
        path = Path(os.path.normpath(self.root / name))
        if for_cases:
            self.case_files.append(path)
        return moved if (moved := self._relocate(path)).exists() else path

    def script(self, reference: str, source: Source) -> str:
        """The reference with a path from the config's folder, so that each arm runs its own file."""
        file, function = split_function(reference)
        return f"file://{self.find(file, source)[0]}" + (f":{function}" if function else "")

    def data(self, name: str, *, for_cases: bool = False) -> Any:
        path = self.path(name, for_cases=for_cases)
        document = read_yaml(path, as_data=True)
        return self.without_refs(document, document, Source(path), for_cases=for_cases)

    def content(self, reference: str, source: Source, *, for_cases: bool = False) -> Any:
        """The data of a YAML or JSON file, or the text of another."""
        name, *others = self.find(reference, source)
        if others or is_script(name):
            raise source.error(f"{reference!r} is not supported here. Name one file of text, YAML or JSON.")
        is_data = name.endswith(DATA_SUFFIXES)
        return self.data(name, for_cases=for_cases) if is_data else read_text(self.path(name, for_cases=for_cases))

    def variable(self, name: str, source: Source) -> str:
        """The text that a file gives to a test's variable."""
        kind = mimetypes.guess_type(name)[0] or ""
        if is_script(name) or kind.startswith(("audio/", "video/", "application/pdf")):
            raise source.error(f"a variable from {name} is not supported. Use a file of text, YAML or an image.")
        path = self.path(name, for_cases=True)
        if kind.startswith("image/"):
            return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
        is_yaml = name.endswith((".yaml", ".yml"))
        return stringify(read_yaml(path, as_data=True)) if is_yaml else read_text(path).strip(SPACES)

    def without_refs(self, value: Any, document: Any, source: Source, depth: int = 0, *, for_cases: bool = True) -> Any:
        """Replace each `$ref` with what it points at. Those inside a JSON Schema are the schema's own."""
        if depth > MAX_DEPTH or self._references > _MAX_REFERENCES:
            raise source.error("a `$ref` leads back to itself, or expands too far.")
        resolve = functools.partial(self.without_refs, source=source, depth=depth + 1, for_cases=for_cases)
        if isinstance(value, list):
            return [resolve(item, document) for item in value]
        if (
            not isinstance(value, dict)
            or value.keys() & {"$defs", "$schema"}
            or value.get("type") in ("object", "array")
        ):
            return value
        rest = {key: resolve(item, document) for key, item in value.items() if key != "$ref"}
        if not isinstance(reference := value.get("$ref"), str):
            return rest
        self._references += 1
        file, _, pointer = reference.partition("#")
        if file:
            document = read_yaml(self.path(self.find(file, source)[0], for_cases=for_cases), as_data=True)
        keys = [int(key) if key.isdigit() else key for key in pointer.split("/") if key]
        try:
            found = resolve(functools.reduce(operator.getitem, keys, document), document)
        except (LookupError, TypeError):
            raise source.error(f"the `$ref` {reference!r} points at nothing.") from None
        return found | rest if isinstance(found, dict) else found
