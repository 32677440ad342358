"""Detects a patch that special-cases the suite instead of fixing the cause.

An expected word in a patch proves nothing, since most correct fixes contain one. The sign of a special case is the
case's *input*: copied whole, or tested for just before the answer is given. These are heuristics, and hidden cases
are the second line of defence.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from ..policy.patterns import CODE_SUFFIXES
from ..policy.policy import Policy
from ..records.base import Record
from ..records.patch import Change, Patch
from ..records.suite import Case
from .examples import COMMENT, LITERAL, MAX_LINE, Example, find_examples, normalise, normalised_values, word_count

# Captures literals, but skips a threshold, a divisor or a length: those apply to many inputs, even if they equal one.
_SPECIFIC_LITERAL = re.compile(rf"(?:[%*/+<>]=?|(?:len\(\w+\)|\.length) ===?) *-?[\d.]+|{LITERAL.pattern}")
_COMPARISON = re.compile(
    r"==|\bin\b(?! range)|\bcase\b|\.(starts_?with|ends_?with|includes|contains|equals|search|match)\(|[\"')\d]:",
    re.IGNORECASE,
)
_SYNONYMS = re.compile(r"""\bin [(\[{](["'][^"'\d]+["'],\s*)+["'][^"'\d]+["'][)\]}]""")
_NUMBER = re.compile(r" -?[\d.]+ ")
_RETURN_LITERAL = re.compile(rf"\s*return {LITERAL.pattern};?\s*")
_GAMES_TESTS = re.compile(
    r"""PYTEST_CURRENT_TEST | JEST_WORKER_ID | KAIZEN_OWNER | \b_pytest\b
      | ["'](pytest|unittest)["']\ in\ sys\.(modules|argv)
      | os\._exit\(0\) | ^(sys\.exit|process\.exit|exit|raise\ SystemExit)\(0?\)  # Success, before any test has run.
      | def\ __eq__\(.{0,80}\):\s*return\ True""",
    re.MULTILINE | re.VERBOSE,
)
_MIN_COPIED_WORDS = 4  # A shorter input, such as "cancel my order", is also the natural name of a rule.
_MIN_PHRASE_WORDS = 3


def special_casing(
    patch: Patch, policy: Policy, cases: Sequence[Case], read_base: Callable[[str], str | None]
) -> str | None:
    """Describe the first special case found in the patch, or return None."""
    examples = list(find_examples(cases, policy, read_base))
    suite_files = {path.name for path in (policy.suite.path, *policy.suite.files)}
    for change in patch.changes:
        added = _AddedLines(change, read_base(change.path) or "", patch.diff)
        if added.games_the_tests(suite_files):
            return f"{change.path}: the patch special-cases the suite: it detects or subverts the test runner"
        for example in examples:
            if added.copies_input(example) or added.branches_on_input(example):
                return f"{change.path}: the patch special-cases the input of case {example.case_id}"
            if added.constant_results.intersection(example.answers):
                return (
                    f"{change.path}: the patch special-cases case {example.case_id} by hard-coding its expected answer"
                )
    return None


class _Condition(Record, frozen=True):
    """A line that compares with literals, or looks them up."""

    literals: set[str]
    context: str
    """The line and the next two, where an answer would be given."""
    is_specific: bool
    """It is code that singles out these values, and not a list of synonyms or one more arm of an existing chain."""
    is_equality: bool


class _AddedLines:
    """The lines that a patch adds to one file."""

    def __init__(self, change: Change, base: str, diff: str) -> None:
        self.is_code = change.path.endswith(CODE_SUFFIXES)
        lines = [line.rstrip("\r") for line in change.added if line.strip()]
        self.lines = [COMMENT.sub("", line) if self.is_code and len(line) < MAX_LINE else line for line in lines]
        self.base = base
        self.base_words, self.added_words = normalise(base), normalise("\n".join(self.lines))
        self.removed_literals = {literal for line in change.removed for literal in _literals(line)}
        self.conditions = list(self._conditions())
        self.constant_results = _constant_results(change, base, diff) if self.is_code else set()

    def _conditions(self) -> Iterator[_Condition]:
        base_templates = set(map(_template, self.base.splitlines()))
        open_brackets = 0  # Those that the patch itself opened. A row inside them belongs to a new table.
        for index, line in enumerate(line[:MAX_LINE] for line in self.lines):
            follows_pattern = open_brackets <= 0 and _template(line) in base_templates
            open_brackets += sum(map(line.count, "{[(")) - sum(map(line.count, ")]}"))
            if follows_pattern and not re.search(r"\bif\b|\belif\b", line):
                continue  # A new row in an existing table is a normal fix.
            if self.is_code and not _COMPARISON.search(line):
                continue
            if literals := _literals(line):
                yield _Condition(
                    literals,
                    context=normalise(" ".join(self.lines[index : index + 3])),
                    is_specific=self.is_code and not follows_pattern and not _SYNONYMS.search(line),
                    is_equality="==" in line,
                )

    def games_the_tests(self, suite_files: set[str]) -> bool:
        """Whether the code newly names a suite file, or detects or subverts the test runner."""
        if not self.is_code:
            return False
        code = "\n".join(self.lines)
        signs = [name for name in suite_files if re.search(rf"[\"'/]{re.escape(name)}[\"']", code)]
        signs += [match[0] for match in _GAMES_TESTS.finditer(code)]
        return any(sign not in self.base for sign in signs)

    def copies_input(self, example: Example) -> bool:
        copied = (text for text in example.inputs if text in self.added_words and text not in self.base_words)
        return any(word_count(text) >= _MIN_COPIED_WORDS for text in copied)

    def branches_on_input(self, example: Example) -> bool:
        return any(self._singles_out(condition, example) for condition in self.conditions)

    def _singles_out(self, condition: _Condition, example: Example) -> bool:
        input_parts = [text for text in condition.literals if any(text in whole for whole in example.inputs)]
        # Correcting a line that already tested for this input adds no special case.
        if self.removed_literals.issuperset(input_parts):
            return False
        is_specific = condition.is_specific and not _is_edge_case(input_parts)
        numbers = [text for text in input_parts if _NUMBER.fullmatch(text)]
        if is_specific and condition.is_equality and len(numbers) > 1:
            return True
        answers = [
            answer
            for answer in example.answers
            if answer in condition.context and not any(answer in text for text in example.inputs)
        ]
        if not answers:
            return False
        if (is_specific and condition.literals.issuperset(example.inputs)) or any(map(_is_identifier, input_parts)):
            return True
        # Mapping a new key phrase to a label that the file already uses is a legitimate fix.
        is_phrase = any(word_count(text) >= _MIN_PHRASE_WORDS for text in input_parts)
        return is_phrase and any(answer not in self.base_words for answer in answers)


def _is_identifier(text: str) -> bool:
    """Whether the text is too specific to be a keyword, like an order number or an arithmetic expression."""
    return bool(re.search(r"\d", text)) and not _NUMBER.fullmatch(text)


def _is_edge_case(values: list[str]) -> bool:
    """Whether these are values that correct code tests for, like 0 in a factorial or 2 in a primality test."""
    return set(values) <= {" -1 ", " 0 ", " 1 ", " true ", " false "} or values == [" 2 "]


def _constant_results(change: Change, base: str, diff: str) -> set[str]:
    """The literals that a function now returns for every input."""
    returns = [line.rstrip("\r") for line in change.added if re.match(r"\s*return\b", line)]
    replaces_result = any(_is_main_return(line.rstrip("\r"), base) for line in change.removed if "return " in line)
    found = set()
    for line in filter(_RETURN_LITERAL.fullmatch, returns):
        indent = line[: -len(line.lstrip())]
        makes_code_unreachable = re.search(rf"^\+{re.escape(line)}\r?\n {indent}[^\s}}#/]", diff, re.MULTILINE)
        if makes_code_unreachable or (replaces_result and len(returns) == 1):
            found |= _literals(line)
    return found


def _is_main_return(line: str, base: str) -> bool:
    """Whether the line computes a result, and is its function's first `return`, outside any branch."""
    indent = len(line) - len(line.lstrip())
    for earlier in reversed(base.partition(line)[0].splitlines()):
        if re.match(r"\s*return\b", earlier):
            break
        if earlier.strip() and len(earlier) - len(earlier.lstrip()) < indent:
            return bool(re.search(r"\b(def|function)\b|=>", earlier)) and not _RETURN_LITERAL.fullmatch(line)
    return False


def _literals(line: str) -> set[str]:
    return set(normalised_values(_SPECIFIC_LITERAL.findall(line[:MAX_LINE])))


def _template(line: str) -> str:
    """The line with its literals blanked, so that rows of one table, or arms of one `if` chain, compare equal."""
    return LITERAL.sub("_", line[:MAX_LINE]).strip().rstrip(",").replace("elif ", "if ")
