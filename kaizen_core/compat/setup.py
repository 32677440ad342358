"""Kaizen Agent's `setup` commands: the keys that an environment provides."""

import contextlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..models.providers import PROVIDERS
from ..records.report import Grid, Report, Text
from ..records.suite import Suite
from ..redact import FORGE_TOKENS
from ..repo.checkout import read_checkout
from ..runner.workspace import load_env

_EXAMPLE = """\
# Copy this file to .env, and keep that out of git. The real environment wins over it.

# A model for the judge and the fixer. One key is enough, and the first that is set is used.
ANTHROPIC_API_KEY=
OPENAI_API_KEY=
GOOGLE_API_KEY=

# For pull requests.
GITHUB_TOKEN=
"""


class Need(NamedTuple):
    feature: str
    purpose: str
    variables: tuple[str, ...]
    """Any one will do."""
    required: bool
    met_by: str | None


def environment_report(folder: Path, features: Collection[str], exit_code: int) -> Report:
    """Which keys are set. The report has `exit_code` if a required one is not."""
    found = _needs(folder, features)
    missing = [need for need in found if need.required and not need.met_by]
    remedies = "; ".join(f"for {need.purpose}, set {' or '.join(need.variables)}" for need in missing)
    rows = [[need.feature, need.purpose, f"{need.met_by} is set" if need.met_by else "not set"] for need in found]
    return Report(
        f"Missing from the environment and from .env: {remedies}." if missing else "Nothing required is missing.",
        [Grid(["feature", "for", "status"], rows)],
        {"ok": not missing, "needs": [need._asdict() for need in found]},
        exit_code if missing else 0,
        neutral=bool(missing) and not exit_code,
    )


def example_report(folder: Path) -> Report:
    """Write `.env.example`, unless there is one."""
    path = folder / ".env.example"
    written = False
    with contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
        file.write(_EXAMPLE)
        written = True
    summary = f"Wrote {path}." if written else f"{path} is already there, and was left as it is."
    step = Text("Copy it to .env, fill that in, and keep it out of git.")
    return Report(summary, [step], {"path": str(path), "written": written})


def folder_environment(folder: Path) -> tuple[Path, dict[str, str]]:
    """The top of the folder's repository, and the environment that a suite in that folder would get."""
    folder = folder.resolve()
    top = read_checkout(folder).top
    return top, load_env(Suite(folder.name, folder / "kaizen.yaml", folder, []), top)


def _needs(folder: Path, features: Collection[str]) -> list[Need]:
    _, env = folder_environment(folder)
    keys = {name: provider.keys for name, provider in PROVIDERS.items()}
    wanted = [
        ("core", "a model", tuple(key for name in keys if PROVIDERS[name].small for key in keys[name])),
        ("github", "pull requests", FORGE_TOKENS),
        *(("optional", f"{name} models", variables) for name, variables in keys.items()),
    ]
    return [
        Need(feature, purpose, names, feature != "optional", next((n for n in names if env.get(n, "").strip()), None))
        for feature, purpose, names in wanted
        if feature in features
    ]
