"""What every wire format checks in a reply: an error inside it, and whether the server read the whole request."""

import re
from typing import Any, NamedTuple

from ..records.errors import Outage
from ..records.trial import Usage
from .failures import raise_for_refusal
from .prices import usage_of_reply
from .providers import ModelEndpoint
from .request import Request

# Tokenizers split text at about these places before they merge, so a text has at least this many tokens.
_MARK = r"[!-/:-@\[-`{-~]"
_CJK = r"[\u2e80-\ud7ff]"
_LETTER = r"[A-Za-z'\x80-\u2e7f\ue000-\U0010ffff]"
_PIECE = re.compile(rf"{_MARK}?(?:{_CJK}{{1,4}}|{_LETTER}{{1,16}})|[0-9]{{1,4}}|{_MARK}{{1,64}}")
_TOLERANCE = 0.9
_SMALLEST_CONTEXT = 256
"""A lower count cannot be that of a full context, so it is a placeholder."""
# Ollama cuts a request to its context, or to half of that and two tokens.
_OLLAMA_CUTS = {2**power + extra for power in range(11, 21) for extra in (0, 2)}


class RawReply(NamedTuple):
    body: dict[str, Any]
    usage: Usage


def read_reply(response: Any, request: Request, endpoint: ModelEndpoint) -> RawReply:
    """Raises `Outage` if the server cut the request to fit its context, since the model answered another question."""
    raise_for_refusal(response, endpoint)
    body = response.json()
    usage = usage_of_reply(endpoint.model, body, endpoint.prices, endpoint.url, response.headers)
    read = usage.input_tokens
    if read >= _SMALLEST_CONTEXT:
        least = fewest_tokens("\n".join([request.system, *(message.text for message in request.messages)]))
        is_ollama = endpoint.provider == "ollama" or body.get("system_fingerprint") == "fp_ollama"
        if read < least * _TOLERANCE or (is_ollama and read in _OLLAMA_CUTS):
            raise Outage(
                f"{endpoint.name} read only {read:,} tokens of a longer request: its server seems to cut requests to "
                "its context. Give it a larger one (OLLAMA_CONTEXT_LENGTH, for Ollama), or send less."
            )
    return RawReply(body, usage)


def fewest_tokens(text: str) -> int:
    """About the fewest tokens that any model's tokenizer makes of the text."""
    return len(_PIECE.findall(text))
