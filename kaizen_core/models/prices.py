"""Tokens and their cost, from what a provider says of a reply."""

import contextlib
import ipaddress
import math
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..records.base import as_list
from ..records.suite import Price
from ..records.trial import Usage

if TYPE_CHECKING:
    import genai_prices

Prices = Mapping[str, Price]

# Fields that only a server for one's own models adds to a reply: Ollama, llama.cpp, LM Studio and vLLM.
_SELF_HOSTED_FIELDS = ("eval_count", "prompt_eval_count", "timings", "stats", "prompt_logprobs")
_SELF_HOSTED_SERVERS = ("fp_ollama", "llama.cpp")
# Whose lists to search for a name that does not show its provider, such as `amazon.nova-lite-v1:0` or `openai/gpt-4o`.
_OTHER_PROVIDERS = ("aws", "openrouter", "openai")
_loading = threading.Lock()


def usage_of(model: str, reported: Any, prices: Prices | None = None) -> Usage:
    """Count and price a `usage` object by itself. Prefer `usage_of_reply` where there is a whole reply."""
    return usage_of_reply(model, {"usage": reported}, prices)


def usage_of_reply(
    model: str,
    reply: Mapping[str, Any],
    prices: Prices | None = None,
    url: str = "",
    headers: Mapping[str, str] | None = None,
) -> Usage:
    """Count and price a reply. Input includes cached tokens, and output includes thinking.

    The cost is the first of: by the suite's `prices`; the provider's own figure; nothing, for a self-hosted model; by
    the built-in prices. It is None if there is no price, or if the server reported no tokens.
    """
    headers, tokens = headers or {}, _tokens(reply)
    # A gateway's alias or an Azure deployment is answered under the real model's name.
    names = [name for name in (model, reply.get("model")) if isinstance(name, str) and name]
    price = next((prices[name] for name in names if prices and name in prices), None)
    is_counted = bool(tokens.input_tokens or tokens.output_tokens)
    cost: float | None = None
    if price and (is_counted or not (price.input or price.output)):
        cost = _at_price(tokens, price)
    elif (figure := _providers_figure(reply, headers)) is not None:
        cost = figure
    elif is_private(url) and _is_self_hosted(reply, headers):
        cost = 0.0
    elif is_counted:
        cost = next(_built_in_costs(tokens, names[::-1], url, reply.get("service_tier")), None)
    return Usage("agent", model, int(tokens.input_tokens), int(tokens.output_tokens), cost)


def is_private(url: str) -> bool:
    """Whether the URL names this machine or its own network. A gateway there may still pass requests on."""
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(host) and ("." not in host or host.endswith((".local", ".localhost", ".internal", ".lan")))


def _is_self_hosted(reply: Mapping[str, Any], headers: Mapping[str, str]) -> bool:
    server = reply.get("system_fingerprint"), headers.get("server")
    return any(field in reply for field in _SELF_HOSTED_FIELDS) or any(name in server for name in _SELF_HOSTED_SERVERS)


def _tokens(reply: Mapping[str, Any]) -> "genai_prices.Usage":
    with _loading:  # Or each of the first replies would build the price list for itself.
        import genai_prices
        from genai_prices.data_snapshot import get_snapshot

        get_snapshot()
    given = reply.get("usage")
    counts = {name: count for name, count in given.items() if count is not None} if isinstance(given, dict) else {}
    try:
        if "promptTokenCount" in counts:
            provider, flavor = "google", "default"
        elif "inputTokens" in counts:
            provider, flavor, counts = "aws", "default", {"outputTokens": 0} | counts
        elif counts.keys() & {"prompt_tokens", "completion_tokens"}:
            provider, flavor, counts = "openai", "chat", {"prompt_tokens": 0, "completion_tokens": 0} | counts
            # Gemini and xAI leave thinking out of the completion, but not out of the total.
            rest = counts.get("total_tokens", 0) - counts["prompt_tokens"]
            counts["completion_tokens"] = max(counts["completion_tokens"], rest)
        else:
            provider, flavor = ("openai", "responses") if "input_tokens_details" in counts else ("anthropic", "default")
            counts = {"input_tokens": 0, "output_tokens": 0} | counts
        body = {"usage": counts, "usageMetadata": counts}
        tokens = genai_prices.extract_usage(body, provider_id=provider, api_flavor=flavor).usage
    except (TypeError, ValueError):
        return genai_prices.Usage(input_tokens=0, output_tokens=0)
    if searches := _web_searches(reply):
        tokens.web_searches = searches
    return tokens


def _web_searches(reply: Mapping[str, Any]) -> int:
    """Those that OpenAI and Gemini charge for, and leave out of `usage`."""
    items = [item for item in as_list(reply.get("output")) if isinstance(item, dict)]
    searches = [item for item in items if item.get("type") == "web_search_call"]
    queries = len(as_list(reply.get("webSearchQueries")))
    # Before Gemini 3, a grounded request has one price however many queries it makes.
    return len(searches) + (min(queries, 1) if str(reply.get("model")).startswith("gemini-2") else queries)


def _at_price(tokens: "genai_prices.Usage", price: Price) -> float:
    read, written = float(tokens.cache_read_tokens), float(tokens.cache_write_tokens)
    parts = [
        (float(tokens.input_tokens) - read - written, price.input),
        (read, price.cache_read),
        (written, price.cache_write),
        (float(tokens.output_tokens), price.output),
    ]
    return sum(max(count, 0) * (price.input if each is None else each) for count, each in parts) / 1e6


def _providers_figure(reply: Mapping[str, Any], headers: Mapping[str, str]) -> float | None:
    """US dollars, as OpenRouter, Perplexity or LiteLLM's gateway gives them."""
    usage = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
    figure: Any = usage.get("cost", headers.get("x-litellm-response-cost"))
    with contextlib.suppress(KeyError, TypeError, ValueError):
        cost = float(figure["total_cost"] if isinstance(figure, dict) else figure)
        if usage.get("is_byok"):  # With the user's own key, `cost` is only OpenRouter's fee.
            cost += float(usage["cost_details"]["upstream_inference_cost"])
        # LiteLLM says 0 for a stream, and for a model that it has no price for.
        if 0 < cost < math.inf or (cost == 0 and "cost" in usage):
            return cost
    return None


def _built_in_costs(tokens: "genai_prices.Usage", names: list[str], url: str, tier: Any) -> Iterator[float]:
    """The cost by each list that has one of the names, the most likely first."""
    import genai_prices

    context = {"service_tier": tier} if isinstance(tier, str) else None
    lists: list[dict[str, Any]] = [{"provider_api_url": url or None}, {}]
    lists += [{"provider_id": provider} for provider in _OTHER_PROVIDERS]
    for name in names:
        for where in lists:
            with contextlib.suppress(LookupError, ValueError):
                calculation = genai_prices.calc_price(tokens, name, price_context=context, **where)
                yield float(calculation.total_price)
