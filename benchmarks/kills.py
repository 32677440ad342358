"""The long form of tests/runner/test_kills.py: `kill -9` at random moments of the commands that write.

python benchmarks/kills.py [--times 20] [--seed 1] [STEP ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.kills import STEPS, kill_many

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS, help=", ".join(STEPS))
    parser.add_argument("--times", type=int, default=20, help="kills of each step")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        killed = kill_many(Path(folder), given.times, given.seed, given.steps)
    print(f"Nothing was lost, repeated, changed or left running after {killed.total()} kills: {dict(killed)}")
