"""Classifies Kaizen's own failed model requests: retry, fail this request, or stop the run. Covers both SDKs."""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from ..records.errors import KaizenError, Outage
from ..redact import redact
from .providers import ModelEndpoint


class TimedOut(Outage):
    """The model was still at work on the request when the caller's time ran out."""


class RetryableError(Outage):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@contextlib.contextmanager
def translate_errors(sdk: ModuleType, endpoint: ModelEndpoint) -> Iterator[None]:
    """Turn the SDK's exceptions, and any from parsing its reply, into Kaizen's."""
    try:
        yield
    except sdk.APIConnectionError as problem:
        raise RetryableError(redact(f"no answer from {endpoint.url} ({problem.__cause__ or problem}).")) from problem
    except sdk.APIStatusError as problem:
        raise _classify(problem.response, endpoint) from problem
    except (ValueError, LookupError, TypeError, AttributeError) as problem:
        # A proxy's sign-in page, or a server that implements only part of the API.
        raise RetryableError(
            redact(f"{endpoint.url} did not return a valid model API response ({problem!r:.200}).")
        ) from problem


def _classify(response: Any, endpoint: ModelEndpoint) -> KaizenError:
    status, body = response.status_code, redact(response.text)
    message = re.search(r'"message":\s*"((?:[^"\\]|\\.){1,400})', body)
    summary = message[1] if message else " ".join(body[:200].split())
    detail = f"HTTP {status}, {summary.rstrip('.')}."
    name = f"{endpoint.provider}:{endpoint.model}"
    if status == 402 or re.search("insufficient_quota|credit balance", body):
        return RetryableError(f"its quota is used up. {detail}", math.inf)
    if status in (408, 409, 429) or status >= 500:
        return RetryableError(detail, _retry_after(response.headers))
    # Gemini answers a bad key with 400, and some servers do so for an unknown model.
    if status in (401, 403) or re.search("API_KEY_INVALID|valid API key|API key not valid", body):
        uses_entra = endpoint.provider == "azure" and not endpoint.key
        credential = "your Entra role" if uses_entra else endpoint.key_variable
        return KaizenError(f"{name} refused the key: {detail} Check {credential}.")
    if status in (404, 405) or re.search("model_not_found|invalid model|not a valid model", body, re.IGNORECASE):
        return KaizenError(f"{name} was not found at {redact(endpoint.url)}: {detail} Check its name under `model`.")
    return Outage(f"{name} rejected the request: {detail}")


def _retry_after(headers: Mapping[str, str]) -> float:
    from email.utils import parsedate_to_datetime

    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0, float(value))
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
