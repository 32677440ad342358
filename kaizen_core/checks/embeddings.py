"""Similarity of meaning, by OpenAI's embeddings."""

import math
from collections.abc import Mapping

from ..models.prices import usage_of
from ..models.providers import locate
from ..records.base import replace
from ..records.suite import Models
from ..records.trial import Usage
from ..redact import redact
from .values import CheckError

_SECONDS = 60


def similarities(
    text: str, others: list[str], model: str, models: Models, env: Mapping[str, str]
) -> tuple[list[float], Usage]:
    """The cosine of `text` with each of the others."""
    import openai

    endpoint = locate("openai", model, Models(), env)
    try:
        with openai.OpenAI(base_url=endpoint.url, api_key=endpoint.key or "none", timeout=_SECONDS) as client:
            reply = client.embeddings.create(
                model=model, input=list(map(redact, [text, *others])), encoding_format="float"
            )
        own, *vectors = (item.embedding for item in sorted(reply.data, key=lambda item: item.index))
        cosines = [_cosine(own, vector) for vector, _ in zip(vectors, others, strict=True)]
        usage = usage_of(model, {"input_tokens": reply.usage.prompt_tokens}, models.prices)
    except (openai.OpenAIError, AttributeError, TypeError, ValueError, ZeroDivisionError) as problem:
        raise CheckError(f"{endpoint.name} gave no embedding: {problem}") from problem
    return cosines, replace(usage, role="judge")


def _cosine(a: list[float], b: list[float]) -> float:
    return round(math.fsum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b)), 12)
