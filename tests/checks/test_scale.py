"""Criteria that the judge grades on a scale."""

import os

import msgspec
import pytest
from support.grading import case_of, grade, grader
from support.model_server import KEY, ModelServer, verdicts

from kaizen_core.records.suite import Azure


def clarity(**keys):
    return {"evaluation_targets": [{"name": "clarity", "criteria": "Is clear.", "scale": 5, **keys}]}


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server
    assert not server.rejected


def graded(server, reply, expect, **options):
    server.script = lambda request: verdicts(request, reply, "Because.")
    return grade(expect, "Out", using=grader(server.env, **options))


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_grades_and_verdicts_share_one_request(server, api):
    server.script = lambda request: verdicts(request, [True, 4])
    model = {"messages": "claude-haiku-5-5", "chat": "openai:gpt-5-mini", "responses": "azure:gpt-5-mini"}[api]
    env = server.env | server.openai_env | {"AZURE_OPENAI_API_KEY": KEY}
    using = grader(env, judge_model=model, azure=Azure(server.url, use_responses_api=True))
    result = grade(clarity(weight=3) | {"judge": "Is polite."}, "Out", using=using)
    assert (result.status, [check.value for check in result.checks], result.score) == ("pass", [1, 0.75], 0.8125)
    [request] = server.requests
    assert request.api == api
    assert request.schema["properties"]["criterion_2"]["properties"]["grade"]["enum"] == [1, 2, 3, 4, 5]
    assert "from 1 (worst) to 5 (best)" in request.text and '"grade"' in request.system


@pytest.mark.parametrize(
    ("keys", "reply", "status", "score"),
    [
        ({}, 1, "fail", 0),
        ({}, 2, "fail", 0.25),
        ({}, 3, "pass", 0.5),
        ({}, 5, "pass", 1),
        ({"scale": 4}, 2, "fail", 1 / 3),
        ({"scale": 4}, 3, "pass", 2 / 3),
        ({"min_grade": 4}, 3, "fail", 0.5),
        ({"min_grade": 4}, 4, "pass", 0.75),
        ({"min_grade": 1}, 1, "pass", 0),
    ],
)
def test_a_grade_is_a_score_and_passes_from_its_limit(server, keys, reply, status, score):
    result = graded(server, reply, clarity(**keys))
    assert (result.status, result.score) == (status, pytest.approx(score))


def test_levels_are_shown_to_the_judge_and_named_in_the_reason(server):
    result = graded(server, 2, clarity(scale=["Wrong", "Partly right", "Right"], min_grade="Right"))
    assert (result.reason, result.score) == ("clarity: Graded 2 of 3 (Partly right), under 3. Because.", 0.5)
    assert "\n  1: Wrong\n  2: Partly right\n  3: Right" in server.requests[0].text


@pytest.mark.parametrize("reply", [0, 6, -1, 3.5, "4", True, None, float("nan")])
def test_a_reply_that_is_not_on_the_scale_is_an_error(server, reply, tmp_path):
    result = graded(server, reply, clarity(), cache=tmp_path)
    assert (result.status, result.score, len(server.requests)) == ("error", None, 3)
    assert "not on the scale" in result.reason and not list(tmp_path.iterdir())


def test_a_pass_is_no_grade(server):
    server.script = lambda request: '{"criterion_1": {"reason": "Fine.", "pass": true}}'
    assert grade(clarity(), "Out", using=grader(server.env)).status == "error"


def test_grades_are_cached_on_the_scale_and_not_on_the_limit(server, tmp_path):
    changes = [{}, {}, {"min_grade": 5}, {"scale": 4}, {"scale": list("abcde")}]
    results = [graded(server, 4, clarity(**keys), cache=tmp_path) for keys in changes]
    assert [len(result.usage) for result in results] == [1, 0, 0, 1, 1]
    assert [(result.status, result.score) for result in results[:3]] == [("pass", 0.75), ("pass", 0.75), ("fail", 0.75)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scale": 1}, "from 2 to 10"),
        ({"scale": 100}, "from 2 to 10"),
        ({"scale": []}, "from 2 to 10"),
        ({"scale": ["Bad", "Bad"]}, "empty or repeated"),
        ({"min_grade": 6}, "from 1 to 5"),
        ({"min_grade": 0}, "from 1 to 5"),
        ({"scale": ["Bad", "Good"], "min_grade": "Fine"}, "one of: Bad, Good"),
        ({"scale": None, "min_grade": 3}, "needs a `scale`"),
        ({"source": "custom_function", "function": "a:b"}, "is for the judge"),
    ],
)
def test_a_scale_that_cannot_work_is_refused(keys, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        case_of(clarity(**keys))


@pytest.mark.optin
def test_a_real_server_gives_a_grade_on_the_scale():
    """This proves the wire format only. Whether the grade is right is not looked at."""
    if not (url := os.environ.get("KAIZEN_TEST_MODEL_URL")):
        pytest.skip("KAIZEN_TEST_MODEL_URL is not set")
    using = grader(base_url=url, judge_model=f"openai:{os.environ.get('KAIZEN_TEST_MODEL', 'local')}")
    result = grade(clarity(), "The sky is blue.", using=using)
    assert result.score in (0, 0.25, 0.5, 0.75, 1), result.reason
