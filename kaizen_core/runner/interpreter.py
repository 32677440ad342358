"""Finds the project's Python as its developer would expect."""

import contextlib
import functools
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

_MANAGERS = {"poetry.lock": ("poetry", "env", "info", "--path"), "Pipfile": ("pipenv", "--venv")}
_CONDA_NAME = re.compile(r"^name:\s*['\"]?([\w.-]+)", re.MULTILINE)


def find_python(folders: Sequence[Path], env: Mapping[str, str]) -> Path | None:
    """The interpreter of the project whose folders these are, nearest first. None if it has no environment."""
    pythons = (environment / "bin/python" for environment in _environments(folders, env))
    return next((python for python in pythons if python.exists()), None)


def _environments(folders: Sequence[Path], env: Mapping[str, str]) -> Iterator[Path]:
    # Kaizen's own environment may be active only to put `kaizen` on the PATH, and conda's `base` is active by default.
    active = env.get("VIRTUAL_ENV") or (env.get("CONDA_DEFAULT_ENV") != "base" and env.get("CONDA_PREFIX"))
    if active and Path(active).resolve() != Path(sys.prefix).resolve():
        yield Path(active)
    for folder in folders:
        if named := env.get("UV_PROJECT_ENVIRONMENT"):
            yield folder / named
        yield from (folder / ".venv", folder / "venv")
    for folder in folders:
        for marker, command in _MANAGERS.items():
            if (folder / marker).exists() and (program := shutil.which(command[0], path=env.get("PATH"))):
                yield from _ask((program, *command[1:]), folder)
        for file in (folder / "environment.yml", folder / "environment.yaml"):
            if file.is_file() and (name := _CONDA_NAME.search(file.read_text("utf-8", "replace"))):
                yield from (path for path in _conda_environments() if path.name == name[1])


@functools.cache
def _ask(command: tuple[str, ...], folder: Path) -> list[Path]:
    """Ask a package manager where it keeps the project's environment. It would name an active one instead."""
    argv = ["env", "-u", "VIRTUAL_ENV", "-u", "CONDA_PREFIX", *command]
    with contextlib.suppress(subprocess.SubprocessError):
        said = subprocess.check_output(
            argv, cwd=folder, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=60, text=True
        )
        return [Path(line) for line in said.splitlines()[-1:]]
    return []


def _conda_environments() -> list[Path]:
    """Conda and mamba list every environment that they make in this file."""
    listing = Path.home() / ".conda/environments.txt"
    return [Path(line) for line in listing.read_text().splitlines()] if listing.is_file() else []
