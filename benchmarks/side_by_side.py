"""Times whole processes of Kaizen and its peers on the same workloads, and checks that each passed every case.

    python benchmarks/side_by_side.py FOLDER [--runs 3] [--only kaizen deepeval] [--workloads one judged]

Each peer is installed into FOLDER, in an environment of its own. promptfoo needs Node 22.22 or later on the PATH.
"""

import argparse
import compileall
import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from timing import KAIZEN, Timed, commit, median, timed, write

HERE = Path(__file__).parent.resolve()
sys.path += [str(HERE / "peers"), str(HERE.parent / "tests")]

from support.model_server import ModelServer, Say  # noqa: E402
from workload import AT_ONCE, CRITERION, MODEL, answer  # noqa: E402


class Workload(NamedTuple):
    title: str
    size: int
    file: str
    judged: bool = False


PEERS = {"pydantic-evals": "2.85.0", "deepeval": "4.3.1", "promptfoo": "0.126.0", "inspect-ai": "0.3.299"}
BESIDE_PYTHON_PEERS = ("anthropic==2.25.0", "pyyaml==6.0.5")
TOOLS = ("kaizen", *PEERS)
WORKLOADS = {
    "one": Workload("One case", 1, "cases.yaml"),
    "1000": Workload("1,000 from YAML", 1000, "cases.yaml"),
    "10000": Workload("10,000 from JSONL", 10_000, "cases.jsonl"),
    "judged": Workload("500 judged", 500, "cases.jsonl", judged=True),
}
JUDGE_SECONDS = 0.2
QUIET = dict.fromkeys(
    (
        *("DO_NOT_TRACK", "DEEPEVAL_TELEMETRY_OPT_OUT", "PYDANTIC_AI_NO_BANNER", "PROMPTFOO_DISABLE_TELEMETRY"),
        *("PROMPTFOO_DISABLE_UPDATE", "PROMPTFOO_DISABLE_SHARING", "PROMPTFOO_DISABLE_REMOTE_GENERATION"),
    ),
    "1",
)


class Judge:
    """Passes everything, after a delay, and counts the requests that wait at once."""

    def __init__(self) -> None:
        self.most_at_once = self._waiting = 0
        self._lock = threading.Lock()

    def __call__(self, request: Any) -> Any:
        with self._lock:
            self._waiting += 1
            self.most_at_once = max(self.most_at_once, self._waiting)
        time.sleep(JUDGE_SECONDS)
        with self._lock:
            self._waiting -= 1
        return a_pass(request)


def a_pass(request: Any) -> Any:
    """In whichever form the asker reads."""
    verdict = {"reason": "Scripted.", "pass": True, "score": 1}
    keys = (request.schema or {}).get("required", [])
    if request.tools:
        return Say(calls=[(request.tools[0], verdict)])
    if keys and "pass" not in keys:
        return Say(json.dumps({key: {"reason": "Scripted.", "pass": True} for key in keys}))
    out_of_ten = {"score": 10} if "Evaluation Steps" in request.text else {}
    return Say("GRADE: C" if "GRADE" in request.text else json.dumps(verdict | out_of_ten))


def install(tool: str, home: Path) -> None:
    """Does little if the pinned version is there."""
    if tool == "kaizen":  # As an installer would, and as the peers are.
        compileall.compile_dir(HERE.parent / "kaizen_core", quiet=1)
    elif tool == "promptfoo":
        folder = write(home / tool, {"package.json": {"dependencies": {tool: PEERS[tool]}}})
        subprocess.run(["npm", "install", "--silent"], cwd=folder, check=True)
    else:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, home / tool], check=True)
        packages = [f"{tool}=={PEERS[tool]}", *BESIDE_PYTHON_PEERS]
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", home / tool, *packages], check=True)


def lay_out(tool: str, home: Path, folder: Path, workload: Workload) -> list[str]:
    """Write the workload as this tool wants it, and give its command."""
    _, size, name, judged = workload
    questions = [f"question {number}" for number in range(size)]
    cases: list[dict[str, Any]] = [
        {
            "id": f"case-{number}",
            "input": text,
            "expect": {"judge": [CRITERION]} if judged else {"equals": answer(text)},
        }
        for number, text in enumerate(questions)
    ]
    method = "slow_answer" if judged else "answer"
    shutil.copy(HERE / "peers/workload.py", folder)
    if tool == "promptfoo":
        rubrics = [{"type": "llm-rubric", "value": CRITERION}]
        cases = [
            {"vars": {"q": text}, "assert": rubrics if judged else [{"type": "equals", "value": answer(text)}]}
            for text in questions
        ]
    write(folder, {name: cases if name.endswith(".jsonl") else yaml.safe_dump(cases)})
    if tool == "kaizen":
        suite = {"agent": {"module": "workload", "method": method}, "cases": name}
        commit(write(folder, {"kaizen.yaml": suite | ({"settings": {"max_workers": AT_ONCE}} if judged else {})}))
        return [KAIZEN, "run"]
    if tool == "promptfoo":
        provider = {
            "id": "file://provider.py",
            "config": {"workers": AT_ONCE if judged else 1, "pythonExecutable": sys.executable},
        }
        config = {"prompts": ["{{q}}"], "providers": [provider], "tests": f"file://{name}"}
        config["defaultTest"] = {"options": {"provider": f"anthropic:messages:{MODEL}"}}
        script = f"from workload import *\ndef call_api(prompt, *_): return {{'output': {method}(prompt)}}\n"
        write(folder, {"promptfooconfig.json": config, "provider.py": script})
        options = ["--no-cache", "--no-table", "--no-progress-bar", "--max-concurrency", str(AT_ONCE)]
        return [str(home / tool / "node_modules/.bin/promptfoo"), "eval", *options]
    return [str(home / tool / "bin/python"), str(HERE / f"peers/with_{tool.replace('-', '_')}.py"), name]


def measure(tool: str, home: Path, workload: Workload, runs: int) -> str:
    size, judge = workload.size, Judge()
    with tempfile.TemporaryDirectory() as name, ModelServer(judge) as server:
        folder = Path(name)
        argv = lay_out(tool, home, folder, workload)
        env = QUIET | server.env | {"PROMPTFOO_CONFIG_DIR": str(folder / ".promptfoo")}

        def once(memory: bool = False) -> Timed:
            shutil.rmtree(folder / ".kaizen", ignore_errors=True)  # With it goes the judge's cache.
            server.requests.clear()
            done = timed(argv, folder, env, memory=memory)
            passed = re.search(rf"(?m)(^|\D){size}( of \d+ cases? passed| passed|$)", done.output.replace(",", ""))
            if done.code or not passed:
                raise SystemExit(f"{tool} did not pass every case:\n{done.output[-3000:]}")
            if len(server.requests) != (size if workload.judged else 0) or judge.most_at_once > AT_ONCE:
                raise SystemExit(f"{tool} sent {len(server.requests)} requests, up to {judge.most_at_once} at once.")
            return done

        megabytes = once(memory=True).megabytes  # This run also warms the disk cache.
        seconds = median(once, runs)
        requests = f", {len(server.requests)} requests, {judge.most_at_once} at once" if workload.judged else ""
        return f"{seconds:.2f} s, {megabytes:.0f} MB{requests}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    given = parser.parse_args()
    home = given.folder.resolve()
    for tool in given.only:
        install(tool, home)
    names = (f"{tool} {PEERS.get(tool, '')}".strip() for tool in given.only)
    print(f"| Workload | {' | '.join(names)} |\n|---|{'---|' * len(given.only)}")
    for workload in (WORKLOADS[name] for name in given.workloads):
        cells = (measure(tool, home, workload, given.runs) for tool in given.only)
        print(f"| {workload.title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
