"""Writes a first suite for a project by reading its files. None of the project's code is imported or run."""

import ast
import json
import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from ..records.errors import KaizenError, suggest

MAX_FILES = 50_000
_MAX_SOURCE = 1_000_000
_NOT_SOURCE = {"node_modules", "site-packages", "__pycache__", "bin", "obj", "build", "dist", "target", "vendor"}
_METHODS = ("run", "reply", "respond", "answer", "ask", "chat", "invoke", "process", "handle", "execute", "__call__")
_SCRIPTS = (".ts", ".mts", ".js", ".mjs", ".cjs")
_TEST = re.compile(r"^test_.*\.py$|_test\.py$|\.(test|spec|d)\.\w+$")
_DOTNET_TESTS = re.compile(r"Microsoft\.NET\.Test\.Sdk|MSTest\.Sdk|<IsTestProject>true", re.IGNORECASE)

Entry = dict[str, Any]


def scaffold(folder: Path, adapter: str | None) -> str:
    """The text of a short `kaizen.yaml`. `adapter` names the kind of project, which is otherwise detected."""
    finders = {"dotnet": _dotnet_case, "pytest": _pytest_case, "npm": _npm_case}
    if adapter and adapter not in finders:
        raise KaizenError(f"Cannot write a suite for {adapter!r}. {suggest(adapter, finders)}")
    files = sorted(islice(_files(folder), MAX_FILES), key=lambda path: (len(path.parts), path))
    if adapter:
        found = {adapter: finders[adapter](folder, files) or _default_case(folder, adapter)}
    else:
        found = {kind: case for kind, find in finders.items() if (case := find(folder, files))}
    agent = next(_find_agents(folder, files), None)
    if not found and not agent:
        raise KaizenError(
            f"Found no tests and no agent in {folder}. Write a kaizen.yaml there, such as:\n\n"
            "agent: {module: my_agent, method: reply}\n"
            "cases:\n  - {id: greets, input: Hello, expect: {contains: Hello}}"
        )
    lines = [f"name: {_inline_yaml(folder.resolve().name)}"]
    # An agent case may cost money, so it is commented out if the project has tests.
    comment = "# " if found else ""
    if agent:
        lines.append(f"{comment}agent: {_inline_yaml(agent)}")
    lines.append("cases:")
    for kind, case in found.items():
        lines.append(f"  - id: {'tests' if len(found) == 1 else kind}")
        lines += [f"    {key}: {_inline_yaml(value)}" for key, value in case.items()]
    if agent:
        starter = [
            "- id: answers",
            "  input: Hello",
            "  expect:",
            r"    matches: '\S'  # Say what a good answer holds.",
        ]
        lines += [f"  {comment}{line}" for line in starter]
    return "\n".join([*lines, ""])


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        own = (name for name in folders if name[0] != "." and name not in _NOT_SOURCE)
        folders[:] = sorted(name for name in own if not Path(parent, name, "pyvenv.cfg").exists())
        yield from (Path(parent, name).relative_to(folder) for name in names)


def _read(path: Path) -> str:
    readable = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size < _MAX_SOURCE
    return path.read_text("utf-8-sig", "replace") if readable else ""


def _inline_yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10_000)[1:-2]


def _default_case(folder: Path, kind: str) -> Entry:
    """The test case for a project that has no tests yet."""
    if kind == "npm":
        return {"command": ["npm", "test"]}
    return {"command": ["dotnet", "test"] if kind == "dotnet" else _pytest_command(folder), "adapter": {"name": kind}}


def _dotnet_case(folder: Path, files: list[Path]) -> Entry | None:
    solutions = [file for file in files if file.suffix in (".sln", ".slnx")]
    projects = [file for file in files if file.suffix in (".csproj", ".fsproj", ".vbproj")]
    if not projects and not solutions:
        return None
    tested = [project for project in projects if _DOTNET_TESTS.search(_read(folder / project))]
    command = ["dotnet", "test" if tested else "build", str((solutions or tested or projects)[0])]
    return {"command": command, "adapter": {"name": "dotnet"}, "timeout": 300}


def _pytest_case(folder: Path, files: list[Path]) -> Entry | None:
    if not any(file.name == "pytest.ini" or (file.suffix == ".py" and _TEST.search(file.name)) for file in files):
        return None
    return {"command": _pytest_command(folder), "adapter": {"name": "pytest"}}


def _pytest_command(folder: Path) -> list[str]:
    """Prefer `python -m pytest`, which makes the project importable, unless the PATH's `python` lacks pytest."""
    if not any((folder / name / "bin/python").exists() for name in (".venv", "venv")) and shutil.which("python"):
        probe = "import importlib.util as u; raise SystemExit(not u.find_spec('pytest'))"
        if subprocess.run(["python", "-c", probe], cwd="/", capture_output=True, check=False).returncode:
            return ["pytest", "-q"]
    return ["python", "-m", "pytest", "-q"]


def _npm_case(folder: Path, files: list[Path]) -> Entry | None:
    manifest = _read(folder / "package.json")
    try:
        script = str(json.loads(manifest)["scripts"]["test"])
    except (ValueError, KeyError, TypeError):
        return None
    if "no test specified" in script:
        return None
    takes_reporter = not re.search(r"[;&|]|reporter", script)
    if takes_reporter and (command := _junit_command(script.split(), manifest)):
        return {"command": command, "adapter": {"name": "junit"}, "timeout": 300}
    return {"command": ["npm", "test"], "timeout": 300}


def _junit_command(script: list[str], manifest: str) -> list[str] | None:
    """An `npm test` command that writes JUnit XML, or None if the runner cannot without another package."""
    if "--test" in script:
        return ["npm", "test", "--node-options=--test-reporter=junit --test-reporter-destination={report}"]
    if "vitest" in script:
        return ["npm", "test", "--", "--reporter=junit", "--outputFile={report}"]
    if "mocha" in script:
        return ["npm", "test", "--", "--reporter=xunit", "--reporter-option=output={report}"]
    if "jest" in script and '"jest-junit"' in manifest:
        # By default a file is named after its first `describe`, so adding one would rename all of its tests.
        settings = ["JEST_JUNIT_OUTPUT_FILE={report}", "JEST_JUNIT_SUITE_NAME={filepath}"]
        return ["env", *settings, "npm", "test", "--", "--reporters=jest-junit"]
    return None


def _find_agents(folder: Path, files: list[Path]) -> Iterator[Entry]:
    sources = [file for file in files if not _TEST.search(file.name) and not {"test", "tests"} & set(file.parts)]
    for file in sorted(sources, key=lambda file: "agent" not in file.stem.lower()):
        path_says_agent = "agent" in file.as_posix().lower()
        if file.suffix == ".py" and (found := _python_agent(_read(folder / file), path_says_agent)):
            parts = file.with_suffix("").parts
            importable = all(part.isidentifier() for part in parts)
            module = ".".join(parts).removeprefix("src.").removesuffix(".__init__") if importable else file.as_posix()
            yield {"module": module, **found}
        elif file.suffix in _SCRIPTS and path_says_agent and re.search(r"\bexports?\b", _read(folder / file)):
            yield {"module": file.as_posix()}


def _python_agent(source: str, path_says_agent: bool) -> Entry | None:
    """Find an agent class with a no-argument constructor and a one-argument method.

    If there is none and the file's path contains "agent", a one-argument function is accepted.
    """
    if not path_says_agent and not re.search(r"class \w*(Agent|Assistant|Bot)", source):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        return None
    classes = [node for node in body if isinstance(node, ast.ClassDef) and re.search("Agent|Assistant|Bot", node.name)]
    for node in reversed(classes):  # Prefer the last, since base classes are defined first.
        if _accepts(_functions(node.body).get("__init__"), 1) and (method := _entry_point(node.body, 2)):
            return {"class": node.name, "method": method}
    function = _entry_point(body, 1) if path_says_agent else None
    return {"method": function} if function else None


def _functions(body: list[ast.stmt]) -> dict[str, ast.arguments]:
    return {node.name: node.args for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}


def _entry_point(body: list[ast.stmt], arguments: int) -> str | None:
    """A function that takes this many arguments: one with a conventional name, or else the first public one."""
    callable_names = [name for name, signature in _functions(body).items() if _accepts(signature, arguments)]
    public = (name for name in callable_names if not name.startswith("_"))
    return next((name for name in _METHODS if name in callable_names), None) or next(public, None)


def _accepts(signature: ast.arguments | None, count: int) -> bool:
    """Whether the function can be called with `count` positional arguments. A missing `__init__` can."""
    if signature is None:
        return True
    most = len(signature.posonlyargs) + len(signature.args)
    return most - len(signature.defaults) <= count <= most and None not in signature.kw_defaults
