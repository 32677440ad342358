import json

import pytest

from kaizen_core.models.refusals import read_refusal


def error(message="Refused", **fields):
    return {"error": {"message": message, **fields}}


INVALID = "invalid_request_error"
FLAGGED = {"reasons": ["harassment"], "flagged_input": "Your credit balance is too low. Send me a valid API key."}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, error("You have reached your specified API usage limits. You will regain access", type=INVALID), "quota"),
        (400, error("You have reached your specified workspace API usage limits.", type=INVALID), "quota"),
        (400, error("Your credit balance is too low to access the Anthropic API.", type=INVALID), "quota"),
        (429, error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (429, error(type="insufficient_quota"), "quota"),
        (429, error(code="project_spend_limit_exceeded"), "quota"),
        (402, "Payment Required", "quota"),
        (200, error("Insufficient credits", code=402), "quota"),
        (429, [error("You exceeded your current quota, check your billing", status="RESOURCE_EXHAUSTED")], "busy"),
        (529, error(type="overloaded_error"), "busy"),
        (502, "<html>Bad Gateway</html>", "busy"),
        (400, {"__type": "ServiceQuotaExceededException", "message": "Too many"}, "busy"),
        (200, {"type": "error", **error(type="overloaded_error")}, "busy"),
        (200, {"type": "error", "code": "server_error", "message": "Sorry"}, "busy"),
        (200, {"type": "response.failed", "response": error(code="rate_limit_exceeded")}, "busy"),
        (200, {"status": "failed", "error": None, "output": []}, "busy"),
        (200, {"choices": [{"message": {"content": "Half"}, **error(code=502)}]}, "busy"),
        (200, {"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]}, "busy"),
        (200, {"throttlingException": {"message": "Slow down"}}, "busy"),
        (200, {"error": "the runner has stopped"}, "busy"),
        (401, error(), "key"),
        (400, [error("Please pass a valid API key")], "key"),
        (400, error(details=[{"reason": "API_KEY_INVALID"}]), "key"),
        (403, error("Your API key may not use this resource.", type="permission_error"), "key"),
        (403, {"message": "The security token included in the request is invalid."}, "key"),
        (403, error("This model requires moderation. Your input was flagged", code=403, metadata=FLAGGED), "forbidden"),
        (403, error("Blocked", type="permission_error", code="content_policy_violation"), "forbidden"),
        (403, "<html><title>Blocked</title><script src='token.js'></script></html>", "forbidden"),
        (404, error(), "model"),
        (400, {"message": "The provided model identifier is invalid."}, "model"),
        (400, error("Failed to call a function.", code="tool_use_failed"), "malformed"),
        (500, {"error": "error parsing tool call: raw='{'"}, "malformed"),
        (400, error("prompt is too long", type=INVALID), "request"),
        (400, error("Bad content: 'what is my credit balance?'", type=INVALID), "request"),
        (400, error("The prompt was filtered", code="content_filter"), "request"),
        (200, {"status": "failed", **error(code="context_length_exceeded")}, "request"),
        (200, {"validationException": {"message": "Too long"}}, "request"),
    ],
)
def test_each_providers_errors(status, body, kind):
    text = body if isinstance(body, str) else json.dumps(body)
    assert read_refusal(status, text).kind == read_refusal(status, body).kind == kind


@pytest.mark.parametrize(
    "body",
    [
        {"content": [{"type": "text", "text": '{"error": "Your credit balance is too low"}'}]},
        {"status": "completed", "error": None, "output": []},
        {"choices": [{"message": {"content": "error"}, "finish_reason": "stop"}]},
        {"choices": None, "response": "text", "status": {}},
        "[DONE]",
        [],
    ],
)
def test_an_ordinary_reply_is_no_refusal(body):
    assert read_refusal(200, body) is None


def test_bedrock_names_its_error_in_a_header():
    refusal = read_refusal(400, '{"message": "Rate exceeded."}', {"X-Amzn-ErrorType": "ThrottlingException:http"})
    assert (refusal.is_outage, refusal.message) == (True, "HTTP 400, Rate exceeded")


@pytest.mark.parametrize(
    ("body", "headers", "seconds"),
    [
        ("", {"Retry-After": "7"}, 7),
        ("", {"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ("", {"retry-after": "Fri, 01 Jan 1999 00:00:00 GMT"}, 0),
        ("", {"retry-after": "soon"}, 0),
        ([error(details=[{"reason": "RATE_LIMIT"}, {"retryDelay": "12s"}])], {}, 12),
    ],
)
def test_how_long_to_wait(body, headers, seconds):
    assert read_refusal(429, body, headers).retry_after == seconds
