"""Extracts example inputs and answers from cases and their test files, in a normalised form for matching."""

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
from ..records.suite import Case, User

LITERAL = re.compile(
    r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|(?<![\w.])-?\d+(?:\.\d+)?\b|\b(?:[Tt]rue|[Ff]alse)\b)"""
)
COMMENT = re.compile(r"(^|\s)(#|//)\s[^\"']*$|^\s*(#|//).*")
MAX_LINE = 2000
"""How many characters of a line are searched for literals."""

CJK = r"\u3040-\u9fff"  # Written without spaces, so two characters count as a word.
_WORD = re.compile(rf"[{CJK}] [{CJK}]|\S+")


class Example(Record, frozen=True):
    """A case's inputs and expected answers, each passed through `normalise`."""

    case_id: str
    inputs: list[str]
    answers: list[str]


def find_examples(cases: Sequence[Case], policy: Policy, read_base: Callable[[str], str | None]) -> Iterator[Example]:
    """One example for each agent case. For a command case, those in its assertions and its arguments."""
    seen: set[str] = set()
    for case in cases:
        if not case.command:
            yield Example(case.id, normalised_values(case.given), normalised_values(expected_answers(case)))
            continue
        files = files_run_by(case, policy)
        unread = [path for path in files if path not in seen and Path(path).suffix and policy.affects_grading(path)]
        seen.update(unread)
        for source in (*case.command, *(read_base(path) or "" for path in unread)):
            yield from _from_assertions(case.id, source)
        arguments = [word for word in case.command[1:] if not word.startswith("-") and not word.endswith(CODE_SUFFIXES)]
        if printed := normalised_values([case.expect.equals, case.expect.contains]):
            yield Example(case.id, normalised_values(arguments), printed)


def expected_answers(case: Case) -> list[Any]:
    """The values that the case's answer should equal or contain, nested as `scalars` takes them."""
    return [case.expected_output, *([expect.equals, expect.contains] for expect in case.expects)]


def files_run_by(case: Case, policy: Policy) -> list[str]:
    """A command case's scripts and test files, from the top of the repository."""
    files = [policy.from_top(path) for path in scripts(case.command or [], policy.suite.root)]
    return files + [posixpath.normpath(f"{policy.root}/{test.partition('::')[0]}") for test in case.tests]


def scalars(value: Any) -> Iterator[str]:
    """Every scalar in a case's input or expectation, as text. In a conversation, only the user's messages count."""
    if isinstance(value, User):
        value = value.goal
    if isinstance(value, msgspec.Struct):
        value = msgspec.to_builtins(value)
    if isinstance(value, dict):
        if "role" not in value:
            yield from scalars(list(value.values()))
        elif value["role"] == "user":
            yield from scalars(value.get("content"))
    elif isinstance(value, list):
        for item in value:
            yield from scalars(item)
    elif isinstance(value, str | int | float):
        yield str(value)


def normalise(text: str) -> str:
    """The text's words and numbers in lower case, each between spaces, so that `in` matches whole words only."""
    text = re.sub(r"(?<=\w)['\u2019](?=(s|t|d|m|re|ve|ll)\b)", "", text.replace("\\n", " ").lower())
    words = re.findall(rf"(?<!\w)-?\d+(?:\.\d+)?(?!\w)|[{CJK}]|[^\W{CJK}]+", text)
    return f" {' '.join(word.removesuffix('.0') for word in words)} "


def normalised_values(value: Any) -> list[str]:
    """The normalised scalars in `value`, without the blank ones."""
    return [text for text in map(normalise, scalars(value)) if text.strip()]


def word_count(normalised: str) -> int:
    return len(_WORD.findall(normalised))


def _from_assertions(case_id: str, source: str) -> Iterator[Example]:
    """Read `assert add(2, 3) == 5`, or a row of a parametrised test, as inputs followed by an answer."""
    for line in source.splitlines():
        values = normalised_values(LITERAL.findall(line[:MAX_LINE]))
        if len(values) > 1 and re.search(r"assert|expect\(|^\s*\(.*\),\s*$", line[:MAX_LINE], re.IGNORECASE):
            yield Example(case_id, values[:-1], values[-1:])
