"""Times `kaizen sync`, from the command's start to its end, on a long synthetic history.

    python benchmarks/sync.py [--runs 5000] [--cases 200] [--folder DIR]

The history is that of `store.py`, and `--folder` keeps it in the same way. The place is a folder and, if
KAIZEN_TEST_SEAWEEDFS names a `weed` program, an S3 server on 127.0.0.1. Times are given with CPU time beside them.
"""

import argparse
import importlib
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kaizen_core.records.suite import Case
from kaizen_core.store import Store

KAIZEN = str(Path(sys.executable).with_name("kaizen"))
SUITE = """name: benchmark
agent: {module: agent, method: reply}
cases: [{id: case-000, input: hi, expect: {contains: hi}}]
"""


def new_project(folder: Path) -> Path:
    folder.mkdir(parents=True)
    (folder / "kaizen.yaml").write_text(SUITE)
    (folder / "agent.py").write_text("def reply(text):\n    return text\n")
    return folder


def timed_sync(project: Path, place: str, sent: int, received: int) -> tuple[float, float]:
    """Wall and CPU seconds."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, used = time.perf_counter(), cpu()
    done = subprocess.run([KAIZEN, "sync", place, "--json"], cwd=project, check=True, capture_output=True)
    taken, result = (time.perf_counter() - started, cpu() - used), json.loads(done.stdout)
    assert (result["sent"], result["received"]) == (sent, received), result
    return taken


def measure(kind: str, place: str, store: Store, scratch: Path) -> None:
    one, other = new_project(scratch / kind / "one"), new_project(scratch / kind / "other")
    shutil.copytree(store.folder, one / ".kaizen")
    [row] = store.query("SELECT count(DISTINCT run_id) AS runs FROM records")
    times = {"send all": [timed_sync(one, place, row["runs"], 0)]}
    times["receive all"] = [timed_sync(other, place, 0, row["runs"])]
    times |= {"send one": [], "receive one": []}
    for _ in range(5):
        subprocess.run([KAIZEN, "run"], cwd=one, check=True, capture_output=True)
        times["send one"].append(timed_sync(one, place, 1, 0))
        times["receive one"].append(timed_sync(other, place, 0, 1))
    times["nothing new"] = [timed_sync(one, place, 0, 0) for _ in range(7)]
    for name, taken in times.items():
        wall, cpu = map(statistics.median, zip(*taken, strict=True))
        limit = f"   limit 1 s   {'met' if wall < 1 else 'MISSED'}" if name == "nothing new" else ""
        print(f"{kind:<8}{name:<14}{wall:7.2f} s   CPU {cpu:6.2f} s{limit}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.places import S3Place
    from support.s3_server import ENV, S3Server

    cases = [Case(f"case-{number:03}", tags=[f"tag-{number % 10}"]) for number in range(options.cases)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        store = Store((options.folder or scratch) / ".kaizen")
        if not store.folder.exists():
            importlib.import_module("store").write_history(store, options.runs, cases)
        [size] = store.query("SELECT count(*) AS trials, count(DISTINCT run_id) AS runs FROM trials")
        print(f"{size['trials']:,} trials, {size['runs']:,} runs")
        measure("folder", str(scratch / "place"), store, scratch)
        if program := os.environ.get("KAIZEN_TEST_SEAWEEDFS"):
            os.environ.update(ENV)
            (scratch / "server").mkdir()
            with S3Server(program, scratch / "server") as server:
                measure("S3", S3Place(server).address, store, scratch)


if __name__ == "__main__":
    main()
