"""The `value` of each kind of check, and the trial's score."""

import json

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
        (Trace({"pass": True, "score": 7}), "error", None),
        (Trace({"pass": True, "score": None}), "pass", 1.0),
        (Trace({"pass": False, "score": "low"}), "error", None),
        (Trace({"score": 7}), "error", None),
        (Trace(fault="AssertionError"), "fail", 0.0),
        (Trace(fault="NameError: x"), "error", None),
    ],
)
def test_a_function(result, status, value):
    [check] = grade({"function": "checks:short"}, using=grader(call=lambda *_: result)).checks
    assert (check.status, check.value, type(check.value)) == (status, value, type(value))


def test_a_value_is_kept_for_a_turn():
    expect = {"evaluation_targets": [{"name": "short", "source": "custom_function", "function": "checks:short"}]}
    case = case_of(turns=[{"input": "a", "expect": expect}])
    graded = grader(call=lambda *_: Trace(0.6)).grade(case, Trace("b", turns=[Trace("b")]))
    assert (values(graded), graded.score) == ([0.6], 0.6)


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
        trial = api.show("a", project.path / "kaizen.yaml").trial
        assert (trial.status, trial.score, values(trial)) == ("pass", value, [value])
    shown = project.kaizen("show", "a", "--markdown", code=0).stdout
    assert "score 0.51" in shown and "| bot:quality | pass | 0.51 |" in shown


def returning(*results):
    """A grader for which the function `checks:fN` gives the Nth of these."""

    def call(function, _):
        result = results[int(function.removeprefix("checks:f"))]
        return result if isinstance(result, Trace) else Trace(result)

    return grader(call=call)


def functions(number):
    return {"function": [f"checks:f{n}" for n in range(number)]}


def weighted(*weights):
    source = {"source": "custom_function"}
    targets = [{"name": f"t{n}", "function": f"checks:f{n}", "weight": w, **source} for n, w in enumerate(weights)]
    return {"evaluation_targets": targets}


@pytest.mark.parametrize(
    ("expect", "results", "status", "score"),
    [
        (functions(1), [0.2], "fail", 0.2),
        (functions(2), [1, 0.5], "pass", 0.75),
        (functions(2), [0.9, 0.1], "fail", 0.5),
        (functions(1), [True], "pass", 1),
        (functions(2), [0.6, True], "pass", 0.6),
        (functions(2), [0.9, False], "fail", 0),
        (functions(2), [0.9, Trace(fault="AssertionError")], "fail", 0),
        (functions(2), [0.9, Trace(fault="NameError: x")], "error", None),
        (functions(2), [0.4, Trace(fault="NameError: x")], "fail", 0),
        (functions(1) | {"contains": "Out"}, [0.6], "pass", 0.6),
        (functions(1) | {"contains": "missing"}, [0.9], "fail", 0),
        (functions(1) | {"tools": [{"tool": "unseen"}]}, [0.9], "error", None),
        (weighted(3, 1), [1.0, 0.6], "pass", 0.9),
        (weighted(3, 1), [0.8, False], "fail", 0.6),
        (weighted(1, 1), [0.4, None], "fail", 0.2),
        (weighted(1, 0), [0.7, 0.9], "pass", 0.7),
        (weighted(0), [False], "fail", 0),
        (weighted(3) | {"function": "checks:f1"}, [1.0, 0.6], "pass", 0.9),
        # The threshold is about the share of the weight that passes, whatever the values.
        (weighted(1, 1) | {"pass_threshold": 0.9}, [0.6, 0.6], "pass", 0.6),
        (weighted(1, 1) | {"pass_threshold": 0.6}, [1.0, 0.4], "fail", 0.7),
        ({"contains": "Out"}, [], "pass", None),
        ({"contains": "missing"}, [], "fail", None),
    ],
)
def test_the_trials_score(expect, results, status, score):
    graded = grade(expect, "Out", using=returning(*results))
    assert (graded.status, graded.score) == (status, score)


@pytest.mark.parametrize(
    ("trace", "score"), [({"fault": "Timed out"}, 0), ({"error": "529"}, None), ({"skipped": "x"}, None)]
)
def test_a_trial_that_was_not_checked(trace, score):
    assert grade(functions(1), "Out", using=returning(0.9), **trace).score == score


@pytest.mark.parametrize(("second_reply", "score"), [("b", 0.7), ("wrong", 0)])
def test_the_checks_of_all_turns_make_one_score(second_reply, score):
    turns = [{"input": "a", "expect": {"function": "checks:f0"}}, {"input": "b", "expect": {"equals": "b"}}]
    trace = Trace(second_reply, turns=[Trace("a"), Trace(second_reply)])
    assert returning(0.9, 0.5).grade(case_of({"function": "checks:f1"}, turns=turns), trace).score == score


def test_only_a_real_result_is_stored_as_a_score(tmp_path):
    bot = """
        import os, time

        def reply(text):
            if text == "crash": os._exit(1)
            if text == "slow": time.sleep(60)
            return text

        def quality(output):
            return {"pass": True, "score": float(output)}
    """
    expect = {"function": "bot:quality"}
    cases = [{"id": text, "input": text, "expect": expect} for text in ("0.8", "nan", "inf", "1.5", "crash")]
    cases.append({"id": "slow", "input": "slow", "expect": expect, "timeout": 1})
    cases.append({"id": "not-reset", "input": "0.8", "expect": expect, "hooks": {"reset": "false"}})
    suite = json.dumps({"agent": {"module": "bot", "method": "reply"}, "cases": cases})
    project = Project(tmp_path, {"kaizen.yaml": suite, "bot.py": bot}, git=False)
    project.kaizen("run", code=1)
    assert {row["case_id"]: (row["status"], row["score"]) for row in project.sql("FROM trials")} == {
        "0.8": ("pass", 0.8),
        **dict.fromkeys(("crash", "slow"), ("fail", 0)),
        **dict.fromkeys(("nan", "inf", "1.5", "not-reset"), ("error", None)),
    }
