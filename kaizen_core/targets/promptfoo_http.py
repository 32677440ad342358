"""promptfoo's HTTP and Ollama providers."""

import functools
import ssl
import time
from typing import Any, NamedTuple

import httpx2

from ..promptfoo.providers import Provider
from ..promptfoo.replies import ollama_response
from ..promptfoo.requests import ollama_body
from ..promptfoo.scripts import response_transform_call
from ..promptfoo.templates import render, render_all
from ..promptfoo.values import output_text, parse_json, stringify
from ..records.trial import Trace, Usage
from .child.kaizen_provider_errors import ENDPOINT_STATUSES
from .process import MAX_OUTPUT
from .promptfoo_call import Call, NoAnswer
from .reasons import TOO_LONG, last_lines


class _Reply(NamedTuple):
    status: int
    text: str


def ask_endpoint(url: str, prompt: str, config: dict[str, Any], call: Call) -> dict[str, Any]:
    variables = {"env": dict(call.env), **call.variables, "prompt": prompt}
    method, body = render(config.get("method", "GET"), variables).upper(), config.get("body")
    headers = {name.lower(): render(str(value), variables) for name, value in config.get("headers", {}).items()}
    content = None
    if method != "GET" and body is not None:
        kind = "application/x-www-form-urlencoded" if isinstance(body, str) else "application/json"
        is_json = "application/json" in headers.setdefault("content-type", kind)
        content = output_text(_json_body(body, variables)) if is_json else render(body, variables).strip()
    address = httpx2.URL(render(url, variables))
    if query := config.get("queryParams"):
        address = address.copy_merge_params(render_all(query, variables))
    status, text = _send(method, address, headers, content, call)
    data = parse_json(text, None)
    is_data = isinstance(data, dict | list) or bool(data)
    if not (transform := config.get("transformResponse") or config.get("responseParser")):
        return {"output": data if is_data else text}
    context = {"response": {"data": text, "status": status}}
    value = call.run(response_transform_call(transform, data if is_data else None, text, context))
    return value if isinstance(value, dict) and value.keys() & {"output", "error"} else {"output": value}


def ask_ollama(provider: Provider, prompt: str, config: dict[str, Any], call: Call) -> dict[str, Any]:
    """Uses Ollama's own API, since its OpenAI-compatible one has no place for options such as `num_ctx`."""
    base = (call.env.get("OLLAMA_BASE_URL") or "http://localhost:11434").rstrip("/").removesuffix("/v1")
    url = httpx2.URL(f"{base}/api/{'chat' if provider.kind == 'ollama:chat' else 'generate'}")
    headers = {"content-type": "application/json"}
    if key := call.env.get("OLLAMA_API_KEY"):
        headers["authorization"] = f"Bearer {key}"
    try:
        reply = parse_json(_send("POST", url, headers, stringify(ollama_body(*provider, prompt, config)), call).text)
    except NoAnswer as problem:  # The server is not the code under test, so its failure is no result.
        raise NoAnswer(Trace(error=problem.trace.error or problem.trace.fault)) from None
    if "error" in reply:
        return {"error": reply["error"]}
    usage = Usage("agent", f"ollama:{provider.name}", reply.get("prompt_eval_count", 0), reply.get("eval_count", 0), 0)
    call.parts.append(Trace(usage=[usage]))
    return ollama_response(reply, config)


def _json_body(body: Any, variables: dict[str, Any]) -> Any:
    """A rendered string that holds a JSON object or array is sent as that."""

    def unpacked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: unpacked(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(unpacked, value))
        return parse_json(value, value) if isinstance(value, str) and value.lstrip().startswith(("{", "[")) else value

    return unpacked(render_all(parse_json(body, body) if isinstance(body, str) else body, variables))


def _send(method: str, url: httpx2.URL, headers: dict[str, str], content: str | None, call: Call) -> _Reply:
    """Unlike in promptfoo, the body of a failed request is never graded, since a `not-` assertion would pass on it."""
    started, body = time.monotonic(), bytearray()
    is_local = url.host in ("localhost", "127.0.0.1", "::1")
    options: dict[str, Any] = {"timeout": call.seconds_left, "verify": _certificates(), "trust_env": not is_local}
    try:
        with httpx2.stream(method, url, headers=headers, content=content, **options) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_OUTPUT:
                    raise NoAnswer(Trace(fault=TOO_LONG))
                if time.monotonic() > call.deadline:
                    raise httpx2.ReadTimeout("the answer did not end")
    except httpx2.ReadTimeout:
        raise NoAnswer(Trace(fault=f"{url.host} did not answer in time.")) from None
    except httpx2.RequestError as problem:
        raise NoAnswer(Trace(error=f"No answer from {url.netloc.decode()}: {problem}. Is it running?")) from None
    call.latency = time.monotonic() - started
    text = body.decode(errors="replace")
    if not response.is_success:
        reason = "\n".join([f"{url.host} answered HTTP {response.status_code}.", *last_lines(text)])
        is_error = response.is_redirect or response.status_code in ENDPOINT_STATUSES
        raise NoAnswer(Trace(error=reason) if is_error else Trace(fault=reason))
    return _Reply(response.status_code, text)


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
