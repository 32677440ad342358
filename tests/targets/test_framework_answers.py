"""What the real SDKs and frameworks return, from a model on loopback."""

import sys

import pytest
from support.model_server import ModelServer, call
from support.targets import opted_in

ANSWER = "A refund is due."
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

SDKS = """
    import anthropic, openai

    def ask(text): return {"model": "m", "messages": [{"role": "user", "content": text}]}
    def message(text): return anthropic.Anthropic().messages.create(**ask(text), max_tokens=9)
    def message_stream(text): return anthropic.Anthropic().messages.create(**ask(text), max_tokens=9, stream=True)
    def message_helper(text): return anthropic.AsyncAnthropic().messages.stream(**ask(text), max_tokens=9)
    def chat(text): return openai.OpenAI().chat.completions.create(**ask(text))
    def chat_message(text): return chat(text).choices[0].message
    def chat_stream(text): return openai.AsyncOpenAI().chat.completions.create(**ask(text), stream=True)
    def chat_list(text): return list(openai.OpenAI().chat.completions.create(**ask(text), stream=True))
    def chat_helper(text): return openai.OpenAI().chat.completions.stream(**ask(text))
    def response(text): return openai.OpenAI().responses.create(model="m", input=text, instructions="Be brief.")
    def response_stream(text): return openai.OpenAI().responses.create(model="m", input=text, stream=True)
    def response_helper(text): return openai.OpenAI().responses.stream(model="m", input=text)
"""
PYDANTIC_AI = """
    from pydantic_ai import Agent

    agent = Agent("openai-chat:m", system_prompt="Be brief.")

    @agent.tool_plain
    def find() -> str: return "Secret"

    def result(text): return agent.run_sync(text)
    def history(text): return result(text).all_messages()
    def sync_stream(text): return agent.run_stream_sync(text)
    def stream(text): return agent.run_stream(text)
    def events(text): return agent.run_stream_events(text)
    async def growing(text):
        async with agent.run_stream(text) as run:
            async for so_far in run.stream_text(debounce_by=None):
                yield so_far
"""
OPENAI_AGENTS = """
    from agents import Agent, Runner, function_tool

    @function_tool
    def find() -> str: return "Secret"

    agent = Agent(name="a", instructions="Be brief.", model="m", tools=[find])

    def result(text): return Runner.run(agent, text)
    async def streamed(text): return Runner.run_streamed(agent, text)
    async def events(text): return Runner.run_streamed(agent, text).stream_events()
"""
LANGGRAPH = '''
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def find() -> str:
        """Finds it."""
        return "Secret"

    graph = create_agent(ChatOpenAI(model="m"), [find], system_prompt="Be brief.")

    def ask(text): return {"messages": [("user", text)]}
    def state(text): return graph.invoke(ask(text))
    def last(text): return state(text)["messages"][-1]
    def values(text): return graph.stream(ask(text), stream_mode="values")
    def updates(text): return graph.stream(ask(text), stream_mode="updates")
    def messages(text): return graph.astream(ask(text), stream_mode="messages")
    def mixed(text): return graph.stream(ask(text), stream_mode=["updates", "messages"])
    def events(text): return graph.astream_events(ask(text), version="v2")
'''
OTHERS = f"""
    def chunks(text):
        from langchain_openai import ChatOpenAI
        return ChatOpenAI(model="m").stream(text)

    def prediction(text):
        import dspy
        return dspy.Prediction(answer="{ANSWER}", context=["Secret"])

    def gemini(text):
        from google.genai.types import GenerateContentResponse
        parts = [{{"text": "Secret", "thought": True}}, {{"text": "{ANSWER}"}}]
        return GenerateContentResponse(candidates=[{{"content": {{"role": "model", "parts": parts}}}}])

    def llama(text):
        from ollama import ChatResponse
        return ChatResponse(model="m", done=True, message={{"role": "assistant", "content": "{ANSWER}"}})

    def index(text):
        from llama_index.core.base.response.schema import Response
        from llama_index.core.schema import NodeWithScore, TextNode
        return Response("{ANSWER}", [NodeWithScore(node=TextNode(text="Secret"))])
"""
NODE = """
    import { createOpenAI } from "@ai-sdk/openai";
    import { Agent, run } from "@openai/agents";
    import { generateText, jsonSchema, Output, stepCountIs, streamObject, streamText, tool } from "ai";
    import OpenAI from "openai";

    const find = tool({ inputSchema: jsonSchema({ type: "object", properties: {} }), execute: async () => "Secret" });
    const model = createOpenAI().chat("m");
    const ask = (prompt) => ({ model, prompt, system: "Be brief.", tools: { find }, stopWhen: stepCountIs(3) });
    const chat = (content, stream) =>
      new OpenAI().chat.completions.create({ model: "m", messages: [{ role: "user", content }], stream });

    export const generated = (text) => generateText(ask(text));
    export const streamed = (text) => streamText(ask(text));
    export const uiResponse = (text) => streamText(ask(text)).toUIMessageStreamResponse();
    export const textResponse = (text) => streamText(ask(text)).toTextStreamResponse();
    const schema = jsonSchema({ type: "object", properties: {}, required: [], additionalProperties: false });
    export const object = () => generateText({ model, prompt: "JSON", output: Output.object({ schema }) });
    export const objectStream = () => streamObject({ model, prompt: "JSON", schema });
    const agent = new Agent({ name: "a", instructions: "Be brief.", model: "m" });
    export const agentRun = (text) => run(agent, text);
    export const agentStream = (text) => run(agent, text, { stream: true });
    export const completion = (text) => chat(text, false);
    export const chunks = (text) => chat(text, true);
"""


def reply(request):
    if request.schema:
        return '{"seats": 2}'
    return call("find") if request.tools and not request.results else ANSWER


def answers(harness, agent, methods):
    """The agent calls the function that its input names, so one worker serves them all: the imports are slow."""
    with ModelServer(reply) as model:
        harness.env |= model.env | model.openai_env | QUIET
        traces = {name: harness.run(120, agent=agent, input=name) for name in methods.split()}
    return {name: trace.error or trace.fault or trace.output for name, trace in traces.items()}


def python_answers(harness, source, methods, python=sys.executable):
    harness.write({"bot.py": source, "pick.py": "import bot\ndef run(name): return getattr(bot, name)('Why?')"})
    return answers(harness, {"module": "pick", "method": "run", "python": str(python)}, methods)


def test_the_providers_sdks(harness):
    methods = "message message_stream message_helper chat chat_message chat_stream chat_list chat_helper"
    methods += " response response_stream response_helper"
    assert python_answers(harness, SDKS, methods) == dict.fromkeys(methods.split(), ANSWER)


def test_pydantic_ai(harness):
    methods = "result history sync_stream stream events growing"
    assert python_answers(harness, PYDANTIC_AI, methods) == dict.fromkeys(methods.split(), ANSWER)


@pytest.mark.optin
@pytest.mark.parametrize(
    ("source", "methods"),
    [
        (OPENAI_AGENTS, "result streamed events"),
        (LANGGRAPH, "state last values updates messages mixed events"),
        (OTHERS, "chunks prediction gemini llama index"),
    ],
    ids=["openai-agents", "langgraph", "others"],
)
def test_python_frameworks(harness, source, methods):
    python = opted_in("KAIZEN_TEST_FRAMEWORKS")
    assert python_answers(harness, source, methods, python) == dict.fromkeys(methods.split(), ANSWER)


@pytest.mark.optin
def test_node_frameworks(harness):
    (harness.root / "node_modules").symlink_to(opted_in("KAIZEN_TEST_NODE_FRAMEWORKS"))
    pick = 'import * as bot from "./bot.mjs";\nexport default (name) => bot[name]("Why?");'
    harness.write({"bot.mjs": NODE, "pick.mjs": pick})
    texts = "generated streamed uiResponse textResponse agentRun agentStream completion chunks"
    expected = dict.fromkeys(texts.split(), ANSWER) | {"object": {"seats": 2}, "objectStream": {"seats": 2}}
    assert answers(harness, {"module": "pick.mjs"}, " ".join(expected)) == expected
