"""The interpreter and environment that code under test gets."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from ..records.base import replace
from ..records.errors import KaizenError
from ..records.protocols import Workspace
from ..records.suite import Suite
from ..redact import FORGE_TOKENS, is_secret, learn
from ..targets.process import CHILD_DIR, moved_path

# Set inside a git hook, these would point a worktree's git commands at the user's checkout.
_GIT_PLACES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")
_ENV_FILES = (".env", ".env.local", ".env.test")
_EXAMPLES = (".env.example", ".env.sample", ".env.template")
# Of this day, so that workers on other machines have it too.
_SEED = str(int(time.time() // 86400))


def load_env(suite: Suite, top: Path) -> dict[str, str]:
    """The real environment over the project's `.env` files, of which the nearest to the suite wins."""
    env: dict[str, str] = {}
    for file, values in read_env_files(suite, top).items():
        learn(values)
        if file.name in _ENV_FILES:
            env |= values
    learn(os.environ)
    return env | dict(os.environ)


def read_env_files(suite: Suite, top: Path) -> dict[Path, dict[str, str]]:
    """The files that Kaizen loads, in that order, and the other `.env.*` files, which an agent may load itself."""
    found = {}
    for folder in _env_folders(suite, top):
        for file in sorted(set(folder.glob(".env.*")) - {folder / name for name in (*_ENV_FILES, *_EXAMPLES)}):
            with contextlib.suppress(KaizenError):
                found[file] = _read(file)
        found |= {folder / name: _read(folder / name) for name in _ENV_FILES}
    return found


def tree_env(suite: Suite, top: Path, tree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """`env` as it is for a worktree: with the values of the tree's tracked `.env` files, and with paths moved there.

    For agents that read `.env` themselves, each untracked one is written there, with only what `env` holds.
    """
    files = [folder / name for folder in _env_folders(suite, top) for name in _ENV_FILES if folder.is_relative_to(top)]
    copies = {file: tree / file.relative_to(top) for file in files}
    typed = {name: value for file in files for name, value in _read(file).items()}
    held = {
        name: value for file, copy in copies.items() for name, value in _read(copy if copy.exists() else file).items()
    }
    env = without_forge_tokens(
        {name: held.get(name, value) if typed.get(name) == value else value for name, value in env.items()}
    )
    env = {
        name: moved_path(value, str(top), str(tree)) if name not in ("PWD", "OLDPWD", "HOME") else value
        for name, value in env.items()
    }
    for file, copy in copies.items():
        if file.is_file() and copy.parent.is_dir() and not copy.exists():
            lines = (f"{name}={json.dumps(env[name], ensure_ascii=False)}\n" for name in _read(file) if name in env)
            copy.write_bytes(os.fsencode("".join(lines)))
    return env


def without_forge_tokens(env: Mapping[str, str]) -> dict[str, str]:
    tokens = {env[name] for name in FORGE_TOKENS if env.get(name)}
    return {name: value for name, value in env.items() if not any(token in value for token in tokens)}


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_secret(name, value) and name != "SSH_AUTH_SOCK"}


def without_prefect(env: Mapping[str, str]) -> dict[str, str]:
    """With the variables of a flow's process, an agent or a fixer could read every Secret block."""
    return {name: value for name, value in env.items() if not name.startswith("PREFECT_")}


def in_checkout(suite: Suite, top: Path, env: Mapping[str, str]) -> Workspace:
    environments = (folder / name for folder in _up_to(suite.root, top) for name in (".venv", "venv"))
    own = next((folder for folder in environments if (folder / "bin/python").exists()), None)
    python = own / "bin/python" if own else Path(sys.executable)
    env = {name: value for name, value in without_forge_tokens(env).items() if name not in _GIT_PLACES}
    # The project's environment leads the PATH. Ours only fills in for a `python` or `pytest` that is missing there.
    path = [str(python.parent), env.get("PATH", os.defpath)]
    env |= {
        "PATH": os.pathsep.join(path if own else reversed(path)),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(CHILD_DIR), env.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
    }
    return Workspace(suite.root, top, env, str(python), suite.model)


def in_worktree(suite: Suite, top: Path, env: Mapping[str, str], tree: Path, *, fresh: bool) -> Workspace:
    """Like the checkout's workspace, but with the code of `tree`."""
    workspace = in_checkout(replace(suite, root=tree / suite.root.relative_to(top)), tree, env)
    moved = {
        "KAIZEN_CHECKOUT": str(top),
        "KAIZEN_TREE": str(tree),
        "UV_NO_SYNC": "1",  # Or `uv run` would install everything again.
    }
    if (top / ".git").is_file():  # A linked worktree may share an environment that points at the main one.
        moved["KAIZEN_MAIN"] = (top / ".git").read_text().removeprefix("gitdir: ").partition("/.git/worktrees/")[0]
    # Forks share their parent's hash seed, so unless both arms have the same, one draw of it looks like a patch.
    seed = {"PYTHONHASHSEED": _SEED} if fresh and env.get("PYTHONHASHSEED", "random") == "random" else {}
    env = {name: value for name, value in workspace.env.items() if name != "PYTHONPYCACHEPREFIX"} | moved | seed
    return replace(workspace, env=env, fresh=fresh)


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
