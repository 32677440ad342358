"""Finds the text of hidden cases in other text, however it is quoted, wrapped or capitalised."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from ..records.suite import Case
from .examples import CJK, expected_answers, scalars

HIDDEN = "[a hidden case]"

_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_MIN_CHARACTERS = 8  # A shorter text is likely to occur elsewhere by chance.
_MIN_SENTENCE_WORDS = 3

_Words = tuple[str, ...]


class Phrases:
    """Matches by words, in time that grows with the text and not with the number of phrases."""

    def __init__(self, phrases: Iterable[_Words]) -> None:
        self._by_start: dict[_Words, list[_Words]] = defaultdict(list)
        for phrase in sorted(set(phrases), key=len, reverse=True):
            self._by_start[phrase[:2]].append(phrase)

    def occur_in(self, text: str) -> bool:
        return any(self._spans(text))

    def replace(self, text: str, substitute: Callable[[str], str]) -> str:
        parts, done = [], 0
        for start, end in self._spans(text):
            parts += [text[done:start], substitute(text[start:end])]
            done = end
        return "".join([*parts, text[done:]])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        words = _words(text) if self._by_start else ()
        places: list[re.Match[str]] = []
        end = 0
        for index, word in enumerate(words):
            for phrase in (*self._by_start.get(words[index : index + 2], ()), *self._by_start.get((word,), ())):
                if index >= end and words[index : index + len(phrase)] == phrase:
                    places = places or list(_WORD.finditer(_ESCAPED_SPACE.sub("  ", text)))
                    end = index + len(phrase)
                    yield places[index].start(), places[end - 1].end()


class HiddenText:
    """What only hidden cases say. Text that a visible case has too, such as a label, gives nothing away."""

    def __init__(self, cases: Collection[Case], hidden: Collection[str]) -> None:
        visible = {text for case in cases if case.id not in hidden for text in _inputs(case) | _answers(case)}
        own = [(_inputs(case) - visible, _answers(case)) for case in cases if case.id in hidden]
        inputs = {text for texts, _ in own for text in texts}
        answers = {text for _, texts in own for text in texts} - visible
        self.sentences = Phrases(text for text in inputs if _is_long(text) and len(text) >= _MIN_SENTENCE_WORDS)
        """The inputs that are too long to be a keyword of the agent's."""
        self.everything = Phrases(filter(_is_long, inputs | answers))
        self._answers_to: dict[_Words, set[_Words]] = defaultdict(set)
        for texts, its_answers in own:
            for text in texts:
                self._answers_to[text] |= its_answers
        self.inputs = Phrases(inputs)

    def mask(self, text: str) -> str:
        return self.everything.replace(text, lambda _: HIDDEN)

    def is_a_row(self, line: str) -> bool:
        """Whether the line has an input, however short, beside its answer."""
        answers: set[_Words] = set()

        def note_answers(found: str) -> str:
            answers.update(self._answers_to[_words(found)])
            return " "

        rest = self.inputs.replace(line, note_answers)
        return Phrases(answers).occur_in(rest)


def _inputs(case: Case) -> set[_Words]:
    return set() if case.command else _spellings(case.given)


def _answers(case: Case) -> set[_Words]:
    return _spellings(expected_answers(case))


def _spellings(value: object) -> set[_Words]:
    """Each text in the value, as it is and as JSON escapes it."""
    return {words for text in scalars(value) for form in (text, json.dumps(text)) if (words := _words(form))}


def _words(text: str) -> _Words:
    return tuple(map(str.lower, _WORD.findall(_ESCAPED_SPACE.sub("  ", text))))


def _is_long(words: _Words) -> bool:
    return len(" ".join(words)) >= _MIN_CHARACTERS
