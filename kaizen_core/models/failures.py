"""Turns a failure of Kaizen's own model request into one of: retry, fail this request, or stop the run."""

import contextlib
import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ..records.errors import KaizenError, Outage
from ..redact import redact
from .providers import ModelEndpoint
from .refusals import Refusal, read_refusal


class RetryableError(Outage):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unreachable(RetryableError):
    """No model API answered. If none ever has, the address is more likely wrong than the server busy."""


class TimedOut(Outage):
    """The model was still at work on the request when the caller's time ran out."""


class MalformedReply(Outage):
    """The server could not parse the tool call or the JSON that the model wrote."""


@contextlib.contextmanager
def translate_errors(sdk: ModuleType, endpoint: ModelEndpoint) -> Iterator[None]:
    """Turn the SDK's exceptions, and any from parsing its reply, into Kaizen's."""
    try:
        yield
    except sdk.APIConnectionError as problem:
        raise Unreachable(redact(f"no answer from {endpoint.url} ({problem.__cause__ or problem}).")) from problem
    except sdk.APIStatusError as problem:
        raise_for_refusal(problem.response, endpoint)
        raise Unreachable(redact(f"{endpoint.url} answered HTTP {problem.response.status_code}.")) from problem
    except (ValueError, LookupError, TypeError, AttributeError) as problem:
        # A proxy's sign-in page, or a server that implements only part of the API.
        raise Unreachable(
            redact(f"{endpoint.url} did not return a valid model API response ({problem!r:.200}).")
        ) from problem


def raise_for_refusal(response: Any, endpoint: ModelEndpoint) -> None:
    """Raise the error in an HTTP response, which may also be inside a 200."""
    if refusal := read_refusal(response.status_code, response.text, response.headers):
        raise _as_error(refusal, endpoint)


def _as_error(refusal: Refusal, endpoint: ModelEndpoint) -> KaizenError:
    name, detail = endpoint.name, f"{refusal.message}."
    match refusal.kind:
        case "busy":
            return RetryableError(detail, refusal.retry_after)
        case "quota":
            return RetryableError(f"its quota or balance is used up. {detail}", refusal.retry_after or math.inf)
        case "key":
            return KaizenError(f"{name} refused the key: {detail} Check {endpoint.credential}.")
        case "model":
            where = redact(endpoint.url)
            return KaizenError(f"{name} was not found at {where}: {detail} Check its name under `model`.")
        case "malformed":
            return MalformedReply(f"{name} wrote a reply that its server could not parse: {detail}")
        case "forbidden" | "request":
            return Outage(f"{name} rejected the request: {detail}")
