"""Sorts a failed request: wait and retry, give up on this request, or stop the run. Both SDKs fail alike."""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from ..records.errors import KaizenError, Outage
from ..redact import redact
from .providers import Endpoint

REQUEST_SECONDS = 300


class Busy(Outage):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@contextlib.contextmanager
def translated(sdk: ModuleType, endpoint: Endpoint) -> Iterator[None]:
    """Wraps one request and the reading of its reply."""
    try:
        yield
    except sdk.APIConnectionError as problem:
        raise Busy(redact(f"no answer from {endpoint.url} ({problem.__cause__ or problem}).")) from problem
    except sdk.APIStatusError as problem:
        raise _sort(problem.response, endpoint) from problem
    except (ValueError, LookupError, TypeError, AttributeError) as problem:
        # A proxy's sign-in page, or a server that only half speaks the API.
        raise Busy(redact(f"{endpoint.url} did not answer as a model API does ({problem!r:.200}).")) from problem


def _sort(response: Any, endpoint: Endpoint) -> KaizenError:
    status, body = response.status_code, redact(response.text)
    message = re.search(r'"message":\s*"((?:[^"\\]|\\.){1,400})', body)
    said = f"HTTP {status}, {(message[1] if message else ' '.join(body[:200].split())).rstrip('.')}."
    name = f"{endpoint.provider}:{endpoint.model}"
    if status == 402 or re.search("insufficient_quota|credit balance", body):
        return Busy(f"its quota is used up. {said}", math.inf)
    if status in (408, 409, 429) or status >= 500:
        return Busy(said, _retry_after(response.headers))
    # Gemini answers a bad key with 400, and some servers do so for an unknown model.
    if status in (401, 403) or re.search("API_KEY_INVALID|valid API key|API key not valid", body):
        entra = endpoint.provider == "azure" and not endpoint.key
        return KaizenError(
            f"{name} refused the key: {said} Check {'your Entra role' if entra else endpoint.key_variable}."
        )
    if status in (404, 405) or re.search("model_not_found|invalid model|not a valid model", body, re.IGNORECASE):
        return KaizenError(f"{name} was not found at {redact(endpoint.url)}: {said} Check its name under `model`.")
    return Outage(f"{name} rejected the request: {said}")


def _retry_after(headers: Mapping[str, str]) -> float:
    from email.utils import parsedate_to_datetime

    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0, float(value))
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
