"""Times each command, and the Python API, on small and large inputs.

python benchmarks/wide.py [--runs 3] [SCENARIO ...]

A SCENARIO may be a glob: `'*-x1*'` is each of those that come at a usual size (x1) and at ten times that (x10).
"""

import argparse
import fnmatch
import functools
import itertools
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from timing import KAIZEN, Timed, commit, median, timed, write

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.model_server import ModelServer, Say, verdicts
from support.otlp import document, tool_loop
from support.topics import topics_project

Rows = Iterator[tuple[str, str]]
AGENT = "def answer(n):\n    return n + (n % 1000 == 7)\n"
REPAIRED = "def answer(n):\n    return n\n"
RUNS = 3


def suite(folder: Path, size: int, agent: str = AGENT, expect: Any = None, **keys: Any) -> Path:
    cases = [
        {"id": f"c{n}", "tags": [f"t{n % 10}"], "input": n, "expect": expect or {"equals": n}} for n in range(size)
    ]
    config = {"agent": {"module": "bot", "method": "answer"}, "cases": "cases.jsonl", **keys}
    return commit(write(folder, {"kaizen.yaml": config, "cases.jsonl": cases, "bot.py": agent}))


def checked(
    folder: Path, argv: list[str], code: int = 0, memory: bool = False, env: dict[str, str] | None = None
) -> Timed:
    done = timed(argv, folder, env, memory=memory)
    if done.code != code:
        raise SystemExit(f"{argv} exited with {done.code}:\n{done.output[-2000:]}")
    return done


def seconds(folder: Path, words: str, code: int = 0, runs: int | None = None) -> str:
    return f"{median(lambda: checked(folder, [KAIZEN, *shlex.split(words)], code), runs or RUNS):.2f} s"


def megabytes(folder: Path, words: str, code: int = 0) -> str:
    return f"{checked(folder, [KAIZEN, *shlex.split(words)], code, memory=True).megabytes:.0f} MB"


def commands(folder: Path, size: int) -> Rows:
    fixer = {"command": [sys.executable, "-c", f"open('bot.py', 'w').write({REPAIRED!r})"]}
    suite(folder, size, fixer=fixer)
    runs = 1 if size > 10_000 else None
    for words, code in (("check", 0), ("baseline", 0), ("run", 1), ("rescore", 1), ("show", 0), ("runs", 0)):
        yield f"`{words}`, {size:,} cases", seconds(folder, words, code, runs)
    yield f"`run`, {size:,} cases, memory", megabytes(folder, "run", 1)
    yield f"`sql`, {size:,} cases", seconds(folder, "sql 'SELECT status, count(*) FROM trials GROUP BY ALL'")
    yield f"`compare`, {size:,} cases", seconds(folder, "compare baseline latest", 0, runs)
    script = "from kaizen_core import api; api.run()"
    yield f"`api.run()`, {size:,} cases", f"{checked(folder, [sys.executable, '-c', script]).seconds:.2f} s"
    if size <= 10_000:
        yield f"`fix` by a script, {size:,} cases", seconds(folder, "fix", runs=1)
        write(folder, {"bot.py": REPAIRED})
        yield f"`evaluate`, {size:,} cases", seconds(folder, "evaluate", 0, runs)
        yield f"`evaluate --no-worse`, {size:,} cases", seconds(folder, "evaluate --no-worse", 0, runs)
        config = {"agent": {"module": "bot", "method": "answer"}, "cases": "cases.jsonl"}
        write(folder, {"kaizen.yaml": config | {"variants": {"old": {"ref": "HEAD"}}}})
        yield f"`race` of two, {size:,} cases", seconds(folder, "race", 0, runs)


def start(folder: Path) -> Rows:
    yield "`--help`", seconds(folder, "--help")
    yield "`demo`", seconds(folder, f"demo --dir {folder}/demo", runs=1)


def large_outputs(folder: Path) -> Rows:
    suite(folder, 1000, "import os\nanswer = lambda n: os.urandom(500_000).hex()", {"not_contains": "z"})
    yield "`run`, 1,000 outputs of 1 MB", f"{seconds(folder, 'run', runs=1)}, {megabytes(folder, 'run')}"


def slow_import(folder: Path) -> Rows:
    burn = "import time\nwhile time.process_time() < 3: pass\n"
    waits = "    time.sleep(0.1)\n    return"
    suite(folder, 256, burn + AGENT.replace("    return", waits), settings={"max_workers": 64})
    yield "`run`, 3 s import, 256 cases of 0.1 s, 64 at once", seconds(folder, "run", 1)
    write(folder, {"bot.py": burn + REPAIRED.replace("    return", waits)})
    yield "`evaluate` of the same", seconds(folder, "evaluate")


def pytest_project(folder: Path) -> Rows:
    tests = {
        f"tests/test_{file}.py": "from bot import answer\n"
        + "".join(f"def test_{n}(): assert answer({n}) == {n}\n" for n in range(file * 50, file * 50 + 50))
        for file in range(40)
    }
    plain = [sys.executable, "-m", "pytest", "-q"]
    config = {"cases": [{"id": "tests", "command": plain, "adapter": {"name": "pytest"}}]}
    files = {"kaizen.yaml": config, "bot.py": AGENT.replace("1000", "9000"), ".gitignore": "__pycache__"}
    commit(write(folder, tests | files))
    checked(folder, plain, 1)  # Plain pytest is timed with its bytecode cached.
    alone = median(lambda: checked(folder, plain, 1), RUNS)
    yield "Plain pytest, 2,000 tests", f"{alone:.2f} s"
    for words, code in (("run", 1), ("evaluate", 0), ("evaluate --no-worse", 0)):
        taken = seconds(folder, words, code)
        yield f"`{words}` of the same", f"{taken}, {float(taken[:-2]) / alone:.2f}x"
        write(folder, {"bot.py": REPAIRED})


def large_repository(folder: Path) -> Rows:
    write(folder, {f"lib/{n // 200}/{n}.txt": f"{n}\n" * 100 for n in range(20_000)})
    script = "import os; open('bot.py', 'a').write(f'# {os.getpid()}')"
    suite(folder, 20, fixer={"command": [sys.executable, "-c", script]})
    subprocess.run(["git", "gc", "-q"], cwd=folder, check=True)
    yield "`run`, 20,000 files", seconds(folder, "run", 1)
    for attempts in (1, 5):
        yield f"`fix`, 20,000 files, {attempts} rejected", seconds(folder, f"fix --max-retries {attempts}", 1, runs=1)


def large_ignored_files(folder: Path) -> Rows:
    write(folder, {".gitignore": "data\nnode_modules"})
    suite(folder, 20)
    write(folder, {f"node_modules/{n // 100}/{n}.js": f"{n}\n" * 100 for n in range(50_000)} | {"data/0": ""})
    for n in range(20):
        (folder / "data" / str(n)).write_bytes(os.urandom(100 << 20))
    for isolation in ("auto", "copy"):
        what = f"2 GB and 50,000 files ignored, isolation `{isolation}`"
        os.environ["KAIZEN_ISOLATION"] = isolation
        write(folder, {"bot.py": AGENT})
        yield f"`baseline`, {what}", seconds(folder, "baseline", runs=1)
        write(folder, {"bot.py": REPAIRED})
        yield "`evaluate` of the same", seconds(folder, "evaluate", runs=1)
    del os.environ["KAIZEN_ISOLATION"]


def steady(once: Callable[[], Timed]) -> float:
    """The median of several runs, or one run of what takes over a second."""
    first = once().seconds
    return first if first > 1 else statistics.median([first, *(once().seconds for _ in range(RUNS - 1))])


def both_ways(what: str, folder: Path, words: str, call: str, env: dict[str, str] | None = None) -> Rows:
    """The command, and the same through `api`. Each starts in a fresh copy of the folder, so nothing is cached."""

    def once(argv: list[str]) -> Timed:
        with tempfile.TemporaryDirectory() as name:
            return checked(shutil.copytree(folder, Path(name, folder.name)), argv, env=env)

    command = steady(lambda: once([KAIZEN, *shlex.split(words)]))
    library = steady(lambda: once([sys.executable, "-c", f"from kaizen_core import api; {call}"]))
    yield what, f"{command:.2f} s; API {library:.2f} s"


def optimize(folder: Path, scale: int) -> Rows:
    commit(write(folder, topics_project(200 * scale)))
    what = f"`optimize` by a script, {200 * scale:,} cases"
    yield from both_ways(what, folder, "optimize", "assert api.optimize().verdict == 'better'")


def calibrate(folder: Path, scale: int) -> Rows:
    labels = [
        {"input": f"Where is order {n}?", "output": "Soon.", "criterion": "Is kind.", "label": n % 3 > 0}
        for n in range(200 * scale)
    ]
    write(suite(folder, 1), {"labels.jsonl": labels})
    with ModelServer(verdicts) as server:
        what, call = f"`calibrate`, {len(labels):,} labels", "api.calibrate('labels.jsonl')"
        yield from both_ways(what, folder, "calibrate labels.jsonl", call, env=server.env)


def harvest(folder: Path, scale: int) -> Rows:
    traces = (tool_loop(n + 1, f"Where is order {n}?", f"Order {n} has shipped.", n) for n in range(1250 * scale))
    write(folder, {"spans.jsonl": map(document, traces)})
    what = f"`harvest`, {5000 * scale:,} spans"
    yield from both_ways(what, folder, "harvest spans.jsonl", "api.harvest('spans.jsonl')")


def sync(folder: Path, scale: int) -> Rows:
    one = suite(folder / "one", 200, name="shop")
    other = shutil.copytree(one, folder / "other")
    runs, place = 10 * scale, folder / "place"
    script = f"from kaizen_core import api\nfor _ in range({runs}): api.run()"
    checked(one, [sys.executable, "-c", script])
    what = f"`sync`, {runs} runs of 200 trials"
    yield from both_ways(f"{what}, send all", one, "sync ../place", f"assert api.sync('../place').sent == {runs}")
    checked(one, [KAIZEN, "sync", str(place)])
    for how, machine, received in (("receive all", other, runs), ("nothing new", one, 0)):
        call = f"assert api.sync({str(place)!r}).received == {received}"
        yield from both_ways(f"{what}, {how}", machine, f"sync {place}", call)


def bisect(folder: Path, scale: int) -> Rows:
    suite(folder, 200, REPAIRED)
    commits = 30 * scale
    for n in range(commits):
        commit(write(folder, {"bot.py": f"{AGENT if n > commits // 3 else REPAIRED}# {n}\n"}))
    good = f"HEAD~{commits}"
    call = f"assert api.bisect('c7', good={good!r}).commit"
    yield from both_ways(f"`bisect`, {commits} commits", folder, f"bisect c7 --good {good}", call)


def init(folder: Path, scale: int) -> Rows:
    source = "".join(f"def step_{n}(order):\n    return [line.price * {n} for line in order]\n" for n in range(100))
    write(folder, {f"shop/part_{n // 20}/module_{n}.py": source for n in range(200 * scale)})
    write(folder, {"shop/agent.py": "def reply(message):\n    return message\n"})
    yield from both_ways(f"`init`, {200 * scale:,} modules of 200 lines", folder, "init", "api.init()")


def promptfoo(folder: Path, scale: int) -> Rows:
    checks = [{"type": "icontains", "value": "order {{n}}"}, {"type": "not-regex", "value": "^$"}]
    config = {
        "prompts": ["Where is order {{n}}?", "Find order {{n}}."],
        "providers": ["openai:chat:gpt-5-mini"],
        "defaultTest": {"assert": checks},
        "tests": [{"vars": {"n": n}} for n in range(100 * scale)],
    }
    commit(write(folder, {"promptfooconfig.json": config}))
    with ModelServer(lambda request: Say(request.text)) as server:
        for command in ("check", "run"):
            what, call = (
                f"`{command}`, a promptfoo config of {100 * scale:,} tests",
                f"api.{command}('promptfooconfig.json')",
            )
            yield from both_ways(what, folder, f"{command} -c promptfooconfig.json", call, env=server.openai_env)


SCENARIOS: dict[str, Callable[[Path], Rows]] = {
    "start": start,
    "200": lambda folder: commands(folder, 200),
    "10000": lambda folder: commands(folder, 10_000),
    "100000": lambda folder: commands(folder, 100_000),
    "outputs": large_outputs,
    "import": slow_import,
    "pytest": pytest_project,
    "repository": large_repository,
    "ignored": large_ignored_files,
} | {
    f"{rows.__name__}-x{scale}": functools.partial(rows, scale=scale)
    for rows, scale in itertools.product((optimize, calibrate, harvest, sync, bisect, init, promptfoo), (1, 10))
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS, help=", ".join(SCENARIOS))
    parser.add_argument("--runs", type=int, default=RUNS)
    given = parser.parse_args()
    RUNS = given.runs
    if unknown := [glob for glob in given.scenarios if not fnmatch.filter(SCENARIOS, glob)]:
        parser.error(f"no scenario matches {', '.join(unknown)}")
    for scenario in (name for glob in given.scenarios for name in fnmatch.filter(SCENARIOS, glob)):
        with tempfile.TemporaryDirectory() as name:
            for what, figure in SCENARIOS[scenario](Path(name)):
                print(f"| {what} | {figure} |", flush=True)
