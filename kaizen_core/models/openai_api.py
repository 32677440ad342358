"""OpenAI's chat completions and Responses APIs, which Azure, Gemini and local servers also implement."""

import os
import re
from collections.abc import Callable
from typing import Any

import msgspec
import openai

from ..records.base import as_list, as_text, decoded
from ..records.errors import KaizenError
from ..records.protocols import Message, Reply, Stop, ToolUse
from .failures import translate_errors
from .providers import ModelEndpoint
from .replies import read_reply
from .request import Request

ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"
MIN_OUTPUT_TOKENS = 16
"""The Responses API rejects a lower limit."""
_OPENAI_MODEL = re.compile(r"gpt-(?!oss)|o\d")
# Servers that put the model's reasoning beside its message need it back, under the same name.
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
_UNUSABLE_FINISH = re.compile(r"length|max_tokens|malformed|unexpected_tool_call", re.IGNORECASE)


class _Api:
    def __init__(self, endpoint: ModelEndpoint) -> None:
        self._endpoint = endpoint
        options: dict[str, Any] = {"max_retries": 0}
        token = _entra_token() if endpoint.provider == "azure" and not endpoint.key else None
        self._client: openai.OpenAI
        if endpoint.api_version:
            options |= {"azure_ad_token_provider": token} if token else {"api_key": endpoint.key}
            self._client = openai.AzureOpenAI(azure_endpoint=endpoint.url, api_version=endpoint.api_version, **options)
        else:
            self._client = openai.OpenAI(base_url=endpoint.url, api_key=token or endpoint.key or "none", **options)

    def _common_fields(self, request: Request) -> dict[str, Any]:
        timeout = openai.Timeout(request.seconds, connect=request.connect_seconds)
        return {"model": self._endpoint.model, "extra_body": request.options, "timeout": timeout}


class ChatApi(_Api):
    def send(self, request: Request) -> Reply:
        system = [{"role": "system", "content": request.system}] if request.system else []
        fields = self._common_fields(request)
        fields["messages"] = [*system, *map(_chat_message, request.messages)]
        if request.tools:
            fields["tools"] = [{"type": "function", "function": msgspec.to_builtins(tool)} for tool in request.tools]
        if request.schema:
            fields["response_format"] = {"type": "json_schema", "json_schema": _schema_format(request.schema)}
        if request.max_tokens:
            # OpenAI's reasoning models reject the older name, and some other servers ignore the newer one.
            is_openai = self._endpoint.provider == "azure" or _OPENAI_MODEL.match(self._endpoint.model)
            fields["max_completion_tokens" if is_openai else "max_tokens"] = request.max_tokens
        with translate_errors(openai, self._endpoint):
            response = self._client.chat.completions.with_raw_response.create(**fields).http_response
            body, usage = read_reply(response, request, self._endpoint)
            choice = body["choices"][0]
            finish = choice.get("finish_reason") or ""
            # Gemini sends no message when it stops a reply.
            answer = (choice.get("message") or {}) if finish else choice["message"]
            message = _read_chat_message(answer)
            refused = finish.startswith("content_filter") or bool(answer.get("refusal"))
            is_lost = finish == "tool_calls" and not (message.calls or message.text)
            stop = _stop_reason(message.calls, cut=is_lost or bool(_UNUSABLE_FINISH.search(finish)), refused=refused)
            return Reply(message, stop, usage)


class ResponsesApi(_Api):
    def send(self, request: Request) -> Reply:
        items = [item for message in request.messages for item in _response_items(message)]
        fields = self._common_fields(request)
        fields |= {"instructions": request.system, "input": items, "store": False}
        if request.tools:
            fields["tools"] = [{"type": "function", "strict": False, **msgspec.to_builtins(t)} for t in request.tools]
            # With nothing stored, reasoning can only be carried from turn to turn in this form.
            fields["include"] = ["reasoning.encrypted_content"]
        if request.schema:
            fields["text"] = {"format": {"type": "json_schema", **_schema_format(request.schema)}}
        if request.max_tokens:
            fields["max_output_tokens"] = max(request.max_tokens, MIN_OUTPUT_TOKENS)
        with translate_errors(openai, self._endpoint):
            response = self._client.responses.with_raw_response.create(**fields).http_response
            body, usage = read_reply(response, request, self._endpoint)
            output = body["output"]
            parts = [part for item in output if item["type"] == "message" for part in item["content"]]
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            calls = [_parse_call(item["call_id"], item) for item in output if item["type"] == "function_call"]
            refused = any(part["type"] == "refusal" for part in parts)
            refused |= (body.get("incomplete_details") or {}).get("reason") == "content_filter"
            stop = _stop_reason(calls, cut=body.get("status") == "incomplete", refused=refused)
            return Reply(Message("assistant", text, calls, raw=output), stop, usage)


def _read_chat_message(answer: dict[str, Any]) -> Message:
    raw = {"role": "assistant", "content": answer.get("content") or ""}
    raw |= {key: answer[key] for key in _REASONING_KEYS if answer.get(key) is not None}
    calls, echoes = [], []
    for call in answer.get("tool_calls") or []:
        use = _parse_call(call.get("id") or f"call_{os.urandom(8).hex()}", call["function"])
        calls.append(use)
        # Gemini signs its calls, so their other keys are kept. Servers reject a history whose arguments do not parse.
        arguments = call["function"].get("arguments") if isinstance(use.arguments, dict) else None
        echoes.append({**call, "id": use.id, "function": {"name": use.name, "arguments": as_text(arguments or {})}})
    if calls:
        raw["tool_calls"] = echoes
    # Mistral's content is a list of parts, with its thinking among them.
    parts = as_list(answer.get("content") or answer.get("refusal"))
    text = "".join(part.get("text", "") if isinstance(part, dict) else as_text(part) for part in parts)
    return Message("assistant", text, calls, raw=raw)


def _chat_message(message: Message) -> Any:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": _tool_result(message)}
    calls = [{"id": call.id, "type": "function", "function": _function(call)} for call in message.calls]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
    content = [*images, {"type": "text", "text": message.text}] if images else message.text
    return message.raw or {"role": message.role, "content": content, **({"tool_calls": calls} if calls else {})}


def _response_items(message: Message) -> Any:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": _tool_result(message)}]
    calls = [{"type": "function_call", "call_id": call.id, **_function(call)} for call in message.calls]
    images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in message.images]
    content = [*images, {"type": "input_text", "text": message.text}] if images else message.text
    return message.raw or [{"role": message.role, "content": content}, *calls]


def _tool_result(message: Message) -> str:
    return f"Error: {message.text}" if message.is_error else message.text


def _function(call: ToolUse) -> dict[str, str]:
    return {"name": call.name, "arguments": as_text(call.arguments)}


def _schema_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": "answer", "strict": True, "schema": schema}


def _parse_call(call_id: str, function: dict[str, Any]) -> ToolUse:
    """Read a tool call. Arguments that are not valid JSON stay text, so that the error can be sent to the model."""
    arguments = as_text(function.get("arguments") or {})
    return ToolUse(call_id, function.get("name") or "unnamed", decoded(arguments))


def _stop_reason(calls: list[ToolUse], *, cut: bool, refused: bool) -> Stop:
    if refused:
        return "refused"
    if cut:
        return "cut_off"
    return "tools" if calls else "end"


def _entra_token() -> Callable[[], str]:
    try:
        from azure.core.exceptions import ClientAuthenticationError
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider
    except ImportError as problem:
        raise KaizenError(
            "Set AZURE_OPENAI_API_KEY, or install Kaizen with its `azure` extra to sign in with Entra."
        ) from problem
    provide = get_bearer_token_provider(DefaultAzureCredential(), ENTRA_SCOPE)

    def token() -> str:
        try:
            return provide()
        except ClientAuthenticationError as problem:
            raise KaizenError("No Entra identity was found. Run `az login`, or set AZURE_OPENAI_API_KEY.") from problem

    return token
