"""Resolves a role's model, URL and API key from the suite and the environment."""

from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from ..records.base import as_list
from ..records.errors import KaizenError
from ..records.suite import Azure, Models, Price

Role = Literal["judge", "fixer", "runner", "user"]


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
    "bedrock": Provider(("AWS_BEARER_TOKEN_BEDROCK",), "ANTHROPIC_BEDROCK_BASE_URL"),
    "bedrock_mantle": Provider(("AWS_BEARER_TOKEN_BEDROCK",), "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
    "vertex": Provider(("GOOGLE_OAUTH_ACCESS_TOKEN",), "ANTHROPIC_VERTEX_BASE_URL"),
}
CLOUDS = {"bedrock": "bedrock", "bedrock_mantle": "bedrock", "vertex": "vertex"}
"""The providers that serve Claude under a cloud's own credentials, each with the extra that installs its library."""
_ALIASES = {"gemini": "google", "google_genai": "google", "azure_openai": "azure", "vertex_ai": "vertex"}
_FAMILIES = {"gpt-": "openai", "gemini-": "google"}


class ModelEndpoint(NamedTuple):
    provider: str
    model: str
    api: Literal["messages", "chat", "responses"] | None
    """None for chat completions, unless the server asks for Responses."""
    url: str
    """Empty for a cloud's usual address, which its client derives from the region."""
    key: str | None
    """None for a server that needs none, and for a cloud's own sign-in."""
    credential: str
    """What to check if the request is refused: usually the key's variable."""
    env: Mapping[str, str]
    prices: Mapping[str, Price]
    api_version: str | None = None

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"


class ModelName(NamedTuple):
    provider: str
    model: str


def choose(role: Role, settings: Models, env: Mapping[str, str]) -> ModelName:
    """Pick the model for a role. A provider that is not in `PROVIDERS` is the name of a user's module."""
    if name := getattr(settings, f"{role}_model"):
        return _parse_name(name)
    if settings.base_url or settings.azure:
        # A custom server has no known default model, so use the one configured for another role.
        # The agent's own model may differ between two arms, which must meet the same user.
        if names := as_list(settings.judge_model) if role == "user" else _configured_models(settings):
            return _parse_name(names[0])
        example = "azure:DEPLOYMENT" if settings.azure else "openai:NAME"
        raise KaizenError(f"The suite gives a model address but no model. Set `model.{role}_model: {example}`.")
    if name := env.get(f"KAIZEN_{role.upper()}_MODEL"):
        return _parse_name(name)
    if role == "judge" and env.get("LLM_MODEL_NAME", "").startswith("gemini-"):
        return _parse_name(env["LLM_MODEL_NAME"])  # How Kaizen Agent's users chose their judge.
    for name, provider in PROVIDERS.items():
        if provider.small and any(map(env.get, provider.keys)):
            return ModelName(name, provider.large if role == "fixer" else provider.small)
    who = "simulated user" if role == "user" else role
    raise KaizenError(
        f"The {who} needs a model, and no key is set. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY in the "
        f"environment or in .env, or name a local or Azure model in `model.{role}_model`, such as ollama:NAME."
    )


def locate(name: str, model: str, settings: Models, env: Mapping[str, str]) -> ModelEndpoint:
    """Find the provider's URL, key and wire format. Raises `KaizenError` if a setting is missing or invalid."""
    provider = PROVIDERS[name]
    variable = next((key for key in provider.keys if env.get(key)), provider.keys[0])
    key = env.get(variable, "").strip() or None
    if key and not (key.isascii() and key.isprintable()):
        raise KaizenError(f"{variable} contains characters that are not valid in a key. Copy the key again.")
    base_url = settings.base_url if _owns_base_url(name, settings) else None
    configured = settings.azure.endpoint if name == "azure" and settings.azure else base_url
    url = configured or env.get(provider.url_variable) or provider.url
    if not url.startswith(("http://", "https://")) and (url or name not in CLOUDS):
        setting = "model.azure.endpoint" if name == "azure" else "model.base_url"
        raise KaizenError(f"{name}:{model} needs an http(s) address in `{setting}` or {provider.url_variable}.")
    endpoint = ModelEndpoint(name, model, "chat", url, key, variable, env, settings.prices)
    if name == "azure":
        return _azure(endpoint._replace(api=settings.api), settings.azure or Azure(url))
    if name in CLOUDS:
        own_sign_in = "your Google Cloud credentials" if name == "vertex" else "your AWS credentials"
        return endpoint._replace(api="messages", credential=variable if key else own_sign_in)
    is_openai = _is_openai(url)
    needs_key = is_openai or not (base_url or name in ("ollama", "openai"))
    if needs_key and not key:
        raise KaizenError(f"{name}:{model} needs a key. Set {variable} in the environment or in .env.")
    if name == "openai":
        # OpenAI's newer models take tools on Responses only, and compatible servers all speak chat completions.
        return endpoint._replace(api=settings.api or ("responses" if is_openai else None))
    return endpoint._replace(api="messages") if name == "anthropic" else endpoint


def _is_openai(url: str) -> bool:
    """Whether it is OpenAI's own API, in any region."""
    try:
        return f".{urlsplit(url).hostname}".endswith(".api.openai.com")
    except ValueError as problem:
        raise KaizenError(f"The model's address is not a valid URL: {problem}. Check `model.base_url`.") from problem


def _parse_name(name: str) -> ModelName:
    provider, colon, model = name.partition(":")
    if not colon:
        inferred = next((owner for family, owner in _FAMILIES.items() if name.startswith(family)), "anthropic")
        return ModelName(inferred, name)
    if not model:
        raise KaizenError(f"{name!r} names no model. Write it as provider:model.")
    return ModelName(_ALIASES.get(provider, provider), model)


def _configured_models(settings: Models) -> list[str]:
    roles = (settings.judge_model, settings.fixer_model, settings.runner_model)
    return [*filter(None, roles), *settings.agent_models, *as_list(settings.user_model)]


def _owns_base_url(provider: str, settings: Models) -> bool:
    """Whether `base_url` applies to this provider.

    With a local judge and a hosted fixer, the URL is the local server's, and the hosted key must not be sent there.
    """
    configured = {_parse_name(name).provider for name in _configured_models(settings)}
    for local in ("ollama", "openai"):
        if local in configured:
            return provider == local
    return True


def _azure(endpoint: ModelEndpoint, azure: Azure) -> ModelEndpoint:
    if azure.auth_mode not in (None, "api_key", "azure_ad"):
        raise KaizenError(f"`model.azure.auth_mode` is {azure.auth_mode!r}. It must be api_key or azure_ad.")
    if azure.auth_mode == "api_key" and not endpoint.key:
        raise KaizenError(f"{endpoint.name} needs a key. Set {endpoint.credential}, or use `auth_mode: azure_ad`.")
    if azure.auth_mode == "azure_ad" or not endpoint.key:
        endpoint = endpoint._replace(key=None, credential="your Entra role")
    api = "responses" if azure.use_responses_api else endpoint.api
    if azure.api_version and api != "responses":
        return endpoint._replace(api="chat", api_version=azure.api_version)
    return endpoint._replace(api=api, url=f"{azure.endpoint.rstrip('/').removesuffix('/openai/v1')}/openai/v1/")
