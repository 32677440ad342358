"""Reads a suite file, in whichever tool's dialect it is written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...records.errors import KaizenError
from ..source import Relocate, Source
from ..yamlfile import read_yaml
from . import kaizen_agent, kaizen_ai


class Translation(NamedTuple):
    keys: dict[str, Any]
    """The file, in Kaizen's dialect."""
    root: Path
    """The folder that the suite runs in."""
    cases_key: str
    """Where the file has its cases, so that an error can name the line."""
    cases: Sequence[tuple[Any, Source]] = ()
    """Cases that the dialect has read itself, besides those in `keys`."""
    case_files: Sequence[Path] = ()
    """The files that those came from."""


def read_suite_file(source: Source, path: Path, relocate: Relocate) -> Translation:
    """`path` is the file's place in the checkout, and `source` is where it is read."""
    raw = _read(source.path)
    if not isinstance(raw, dict):
        raise source.error("a suite is a map with `agent` and `cases`. `kaizen init` writes one to start from.")
    if _is_promptfoo(raw):
        from . import promptfoo, promptfoo_files  # Here, since only its configs need a template engine.

        files = promptfoo_files.Files(path.parent, relocate)
        keys, cases = promptfoo.translate(source, files)
        return Translation(keys, path.parent, "tests", cases, files.case_files)
    if "cases" not in raw and raw.keys() & {"file_path", "steps", "assertions", "test_cases", "test_suites"}:
        return Translation(*kaizen_agent.translate(raw, source, path), "steps")
    if raw.keys() & {"project_name", "repo_path"}:
        return Translation(*kaizen_ai.translate(raw, source, path), "eval_suite_path")
    if "approval_percentage" in raw:
        raise source.error(
            "this is a Drupal test export, which needs its site. docs/migrating.md shows how to port it."
        )
    if "id" in raw:
        raise source.error("this is one case, not a suite. Name the kaizen.yaml that lists it.")
    # Keys that start with `x-` hold anchors.
    return Translation({key: value for key, value in raw.items() if not key.startswith("x-")}, path.parent, "cases")


def _read(path: Path) -> Any:
    try:
        return read_yaml(path)
    except KaizenError:
        # Kaizen's own files may not hold `value #comment`, but promptfoo's may.
        if _is_promptfoo(raw := read_yaml(path, as_data=True)):
            return raw
        raise


def _is_promptfoo(raw: Any) -> bool:
    return isinstance(raw, dict) and "cases" not in raw and bool(raw.keys() & {"providers", "targets"})
