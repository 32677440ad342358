"""Finds the commands that run a project's own tests."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ..records.errors import KaizenError, suggest
from .files import TEST_FILE, read

_DOTNET_TESTS = re.compile(r"Microsoft\.NET\.Test\.Sdk|MSTest\.Sdk|<IsTestProject>true", re.IGNORECASE)

Entry = dict[str, Any]


def runner_cases(folder: Path, files: list[Path], adapter: str | None) -> dict[str, Entry]:
    """A case for each kind of test that the project has, or only for the kind that `adapter` names."""
    finders = {"dotnet": _dotnet_case, "pytest": _pytest_case, "npm": _npm_case}
    if not adapter:
        return {kind: case for kind, find in finders.items() if (case := find(folder, files))}
    if adapter not in finders:
        raise KaizenError(f"Cannot write a suite for {adapter!r}. {suggest(adapter, finders)}")
    return {adapter: finders[adapter](folder, files) or _default_case(folder, adapter)}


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
    tested = [project for project in projects if _DOTNET_TESTS.search(read(folder / project))]
    command = ["dotnet", "test" if tested else "build", str((solutions or tested or projects)[0])]
    return {"command": command, "adapter": {"name": "dotnet"}, "timeout": 300}


def _pytest_case(folder: Path, files: list[Path]) -> Entry | None:
    if not any(file.name == "pytest.ini" or (file.suffix == ".py" and TEST_FILE.search(file.name)) for file in files):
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
    manifest = read(folder / "package.json")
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
        # npm's option replaces NODE_OPTIONS, which loads the hook for model traffic.
        options = r"$NODE_OPTIONS --test-reporter=junit --test-reporter-destination=\"{report}\""
        return ["sh", "-c", f'npm test --node-options="{options}"']
    if "vitest" in script:
        return ["npm", "test", "--", "--reporter=junit", "--outputFile={report}"]
    if "mocha" in script:
        return ["npm", "test", "--", "--reporter=xunit", "--reporter-option=output={report}"]
    if "jest" in script and '"jest-junit"' in manifest:
        # By default a file is named after its first `describe`, so adding one would rename all of its tests.
        settings = ["JEST_JUNIT_OUTPUT_FILE={report}", "JEST_JUNIT_SUITE_NAME={filepath}"]
        return ["env", *settings, "npm", "test", "--", "--reporters=jest-junit"]
    return None
