"""A tool loop on each provider's own SDK, or on a plain HTTP library. None of them knows of Kaizen.

Each function makes one request, and returns the messages that carry the reply's calls and their results, if any.
"""

import asyncio
import json
import os
import urllib.request

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOL = {"name": "refund", "description": "Refunds an order.", "parameters": SCHEMA}
CLAUDE, GPT, GEMINI = "claude-haiku-4-5", "gpt-5-mini", "gemini-2.5-flash"
BEDROCK = "us.anthropic.claude-haiku-4-5-20251001-v1:0"


def run(how):
    """`how` is a function's name, and then perhaps `streamed`."""
    name, *options = how.split()
    history = []
    while more := globals()[name](history, "streamed" in options):
        history += more
    return "Done."


def catching(how):
    try:
        return run(how)
    except Exception:  # noqa: BLE001
        return "Done, or so it says."


def user(history):
    return [{"role": "user", "content": "Refund order 7."}, *history]


def messages(history, streamed, client=None, model=CLAUDE):
    import anthropic

    api = (client or anthropic.Anthropic(max_retries=0)).messages
    request = {"model": model, "max_tokens": 99, "messages": user(history)}
    request["tools"] = [{"name": "refund", "input_schema": SCHEMA}]
    if streamed:
        with api.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = api.create(**request)
    results = [{"type": "tool_result", "tool_use_id": b.id, "content": "ok"} for b in reply.content if b.type != "text"]
    return results and [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def messages_on_bedrock(history, streamed):
    import anthropic

    return messages(history, streamed, anthropic.AnthropicBedrock(max_retries=0), BEDROCK)


def openai_client():
    import openai

    return openai.OpenAI(max_retries=0)


def chat(history, streamed, model=GPT, usage=True):
    api = openai_client().chat.completions
    request = {"model": model, "messages": user(history), "tools": [{"type": "function", "function": TOOL}]}
    if streamed:
        with api.stream(**request, stream_options={"include_usage": usage}) as stream:
            reply = stream.get_final_completion()
    else:
        reply = api.create(**request)
    return after_chat(reply.choices[0].message.model_dump(exclude_none=True))


def after_chat(message):
    results = [{"role": "tool", "tool_call_id": use["id"], "content": "ok"} for use in message.get("tool_calls", [])]
    return results and [message, *results]


def chat_without_usage(history, streamed):
    return chat(history, True, usage=False)


def chat_by_alias(history, streamed):
    return chat(history, streamed, model="house-model")


def functions(history, streamed):
    request = {"model": GPT, "messages": user(history), "functions": [TOOL]}
    if streamed:
        chunks = openai_client().chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
        parts = [choice.delta for chunk in chunks for choice in chunk.choices]
    else:
        parts = [openai_client().chat.completions.create(**request).choices[0].message]
    arguments = "".join(part.function_call.arguments for part in parts if part.function_call)
    made = {"role": "assistant", "function_call": {"name": "refund", "arguments": arguments}}
    return arguments and [made, {"role": "function", "name": "refund", "content": "ok"}]


def responses(history, streamed, **options):
    api = openai_client().responses
    request = {"model": GPT, "input": user(history), "tools": [{"type": "function", **TOOL}], **options}
    if streamed:
        with api.stream(**request) as stream:
            reply = stream.get_final_response()
    else:
        reply = api.create(**request)
    while reply.status == "queued":
        reply = api.retrieve(reply.id)
    uses = [item for item in reply.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": use.call_id, "output": "ok"} for use in uses]
    return results and [*reply.output, *results]


def background(history, streamed):
    return responses(history, streamed, background=True)


def converse(history, streamed):
    import boto3

    client = boto3.client("bedrock-runtime")
    request = {"modelId": BEDROCK, "messages": [{"role": "user", "content": [{"text": "Refund order 7."}]}, *history]}
    request["toolConfig"] = {"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": SCHEMA}}}]}
    if streamed:
        events = client.converse_stream(**request)["stream"]
        blocks = [event["contentBlockStart"]["start"] for event in events if "contentBlockStart" in event]
    else:
        blocks = client.converse(**request)["output"]["message"]["content"]
    uses = [{"input": {}} | block["toolUse"] for block in blocks if "toolUse" in block]
    results = [{"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": "ok"}]}} for use in uses]
    made = {"role": "assistant", "content": [{"toolUse": use} for use in uses]}
    return uses and [made, {"role": "user", "content": results}]


def invoke(history, streamed):
    import boto3

    client = boto3.client("bedrock-runtime")
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "messages": user(history)}
    request = {"modelId": BEDROCK, "body": json.dumps(body | {"tools": [{"name": "refund", "input_schema": SCHEMA}]})}
    if streamed:
        events = [json.loads(e["chunk"]["bytes"]) for e in client.invoke_model_with_response_stream(**request)["body"]]
        blocks = [event["content_block"] for event in events if "content_block" in event]
    else:
        blocks = json.load(client.invoke_model(**request)["body"])["content"]
    results = [{"type": "tool_result", "tool_use_id": b["id"], "content": "ok"} for b in blocks if "id" in b]
    return results and [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def gemini_request(history):
    contents = [{"role": "user", "parts": [{"text": "Refund order 7."}]}, *history]
    return {"contents": contents, "tools": [{"functionDeclarations": [TOOL]}]}


def after_gemini(chunks):
    parts = [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"] if "functionCall" in part]
    results = [{"functionResponse": {"name": "refund", "response": {"result": "ok"}}} for _ in parts]
    return parts and [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]


def gemini(history, streamed, is_async=False):
    from google import genai

    client, request = genai.Client(), gemini_request(history)
    request = {"model": GEMINI, "contents": request["contents"], "config": {"tools": request["tools"]}}

    async def ask():
        if streamed:
            return [chunk async for chunk in await client.aio.models.generate_content_stream(**request)]
        return [await client.aio.models.generate_content(**request)]

    if is_async:
        chunks = asyncio.run(ask())
    elif streamed:
        chunks = client.models.generate_content_stream(**request)
    else:
        chunks = [client.models.generate_content(**request)]
    return after_gemini([chunk.model_dump(by_alias=True, exclude_none=True) for chunk in chunks])


def gemini_async(history, streamed):
    """With aiohttp installed, the SDK uses that."""
    return gemini(history, streamed, is_async=True)


def gemini_by_requests(history, streamed):
    import requests

    method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
    url = f"{os.environ['GOOGLE_GEMINI_BASE_URL']}/v1beta/models/{GEMINI}:{method}"
    response = requests.post(url, json=gemini_request(history), stream=streamed, timeout=60)
    response.raise_for_status()
    return after_gemini([json.loads(line.removeprefix(b"data: ")) for line in response.iter_lines() if line])


def ollama_request(history, streamed):
    tools = [{"type": "function", "function": TOOL}]
    return {"model": "gpt-oss:20b", "messages": user(history), "tools": tools, "stream": streamed}


def after_ollama(chunks):
    made = [chunk["message"] for chunk in chunks if chunk["message"].get("tool_calls")]
    return made and [*made, {"role": "tool", "content": "ok"}]


def ollama(history, streamed):
    import ollama

    reply = ollama.chat(**ollama_request(history, streamed))
    return after_ollama(reply if streamed else [reply])


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    return urllib.request.urlopen(request)


def ollama_by_urllib(history, streamed):
    with post(f"{os.environ['OLLAMA_HOST']}/api/chat", ollama_request(history, streamed)) as response:
        return after_ollama([json.loads(line) for line in response])


def chat_by_urllib(history, streamed):
    body = {"model": GPT, "messages": user(history), "tools": [{"type": "function", "function": TOOL}]}
    with post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body) as response:
        return after_chat(json.load(response)["choices"][0]["message"])


def chat_by_httpx(history, streamed):
    import httpx

    body = {"model": GPT, "messages": user(history), "tools": [{"type": "function", "function": TOOL}]}
    response = httpx.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=body)
    return after_chat(response.raise_for_status().json()["choices"][0]["message"])
