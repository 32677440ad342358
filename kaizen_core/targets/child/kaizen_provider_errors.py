"""Defines provider errors: failures of an agent's model provider, such as a rate limit, an outage or a bad key.

They make a trial an `error` instead of a `fail`. Other rejections, such as a malformed request or an unknown model, are
the agent's to fix.

Most are read from the agent's traffic, by `models/refusals.py`. Those here show only as an exception, such as a missing
key. Both Kaizen and the processes under test load this module.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_AUTH_STATUSES = frozenset({401, 403})
_RETRY_STATUSES = frozenset({408, 429})

PROVIDER_STATUSES = _AUTH_STATUSES | _RETRY_STATUSES | {402, *range(500, 600)}
"""From a model API, these statuses are provider errors."""

ENDPOINT_STATUSES = _AUTH_STATUSES | _RETRY_STATUSES | {407, 502, 503, 504, 529}
"""From an HTTP agent or MCP server, these statuses are errors: a bad key, a rate limit, a proxy or a gateway.

That server is the code under test, so any other status, such as its own 500, is a failure.
"""

SDK_PACKAGES = ("anthropic", "openai", "litellm", "pydantic_ai", "google")

CONNECTION_EXCEPTIONS = ("APIConnectionError", "APITimeoutError", "APIConnectionTimeoutError")
PROVIDER_EXCEPTIONS = (
    *CONNECTION_EXCEPTIONS,
    "AuthenticationError",
    "PermissionDeniedError",
    "RateLimitError",
    "InternalServerError",
    "OverloadedError",
    "AI_LoadAPIKeyError",
    "CredentialsProviderError",
)
"""The class names that the Anthropic, OpenAI, Vercel and AWS SDKs give to provider errors."""

# Patterns for the provider errors that neither a status nor a class name identifies.
ACCOUNT_MESSAGE = r"credit balance|API key not valid|valid API key"
MISSING_KEY_MESSAGE = (
    r"Could not resolve authentication method|Missing credentials(\. Please pass| in config)"
    r"|[A-Z]_API_KEY\b.{0,60}environment variable|Unable to locate credentials|Missing key inputs argument"
    r"|No API key was provided"
)
_KEY_VARIABLE = r"\b[A-Z][A-Z0-9_]*_API_KEY\b|\b\w+_api_key(?=\n +Field required)"
_MISTAKE_IN_CODE = r"[\w.]*(Assertion\w*|Attribute|Import|Name|Reference|Syntax)Error"

PROVIDER_FAILED = "The agent's model provider refused it: "


def provider_error(exception: BaseException) -> str | None:
    """Describe the provider error behind an exception, if any."""
    reason = next(filter(None, map(_sdk_error, exception_chain(exception))), None)
    return PROVIDER_FAILED + reason if reason else None


def lacks_a_key(message: str, env: Mapping[str, str]) -> bool:
    """Whether an exception, as `Type: message`, is an SDK's for a missing key, or names a key that `env` lacks."""
    if re.match(_MISTAKE_IN_CODE, message):
        return False
    is_unset = any(not env.get(name.upper()) for name in re.findall(_KEY_VARIABLE, message))
    return is_unset or bool(re.search(MISSING_KEY_MESSAGE, message))


def exception_chain(exception: BaseException) -> list[BaseException]:
    """Return the exception with all its causes, contexts and group members."""
    chain = [exception]
    for link in chain:
        group = link.exceptions if type(link).__name__.endswith("ExceptionGroup") else ()  # type: ignore[attr-defined]
        linked = (link.__cause__, link.__context__, *group)
        chain += [cause for cause in linked if cause is not None and all(cause is not other for other in chain)]
    return chain


def _sdk_error(exception: BaseException) -> str | None:
    kind, message = type(exception), str(exception)
    status = getattr(exception, "status_code", None) or getattr(exception, "code", None)
    from_sdk = any(base.__module__.partition(".")[0] in SDK_PACKAGES for base in kind.__mro__)
    is_refused = isinstance(status, int) and (status in PROVIDER_STATUSES or re.search(ACCOUNT_MESSAGE, message))
    if from_sdk and (is_refused or kind.__name__ in CONNECTION_EXCEPTIONS):
        return f"{kind.__name__}: {message}"
    return f"no key is set ({message})" if lacks_a_key(f"{kind.__name__}: {message}", os.environ) else None
