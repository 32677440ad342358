"""Compares text as a reader sees it, whichever code points or JSON escapes it was written with."""

import contextlib
import html
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from ..records.base import as_text, decoded

# Soft hyphens, zero-width characters, direction marks and variation selectors.
_INVISIBLE = re.compile(r"[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff]")
# Unusual spaces, ligatures, presentation forms, and wide, narrow and mathematical letters. NFKC alone would also turn
# x² into x2.
_VARIANTS = re.compile(r"[\xa0\u2000-\u200a\u202f\u205f\u3000\ufb00-\uffee\U0001d400-\U0001d7ff]+")
_HYPHENS = str.maketrans("\u2010\u2011\u2212", "---")
_PUNCTUATION = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2013", "'''\"\"-")
# A fence closes after the JSON or at the end of a line, since a string in the JSON may hold backticks too.
_FENCE = re.compile(r"(?ims)(?<![`~])(`{3,}+|~{3,}+) *(?:json\w?)?(.*?)(?:(?<=[\n}\]])\1|\1[ \r]*$|\Z)")
_OBJECT_START = re.compile(r'\{\s*"')
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_MAX_OBJECTS = 1000


def normal(text: str) -> str:
    """One spelling for all texts that differ only in how they are encoded."""
    text = text.replace("\r\n", "\n")
    if text.isascii():
        return text
    text = _VARIANTS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text.translate(_HYPHENS))


def unescaped(text: str) -> str:
    """With the characters that HTML's entities and JSON's `\\u` escapes stand for."""
    if "\\" in text:
        text = _UNICODE_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    with contextlib.suppress(ValueError):  # An entity with thousands of digits.
        return html.unescape(text)
    return text


def searchable(text: str, *, ignore_case: bool = False) -> str:
    """The form in which a phrase is looked for: also without typographic quotes and dashes."""
    text = normal(text)
    if ignore_case:
        # Folding gives the Turkish İ a dot of its own, and may decompose other letters.
        text = unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i"))
    return text if text.isascii() else text.translate(_PUNCTUATION)


def _json_in(value: Any) -> list[Any]:
    """The data that a text holds as JSON: the whole of it, or else each of its code fences."""
    if not isinstance(value, str):
        return []
    if (whole := decoded(value.removeprefix("\ufeff"), UNSET)) is not UNSET:
        return [whole]
    if "```" not in value and "~~~" not in value:  # Many times quicker than the pattern, on a long answer.
        return []
    return [data for found in _FENCE.finditer(value) if (data := decoded(found[2], UNSET)) is not UNSET]


def _all_json_in(value: Any) -> list[Any]:
    """As `_json_in`, or else the objects that stand in the middle of the prose."""
    found = _json_in(value)
    if found or not isinstance(value, str):
        return found
    end = 0
    for start in itertools.islice(_OBJECT_START.finditer(value), _MAX_OBJECTS):
        if start.start() >= end:
            with contextlib.suppress(ValueError, RecursionError):
                _, end = json.JSONDecoder().raw_decode(value, start.start())
                found.append(decoded(value[start.start() : end], None))
    return found


def as_data(value: Any) -> Any:
    """The data in a text that is JSON, or has one code fence of JSON. Otherwise the value as it is."""
    found = _json_in(value)
    return found[0] if len(found) == 1 else value


def nested_values(value: Any) -> Iterator[Any]:
    """The value, and all that it holds at any depth, within JSON text too."""
    pending = [value]
    while pending:
        yield (value := pending.pop())
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
        else:
            pending += (data for data in _all_json_in(value) if isinstance(data, dict | list | str))


def nested_texts(value: Any) -> Iterator[str]:
    """Each text in the value, and the JSON of each structure, in which its keys can be found."""
    if not isinstance(value, str):
        yield as_text(value)
    for part in nested_values(value):
        if isinstance(part, str):
            yield part
            yield from (as_text(data) for data in _all_json_in(part) if isinstance(data, dict | list))


def joined_fields(records: Any) -> Iterator[str]:
    """For a list of maps, the texts of each field joined: they may be the pieces of an unknown kind of stream."""
    pieces: dict[str, list[str]] = {}
    for record in records if isinstance(records, list) else ():
        for key, value in record.items() if isinstance(record, dict) else ():
            if isinstance(value, str):
                pieces.setdefault(key, []).append(value)
    return map("".join, pieces.values())
