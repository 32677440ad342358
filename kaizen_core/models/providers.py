"""Works out, from the suite and the environment, which model to ask, where, and with what key."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..records.errors import KaizenError
from ..records.suite import Azure, Models

Role = Literal["judge", "fixer", "runner"]


class Provider(NamedTuple):
    keys: tuple[str, ...]
    url_variable: str
    url: str = ""
    small: str = ""
    large: str = ""
    """The defaults: the fixer gets the large model, and the judge and the runner the small one."""


PROVIDERS = {
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        "claude-haiku-5-5",
        "claude-sonnet-5-6",
    ),
    "openai": Provider(
        ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1", "gpt-6-luna", "gpt-6.2-sol"
    ),
    "google": Provider(
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        "gemini-3.8-flash",
        "gemini-3.8-flash",
    ),
    "azure": Provider(("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT"),
    "ollama": Provider(("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", "http://localhost:11434/v1"),
}
_ALIASES = {"gemini": "google", "google_genai": "google", "azure_openai": "azure"}
_FAMILIES = {"gpt-": "openai", "gemini-": "google"}


class Endpoint(NamedTuple):
    provider: str
    model: str
    api: Literal["messages", "chat", "responses"]
    url: str
    key: str | None
    """None for a server that needs none, and for Azure with an Entra identity."""
    key_variable: str
    api_version: str | None = None


def choose(role: Role, settings: Models, env: Mapping[str, str]) -> tuple[str, str]:
    """The provider and the model. A provider that is not in `PROVIDERS` is a module of the user's."""
    if name := getattr(settings, f"{role}_model"):
        return _split(name)
    if settings.base_url or settings.azure:
        # These addresses serve whatever the user put there, so another role's model is the only fair guess.
        if name := settings.judge_model or settings.fixer_model or settings.runner_model:
            return _split(name)
        example = "azure:DEPLOYMENT" if settings.azure else "openai:NAME"
        raise KaizenError(f"The suite gives a model address but no model. Set `model.{role}_model: {example}`.")
    if name := env.get(f"KAIZEN_{role.upper()}_MODEL"):
        return _split(name)
    if role == "judge" and env.get("LLM_MODEL_NAME", "").startswith("gemini-"):
        return _split(env["LLM_MODEL_NAME"])  # How Kaizen Agent's users chose their judge.
    for name, provider in PROVIDERS.items():
        if provider.small and any(map(env.get, provider.keys)):
            return name, provider.large if role == "fixer" else provider.small
    raise KaizenError(
        f"The {role} needs a model, and no key is set. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY in the "
        f"environment or in .env, or name a local or Azure model in `model.{role}_model`, such as ollama:NAME."
    )


def locate(name: str, model: str, settings: Models, env: Mapping[str, str]) -> Endpoint:
    provider = PROVIDERS[name]
    variable = next((key for key in provider.keys if env.get(key)), provider.keys[0])
    key = env.get(variable, "").strip() or None
    if key and not (key.isascii() and key.isprintable()):
        raise KaizenError(f"{variable} holds characters that no key has. Copy the key again.")
    given = settings.base_url if _owns_base_url(name, settings) else None
    url = (settings.azure.endpoint if name == "azure" and settings.azure else given) or env.get(provider.url_variable)
    url = url or provider.url
    if not url.startswith(("http://", "https://")):
        setting = "model.azure.endpoint" if name == "azure" else "model.base_url"
        raise KaizenError(f"{name}:{model} needs an http(s) address in `{setting}` or {provider.url_variable}.")
    if name == "azure":
        return _azure(model, settings.azure or Azure(url), key, variable)
    own_server = given or name == "ollama" or (name == "openai" and url != provider.url)
    if not key and not own_server:
        raise KaizenError(f"{name}:{model} needs a key. Set {variable} in the environment or in .env.")
    if name == "anthropic":
        return Endpoint(name, model, "messages", url, key, variable)
    # OpenAI's newer models take tools on Responses only, and compatible servers all speak chat completions.
    return Endpoint(name, model, "responses" if url == PROVIDERS["openai"].url else "chat", url, key, variable)


def _split(name: str) -> tuple[str, str]:
    provider, colon, model = name.partition(":")
    if not colon:
        return next((owner for family, owner in _FAMILIES.items() if name.startswith(family)), "anthropic"), name
    if not model:
        raise KaizenError(f"{name!r} names no model. Write it as provider:model.")
    return _ALIASES.get(provider, provider), model


def _owns_base_url(provider: str, settings: Models) -> bool:
    """With a local judge and a hosted fixer, the address is the local one's, and the hosted key must not go there."""
    names = (settings.judge_model, settings.fixer_model, settings.runner_model)
    local = {_split(name)[0] for name in names if name} & {"openai", "ollama"}
    return provider == min(local) if local else True


def _azure(deployment: str, azure: Azure, key: str | None, variable: str) -> Endpoint:
    if azure.auth_mode not in (None, "api_key", "azure_ad"):
        raise KaizenError(f"`model.azure.auth_mode` is {azure.auth_mode!r}. It must be api_key or azure_ad.")
    if azure.auth_mode == "api_key" and not key:
        raise KaizenError(f"azure:{deployment} needs a key. Set {variable}, or use `auth_mode: azure_ad`.")
    key = None if azure.auth_mode == "azure_ad" else key
    if azure.api_version and not azure.use_responses_api:
        return Endpoint("azure", deployment, "chat", azure.endpoint, key, variable, azure.api_version)
    url = f"{azure.endpoint.rstrip('/').removesuffix('/openai/v1')}/openai/v1/"
    return Endpoint("azure", deployment, "responses" if azure.use_responses_api else "chat", url, key, variable)
