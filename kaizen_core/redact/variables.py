"""Finds the secrets in a variable, from its name, the look of its value, and where it was set."""

import base64
import contextlib
import re
from collections.abc import Iterator

from .shapes import find_secrets
from .words import is_hexadecimal, is_placeholder, is_plain, is_random, split_words

FORGE_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN")

_SHORTEST = 6  # Shorter values, such as `true` or `1`, would blank ordinary text.
_PASSPHRASE_WORDS = 4

# These three match a name as `_normalised` gives it, from the surest sign to the faintest.
_ALWAYS = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|(API|ACCESS|SECRET|PRIVATE|ACCOUNT|SIGNING|ENCRYPTION)_?KEY)S?$"
    r"|TOKEN$|(^|_)(PASS|PAT|AUTHORIZATION|AUTH_STRING)$|._PWD$"
)
_UNLESS_WORDS = re.compile(r"(KEYS?|(^|_)(AUTH|COOKIES?|CREDS|DSN|PW|SALT|SESSIONID|SIG|SIGNATURE))$")
_MENTIONS = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|AUTH|COOKIE)S?(_|$)")
# Such a variable describes a secret, or names something that is none.
_DESCRIBES = re.compile(
    r"(_(FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|(?<!SECRET_)ID|UUID|ARN|PREFIX|SUFFIX|TYPE|MODE|METHOD"
    r"|ALGORITHM|ENCODING|LIMIT|TTL|MODEL|VERSION|SHA|HASH|COMMIT|REVISION|REF|BRANCH)"
    r"|MAX_\w*TOKENS?|(^|_)(STOP|BOS|EOS|PAD|END)_TOKEN|GIT_CONFIG_KEY|PUBLIC_KEY)$"
)

_URL = re.compile(r"://(?:(?P<user>[^\s/:@]*)(?::(?!\d{1,5}/)(?P<password>\S*))?@)?(?P<host>[^\s/?]*)(?P<path>[^\s?]*)")
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]+)["']?(?: ?=|: ?(?!//)) ?(?=(?:"([^"]*)"|'([^']*)'|((?:(?:Bearer|Basic) )?[^\s;,&]+)))"""
)


def is_secret(name: str, value: str) -> bool:
    """Whether code that must have no secrets should go without this variable."""
    name = _normalised(name)
    return bool((_ALWAYS.search(name) and not _DESCRIBES.search(name)) or secrets_in(name, value))


def secrets_in(name: str, value: str, *, from_file: bool = False) -> set[str]:
    """The value, if it is a secret, and each part of it that is one by itself, such as the password in an address.

    `from_file` says that it is from a `.env` file. That is where secrets are kept, so less evidence is needed.
    """
    name, value = _normalised(name), value.strip()
    if len(value) < _SHORTEST:
        return set()
    found = {value[start:end] for start, end in find_secrets(value)}
    found.update(_in_addresses(name, value, from_file), _in_settings(name, value), _in_authorization(value))
    if _named_as_secret(name, value) or (not _DESCRIBES.search(name) and _is_generated(value, from_file)):
        found.add(value)
    return {secret for secret in found if len(secret) >= _SHORTEST and not is_placeholder(secret)}


def _normalised(name: str) -> str:
    """`x-api-key`, `apiKey` and `API_KEY_PROD_2` all end in `API_KEY`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).upper()
    return re.sub(r"(_(PROD|PRODUCTION|STAGING|DEV|TEST|OLD|NEW)|_?\d)+$", "", name)


def _named_as_secret(name: str, value: str) -> bool:
    if _DESCRIBES.search(name):
        return False
    if _ALWAYS.search(name):
        return True
    if _UNLESS_WORDS.search(name):
        is_passphrase = "/" not in value and len(split_words(value)) >= _PASSPHRASE_WORDS
        return is_passphrase or not is_plain(value) or bool(_MENTIONS.search(_normalised(value)))
    return bool(_MENTIONS.search(name)) and " " not in value and not is_plain(value)


def _is_generated(value: str, from_file: bool) -> bool:
    """Outside a `.env` file, a hexadecimal value is more often a commit or an id."""
    is_one_token = re.fullmatch(r"[\w+=-][\w+/=.:~-]*", value) and "://" not in value
    return bool(is_one_token) and (is_random(value) or (from_file and is_hexadecimal(value)))


def _in_addresses(name: str, value: str, from_file: bool) -> Iterator[str]:
    for url in _URL.finditer(value):
        if url["password"]:
            yield url["password"]
        elif url["user"] and (is_random(url["user"]) or is_hexadecimal(url["user"])):
            yield url["user"]
        segments = url["path"].split("/")
        yield from (segment for segment in segments if _is_generated(segment, from_file))
        # A webhook's address is all that it takes to call it.
        if "HOOK" in f"{name} {url['host']} {url['path']}".upper() and url["path"].strip("/"):
            yield value
            yield from (segment for segment in segments if not is_plain(segment))


def _in_settings(name: str, value: str) -> Iterator[str]:
    """The secrets of a connection string, a query string, a list of headers or cookies, or JSON."""
    for label, *values in _SETTING.findall(value):
        setting = "".join(values)
        is_cookie = "COOKIE" in name and not is_plain(setting)
        if is_cookie or label.lower() == "pwd" or _named_as_secret(_normalised(label), setting):
            yield setting
            yield from _in_authorization(setting)


def _in_authorization(value: str) -> Iterator[str]:
    """What follows the scheme in an `Authorization` header, and for `Basic`, the password in it."""
    found = re.fullmatch(r"(Bearer|Basic|Token)(?: |%20)(\S+)", value, re.IGNORECASE)
    if found and not is_plain(found[2]):
        yield found[2]
        with contextlib.suppress(ValueError):
            yield base64.b64decode(found[2], validate=True).decode().partition(":")[2]
