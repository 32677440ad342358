"""Times `kaizen harvest` on one OTLP document and on JSON lines, and measures its peak memory.

python benchmarks/harvest.py [SPANS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.otlp import document, tool_loop


def traces(spans: int) -> Iterator[list[object]]:
    """Four spans each. Every question is distinct, and one in fifty fails."""
    for number in range(spans // 4):
        error = None if number % 50 else "no such order"
        yield tool_loop(number + 1, f"Where is my order {number}?", f"Order {number} has shipped.", number, error)


def write(path: Path, spans: int) -> None:
    """In pieces, since a child's peak memory starts at its parent's."""
    with path.open("w") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(document(trace)) + "\n" for trace in traces(spans))
            return
        head, tail = json.dumps(document(["SPANS"])).split('"SPANS"')
        for number, trace in enumerate(traces(spans)):
            file.write(("," if number else head) + json.dumps(trace)[1:-1])
        file.write(tail)


def measure(path: Path) -> str:
    command = [str(Path(sys.executable).with_name("kaizen")), "harvest", path.name, "--output", f"{path.name}.yaml"]
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=path.parent, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("kaizen harvest failed")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return (
        f"{path.name}: {path.stat().st_size / 2**20:.0f} MB in {time.perf_counter() - started:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, peak memory {peak:.0f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in ("spans.json", "spans.jsonl"):
            write(Path(folder, name), int(sys.argv[1]) if sys.argv[1:] else 100_000)
            print(measure(Path(folder, name)))
