"""Finds Python modules' files, and what they import, without importing them."""

import ast
import os
from collections.abc import Iterable
from pathlib import Path


def module_files(name: str, roots: Iterable[Path]) -> list[Path]:
    """Every file that an import name could resolve to, so that a new one cannot shadow the real one."""
    stem = name.removesuffix(".py") if "/" in name or name.endswith(".py") else name.replace(".", "/")
    return [normpath(root / f"{stem}{end}") for root in roots for end in (".py", "/__init__.py")]


def transitive_imports(start: set[Path], roots: list[Path]) -> set[Path]:
    """The project's Python files that these import, directly or not."""
    seen: set[Path] = set()
    pending = list(start)
    while pending:
        path = pending.pop()
        if path in seen or path.suffix != ".py" or not path.is_file():
            continue
        seen.add(path)
        pending.append(path.with_name("__init__.py"))
        try:
            nodes = ast.walk(ast.parse(path.read_bytes()))
        except (SyntaxError, ValueError):
            continue
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
                folders = list(path.parents[level - 1 : level]) if level else [path.parent, *roots]
                for name in filter(None, [module, *(f"{module}.{alias.name}".lstrip(".") for alias in node.names)]):
                    pending += module_files(name, folders)
    return seen


def normpath(path: Path) -> Path:
    return Path(os.path.normpath(path))
