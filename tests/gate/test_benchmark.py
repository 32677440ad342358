import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_benchmark_runs_and_the_docs_have_each_of_its_rows():
    command = [sys.executable, ROOT / "benchmarks/gate.py", "--repetitions", "3", "--suite", "steady"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    table = [line.strip("| ").split(" | ") for line in lines if line.startswith("| `")]
    rows = {f"{command} | {label}": right for command, label, right, *_ in table}
    certain = ("`fix` | does nothing", "`evaluate` | 10 points worse", "`--no-worse` | breaks one")
    assert {rows[name] for name in certain} == {"100.0%"}
    docs = (ROOT / "docs/gate.md").read_text()
    assert [name for name in rows if f"| {name} |" not in docs] == []
