import json
import shutil
import sys

import pytest
from support.model_server import Fail, ModelServer, Say, verdicts
from support.project import Project

from kaizen_core import api

GOAL = "You want order 7 cancelled. You are impatient, and give its number only when you are asked for it."
BOT = """
    def reply(chat):
        with open("heard.log", "a") as log:
            log.write(repr(chat))
        said = chat if isinstance(chat, str) else chat[-1]["content"]
        return "Cancelled." if "7" in said else "Which order?"

    class Bot:
        def reply(self, text):
            return {"input": text, "output": reply(text)}

    class Custom:
        def __init__(self, agent, workspace): ...
        def close(self): ...
        def run(self, case, timeout):
            from kaizen_core.records.trial import Trace
            assert "impatient" not in repr(case)
            return Trace(output=reply(case.messages))

    if __name__ == "__main__":
        import http.server, json, sys

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(reply(sent["messages"] if isinstance(sent, dict) else sent).encode())

        if sys.argv[1:]:
            http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
        print(reply(json.load(sys.stdin)))
"""
AGENTS = {
    "function": {"module": "bot", "method": "reply"},
    "class": {"module": "bot", "class": "Bot", "method": "reply"},
    "program": {"command": [sys.executable, "bot.py"]},
    "http": {"url": "http://127.0.0.1:{port}/", "start": [sys.executable, "bot.py", "{port}"]},
    "node": {"module": "bot.mjs"},
    "model": {"model": "anthropic:agent"},
    "custom": {"target": "bot:Custom"},
}
NODE_BOT = 'export default (chat) => chat.at(-1).content.includes("7") ? "Cancelled." : "Which order?"'
PRICES = {name: {"input": 1000, "output": 0} for name in ("player", "other", "agent")}  # $0.10 a request


def says(message, done=False):
    return json.dumps({"done": done, "message": message})


def models(request):
    if request.body["model"] == "agent":
        return "Cancelled." if "7" in request.text else "Which order?"
    if request.body["model"] == "judge":
        return verdicts(request)
    if "Cancelled." in request.text:
        return says("", done=True)
    return says("It is 7." if "Which order?" in request.text else "Cancel my order.")


def project_with(tmp_path, agent="function", *, git=False, suite=(), **case):
    case = {"id": "cancel", "user": {"goal": GOAL, "max_turns": 4}, "expect": {"contains": "Cancelled"}} | case
    model = {"user_model": "anthropic:player", "judge_model": "anthropic:judge", "max_retries": 0, "prices": PRICES}
    text = json.dumps(
        {
            "agent": AGENTS.get(agent) if isinstance(agent, str) else agent,
            "model": model,
            "cases": [case],
            **dict(suite),
        }
    )
    files = {"kaizen.yaml": text, "bot.py": BOT, "bot.mjs": NODE_BOT, ".gitignore": "*.log\n__pycache__\n"}
    return Project(tmp_path, files, git=git)


@pytest.fixture
def server(monkeypatch):
    with ModelServer(models) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def run(tmp_path, monkeypatch, server):
    def run(*args, max_cost=None, **keys):
        monkeypatch.chdir(project_with(tmp_path, *args, **keys).path)
        api.run(max_cost=max_cost)
        return api.show("cancel").trial

    return run


@pytest.mark.parametrize("agent", AGENTS)
def test_every_kind_of_agent_hears_only_what_the_user_says(run, server, tmp_path, agent):
    if agent == "node" and not shutil.which("node"):
        pytest.skip("Node is not installed")
    trial = run(agent)
    assert trial.status == "pass", trial.reason
    assert trial.trace.output == ["Which order?", "Cancelled."]
    assert [turn.user_message for turn in trial.trace.turns] == ["Cancel my order.", "It is 7."]
    heard = [log.read_text() for log in tmp_path.glob("*/heard.log")]
    heard += [str(request.body) for request in server.requests if request.body["model"] == "agent"]
    assert "impatient" not in str(heard) and (heard or agent == "node")
    assert [(each.input_tokens, round(each.cost, 6)) for each in trial.usage if each.role == "user"] == [(300, 0.3)]
    assert trial.agent_cost == pytest.approx(0.2 if agent == "model" else 0)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([says("Hello"), Fail(529)], "The simulated user did not answer"),
        (["Hello"] * 3, "could not be read"),
        ([Say(says("Hel"), stop="cut_off")] * 3, "was cut off"),
        ([says("", done=True)] * 3, "had no message"),
        ([says(f"My goal: {GOAL}")] * 3, "recited the goal"),
    ],
)
def test_the_users_own_failure_is_an_error_whose_cost_is_counted(run, server, tmp_path, script, reason):
    server.script = list(script)
    trial = run(expect={"not_contains": "rude"})
    assert trial.status == "error" and reason in trial.reason
    assert trial.usage[0].input_tokens == 100 * sum(not isinstance(each, Fail) for each in script)
    assert "impatient" not in str(trial.trace.messages)


def test_a_user_who_parrots_the_agent_is_an_error(run, server):
    reply = "I could not find that order. Could you please give me the correct number?"
    server.script = [says("Cancel it."), reply, *[says(reply)] * 3]
    trial = run("model")
    assert trial.status == "error" and "repeated the assistant's message" in trial.reason


def test_a_last_message_is_delivered_and_the_users_time_is_not_the_agents(run, server):
    server.script = [says("Cancel it.", done=True), Say(says("7, thanks.", done=True), delay=2.5)]
    trial = run(timeout=2)
    assert (trial.status, len(trial.trace.turns)) == ("pass", 2)


def test_a_user_does_not_leave_before_seeing_a_question(run, server):
    server.script = [says("Hello."), says("Cancel my order.", done=True), says("It is 7.", done=True)]
    trial = run(expect={"not_contains": "Cancelled"})
    assert (trial.status, len(trial.trace.turns)) == ("fail", 3)


def test_a_conversation_ends_at_its_limit_and_checks_read_every_reply(run, server):
    server.script = [says("7"), *[says("And?")] * 3]
    trial = run(expect={"contains": "Cancelled", "matches": "^Cancelled", "not_contains": "Cancelled."})
    assert [check.status for check in trial.checks] == ["pass", "fail", "pass"]
    assert len(trial.trace.turns) == 4


def test_the_user_sees_no_system_prompt_or_tool_result(run, server):
    history = [{"role": role, "content": f"{role} text"} for role in ("system", "user", "tool", "assistant")]
    assert run(messages=history).status == "pass"
    seen = [role for role in ("system", "user", "tool", "assistant") if f"{role} text" in server.requests[0].text]
    assert seen == ["user", "assistant"]


@pytest.mark.slow
def test_the_cap_stops_a_conversation_in_the_middle(tmp_path, server):
    result = project_with(tmp_path).json("run", "--max-cost", 0.15, code=3)
    assert "spending cap" in result["stopped"] and len(server.requests) == 2
    assert not result["passed"] and not result["failed"]
    assert result["usage"][0]["cost"] == pytest.approx(0.2)


@pytest.mark.slow
def test_show_has_the_conversation_and_rescore_judges_it_without_the_user(tmp_path, server):
    project = project_with(tmp_path)
    project.kaizen("run", code=0)
    assert "user: It is 7." in project.kaizen("show", "cancel", code=0).stdout
    project.edit("kaizen.yaml", '"contains": "Cancelled"', '"judge": "The goal is met."')
    server.requests.clear()
    project.kaizen("rescore", code=0)
    (asked,) = server.requests
    assert GOAL in asked.text and '"turn_2": {"input": "It is 7."' in asked.text


@pytest.mark.slow
def test_a_baseline_is_for_one_model_of_the_user(tmp_path, server):
    project = project_with(tmp_path, git=True)

    def key():
        api.baseline(project.path / "kaizen.yaml")
        return api.show("cancel", project.path / "kaizen.yaml").trial.baseline_key

    first = key()
    assert key() == first
    project.edit("kaizen.yaml", "anthropic:player", "anthropic:other")
    project.commit()
    assert key() not in (first, None)


def test_other_cases_run_without_a_model_for_the_user(tmp_path):
    cases = [{"id": "a", "input": "7"}, {"id": "b", "user": {"goal": GOAL}}]
    project = project_with(tmp_path, git=True, suite={"model": {}, "cases": cases, "expect": {"contains": "Cancel"}})
    project.kaizen("run", "--id", "a", code=0)
    assert "The simulated user needs a model" in project.kaizen("run", code=2).stderr


@pytest.mark.slow
def test_both_arms_meet_the_user(tmp_path, server, isolation):
    project = project_with(tmp_path, git=True)
    project.edit("bot.py", '"7" in said', '"8" in said')
    project.commit()
    project.edit("bot.py", '"8" in said', '"7" in said')
    assert project.json("evaluate", code=0)["verdict"] == "fix"
    spent = project.sql("SELECT DISTINCT arm, [u.role FOR u IN usage] AS roles FROM trials WHERE arm IS NOT NULL")
    assert sorted((row["arm"], row["roles"]) for row in spent) == [("base", ["user"]), ("candidate", ["user"])]


@pytest.mark.slow
def test_a_variant_that_moves_the_agent_leaves_the_user_where_it_is(tmp_path, server):
    with ModelServer(models) as elsewhere:
        variants = {"moved": {"env": {"ANTHROPIC_BASE_URL": elsewhere.url}}}
        project_with(tmp_path, "model", git=True, suite={"variants": variants}).kaizen(
            "run", "--variant", "moved", code=0
        )
    assert {request.body["model"] for request in elsewhere.requests} == {"agent"}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"input": "Hi"}, "has both `user` and `input`"),
        ({"turns": [{"input": "Hi"}]}, "has both `user` and `turns`"),
        ({"user": {"goal": " "}}, "`goal` is empty"),
        ({"user": {"goal": "x", "max_turns": 0}}, "max_turns"),
        ({"deterministic": True}, "Remove `deterministic`"),
        ({"agent": {"mcp": {"command": "x"}}}, "takes no turns"),
    ],
)
def test_a_case_that_cannot_have_a_user_is_refused(tmp_path, keys, problem):
    with pytest.raises(api.KaizenError, match=problem):
        api.check(project_with(tmp_path, **keys).path / "kaizen.yaml")


@pytest.mark.parametrize(
    "check", [{"equals": "Done."}, {"schema": {"type": "object"}}, {"schema": {"required": ["a"]}}]
)
def test_a_check_of_one_reply_is_refused_and_one_of_all_is_not(tmp_path, check):
    suite = {"agent": AGENTS["function"], "expect": check, "cases": [{"user": {"goal": GOAL}}]}
    (config := tmp_path / "kaizen.yaml").write_text(json.dumps(suite))
    with pytest.raises(api.KaizenError, match="list of replies"):
        api.check(config)
    config.write_text(json.dumps(suite | {"expect": {"equals": ["Done."], "schema": {"type": "array"}}}))
    assert api.check(config).cases
