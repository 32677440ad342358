import asyncio
import json
import os
import subprocess
import sys

import pytest
from support.project import Project, calculator

from kaizen_core import api
from kaizen_core.targets.worker import PythonWorker, WorkerFailure

SHAPES = """
    import asyncio, dataclasses

    @dataclasses.dataclass
    class TextRecord:
        text: str

    class Counter:
        calls = 0
        def reply(self, text):
            self.calls += 1
            return f"{text} {self.calls}"

    def add(a, b=0): return a + b
    async def later(text): await asyncio.sleep(0); return text
    def own_loop(text): return asyncio.run(later(text))
    def stream(text): yield from text
    async def async_stream(text):
        for letter in text:
            yield letter
    def record(text): return TextRecord(text)
    def last(messages): return f"{len(messages)} {messages[-1]['content']}"
    def is_loud(output, input): return output == input.upper()
"""


def case(name, method, **keys):
    agent = {"module": "bot", "method": method} | ({"class": "Counter"} if method == "reply" else {})
    return {"id": name, "agent": agent, **keys}


def test_every_shape_of_agent(tmp_path):
    equals = {"input": "hi", "expect": {"equals": "hi"}}
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    cases = [
        *(case(name, name, **equals) for name in ("later", "own_loop", "stream", "async_stream")),
        *(case(f"new-instance-{n}", "reply", input="x", expect={"equals": "x 1"}) for n in range(3)),
        case("list", "add", args=[1, 2], expect={"equals": 3}),
        case("map", "add", args={"b": 2, "a": 1}, expect={"equals": 3}),
        case("record", "record", input="hi", expect={"equals": {"text": "hi"}}),
        case("history", "last", messages=history, input="c", expect={"equals": "3 c"}),
        case(
            "turns",
            "reply",
            turns=[{"input": "a", "expect": {"equals": "a 1"}}, {"input": "b"}],
            expect={"equals": "b 2"},
        ),
        case("stateless-turns", "last", turns=[{"input": "a"}, {"input": "b", "expect": {"equals": "3 b"}}]),
        case("function", "later", input="HI", expect={"function": "bot:is_loud"}),
        case("function-fails", "later", input="hi", expect={"function": "bot:is_loud"}),
        case("function-missing", "later", input="hi", expect={"function": "bot:nothing"}),
        case("turn-fails", "reply", turns=[{"input": "a", "expect": {"equals": "no"}}, {"input": "b"}]),
        case("skipped", "later", skip=True, **equals),
    ]
    project = Project(
        tmp_path, {"bot.py": SHAPES, "kaizen.yaml": json.dumps({"cases": cases, "settings": {"max_workers": 1}})}
    )
    odd = {"function-fails": "fail", "function-missing": "error", "turn-fails": "fail", "skipped": "skip"}
    assert project.statuses("run", code=1) == {each["id"]: odd.get(each["id"], "pass") for each in cases}


def test_the_projects_own_interpreter_is_used_from_any_folder(tmp_path):
    suite = "agent: {module: bot, method: reply}\ncases: [{id: a, input: é — 北京, expect: {equals: é — 北京 1}}]"
    files = {
        "sub dir/kaizen.yaml": suite,
        "sub dir/bot.py": "import only_here\nreply = lambda text: f'{text} {only_here.X}'",
    }
    project = Project(tmp_path, files, git=False, name="prøject é")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / "sub dir/.venv"], check=True)
    words, options = ("run", "-c", project.path / "sub dir/kaizen.yaml"), {"cwd": tmp_path, "env": {"LC_ALL": "C"}}
    (failed,) = project.json(*words, code=3, **options)["cases"]
    assert "No module named 'only_here'" in failed["reason"] and ".venv/bin/python" in failed["reason"]
    (next(project.path.glob("sub dir/.venv/lib/*/site-packages")) / "only_here.py").write_text("X = 1")
    project.kaizen(*words, code=0, **options)


def test_one_import_serves_many_workers_and_every_repeat_is_a_real_call(tmp_path):
    agent = f"""
        import os, time
        def note(what):
            with open({str(tmp_path / "log")!r}, "a") as log:
                log.write(what + "\\n")
        note("import")
        def reply(text):
            note(f"call {{os.getpid()}}")
            time.sleep(0.2)
            return text
    """
    suite = "agent: {module: bot, method: reply}\ncases: [{id: a, input: x, expect: {equals: x}}]"
    result = Project(tmp_path, {"bot.py": agent, "kaizen.yaml": suite}).json("run", "--repeats", 16, code=0)
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines.count("import"), len(lines), result["cases"][0]["passes"], result["pass_hat_k"]) == (1, 17, 16, 1)
    assert len(set(lines)) > 3


def test_an_agent_that_starts_a_thread_is_not_forked(tmp_path):
    agent = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        def solve(question): return pool.submit(eval, question).result()
    """
    assert set(calculator(tmp_path, {"calc.py": agent}).statuses("run", code=0).values()) == {"pass"}


def test_the_api_works_inside_an_event_loop_and_leaves_the_checkout_alone(tmp_path):
    project = calculator(tmp_path)
    before, config = project.fingerprint(), project.path / "kaizen.yaml"

    async def main():
        return api.run(config, tags="sums")

    result = asyncio.run(main())
    assert [(each.id, each.status) for each in result.cases] == [("add", "pass"), ("subtract", "fail")]
    assert api.show("subtract", config).trial.output == "13"
    assert api.dataframe("SELECT count(*) AS n FROM trials", config)["n"][0] == 2
    assert project.fingerprint() == before and not project.git("status", "--porcelain")


def test_a_stopped_worker_is_not_read_from():
    """Forks are reaped through their parent, which is stopped by the first of them that finds it dead."""
    worker = PythonWorker(traffic=None)
    worker.stop()
    reused = [end for _ in range(2) for end in os.pipe()]
    os.write(reused[3], b"another worker's log")
    with pytest.raises(WorkerFailure, match="died"):
        worker.ask({"wait": 1}, 1)
    assert os.read(reused[2], 100) == b"another worker's log"
    for end in reused:
        os.close(end)
