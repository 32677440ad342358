import msgspec
import pytest
from support.grading import case_of, grade, loops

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


@pytest.mark.parametrize("write", [lambda number: number, str], ids=["number", "text"])
@pytest.mark.parametrize(
    ("number", "output", "found"),
    [
        (42, "142", False),
        (42, "420", False),
        (42, "0.42", False),
        (42, "It is 42.", True),
        (42, "42, or so", True),
        (42, "42.0", True),
        (42, "\uff14\uff12", True),
        (42, "\u0664\u0662", True),
        (42, "价格42元", True),
        (42, {"answer": "It is 42."}, True),
        (42, {"answer": "It is 142."}, False),
        (7, "-7", False),
        (7, "It fell to \u22127.", False),
        (7, "(-$7)", False),
        (7, "\u20137 °C", False),
        (7, "3\u20137 days", True),
        (-7, "It fell to \u22127.", True),
        (-7, "-$7.00", True),
        (7, "3-7 days", True),
        (7, "ORD-7", True),
        (7, "- 7 apples", True),
        (7, "2024-01-07", True),
        (3, "3.75", False),
        (75, "3.75", False),
        (3.75, "3,75 €", True),
        (0.5, "about .5", True),
        (19.5, "119.5", False),
        (19.5, "$19.50", True),
        (1000, "$1,000.00", True),
        (1000, "1e3", True),
        (1000, "1 000", True),
        (1, "1,000", False),
        (1, "1 000", False),
        (234, "1,234", False),
        (234, "1\u202f234", False),
        (1234.5, "1.234,50", True),
        (1234.5, "1'234.50", True),
        (1234567, "12,34,567", True),
        (2, "1,2,3", True),
        (200, "[100,200]", True),
        (100200, "[100,200]", False),
        (100, "order 7 100 dollars", True),
        (2024, "07.01.2024", True),
        (1, True, False),
        (9007199254740993, "9007199254740992", False),
    ],
)
def test_a_number_is_found_by_its_value(write, number, output, found):
    assert (grade({"contains": write(number)}, output).status == "pass") == found
    assert (grade({"not_contains": number}, output).status == "fail") == found


@pytest.mark.parametrize(
    ("output", "found", "only_a_part"),
    [
        ("3/4", [0.75], [3, 4]),
        ("The answer is **3/4**.", [0.75], [3, 4]),
        ("3/4 of them", [0.75], [3, 4]),
        ("x = -1/2", [-0.5], [-1, 2]),
        ("2/3", [], [2, 3]),
        (r"$\dfrac{12}{5}$", [2.4], [12, 5]),
        (r"\frac{1}{0}", [1, 0], []),
        ("3½ hours", [3.5], [3]),
        ("¼ cup", [0.25], []),
        ("I rate it 4/5.", [4, 5], []),
        ("8/10", [8, 10], []),
        ("Score: 2/4", [2, 4], []),
        ("3/4 tests passed", [3, 4], []),
        ("Due 3/14, or 3/4/2024, or 2024/3/4", [3, 4, 14, 2024], []),
        ("Open 24/7, from 10:30", [24, 7, 10, 30], []),
        ("See /orders/3/4", [3, 4], []),
        ("1.3/4", [1.3, 4], []),
    ],
)
def test_a_fraction_is_one_number_unless_it_may_be_a_score_a_count_or_a_date(output, found, only_a_part):
    assert [n for n in found + only_a_part if grade({"contains": n}, output).status == "pass"] == found
    assert all(grade({"not_contains": n}, output).status == "fail" for n in found + only_a_part)


FENCED = '```json\n{"seats": 2}\n```'
SEATS = {"type": "object", "required": ["seats"]}


@pytest.mark.parametrize(
    "output", [FENCED, f"Here:\n{FENCED}\nEnjoy.", '```{"seats":2}```', '~~~\r\n{"seats": 2}\r\n~~~']
)
def test_json_in_a_code_fence_is_data(output):
    rules = [{"schema": SEATS}, {"equals": {"seats": 2}}, {"equals": '{"seats": 2}'}, {"not_contains": {"seats": 2}}]
    assert [grade(rule, output).status for rule in rules] == ["pass", "pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("expect", "output", "status"),
    [
        ({"contains": "5 days"}, "in 15 days", "fail"),
        ({"contains": "5 days"}, "not 15 days but 5 days", "pass"),
        ({"contains": "order #7"}, "order #75", "fail"),
        ({"contains": "$19"}, "$19.00", "pass"),
        ({"contains": "$19"}, "$19.99", "fail"),
        ({"contains": "007"}, "7", "fail"),
        ({"contains": "Python 3.11"}, "Python 3.11.4", "pass"),
        ({"contains": "commit a1b2"}, "commit a1b23f", "pass"),
        ({"contains": 3}, "3,75", "fail"),
        ({"not_contains": 3}, "seats 3,4", "fail"),
        ({"not_contains": "4242"}, "4242424242424242", "fail"),
        ({"equals": 1000}, "1,000\n", "pass"),
        ({"equals": 1000}, "1,000 or so", "fail"),
        ({"equals": {"seats": 2}}, f"{FENCED}\nor\n{FENCED.replace('2', '3')}", "fail"),
        ({"not_contains": {"seats": 3}}, f"{FENCED}\nor\n{FENCED.replace('2', '3')}", "fail"),
        ({"equals": {"a": "use ```x``` here"}}, '```json\n{"a": "use ```x``` here"}\n```', "pass"),
        ({"not_contains": "```"}, FENCED, "fail"),
        ({"not_contains": {"seats": 2}}, 'Booked {"seats":2} for {"you', "fail"),
        ({"not_contains": "café"}, 'Found {"name": "caf\\u00e9"}.', "fail"),
        ({"not_contains": "refund"}, [{"tok": "ref"}, {"tok": "und"}], "fail"),
        ({"icontains": "REFUND"}, "A Refund", "pass"),
        ({"icontains": ["straße", "istanbul", "ΟΔΟΣ"]}, "STRASSE İSTANBUL οδος", "pass"),
        ({"icontains": "refund"}, "No.", "fail"),
        ({"contains": "cafe"}, "cafe\u0301", "fail"),
        ({"not_contains": "can't"}, "I can\u2019t", "fail"),
        ({"equals": "\u201cHi\u201d"}, '"Hi"', "fail"),
        ({"equals": "x2"}, "x²", "fail"),
        ({"not_contains": "\u2019"}, "I can't", "pass"),
        ({"not_contains": "\u200b"}, "plain", "pass"),
        ({"not_contains": "\u200b"}, "pl\u200bain", "fail"),
        ({"matches": r"^[\x00-\x7f]*$"}, "a\xa0b", "fail"),
        ({"not_contains": "café"}, '{"name": "caf\\u00e9"}', "fail"),
        ({"not_contains": "café"}, {"body": '{"caf\\u00e9": 1}'}, "fail"),
    ],
)
def test_real_answers(expect, output, status):
    assert grade(expect, output).status == status


@pytest.mark.parametrize(
    "spelling",
    ["cafe\u0301 file-2", "café\xa0file-2", "ca\u200bfé fi\xadle-2", "café \ufb01le\u20112", "\uff43afé file-2"],
)
def test_text_is_the_same_however_it_is_encoded(spelling):
    text = "café file-2"
    assert grade({"equals": text, "contains": text, "matches": f"^{text}$"}, spelling).status == "pass"
    assert grade({"not_contains": text}, spelling).status == "fail"
    calls = loops([(spelling, {spelling: spelling})])
    for param in ({"equals": text}, {"one_of": [text]}, {"matches": text}):
        rule = {"tool": text, "called": False, "params": {text: param}}
        assert grade({"tools": [rule]}, tool_calls=calls).status == "fail"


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


@pytest.mark.parametrize(
    ("output", "number", "part"),
    [(r"\boxed{1{,}234}", 1234, 234), (r"1,\!234", 1234, 234), (r"1\,234", 1234, 1), (r"-\$7", -7, 7)],
)
def test_a_number_in_latex_is_one_number(output, number, part):
    assert [grade({"contains": each}, output).status for each in (number, part)] == ["pass", "fail"]


@pytest.mark.parametrize("output", ["<p>Caf&eacute; &amp; bar</p>", r"The Caf\u00e9 & bar"])
def test_forbidden_text_is_found_behind_escapes(output):
    assert grade({"not_contains": "Café & bar"}, output).status == "fail"
