"""The environment variables that change what promptfoo sends to a provider."""

from collections.abc import Mapping

from ..records.errors import KaizenError
from .providers import Provider
from .requests import is_reasoning_model
from .values import Body

_SAMPLING = {"OPENAI_TEMPERATURE": "temperature", "OPENAI_TOP_P": "top_p"}
_SETTINGS = {
    "openai:chat": {
        **_SAMPLING,
        "OPENAI_PRESENCE_PENALTY": "presence_penalty",
        "OPENAI_FREQUENCY_PENALTY": "frequency_penalty",
        "OPENAI_MAX_TOKENS": "max_tokens",
        "OPENAI_MAX_COMPLETION_TOKENS": "max_completion_tokens",
    },
    "openai:responses": {**_SAMPLING, "OPENAI_MAX_TOKENS": "max_output_tokens"},
    "anthropic": {"ANTHROPIC_TEMPERATURE": "temperature", "ANTHROPIC_MAX_TOKENS": "max_tokens"},
}
_UNSUPPORTED = (
    *("CSV_DELIMITER", "PROMPT_SEPARATOR", "DISABLE_VAR_EXPANSION", "DISABLE_TEMPLATING", "DISABLE_REF_PARSER"),
    *("DISABLE_JSON_AUTOESCAPE", "DISABLE_OBJECT_STRINGIFY"),
)


def check_environment(env: Mapping[str, str]) -> None:
    """Raise KaizenError for a variable with which promptfoo would make other prompts or tests of the same config."""
    for name in (f"PROMPTFOO_{suffix}" for suffix in _UNSUPPORTED):
        if env.get(name, "").lower() not in ("", "0", "false"):
            raise KaizenError(f"The variable {name} is not supported, and changes what the config means. Unset it.")


def default_settings(provider: Provider, env: Mapping[str, str]) -> Body:
    """The settings that hold where a config gives none."""
    names = _SETTINGS.get(provider.kind, {})
    if provider.kind == "openai:responses" and is_reasoning_model(provider.name):
        names = names | {"OPENAI_MAX_COMPLETION_TOKENS": "max_output_tokens"}
    return {setting: _number(name, env[name]) for name, setting in names.items() if env.get(name)}


def _number(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise KaizenError(f"The variable {name} must be a number, and is {text!r}.") from None
    return int(number) if number.is_integer() else number
