import msgspec
import pytest
from support.grading import case_of, grade

from kaizen_core.checks import values
from kaizen_core.checks.exact import exact_scores
from kaizen_core.records.expect import Expect
from kaizen_core.records.trial import Trace

ORDER = {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("expect", "output", "status"),
    [
        ({"equals": "no"}, "no", "pass"),
        ({"equals": "no"}, False, "fail"),
        ({"equals": "no"}, "No", "fail"),
        ({"equals": "done"}, "done\n", "pass"),
        ({"equals": "012"}, "12", "fail"),
        ({"equals": "1.10"}, "1.1", "fail"),
        ({"equals": "1.10"}, 1.1, "pass"),
        ({"equals": 4}, "4", "pass"),
        ({"equals": "4"}, 4.0, "pass"),
        ({"equals": "9007199254740993"}, 9007199254740992, "fail"),
        ({"equals": True}, 1, "fail"),
        ({"equals": 1}, True, "fail"),
        ({"equals": "1"}, True, "fail"),
        ({"equals": "TRUE"}, True, "pass"),
        ({"equals": [0]}, [False], "fail"),
        ({"equals": None}, None, "pass"),
        ({"equals": None}, "", "fail"),
        ({"equals": ""}, None, "fail"),
        ({"equals": {"a": [1, "2"]}}, '{"a": [1.0, 2]}', "pass"),
        ({"equals": {"a": 1}}, {"a": 1, "b": 2}, "fail"),
        ({"equals": {"a": None}}, {"b": None}, "fail"),
        ({"equals": {1: "x"}}, {"1": "x"}, "pass"),
        ({"equals": "[1, 2]"}, [1, 2], "pass"),
        ({"contains": ["a", "b"]}, "a only", "fail"),
        ({"contains": 42}, "It is 42.", "pass"),
        ({"contains": 0}, "none", "fail"),
        ({"contains": 4}, [14, 24], "fail"),
        ({"contains": 4}, {"n": [4]}, "pass"),
        ({"contains": 'say "hi"\n'}, {"text": 'I say "hi"\n'}, "pass"),
        ({"contains": {"id": 7}}, '{"order": {"id": 7, "x": 1}}', "pass"),
        ({"not_contains": "sorry"}, {"text": "so sorry"}, "fail"),
        ({"not_contains": "sorry"}, "gladly", "pass"),
        ({"matches": r"\d+ days"}, "in 30 days", "pass"),
        ({"matches": ["^a", "z$"]}, "abc", "fail"),
        ({"schema": ORDER}, '{"id": 7}', "pass"),
        ({"schema": ORDER}, {"id": "7"}, "fail"),
        ({"schema": {"required": ["id"]}}, "not JSON", "fail"),
        ({"schema": {"type": "string", "pattern": "^[0-9]$"}}, "7", "pass"),
        ({"schema": {"type": "string", "pattern": "^[0-9]$"}}, "x", "fail"),
        ({"schema": {"type": "string", "format": "date"}}, "soon", "fail"),
        ({"schema": {"$ref": "#/$defs/missing"}}, {}, "error"),
    ],
)
def test_exact_checks(expect, output, status):
    assert grade(expect, output).status == status


@pytest.mark.parametrize(
    ("rule", "output"),
    [({"Error": "failed"}, "Error: failed to refund"), (True, "It is True"), (4242, {"answer": "card 4242 used"})],
)
def test_what_is_forbidden_is_found_however_yaml_read_it(rule, output):
    (score,) = exact_scores(Expect(not_contains=[rule]), Trace(output))
    assert score.status == "fail"


def test_max_seconds():
    assert [grade({"max_seconds": 1}, seconds=took).status for took in (0.9, 1.1)] == ["pass", "fail"]


def test_reasons_show_the_difference():
    assert grade({"equals": 1}, True).reason == "equals: Expected 1, got the boolean true."
    assert grade({"schema": ORDER}, {"id": "x"}).reason == """schema: At $.id: "x" is not of type 'integer'."""
    reason = grade({"equals": "a" * 5000 + "left"}, "a" * 5000 + "right").reason
    assert "left" in reason and "right" in reason and len(reason) < 200


def test_a_secret_is_hidden_before_a_reason_is_shortened():
    assert "ghp_" not in grade({"contains": "x"}, "-" * 190 + " ghp_" + "A1" * 18).reason


def test_a_pattern_that_backtracks_without_end_is_an_error(monkeypatch):
    monkeypatch.setattr(values, "PATTERN_SECONDS", 0.05)
    assert grade({"matches": r"^(a|aa)+$"}, "a" * 200 + "!").status == "error"


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"matches": "("}, "not a regular expression"),
        ({"contains": ["a", ""]}, "empty text"),
        ({"contains": "a", "not_contains": ["a"]}, "in both"),
        ({"schema": {"type": "text"}}, "not a JSON Schema"),
        ({"function": "check"}, "module:function"),
        ({"tools": [{"tool": "a", "called": False, "times": 1}]}, "contradicts"),
        ({"tools": [{"tool": "a", "times": 3, "at_most": 2}]}, "No number of calls"),
        ({"tools": [{"tool": "a"}, {"tool": "a", "called": False}]}, "forbids"),
        ({"tools": [{"tool": "a", "loops": [1], "after": "b"}]}, "after nothing"),
        ({"tools": [{"tool": "a", "params": {"x": {}}}]}, "checks nothing"),
        ({"tools": [{"tool": "a", "params": {"x": {"set": False, "equals": 1}}}]}, "contradicts"),
        ({"tools": [{"tool": "a", "params": {"x": {"not_one_of": []}}}]}, "is empty"),
        ({"tools": [{"tool": "a", "params": {"x": {"greater_than": 5, "less_than": 1}}}]}, "Swap"),
        ({"evaluation_targets": [{"name": "a"}]}, "no `criteria`"),
        ({"evaluation_targets": [{"name": "a", "source": "custom_function"}]}, "go together"),
        ({"evaluation_targets": [{"name": "a", "criteria": "b", "weight": 0}], "pass_threshold": 1}, "weight"),
    ],
)
def test_checks_that_cannot_work_are_rejected(expect, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        case_of(expect)


def test_empty():
    assert Expect().empty and Expect(contains=[], schema={}, pass_threshold=0.5).empty
    assert not any(expect.empty for expect in (Expect(equals=None), Expect(contains=0), Expect(not_contains=False)))
