import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.project import Project

from kaizen_core.fixer.groups import fingerprint, group, held_out, hide
from kaizen_core.records.suite import Case, User
from kaizen_core.records.trial import Score, Trial


def raised(name, reason, *tags):
    return Trial(name, "fail", reason, tags=list(tags))


def wrong(name, check, *tags):
    return Trial(name, "fail", f"{check}: {name} was wrong", tags=list(tags), checks=[Score(check, "fail")])


def test_failures_are_grouped_by_cause_largest_first():
    failures = [
        wrong("tone", "judge", "refunds"),
        wrong("amount-1", "contains", "refunds"),
        wrong("amount-2", "contains", "refunds"),
        wrong("hours", "contains", "opening"),
        raised("a", "KeyError: 'id' (agent.py:12 in find)", "refunds"),
        raised("b", "KeyError: 'name' (agent.py:14 in find)", "opening"),
        raised("c", "KeyError: 'id' (agent.py:12 in find)"),
        raised("c", "KeyError: 'id' (agent.py:12 in find)"),
        raised("d", "KeyError: 'id' (agent.py:40 in reply)"),
        raised("lint", "The command exited with code 1"),
        raised("build", "The command exited with code 1"),
        raised("slow", "timed out after 60 s"),
        raised("slower", "timed out after 90 s", "refunds"),
        raised("t1", "assert 1 == 2 (test_a.py:3 in t1)", "test_a.py"),
        raised("t2", "AssertionError: no (test_a.py:9 in t2)", "test_a.py"),
    ]
    names = [" ".join(trial.case_id for trial in cause) for cause in group(failures)]
    assert names == ["a b c", "amount-1 amount-2", "slow slower", "t1 t2", "tone", "hours", "d", "lint", "build"]


def test_a_fingerprint_survives_moved_lines_new_messages_and_order():
    first = [raised("a", "KeyError: 'id' (agent.py:12 in find)")]
    later = [raised(name, "KeyError: 'x' (agent.py:90 in find)") for name in "ba"]
    assert fingerprint(first) == fingerprint(later) != fingerprint([raised("a", "KeyError: 'id' (agent.py:12 in f)")])
    a, b = wrong("a", "equals"), wrong("b", "equals")
    assert fingerprint([a, b]) == fingerprint([b, wrong("a", "judge")]) != fingerprint([a])


def test_a_third_of_the_agent_cases_are_hidden():
    def hidden(names, **keys):
        return hide([wrong(name, "equals") for name in names], {name: Case(name, **keys) for name in names})

    assert [len(hidden("abcdefg"[:size])) for size in (1, 2, 3, 5, 7)] == [0, 1, 1, 1, 2]
    assert hidden("abcdef") == hidden("fedcba")
    assert hidden("abcdef", command=["pytest"]) == []
    assert hidden("abc", depends_on=["a", "b"]) == ["c"]
    assert hidden("abcdef", input="the same") == []
    assert hidden("a", split="test", command=["pytest"]) == ["a"]


def test_twins_are_hidden_together():
    goals = {f"{n}-{turns}": User(f"Return order {n}", turns) for n in range(3) for turns in (2, 3, 4)}
    cases = {name: Case(name, user=user) for name, user in goals.items()}
    hidden = hide([wrong(name, "contains") for name in cases], cases)
    assert len(hidden) == 3 and len({name[0] for name in hidden}) == 1


def test_the_twin_of_a_held_out_case_is_held_out():
    cases = [
        Case("marked", input="Where's my card?", split="test"),
        Case("twin", input="wheres my card"),
        Case("other"),
    ]
    assert held_out({case.id: case for case in cases}) == {"marked", "twin"}


def test_hiding_leaves_a_case_of_each_answer():
    def hidden(*answers):
        cases = {f"{text}{n}": Case(f"{text}{n}", expected_output=text) for n, text in enumerate(answers)}
        return sorted(name[0] for name in hide([wrong(name, "equals") for name in cases], cases))

    assert (hidden(*"aaabbbccc"), hidden(*"aabcd"), hidden(*"ab")) == (["a", "b", "c"], ["a"], [])


@pytest.mark.parametrize("path", ["t.py", "x" * 37 + ".py", "a b/(c)/" * 80 + "t.py", "C:\\src\\t.cs", "assert.py"])
def test_the_path_does_not_decide_the_groups(path):
    def names(*reasons):
        failures = [raised(str(number), reason) for number, reason in enumerate(reasons)]
        return ["".join(trial.case_id for trial in cause) for cause in group(failures)]

    assert names(f"{path}:3: assert [] == [a]", f"{path}:3: assert b is None", f"{path}:3: Failed: c") == ["012"]
    assert names(*(f"AssertionError: {word} ({path}:3 in run)" for word in "ab")) == ["01"]
    assert names(*(f"KeyError: {word} ({path}:{line} in run)" for line, word in enumerate("ab"))) == ["01"]
    assert names(f"{path}:3: KeyError: 'a'", f"{path}:9: ValueError: b", f"{path}:12: KeyError: 'c'") == ["02", "1"]


def test_a_helpers_line_joins_the_files_that_share_it():
    failures = [
        raised("a1", "tests/helpers.py:2: assert 1 == 2", "tests/test_a.py"),
        raised("c", "tests/test_c.py:2: assert 1 == 2", "tests/test_c.py"),
        raised("b1", "tests/test_b.py:7: AssertionError: no", "tests/test_b.py"),
        raised("b2", "tests/helpers.py:2: assert None", "tests/test_b.py"),
    ]
    assert [[trial.case_id for trial in cause] for cause in group(failures)] == [["a1", "b1", "b2"], ["c"]]


FOLDER = "tests/a folder (with) a long name, such as large projects have"
WORDS = [["ant", "bee", "cat"], ["dog", "eel", "fox"]]
NODE_MODULES = os.environ.get("KAIZEN_TEST_NODE_MODULES", "")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
needs_node_modules = pytest.mark.skipif(not NODE_MODULES, reason="set KAIZEN_TEST_NODE_MODULES")


def causes(tmp_path, files, cases):
    """The size of each cause that `fix` finds, which must also be how often it calls the fixer."""
    project = Project(tmp_path, {**files, "kaizen.yaml": f"cases: {json.dumps(cases)}\n", ".gitignore": "node_modules"})
    project.use_fixer(f"open({str(tmp_path / 'calls')!r}, 'a').write('x')", max_retries=1)
    fixes = project.json("fix", code=1)["fixes"]
    assert len((tmp_path / "calls").read_text()) == len(fixes)
    return [len(fix["cases"]) for fix in fixes]


@pytest.mark.slow
@pytest.mark.parametrize("style", ["pytest", "unittest"])
@pytest.mark.parametrize("adapter", ["pytest", "junit", None])
def test_six_python_tests_that_fail_on_one_line_are_one_cause(tmp_path, style, adapter):
    check = "assert word == word.upper(), word" if style == "pytest" else "TestCase().assertTrue(word.isupper(), word)"
    files = {f"{FOLDER}/helper.py": f"from unittest import TestCase\ndef check(word):\n    {check}\n"}
    for number, words in enumerate(WORDS):
        if style == "pytest":
            tests = f"import pytest\n@pytest.mark.parametrize('word', {words})\ndef test_it(word):\n    check(word)\n"
        else:
            tests = "import unittest\nclass Words(unittest.TestCase):\n"
            tests += "".join(f"    def test_{word}(self):\n        check({word!r})\n" for word in words)
        files[f"{FOLDER}/test_{number}.py"] = f"from helper import check\n{tests}"
    command = [sys.executable, "-m", "pytest"]
    if adapter:
        report = ["--junitxml={report}"] if adapter == "junit" else []
        cases = [{"id": "tests", "command": [*command, *report], "adapter": {"name": adapter}}]
    else:
        command = command if style == "pytest" else [sys.executable, "-m", "unittest", "discover", "-s", FOLDER]
        cases = [{"id": word, "command": [*command, "-k", word]} for words in WORDS for word in words]
    assert causes(tmp_path, files, cases) == [6]


@pytest.mark.parametrize(
    "runner",
    [
        pytest.param("node", marks=needs_node),
        *(pytest.param(name, marks=needs_node_modules) for name in ("vitest", "jest", "mocha")),
    ],
)
def test_six_javascript_tests_that_fail_on_one_line_are_one_cause(tmp_path, runner):
    program = str(Path(NODE_MODULES) / ".bin" / runner)
    junit = Path(NODE_MODULES) / "jest-junit"
    command = {
        "node": ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={report}"],
        "vitest": [program, "run", "--globals", "--no-cache", "--reporter=junit", "--outputFile={report}"],
        "jest": ["env", "JEST_JUNIT_OUTPUT_FILE={report}", program, "-i", f"--reporters={junit}"],
        "mocha": [program, "--recursive", "tests", "--reporter=xunit", "--reporter-option", "output={report}"],
    }[runner]
    check = "require('node:assert').ok(word === word.toUpperCase(), word)"
    if runner in ("vitest", "jest"):
        check = "expect(word).toBe(word.toUpperCase())"
    files = {"package.json": "{}", f"{FOLDER}/helper.js": f"exports.check = function check(word) {{\n  {check};\n}};\n"}
    for number, words in enumerate(WORDS):
        start = "const { describe, it } = require('node:test');\n" if runner == "node" else ""
        tests = "".join(f"  it('{word}', () => {{ check('{word}'); }});\n" for word in words)
        files[f"{FOLDER}/{number}.test.js"] = (
            f"{start}const {{ check }} = require('./helper.js');\ndescribe('part {number}', () => {{\n{tests}}});\n"
        )
    assert causes(tmp_path, files, [{"id": "tests", "command": command, "adapter": {"name": "junit"}}]) == [6]
