import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_benchmark_runs_beside_gepa_and_the_docs_have_its_tables():
    command = [sys.executable, ROOT / "benchmarks/optimize.py", "--seeds", "1", "--task", "strong"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    docs = (ROOT / "docs/optimize.md").read_text()
    assert [line in docs for line in lines if line.startswith("| Task")] == [True, True]
    gepa, tuned, *own = map(float, next(line for line in lines if line.startswith("| strong")).split(" | ")[1:6])
    assert 0 < gepa <= tuned and min(own) > 0
