"""Builds OTLP JSON by OpenTelemetry's GenAI conventions."""

import json


def span(trace, name, parent="", at=0, error=None, **attributes):
    """The name is also the id. In an attribute's name, `__` is a dot."""
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}
    return {
        "traceId": f"{trace:032x}",
        "spanId": name,
        "parentSpanId": parent,
        "name": name,
        "startTimeUnixNano": str(1_700_000_000_000_000_000 + at),
        "attributes": [{"key": k.replace("__", "."), "value": {"stringValue": v}} for k, v in values.items()],
        "status": {"code": 2, "message": error} if error else {},
    }


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def calls(name, /, **arguments):
    return {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": name, "arguments": arguments}]}


def chat(trace, name, given, reply, **options):
    given = [says("user", given)] if isinstance(given, str) else given
    reply = says("assistant", reply) if isinstance(reply, str) else reply
    messages = {"gen_ai__input__messages": given, "gen_ai__output__messages": [reply]}
    return span(trace, name, gen_ai__operation__name="chat", **messages, **options)


def tool_loop(trace, question, answer, order, error=None):
    """An agent's four spans, in the order in which they end."""
    given, call = [says("system", "You work for a shop. " * 40), says("user", question)], calls("find", order=order)
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "shipped " * 30}]}
    return [
        chat(trace, "first", given, call, parent="agent", at=1),
        span(trace, "find", "agent", 2, error, gen_ai__operation__name="execute_tool"),
        chat(trace, "second", [*given, call, result], answer, parent="agent", at=3),
        span(trace, "agent", gen_ai__operation__name="invoke_agent"),
    ]


def document(spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "shop"}, "spans": spans}]}]}
