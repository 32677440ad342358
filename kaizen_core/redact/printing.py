"""Makes text safe to show in a terminal or a CI log."""

import re

from .secrets import redact

# Control codes, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# GitHub Actions obeys a line of a log that starts with `::command`, or that has `##[command]` anywhere.
_WORKFLOW_COMMAND = re.compile(
    r"^[^\S\n]*(?=::(?:debug|notice|warning|error|group|endgroup|echo|[a-z]+-[a-z]))|##(?=\[)",
    re.IGNORECASE | re.MULTILINE,
)


def printable(text: str) -> str:
    """Without secrets, with control codes spelt out, and with no command for GitHub Actions."""
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], redact(text).replace("\r\n", "\n"))
    return escape_workflow_commands(text)


def escape_workflow_commands(text: str) -> str:
    """Put a backslash in each. This is done everywhere, since a container's output reaches the job's log too."""
    return _WORKFLOW_COMMAND.sub(r"\g<0>\\", text)


def shorten(text: str, limit: int) -> str:
    """Redacted, on one line, and cut to `limit` characters."""
    text = " ".join(redact(text)[: limit * 4].split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
