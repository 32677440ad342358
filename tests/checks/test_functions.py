import pytest
from support.grading import grade, grader, loops

from kaizen_core.records.trial import Trace


@pytest.mark.parametrize(
    ("result", "status", "reason"),
    [
        (Trace(True), "pass", ""),
        (Trace(False), "fail", "Returned False"),
        (Trace([False, "Too long"]), "fail", "Too long"),
        (Trace({"passed": False, "reason": "Too long"}), "fail", "Too long"),
        (Trace({"score": 0.9}), "pass", ""),
        (Trace(0.2), "fail", "0.2"),
        (Trace(None), "error", "Return True or False"),
        (Trace("no"), "error", "Return True or False"),
        (Trace(7), "error", "Return True or False"),
        (Trace(fault="AssertionError: Too long"), "fail", "Too long"),
        (Trace(fault="NameError: x"), "error", "NameError"),
        (Trace(error="cannot load"), "error", "cannot load"),
    ],
)
def test_what_a_function_may_return(result, status, reason):
    graded = grade({"function": "checks:short"}, using=grader(call=lambda *_: result))
    assert graded.status == status and reason in graded.reason


def test_a_custom_function_is_a_weighted_target_and_needs_no_model():
    asked = {}

    def call(name, arguments):
        asked[name] = arguments
        return {"e.v:good": Trace(True), "e.v:bad": Trace(False), "e.v:broken": Trace(error="broken")}[name]

    def status(threshold, *names):
        targets = [{"name": n, "source": "custom_function", "function": f"e.v.{n}", "criteria": "C"} for n in names]
        expect = {"evaluation_targets": targets, "pass_threshold": threshold}
        return grade(expect, "Out", using=grader(call=call), tool_calls=loops(["a"])).status

    assert status(0.5, "good", "bad") == "pass"
    assert status(0.5, "good", "broken") == status(0.5, "bad", "broken") == "error"
    assert status(0.9, "bad", "broken") == "fail"
    assert asked["e.v:good"] == {
        "output": "Out",
        "input": "The question",
        "expected": None,
        "tool_calls": [{"name": "a", "arguments": {}, "loop": 1, "result": None}],
        "criteria": "C",
        "context": None,
        "metadata": {},
        "images": [],
    }
