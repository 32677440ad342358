"""Ordinary agents on the real SDKs. None of them knows of Kaizen."""

import asyncio
import concurrent.futures
import os

import anthropic
import httpx2
import openai

MODEL = "claude-haiku-5-5"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
sync_clients = {"messages": anthropic.Anthropic(max_retries=0), "openai": openai.OpenAI(max_retries=0)}


def weather(city: str) -> str:
    return f"Sunny in {city}"


def prepare(api, messages, asynchronous):
    if api == "messages":
        client = anthropic.AsyncAnthropic() if asynchronous else sync_clients[api]
        tools = [{"name": "weather", "input_schema": SCHEMA}]
        return client.messages, {"model": MODEL, "max_tokens": 99, "messages": messages, "tools": tools}
    client = openai.AsyncOpenAI() if asynchronous else sync_clients["openai"]
    tool = {"name": "weather", "parameters": SCHEMA}
    if api == "chat":
        tools = [{"type": "function", "function": tool}]
        return client.chat.completions, {"model": "gpt-5-mini", "messages": messages, "tools": tools}
    return client.responses, {"model": "gpt-5-mini", "input": messages, "tools": [{"type": "function", **tool}]}


async def ask(api, messages, asynchronous, streamed):
    resource, request = prepare(api, messages, asynchronous)
    final = {"messages": "get_final_message", "chat": "get_final_completion", "responses": "get_final_response"}[api]
    if streamed and asynchronous:
        async with resource.stream(**request) as stream:
            return await getattr(stream, final)()
    if streamed:
        with resource.stream(**request) as stream:
            return getattr(stream, final)()
    return await resource.create(**request) if asynchronous else resource.create(**request)


def follow_up(api, reply):
    """The messages that carry a reply and the results of its calls. Empty if it made none."""
    if api == "messages":
        uses = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": "Sunny"} for use in uses]
        return uses and [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    if api == "chat":
        message = reply.choices[0].message
        results = [{"role": "tool", "tool_call_id": use.id, "content": "Sunny"} for use in message.tool_calls or []]
        return results and [message, *results]
    uses = [item for item in reply.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": use.call_id, "output": "Sunny"} for use in uses]
    return results and [*reply.output, *results]


async def tool_loop(text, api="messages", asynchronous=False, streamed=False, history=()):
    messages = [*history, {"role": "user", "content": text}]
    while more := follow_up(api, await ask(api, messages, asynchronous, streamed)):
        messages += more
    return "Done."


def on_a_thread(text):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, tool_loop(text)).result()


async def framework(text, model, streamed=False):
    import pydantic_ai

    agent = pydantic_ai.Agent(model, tools=[weather])
    if not streamed:
        return (await agent.run(text)).output
    async with agent.run_stream(text) as result:
        return await result.get_output()


async def swallowing(text, streamed=False):
    try:
        return await tool_loop(text, streamed=streamed)
    except anthropic.APIError:
        return "Sorry, try again later."


async def wrapping(text):
    try:
        return await tool_loop(text)
    except anthropic.APIError as problem:
        raise RuntimeError("The agent failed") from problem


def keyless(text):
    key = os.environ.pop("ANTHROPIC_API_KEY")
    try:
        return anthropic.Anthropic().messages.create(model=MODEL, max_tokens=9, messages=[])
    finally:
        os.environ["ANTHROPIC_API_KEY"] = key


def posting(text):
    httpx2.post(f"{os.environ['ANTHROPIC_BASE_URL']}/channels/1/messages", json={"text": text})
    return "Posted."


def run(name, *arguments):
    return globals()[name](*arguments)
