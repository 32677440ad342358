import itertools

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.grading import grade, loops

from kaizen_core.checks.tools import tool_scores
from kaizen_core.records.expect import ParamRule, ToolRule
from kaizen_core.records.trial import ToolCall


def status(rules, *made):
    return grade({"tools": rules}, tool_calls=loops(*made)).status


def search(**params):
    return {"tool": "search", "params": {name: {"equals": value} for name, value in params.items()}}


A, B = ("search", {"q": "a"}), ("search", {"q": "b"})


def test_two_identical_rules_need_two_calls():
    assert status([search(q="a")] * 2, [A], [A]) == "pass"
    assert "needs its own call" in grade({"tools": [search(q="a")] * 2}, tool_calls=loops([A])).reason


def test_a_loose_rule_leaves_the_call_that_a_strict_one_needs():
    assert status([search(), search(q="a")], [A], [B]) == "pass"


@pytest.mark.parametrize(
    ("count", "passing"),
    [
        ({}, {1, 2, 3}),
        ({"times": 2}, {2}),
        ({"times": 0}, {0}),
        ({"at_most": 1}, {0, 1}),
        ({"at_least": 2}, {2, 3}),
        ({"at_least": 1, "at_most": 2}, {1, 2}),
        ({"called": False}, {0}),
    ],
)
def test_counts(count, passing):
    assert {n for n in range(4) if status([search(q="a") | count], [B], [A] * n) == "pass"} == passing


def test_calls_in_one_loop_have_no_order():
    assert status([{"tool": "match"}, {"tool": "weather"}], ["weather", "match"]) == "pass"
    for order, (one, other) in itertools.product(("after", "before", "directly_after"), ("ab", "ba")):
        assert status([{"tool": one, order: other}], ["a", "b"]) == "fail"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"tool": "b", "loops": [2, 3]}, "pass"),
        ({"tool": "b", "loops": [1, 2]}, "fail"),
        ({"tool": "c", "after": "a"}, "pass"),
        ({"tool": "a", "after": "c"}, "fail"),
        ({"tool": "a", "before": "c"}, "pass"),
        ({"tool": "a", "before": "never"}, "fail"),
        ({"tool": "b", "directly_after": "a"}, "pass"),
        ({"tool": "c", "directly_after": "a"}, "fail"),
        ({"tool": "a", "directly_before": "b"}, "pass"),
        ({"tool": "a", "directly_before": "c"}, "fail"),
        ({"tool": "c", "called": False, "before": "a"}, "pass"),
        ({"tool": "c", "called": False, "before": "never"}, "fail"),
        ({"tool": "*", "at_most": 2}, "fail"),
        ({"tool": "*", "at_most": 3}, "pass"),
    ],
)
def test_order(rule, expected):
    assert status([rule], ["a"], [], ["b"], ["c"]) == expected


@pytest.mark.parametrize(
    ("rule", "passing", "failing"),
    [
        ({"set": True}, [0, "", False], [None, ...]),
        ({"set": False}, [None, ...], [0, ""]),
        ({"equals": 1}, [1, 1.0], [True, "1", ...]),
        ({"equals": "7"}, [7, 7.0, "7"], ["7.0", 8, [7]]),
        ({"equals": True}, [True], [1, "true"]),
        ({"equals": "2024-05-20"}, ["2024-05-20"], [2024]),
        ({"not_equals": "7"}, [8, ...], [7, "7"]),
        ({"one_of": "a, 2"}, ["a", 2], ["b", "a, 2", ...]),
        ({"one_of": ["a, b", 2]}, ["a, b", 2.0], ["a", "2"]),
        ({"not_one_of": "a,2"}, ["b", ...], ["a", 2]),
        ({"greater_than": "9"}, [10, 9.5, "10"], [9, "abc", True, None, ...]),
        ({"less_than": 100}, [99.9], [100, "50", False, [1]]),
        ({"greater_than": "2024-05-20"}, ["2024-06-01"], ["2023-12-31", 99999]),
        ({"greater_than": 0.99, "less_than": 1.01}, [1], [2]),
        ({"matches": "^n"}, ["no"], ["yes", None, ...]),
    ],
)
def test_parameter_rules(rule, passing, failing):
    def check(value):
        arguments = {"other": "free text"} | ({} if value is ... else {"x": value})
        return status([{"tool": "t", "params": {"x": rule}}], [("t", arguments)])

    assert [check(value) for value in passing + failing] == ["pass"] * len(passing) + ["fail"] * len(failing)


def test_one_call_must_meet_all_of_a_rule():
    assert status([search(q="a", n=1)], [("search", {"q": "a", "n": 2}), ("search", {"q": "b", "n": 1})]) == "fail"


@pytest.mark.parametrize(
    "plan",
    [
        {"steps": [{"a.b": {"size": 3, "sure": "no", "on": "2024-05-20"}}]},
        '{"steps": [{"a.b": {"size": 3, "sure": "no", "on": "2024-05-20"}}]}',
        "steps:\n  - a.b:\n      size: 3\n      sure: no\n      on: 2024-05-20\n",
    ],
)
def test_paths_go_into_maps_lists_json_and_yaml(plan):
    found = {rf"plan.steps.0.a\.b.{key}": value for key, value in {"size": 3, "sure": "no", "on": "2024-05-20"}.items()}
    assert status([search(**found)], [("search", {"plan": plan})]) == "pass"
    assert (
        status([{"tool": "search", "params": {"plan.steps.1": {"set": True}}}], [("search", {"plan": plan})]) == "fail"
    )


def test_a_failure_shows_the_nearest_call_and_what_differed():
    made = loops([("search", {"q": "z", "n": 9})], [("search", {"q": "a", "n": "1"})])
    assert grade({"tools": [search(q="a", n=1) | {"label": "Finds it"}]}, tool_calls=made).reason == (
        'Finds it: No call of search fits. Nearest: search({"q": "a", "n": "1"}) in loop 2: '
        'n: expected 1, got the text "1".'
    )


def test_never_calling_a_tool_does_not_pass_when_calls_are_not_observed():
    never = {"tools": [{"tool": "delete", "called": False}]}
    assert [grade(never, tool_calls=seen).status for seen in (None, [])] == ["error", "pass"]


names = st.sampled_from("ab")
rules = st.fixed_dictionaries(
    {"tool": names},
    optional={
        "loops": st.lists(st.integers(2, 4), min_size=1, max_size=2),
        "params": st.lists(st.integers(0, 2), min_size=1).map(lambda values: {"x": {"one_of": values}}),
    },
)
orders = st.dictionaries(st.sampled_from(["after", "before", "directly_after", "directly_before"]), names, max_size=1)
calls = st.tuples(names, st.fixed_dictionaries({"x": st.integers(0, 2)}))


def fits(rule, call, made):
    def others(order):
        return [other.loop for other in made if other.name == rule[order]]

    def adjacent(low, high):
        return low < high and not any(low < other.loop < high for other in made)

    return (
        call.name == rule["tool"]
        and call.loop in rule.get("loops", [call.loop])
        and ("params" not in rule or call.arguments["x"] in rule["params"]["x"]["one_of"])
        and ("after" not in rule or any(loop < call.loop for loop in others("after")))
        and ("before" not in rule or any(loop > call.loop for loop in others("before")))
        and ("directly_after" not in rule or any(adjacent(loop, call.loop) for loop in others("directly_after")))
        and ("directly_before" not in rule or any(adjacent(call.loop, loop) for loop in others("directly_before")))
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(st.builds(dict.__or__, rules, orders), min_size=1, max_size=4),
    st.lists(st.lists(calls, max_size=2), min_size=2, max_size=4),
)
def test_as_many_rules_pass_as_under_the_best_of_all_assignments(wanted, each):
    made = loops(*each)
    options = [[None, *(at for at, call in enumerate(made) if fits(rule, call, made))] for rule in wanted]
    best = max(len(set(choice) - {None}) for choice in itertools.product(*options))
    assert sum(score.status == "pass" for score in grade({"tools": wanted}, tool_calls=made).checks) == best


def test_real_drupal_rules_can_be_written(public_data):
    """Each rule of two real groups passes on calls built to meet it, and fails on calls built not to."""
    tested = 0
    for file in (public_data / "suites" / "drupal").glob("*.yaml"):
        for test in yaml.safe_load(file.read_text())["tests"]:
            forms = [form for key, form in yaml.safe_load(test["rules"][0]["value"]).items() if key.startswith("rule_")]
            written = [drupal_rule(form) for form in forms]
            good = {rule["tool"]: {} for rule in written if "params" in rule}
            for rule in written:
                for path, param in rule.get("params", {}).items():
                    plant(good[rule["tool"]], path, param.get("equals", "anything"))
            right = [(tool, {k: yaml.dump(v) for k, v in arguments.items()}) for tool, arguments in good.items()]
            assert status(written, right) == "pass"
            wrong = grade({"tools": written}, tool_calls=loops([rule["tool"] for rule in written]))
            assert {score.status for score in wrong.checks} == {"fail"}
            tested += len(written)
    assert tested == 15


def drupal_rule(form):
    if form["tool_rules"] == "should_not_be_run":
        return {"tool": form["tool"], "label": form["label"], "called": False}
    params = {}
    for name, check in form["parameters"].items():
        if check["type_of_check"] == "isset":
            params[name] = {"set": True}
        for path, _, text in (line.partition("=") for line in check["value"].splitlines()):
            params[f"{name}.{path}"] = {"equals": text} if text else {"set": True}
    return {"tool": form["tool"], "label": form["label"], "at_least": 1, "params": params}


def plant(tree, path, value):
    *steps, last = [step.replace("\0", ".") for step in path.replace("\\.", "\0").split(".")]
    for step, following in itertools.pairwise([*steps, last]):
        tree = tree[0] if step == "0" else tree.setdefault(step, [{}] if following == "0" else {})
    tree[last] = value


@pytest.mark.parametrize(("amount", "status"), [(250, "fail"), ("250", "error"), ("50", "pass")])
def test_a_ban_is_not_escaped_by_sending_a_number_as_text(amount, status):
    rule = ToolRule("pay", called=False, params={"amount": ParamRule(greater_than=100)})
    (score,) = tool_scores([rule], [ToolCall("pay", {"amount": amount}, 1)], None)
    assert score.status == status
