"""Works out what a Kaizen Agent suite calls, by reading the agent's source and never by importing it.

Upstream ignores a step's `method`, and `class` and `method` for TypeScript, so suites that work there may name things
that do not exist. Such a name is used only if the source defines it.
"""

import functools
import logging
import os
import re
from pathlib import Path
from typing import Any

from ..source import Source
from .common import section

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?")


class AgentCode:
    def __init__(self, raw: dict[str, Any], source: Source, path: Path, root: Path, referenced: list[Path]) -> None:
        settings = section(raw, "agent", source)
        self._file = Path(os.path.normpath(path.parent / str(raw["file_path"])))
        self._text = _read(self._file)
        self._root = root
        self._referenced = [file for file in referenced if file.suffix == ".py"]
        self._class, self._method = (str(settings.get(key) or "") for key in ("class", "method"))
        self._agents: dict[str, dict[str, Any]] = {}
        if _SCRIPT.fullmatch(self._file.suffix):
            self._location: dict[str, Any] = {"module": os.path.relpath(self._file, root)}
        else:
            self._location = self._python_location(str(settings.get("module") or self._file.stem), path.parent)
            self._location |= {"python": settings.get("python")}

    def agent(self, method: str, source: Source) -> dict[str, Any]:
        """The `agent` settings for a step that names this method. `method` is empty if the step names none."""
        if method not in self._agents:
            names = self._python_names(method, source) if "path" in self._location else self._script_names(method)
            self._agents[method] = self._location | {key: name for key, name in names.items() if name}
        return self._agents[method]

    def _python_location(self, module: str, suite_folder: Path) -> dict[str, Any]:
        """The `module` and import `path` with which the agent's file can be loaded."""
        file, root = self._file, self._root
        parts = tuple(module.split("."))
        # The folder from which a dotted name leads to the file.
        top = [file.parents[len(parts) - 1]] if file.with_suffix("").parts[-len(parts) :] == parts else []
        folders = list(dict.fromkeys([*top, file.parent, suite_folder, *(each.parent for each in self._referenced)]))
        forms = (f"{'/'.join(parts)}{ending}" for ending in (".py", "/__init__.py"))
        importable = any((folder / form).is_file() for form in forms for folder in (*folders, root))
        if len(parts) == 1 and re.search(r"^\s*from +\.", self._text, re.MULTILINE):
            # Relative imports work only in a module that is imported as part of its package.
            inside = file.relative_to(root).with_suffix("").parts if file.is_relative_to(root) else ()
            importable = len(inside) > 1 and all(map(str.isidentifier, inside))
            module = ".".join(inside)
        return {
            "module": module if importable else os.path.relpath(file, root),
            "path": [os.path.relpath(folder, root) for folder in folders],
        }

    def _python_names(self, method: str, source: Source) -> dict[str, str]:
        if method and self._method not in ("", method) and self._text and not self._defines(method):
            message = "%s: %s does not define %s, so %s is called."
            logging.getLogger("kaizen").warning(message, source, self._file.name, method, self._method)
            method = ""
        method = method or self._method
        if not (method or self._class):
            raise source.error("nothing says what to call. Add agent: {module, class, method} to the suite.")
        return {"class": self._class or self._defining_class(method), "method": method}

    def _defines(self, method: str) -> bool:
        name = re.escape(method)
        pattern = re.compile(rf"\bdef +{name}\b|^ {{0,4}}{name} *=", re.MULTILINE)
        has_no_base = re.search(rf"^class +{re.escape(self._class)}(\((object)?\))? *:", self._text, re.MULTILINE)
        if pattern.search(self._text):
            return True
        return not has_no_base and any(map(pattern.search, self._nearby_sources))

    @functools.cached_property
    def _nearby_sources(self) -> list[str]:
        """The text of the files that may define a base class."""
        return [_read(file) for file in (*self._file.parent.glob("*.py"), *self._referenced)]

    def _defining_class(self, method: str) -> str:
        """The first class that defines the method, since older suites name none. Empty for a plain function."""
        pattern = rf"^class +(?P<class_name>\w+)|^(?P<indent>[ \t]*)(?:async +)?def +{re.escape(method)}\b"
        classes, current = [], ""
        for found in re.finditer(pattern, self._text, re.MULTILINE):
            if found["class_name"]:
                current = found["class_name"]
            elif found["indent"] and current:
                classes.append(current)
            else:
                return ""
        return classes[0] if classes else ""

    def _script_names(self, method: str) -> dict[str, str]:
        """The class and method that a script really defines. With neither, the worker finds them as upstream does."""
        usable = (name for name in (method, self._method) if name and (self._exports(name) or self._has_member(name)))
        return {"class": self._class if self._class and self._exports(self._class) else "", "method": next(usable, "")}

    def _exports(self, name: str) -> bool:
        opening = r"export\s+((default|async|function|class|const|let|var)[\s*]+)+|export\s*\{[^{}]*\b|exports\."
        return bool(re.search(rf"\b({opening}|exports\s*=\s*\{{[^{{}}]*\b){re.escape(name)}\b", self._text))

    def _has_member(self, name: str) -> bool:
        opening = r"(^|[{};,])[ \t]*((public|async) +)*"
        return bool(
            re.search(rf"{opening}{re.escape(name)}(\([^()]*\)[^;\n=]*\{{| *[:=] *(async|\())", self._text, re.M)
        )


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
