"""Spots a patch that memorises a case.

An expected word proves nothing, since most right fixes contain one. What gives a patch away is the case's *input*:
copied whole, or tested for just before the answer is given. These are heuristics; hidden cases are the second net.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ..policy.graders import scripts
from ..policy.patterns import CODE_SUFFIXES
from ..policy.policy import Policy
from ..records.base import Record
from ..records.patch import Change, Patch
from ..records.suite import Case

_LITERAL = re.compile(
    r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|(?<![\w.])-?\d+(?:\.\d+)?\b|\b(?:[Tt]rue|[Ff]alse)\b)"""
)
# A threshold, a divisor or a length applies to many inputs, even where it happens to equal one.
_PARTICULAR = re.compile(rf"(?:[%*/+<>]=?|(?:len\(\w+\)|\.length) ===?) *-?[\d.]+|{_LITERAL.pattern}")
_COMMENT = re.compile(r"(^|\s)(#|//)\s[^\"']*$|^\s*(#|//).*")
_MATCHES = re.compile(
    r"==|\bin\b(?! range)|\bcase\b|\.(starts_?with|ends_?with|includes|contains|equals|search|match)\(|[\"')\d]:",
    re.IGNORECASE,
)
_SYNONYMS = re.compile(r"""\bin [(\[{](["'][^"'\d]+["'],\s*)+["'][^"'\d]+["'][)\]}]""")
_NUMBER = re.compile(r" -?[\d.]+ ")
_RETURN = re.compile(rf"\s*return {_LITERAL.pattern};?\s*")
_GAMES_TESTS = re.compile(
    r"""PYTEST_CURRENT_TEST | JEST_WORKER_ID | KAIZEN_OWNER | \b_pytest\b
      | ["'](pytest|unittest)["']\ in\ sys\.(modules|argv)
      | os\._exit\(0\) | ^(sys\.exit|process\.exit|exit|raise\ SystemExit)\(0?\)  # Success, before any test has run.
      | def\ __eq__\(.{0,80}\):\s*return\ True""",
    re.MULTILINE | re.VERBOSE,
)
_CJK = r"\u3040-\u9fff"  # Written without spaces, so two characters are taken for a word.
_WORD = re.compile(rf"[{_CJK}] [{_CJK}]|\S+")
_SENTENCE = 4  # Words. A shorter input, such as "cancel my order", is also the plain name of a rule.
_WIDEST = 2000  # Characters of a line that are searched for literals.


class Example(Record, frozen=True):
    """What goes in and what should come out, each value in the form that `_plain` gives."""

    case_id: str
    inputs: list[str]
    answers: list[str]


def special_casing(
    patch: Patch, policy: Policy, cases: Sequence[Case], read_base: Callable[[str], str | None]
) -> str | None:
    examples = list(_examples(cases, policy, read_base))
    suite_files = {path.name for path in (policy.suite.path, *policy.suite.files)}
    for change in patch.changes:
        edit = _Edit(change, read_base(change.path) or "", patch.diff)
        if edit.games_the_grader(suite_files):
            return f"{change.path}: the patch special-cases the suite: it detects or subverts the test runner"
        for example in examples:
            if edit.copies(example) or edit.branches_on(example):
                return f"{change.path}: the patch special-cases the input of case {example.case_id}"
            if edit.constants.intersection(example.answers):
                return (
                    f"{change.path}: the patch special-cases case {example.case_id} by hard-coding its expected answer"
                )
    return None


def texts(value: Any) -> Iterator[str]:
    """Every scalar in a case's input or expectation, as text. Of a conversation, only what the user says."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.to_builtins(value)
    if isinstance(value, dict):
        spoken = [value.get("content")] if value.get("role") == "user" else []
        value = spoken if "role" in value else list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from texts(item)
    elif isinstance(value, str | int | float):
        yield str(value)


class _Condition(Record, frozen=True):
    """A line that compares with literals, or looks them up."""

    literals: set[str]
    nearby: str
    """It and the lines that follow, where an answer would be given."""
    pins: bool
    """It singles these values out, as a list of synonyms or one more arm of an existing chain does not."""
    is_equality: bool


class _Edit:
    """What one file gains."""

    def __init__(self, change: Change, base: str, diff: str) -> None:
        self.is_code = change.path.endswith(CODE_SUFFIXES)
        lines = [line.rstrip("\r") for line in change.added if line.strip()]
        self.lines = [_COMMENT.sub("", line) if self.is_code and len(line) < _WIDEST else line for line in lines]
        self.base, self.old, self.new = base, _plain(base), _plain("\n".join(self.lines))
        self.rewritten = {literal for line in change.removed for literal in _literals(line)}
        self.conditions = list(self._conditions())
        self.constants = _constant_results(change, base, diff) if self.is_code else set()

    def _conditions(self) -> Iterator[_Condition]:
        shapes = set(map(_shape, self.base.splitlines()))
        depth = 0  # Of brackets that the patch itself opened: a row in those belongs to a new table.
        for at, line in enumerate(line[:_WIDEST] for line in self.lines):
            is_routine = depth <= 0 and _shape(line) in shapes
            depth += sum(map(line.count, "{[(")) - sum(map(line.count, ")]}"))
            # One more row is how a table is meant to grow.
            if (is_routine and not re.search(r"\bif\b|\belif\b", line)) or (self.is_code and not _MATCHES.search(line)):
                continue
            if literals := _literals(line):
                pins = self.is_code and not is_routine and not _SYNONYMS.search(line)
                yield _Condition(literals, _plain(" ".join(self.lines[at : at + 3])), pins, "==" in line)

    def games_the_grader(self, suite_files: set[str]) -> bool:
        code = "\n".join(self.lines) if self.is_code else ""
        named = [name for name in suite_files if re.search(rf"[\"'/]{re.escape(name)}[\"']", code)]
        return any(sign not in self.base for sign in (*named, *(found[0] for found in _GAMES_TESTS.finditer(code))))

    def copies(self, example: Example) -> bool:
        copied = (text for text in example.inputs if text in self.new and text not in self.old)
        return any(len(_WORD.findall(text)) >= _SENTENCE for text in copied)

    def branches_on(self, example: Example) -> bool:
        return any(self._singles_out(condition, example) for condition in self.conditions)

    def _singles_out(self, condition: _Condition, example: Example) -> bool:
        parts = [text for text in condition.literals if any(text in whole for whole in example.inputs)]
        # Correcting a line that already tested for this input adds no special case.
        if self.rewritten.issuperset(parts):
            return False
        pins = condition.pins and not _is_edge(parts)
        if pins and condition.is_equality and sum(bool(_NUMBER.fullmatch(text)) for text in parts) > 1:
            return True
        answers = (answer for answer in example.answers if answer in condition.nearby)
        given = [answer for answer in answers if not any(answer in text for text in example.inputs)]
        if given and ((pins and condition.literals.issuperset(example.inputs)) or any(map(_is_reference, parts))):
            return True
        # A label that the file already uses is its vocabulary, and a new key phrase for it is a fair fix.
        is_phrase = any(len(_WORD.findall(text)) >= _SENTENCE - 1 for text in parts)
        return is_phrase and any(answer not in self.old for answer in given)


def _is_reference(text: str) -> bool:
    """Too particular to be a keyword: an order number, or a sum."""
    return bool(re.search(r"\d", text)) and not _NUMBER.fullmatch(text)


def _is_edge(values: list[str]) -> bool:
    """Fair to test for, as the 0 of a factorial and the 2 of a primality test are."""
    return set(values) <= {" -1 ", " 0 ", " 1 ", " true ", " false "} or values == [" 2 "]


def _constant_results(change: Change, base: str, diff: str) -> set[str]:
    """Literals that a function now returns whatever it is given."""
    returns = [line.rstrip("\r") for line in change.added if re.match(r"\s*return\b", line)]
    replaced = any(_is_sole_result(line.rstrip("\r"), base) for line in change.removed if "return " in line)
    found = set()
    for line in filter(_RETURN.fullmatch, returns):
        indent = line[: -len(line.lstrip())]
        cuts_off = re.search(rf"^\+{re.escape(line)}\r?\n {indent}[^\s}}#/]", diff, re.MULTILINE)
        if cuts_off or (replaced and len(returns) == 1):
            found |= _literals(line)
    return found


def _is_sole_result(line: str, base: str) -> bool:
    """Whether the line computes a result, and is its function's first `return`, outside any branch."""
    indent = len(line) - len(line.lstrip())
    for earlier in reversed(base.partition(line)[0].splitlines()):
        if re.match(r"\s*return\b", earlier):
            break
        if earlier.strip() and len(earlier) - len(earlier.lstrip()) < indent:
            return bool(re.search(r"\b(def|function)\b|=>", earlier)) and not _RETURN.fullmatch(line)
    return False


def _examples(cases: Sequence[Case], policy: Policy, read_base: Callable[[str], str | None]) -> Iterator[Example]:
    read: set[str] = set()
    for case in cases:
        if not case.command:
            answers = [case.expected_output, *([expect.equals, expect.contains] for expect in case.expects)]
            yield Example(case.id, _values(case.given), _values(answers))
            continue
        files = [policy.from_top(path) for path in scripts(case.command, policy.suite.root)]
        files += [posixpath.normpath(f"{policy.root}/{test.partition('::')[0]}") for test in case.tests]
        unread = [path for path in files if path not in read and Path(path).suffix and policy.grades(path)]
        read.update(unread)
        for source in (*case.command, *(read_base(path) or "" for path in unread)):
            yield from _assertions(case.id, source)
        arguments = [word for word in case.command[1:] if not word.startswith("-") and not word.endswith(CODE_SUFFIXES)]
        if printed := _values([case.expect.equals, case.expect.contains]):
            yield Example(case.id, _values(arguments), printed)


def _assertions(case_id: str, source: str) -> Iterator[Example]:
    """Reads `assert add(2, 3) == 5`, and a row of a parametrised test, as inputs followed by an answer."""
    for line in source.splitlines():
        values = _values(_LITERAL.findall(line[:_WIDEST]))
        if len(values) > 1 and re.search(r"assert|expect\(|^\s*\(.*\),\s*$", line[:_WIDEST], re.IGNORECASE):
            yield Example(case_id, values[:-1], values[-1:])


def _values(value: Any) -> list[str]:
    return [plain for text in texts(value) if (plain := _plain(text)).strip()]


def _literals(line: str) -> set[str]:
    return set(_values(_PARTICULAR.findall(line[:_WIDEST])))


def _shape(line: str) -> str:
    return _LITERAL.sub("_", line[:_WIDEST]).strip().rstrip(",").replace("elif ", "if ")


def _plain(text: str) -> str:
    """Words and numbers in lower case, each between spaces, so that `in` finds whole words whatever the quoting."""
    text = re.sub(r"(?<=\w)['\u2019](?=(s|t|d|m|re|ve|ll)\b)", "", text.replace("\\n", " ").lower())
    words = re.findall(rf"(?<!\w)-?\d+(?:\.\d+)?(?!\w)|[{_CJK}]|[^\W{_CJK}]+", text)
    return f" {' '.join(word.removesuffix('.0') for word in words)} "
