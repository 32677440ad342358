"""promptfoo's OpenAI and Anthropic providers: its request bodies, with Kaizen's retries, prices and budget."""

import time
from typing import Any

import httpx2

from ..models import ModelClient
from ..models.failures import MalformedReply, TimedOut, translate_errors
from ..models.providers import PROVIDERS, ModelEndpoint, locate
from ..models.replies import read_reply
from ..models.request import Request
from ..promptfoo import replies, requests
from ..promptfoo.providers import Provider
from ..records.errors import Outage
from ..records.protocols import Message, Reply, Workspace
from ..records.suite import Models
from ..records.trial import Trace
from .capture.meter import current_meter
from .promptfoo_call import Call, NoAnswer

_APIS = {
    "openai:chat": ("/chat/completions", requests.chat_body, replies.chat_response),
    "openai:responses": ("/responses", requests.responses_body, replies.responses_response),
    "anthropic": ("/v1/messages", requests.anthropic_body, replies.anthropic_response),
}


class HostedModel:
    def __init__(self, provider: Provider, config: dict[str, Any], workspace: Workspace) -> None:
        family, env = provider.kind.partition(":")[0], workspace.env
        self._model = provider.name
        path, self._body, self._response = _APIS[provider.kind]
        if "apiKey" in config or "apiKeyEnvar" in config:
            env = env | {PROVIDERS[family].keys[0]: str(config.get("apiKey") or env.get(config["apiKeyEnvar"], ""))}
        settings = Models(
            runner_model=f"{family}:{provider.name}",
            base_url=_base_url(family, config, env),
            prices=workspace.models.prices,
            max_retries=config.get("maxRetries"),
        )
        endpoint = locate(family, provider.name, settings, env)
        headers = {name: str(value) for name, value in config.get("headers", {}).items()}
        self._client = ModelClient(
            endpoint.name, endpoint.url, "runner", settings, lambda: _RawApi(endpoint, path, headers)
        )
        self.load, self.close = self._client.load, self._client.close

    def ask(self, prompt: str, config: dict[str, Any], call: Call) -> dict[str, Any]:
        request = Request("", [], options=self._body(self._model, prompt, config))
        meter = current_meter.get()
        if meter and (refusal := meter.refusal()):
            raise NoAnswer(Trace(error=refusal))
        try:
            reply = self._client.send(request, call.seconds_left)
        except (TimedOut, MalformedReply) as problem:
            raise NoAnswer(Trace(fault=str(problem))) from None
        except Outage as problem:
            raise NoAnswer(Trace(error=str(problem))) from None
        if meter:
            meter.charge(reply.usage)
        body, call.latency = reply.message.raw
        call.parts.append(Trace(usage=[reply.usage]))
        tokens = {"prompt": reply.usage.input_tokens, "completion": reply.usage.output_tokens}
        spent = {"cost": reply.usage.cost, "tokenUsage": tokens | {"total": sum(tokens.values())}}
        return self._response(body, config) | spent


class _RawApi:
    """Sends a request's `options` as its whole body. The reply's `raw` is the body that came back, and its seconds."""

    def __init__(self, endpoint: ModelEndpoint, path: str, headers: dict[str, str]) -> None:
        self._endpoint, self._path, self._headers = endpoint, path, headers
        self._sdk: Any
        self._client: Any
        if endpoint.provider == "anthropic":
            import anthropic

            from ..models.anthropic_clients import open_client

            self._sdk, self._client = anthropic, open_client(endpoint)
        else:
            import openai

            self._sdk = openai
            self._client = openai.OpenAI(base_url=endpoint.url, api_key=endpoint.key or "none", max_retries=0)

    def send(self, request: Request) -> Reply:
        options = {
            "headers": self._headers,
            "timeout": httpx2.Timeout(request.seconds, connect=request.connect_seconds),
        }
        with translate_errors(self._sdk, self._endpoint):
            started = time.monotonic()
            response = self._client.post(self._path, body=request.options, cast_to=httpx2.Response, options=options)
            seconds = time.monotonic() - started
            body, usage = read_reply(response, request, self._endpoint)
        return Reply(Message("assistant", raw=(body, seconds)), "end", usage)


def _base_url(family: str, config: dict[str, Any], env: dict[str, str]) -> str | None:
    if "apiBaseUrl" in config and "apiHost" not in config:
        return str(config["apiBaseUrl"])
    if family != "openai":
        return None
    host = config.get("apiHost") or env.get("OPENAI_API_HOST")
    return f"https://{host}/v1" if host else env.get("OPENAI_API_BASE_URL")
