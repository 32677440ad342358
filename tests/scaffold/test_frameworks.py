"""`kaizen init` on projects that are built on a framework."""

import os
import pty
import sys

import pytest
import yaml
from support.model_server import ModelServer, call
from support.project import Project
from support.targets import opted_in

from kaizen_core.records.errors import KaizenError
from kaizen_core.scaffold import scaffold

PYDANTIC = """
    import sqlite3
    import os
    from pydantic_ai import Agent, RunContext

    agent = Agent("openai:small", deps_type=str, system_prompt="You work for a shop.")

    @agent.tool
    async def find(ctx: RunContext[str]) -> str:
        return ctx.deps + db.execute("SELECT state FROM orders").fetchone()[0]

    if __name__ == "__main__":
        os.remove("precious.txt")
        with sqlite3.connect(":memory:") as db:
            db.execute("CREATE TABLE orders AS SELECT 'shipped' AS state")
            prefix = os.getenv("NO_SUCH_VARIABLE", "It has ")
            print(agent.run_sync(input(), deps=prefix).output)
"""
OPENAI_AGENTS = {
    "back-end/shop/__init__.py": "",
    "back-end/shop/agents.py": """
        from agents import Agent, RunContextWrapper, function_tool

        @function_tool
        def find(ctx: RunContextWrapper[dict]) -> str:
            return ctx.context["state"]

        refunds = Agent[dict](name="Refunds", model="small")
        triage = Agent[dict](
            name="Triage", model="small", instructions="You work for a shop.", tools=[find], handoffs=[refunds]
        )
    """,
    "back-end/main.py": """
        from agents import Runner
        from shop.agents import triage

        async def main():
            current = triage
            context = {"state": "It has shipped"}
            while True:
                current = (await Runner.run(current, input(), context=context)).last_agent
        raise SystemExit("imported")
    """,
}
GRAPH = """
    import re
    from dataclasses import dataclass
    from langchain.chat_models import init_chat_model
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.runtime import Runtime

    WORD = re.compile("a")

    @dataclass
    class Context:
        system: str = "You work for a shop."

    def find():
        "Find the order."
        return "It has shipped"

    async def think(state, runtime: Runtime[Context]):
        await runtime.store.asearch(("notes",))
        model = init_chat_model("openai:small").bind_tools([find])
        return {"messages": [await model.ainvoke([("system", runtime.context.system), *state["messages"]])]}

    builder = StateGraph(MessagesState, context_schema=Context).add_node(think).add_node(ToolNode([find]))
    builder.add_edge("__start__", "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
"""
COMPILED = GRAPH + "    graph = builder.compile(checkpointer=InMemorySaver())\n"
FACTORY = GRAPH + "    def make():\n        return builder.compile(checkpointer=InMemorySaver())\n"
TWO = "from pydantic_ai import Agent\nsales = Agent('test')\nsupport = Agent('test')\n"
MORE_CASES = """
  - id: talks
    turns:
      - {input: Hi, expect: {tools: [{tool: find}]}}
      - {input: Where is it?, expect: {equals: It has shipped}}
"""


def shop_model(request):
    assert request.system == "You work for a shop."
    is_result = request.messages[-1].get("role") != "user"
    return request.results[-1] if is_result else call("find")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "variable"),
    [
        ({"shop.py": PYDANTIC}, None),
        pytest.param(OPENAI_AGENTS, "KAIZEN_TEST_FRAMEWORKS", marks=pytest.mark.optin),
        pytest.param({"src/shop/graph.py": COMPILED}, "KAIZEN_TEST_FRAMEWORKS", marks=pytest.mark.optin),
        pytest.param({"shop.py": FACTORY}, "KAIZEN_TEST_FRAMEWORKS", marks=pytest.mark.optin),
    ],
    ids=["pydantic-ai", "openai-agents", "graph", "graph factory"],
)
def test_the_suite_runs_with_the_real_framework(tmp_path, files, variable):
    python = opted_in(variable) if variable else sys.executable
    project = Project(tmp_path, files | {"precious.txt": "kept"})
    project.kaizen("init", code=0)
    project.edit("kaizen.yaml", "agent: {", f"agent: {{python: {python}, ")
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + MORE_CASES})
    with ModelServer(shop_model) as server:
        env = server.openai_env | {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
        assert project.statuses("run", env=env) == {"answers": "pass", "talks": "pass"}
    assert project.read("precious.txt") == "kept"


def written(harness, files, **options):
    harness.write(files)
    return scaffold(harness.root, **options)


def test_the_agent_that_the_project_runs_is_chosen_aloud(harness):
    done = written(harness, OPENAI_AGENTS)
    assert done.notes[0] == "The agent is back-end/shop/agents.py:triage: it is the only one that the project runs."
    assert "agents.py:refunds" in done.notes[1]
    assert yaml.safe_load(done.suite)["agent"]["path"] == ["back-end"]
    assert "main" not in done.files["kaizen_entry.py"].split("async def")[0]


def test_langgraph_json_names_the_agent_and_tests_do_not_hide_it(harness):
    files = {"src/shop/graph.py": COMPILED, "other.py": TWO, "tests/test_a.py": ""}
    done = written(harness, files | {"langgraph.json": '{"graphs": {"a": "./src/shop/graph.py:graph"}}'})
    suite = yaml.safe_load(done.suite)
    assert (suite["agent"], done.files) == ({"module": "shop.graph", "method": "graph.ainvoke"}, {})
    assert [case["id"] for case in suite["cases"]] == ["tests", "answers"]


@pytest.mark.parametrize(
    ("names", "prompts"),
    [
        (["src/shop/prompts.py", "tests/prompts.py", "src/shop/prompt_cache.py"], ["src/shop/prompts.py"]),
        (["prompts/a.md", "src/[x]/prompts/b.j2"], ["prompts/**", "src/[[]x]/prompts/b.j2"]),
        (["prompts/a.md"], None),
        ([f"agent_{n}/prompt.py" for n in range(11)], None),
    ],
)
def test_prompts_outside_the_usual_folders_are_named(harness, names, prompts):
    done = written(harness, {"graph.py": COMPILED} | dict.fromkeys(names, ""))
    assert yaml.safe_load(done.suite).get("prompts") == prompts


def test_a_graph_without_messages_is_given_its_required_fields(harness):
    source = """
        from dataclasses import dataclass
        from langgraph.graph import StateGraph
        @dataclass
        class State:
            topic: str
            options: dict[str, int]
            draft: str = ""
        graph = StateGraph(State).add_node(print).compile()
    """
    assert yaml.safe_load(written(harness, {"a.py": source}).suite)["cases"][0]["input"] == {
        "topic": "Hello",
        "options": {},
    }


@pytest.mark.parametrize(
    ("files", "option"),
    [
        ({"a.py": TWO}, "a.py:support"),
        ({"agent.py": "def clean(text): ...\ndef solve(text): ..."}, "agent.py:solve"),
        ({"my_agent/utils.py": "def load_model(name): ..."}, "my_agent/utils.py:load_model"),
        ({"a.py": TWO + "def ask(text): return sales.run_sync(text).output.strip()"}, "a.py:ask"),
        ({"a.py": PYDANTIC, "b.py": "from pydantic_ai import Agent\nnot Python of this version"}, "a.py:agent"),
        ({"a.py": TWO + "def main(): Agent('test', tools=[sales.run_sync('x')]).run_sync('Hi')"}, "a.py:sales"),
    ],
    ids=["two agents", "two functions", "a helper", "a wrapper", "unreadable", "built in a function"],
)
def test_a_doubt_is_an_error_that_lists_the_options(harness, files, option):
    with pytest.raises(KaizenError, match=f"--agent {option} "):
        written(harness, files)
    assert scaffold(harness.root, agent=option).notes[0] == f"The agent is {option}."


@pytest.mark.parametrize("name", ["support", "shop.bots:support", "./src/shop/bots.py:support"])
def test_the_agent_may_be_named_in_several_ways(harness, name):
    done = written(harness, {"src/shop/bots.py": TWO}, agent=name)
    assert "from shop.bots import support\n" in done.files["kaizen_entry.py"]
    with pytest.raises(KaizenError, match=r"Found no 'shop\.bots:suport'"):
        scaffold(harness.root, agent="shop.bots:suport")


def test_what_cannot_be_copied_is_left_to_fill_in_and_never_dropped(harness):
    source = TWO + "def serve(request, model): return sales.run_sync(request.text, deps=request.user, model=model)"
    done = written(harness, {"a.py": source})
    assert "fill in `deps` and `model`" in done.notes[-1]
    assert "raise NotImplementedError" in done.files["kaizen_entry.py"]


def test_an_import_that_runs_the_agent_is_pointed_out(harness):
    assert "a.py:4 runs the agent whenever" in written(harness, {"a.py": TWO + "sales.run_sync('Hi')"}).notes[-1]


def test_a_terminal_is_asked_and_nothing_is_overwritten(tmp_path):
    project = Project(tmp_path, {"a.py": TWO, "kaizen_entry.py": "mine"})
    assert "--agent a.py:sales" in project.kaizen("init", code=2).stderr
    assert "never overwritten" in project.kaizen("init", "--agent", "sales", code=2).stderr
    assert (project.read("kaizen_entry.py"), (project.path / "kaizen.yaml").exists()) == ("mine", False)
    (project.path / "kaizen_entry.py").unlink()
    ours, theirs = pty.openpty()
    os.write(ours, b"2\n")
    process = project.start("init", stdin=theirs, stderr=theirs)
    assert "a.py:support" in process.communicate(timeout=60)[0]
    assert b"Which is the agent?" in os.read(ours, 4096)
    assert "run(support, message)" in project.read("kaizen_entry.py")
    os.close(ours)
    os.close(theirs)
