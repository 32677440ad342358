"""The forge's error replies, as errors that say what to do."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime

from github import GithubException

from ..records.errors import KaizenError, Outage
from ..redact import redact
from .site import Site

# Refusals that more permission to contents and pull requests would not cure, by words of GitHub's message.
_REMEDIES = {
    "not permitted to create or approve pull requests": (
        "Turn on 'Allow GitHub Actions to create and approve pull requests' under Settings, Actions, General, in the "
        "repository and its organisation. Or put an app's or a person's token in GH_TOKEN."
    ),
    "permission to create labels": (
        "Creating a label needs write access to issues: in Actions, add `issues: write` to the workflow's "
        "`permissions`. Or create the label by hand."
    ),
    "saml enforcement": "Authorise the token for the organisation's single sign-on.",
}


class Busy(Outage):
    """A transient failure. The request may have been carried out anyway."""


class RateLimited(Outage):
    """The request was not carried out, and no other should be sent for a while."""

    def __init__(self, seconds: float | None) -> None:
        when = "in a few minutes"
        if seconds is not None:
            when = f"after {datetime.fromtimestamp(time.time() + min(seconds, 1e9), UTC):%H:%M} UTC"
        super().__init__(f"The forge's rate limit is used up. Try again {when}.")
        self.seconds = seconds
        """How long the forge asks for, if it says."""


class Refused(KaizenError):
    """The forge understood the request and rejected it."""


class Forbidden(KaizenError):
    """The token may not do this."""

    def __init__(self, message: str, detail: str) -> None:
        super().__init__(message)
        self.detail = detail
        """The forge's own explanation."""


class NotFound(KaizenError):
    """It does not exist, or the token may not see it."""


def translate_error(problem: GithubException, site: Site) -> KaizenError:
    message, status = _error_message(problem), problem.status
    seconds = _seconds_to_wait(problem.headers or {})
    if status == 429 or (status == 403 and (seconds is not None or "rate limit" in message.lower())):
        return RateLimited(seconds)
    if status >= 500:
        return Busy(f"{site.api} answered {status}. Try again later.")
    token = f"token in {site.variable}"
    if status == 401:
        return KaizenError(f"The forge rejected the {token} (401). It may have expired: make a new one.")
    if status == 403:
        usual = (
            f"The {token} needs write access to contents and pull requests: in Actions, `contents: write` and "
            "`pull-requests: write` in the workflow's `permissions`."
        )
        advice = next((remedy for words, remedy in _REMEDIES.items() if words in message.lower()), usual)
        return Forbidden(f"The forge forbade the request (403: {message}). {advice}", message)
    if status == 404:
        return NotFound(f"{site.repo} was not found (404). Check the name, and that the {token} may see it.")
    return Refused(f"The forge refused ({status}: {message}).")


def _seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    """In the order that GitHub documents: `Retry-After`, and else the reset of a limit that is used up."""
    after, reset = str(headers.get("retry-after", "")), str(headers.get("x-ratelimit-reset", ""))
    if after.isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) - time.time()) + 1  # The header is in whole seconds.
    return None


def _error_message(problem: GithubException) -> str:
    """The forge's own explanation, as one short, redacted line."""
    data = problem.data if isinstance(problem.data, dict) else {}
    parts = [data.get("message", "")]
    for error in data.get("errors") or []:
        parts.append(error["message"] if isinstance(error, dict) and error.get("message") else error)
    words = redact(": ".join(map(str, parts))).split()
    return " ".join(words)[:300].rstrip(".")
