"""Reads a model provider's errors, for agents' requests and for Kaizen's own."""

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ..records.base import as_list, decoded
from ..redact import shorten

Kind = Literal["busy", "quota", "key", "forbidden", "model", "malformed", "request"]

# An error may quote the request, so messages are matched only by the providers' own phrases.
_QUOTA_CODE = re.compile(
    r"insufficient_quota|billing|(spend|usage)_limit|credit_balance|budget_exceeded|blocked_api_access", re.I
)
_QUOTA_MESSAGE = re.compile(r"credit balance is too low|reached your specified (\w+ )?API usage limits", re.I)
_BUSY_CODE = re.compile(r"Throttl|ServiceQuotaExceeded|ModelNotReady|ModelTimeout|ModelError|MPAgreementBeingCreated")
_KEY_CODE = re.compile(r"API_KEY_INVALID|invalid_api_key|ExpiredToken|UnrecognizedClient|InvalidSignature")
_KEY_MESSAGE = re.compile(
    r"(valid|incorrect) API key|API key (not valid|expired)|organization has been (disabled|restricted)", re.I
)
_PERMISSION = re.compile(r"permission|AccessDenied|API.?key|token|credential|authenticat|authoriz|access to", re.I)
_FLAGGED = re.compile(r"flagged|moderation|guardrail|content.?(policy|filter)", re.I)
_UNKNOWN_MODEL = re.compile(r"model_not_found|invalid model|not a valid model|model identifier is invalid", re.I)
_MALFORMED = re.compile(r"tool_use_failed|json_validate_failed|(failed to parse|error parsing) tool call", re.I)

_FAILED_ENDINGS = ("error", "failed", "insufficient_system_resource")
# The status that an error inside a 200 stands for. Any other is the server's own failure.
_STATUS_OF_CODE = {
    re.compile(r"authentication"): 401,
    re.compile(r"permission|policy"): 403,
    re.compile(r"not_found_error"): 404,
    re.compile(r"rate_limit"): 429,
    re.compile(r"invalid|validation|context_length|too_(large|long|small)", re.I): 400,
}


class Refusal(NamedTuple):
    kind: Kind
    """`forbidden` is a 403, perhaps for this input alone. `malformed` is a reply that the server could not parse."""
    message: str
    """On one line, with the HTTP status, and without secrets."""
    retry_after: float = 0
    """The seconds that the provider asked to wait."""

    @property
    def is_outage(self) -> bool:
        """Whether the cause lies with the provider or the account, and not with whoever wrote the request."""
        return self.kind in ("busy", "quota", "key", "forbidden")


def read_refusal(status: int, body: Any, headers: Mapping[str, str] | None = None) -> Refusal | None:
    """The error in a reply, or None. `body` is its text or its JSON, or one event of a stream."""
    data = decoded(body)
    if isinstance(data, list) and data:  # Gemini wraps an error in a list.
        data = data[0]
    error = _find_error(data) if isinstance(data, dict) else None
    if error is None and status < 400:
        return None
    error = error or (data if isinstance(data, dict) else {"message": body})
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    message = next((str(error[key]) for key in ("message", "Message", "detail") if error.get(key)), "")
    codes = " ".join([*_codes(error), headers.get("x-amzn-errortype", "")])
    meant = status if status >= 400 else _status_meant(error, codes)
    where = f"HTTP {status}" if status >= 400 else f"an error in an HTTP {status} reply"
    summary = shorten(message or codes, 400).rstrip(".")
    text = f"{where}, {summary}" if summary else where
    return Refusal(_kind(meant, codes, message), text, _retry_after(headers, error))


def _find_error(data: dict[str, Any]) -> dict[str, Any] | None:
    choices = [choice for choice in as_list(data.get("choices")) if isinstance(choice, dict)]
    responses = [data["response"]] if isinstance(data.get("response"), dict) else []
    for holder in (data, *responses, *choices):
        if error := holder.get("error"):
            return error if isinstance(error, dict) else {"message": error}
        if holder.get("type") == "error" or holder.get("object") == "error":
            return holder
        if (ending := holder.get("finish_reason", holder.get("status"))) in _FAILED_ENDINGS:
            return {"message": f"the reply ended as `{ending}`"}
    for name, error in data.items():
        if name.endswith("Exception") and isinstance(error, dict):  # An event of a Bedrock stream.
            return {**error, "type": name[0].upper() + name[1:]}
    return None


def _codes(error: dict[str, Any]) -> list[str]:
    """The error's machine-readable names, wherever its provider puts them."""
    parts = [error, *as_list(error.get("details")), *as_list(error.get("metadata"))]
    keys = ("code", "type", "__type", "status", "reason", "error_code", "error_type")
    return [str(part[key]) for part in parts if isinstance(part, dict) for key in keys if part.get(key)]


def _status_meant(error: dict[str, Any], codes: str) -> int:
    if re.fullmatch(r"[45]\d\d", code := str(error.get("code"))):
        return int(code)
    return next((status for pattern, status in _STATUS_OF_CODE.items() if pattern.search(codes)), 500)


def _kind(status: int, codes: str, message: str) -> Kind:
    words = f"{codes} {message}"
    if status == 402 or _QUOTA_CODE.search(codes) or _QUOTA_MESSAGE.search(message):
        return "quota"
    if _MALFORMED.search(words):
        return "malformed"
    if status in (408, 409, 429) or status >= 500 or _BUSY_CODE.search(codes):
        return "busy"
    # Gemini answers a bad key with 400, and some servers do so for an unknown model.
    if status in (401, 407) or _KEY_CODE.search(codes) or _KEY_MESSAGE.search(message):
        return "key"
    if status == 403:
        is_page = message.lstrip().startswith("<")  # A firewall's, which may object to this input alone.
        return "key" if _PERMISSION.search(words) and not (is_page or _FLAGGED.search(words)) else "forbidden"
    return "model" if status in (404, 405) or _UNKNOWN_MODEL.search(words) else "request"


def _retry_after(headers: Mapping[str, str], error: dict[str, Any]) -> float:
    from email.utils import parsedate_to_datetime

    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    # Gemini gives the delay in the body, as "12s".
    delays = [part.get("retryDelay") for part in as_list(error.get("details")) if isinstance(part, dict)]
    value = headers.get("retry-after") or str(next(filter(None, delays), "")).removesuffix("s")
    with contextlib.suppress(ValueError):
        return max(0, float(value))
    with contextlib.suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0
