"""Marks the words in which one text differs from another."""

import difflib
import itertools
import re

from .markup import Html, cut, tag

_MAX_WORDS = 2000
"""Matching takes quadratic time. Past this, all between the first and the last difference is marked."""


def marked(text: str, other: str | None) -> Html:
    """With no `other`, nothing is marked."""
    if other is None or other == text:
        return tag("pre", cut(text))
    own, theirs = (re.findall(r"\w+|\s+|.", cut(each)) for each in (text, other))
    start = _in_common(own, theirs)
    tail = _in_common(own[start:][::-1], theirs[start:][::-1])
    middle, their_middle = own[start : len(own) - tail], theirs[start : len(theirs) - tail]
    steps: list[tuple[str, int, int, int, int]] = [("replace", 0, len(middle), 0, 0)]
    if len(middle) + len(their_middle) <= _MAX_WORDS:
        steps = list(difflib.SequenceMatcher(None, middle, their_middle).get_opcodes())
    parts = ((step, "".join(middle[first:last])) for step, first, last, *_ in steps if first < last)
    # A space between two marked words is marked with them.
    spans = itertools.groupby(parts, lambda part: part[0] != "equal" or part[1] == " ")
    joined = ((differs, "".join(words for _, words in span)) for differs, span in spans)
    shown = (tag("mark", words) if differs else words for differs, words in joined)
    return tag("pre", "".join(own[:start]), *shown, "".join(own[len(own) - tail :]))


def _in_common(own: list[str], theirs: list[str]) -> int:
    """How many words both begin with."""
    return sum(1 for _ in itertools.takewhile(lambda words: words[0] == words[1], zip(own, theirs, strict=False)))
