"""Helpers shared by the Kaizen Agent and KaizenAI dialects."""

from pathlib import Path
from typing import Any

from ..source import Source

SEQUENTIAL_SETTINGS = {"timeout": 300, "parallel": False}
"""Both tools ran cases one at a time, and their suites may rely on that."""


def section(raw: dict[str, Any], key: str, source: Source) -> dict[str, Any]:
    """The map under `key`, which is empty if the key is missing."""
    value = raw.get(key) or {}
    if not isinstance(value, dict):
        raise source.at(key).error(f"`{key}` must be a map of keys and values.")
    return value


def known_fields(raw: dict[str, Any], record: Any) -> dict[str, Any]:
    """Keep the non-null keys that the record type has. Both tools ignore unknown keys, so we must outside a case."""
    return {key: value for key, value in raw.items() if key in record.__struct_encode_fields__ and value is not None}


def folders_to_repo_top(folder: Path) -> list[Path]:
    """The folder and its parents, up to the top of its repository. Outside a repository, only the folder."""
    folders = []
    for each in (folder, *folder.parents):
        folders.append(each)
        if (each / ".git").exists():
            return folders
    return [folder]
