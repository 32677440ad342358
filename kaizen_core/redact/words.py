"""Tells the values that people write from those that could be secrets."""

import re
from itertools import pairwise

# What development set-ups use for a password. These hide nothing, and are words of ordinary ids and prompts.
_PLACEHOLDERS = {
    *("changeme", "default", "development", "disabled", "example", "localhost", "minioadmin", "ollama", "password"),
    *("placeholder", "postgres", "rabbitmq", "secret", "testing", "unused", "pass", "lm-studio", "not-needed"),
}
_TEMPLATE = re.compile(r"\$?\{+[^:]*\}|\$[A-Z_]+|<[\w -]+>|\[redacted\]|%s|%\(\w+\)s|[*.xX]+")
_WORD = re.compile(r"[A-Z]{1,15}|[A-Z]?[a-z]{1,15}([A-Z][a-z]{1,15})*|\d{1,4}|[A-Za-z]\d{1,2}")
_HEX = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LEAST_CHANGES = 0.4
"""How often the kind of character changes. It is about 0.6 in random text, and 0.3 in a camel-case name."""


def is_placeholder(value: str) -> bool:
    """Whether it stands where a secret would: `changeme`, `${TOKEN}`, `****`."""
    return value.lower() in _PLACEHOLDERS or bool(_TEMPLATE.fullmatch(value))


def split_words(value: str) -> list[str]:
    return re.findall(r"[^\s_./:,-]+", value.rstrip("!?"))


def is_plain(value: str) -> bool:
    """Whether it is made of words and small numbers: `invoice`, `created_at`, `reports/2024`, `userId`."""
    return all(_WORD.fullmatch(word) or (word.isalpha() and not word.isascii()) for word in split_words(value))


def is_random(value: str) -> bool:
    """Whether it has a long run of letters of both cases in no order, as a generated key does."""
    for run in re.findall(r"[A-Za-z0-9]{16,}", value):
        kinds = [(character.isupper(), character.islower()) for character in run]
        changes = sum(one != other for one, other in pairwise(kinds))
        if changes >= _LEAST_CHANGES * len(run) and run not in (run.lower(), run.upper()):
            return True
    return False


def is_hexadecimal(value: str) -> bool:
    """Whether it has a UUID or a long hexadecimal number, which may be a key or a mere id."""
    return bool(_HEX.search(value))
