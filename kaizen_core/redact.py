"""Keeps secrets out of everything that Kaizen stores, prints or sends."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import msgspec

T = TypeVar("T")

MARK = "[redacted]"
FORGE_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN")

_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(_|\d|$)|(^|_)(PASS|PAT|DSN|AUTH_STRING)$|._PWD$",
    re.IGNORECASE,
)
# Such variables say where a secret is or how long it lasts.
_NOT_A_VALUE = re.compile(r"(_(FILE|PATH|DIR|URL|NAME|LIMIT|TTL)|MAX_\w*TOKENS|GIT_CONFIG_KEY_\d+)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
# Each shape opens with a literal, which `in` finds many times faster than a pattern does.
_SHAPES = {
    opening: re.compile(pattern)
    for opening, pattern in {
        "sk-": r"(?:\b|(?<=\\[nrt]))sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}",  # In JSON, a line starts after `\n`.
        "k_live_": r"[sr]k_live_\w{16,}",
        "gh": r"gh[pousr]_[A-Za-z0-9]{30,}",
        "github_pat_": r"github_pat_\w{30,}",
        "glpat-": r"glpat-[\w-]{20,}",
        "AIza": r"AIza[\w-]{35}",
        "AKIA": r"AKIA[0-9A-Z]{16}",
        "xox": r"xox[abprs]-[\w-]{10,}",
        "AccountKey=": r"(?<=AccountKey=)[\w+/=]{20,}",
        "hf_": r"hf_[A-Za-z0-9]{30,}",
        "eyJ": r"(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
        "PRIVATE KEY": r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s\\+/=:,]*(-----END [A-Z ]*PRIVATE KEY-----)?",
    }.items()
}
_SHORTEST = 6  # Shorter values, such as `true` or `1`, would blank ordinary text.
# What development set-ups use for a password. These hide nothing, and are words of ordinary ids and prompts.
_PLACEHOLDERS = {
    *("changeme", "default", "development", "disabled", "example", "localhost", "minioadmin", "ollama", "password"),
    *("placeholder", "postgres", "rabbitmq", "secret", "testing", "unused"),
}

_IDENTIFIERS = {
    "case_id",
    "run_id",
    "status",
    "verdict",
    "arm",
    "kind",
    "role",
    "commit",
    "tree",
    "base",
    "tier",
    "branch",
    "id",
    "cases",
    "gained",
    "regressed",
    "suspects",
    "failing",
}

# Control codes, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")

_values: list[str] = []


def is_secret(name: str, value: str) -> bool:
    named = _NAME.search(name) and not _NOT_A_VALUE.search(name)
    return bool(named or _URL_PASSWORD.search(value) or any(shape.search(value) for shape in _SHAPES.values()))


def learn(env: Mapping[str, str]) -> None:
    """Hide these variables' secret values from now on. Secrets are never unlearnt, so this is process-wide."""
    global _values
    found = {
        secret
        for name, value in env.items()
        if is_secret(name, value)
        for secret in _URL_PASSWORD.findall(value) or [value.encode(errors="replace").decode().strip()]
        if len(secret) >= _SHORTEST and secret.lower() not in _PLACEHOLDERS
    }
    found |= {repr(secret)[1:-1] for secret in found}
    for _ in range(2):  # As it stands in an output that is JSON, and in the JSON of a record that holds that.
        found |= {msgspec.json.encode(secret)[1:-1].decode() for secret in found}
    _values = sorted(found.union(_values), key=len, reverse=True)


def redact(text: str) -> str:
    for value in _values:
        if value in text:
            text = text.replace(value, MARK)
    for opening, shape in _SHAPES.items():
        if opening in text:
            text = shape.sub(MARK, text)
    return text


def redacted(value: T) -> T:
    """A record or plain data, with every text in it redacted."""
    encoded = msgspec.json.encode(value).decode()
    return value if redact(encoded) == encoded else cast(T, _walk(value))


def printable(text: str) -> str:
    """Without secrets, and with control codes spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], redact(text).replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    """On one line."""
    text = " ".join(redact(text)[: limit * 4].split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _walk(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return type(value)(map(_walk, value))
    if isinstance(value, dict):
        return {_walk(key): _walk(item) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        # An id is the user's own word, and results are joined on it.
        fields = (name for name in value.__struct_fields__ if name not in _IDENTIFIERS)
        return msgspec.structs.replace(value, **{name: _walk(getattr(value, name)) for name in fields})
    return value


learn(os.environ)
