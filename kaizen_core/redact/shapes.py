"""Finds secrets in any text by their shape: a provider's prefix, or a label such as `api_key=` before them.

No scanner's library fits here. detect-secrets knows no model provider's keys, and takes 0.3 s a megabyte. Kingfisher
takes seconds to load. Betterleaks brings Go's threads, and a process that has threads cannot enter a user namespace.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import ahocorasick

from .words import is_placeholder, is_plain


class _Shape(NamedTuple):
    opening: str
    """In lower case. The pattern is tried only where this stands, which is many times faster than a search."""
    pattern: str
    """The secret is its first group, or else all of it. It must also match the text as JSON encodes it."""
    confirms: Callable[[str], bool] = bool


def _is_given(value: str) -> bool:
    return not is_placeholder(value)


def _is_not_words(value: str) -> bool:
    return not (is_placeholder(value) or is_plain(value))


def _is_not_preferences(cookies: str) -> bool:
    return not is_plain(re.sub("[=;]", " ", cookies))


_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"  # In JSON, a line starts after `\n`.
_QUOTE = r"""\\*["']"""
_CHARACTER = r"""[^\s"'`\\&;,<>(){}\[\]]"""
_NAME_IN_CODE = r"(?:[a-z_]+\d{0,3}(?:[._][a-z_]+\d{0,3})+|[A-Z_]+\d{0,3}(?:_[A-Z_]+\d{0,3})+)(?![\w-])"
_QUOTED = rf"(?<=[\"']){_CHARACTER}{{8,}}+"
# Without quotes it may be code or a number, so it needs a digit and a letter, and is no name, call or subscript.
_BARE = rf"(?!{_NAME_IN_CODE})(?=\S{{0,40}}\d)(?=[\d.-]{{0,40}}[A-Za-z]){_CHARACTER}{{8,}}+(?![(\[])"
_ASSIGNED = rf"(?:{_QUOTE})? {{0,3}}[:=] {{0,3}}(?:b?{_QUOTE})?({_QUOTED}|{_BARE})"
_THEN = rf"(?:{_QUOTE},|(?:{_QUOTE})?[:=]) ?(?:b?{_QUOTE})?"  # From a header's name to its value, also in a pair.
_COOKIE = rf"[\w.-]{{1,100}}={_CHARACTER}+"
_AFTER_KIND_OF_KEY = "|".join(
    f"(?<={kind})|(?<={kind}[_-])" for kind in ("api", "access", "account", "secret", "private", "subscription")
)


def _key(opening: str, rest: str) -> _Shape:
    return _Shape(opening.lower(), _START + re.escape(opening) + rest)


def _label(opening: str, pattern: str | None = None) -> _Shape:
    return _Shape(opening, f"(?i:{pattern or opening}){_ASSIGNED}", _is_not_words)


_SHAPES = (
    _key("sk-", r"(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}"),  # OpenAI, Anthropic, OpenRouter, DeepSeek
    _key("sk_", r"(?:(?:live|test)_\w{16,}|[A-Za-z0-9]{32,})"),  # Stripe, ElevenLabs
    _key("rk_live_", r"\w{16,}"),
    _key("whsec_", r"[\w+/=]{24,}"),
    _key("gsk_", r"[A-Za-z0-9]{40,}"),  # Groq
    _key("xai-", r"[A-Za-z0-9]{40,}"),
    _key("pplx-", r"[A-Za-z0-9]{40,}"),
    _key("nvapi-", r"[\w-]{40,}"),
    _key("r8_", r"[A-Za-z0-9]{30,}"),  # Replicate
    _key("lsv2_", r"[ps][tk]_\w{30,}"),  # LangSmith
    _key("pcsk_", r"\w{40,}"),  # Pinecone
    _key("tvly-", r"[\w-]{30,}"),  # Tavily
    _key("ya29.", r"[\w.-]{30,}"),  # Google's access tokens
    _key("GOCSPX-", r"[\w-]{20,}"),
    _key("npm_", r"[A-Za-z0-9]{36}"),
    _key("pypi-AgE", r"[\w-]{50,}"),
    _key("SG.", r"[\w-]{22}\.[\w-]{43}"),  # SendGrid
    _key("xapp-", r"\d-[\w-]{20,}"),  # Slack
    _key("eyJ", r"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}"),  # A JSON Web Token
    _Shape("hf_", r"hf_[A-Za-z0-9]{30,}"),
    _Shape("aiza", r"AIza[\w-]{35}"),
    _Shape("akia", r"AKIA[0-9A-Z]{16}"),
    _Shape("asia", r"ASIA(?=[A-Z]*\d)[0-9A-Z]{16}\b"),
    _Shape("xox", r"xox[abeprs]-[\w-]{10,}"),
    *(_Shape(f"gh{kind}_", r"gh._[A-Za-z0-9]{30,}") for kind in "pousr"),
    _Shape("github_pat_", r"github_pat_\w{30,}"),
    _Shape("glpat-", r"glpat-[\w-]{20,}"),
    _Shape(
        "-----begin",
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\w\s\\+/=:,]*(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)?",
    ),
    # Addresses
    _Shape("://", r"""://[^\s/:@"'\\]{0,100}:(?!\d{1,5}/)([^\s"'\\\[,]{1,200}?)@(?![^\s/"'\\]{0,100}@)""", _is_given),
    _Shape("hooks.", r"hooks\.(?:slack|zapier)\.com/(?:services|workflows|triggers|hooks/catch)/([\w/]{12,})"),
    _Shape("/webhook", r"/webhook(?:s/\d{15,}|b2)/([\w@/-]{30,})"),  # Discord, Teams
    _Shape("/bot", r"/bot\d{6,}:([\w-]{30,})"),  # Telegram
    # Headers
    _Shape("bearer ", r"(?i:bearer) ([\w.~+/=-]{8,})", _is_not_words),
    _Shape("authorization", rf"(?i:authorization){_THEN}(?:[A-Za-z]+ )?([\w.~+/=:-]{{12,}})", _is_not_words),
    _Shape("cookie", rf"(?i:cookie){_THEN}({_COOKIE}(?:; ?{_COOKIE})*)", _is_not_preferences),
    # Query strings, connection strings, settings and JSON
    _Shape("password=", rf"(?<=[?&;])(?i:password)=({_CHARACTER}+)", _is_given),
    _label("key", rf"(?:(?<=[?&])|{_AFTER_KIND_OF_KEY})key"),
    _label("token", r"(?<!page)(?<!page_)(?<!next)(?<!next_)token"),
    _label("secret"),
    _label("passw", "passw(?:or)?d"),
    _label("pwd", r"(?<=[;_])pwd"),
    _label("sig", r"(?:(?<=[?&])|(?<=amz-)|(?<=goog-))sig(?:nature)?"),
)

_IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[a-z0-9+/]+")
_compiled = functools.cache(re.compile)


def _index(shapes: tuple[_Shape, ...]) -> ahocorasick.Automaton:
    """Finds every opening in one pass. Each stored trial is searched, so this is much of a quick run's time."""
    automaton = ahocorasick.Automaton()
    for shape in shapes:
        is_new = automaton.add_word(shape.opening, shape)
        assert is_new, shape.opening
    automaton.make_automaton()
    return automaton


_openings = _index(_SHAPES)


def find_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Where each secret starts and ends. They come in no order, and may overlap."""
    # Unlike `text.lower()`, this keeps every character in its place.
    lowered = text.encode("ascii", "replace").lower().decode()
    if ";base64," in lowered:  # A large image would have a key's prefix by chance.
        lowered = _IMAGE.sub(lambda image: " " * len(image[0]), lowered)
    matched_up_to: dict[str, int] = {}
    for last, shape in _openings.iter(lowered):
        at = last + 1 - len(shape.opening)
        if at >= matched_up_to.get(shape.opening, 0) and (found := _compiled(shape.pattern).match(text, at)):
            matched_up_to[shape.opening] = found.end()
            if shape.confirms(found[group := found.lastindex or 0]):
                yield found.span(group)
