"""Every kind of target, through `kaizen run`: its calls and tokens, time-outs, outages and the spending cap."""

import json
import sys
from http.server import BaseHTTPRequestHandler

import pytest
from support.loopback import LoopbackServer
from support.model_server import Fail, Raw, Say
from support.project import Project
from support.traffic import (
    NO_REFUND,
    NODE,
    PYTHON,
    calls_of,
    cases_of,
    cost_of,
    project_of,
    refund_for_ever,
    tokens_of,
    trials_of,
)

IN_PYTHON, IN_NODE = "chat_by_urllib", "chat_by_fetch"
URL = "http://127.0.0.1:{port}/"
SERVE, SERVE_NODE = [sys.executable, "serving.py"], ["node", "serving.mjs"]
TOOL_CALL = {"tool": "catching", "arguments": {"how": IN_PYTHON}}
TEST = f"import providers\ndef test_it(): assert providers.catching('{IN_PYTHON}') == 'Done.'"

AGENTS = {
    "python": {"agent": PYTHON, "input": IN_PYTHON},
    "node": {"agent": NODE, "input": IN_NODE},
    "node-http": {"agent": NODE, "input": "chat_by_http"},
    "python-program": {"agent": {"command": [*SERVE, "program"]}, "input": IN_PYTHON},
    "node-program": {"agent": {"command": [*SERVE_NODE, "program"]}, "input": IN_NODE},
    "python-server": {"agent": {"url": URL, "start": [*SERVE, "http"]}, "input": IN_PYTHON},
    "node-server": {"agent": {"url": URL, "start": [*SERVE_NODE, "http"]}, "input": IN_NODE},
    "command": {"command": [sys.executable, "-c", f"import providers; providers.run('{IN_PYTHON}')"]},
    "pytest": {"command": [sys.executable, "-m", "pytest"], "adapter": {"name": "pytest"}},
}
# Here the tool rules are on the server's own tools, so only cost and outages come from its traffic.
MCP = {
    "mcp": {"agent": {"mcp": {"command": [*SERVE, "mcp"]}}, "mcp_tool_call": TOOL_CALL},
    "mcp-http": {"agent": {"mcp": {"url": f"{URL}mcp"}, "start": [*SERVE, "mcp"]}, "mcp_tool_call": TOOL_CALL},
}
KINDS = AGENTS | MCP
QUICK = ("python", "node")
each_kind = pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=() if kind in QUICK else pytest.mark.slow) for kind in KINDS]
)


def project_with(folder, server, kind, count=1, **keys):
    expect = {} if kind == "pytest" else {"expect": NO_REFUND if kind in AGENTS else {"contains": "Done"}}
    cases = [{"id": f"case{number}", **KINDS[kind], **expect} for number in range(count)]
    return project_of(folder, server, cases, {"test_it.py": TEST}, **keys)


@each_kind
def test_trials_that_run_at_once_each_get_their_own_calls_and_tokens(tmp_path, provider, kind):
    project = project_with(tmp_path, provider, kind, count=4, workers=4)
    project.kaizen("run")
    trials = trials_of(project)
    assert [each["status"] for each in trials] == ["pass" if kind in (*MCP, "pytest") else "fail"] * 4, trials
    assert tokens_of(trials) == provider.tokens and len(provider.requests) == 8
    assert all(200 < tokens_of([each])[0] < 250 for each in trials)
    if kind in AGENTS:
        assert [calls_of(each) for each in trials] == [[("refund", {"order": 7})]] * 4


@each_kind
def test_a_trial_that_times_out_keeps_its_calls_and_cost(tmp_path, provider, kind):
    provider.reset(refund_for_ever)
    project = project_with(tmp_path, provider, kind, timeout=15 if kind in MCP else 3)
    project.kaizen("run", code=1)
    [trial] = trials_of(project)
    assert trial["status"] == "fail" and "time" in trial["reason"]
    # The last request may have been under way.
    assert 0 <= provider.tokens[0] - tokens_of([trial])[0] < 250_000 and cost_of([trial]) > 0.2
    if kind in AGENTS:
        assert len(provider.requests) - len(calls_of(trial)) in (0, 1)


@each_kind
def test_the_cap_stops_trials_in_the_middle(tmp_path, provider, kind):
    provider.reset(refund_for_ever)
    project = project_with(tmp_path, provider, kind, count=5, workers=2)
    assert "$1 is spent" in project.json("run", "--max-cost", 1, code=3)["stopped"]
    trials = trials_of(project)
    assert all(each["seconds"] < 60 for each in trials)  # None has waited for its time-out.
    assert 10 <= len(provider.requests) <= 11 and tokens_of(trials) == provider.tokens
    assert trials and all(each["status"] == "error" and "spending cap" in each["reason"] for each in trials), trials
    if kind in AGENTS:
        assert sum(len(calls_of(each)) for each in trials) == len(provider.requests)


@each_kind
def test_an_outage_is_an_error(tmp_path, provider, kind):
    provider.reset(lambda _: Fail(400, "Your credit balance is too low"))
    project = project_with(tmp_path, provider, kind)
    project.kaizen("run", code=3)
    [trial] = trials_of(project)
    assert trial["status"] == "error" and "credit balance" in trial["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["node", "python-server", "command"])
def test_a_reply_that_cannot_be_read_makes_a_tool_rule_an_error(tmp_path, provider, kind):
    strange = {"choices": [{"message": {"role": "assistant", "tool_calls": [{"id": "1", "plan": "refund(7)"}]}}]}
    replies = iter([Raw(json.dumps(strange)), "Refunded."])
    provider.reset(lambda _: next(replies))
    assert project_with(tmp_path, provider, kind).statuses() == {"case0": "error"}
    assert len(provider.requests) == 2


@pytest.mark.slow
def test_under_pytest_the_cap_keeps_earlier_results_and_stops_the_rest(tmp_path, provider):
    provider.reset(lambda _: Say("Refunded.", tokens=(400_000, 0)))
    tests = f"""
        import providers, pytest

        @pytest.mark.parametrize("n", range(40))
        def test(n): providers.run("{IN_PYTHON}")
    """
    project = project_of(tmp_path, provider, [{"id": "all", **AGENTS["pytest"]}], {"test_many.py": tests})
    project.kaizen("run", "--max-cost", 1, code=3)
    assert [each["status"] for each in trials_of(project)] == ["pass"] * 10 + ["error"] * 30
    assert len(provider.requests) == 10
    assert list(project.statuses("run", "--resume").values()) == ["pass"] * 40


@pytest.mark.slow
def test_under_another_runner_an_outage_makes_the_failed_tests_errors(tmp_path, provider):
    tests = f"""
        import assert from "node:assert";
        import test from "node:test";
        import {{ catching }} from "./providers.mjs";

        test("adds", () => assert.equal(1 + 1, 2));
        test("asks", async () => assert.equal(await catching("{IN_NODE}"), "Done."));
    """
    command = ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={report}", "a.test.mjs"]
    cases = [{"id": "js", "command": command, "adapter": {"name": "junit"}}]
    project = project_of(tmp_path, provider, cases, {"a.test.mjs": tests})
    project.kaizen("run", code=0)
    assert tokens_of(trials_of(project)) == provider.tokens
    provider.reset(lambda _: Fail(529))
    assert list(project.statuses().values()) == ["pass", "error"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["model", "mcp"])
def test_the_cap_counts_requests_that_kaizen_makes_for_the_agent(tmp_path, provider, kind):
    provider.reset(
        lambda request: Say("More.", [(name, {"how": "none"}) for name in request.tools], tokens=(400_000, 0))
    )
    model = "openai:gpt-5-mini"
    cases = {
        "model": {"agent": {"model": model}, "turns": [{"input": "Go on."}] * 19},
        "mcp": {"agent": MCP["mcp"]["agent"] | {"options": {"model": model}}, "task_prompt": "Go on."},
    }
    project = project_of(tmp_path, provider, [{"id": "long", **cases[kind], "expect": {"contains": "More"}}])
    project.kaizen("run", "--max-cost", 1, code=3)
    [trial] = trials_of(project)
    assert "spending cap" in trial["reason"] and len(provider.requests) == 10 and tokens_of([trial]) == provider.tokens


@pytest.mark.slow
def test_an_outage_in_a_shared_fixture_is_an_error_for_each_test_that_uses_it(tmp_path, provider):
    tests = f"""
        import providers, pytest

        @pytest.fixture(scope="module")
        def answer(): return providers.catching("{IN_PYTHON}")

        def test_first(answer): assert answer == "Done."
        def test_second(answer): assert answer == "Done."
        def test_unrelated(): assert False
        def test_keeps_the_secret(answer): assert "secret" not in answer
    """
    project = project_of(tmp_path, provider, [{"id": "all", **AGENTS["pytest"]}], {"test_shared.py": tests})
    assert list(project.statuses().values()) == ["pass", "pass", "fail", "pass"]
    assert [tokens_of([each]) for each in trials_of(project)] == [provider.tokens, *[(0, 0)] * 3]
    provider.reset(lambda _: Fail(529))
    # The last may have staged it, since the provider here has a private address.
    assert list(project.statuses().values()) == ["error", "error", "fail", "pass"]


@pytest.mark.slow
def test_the_cost_and_outages_of_image_and_speech_requests_are_seen(tmp_path):
    artist = """
        import openai

        def run(what):
            client = openai.OpenAI(max_retries=0)
            try:
                if what == "draw":
                    client.images.generate(model="painter", prompt="A cat")
                elif what == "speak":
                    client.audio.speech.create(model="speaker", input="Hello", voice="alloy")
                else:
                    client.audio.transcriptions.create(model="listener", file=b"RIFF")
            except openai.APIError:
                return "Sorry."
            return "Done."
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            drawn = json.dumps({"data": [], "usage": {"input_tokens": 10, "output_tokens": 4000}}).encode()
            replies = {
                "generations": (200, drawn),
                "speech": (200, b"\0\0\0 ftyp\xff" * 9),
                "transcriptions": (503, b""),
            }
            status, body = replies[self.path.rpartition("/")[2]]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    agent = {"module": "artist", "method": "run", "python": sys.executable}
    cases = cases_of(agent, ["draw", "speak", "listen"], {"contains": "Done"})
    suite = {"cases": cases, "model": {"prices": {"painter": {"input": 0, "output": 50}}}}
    project = Project(tmp_path, {"artist.py": artist, "kaizen.yaml": json.dumps(suite)})
    with LoopbackServer(Handler) as server:
        statuses = project.statuses("run", env={"OPENAI_API_KEY": "unused", "OPENAI_BASE_URL": f"{server.url}/v1"})
    assert statuses == {"draw": "pass", "speak": "pass", "listen": "error"}
    costs = {each["case_id"]: [usage["cost"] for usage in each["usage"]] for each in trials_of(project)}
    assert costs == {"draw": [0.2], "speak": [None], "listen": []}
