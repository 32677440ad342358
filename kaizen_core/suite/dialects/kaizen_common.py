"""What the readers of both predecessors' files share."""

from pathlib import Path
from typing import Any

from ..source import Source

IN_ORDER = {"timeout": 300, "parallel": False}
"""Their cases ran one at a time, and may rely on that."""


def section(raw: dict[str, Any], key: str, source: Source) -> dict[str, Any]:
    value = raw.get(key) or {}
    if not isinstance(value, dict):
        raise source.at(key).error(f"`{key}` must be a map of keys and values.")
    return value


def only(raw: dict[str, Any], record: Any) -> dict[str, Any]:
    """The predecessors ignore keys that they do not know, and so must we outside a case."""
    return {key: value for key, value in raw.items() if key in record.__struct_encode_fields__ and value is not None}


def up_to_top(folder: Path) -> list[Path]:
    """The folder and those above it, as far as the top of its repository. Outside one, the folder alone."""
    folders = [folder, *folder.parents]
    return next((folders[:n] for n, each in enumerate(folders, 1) if (each / ".git").exists()), [folder])
