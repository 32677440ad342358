"""What promptfoo takes for the output of each model API's reply."""

from typing import Any

from .values import Body, parse_json, stringify

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "function_call": "tool_calls",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


def chat_response(reply: Body, config: Body) -> Body:
    choice = reply["choices"][0]
    message = choice["message"]
    text, calls = message.get("content"), message.get("function_call") or message.get("tool_calls")
    if message.get("refusal") or choice.get("finish_reason") == "content_filter":
        output = message.get("refusal") or text or "Content filtered by provider"
    else:
        output = _structured((message if text else calls) if calls else text, config.get("response_format"))
        output = _after_thinking(output, message.get("reasoning"), config)
    return _response(output, choice.get("finish_reason"))


def responses_response(reply: Body, config: Body) -> Body:
    parts = []
    for item in reply["output"]:
        if item["type"] == "message":
            parts.append("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]))
        elif item["type"] == "reasoning" and item.get("summary"):
            parts.append("Reasoning: " + "\n".join(part["text"] for part in item["summary"]))
    output = _structured("\n".join(filter(None, parts)), config.get("response_format"))
    return _response(output, (reply.get("incomplete_details") or {}).get("reason"))


def anthropic_response(reply: Body, config: Body) -> Body:
    parts, previous, shows_thinking = [""], None, config.get("showThinking", True)
    for block in reply["content"]:
        if block["type"] == "text":
            parts.append(parts.pop() + block["text"] if previous == "text" else block["text"])
        elif block["type"] == "tool_use":
            parts.append(stringify(block))
        elif block["type"] == "thinking" and shows_thinking and block["thinking"].strip():
            parts.append(f"Thinking: {block['thinking']}\nSignature: {block['signature']}")
        elif block["type"] == "redacted_thinking" and shows_thinking:
            parts.append(f"Redacted Thinking: {block['data']}")
        previous = block["type"]
    return _response(_structured("\n\n".join(filter(None, parts)), config.get("output_format")), reply["stop_reason"])


def ollama_response(reply: Body, config: Body) -> Body:
    message = reply["message"] if "message" in reply else {"content": reply["response"], **reply}
    output = message.get("content") or ""
    if functions := [call["function"] for call in message.get("tool_calls") or []]:
        calls = [{"function": {"name": each["name"], "arguments": stringify(each["arguments"])}} for each in functions]
        output = {"content": output, "tool_calls": calls} if output else calls
    return _response(_after_thinking(output, message.get("thinking"), config), reply.get("done_reason"))


def _response(output: Any, finish: str | None) -> Body:
    return {"output": output, "finishReason": _FINISH_REASONS.get(finish or "", finish)}


def _structured(output: Any, wanted: Body | None) -> Any:
    has_schema = (wanted or {}).get("type") == "json_schema"
    return parse_json(output, output) if has_schema and isinstance(output, str) else output


def _after_thinking(output: Any, thinking: str | None, config: Body) -> Any:
    is_shown = thinking and isinstance(output, str) and config.get("showThinking", True)
    return f"Thinking: {thinking}\n\n{output}" if is_shown else output
