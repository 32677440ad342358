"""Tokens and their cost, from the `usage` of a reply in any of the three wire formats."""

from typing import Any

from ..records.trial import Usage


def usage_of(model: str, reported: dict[str, Any] | None) -> Usage:
    """Input tokens include cached ones. The cost is None if the model has no known price or the server told nothing."""
    counts = reported or {}
    read = counts.get("cache_read_input_tokens") or 0
    written = counts.get("cache_creation_input_tokens") or 0
    # Anthropic counts cached tokens beside the input, and OpenAI within it.
    tokens_in = (counts.get("input_tokens") or counts.get("prompt_tokens") or 0) + read + written
    tokens_out = counts.get("output_tokens") or counts.get("completion_tokens") or 0
    details = counts.get("input_tokens_details") or counts.get("prompt_tokens_details") or {}
    read += details.get("cached_tokens") or 0
    cost = _price(model, tokens_in, tokens_out, read, written) if reported else None
    return Usage("agent", model, tokens_in, tokens_out, cost)


def _price(model: str, tokens_in: int, tokens_out: int, read: int, written: int) -> float | None:
    import genai_prices

    try:
        tokens = genai_prices.Usage(
            input_tokens=tokens_in, output_tokens=tokens_out, cache_read_tokens=read, cache_write_tokens=written
        )
        return float(genai_prices.calc_price(tokens, model).total_price)
    except (LookupError, ValueError):
        return None
