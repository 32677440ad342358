import subprocess
import sys
from pathlib import Path

FILES = {
    "kaizen.yaml": """
agent: {module: counting_agent, method: reply}
model: {judge_model: "keyword_judge:Judge"}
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

class Judge:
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
    def run():
        done = subprocess.run([Path(sys.executable).with_name("kaizen"), "run"], cwd=tmp_path, capture_output=True)
        calls = (tmp_path / "calls.log").read_text().split()
        return done.returncode, calls.count("agent"), calls.count("judge")

    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    assert run() == (0, 5, 1)
    (tmp_path / "prompt.md").write_text("Go away")
    assert run() == (1, 10, 2)
