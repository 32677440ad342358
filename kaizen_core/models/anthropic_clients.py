"""The `anthropic` SDK's clients: for its own API, for Amazon Bedrock and for Google's Vertex AI.

Settings are passed in, since those from `.env` are not in this process's environment.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import anthropic

from ..records.errors import KaizenError
from ..redact import redact
from .providers import CLOUDS, ModelEndpoint

Client = anthropic.Anthropic | anthropic.AnthropicBedrock | anthropic.AnthropicBedrockMantle | anthropic.AnthropicVertex

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def open_client(endpoint: ModelEndpoint) -> Client:
    """Raises `KaizenError` if a cloud's library, region or project is missing."""
    if endpoint.provider not in CLOUDS:
        bearer = endpoint.credential == "ANTHROPIC_AUTH_TOKEN"
        return anthropic.Anthropic(
            api_key=None if bearer else endpoint.key or "none",
            auth_token=endpoint.key if bearer else None,
            base_url=endpoint.url,
            max_retries=0,
        )
    try:
        with sign_in_errors(endpoint):
            return _vertex(endpoint) if endpoint.provider == "vertex" else _bedrock(endpoint)
    except (ValueError, anthropic.AnthropicError) as problem:
        raise KaizenError(redact(f"{endpoint.name} is not set up: {problem}")) from problem


@contextlib.contextmanager
def sign_in_errors(endpoint: ModelEndpoint) -> Iterator[None]:
    """Explain the errors of the clouds' own libraries, which the SDK lets through."""
    try:
        yield
    except Exception as problem:
        if endpoint.provider not in CLOUDS:
            raise
        if isinstance(problem, ImportError):
            extra = CLOUDS[endpoint.provider]
            raise KaizenError(f"{endpoint.name} needs Kaizen's `{extra}` extra. Install it.") from problem
        # Told by name, since the libraries are optional. The SDK's RuntimeError means that it found no credentials.
        if type(problem) is RuntimeError or type(problem).__module__.startswith(("botocore.", "google.auth.")):
            cause = redact(str(problem)).rstrip(".")
            raise KaizenError(f"{endpoint.name} could not sign in: {cause}. Check {endpoint.credential}.") from problem
        raise


def _bedrock(endpoint: ModelEndpoint) -> Client:
    env = endpoint.env
    credentials: dict[str, Any]
    if endpoint.key:
        credentials = {"api_key": endpoint.key}
    elif env.get("AWS_ACCESS_KEY_ID"):
        credentials = {
            "aws_access_key": env["AWS_ACCESS_KEY_ID"],
            "aws_secret_key": env.get("AWS_SECRET_ACCESS_KEY") or None,
            "aws_session_token": env.get("AWS_SESSION_TOKEN") or None,
        }
    else:
        credentials = {"aws_profile": env.get("AWS_PROFILE") or None}
    kind = anthropic.AnthropicBedrock if endpoint.provider == "bedrock" else anthropic.AnthropicBedrockMantle
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or None
    return kind(aws_region=region, base_url=endpoint.url or None, max_retries=0, **credentials)


def _vertex(endpoint: ModelEndpoint) -> Client:
    env = endpoint.env
    if not (region := env.get("CLOUD_ML_REGION") or env.get("GOOGLE_CLOUD_LOCATION")):
        raise KaizenError(f"{endpoint.name} needs a region, such as `global`. Set CLOUD_ML_REGION.")
    credentials, own_project = None, None
    if not endpoint.key:
        import google.auth

        library: Any = google.auth
        if file := env.get("GOOGLE_APPLICATION_CREDENTIALS"):
            credentials, own_project = library.load_credentials_from_file(file, scopes=[_GOOGLE_SCOPE])
        else:
            credentials, own_project = library.default(scopes=[_GOOGLE_SCOPE])
    if not (project := env.get("ANTHROPIC_VERTEX_PROJECT_ID") or env.get("GOOGLE_CLOUD_PROJECT") or own_project):
        raise KaizenError(f"{endpoint.name} needs a Google Cloud project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
    return anthropic.AnthropicVertex(
        region=region,
        project_id=project,
        access_token=endpoint.key,
        credentials=credentials,
        base_url=endpoint.url or None,
        max_retries=0,
    )
