import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_benchmark_runs_and_the_docs_have_each_of_its_rows():
    command = [sys.executable, ROOT / "benchmarks/gate.py", "--repetitions", "3", "--suite", "deterministic"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    table = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")]
    rows = {label: right for label, right, *_ in table}
    assert rows["does nothing"] == rows["one case 0 to 1"] == rows["breaks one with the same tag"] == "100.0%"
    docs = (ROOT / "docs/gate.md").read_text()
    assert [label for label in rows if f"| {label} |" not in docs] == []
