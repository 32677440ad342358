import json
import re
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import yaml
from support.loopback import LoopbackServer
from support.model_server import Fail, ModelServer, call, verdicts
from support.project import Project

from kaizen_core import api
from kaizen_core.experiment.graders import changed_graders
from kaizen_core.experiment.versions import suite_at
from kaizen_core.policy.graders import grader_files
from kaizen_core.policy.policy import Policy
from kaizen_core.promptfoo.templates import TemplateError, render
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.variant import Blob
from kaizen_core.repo.repository import Difference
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
        ({"providers": ["anthropic:claude-agent-sdk"]}, "'anthropic:claude-agent-sdk' is not supported"),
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


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("openai:gpt-4.1", {"temperature": 0.7, "max_tokens": 50}),
        ({"id": "openai:gpt-4.1", "config": {"temperature": 0}}, {"temperature": 0, "max_tokens": 50}),
        ("openai:o3", {"max_completion_tokens": 60}),
        ("openai:responses:gpt-4.1", {"temperature": 0.7, "max_output_tokens": 50}),
        ("openai:responses:o3", {"max_output_tokens": 60}),
        ("anthropic:claude-haiku-4-5", {"temperature": 0.2, "max_tokens": 70}),
    ],
)
def test_variables_give_a_provider_the_settings_that_its_config_lacks(tmp_path, monkeypatch, provider, sent):
    (tmp_path / ".env").write_text(
        "OPENAI_TEMPERATURE=0.7\nOPENAI_MAX_TOKENS=50\nOPENAI_MAX_COMPLETION_TOKENS=60\n"
        "ANTHROPIC_TEMPERATURE=0.2\nANTHROPIC_MAX_TOKENS=70\n"
    )
    with ModelServer(["Hello."]) as server:
        serving(monkeypatch, server)
        trials_of(config_in(tmp_path, providers=[provider]))
    assert {key: value for key, value in server.requests[0].body.items() if re.match("temp|max_", key)} == sent


@pytest.mark.parametrize(("name", "value"), [("PROMPTFOO_CSV_DELIMITER", ";"), ("OPENAI_TOP_P", "high")])
def test_a_variable_that_cannot_be_followed_is_named(tmp_path, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(KaizenError, match=name):
        api.run(config_in(tmp_path, providers=["openai:gpt-4.1"]))


@pytest.mark.parametrize("kind", ["factuality", "model-graded-factuality", "model-graded-closedqa"])
@pytest.mark.parametrize(
    ("start", "verdict", "status"),
    [("", True, "pass"), ("", False, "fail"), ("not-", True, "fail"), ("not-", False, "pass"), ("not-", None, "error")],
)
def test_factuality_and_closedqa_show_the_judge_the_prompt_too(tmp_path, monkeypatch, kind, start, verdict, status):
    tests = [{"vars": {"q": "Peru", "city": "Lima"}, "assert": [{"type": start + kind, "value": "It is {{city}}"}]}]
    keys = {"prompts": ["Capital of {{q}}?"], "providers": ["openai:gpt-4.1"], "model": {"max_retries": 0}}
    with ModelServer(["Cusco.", lambda asked: Fail(503) if verdict is None else verdicts(asked, verdict)]) as server:
        serving(monkeypatch, server)
        (trial,) = trials_of(config_in(tmp_path, tests=tests, **keys))
    asked = server.requests[1].text
    assert all(part in asked for part in ("Capital of Peru?", "Cusco.", "It is Lima"))
    assert ("does not disagree on any fact" in asked, trial.status) == ("factuality" in kind, status)


def test_a_tests_id_and_an_assertions_description_change_nothing(tmp_path):
    [plain] = load(config_in(tmp_path, **asserting({"type": "equals", "value": "a"}))).cases
    [noted] = load(config_in(tmp_path, **asserting({"type": "equals", "value": "a", "description": "A"}, id="x"))).cases
    assert noted == plain


def test_a_prefix_is_no_variable(tmp_path):
    check = {"type": "python", "value": "output == 'Say a' and context['vars'] == {'q': 'a'}"}
    [trial] = trials_of(config_in(tmp_path, **asserting(check, options={"prefix": "Say "})))
    assert trial.status == "pass"


def endpoint(server, query=""):
    body = {"model": "shop", "messages": [{"role": "user", "content": "{{prompt}}"}]}
    headers = {"Authorization": f"Bearer {server.openai_env['OPENAI_API_KEY']}"}
    return {
        "id": f"{server.url}/v1/chat/completions{query}",
        "config": {"method": "POST", "body": body, "headers": headers},
    }


def test_a_token_in_an_address_is_not_stored(tmp_path):
    with ModelServer(["You sent wq83plain7f2a91."]) as server:
        config = config_in(tmp_path, providers=[endpoint(server, "?code=Zx81qqw7&key=wq83plain7f2a91")])
        [trial] = trials_of(config)
    assert "You sent" in str(trial.output)
    assert not re.search("Zx81qqw7|7f2a91", str(api.sql("FROM records", config)))


@pytest.mark.slow
def test_a_running_servers_code_is_not_judged_but_its_prompt_is(tmp_path):
    with ModelServer(lambda asked: "Hello" if "Greet" in asked.text else "What?") as server:
        project = Project(tmp_path, {"evals/prompt.txt": "Say {{q}}", "server.py": "old"})
        tests = asserting({"type": "contains", "value": "Hello"})
        config = config_in(project.path / "evals", prompts=["file://prompt.txt"], providers=[endpoint(server)], **tests)
        good = project.commit()
        project.write({"evals/prompt.txt": "Greet {{q}}"})
        assert api.evaluate(config).result.verdict == "fix"
        project.commit()
        project.write({"server.py": "broken"})
        with pytest.raises(KaizenError, match=r"whatever is in server\.py,"):
            api.evaluate(config, no_worse=True)
        project.commit()
        refused = project.kaizen("bisect", load(config).cases[0].id, "--good", good, "-c", config, code=2)
        assert "whatever is in server.py," in refused.stderr


@pytest.mark.parametrize("folder", ["", "evals/"])
@pytest.mark.parametrize(
    ("provider", "edited", "check"),
    [
        ("file://tests/shop.py", "tests/prompt.txt", "file://tests/check.py"),
        ("file://tests/shop.py", "tests/shop.py", "file://tests/check.py"),
        ("exec: sh tests/shop.sh", "tests/shop.sh", "file://tests/check.py"),
        ("file://tests/shop.py", "tests/read_by_the_provider.txt", "True"),
    ],
)
def test_a_prompt_or_provider_among_the_tests_is_not_given_to_the_base(tmp_path, folder, provider, edited, check):
    (root := tmp_path / folder / "tests").mkdir(parents=True)
    for name in ("prompt.txt", "shop.py", "shop.sh", "check.py"):
        (root / name).write_text("a")
    tests = asserting({"type": "python", "value": check})
    suite = load(config_in(root.parent, prompts=["file://tests/prompt.txt"], providers=[provider], **tests))
    blob = Blob("100644", "0" * 40)
    changes = [Difference(folder + name, blob, blob) for name in (edited, "tests/check.py")]
    given = changed_graders(Policy(suite, tmp_path), changes)
    assert list(given) == ([] if check == "True" else [f"{folder}tests/check.py"])


def test_a_config_shares_its_history(tmp_path):
    (tmp_path / "shop").mkdir()
    api.run(config_in(tmp_path / "shop", name="support", store={"remote": "../history"}))
    assert any((tmp_path / "history/support" / CONFIG).iterdir())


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


@pytest.mark.parametrize("tests", ["file://tests/*.yaml", ["file://tests/a.yaml", "file://tests/b.yaml"]])
def test_a_commit_has_its_own_files_of_tests(tmp_path, tests):
    config = {CONFIG: config_in(tmp_path, tests=tests).read_text()}
    project = Project(tmp_path, config | {f"tests/{name}.yaml": f"- description: {name}" for name in "ab"})
    (project.path / "tests/b.yaml").unlink()
    project.write({"tests/c.yaml": "- description: c"})
    session = api.open_session(config_in(project.path, tests="file://tests/*.yaml"))
    assert [case.id for case in suite_at(session, project.git("rev-parse", "HEAD")).cases] == ["a", "b"]


def test_a_commit_has_its_own_expected_text(tmp_path):
    config = config_in(tmp_path, **asserting({"type": "equals", "value": "file://expected.txt"}))
    project = Project(tmp_path, {CONFIG: config.read_text(), "expected.txt": "strict"})
    project.write({"expected.txt": "lenient"})
    session = api.open_session(project.path / CONFIG)
    [then], [now] = suite_at(session, project.git("rev-parse", "HEAD")).cases, session.suite.cases
    assert then.hash != now.hash


@needs_node
def test_snippets_share_a_node_process_and_survive_one_that_ends_it(tmp_path):
    snippets = ["({pass: false, score: 0, reason: `pid ${process.pid}`})"] * 2
    snippets += ["process.exit(3)", "output === 'a\u2028b'"]
    tests = [{"vars": {"q": "a\u2028b"}, "assert": [{"type": "javascript", "value": code}]} for code in snippets]
    config = config_in(tmp_path, tests=tests, evaluateOptions={"maxConcurrency": 1})
    first, second, ended, last = trials_of(config)
    assert "pid " in first.reason and first.reason == second.reason
    assert (ended.status, last.status) == ("error", "pass") and "exit code 3" in ended.reason
