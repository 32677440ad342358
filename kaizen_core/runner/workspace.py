"""The interpreter and environment that code under test gets."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..records.protocols import Workspace
from ..records.suite import Suite
from ..redact import FORGE_TOKENS, is_secret, learn
from ..targets.process import CHILD

# Set inside a git hook, these would point a worktree's git commands at the user's checkout.
_GIT_PLACES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")


def load_env(suite: Suite, top: Path) -> dict[str, str]:
    """The real environment over the project's `.env` files, of which the nearest to the suite wins."""
    env: dict[str, str] = {}
    for _, values in _env_files(suite, top):
        learn(values)
        env |= {name: os.fsdecode(value.encode()) for name, value in values.items()}  # As `os.environ` holds them.
    learn(os.environ)
    return env | dict(os.environ)


def write_env_files(suite: Suite, top: Path, tree: Path, env: Mapping[str, str]) -> None:
    """For agents that read `.env` themselves: a copy with only what they would find in their environment."""
    allowed = without_forge_tokens(env)
    for file, values in _env_files(suite, top):
        if file.is_relative_to(top) and (copy := tree / file.relative_to(top)).parent.is_dir() and not copy.exists():
            lines = (f"{name}={json.dumps(allowed[name], ensure_ascii=False)}\n" for name in values if name in allowed)
            copy.write_bytes(os.fsencode("".join(lines)))


def without_forge_tokens(env: Mapping[str, str]) -> dict[str, str]:
    tokens = {env[name] for name in FORGE_TOKENS if env.get(name)}
    return {name: value for name, value in env.items() if not any(token in value for token in tokens)}


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_secret(name, value) and name != "SSH_AUTH_SOCK"}


def in_checkout(suite: Suite, top: Path, env: Mapping[str, str]) -> Workspace:
    environments = (folder / name for folder in _up_to(suite.root, top) for name in (".venv", "venv"))
    own = next((folder for folder in environments if (folder / "bin/python").exists()), None)
    python = own / "bin/python" if own else Path(sys.executable)
    env = {name: value for name, value in without_forge_tokens(env).items() if name not in _GIT_PLACES}
    # The project's environment leads the PATH. Ours only fills in for a `python` or `pytest` that is missing there.
    path = [str(python.parent), env.get("PATH", os.defpath)]
    env |= {
        "PATH": os.pathsep.join(path if own else reversed(path)),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(CHILD), env.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
    }
    return Workspace(suite.root, top, env, str(python), suite.model)


def in_worktree(suite: Suite, top: Path, env: Mapping[str, str], tree: Path, *, fresh: bool) -> Workspace:
    """Like the checkout's workspace, but with the code of `tree`."""
    checkout = in_checkout(suite, top, env)
    moved = {
        "KAIZEN_CHECKOUT": str(top),
        "KAIZEN_TREE": str(tree),
        "UV_NO_SYNC": "1",  # Or `uv run` would point the user's own environment at the worktree.
    }
    env = {name: value for name, value in checkout.env.items() if name != "PYTHONPYCACHEPREFIX"} | moved
    return Workspace(tree / suite.root.relative_to(top), tree, env, checkout.python, suite.model, fresh)


def _up_to(root: Path, top: Path) -> list[Path]:
    return [root, *(folder for folder in root.parents if folder.is_relative_to(top))]


def _env_files(suite: Suite, top: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    folders = dict.fromkeys([*reversed(_up_to(suite.root, top)), suite.path.parent])
    for file in (folder / name for folder in folders for name in (".env", ".env.local", ".env.test")):
        if file.is_file():
            from ..suite.dotenv import read_dotenv

            yield file, read_dotenv(file)
