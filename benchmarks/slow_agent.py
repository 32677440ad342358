"""How near `evaluate` comes to the ideal time when the agent is slow: trials x the agent's time / `max_workers`.

    python benchmarks/slow_agent.py [--cases 40 400] [--only hook]

The patch repairs one failing case, and a baseline is stored first. The agent sleeps in place of waiting for a model.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from timing import KAIZEN, commit, timed, write

WORKERS = 8
AGENT = """import time
{prelude}
BUG = True

def reply(number):
    time.sleep({seconds})
    {each_call}
    return "bad" if BUG and number == 0 else "ok"
"""
LOGGING = "import logging; logging.basicConfig(filename='agent.log', level=logging.INFO)"
HANGING = "BUG = True\n\ndef count_down(number):\n    while number:\n        number -= not BUG\n    return number\n"
TESTS = """import pytest
from agent import count_down

@pytest.mark.parametrize("number", range(10))
def test_count_down(number):
    assert count_down(number) == 0
"""


def repair_and_evaluate(folder: Path, gained: int) -> tuple[float, int]:
    """The seconds that `evaluate` takes, and its trials."""
    agent = folder / "agent.py"
    agent.write_text(agent.read_text().replace("BUG = True", "BUG = False"))
    done = timed([KAIZEN, "evaluate", "--json"], folder)
    result = json.loads(done.output[done.output.index("{") :])
    if (result["verdict"], len(result["gained"])) != ("fix", gained):
        raise SystemExit(f"The verdict is wrong: {done.output}")
    return done.seconds, result["trials"]


def slow_agent(folder: Path, kind: str, cases: int, seconds: float) -> str:
    setups = folder / "setups"
    suite: dict[str, Any] = {
        "agent": {"module": "agent", "method": "reply"},
        "settings": {"max_workers": WORKERS},
        "cases": [{"id": f"case-{n}", "args": [n], "expect": {"equals": "ok"}} for n in range(cases)],
    }
    if kind == "hook":
        suite["hooks"] = {"setup": f"sleep 5; echo >> {setups}", "teardown": "true", "shared": True}
        suite["gate"] = {"shared": [str(setups)]}
    prelude, each_call = (LOGGING, "logging.info(number)") if kind == "log" else ("", "")
    agent = AGENT.format(prelude=prelude, seconds=seconds, each_call=each_call)
    project = commit(write(folder / "project", {"kaizen.yaml": suite, "agent.py": agent, ".gitignore": "*.log\n"}))
    setups.touch()
    timed([KAIZEN, "baseline"], project)
    setups.write_text("")
    took, trials = repair_and_evaluate(project, gained=1)
    ran_setup = f"; setup ran {len(setups.read_text())} times" if kind == "hook" else ""
    return f"{took:.1f} s for {trials} trials, {took / (trials * seconds / WORKERS):.2f}x ideal{ran_setup}"


def hanging_tests(folder: Path) -> str:
    case = {"id": "tests", "command": [sys.executable, "-m", "pytest"], "adapter": {"name": "pytest"}, "timeout": 2}
    project = commit(write(folder, {"kaizen.yaml": {"cases": [case]}, "agent.py": HANGING, "test_agent.py": TESTS}))
    baseline = timed([KAIZEN, "baseline"], project).seconds
    took, trials = repair_and_evaluate(project, gained=9)
    return f"{took:.1f} s for {trials} trials, after {baseline:.1f} s for the baseline"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = ["plain", "log", "hook", "hanging"]
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--cases", nargs="+", type=int, default=[40, 400])
    parser.add_argument("--seconds", type=float, default=2, help="that each trial waits")
    options = parser.parse_args()
    for kind in options.only:
        if kind == "hanging":
            with tempfile.TemporaryDirectory() as folder:
                print(f"nine hanging tests: {hanging_tests(Path(folder))}", flush=True)
            continue
        for cases in options.cases:
            with tempfile.TemporaryDirectory() as folder:
                print(f"{kind}, {cases} cases: {slow_agent(Path(folder), kind, cases, options.seconds)}", flush=True)


if __name__ == "__main__":
    main()
