"""Times whole processes of Kaizen and its peers on the same workloads, and checks that each passed every case.

    python benchmarks/side_by_side.py FOLDER [--runs 3] [--only kaizen pydantic-evals]

Each peer is installed into FOLDER, in an environment of its own. promptfoo needs a recent Node on the PATH.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml
from timing import KAIZEN, Timed, commit, median, timed, write

HERE = Path(__file__).parent.resolve()
sys.path += [str(HERE / "peers"), str(HERE.parent / "tests")]

from support.model_server import ModelServer, Say  # noqa: E402
from workload import AT_ONCE, CRITERIA, MODEL, answer  # noqa: E402

TOOLS = ("kaizen", "pydantic-evals", "deepeval", "promptfoo", "inspect-ai")
WORKLOADS = {
    "One case": (1, "cases.yaml", False),
    "1,000 from YAML": (1000, "cases.yaml", False),
    "10,000 from JSONL": (10_000, "cases.jsonl", False),
    "500 judged": (500, "cases.jsonl", True),
}
QUIET = dict.fromkeys(
    (
        *("DO_NOT_TRACK", "DEEPEVAL_TELEMETRY_OPT_OUT", "PYDANTIC_AI_NO_BANNER", "PROMPTFOO_DISABLE_TELEMETRY"),
        *("PROMPTFOO_DISABLE_UPDATE", "PROMPTFOO_DISABLE_SHARING", "PROMPTFOO_DISABLE_REMOTE_GENERATION"),
    ),
    "1",
)


def judge(request: Any) -> Any:
    """After 200 ms, a pass in whichever form the asker reads."""
    verdict = {"reason": "Scripted.", "pass": True, "score": 1}
    keys = (request.schema or {}).get("required", [])
    if request.tools:
        return Say(calls=[(request.tools[0], verdict)], delay=0.2)
    if keys and "pass" not in keys:
        return Say(json.dumps({key: {"reason": "Scripted.", "pass": True} for key in keys}), delay=0.2)
    out_of_ten = {"score": 10} if "Evaluation Steps" in request.text else {}
    return Say("GRADE: C" if "GRADE" in request.text else json.dumps(verdict | out_of_ten), delay=0.2)


def install(tool: str, home: Path) -> None:
    if tool == "promptfoo" and not (home / tool / "node_modules/.bin/promptfoo").exists():
        subprocess.run(["npm", "install", "--silent", tool], cwd=write(home / tool, {"package.json": {}}), check=True)
    elif tool != "kaizen" and not (home / tool).exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, home / tool], check=True)
        packages = [tool, "anthropic", "pyyaml"]
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", home / tool, *packages], check=True)


def lay_out(tool: str, home: Path, folder: Path, size: int, name: str, judged: bool) -> list[str]:
    """Write the workload as this tool wants it, and give its command."""
    questions = [f"question {number}" for number in range(size)]
    cases: list[dict[str, Any]] = [
        {
            "id": f"case-{number}",
            "input": text,
            "expect": {"judge": [*CRITERIA]} if judged else {"equals": answer(text)},
        }
        for number, text in enumerate(questions)
    ]
    method = "slow_answer" if judged else "answer"
    shutil.copy(HERE / "peers/workload.py", folder)
    if tool == "promptfoo":
        rubrics = [{"type": "llm-rubric", "value": text} for text in CRITERIA]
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
            "config": {"workers": 16 if judged else 1, "pythonExecutable": sys.executable},
        }
        config = {"prompts": ["{{q}}"], "providers": [provider], "tests": f"file://{name}"}
        config["defaultTest"] = {"options": {"provider": f"anthropic:messages:{MODEL}"}}
        script = f"from workload import *\ndef call_api(prompt, *_): return {{'output': {method}(prompt)}}\n"
        write(folder, {"promptfooconfig.json": config, "provider.py": script})
        options = ["--no-cache", "--no-table", "--no-progress-bar", "--max-concurrency", str(AT_ONCE)]
        return [str(home / tool / "node_modules/.bin/promptfoo"), "eval", *options]
    return [str(home / tool / "bin/python"), str(HERE / f"peers/with_{tool.replace('-', '_')}.py"), name]


def measure(tool: str, home: Path, workload: tuple[int, str, bool], runs: int) -> str:
    size, _, judged = workload
    with tempfile.TemporaryDirectory() as name, ModelServer(judge) as server:
        folder = Path(name)
        argv = lay_out(tool, home, folder, *workload)
        env = QUIET | server.env | {"PROMPTFOO_CONFIG_DIR": str(folder / ".promptfoo")}

        def once(memory: bool = False) -> Timed:
            shutil.rmtree(folder / ".kaizen", ignore_errors=True)  # With it goes the judge's cache.
            server.requests.clear()
            done = timed(argv, folder, env, memory=memory)
            passed = re.search(rf"(?m)(^|\D){size}( of \d+ cases? passed| passed|$)", done.output.replace(",", ""))
            if done.code or not passed:
                raise SystemExit(f"{tool} did not pass every case:\n{done.output[-3000:]}")
            return done

        megabytes = once(memory=True).megabytes  # This run also warms the disk cache.
        requests = f", {len(server.requests)} requests" if judged else ""
        return f"{median(once, runs):.2f} s, {megabytes:.0f} MB{requests}"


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
    print(f"| Workload | {' | '.join(given.only)} |\n|---|{'---|' * len(given.only)}")
    for title in given.workloads:
        cells = (measure(tool, home, WORKLOADS[title], given.runs) for tool in given.only)
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
