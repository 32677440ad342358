"""Adapts to what a server says that it cannot do. Each refusal is met once, and then remembered."""

import re

from ..records.base import as_text, replace
from ..records.errors import KaizenError
from ..records.protocols import Reply
from .failures import MalformedReply
from .request import Api, Request

_NO_SCHEMAS = re.compile(r"(response|output|text).?format|json.?schema|output_config|structured.?output", re.I)
_NEEDS_RESPONSES = re.compile(r"v1/responses|Responses API", re.I)


class SchemaFallback:
    """Puts the schema in the system prompt, for a server that cannot enforce one. Callers validate the reply anyway."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._takes_schemas = True

    def send(self, request: Request) -> Reply:
        if not request.schema:
            return self._api.send(request)
        if self._takes_schemas:
            try:
                return self._api.send(request)
            except KaizenError as problem:
                if isinstance(problem, MalformedReply) or not _NO_SCHEMAS.search(str(problem)):
                    raise
                self._takes_schemas = False
        rule = f"Reply with one JSON value and nothing else. It must follow this schema:\n{as_text(request.schema)}"
        return self._api.send(replace(request, system=f"{request.system}\n\n{rule}".lstrip(), schema=None))


class ResponsesFallback:
    """Moves from chat completions to Responses when told to, as a proxy for OpenAI's newer models does for tools."""

    def __init__(self, chat: Api, responses: Api) -> None:
        self._chat, self._responses = chat, responses
        self._takes_chat = True

    def send(self, request: Request) -> Reply:
        if self._takes_chat:
            try:
                return self._chat.send(request)
            except KaizenError as problem:
                if not _NEEDS_RESPONSES.search(str(problem)):
                    raise
                self._takes_chat = False
        return self._responses.send(request)
