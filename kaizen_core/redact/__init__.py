"""Keeps secrets out of everything that Kaizen stores, prints or sends."""

from .printing import escape_workflow_commands, printable, shorten
from .secrets import MARK, learn, redact, redacted
from .variables import FORGE_TOKENS, is_secret

__all__ = [
    "FORGE_TOKENS",
    "MARK",
    "escape_workflow_commands",
    "is_secret",
    "learn",
    "printable",
    "redact",
    "redacted",
    "shorten",
]
