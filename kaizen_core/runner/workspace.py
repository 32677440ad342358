"""The interpreter and environment that code under test gets."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..records.errors import KaizenError
from ..records.protocols import Workspace
from ..records.suite import Suite
from ..redact import FORGE_TOKENS, is_secret, learn
from ..targets.process import CHILD_DIR
from .interpreter import find_python

# Set inside a git hook, these would point a trial's git commands at the user's repository.
_GIT_PLACES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")
_EXAMPLES = (".env.example", ".env.sample", ".env.template")


def load_env(suite: Suite, top: Path) -> dict[str, str]:
    """The real environment over the project's `.env` files."""
    learn(os.environ)
    return env_from_files(suite, top) | dict(os.environ)


def env_from_files(suite: Suite, top: Path) -> dict[str, str]:
    """What the suite's `env_files` set. The nearest to the suite wins. The secrets of every such file are learnt."""
    files = read_env_files(suite, top)
    for values in files.values():
        learn(values, from_file=True)
    loaded = (folder / name for folder in _env_folders(suite, top) for name in suite.env_files)
    return {name: value for file in loaded for name, value in files.get(file, {}).items()}


def read_env_files(suite: Suite, top: Path) -> dict[Path, dict[str, str]]:
    """The files that Kaizen loads, and the other `.env` files beside them, which an agent may load itself."""
    found: dict[Path, dict[str, str]] = {}
    for folder in _env_folders(suite, top):
        loaded = [folder / name for name in suite.env_files]
        found |= env_files_in(folder, except_for=loaded)
        found |= {file: _read(file) for file in loaded}
    return {file: values for file, values in found.items() if values}


def env_files_in(folder: Path, except_for: Iterable[Path] = ()) -> dict[Path, dict[str, str]]:
    """Every `.env` file in a folder that can be read, and is not an example."""
    found = {}
    for file in sorted({folder / ".env", *folder.glob(".env.*")} - {*except_for, *(folder / n for n in _EXAMPLES)}):
        with contextlib.suppress(KaizenError):
            found[file] = _read(file)
    return found


def forge_tokens(env: Mapping[str, str]) -> set[str]:
    return {env[name] for name in FORGE_TOKENS if env.get(name)}


def without_forge_tokens(env: Mapping[str, str]) -> dict[str, str]:
    tokens = forge_tokens(env)
    return {name: value for name, value in env.items() if not any(token in value for token in tokens)}


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_secret(name, value) and name != "SSH_AUTH_SOCK"}


def without_prefect(env: Mapping[str, str]) -> dict[str, str]:
    """With the variables of a flow's process, an agent or a fixer could read every Secret block."""
    return {name: value for name, value in env.items() if not name.startswith("PREFECT_")}


def project_python(suite: Suite, top: Path, env: Mapping[str, str]) -> Path | None:
    return find_python(_up_to(suite.root, top), env)


def make_workspace(suite: Suite, top: Path, env: Mapping[str, str], python: Path | None) -> Workspace:
    """`python` is the project's own interpreter, if it has one."""
    env = {name: value for name, value in without_forge_tokens(env).items() if name not in _GIT_PLACES}
    # The project's environment leads the PATH. Ours only fills in for a `python` or `pytest` that is missing there.
    path = env.get("PATH", os.defpath)
    folders = [str(python.parent), path] if python else [path, str(Path(sys.executable).parent)]
    env |= {
        "PATH": os.pathsep.join(folders),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(CHILD_DIR), env.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
    }
    return Workspace(suite.root, top, env, str(python or sys.executable), suite.model)


def in_checkout(suite: Suite, top: Path, env: Mapping[str, str]) -> Workspace:
    return make_workspace(suite, top, env, project_python(suite, top, env))


def _up_to(root: Path, top: Path) -> list[Path]:
    return [root, *(folder for folder in root.parents if folder.is_relative_to(top))]


def _env_folders(suite: Suite, top: Path) -> list[Path]:
    return list(dict.fromkeys([*reversed(_up_to(suite.root, top)), suite.path.parent]))


def _read(file: Path) -> dict[str, str]:
    if not file.is_file():
        return {}
    from ..suite.dotenv import read_dotenv

    # As `os.environ` would hold them.
    return {name: os.fsdecode(value.encode()) for name, value in read_dotenv(file).items()}
