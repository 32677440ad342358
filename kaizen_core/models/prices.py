"""Tokens and their cost, from the `usage` of a reply in any of the three wire formats."""

from typing import Any

from ..records.trial import Usage


def usage_of(model: str, reported: Any) -> Usage:
    """Count and price a reply's tokens. Input tokens include cached ones.

    The cost is None if the model has no known price or the server reported no usage.
    """
    cache_read, cache_written = (
        _count(reported, "cache_read_input_tokens"),
        _count(reported, "cache_creation_input_tokens"),
    )
    # Anthropic counts cached tokens beside the input, and OpenAI within it.
    tokens_in = (_count(reported, "input_tokens") or _count(reported, "prompt_tokens")) + cache_read + cache_written
    tokens_out = _count(reported, "output_tokens") or _count(reported, "completion_tokens")
    cache_read += sum(_count(reported, f"{name}_tokens_details", "cached_tokens") for name in ("input", "prompt"))
    cost = _price(model, tokens_in, tokens_out, cache_read, cache_written) if tokens_in or tokens_out else None
    return Usage("agent", model, tokens_in, tokens_out, cost)


def _count(value: Any, *path: str) -> int:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) is int and value > 0 else 0


def _price(model: str, tokens_in: int, tokens_out: int, cache_read: int, cache_written: int) -> float | None:
    import genai_prices

    try:
        tokens = genai_prices.Usage(
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_written,
        )
        return float(genai_prices.calc_price(tokens, model).total_price)
    except (LookupError, ValueError):
        return None
