"""Kaizen Agent's `--better-ai`."""

import dataclasses

from ..experiment.session import Session
from ..models.providers import Role, choose

_STRONGER = {"anthropic": "claude-opus-5-6", "openai": "gpt-6.3-astra", "google": "gemini-3.1-pro-preview"}


def with_stronger_model(session: Session, role: Role) -> Session:
    """The session with its provider's strongest model in this role, unless the suite names a model.

    It is set in the environment, since `fix` reads the suite again from its base.
    """
    settings = session.suite.model
    provider, model = choose(role, settings, session.env)
    if getattr(settings, f"{role}_model") or settings.base_url or settings.azure or provider not in _STRONGER:
        session.watcher.note(f"--better-ai leaves the {role} as it was chosen: {provider}:{model}.")
        return session
    chosen = {f"KAIZEN_{role.upper()}_MODEL": f"{provider}:{_STRONGER[provider]}"}
    return dataclasses.replace(session, env=session.env | chosen)
