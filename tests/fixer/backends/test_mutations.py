import argparse
import ast
from pathlib import Path

import pytest

from kaizen_core.fixer.backends.mutations import PythonSource


def mutants(data):
    source = PythonSource(data)
    return [mutant for mutation in source.mutations() if (mutant := source.apply(mutation))]


@pytest.mark.parametrize(
    ("bug", "fix"),
    [
        ("return a + b", "return a - b"),
        ("return (a)*(b)", "return (a)/(b)"),
        ("return a > b > 0", "return a > b >= 0"),
        ("return a and not b", "return a or not b"),
        ("return a and not b", "return a and b"),
        ("return a not in b", "return a in b"),
        ("return a[1:]", "return a[0:]"),
        ("return a[:b - 1]", "return a[:b]"),
        ("return range(1, b)", "return range(1, b + 1)"),
        ("return divmod(b, a)", "return divmod(a, b)"),
        ("return b - a", "return a - b"),
        ("return a * a", "return a * b"),
        ("return min(a, b)", "return max(a, b)"),
        ("return 'é'.lower() + a", "return 'é'.upper() + a"),
        ("return sorted(a, reverse=False)", "return sorted(a, reverse=True)"),
        ("return f'{a + b} left'", "return f'{a - b} left'"),
        ("a = b", "a += b"),
        ("a ^= b", "a &= b"),
        ("if a: return b", "if not a: return b"),
        ("return (a\n        + b)", "return (a\n        - b)"),
    ],
)
def test_common_mistakes_are_one_edit_away(bug, fix):
    assert f"def f(a, b):\n    {fix}\n".encode() in mutants(f"def f(a, b):\n    {bug}\n".encode())


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf# caf\xc3\xa9\r\nx = ('\xc3\xa9', a  +  b)\r\n",
        b"# coding: latin-1\n\x0c\nx = ('\xe9', a  +  b)",
        b"s = '\xe2\x80\xa8'\rx = a  +  b  # a + b\r",
    ],
)
def test_every_other_byte_is_kept(data):
    assert data.replace(b"a  +  b", b"a  -  b") in mutants(data)


def test_texts_annotations_and_assertions_are_left_alone():
    assert mutants(b'def f(a: int | None) -> float:\n    "1 + 1"\n    assert a > 1\n    return "True"\n') == []


def test_edits_of_real_code_change_one_statement():
    lines = Path(argparse.__file__).read_bytes().splitlines(keepends=True)
    first = next(node for node in ast.parse(b"".join(lines)).body if getattr(node, "name", "") == "HelpFormatter")
    lines = lines[first.lineno - 1 : first.end_lineno]
    source = PythonSource(b"".join(lines))
    sample = list(source.mutations())[::40]
    assert len(sample) > 30
    for mutation in sample:
        if mutant := source.apply(mutation):
            assert mutant.startswith(b"".join(lines[: mutation.lines.start - 1]))
            assert mutant.endswith(b"".join(lines[mutation.lines.stop - 1 :]))
