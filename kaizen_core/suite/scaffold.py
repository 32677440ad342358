"""A first suite for a project, from reading its files. None of its code is imported or run."""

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
    finders = {"dotnet": _dotnet, "pytest": _pytest, "npm": _npm}
    if adapter and adapter not in finders:
        raise KaizenError(f"Cannot write a suite for {adapter!r}. {suggest(adapter, finders)}")
    files = sorted(islice(_files(folder), MAX_FILES), key=lambda path: (len(path.parts), path))
    if adapter:
        found = {adapter: finders[adapter](folder, files) or _assumed(folder, adapter)}
    else:
        found = {kind: case for kind, find in finders.items() if (case := find(folder, files))}
    agent = next(_agents(folder, files), None)
    if not found and not agent:
        raise KaizenError(
            f"Found no tests and no agent in {folder}. Write a kaizen.yaml there, such as:\n\n"
            "agent: {module: my_agent, method: reply}\n"
            "cases:\n  - {id: greets, input: Hello, expect: {contains: Hello}}"
        )
    lines = [f"name: {_flow(folder.resolve().name)}"]
    # An agent's case may cost money, so where there are tests it is only offered.
    mark = "# " if found else ""
    if agent:
        lines.append(f"{mark}agent: {_flow(agent)}")
    lines.append("cases:")
    for kind, case in found.items():
        lines.append(f"  - id: {'tests' if len(found) == 1 else kind}")
        lines += [f"    {key}: {_flow(value)}" for key, value in case.items()]
    if agent:
        starter = [
            "- id: answers",
            "  input: Hello",
            "  expect:",
            r"    matches: '\S'  # Say what a good answer holds.",
        ]
        lines += [f"  {mark}{line}" for line in starter]
    return "\n".join([*lines, ""])


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        own = (name for name in folders if name[0] != "." and name not in _NOT_SOURCE)
        folders[:] = sorted(name for name in own if not Path(parent, name, "pyvenv.cfg").exists())
        yield from (Path(parent, name).relative_to(folder) for name in names)


def _read(path: Path) -> str:
    readable = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size < _MAX_SOURCE
    return path.read_text("utf-8-sig", "replace") if readable else ""


def _flow(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10_000)[1:-2]


def _assumed(folder: Path, kind: str) -> Entry:
    """For a project that has no tests yet."""
    if kind == "npm":
        return {"command": ["npm", "test"]}
    return {"command": ["dotnet", "test"] if kind == "dotnet" else _pytest_command(folder), "adapter": {"name": kind}}


def _dotnet(folder: Path, files: list[Path]) -> Entry | None:
    solutions = [file for file in files if file.suffix in (".sln", ".slnx")]
    if not (projects := [file for file in files if file.suffix in (".csproj", ".fsproj", ".vbproj")]) and not solutions:
        return None
    tested = [project for project in projects if _DOTNET_TESTS.search(_read(folder / project))]
    command = ["dotnet", "test" if tested else "build", str((solutions or tested or projects)[0])]
    return {"command": command, "adapter": {"name": "dotnet"}, "timeout": 300}


def _pytest(folder: Path, files: list[Path]) -> Entry | None:
    if not any(file.name == "pytest.ini" or (file.suffix == ".py" and _TEST.search(file.name)) for file in files):
        return None
    return {"command": _pytest_command(folder), "adapter": {"name": "pytest"}}


def _pytest_command(folder: Path) -> list[str]:
    """`python -m` also makes the project importable, but the `python` on the PATH may not be the one with pytest."""
    if not any((folder / name / "bin/python").exists() for name in (".venv", "venv")) and shutil.which("python"):
        probe = "import importlib.util as u; raise SystemExit(not u.find_spec('pytest'))"
        if subprocess.run(["python", "-c", probe], cwd="/", capture_output=True, check=False).returncode:
            return ["pytest", "-q"]
    return ["python", "-m", "pytest", "-q"]


def _npm(folder: Path, files: list[Path]) -> Entry | None:
    manifest = _read(folder / "package.json")
    try:
        script = str(json.loads(manifest)["scripts"]["test"])
    except (ValueError, KeyError, TypeError):
        return None
    if "no test specified" in script:
        return None
    command = None if re.search(r"[;&|]|reporter", script) else _reporting(script.split(), manifest)
    return {
        "command": command or ["npm", "test"],
        **({"adapter": {"name": "junit"}} if command else {}),
        "timeout": 300,
    }


def _reporting(script: list[str], manifest: str) -> list[str] | None:
    """`npm test`, made to write JUnit XML, if its runner can with what is installed."""
    if "--test" in script:
        return ["npm", "test", "--node-options=--test-reporter=junit --test-reporter-destination={report}"]
    if "vitest" in script:
        return ["npm", "test", "--", "--reporter=junit", "--outputFile={report}"]
    if "mocha" in script:
        return ["npm", "test", "--", "--reporter=xunit", "--reporter-option=output={report}"]
    if "jest" in script and '"jest-junit"' in manifest:
        return ["env", "JEST_JUNIT_OUTPUT_FILE={report}", "npm", "test", "--", "--reporters=jest-junit"]
    return None


def _agents(folder: Path, files: list[Path]) -> Iterator[Entry]:
    sources = [file for file in files if not _TEST.search(file.name) and not {"test", "tests"} & set(file.parts)]
    for file in sorted(sources, key=lambda file: "agent" not in file.stem.lower()):
        named = "agent" in file.as_posix().lower()
        if file.suffix == ".py" and (found := _python_agent(_read(folder / file), named)):
            parts = file.with_suffix("").parts
            importable = all(part.isidentifier() for part in parts)
            module = ".".join(parts).removeprefix("src.").removesuffix(".__init__") if importable else file.as_posix()
            yield {"module": module, **found}
        elif file.suffix in _SCRIPTS and named and re.search(r"\bexports?\b", _read(folder / file)):
            yield {"module": file.as_posix()}


def _python_agent(source: str, named: bool) -> Entry | None:
    """A class that is built from nothing and takes one message, or else such a function in a file `named` an agent."""
    if not named and not re.search(r"class \w*(Agent|Assistant|Bot)", source):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        return None
    classes = [node for node in body if isinstance(node, ast.ClassDef) and re.search("Agent|Assistant|Bot", node.name)]
    for node in reversed(classes):  # A base class comes before those that are used.
        if _takes(_functions(node.body).get("__init__"), 1) and (method := _entry(node.body, 2)):
            return {"class": node.name, "method": method}
    return {"method": function} if named and (function := _entry(body, 1)) else None


def _functions(body: list[ast.stmt]) -> dict[str, ast.arguments]:
    return {node.name: node.args for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}


def _entry(body: list[ast.stmt], arguments: int) -> str | None:
    fitting = [name for name, signature in _functions(body).items() if _takes(signature, arguments)]
    public = (name for name in fitting if not name.startswith("_"))
    return next((name for name in _METHODS if name in fitting), None) or next(public, None)


def _takes(signature: ast.arguments | None, count: int) -> bool:
    if signature is None:
        return True
    most = len(signature.posonlyargs) + len(signature.args)
    return most - len(signature.defaults) <= count <= most and None not in signature.kw_defaults
