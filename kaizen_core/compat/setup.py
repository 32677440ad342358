"""The keys and models that a folder's environment provides."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..loop.session import Session
from ..models.providers import PROVIDERS, Role, choose
from ..records.suite import Suite
from ..redact import FORGE_TOKENS
from ..repo.state import look
from ..runner.workspace import load_env

_STRONGER = {"anthropic": "claude-opus-5-6", "openai": "gpt-6.3-astra", "google": "gemini-3.1-pro-preview"}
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


def surroundings(folder: Path) -> tuple[Path, dict[str, str]]:
    """The top of the folder's repository, and the environment that a suite in that folder would get."""
    folder = folder.resolve()
    top = look(folder).top
    return top, load_env(Suite(folder.name, folder / "kaizen.yaml", folder, []), top)


def needs(folder: Path, features: Collection[str]) -> list[Need]:
    _, env = surroundings(folder)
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


def write_example(path: Path) -> bool:
    """False if the file was there already."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_EXAMPLE)
    except FileExistsError:
        return False
    return True


def with_stronger_model(session: Session, role: Role) -> Session:
    """Through the environment, since `fix` reads the suite afresh from its base. A model that the suite names stays."""
    settings = session.suite.model
    provider, model = choose(role, settings, session.env)
    if getattr(settings, f"{role}_model") or settings.base_url or settings.azure or provider not in _STRONGER:
        session.watcher.note(f"--better-ai leaves the {role} as it was chosen: {provider}:{model}.")
        return session
    chosen = {f"KAIZEN_{role.upper()}_MODEL": f"{provider}:{_STRONGER[provider]}"}
    return dataclasses.replace(session, env=session.env | chosen)
