"""Kaizen Agent's suite files, in our dialect."""

import os
import shlex
from pathlib import Path
from typing import Any

from ...records.base import as_list
from ...records.suite import Settings, SuiteFile
from ..source import Source
from .kaizen_agent_code import AgentCode
from .kaizen_agent_steps import evaluation, translate_step
from .kaizen_common import IN_ORDER, only, section, up_to_top

_WORKSPACE_MARKS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "package.json", "Cargo.toml", "go.mod"),
    *("composer.json", "src", "lib", "app", "main", "tests", "docs"),
)


def translate(raw: dict[str, Any], source: Source, path: Path) -> tuple[dict[str, Any], Path]:
    """The suite, and the folder that it runs in. Our own keys may be mixed in."""
    key = "tests" if "tests" in raw and "steps" not in raw else "steps"
    if not raw.get("file_path"):
        raise source.error("`file_path` is missing. Name the agent's source file.")
    if not (steps := as_list(raw.get(key))):
        raise source.at(key).error("the suite has no `steps`. Add one, with a `name` and an `input`.")
    root = _root(path)

    def locate(name: Any) -> str:
        """Upstream reads these from the working directory, which may have been any folder above the file."""
        found = (folder / str(name) for folder in (root, *up_to_top(path.parent)))
        return os.path.relpath(next(filter(os.path.exists, found), root / str(name)), root)

    files = {name: list(map(locate, as_list(raw.get(name)))) for name in ("files_to_fix", "referenced_files")}
    code = AgentCode(raw, source, path, root, [root / name for name in files["referenced_files"]])
    shared = evaluation(section(raw, "evaluation", source), source.at("evaluation"))
    hooks = _hooks(section(raw, "lifecycle", source).get("between_runs"), root)
    cases: dict[str, dict[str, Any]] = {}
    for index, step in enumerate(steps):
        case, method = translate_step(step, shared, locate, source.at(key, index))
        name = str(step.get("name") or f"step-{index + 1}")
        while name in cases:
            name = f"{name} ({index + 1})"
        agent = code.agent(method, source.at(key, index))
        cases[name] = case | {"id": step.get("id", name), "agent": agent, "hooks": hooks}
    suite = only(raw, SuiteFile) | {
        "agent": None,
        "model": raw["model"] if isinstance(raw.get("model"), dict) else {},  # A name here never chose the judge.
        "cases": list(cases.values()),
        "settings": IN_ORDER | only(section(raw, "settings", source), Settings),
        "fixer": files | {"max_retries": raw.get("max_retries") or 2} | section(raw, "fixer", source),
        "gate": {"base_branch": raw.get("base_branch")} | section(raw, "gate", source),
    }
    return suite, root


def _root(path: Path) -> Path:
    """Upstream's agents run in the working directory. Ours do if that holds the suite, and is in its repository."""
    here, folders = Path.cwd(), up_to_top(path.parent)
    if (folders[-1] / ".git").exists():
        return here if here in folders else path.parent
    return here if here in path.parents[:-1] else path.parent


def _hooks(command: Any, root: Path) -> dict[str, Any] | None:
    """`between_runs` runs before every step, in the nearest folder that looks like the top of a project."""
    if not command:
        return None
    marked = (folder for folder in up_to_top(root) if any((folder / name).exists() for name in _WORKSPACE_MARKS))
    if (workspace := next(marked, root)) != root and isinstance(command, str):
        command = f"cd {shlex.quote(os.path.relpath(workspace, root))} || exit; {command}"
    return {"setup": command, "required": False}
