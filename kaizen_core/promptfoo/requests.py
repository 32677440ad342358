"""The body that promptfoo sends to each model API. Each function takes a model, a rendered prompt and the settings."""

import re
from collections.abc import Iterable
from typing import Any

from .prompts import as_messages
from .providers import ANTHROPIC_KEYS, CHAT_KEYS, OLLAMA_KEYS, OLLAMA_OPTIONS, RESPONSES_KEYS, gpt_version
from .values import Body, parse_json

_MAX_TOKENS = 1024
_CLAUDE_WITHOUT_SAMPLING = re.compile(r"claude-([a-z]+-([5-9]|4-[78])\b|mythos)")


def chat_body(model: str, prompt: str, config: Body) -> Body:
    body = {"model": model, "messages": as_messages(prompt), **_picked(config, CHAT_KEYS)}
    if is_reasoning_model(model):
        body |= _picked(config, ("max_completion_tokens", "reasoning_effort", "verbosity"))
    else:
        body |= _defaults(config, "max_tokens") | _picked(config, ("max_tokens", "temperature"))
        body |= _picked(config, ["reasoning_effort"] if "gpt-oss" in model else [])
    return _with_sampling(body, config, config.get("reasoning_effort")) | dict(config.get("passthrough") or {})


def responses_body(model: str, prompt: str, config: Body) -> Body:
    items = parse_json(prompt, None)
    body: Body = {"model": model, "input": list(map(_response_item, items)) if isinstance(items, list) else prompt}
    reasoning = config.get("reasoning") or {}
    if effort := reasoning.get("effort") or config.get("reasoning_effort"):
        reasoning = reasoning | {"effort": effort}
    if not is_reasoning_model(model):
        body |= _defaults(config, "max_output_tokens") | _picked(config, ("temperature", "top_p"))
    elif reasoning:
        body["reasoning"] = reasoning
    if effort in (None, "none"):
        body |= _picked(config, ["top_p"])
    body |= _picked(config, (*RESPONSES_KEYS, "max_output_tokens"))
    body["text"] = {"format": _text_format(config.get("response_format") or {}), **_picked(config, ["verbosity"])}
    if effort == "none" and gpt_version(model) >= (6, 0):
        body |= _picked(_defaults(config, "max_output_tokens"), ["temperature"])
    return _with_sampling(body, config, effort) | dict(config.get("passthrough") or {})


def anthropic_body(model: str, prompt: str, config: Body) -> Body:
    chat = parse_json(prompt, None)
    chat = chat if isinstance(chat, list) else _chat_from_lines(prompt)
    if any(message.keys() - {"role", "content"} for message in chat):
        raise ValueError("for Anthropic, only `role` and `content` are supported in a message")
    system = [block for message in chat if message["role"] in ("system", "developer") for block in _blocks(message)]
    messages = [{"role": m["role"], "content": _blocks(m)} for m in chat if m["role"] not in ("system", "developer")]
    thinking = (config.get("thinking") or {}).get("type") in ("enabled", "adaptive")
    takes_no_sampling = bool(_CLAUDE_WITHOUT_SAMPLING.search(model))
    thinks_by_default = takes_no_sampling and "-4-" not in model and "thinking" not in config
    body = {"model": model, "messages": messages, **_picked(config, ANTHROPIC_KEYS)}
    body["max_tokens"] = config.get("max_tokens", _MAX_TOKENS * (2 if thinking or thinks_by_default else 1))
    if not (thinking or takes_no_sampling):
        body |= _picked(config, ("top_p", "top_k"))
        body |= {} if "top_p" in body else {"temperature": config.get("temperature", 0)}
    if system:
        body["system"] = system
    if output := _picked(config | {"format": config.get("output_format")}, ("format", "effort")):
        body["output_config"] = output
    return body | dict(config.get("extra_body") or {})


def ollama_body(kind: str, model: str, prompt: str, config: Body) -> Body:
    extra = dict(config.get("passthrough") or {})
    asked = {"messages": as_messages(prompt)} if kind == "ollama:chat" else {"prompt": prompt}
    options = _picked(config, OLLAMA_OPTIONS) | extra.pop("options", {})
    return {"model": model, **asked, "options": options, **_picked(config, OLLAMA_KEYS[kind]), **extra, "stream": False}


def _picked(config: Body, keys: Iterable[str]) -> Body:
    return {key: config[key] for key in keys if config.get(key) is not None}


def _defaults(config: Body, limit: str) -> Body:
    return {} if config.get("omitDefaults") else {limit: _MAX_TOKENS, "temperature": 0}


def is_reasoning_model(model: str) -> bool:
    name = model.rpartition("/")[2].removeprefix("ft:")
    return name.startswith(("o1", "o3", "o4")) or gpt_version(name) >= (5, 0)


def _with_sampling(body: Body, config: Body, effort: Any) -> Body:
    """From GPT-6 on, a model takes sampling settings only while it does not reason."""
    if gpt_version(body["model"]) < (6, 0):
        return body
    sampling = _picked(config, ("temperature", "top_p"))
    return body | sampling if effort == "none" else {key: item for key, item in body.items() if key not in sampling}


def _text_format(wanted: Body) -> Body:
    if wanted.get("type") != "json_schema":
        return {"type": wanted.get("type", "text")}
    named = wanted.get("json_schema") or wanted
    return {
        "type": "json_schema",
        "name": named.get("name", "response_schema"),
        "schema": named["schema"],
        "strict": True,
    }


def _response_item(item: Body) -> Body:
    """A message in the chat format, with the names that the Responses API gives to its parts."""

    def renamed(part: Body) -> Body:
        if part["type"] == "image_url":
            return {"type": "input_image", "image_url": part["image_url"]["url"]}
        text = "output_text" if item["role"] == "assistant" else "input_text"
        return part | {"type": text} if part["type"] == "text" else part

    return item | {"content": list(map(renamed, item["content"]))} if isinstance(item.get("content"), list) else item


def _blocks(message: Body) -> list[Body]:
    content = message["content"]
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _chat_from_lines(prompt: str) -> list[Body]:
    """For Anthropic, promptfoo trims each line, drops empty ones, and reads `user:` and the like as roles."""
    system, chat = [], []
    for line in filter(None, map(str.strip, prompt.split("\n"))):
        role, _, text = line.partition(":")
        if line.startswith("system:"):
            system = [{"role": "system", "content": text.strip()}]
        elif line.startswith(("user:", "assistant:")):
            chat.append({"role": role, "content": text.strip()})
        elif chat:
            chat[-1]["content"] += f"\n{line}"
        else:
            chat.append({"role": "user", "content": line})
    return [*system, *chat]
