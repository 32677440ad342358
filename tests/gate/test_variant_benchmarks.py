import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["race", "bisection"])
def test_the_benchmark_runs_and_the_docs_have_each_of_its_rows(name):
    command = [sys.executable, ROOT / f"benchmarks/{name}.py", "--repetitions", "1"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    labels = [line.split(" | ")[0] for line in lines if line.startswith("| ")]
    docs = (ROOT / "docs/variants.md").read_text()
    assert len(labels) > 5 and [label for label in labels if f"{label} |" not in docs] == []
