"""The providers that Kaizen runs, and the settings that each takes."""

import re
from typing import Any, NamedTuple

from ..records.errors import suggest
from .values import split_function

# The settings that go into a request as they are, for each API.
CHAT_KEYS = (
    *("seed", "top_p", "presence_penalty", "frequency_penalty", "functions", "function_call", "tools", "tool_choice"),
    *("response_format", "stop", "user", "metadata", "store", "service_tier", "prompt_cache_key"),
)
RESPONSES_KEYS = ("instructions", "truncation", "metadata", "store", "user", "service_tier", "prompt_cache_key")
ANTHROPIC_KEYS = ("stop_sequences", "metadata", "tools", "tool_choice", "thinking", "service_tier", "cache_control")
OLLAMA_OPTIONS = (
    *("num_predict", "num_keep", "seed", "top_k", "top_p", "min_p", "typical_p", "repeat_last_n", "temperature"),
    *("repeat_penalty", "presence_penalty", "frequency_penalty", "stop", "num_ctx", "num_batch", "num_gpu"),
    *("main_gpu", "use_mmap", "num_thread"),
)
OLLAMA_KEYS = {
    "ollama:chat": ("think", "keep_alive", "format", "truncate", "tools"),
    "ollama:completion": ("think", "keep_alive", "format", "truncate", "suffix", "system", "template", "raw"),
}

_HOSTED = ("apiKey", "apiKeyEnvar", "apiBaseUrl", "headers", "maxRetries", "temperature", "max_tokens", "showThinking")
_OPENAI = (*_HOSTED, "apiHost", "passthrough", "omitDefaults", "reasoning_effort", "verbosity", "max_completion_tokens")
_SETTINGS = {
    "openai:chat": (*_OPENAI, *CHAT_KEYS),
    "openai:responses": (*_OPENAI, *RESPONSES_KEYS, "max_output_tokens", "reasoning", "response_format", "top_p"),
    "anthropic": (*_HOSTED, *ANTHROPIC_KEYS, "top_p", "top_k", "stream", "effort", "output_format", "extra_body"),
    "http": ("url", "method", "headers", "body", "queryParams", "transformResponse", "responseParser"),
    **{kind: (*keys, *OLLAMA_OPTIONS, "passthrough", "showThinking") for kind, keys in OLLAMA_KEYS.items()},
}
_CLAUDE_MODEL = re.compile(r"claude(?!-agent-sdk|-code)")  # Those two are agents, which run tools.
_NOT_A_CHAT_MODEL = re.compile(r"instruct$|embedding|moderation|realtime|audio|tts|image|dall-e|whisper|sora|^codex")


class Provider(NamedTuple):
    kind: str
    name: str
    """Its model, URL, script or command."""


def provider_of(name: str) -> Provider:
    """Raises ValueError for one that is not supported."""
    family, _, rest = name.partition(":")
    api, _, model = rest.partition(":")
    if family in ("http", "https") or name == "echo":
        return Provider(family.removesuffix("s"), name)
    if family in ("python", "file") and split_function(script := rest.removeprefix("//"))[0].endswith(".py"):
        return Provider("python", script.removeprefix("file://"))
    if family == "exec" and rest.strip():
        return Provider("exec", rest.strip())
    if family == "anthropic" and (api == "messages" or _CLAUDE_MODEL.match(api)):
        return Provider("anthropic", model if api == "messages" else rest)
    if family == "ollama" and rest and not api.startswith("embedding"):
        return (
            Provider(f"ollama:{api}", model) if api in ("chat", "completion") else Provider("ollama:completion", rest)
        )
    if family == "openai" and model and api in ("chat", "responses"):
        return Provider(f"openai:{api}", model)
    if family == "openai" and rest and (api == "ft" or not model) and not _NOT_A_CHAT_MODEL.search(rest):
        uses_responses = gpt_version(rest) >= (5, 6) or re.search(r"-(pro|codex)\b", rest)
        return Provider("openai:responses" if uses_responses else "openai:chat", rest)
    raise ValueError(
        f"the provider {name!r} is not supported. Kaizen runs openai (chat and responses), anthropic, ollama, http, "
        "python, exec and echo"
    )


def check_settings(provider: Provider, config: dict[str, Any]) -> None:
    """Raise ValueError for a setting that would otherwise have no effect. A script takes any."""
    known = _SETTINGS.get(provider.kind)
    if known and (unknown := config.keys() - set(known)):
        key = min(unknown)
        raise ValueError(f"the {provider.kind} setting `{key}` is not supported. {suggest(key, known).rstrip('.')}")


def gpt_version(model: str) -> tuple[int, int]:
    found = re.match(r"gpt-(?!35)(\d+)(?:\.(\d+))?(-|$)", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
