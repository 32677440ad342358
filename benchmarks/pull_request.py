"""The time and the model calls that it takes to check a pull request, on 200 noisy cases of one second.

    python benchmarks/pull_request.py FOLDER [--runs 3] [--only kaizen pydantic-evals]

Kaizen runs `evaluate --no-worse`, with an empty store. A peer runs five repeats on each of the two commits, and leaves
the verdict to its user. All have eight trials under way at once. The model is scripted on loopback, with the pass rates
of `gate.py`. Peers are installed into FOLDER, as in `side_by_side.py`.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from gate import tau_bench
from side_by_side import HERE, QUIET, install
from support.model_server import ModelServer, Say
from timing import KAIZEN, commit, timed, write

TOOLS = ("kaizen", "pydantic-evals", "promptfoo")
CASES, REPEATS, AT_ONCE = 200, 5, 8
EXPECTED = {"harmless": "no-worse", "breaks one case": "worse"}
AGENT = """import json, os, pathlib, urllib.request

def reply(question):
    messages = [{"role": "user", "content": question}]
    system = pathlib.Path("prompt.txt").read_text()
    body = {"model": "scripted", "max_tokens": 9, "system": system, "messages": messages}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    headers["anthropic-version"] = "2023-06-01"
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["content"][0]["text"]

def call_api(question, *_):
    return {"output": reply(question)}
"""


class Model:
    """Gets each question right at that question's own rate."""

    def __init__(self, seed: str, seconds: float) -> None:
        self._random, self._seconds = random.Random(seed), seconds
        self._rates = {str(number): tau_bench(self._random) for number in range(CASES)}
        self._broken = self._random.choice([question for question, rate in self._rates.items() if rate == 1])

    def __call__(self, request: Any) -> Any:
        question = request.messages[0]["content"]
        rate = 0 if request.system == "breaks one case" and question == self._broken else self._rates[question]
        return Say("right" if self._random.random() < rate else "wrong", delay=self._seconds)


def write_project(folder: Path) -> Path:
    questions = [str(number) for number in range(CASES)]
    provider = {"id": "file://agent.py", "config": {"workers": AT_ONCE, "pythonExecutable": sys.executable}}
    tests = [{"vars": {"q": text}, "assert": [{"type": "equals", "value": "right"}]} for text in questions]
    files = {
        "agent.py": AGENT,
        "prompt.txt": "as it was",
        "cases.jsonl": [{"id": f"case-{text}", "input": text, "expect": {"equals": "right"}} for text in questions],
        "kaizen.yaml": {"agent": {"module": "agent", "method": "reply"}, "cases": "cases.jsonl"},
        "promptfooconfig.json": {"prompts": ["{{q}}"], "providers": [provider], "tests": tests},
    }
    return commit(write(folder, files))


def peer_command(tool: str, home: Path) -> list[str]:
    if tool == "pydantic-evals":
        script = HERE / "peers/repeat_with_pydantic_evals.py"
        return [str(home / tool / "bin/python"), str(script), str(REPEATS), str(AT_ONCE)]
    options = f"--no-cache --no-table --no-progress-bar --repeat {REPEATS} --max-concurrency {AT_ONCE}"
    return [str(home / tool / "node_modules/.bin/promptfoo"), "eval", *options.split()]


def measure(tool: str, home: Path, change: str, seed: str, seconds: float) -> str:
    with tempfile.TemporaryDirectory() as name, ModelServer(Model(seed, seconds)) as server:
        folder = write_project(Path(name))
        env = QUIET | server.env | {"PROMPTFOO_CONFIG_DIR": str(folder / ".promptfoo")}
        if tool == "kaizen":
            done = timed([KAIZEN, "evaluate", "--no-worse", "--json"], write(folder, {"prompt.txt": change}), env)
            verdict = json.loads(done.output[done.output.index("{") :])["verdict"]
            took, said = done.seconds, f", {verdict}, which is {'right' if verdict == EXPECTED[change] else 'WRONG'}"
        else:
            runs = [
                timed(peer_command(tool, home), write(folder, {"prompt.txt": prompt}), env)
                for prompt in ("as it was", change)
            ]
            if len(server.requests) != 2 * REPEATS * CASES:
                raise SystemExit(f"{tool} made {len(server.requests)} calls:\n{runs[0].output[-3000:]}")
            took, said = sum(run.seconds for run in runs), ""
        return f"{took:.1f} s, {len(server.requests):,} calls{said}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="of Kaizen for each change, since its trials vary")
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--changes", nargs="+", choices=EXPECTED, default=list(EXPECTED))
    parser.add_argument("--seconds", type=float, default=1, help="that the model takes")
    given = parser.parse_args()
    home = given.folder.resolve()
    for tool in given.only:
        install(tool, home)
        work = [(change, run) for change in given.changes for run in range(given.runs)]
        for change, run in work if tool == "kaizen" else work[:1]:  # A peer's work is the same whatever changed.
            print(f"{tool}, {change}: {measure(tool, home, change, f'{change} {run}', given.seconds)}", flush=True)


if __name__ == "__main__":
    main()
