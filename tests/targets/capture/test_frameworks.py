"""Agent frameworks, through `kaizen run`. The recipes are the manual's own."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from support.model_server import Fail, Say, call
from support.project import Project
from support.provider_server import results_in
from support.targets import opted_in
from support.traffic import NO_REFUND, calls_of, cases_of, project_of, tokens_of, trials_of

MANUAL = (Path(__file__).parents[3] / "docs/targets.md").read_text()
RECIPES = [
    pytest.param("pydantic-ai", None, marks=pytest.mark.slow),
    pytest.param("openai-agents", "KAIZEN_TEST_FRAMEWORKS", marks=pytest.mark.optin),
    pytest.param("LangGraph", "KAIZEN_TEST_FRAMEWORKS", marks=pytest.mark.optin),
    pytest.param("Vercel AI SDK", "KAIZEN_TEST_NODE_FRAMEWORKS", marks=pytest.mark.optin),
]


def under(heading, pattern):
    return re.search(pattern, MANUAL.partition(f"# {heading}\n")[2], re.DOTALL)[1]


def recipe_project(folder, server, name, variable):
    installed = variable and opted_in(variable)
    agent = under(name, r"`(agent: .*?)`")
    suite = f"{agent}\nsettings: {{timeout: 200}}\n{under('Frameworks', r'```yaml(.*?)```')}"
    files = {"kaizen.yaml": suite, re.search(r"module: ([\w.]+)", agent)[1]: under(name, r"```\w+(.*?)```")}
    project = Project(folder, files | {".gitignore": "node_modules\n__pycache__\n"})
    project.env |= server.env
    if variable == "KAIZEN_TEST_NODE_FRAMEWORKS":
        (project.path / "node_modules").symlink_to(installed)
    elif installed:
        project.env["VIRTUAL_ENV"] = str(installed.parents[1])
    return project


@pytest.mark.parametrize(("name", "variable"), RECIPES)
def test_a_recipe(tmp_path, provider, name, variable):
    project = recipe_project(tmp_path, provider, name, variable)
    provider.reset(lambda request: "It has shipped." if results_in(request) else call("find_order", order_id=7))
    project.kaizen("run", code=0)
    [trial] = trials_of(project)
    assert (trial["output"], calls_of(trial)) == ("It has shipped.", [("find_order", {"order_id": 7})])
    assert "Order 7 has shipped." in trial["tool_calls"][0]["result"]
    assert tokens_of([trial]) == provider.tokens and trial["cost"] > 0

    provider.reset(lambda _: "It has shipped.")
    assert project.statuses() == {"finds-an-order": "fail"}

    provider.reset(lambda _: Fail(402, "Insufficient credits"))
    assert project.statuses() == {"finds-an-order": "error"}

    provider.reset(lambda _: Say(calls=[("find_order", {"order_id": 7})], tokens=(500_000, 20)))
    project.kaizen("run", "--max-cost", 0.05, code=3)
    [trial] = trials_of(project)
    assert "spending cap" in trial["reason"] and len(provider.requests) == len(calls_of(trial)) == 1


@pytest.mark.slow
def test_the_tool_that_carries_a_structured_answer_is_no_call(tmp_path, provider):
    source = """
        import pydantic, pydantic_ai

        class Greeting(pydantic.BaseModel):
            text: str

        agent = pydantic_ai.Agent("openai-chat:gpt-5-mini", output_type=Greeting)
    """
    provider.reset(lambda request: call(request.tools[0], text="Hello"))
    expect = {"equals": {"text": "Hello"}, "tools": [{"tool": "*", "called": False}]}
    cases = cases_of({"module": "bot", "method": "agent.run", "python": sys.executable}, ["Hi"], expect)
    assert project_of(tmp_path, provider, cases, {"bot.py": source}).statuses() == {"Hi": "pass"}


@pytest.mark.optin
def test_calls_that_cannot_be_read_make_a_rule_an_error(tmp_path, provider):
    source = '''
        import contextlib, os, providers

        def in_code():
            import smolagents

            @smolagents.tool
            def refund() -> str:
                """Refunds the order."""
                return "ok"

            return smolagents.CodeAgent([refund], smolagents.OpenAIModel("gpt-5-mini")).run("Refund it.")

        def by_grpc():
            import grpc

            method = "/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent"
            with grpc.insecure_channel(os.environ["OLLAMA_HOST"][7:]) as channel, contextlib.suppress(grpc.RpcError):
                channel.unary_unary(method).with_call(b"", timeout=1)

        async def by_async_grpc():
            import grpc

            method = "/google.cloud.aiplatform.v1.PredictionService/StreamGenerateContent"
            async with grpc.aio.insecure_channel(os.environ["OLLAMA_HOST"][7:]) as channel:
                channel.unary_stream(method)(b"", timeout=1).cancel()

        def by_websocket():
            import websockets.sync.client

            with contextlib.suppress(websockets.InvalidStatus):
                websockets.sync.client.connect("ws" + os.environ["OPENAI_BASE_URL"][4:] + "/realtime")

        def nothing(): pass

        def run(name):
            providers.chat_by_urllib([], False)
            return globals()[name]()
    '''
    provider.reset(lambda _: "Thought: Refund it.\n<code>\nfinal_answer(refund())\n</code>")
    agent = {"module": "bot", "method": "run", "python": str(opted_in("KAIZEN_TEST_FRAMEWORKS"))}
    expected = dict.fromkeys(["in_code", "by_grpc", "by_async_grpc", "by_websocket"], "error") | {"nothing": "pass"}
    project = project_of(tmp_path, provider, cases_of(agent, expected, NO_REFUND), {"bot.py": source})
    assert project.statuses() == expected
    assert all("tool refund" in each["reason"] for each in trials_of(project)[:-1])


LOCAL_AGENT = """
    import json, os, openai

    client = openai.OpenAI()
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [
        {"type": "function", "function": {"name": name, "description": description, "parameters": city}}
        for name, description in [("get_weather", "Get the weather in a city."), ("book_hotel", "Book a hotel.")]
    ]

    def reply(question, streamed):
        messages = [{"role": "user", "content": question}]
        request = {"model": os.environ["MODEL"], "messages": messages, "tools": tools}
        request |= {"temperature": 0, "max_tokens": 60}
        for _ in range(3):
            if streamed:
                with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                    done = stream.get_final_completion()
            else:
                done = client.chat.completions.create(**request)
            with open(os.environ["COUNTS"], "a") as counts:
                print(json.dumps([done.usage.prompt_tokens, done.usage.completion_tokens]), file=counts)
            message = done.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            messages += [{"role": "tool", "tool_call_id": use.id, "content": "Sunny"} for use in message.tool_calls]
"""


@pytest.mark.optin
def test_a_real_model_passes_and_fails_tool_rules(tmp_path):
    opted_in("KAIZEN_TEST_MODEL_URL")
    rules = {
        "right": ({"tool": "get_weather", "params": {"city": {"equals": "Paris"}}}, "pass"),
        "never-booked": ({"tool": "book_hotel", "called": False}, "pass"),
        "forbidden": ({"tool": "get_weather", "called": False}, "fail"),
        "other-city": ({"tool": "get_weather", "params": {"city": {"equals": "Oslo"}}}, "fail"),
        "missing": ({"tool": "book_hotel"}, "fail"),
    }
    cases = [
        {"id": f"{name}-{streamed}", "args": ["What is the weather in Paris?", streamed], "expect": {"tools": [rule]}}
        for name, (rule, _) in rules.items()
        for streamed in (False, True)
    ]
    agent = {"module": "bot", "method": "reply", "python": sys.executable}
    suite = {"agent": agent, "settings": {"max_workers": 1, "timeout": 200}, "cases": cases}
    project = Project(tmp_path, {"bot.py": LOCAL_AGENT, "kaizen.yaml": json.dumps(suite)})
    project.env |= {"OPENAI_BASE_URL": os.environ["KAIZEN_TEST_MODEL_URL"], "OPENAI_API_KEY": "unused"}
    project.env |= {"MODEL": os.environ.get("KAIZEN_TEST_MODEL", "local"), "COUNTS": str(tmp_path / "counts")}
    assert list(project.statuses().values()) == [status for _, status in rules.values() for _ in range(2)]
    trials, counts = trials_of(project), map(json.loads, (tmp_path / "counts").read_text().splitlines())
    assert tokens_of(trials) == tuple(map(sum, zip(*counts, strict=True)))
    assert all(calls_of(each) == [("get_weather", {"city": "Paris"})] for each in trials)
