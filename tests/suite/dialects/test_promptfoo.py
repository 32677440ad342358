import json
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import yaml
from support.loopback import LoopbackServer
from support.model_server import Fail, ModelServer, call, verdicts
from support.project import Project

from kaizen_core import api
from kaizen_core.policy.graders import grader_files
from kaizen_core.promptfoo.templates import TemplateError, render
from kaizen_core.records.errors import KaizenError
from kaizen_core.suite.load import load

CONFIG = "promptfooconfig.yaml"
SAMPLES = Path(__file__).with_name("promptfoo")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")


def config_in(folder, **keys):
    plain = {"prompts": ["{{q}}"], "providers": ["echo"], "tests": [{"vars": {"q": "a"}}]}
    (folder / CONFIG).write_text(yaml.safe_dump(plain | keys))
    return folder / CONFIG


def asserting(*assertions, **test):
    return {"tests": [{"vars": {"q": "a"}, "assert": list(assertions), **test}]}


def trials_of(config, **options):
    run = api.run(config, **options).run
    return list(api.store(config).trials(run.run_id))


def serving(monkeypatch, server):
    for name, value in (server.env | server.openai_env).items():
        monkeypatch.setenv(name, value)


@needs_node
def test_assertions_mean_what_they_mean_in_promptfoo(tmp_path):
    config = Path(shutil.copytree(SAMPLES / "assertions", tmp_path / "a")) / CONFIG
    wanted = {case.id: "pass" if case.metadata["passes"] in (True, "true") else "fail" for case in load(config).cases}
    assert {trial.case_id: trial.status for trial in trials_of(config)} == wanted


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (asserting({"type": "not-rouge-n", "value": "a"}), "the assertion `not-rouge-n` is not supported"),
        (asserting({"type": "contians", "value": "a"}), "Did you mean 'contains'"),
        (asserting({"type": "contains", "value": "{{typo}}"}), "empty `value`"),
        (asserting({"type": "contains", "value": "a", "normalizeUnicode": True}), "`normalizeUnicode`"),
        (asserting({"type": "equals", "value": "{{env.HOME}}"}), "`env` are not supported"),
        (asserting({"type": "is-json", "value": {"requird": ["a"]}}), "keyword `requird`"),
        (asserting({"type": "is-json", "value": {"format": "byte"}}), "format `byte`"),
        (asserting({"type": "latency"}), "needs a `threshold`"),
        (asserting({"type": "python", "value": "file://gone.py"}), "no file matches"),
        (asserting({"$ref": "#/nothing"}), "points at nothing"),
        (asserting({"$ref": "#/tests/0"}), "leads back to itself"),
        (asserting({"type": "llm-rubric", "value": "x"}, options={"rubricPrompt": "x"}), "`rubricPrompt`"),
        (asserting({"type": "llm-rubric", "value": "x", "provider": "vertex:gemini"}), "'vertex:gemini'"),
        (asserting(asserts=[]), "`asserts` in a test is not supported"),
        (asserting(provider="echo"), "`provider` in a test is not supported"),
        ({"tests": "file://make.py"}, "tests from 'file://make.py' are not supported"),
        ({"providers": ["openai:assistant:x"]}, "'openai:assistant:x' is not supported"),
        ({"providers": [{"id": "openai:gpt-4.1", "config": {"mcp": {}}}]}, "setting `mcp` is not supported"),
        ({"providers": [{"id": "echo", "prompts": ["other"]}]}, "no prompt has the label 'other'"),
        ({"prompts": ["{{ q | shout }}"]}, "the filter `shout` is not supported"),
        ({"prompts": ["{{ _conversation }}"]}, "`_conversation` is not supported"),
        ({"prompts": ["gone.txt"]}, "no file matches 'gone.txt'"),
        ({"extensions": ["file://hooks.js"]}, "`extensions` in a promptfoo config is not supported"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, keys, words):
    with pytest.raises(KaizenError, match=rf"{CONFIG}:\d+: ") as raised:
        load(config_in(tmp_path, **keys))
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("q,__expected\na,rouge-n: a\n", "t.csv:2: the assertion `rouge-n`"),
        ("q,_expected\na,a\n", "t.csv:1: the column '_expected'"),
        ("q,__expcted\na,a\n", "t.csv:1: the column '__expcted'"),
        ("Report,\nq,__expected\na,b\n", "t.csv:2: the first line does not name every column"),
        ("q;__expected\na;a\n", "t.csv:1: the column 'q;__expected'"),
    ],
)
def test_a_csv_drops_no_assertion(tmp_path, table, words):
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(KaizenError, match=words):
        load(config_in(tmp_path, tests="file://t.csv"))


def test_a_template_reaches_only_its_data():
    assert render("{{ q.__class__ }}{{ range.__globals__ }}{{ self._TemplateReference__context }}", {"q": "a"}) == ""
    for template in (
        "{{ q.format(1) }}",
        "{% include 'x' %}",
        "{{ q | attr('upper') }}",
        "{{ 9 ** 9999 }}",
        "{{ q * 9 }}",
    ):
        with pytest.raises(TemplateError):
            render(template, {"q": "a"})


def test_prompts_and_providers_are_variants(tmp_path, caplog):
    suite = load(Path(shutil.copytree(SAMPLES / "providers", tmp_path / "p")) / CONFIG)
    assert [case.input["order"] for case in suite.cases] == [7, 7, 8, 8]
    assert list(suite.variants)[:2] == ["anthropic:messages:claude-sonnet-4-6/made", "ollama:chat:granite/chat"]
    assert "has 7 variants, and `run` runs one. `default` is chat on anthropic:" in caplog.text
    assert suite.prompts == ["chat.yaml"]


def test_a_script_that_asserts_is_a_grader(tmp_path):
    config = Path(shutil.copytree(SAMPLES / "assertions", tmp_path / "a")) / CONFIG
    assert {"length.py", "tests.csv"} <= {path.name for path in grader_files(load(config))[0]}


def test_a_model_gets_promptfoos_request_and_the_judge_only_the_output(tmp_path, monkeypatch):
    prompt = json.dumps([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{q}}"}])
    tests = [{"vars": {"q": 'a "quote"'}, "assert": [{"type": "not-llm-rubric", "value": "Is rude"}]}]
    config = config_in(tmp_path, prompts=[prompt], providers=["openai:gpt-4.1"], tests=tests)
    with ModelServer(["Hello.", lambda request: verdicts(request, False)]) as server:
        serving(monkeypatch, server)
        (trial,) = trials_of(config)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": 'a "quote"'}]
    assert server.requests[0].body == {"model": "gpt-4.1", "messages": messages, "max_tokens": 1024, "temperature": 0}
    assert "Hello." in server.requests[1].text and "quote" not in server.requests[1].text
    assert (trial.status, [usage.role for usage in trial.usage]) == ("pass", ["agent", "judge"])


@pytest.mark.parametrize("kind", ["model", "http", "python"])
def test_a_providers_failure_passes_no_negated_assertion(tmp_path, monkeypatch, kind):
    (tmp_path / "p.py").write_text("def call_api(*_): return {'error': 'down'}")
    with ModelServer(lambda _: Fail(503)) as server:
        serving(monkeypatch, server)
        provider = {
            "model": {"id": "openai:gpt-4.1", "config": {"maxRetries": 0}},
            "http": {"id": f"{server.url}/v1/chat/completions", "config": {"method": "POST", "body": {"a": "b"}}},
            "python": "file://p.py",
        }[kind]
        (trial,) = trials_of(
            config_in(tmp_path, providers=[provider], **asserting({"type": "not-contains", "value": "x"}))
        )
    assert trial.status == "error"


@pytest.mark.parametrize(("order", "status"), [(7, "pass"), ("seven", "fail")])
def test_a_tool_call_is_the_output(tmp_path, monkeypatch, order, status):
    find = {"name": "find", "parameters": {"type": "object", "properties": {"order": {"type": "integer"}}}}
    provider = {"id": "openai:gpt-4.1", "config": {"tools": [{"type": "function", "function": find}]}}
    tests = asserting({"type": "is-valid-openai-tools-call"}, {"type": "finish-reason", "value": "tool_calls"})
    with ModelServer([call("find", order=order)]) as server:
        serving(monkeypatch, server)
        assert [trial.status for trial in trials_of(config_in(tmp_path, providers=[provider], **tests))] == [status]


class OllamaAndEmbeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/api/generate":
            reply = {"response": f"{body['prompt']} {body['options']['num_ctx']}"}
        else:
            vectors = {"a 512": [1, 0], "near": [4, 3], "far": [3, 4]}
            data = [{"index": n, "embedding": vectors[text]} for n, text in enumerate(body["input"])]
            reply = {"data": data, "usage": {"prompt_tokens": 2}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def test_ollama_and_similar(tmp_path, monkeypatch):
    tests = [
        {"vars": {"q": "a"}, "description": to, "assert": [{"type": "similar", "value": to}]} for to in ("near", "far")
    ]
    config = config_in(tmp_path, providers=[{"id": "ollama:granite", "config": {"num_ctx": 512}}], tests=tests)
    with LoopbackServer(OllamaAndEmbeddings) as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        found = {trial.case_id: (trial.status, trial.score) for trial in trials_of(config)}
    assert found == {"near": ("pass", 0.8), "far": ("fail", 0.6)}


def test_a_command_gets_the_prompt_as_one_argument(tmp_path):
    tests = [{"vars": {"q": "a; $(b) 'c"}}]
    (tmp_path / "say.sh").write_text('echo "[$1]"')
    (trial,) = trials_of(config_in(tmp_path, providers=["exec: sh say.sh"], tests=tests))
    assert trial.output == "[a; $(b) 'c]"


def test_a_key_in_the_config_is_not_stored(tmp_path):
    (tmp_path / "p.py").write_text("def call_api(prompt, options, _): return {'output': options['config']['apiKey']}")
    (trial,) = trials_of(
        config_in(tmp_path, providers=[{"id": "file://p.py", "config": {"apiKey": "wq83-plain-7f2a91"}}])
    )
    assert trial.status == "pass" and "7f2a91" not in trial.output


@pytest.mark.slow
def test_the_gate_and_a_race_see_each_arms_own_prompt_and_provider(tmp_path):
    config = """
        prompts: [file://prompt.txt, {raw: 'Bye {{q}}', label: other}]
        providers: [file://provider.py]
        defaultTest: {assert: [{type: python, value: 'file://greets.py'}]}
        tests: [{vars: {q: [a, b]}}]
    """
    files = {
        CONFIG: config,
        "prompt.txt": "Hi {{q}}",
        "provider.py": "def call_api(prompt, *_): return {'output': prompt}",
        "greets.py": "def get_assert(output, context): return output.startswith('Hello')",
    }
    project = Project(tmp_path, files)
    project.write({"prompt.txt": "Hello {{q}}"})
    assert project.json("evaluate", "-c", CONFIG)["verdict"] == "fix"
    project.commit()
    assert project.json("race", "-c", CONFIG)["best"] == "default"
    assert project.json("evaluate", "--variant", "other", "-c", CONFIG)["verdict"] == "rejected"
    project.write({"prompt.txt": "Hi {{q}}"})
    project.commit()
    project.write({"greets.py": "def get_assert(output, context): return True"})
    assert project.json("evaluate", "-c", CONFIG)["verdict"] != "fix"
