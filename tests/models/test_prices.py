import pytest

from kaizen_core.models.prices import usage_of, usage_of_reply
from kaizen_core.records.suite import Price


def test_prices():
    plain = usage_of("claude-haiku-4-5", {"input_tokens": 1000, "output_tokens": 100})
    cached = usage_of("claude-haiku-4-5", {"input_tokens": 0, "cache_read_input_tokens": 1000, "output_tokens": 100})
    assert (plain.cost, cached.cost, cached.input_tokens) == (pytest.approx(0.0015), pytest.approx(0.0006), 1000)
    assert usage_of("my-own-model", {"prompt_tokens": 5}).cost is usage_of("claude-haiku-4-5", None).cost is None


CHAT = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
LOOPBACK = "http://127.0.0.1:8080/v1/chat/completions"
SEARCH = {"type": "web_search_call"}


@pytest.mark.parametrize(
    ("model", "reply", "tokens", "cost"),
    [
        (
            "gemini-2.5-flash",
            {"usage": {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 900}},
            (1000, 1000),
            0.0028,
        ),
        (
            "gemini-2.5-flash",
            {"usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 2000}},
            (1000, 1000),
            0.0028,
        ),
        (
            "claude-haiku-4-5",
            {
                "usage": {
                    "input_tokens": 0,
                    "output_tokens": 0,
                    "cache_creation_input_tokens": 3000,
                    "cache_creation": {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000},
                    "server_tool_use": {"web_search_requests": 2},
                }
            },
            (3000, 0),
            0.0025 + 0.002 + 0.02,
        ),
        (
            "gpt-5-mini",
            {"usage": {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 0}}, "output": [SEARCH] * 3},
            (1000, 0),
            0.00025 + 0.03,
        ),
        (
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            {"usage": {"inputTokens": 1000, "outputTokens": 0, "cacheWriteInputTokens": 1000}},
            (2000, 0),
            0.0011 + 0.001375,
        ),
        ("openai/gpt-4o", {"usage": CHAT | {"cost": 0.42}}, (1_000_000, 0), 0.42),
        ("an-alias", {"usage": CHAT, "model": "gpt-4o-2024-08-06"}, (1_000_000, 0), 2.5),
        ("text-embedding-3-small", {"usage": {"prompt_tokens": 1_000_000}}, (1_000_000, 0), 0.02),
        ("gpt-4o", {"usage": {"prompt_tokens": "many"}}, (0, 0), None),
        ("gpt-4o", {"usage": {"prompt_tokens": -5, "cost": float("nan")}}, (0, 0), None),
    ],
)
def test_the_cost_is_what_the_provider_charges(model, reply, tokens, cost):
    usage = usage_of_reply(model, reply)
    assert ((usage.input_tokens, usage.output_tokens), usage.cost) == (tokens, cost and pytest.approx(cost))


@pytest.mark.parametrize("mark", [{"timings": {}}, {"system_fingerprint": "fp_ollama"}, {"eval_count": 1}])
def test_a_self_hosted_model_is_free_whatever_its_name_and_a_gateway_is_not(mark):
    assert usage_of_reply("gpt-4o", {"usage": CHAT} | mark, url=LOOPBACK).cost == 0
    assert usage_of_reply("gpt-4o", {"usage": CHAT}, url=LOOPBACK).cost == 2.5
    assert usage_of_reply("gpt-4o", {"usage": CHAT} | mark, url="https://example.com/v1").cost == 2.5


def test_the_suites_prices_come_first():
    prices = {"gpt-4o": Price(1, 2), "mine": Price(1, 2, cache_read=0.5), "free": Price(0, 0)}
    counts = CHAT | {"completion_tokens": 1_000_000, "prompt_tokens_details": {"cached_tokens": 500_000}, "cost": 9}
    assert [usage_of(name, counts, prices).cost for name in prices] == [3, 2.75, 0]
    assert [usage_of(name, None, prices).cost for name in prices] == [None, None, 0]
