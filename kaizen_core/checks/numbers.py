"""Reads the numbers in a text, however they are written."""

import math
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from .text import normal

_PLAIN = re.compile(r"-?(0|[1-9]\d{0,400})(\.\d+)?")
# A hyphen is a minus sign only at the start of a word: 3-7 and ORD-7 hold no negative number.
_NUMERAL = re.compile(
    r"(?P<minus>(?<![A-Za-z\d)\]%-])[-\u2013](?:\\?[$€£¥₹])?)?"
    r"(?P<digits>\d{1,3}(?: \d{3})+(?!\d|,\d{3})(?:[.,]\d+)?|\d+(?:[.,'_\u2019]\d+)*|(?<![\w.)])\.\d+)"
    r"(?P<exponent>[eE][+-]?\d{1,3}(?!\w))?"
)
# Tried in order, so 1,234 is a thousand and more, and 1.234 is not.
_FORMS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<whole>\d*)(\.(?P<fraction>\d+))?",
        r"(?P<whole>[1-9]\d{0,2}((,\d\d)*|(,\d{3})*),\d{3})(\.(?P<fraction>\d+))?",
        r"(?P<whole>\d{1,3}([ '_\u2019]\d{3})+)([.,](?P<fraction>\d+))?",
        r"(?P<whole>[1-9]\d{0,2}(\.\d{3})+)(,(?P<fraction>\d+))?",
    )
]
_DECIMAL_COMMA = re.compile(r"(?P<whole>\d+),(?P<fraction>\d+)")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\xa0\u2009\u202f](?=\d{3}(?!\d))")
# LaTeX writes 1{,}234, 1,\!234 and 1\,234.
_LATEX_SEPARATOR = re.compile(r"(?<=\d)(?:\{([,.])\}|(,)\\!|\\,)(?=\d)")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d{1,30})\}\{([1-9]\d{0,30})\}")
_FRACTION_SIGN = re.compile(r"(?<![\d.,])(\d{0,30})([¼-¾⅐-⅞])")
# Not a part of a date or a path, and not a count, as in `3/4 tests`.
_SLASH_FRACTION = re.compile(r"(?<![\w/.,])([1-8])/([2-9])(?![\w/]|[.,:-]\d| +(?!of\b)[^\W\d])")
_LONGEST_NUMBER = 60
_IN_A_LIST = re.compile(r"\d+(\.\d+(?![.\d]))?")


class _Number(NamedTuple):
    value: Decimal
    start: int
    end: int


def number_in_rule(rule: Any) -> Decimal | None:
    """The number that a rule gives, also as text, since a CSV has nothing else. `007` is not one."""
    is_number = type(rule) in (int, float) or (isinstance(rule, str) and _PLAIN.fullmatch(rule))
    return Decimal(str(rule)) if is_number else None


def numbers_in(text: str, *, every_reading: bool = False) -> set[Decimal]:
    """With `every_reading`, 3,75 is also 3 and 75, as it would be in a list, and 3/4 is also 3 and 4."""
    text = _LATEX_SEPARATOR.sub(lambda found: found[1] or found[2] or "_", text)
    text = normal(_GROUPING_SPACE.sub("_", text))
    readings = {_fractions_as_decimals(text), *([text] if every_reading else [])}
    return {number.value for each in readings for number in _find_numbers(each, every_reading=every_reading)}


def _fractions_as_decimals(text: str) -> str:
    def quotient(found: re.Match[str]) -> str:
        return f"{Decimal(found[1]) / Decimal(found[2]):f} "

    def quotient_unless_a_score(found: re.Match[str]) -> str:
        """A fraction is written in its lowest terms, and 4/5 is usually a rating."""
        top, bottom = int(found[1]), int(found[2])
        return quotient(found) if top < bottom != 5 and math.gcd(top, bottom) == 1 else found[0]

    text = _FRACTION_SIGN.sub(lambda found: f"{int(found[1] or 0) + unicodedata.numeric(found[2])} ", text)
    return _SLASH_FRACTION.sub(quotient_unless_a_score, _LATEX_FRACTION.sub(quotient, text))


def _find_numbers(text: str, *, every_reading: bool = False) -> Iterator[_Number]:
    for run in _NUMERAL.finditer(text):
        digits, start = run["digits"], run.start("digits")
        sign = "-" if run["minus"] else ""
        form = next(filter(None, (form.fullmatch(digits) for form in (*_FORMS, _DECIMAL_COMMA))), None)
        if form:
            whole = re.sub(r"\D", "", form["whole"])
            yield _Number(Decimal(f"{sign}{whole}.{form['fraction'] or 0}{run['exponent'] or ''}"), *run.span())
        # No item of a list starts with a zero, so 1,000 has one reading.
        may_be_list = not re.search(r"[ ,]0\d", digits) and (
            " " in digits or (every_reading and form and form.re is _DECIMAL_COMMA)
        )
        if not form or may_be_list:
            is_dotted = "," not in digits and digits.count(".") > 1  # A version, a date or an address.
            for item in re.finditer(r"\d+", digits) if is_dotted else _IN_A_LIST.finditer(digits):
                value = Decimal(item[0] if item.start() else sign + item[0])
                yield _Number(value, start + item.start(), start + item.end())


def whole_number(text: str) -> Decimal | None:
    """The number that is all of this text, or None."""
    text = normal(text).strip().removeprefix("+")
    return next((number.value for number in _find_numbers(text) if (number.start, number.end) == (0, len(text))), None)


def occurs_whole(phrase: str, text: str) -> bool:
    """Whether it occurs without cutting a number: `5 days` is not in `15 days`, but `$5` is in `$5.00`."""
    if phrase not in text:
        return False
    if not re.search(r"^-?\d|\d$", phrase):
        return True
    own = list(_find_numbers(phrase))
    # Digits that follow a letter belong to a name, such as the start of a commit's hash.
    last = [n for n in own if n.end == len(phrase) and not re.match("[A-Za-z]", phrase[n.start - 1 : n.start])]
    at_edges = [number for number in own if number.start == 0] + last
    return any(
        not any(_is_inside_another(number, match.start(), text) for number in at_edges)
        for match in re.finditer(f"(?={re.escape(phrase)})", text)
    )


def _is_inside_another(own: _Number, offset: int, text: str) -> bool:
    """Whether the phrase's number, placed at `offset`, is only a part of another number in the text."""
    skipped = max(own.start + offset - _LONGEST_NUMBER, 0)
    start, end = own.start + offset - skipped, own.end + offset - skipped
    nearby = _find_numbers(text[skipped : skipped + end + _LONGEST_NUMBER])
    around = [number for number in nearby if number.start <= start and end <= number.end]
    return bool(around) and not any(number.value == own.value for number in around)
