"""Whether an answer contains a text, a number or a piece of data."""

import itertools
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ..records.base import as_text, decoded
from .numbers import number_in_rule, numbers_in, occurs_whole, whole_number
from .text import joined_fields, nested_texts, nested_values, searchable, unescaped
from .values import has_fields, same


def includes(output: Any, part: Any, *, ignore_case: bool = False, forbidden: bool = False) -> bool:
    """Whether `part` occurs in the output, at any depth.

    A `forbidden` part is also looked for in less likely readings of the output, since a miss would pass the case.
    """
    number = number_in_rule(part)
    # Text such as 3.11 may be the start of a version as well as a number.
    is_phrase = isinstance(part, str) and (number is None or forbidden or "." in part)
    if is_phrase and _has_phrase(output, part, ignore_case, forbidden):
        return True
    if number is not None:
        return number in _numbers(output, every_reading=forbidden)
    # Unquoted, YAML reads the text `Error: failed` as a map, and `True` as a boolean.
    if isinstance(part, dict) and len(part) == 1:
        [(key, value)] = part.items()
        phrase = f"{key}:" if value is None else f"{key}: {value}"
        if not isinstance(value, dict | list) and _has_phrase(output, phrase, ignore_case, forbidden):
            return True
    as_written = isinstance(output, str) and not isinstance(part, str)
    if as_written and _has_phrase(output, as_text(part), ignore_case or isinstance(part, bool), forbidden):
        return True
    return any(
        same(part, value) or (isinstance(part, dict) and isinstance(value, dict) and has_fields(part, value))
        for value in nested_values(output)
        if not isinstance(value, str)
    )


def _has_phrase(output: Any, phrase: str, ignore_case: bool, forbidden: bool) -> bool:
    # A rule about one symbol, such as a curly quote or a no-break space, means that very symbol.
    if not phrase.isascii() and not any(letter.isalnum() for letter in phrase):
        return any(phrase in text for text in nested_texts(output))
    phrase = searchable(phrase, ignore_case=ignore_case)
    readings = itertools.chain(nested_texts(output), joined_fields(output) if forbidden else ())
    if forbidden:
        readings = itertools.chain.from_iterable({text, unescaped(text)} for text in list(readings))
    texts = (searchable(text, ignore_case=ignore_case) for text in readings)
    return any(phrase in text if forbidden else occurs_whole(phrase, text) for text in texts)


def _numbers(output: Any, *, every_reading: bool) -> Iterator[Decimal | None]:
    for value in nested_values(output):
        if isinstance(value, dict):
            yield from map(whole_number, value)
        elif not isinstance(value, str):
            yield number_in_rule(value)
        elif not isinstance(decoded(value), dict | list):  # In JSON, [100,200] is two numbers.
            yield from numbers_in(value, every_reading=every_reading)
