"""The `value` of each kind of check."""

import pytest
from support.grading import case_of, grade, grader, loops
from support.model_server import Fail, ModelServer, verdicts
from support.project import Project

from kaizen_core import api
from kaizen_core.records.trial import Trace


def values(graded):
    return [check.value for check in graded.checks]


def test_exact_checks_and_tool_rules_are_one_or_zero_and_an_error_has_no_value():
    assert values(grade({"contains": ["a", "z"]}, "abc")) == [1.0, 0.0]
    rules = {"tools": [{"tool": "a"}, {"tool": "b"}]}
    assert values(grade(rules, tool_calls=loops(["a"]))) == [1.0, 0.0]
    assert values(grade(rules)) == [None, None]


def test_judged_criteria():
    missing = {"name": "absent", "source": "variable", "criteria": "C"}
    expect = {"judge": ["A", "B"], "evaluation_targets": [missing]}
    with ModelServer([lambda request: verdicts(request, [True, False]), Fail(400)]) as server:
        using = grader(server.env)
        assert values(grade(expect, "Out", using=using)) == [1.0, 0.0, 0.0]
        assert values(grade(expect, "Out", using=using)) == [None, None, 0.0]


@pytest.mark.parametrize(
    ("result", "status", "value"),
    [
        (Trace(True), "pass", 1.0),
        (Trace(False), "fail", 0.0),
        (Trace(0.7), "pass", 0.7),
        (Trace([0.2, "Too long"]), "fail", 0.2),
        (Trace({"score": 0.9}), "pass", 0.9),
        (Trace({"pass": False, "score": 0.9}), "fail", 0.9),
        (Trace({"passed": True, "score": 0}), "pass", 0.0),
        (Trace({"pass": True, "score": 7}), "pass", 1.0),
        (Trace({"pass": False, "score": "low"}), "fail", 0.0),
        (Trace({"score": 7}), "error", None),
        (Trace(fault="AssertionError"), "fail", 0.0),
        (Trace(fault="NameError: x"), "error", None),
    ],
)
def test_a_function(result, status, value):
    [check] = grade({"function": "checks:short"}, using=grader(call=lambda *_: result)).checks
    assert (check.status, check.value, type(check.value)) == (status, value, type(value))


def test_a_value_is_kept_for_a_turn_and_does_not_change_the_trials_score():
    expect = {"evaluation_targets": [{"name": "short", "source": "custom_function", "function": "checks:short"}]}
    case = case_of(turns=[{"input": "a", "expect": expect}])
    graded = grader(call=lambda *_: Trace(0.6)).grade(case, Trace("b", turns=[Trace("b")]))
    assert (values(graded), graded.score) == ([0.6], 1.0)


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (("pass", None), ("pass", 1.0)),
        (("fail", None), ("fail", 0.0)),
        (("error", None), ("error", None)),
        (("pass", 0.25), ("pass", 0.25)),
        (("pass", 0), ("pass", 0.0)),
        *((("pass", invalid), ("error", None)) for invalid in (1.5, -0.1, float("nan"), "0.5")),
    ],
)
def test_a_check_class(tmp_path, returned, expected):
    (tmp_path / "value_checks.py").write_text("""
from kaizen_core.records.trial import Score

class FromOutput:
    def __init__(self, argument): ...

    def score(self, case, trace):
        status, value = trace.output
        return Score("from output", status, value=value)
""")
    [check] = grade({"checks": {"value_checks:FromOutput": None}}, returned, using=grader(root=tmp_path)).checks
    assert (check.status, check.value) == expected
    assert ("a number from 0 to 1" in check.reason) == (check.status != returned[0])


def test_a_run_stores_a_drop_in_value_that_still_passes(tmp_path):
    suite = "agent: {module: bot, method: reply}\ncases: [{id: a, input: x, expect: {function: 'bot:quality'}}]"
    project = Project(tmp_path, {"kaizen.yaml": suite}, git=False)
    for value in (0.99, 0.51):
        project.write({"bot.py": f"def reply(text): return {value}\ndef quality(output): return output"})
        project.kaizen("run", code=0)
        [check] = api.show("a", project.path / "kaizen.yaml").trial.checks
        assert (check.status, check.value) == ("pass", value)
