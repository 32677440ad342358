"""Times whole processes, and makes the projects that they run on."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

KAIZEN = str(Path(sys.executable).with_name("kaizen"))


class Timed(NamedTuple):
    seconds: float
    code: int
    output: str
    megabytes: float
    """The peak PSS of the process tree, if it was watched."""


def timed(argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None, *, memory: bool = False) -> Timed:
    """Watching memory slows the process, so time and memory come from different runs."""
    peak = 0.0
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        child = subprocess.Popen(argv, cwd=cwd, env={**os.environ, **(env or {})}, stdout=output, stderr=output)
        while memory and child.poll() is None:
            with contextlib.suppress(psutil.Error):
                tree = [top := psutil.Process(child.pid), *top.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in tree) / 1e6)
            time.sleep(0.02)
        code = child.wait()
        seconds = time.perf_counter() - started
        output.seek(0)
        return Timed(seconds, code, output.read(), peak)


def median(once: Callable[[], Timed], runs: int) -> float:
    return statistics.median(once().seconds for _ in range(runs))


def write(folder: Path, files: Mapping[str, Any]) -> Path:
    """Text as it is; a list of rows as JSONL; anything else as JSON."""
    for name, content in files.items():
        text = "".join(f"{json.dumps(row)}\n" for row in content) if name.endswith(".jsonl") else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text if isinstance(text, str) else json.dumps(text))
    return folder


def commit(folder: Path) -> Path:
    who = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
    for words in (["-c", "init.defaultBranch=main", "init", "-q"], ["add", "-A"], [*who, "commit", "-qm", "Benchmark"]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return folder
