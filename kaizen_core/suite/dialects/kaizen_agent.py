"""Translates Kaizen Agent's suite files. "Upstream" here means Kaizen Agent."""

import os
import shlex
from pathlib import Path
from typing import Any

from ...records.base import as_list
from ...records.suite import ENV_FILES, Settings, SuiteFile
from ..source import Source
from .common import SEQUENTIAL_SETTINGS, folders_to_repo_top, known_fields, section
from .kaizen_agent_code import AgentCode
from .kaizen_agent_steps import translate_evaluation, translate_step

_WORKSPACE_MARKERS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "package.json", "Cargo.toml", "go.mod"),
    *("composer.json", "src", "lib", "app", "main", "tests", "docs"),
)


def translate(raw: dict[str, Any], source: Source, path: Path) -> tuple[dict[str, Any], Path]:
    """Return the suite in Kaizen's dialect, and the folder that it runs in. Kaizen's own keys may be mixed in."""
    key = "tests" if "tests" in raw and "steps" not in raw else "steps"
    if not raw.get("file_path"):
        raise source.error("`file_path` is missing. Name the agent's source file.")
    if not (steps := as_list(raw.get(key))):
        raise source.at(key).error("the suite has no `steps`. Add one, with a `name` and an `input`.")
    root = _working_folder(path)

    def locate(name: Any) -> str:
        """A file's path from the root. Upstream's working directory may have been any folder above the suite."""
        found = (folder / str(name) for folder in (root, *folders_to_repo_top(path.parent)))
        return os.path.relpath(next(filter(os.path.exists, found), root / str(name)), root)

    files = {name: list(map(locate, as_list(raw.get(name)))) for name in ("files_to_fix", "referenced_files")}
    code = AgentCode(raw, source, path, root, [root / name for name in files["referenced_files"]])
    shared = translate_evaluation(section(raw, "evaluation", source), source.at("evaluation"))
    hooks = _hooks(section(raw, "lifecycle", source).get("between_runs"), root)
    cases: dict[str, dict[str, Any]] = {}
    for index, step in enumerate(steps):
        case, method = translate_step(step, shared, locate, source.at(key, index))
        name = str(step.get("name") or f"step-{index + 1}")
        while name in cases:
            name = f"{name} ({index + 1})"
        agent = code.agent(method, source.at(key, index))
        cases[name] = case | {"id": step.get("id", name), "agent": agent, "hooks": hooks}
    suite = known_fields(raw, SuiteFile) | {
        "agent": None,
        "env_files": raw.get("env_files", [*ENV_FILES, ".env.test"]),
        "model": raw["model"] if isinstance(raw.get("model"), dict) else {},  # Upstream ignores a model's name here.
        "cases": list(cases.values()),
        "settings": SEQUENTIAL_SETTINGS | known_fields(section(raw, "settings", source), Settings),
        "fixer": files | {"max_retries": raw.get("max_retries") or 2} | section(raw, "fixer", source),
        "gate": {"base_branch": raw.get("base_branch")} | section(raw, "gate", source),
    }
    return suite, root


def _working_folder(path: Path) -> Path:
    """The folder that agents run in.

    Upstream uses the working directory. So do we, if it contains the suite and is inside the suite's repository.
    """
    cwd, folders = Path.cwd(), folders_to_repo_top(path.parent)
    if (folders[-1] / ".git").exists():
        return cwd if cwd in folders else path.parent
    return cwd if cwd in path.parents[:-1] else path.parent


def _hooks(command: Any, root: Path) -> dict[str, Any] | None:
    """Translate `between_runs`, which runs before every step, in the nearest folder that looks like a project root."""
    if not command:
        return None
    marked = (
        folder for folder in folders_to_repo_top(root) if any((folder / name).exists() for name in _WORKSPACE_MARKERS)
    )
    workspace = next(marked, root)
    if workspace != root and isinstance(command, str):
        command = f"cd {shlex.quote(os.path.relpath(workspace, root))} || exit; {command}"
    return {"setup": command, "required": False}
