import pytest

from kaizen_core.models.prices import usage_of


def test_prices():
    plain = usage_of("claude-haiku-4-5", {"input_tokens": 1000, "output_tokens": 100})
    cached = usage_of("claude-haiku-4-5", {"input_tokens": 0, "cache_read_input_tokens": 1000, "output_tokens": 100})
    assert (plain.cost, cached.cost, cached.input_tokens) == (pytest.approx(0.0015), pytest.approx(0.0006), 1000)
    assert usage_of("my-own-model", {"prompt_tokens": 5}).cost is usage_of("claude-haiku-4-5", None).cost is None
