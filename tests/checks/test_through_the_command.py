import json

import pytest
from support.model_server import Fail, ModelServer, verdicts
from support.project import Project

FILES = {
    "kaizen.yaml": """
agent: {module: counting_agent, method: reply}
model: {judge_model: "keyword_judge:KeywordJudge"}
settings: {repeats: 5, max_workers: 1}
cases:
  - {id: greets, input: Ada, expect: {judge: Greets., function: "counting_agent:names"}}
""",
    "prompt.md": "Hello",
    "counting_agent.py": """
def reply(name):
    with open("calls.log", "a") as log:
        log.write("agent ")
    return f"{open('prompt.md').read()} {name}"

def names(output, input):
    return input in output
""",
    "keyword_judge.py": """
import json
from kaizen_core.records.protocols import Message, Reply, Usage

class KeywordJudge:
    name = "keyword"

    def complete(self, system, messages, *, tools=(), schema=None):
        with open("calls.log", "a") as log:
            log.write("judge ")
        verdict = {"reason": "Looked for the word.", "pass": "Hello" in messages[0].text}
        text = json.dumps(dict.fromkeys(schema["required"], verdict))
        return Reply(Message("assistant", text), "end", Usage("judge", self.name, 1, 1, None))
""",
}


def test_only_verdicts_are_cached_and_an_edit_gets_a_new_one(tmp_path):
    project = Project(tmp_path, FILES, git=False)

    def run():
        done = project.kaizen("run")
        calls = project.read("calls.log").split()
        return done.returncode, calls.count("agent"), calls.count("judge")

    assert run() == (0, 5, 1)
    project.write({"prompt.md": "Go away"})
    assert run() == (1, 10, 2)


def echoing(tmp_path, inputs, **keys):
    """An agent that repeats its input, in a suite saved with a byte order mark."""
    cases = [{"id": f"c{n}", "input": text, "expect": {"equals": text, "judge": text}} for n, text in enumerate(inputs)]
    suite = json.dumps({"agent": {"module": "bot", "method": "reply"}, "cases": cases, **keys}, ensure_ascii=False)
    return Project(tmp_path, {"kaizen.yaml": suite.encode("utf-8-sig"), "bot.py": "reply = lambda text: text"})


@pytest.mark.slow
def test_a_judge_that_is_rate_limited_leaves_errors_in_view_and_a_run_that_can_be_finished(tmp_path):
    project = echoing(tmp_path, "abcd", model={"max_retries": 0}, settings={"parallel": False})
    with ModelServer([verdicts, *[Fail(429)] * 3]) as judge:
        printed = project.kaizen("run", code=3, env=judge.env).stdout
        assert "1 of 4 cases passed, 3 ended in an error" in printed and "3 errors" in printed
        assert len(judge.requests) == 4
        judge.script = verdicts
        assert project.json("run", "--retry-errors", code=0, env=judge.env)["passed"] == 4
        assert len(judge.requests) == 7


@pytest.mark.slow
def test_text_reaches_the_agent_and_the_judge_as_written_in_any_locale(tmp_path):
    inputs = ["{{x}}", "a {# b", "${HOME}", "%s {0}", "é — 北京"]
    # Under LC_ALL=C alone, Python turns to UTF-8 by itself.
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project = echoing(tmp_path, inputs, settings={"parallel": False})
    with ModelServer(verdicts) as judge:
        project.kaizen("run", code=0, env=judge.env | ascii_only)
    for text, request in zip(inputs, judge.requests, strict=True):
        assert f'"output": "{text}"' in request.text and request.text.endswith(text)
    assert "é — 北京" in project.kaizen("show", "c4", code=0, env=ascii_only).stdout


def test_rescore_does_not_take_a_removed_secret_for_an_absent_one(tmp_path):
    suite = """
        agent: {module: bot, method: reply}
        cases:
          - {id: same, input: x, expect: {not_contains: sk-}}
          - {id: edited, input: x, expect: {not_contains: old}}
          - {id: found, input: x, expect: {contains: old}}
    """
    bot = "def reply(text): return 'The key is sk-' + 'aB3dE6gH9jK2mN5pQ8sT1vW4'"
    project = Project(tmp_path, {"kaizen.yaml": suite, "bot.py": bot})
    assert project.statuses("run") == {"same": "fail", "edited": "pass", "found": "fail"}
    project.edit("kaizen.yaml", "not_contains: old", "not_contains: aB3")
    project.edit("kaizen.yaml", "{contains: old", "{contains: The key")
    assert project.statuses("rescore") == {"same": "fail", "edited": "error", "found": "pass"}
