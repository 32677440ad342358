"""Shortens text for a fixer's prompt, tool results and log."""

from ..redact import redact


def truncate(text: str, limit: int) -> str:
    """Redact the text, then cut out its middle to leave `limit` characters.

    Redaction comes first because half a secret is not recognised. The end is kept because a traceback's error is last.
    """
    text = redact(text)
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters cut]\n{text[-(limit // 2) :]}"
