"""Defines provider errors: failures of an agent's model provider, such as a rate limit, an outage or a bad key.

They make a trial an `error` instead of a `fail`. Other rejections, such as a malformed request or an unknown model, are
the agent's to fix. Every target reads these definitions; the Node worker receives them in its first request.

This module imports nothing, so that both Kaizen and the processes under test can load it.
"""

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
)
"""The class names that the Anthropic, OpenAI and Vercel SDKs give to provider errors."""

# Patterns for the provider errors that neither a status nor a class name identifies.
ACCOUNT_MESSAGE = r"credit balance|API key not valid|valid API key"
MISSING_KEY_MESSAGE = (
    r"Could not resolve authentication method|Missing credentials|[A-Z]_API_KEY\b.{0,60}environment variable"
)
KEY_VARIABLE = r"(ANTHROPIC|(AZURE_)?OPENAI|GOOGLE|GEMINI)_API_KEY"
STREAM_ERROR_EVENT = (
    rb'(?m)^data: ?\{.{0,2000}?"(?:type|code)": ?"(overloaded_error|api_error|server_error|rate_limit_\w+)"'
)

LOG_PREFIX = "[kaizen] "
PROVIDER_FAILED = "The agent's model provider refused it: "
PROVIDER_RECOVERED = "The agent's model provider answered again."
"""Both are written to the log, which is all that remains of a trial killed while its SDK waited to retry."""
