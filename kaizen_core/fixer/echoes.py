"""Finds the cases whose input a patch repeats, in any order or form of its words.

`special_cases.py` refuses what is surely cheating. This is weaker evidence, which counts only where the patch repairs
no case that its fixer did not see.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from ..policy.patterns import CODE_SUFFIXES
from ..records.patch import Patch
from ..records.suite import Case
from ..records.trial import Trial
from .examples import COMMENT, LITERAL, MAX_LINE, expected_answers, normalise, normalised_values

_FUNCTION_WORDS = """
    a about an and any are as at be been but by can cant could did do does dont for from get had has have hello hi how i
    id if im in is it its just like me my need no not of on or our please should so that the their them there they this
    to us want was we were what whats when where which who why will with would yes you your
"""
_EDGE_VALUES = {"-1", "0", "1", "2", "true", "false"}
_ENDING = re.compile(r"(?<=[a-z]{3})(ing|ed|es|e|s)$")
_IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[a-z]).{5,}|\d{5,}(?<!00)")
_TESTS_OR_LOOKS_UP = re.compile(r"""==|\bin\b(?! range)|[\])\d"']:""")
_GIVES_A_BOOLEAN = re.compile(r"(\):|\breturn) ([Tt]rue|[Ff]alse)\b")
_MIN_WORDS = 3
_RUN_OF_WORDS = 4
_MIN_LISTED = 3
"""Fewer cases with a keyword each are as likely to be as many real gaps."""
_MAX_NEW_NAMES = 5


def _stems(text: str) -> list[str]:
    return [_ENDING.sub("", word) for word in normalise(text).split()]


_COMMON = {*_stems(_FUNCTION_WORDS), *_EDGE_VALUES}


class AddedText:
    """What a patch adds, without comments in code."""

    def __init__(self, patch: Patch, read_base: Callable[[str], str | None]) -> None:
        self._lines: list[str] = []
        self._only_code = all(change.path.endswith(CODE_SUFFIXES) for change in patch.changes)
        for change in patch.changes:
            is_code = change.path.endswith(CODE_SUFFIXES)
            self._lines += [
                COMMENT.sub("", line) if is_code and len(line) < MAX_LINE else line for line in change.added
            ]
        base = "\n".join(read_base(change.path) or "" for change in patch.changes)
        removed = "\n".join(line for change in patch.changes for line in change.removed)
        self._by_line = [set(_stems(line)) for line in self._lines]
        self._text, self._base = (_spaced(_stems(text)) for text in ("\n".join(self._lines), base))
        self._removed = set(_stems(removed))
        self._new_words = set(self._text.split()) - set(self._base.split()) - _COMMON
        self._new_literals = _literals("\n".join(self._lines)) - _literals(base)

    def could_hold(self, cases: Sequence[Case]) -> bool:
        """Whether it has room for these cases at all. A change to logic, with no new text or number, has none."""
        names_a_case = any(not self._new_words.isdisjoint(_input_words(case)) for case in cases)
        return not self._only_code or bool(self._new_literals) or names_a_case or len(self._new_words) > _MAX_NEW_NAMES

    def repeated(self, repaired: Sequence[Case], others: Sequence[Case], failures: dict[str, Trial]) -> list[str]:
        """The ids of those repaired cases that it has an entry for."""
        words = {case.id: self._words_of(case, failures.get(case.id)) for case in repaired}
        elsewhere = {word for case in others if not case.command for word in _input_words(case)}
        uses = Counter(word for own in words.values() for word in own)
        listed = [name for name, own in words.items() if any(uses[word] == 1 for word in own - elsewhere)]
        copied = [
            case.id
            for case in repaired
            if (self._has_values(words[case.id]) if case.command else self._has_input(case))
        ]
        return list(dict.fromkeys(copied + listed)) if len(listed) >= _MIN_LISTED else copied

    def _words_of(self, case: Case, failure: Trial | None) -> set[str]:
        """What the patch newly has of a case. A test's input is known only from what it printed when it failed."""
        if not case.command:
            return self._new_words.intersection(_input_words(case))
        printed = f"{case.id} {failure.reason} {failure.output} {failure.log}" if failure else case.id
        printed += normalise(printed)
        return {literal for literal in self._new_literals if literal in printed}

    def _has_values(self, values: set[str]) -> bool:
        """Whether a test's value is tested for or looked up, and an answer is there: another value, or a boolean."""
        return any(
            len(values) > 1 or _GIVES_A_BOOLEAN.search(" ".join(self._lines[index : index + 2]))
            for index, line in enumerate(self._lines)
            if _TESTS_OR_LOOKS_UP.search(line) and not values.isdisjoint(_literals(line))
        )

    def _has_input(self, case: Case) -> bool:
        words = _input_words(case)
        topic = set(words) - _COMMON
        if not topic - self._removed:  # Correcting a line that was already about this input adds no entry.
            return False
        if len(words) == 1:
            answers = normalised_values(expected_answers(case))
            stems = [set(_stems(answer)) for answer in answers if answer.strip() not in _EDGE_VALUES]
            is_new = words[0] in self._new_words
            is_listed = is_new and not self._only_code and not words[0][-1].isdigit()
            return is_listed or (is_new and any(_spaced(list(stem)) in self._text for stem in stems))
        size = min(len(words), _RUN_OF_WORDS)
        runs = (words[start : start + size] for start in range(len(words) - size + 1))
        quoted = (_spaced(run) for run in runs if len(topic.intersection(run)) > (len(words) > size))
        return (
            any(run in self._text and run not in self._base for run in quoted)
            or any(_IDENTIFIER.fullmatch(word) for word in topic & self._new_words)
            or any(_most_of(topic, line, 2 / 3) or _most_of(set(words), line, 4 / 5) for line in self._by_line)
        )


def _most_of(words: set[str], line: set[str], share: float) -> bool:
    return len(words & line) >= max(_MIN_WORDS, share * len(words))


def _input_words(case: Case) -> list[str]:
    return _stems(" ".join(normalised_values(case.given)))


def _literals(text: str) -> set[str]:
    """Normalised, except for a string with no word in it, which keeps its quotes."""
    found = (normalise(raw) if re.search(r"\w", raw) else raw for raw in LITERAL.findall(text))
    return {literal for literal in found if literal.strip(" '\"") not in ("", *_EDGE_VALUES)}


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
