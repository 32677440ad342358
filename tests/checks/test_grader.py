import subprocess
import sys

import pytest
from support.grading import case_of, grade, grader

from kaizen_core.records.errors import KaizenError
from kaizen_core.records.trial import Trace


@pytest.mark.parametrize(("field", "status"), [("fault", "fail"), ("error", "error"), ("skipped", "skip")])
def test_a_trace_that_has_no_answer_is_not_checked(field, status):
    result = grade({"not_contains": "x", "judge": "Is polite."}, **{field: "Why"})
    assert (result.status, result.reason) == (status, "Why")


def test_each_turn_has_its_own_checks():
    case = case_of(turns=[{"input": "a", "expect": {"equals": "A"}}, {"input": "b", "expect": {"equals": "B"}}])
    result = grader().grade(case, Trace("B", turns=[Trace("wrong"), Trace("B")]))
    assert result.reason == 'turn 1: equals: Expected "A", got "wrong".'
    assert grader().grade(case, Trace("A", turns=[Trace("A")])).status == "error"


def test_exact_checks_import_nothing_heavy():
    program = """
import pathlib, sys
import kaizen_core.targets.capture.observe
from kaizen_core.checks import Grader
from kaizen_core.records.suite import Case, Expect, Models
from kaizen_core.records.trial import Trace
case, grader = Case("a", expect=Expect(equals=1, contains=1)), Grader(Models(), {}, pathlib.Path(), None, None)
grader.prepare([case])
heavy = {"anthropic", "openai", "genai_prices", "jsonschema", "regex", "yaml"}
print(grader.grade(case, Trace(1)).status, *heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "pass\n"


def test_a_check_class(tmp_path):
    (tmp_path / "word_checks.py").write_text("""
from kaizen_core.records.trial import Score

class MaxWords:
    def __init__(self, limit):
        self.limit = limit

    def score(self, case, trace):
        return Score("max words", "pass" if len(trace.output.split()) <= self.limit else "fail")
""")
    using = grader(root=tmp_path)
    statuses = [grade({"checks": {"word_checks:MaxWords": 2}}, out, using=using).status for out in ("a", "a b c", 7)]
    assert statuses == ["pass", "fail", "error"]
    with pytest.raises(KaizenError, match="Cannot load"):
        using.prepare([case_of({"checks": {"word_checks:Missing": 2}})])
