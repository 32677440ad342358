"""The long form of tests/running/test_kills.py: `kill -9` at random moments of run, compaction, evaluate and fix.

python benchmarks/kills.py [TIMES] [SEED]
"""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.kills import kill_many

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        killed = kill_many(Path(folder), *([int(word) for word in sys.argv[1:]] or [200]))
    print(f"Nothing was lost, repeated, changed or left running after {killed.total()} kills: {dict(killed)}")
