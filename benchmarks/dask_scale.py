"""How much faster a flow runs a latency-bound suite on two Dask workers than on one.

    python benchmarks/dask_scale.py [run] [fix] [optimize]

It times whole flows, against a real Prefect server and a real Dask scheduler on loopback. The agent sleeps in place of
waiting for a model, and the fixer is a script. A short run first warms each cluster, as a standing one would be. The
speed-up is in trials a second, since a search does not take the same trials twice.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kaizen_flows.schedules import NO_TELEMETRY
from timing import commit, write

from kaizen_core import api

TARGET = 1.7
WIDTH = 4
AGENT = """import time

def reply(topic):
    time.sleep({latency})
    return topic.split()[0] in open("prompts/rules.md").read().split()
"""
FIXER = """import re, sys
topic = re.search(r"(topic[a-z]+) question", sys.stdin.read())[1]
open("prompts/rules.md", "a").write(f"Know {topic} well.\\n")
"""


def project(folder: Path, topics: Sequence[str], latency: float) -> Path:
    """A case for each topic. Only those about `known` pass, until the prompt names the others."""
    cases = [
        {"id": f"c{n}", "tags": [topic], "input": f"{topic} question {n}", "expect": {"equals": True}}
        for n, topic in enumerate(topics)
    ]
    suite = {
        "agent": {"module": "agent", "method": "reply"},
        "settings": {"max_workers": WIDTH},
        "fixer": {"command": [sys.executable, "-S", "-c", FIXER]},
        "cases": "cases.jsonl",
    }
    files = {"agent.py": AGENT.format(latency=latency), "prompts/rules.md": "Answer what is known to you.\n"}
    return commit(write(folder, {"kaizen.yaml": suite, "cases.jsonl": cases, **files}))


def prompt_project(folder: Path, size: int, latency: float) -> Path:
    return project(folder, [("known", "topica", "topicb", "topicc")[n % 4] for n in range(size)], latency)


class Scenario(NamedTuple):
    make: Callable[[Path], Path]
    says: str
    """Part of the flow's last message, if it went well."""
    options: dict[str, Any]


SCENARIOS = {
    "run": Scenario(lambda folder: project(folder, ["known"] * 192, 2), "192 of 192 cases passed", {}),
    "fix": Scenario(lambda folder: project(folder, ["topica"] * 4 + ["known"] * 92, 1), "ready for review", {}),
    "optimize": Scenario(lambda folder: prompt_project(folder, 48, 2), "held-out", {"budget": 120}),
}


class Measured(NamedTuple):
    trials: int
    seconds: float


def measure(folder: Path, workers: int, names: Sequence[str]) -> dict[str, Measured]:
    from distributed import LocalCluster
    from kaizen_flows import flows

    measured = {}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **local) as cluster:  # type: ignore[no-untyped-call]
        on_dask = {"dask": cluster.scheduler_address, "retry_delays": [], "return_state": True}
        flows.run(str(project(folder / "warm", ["known"] * 4 * WIDTH, 0) / "kaizen.yaml"), **on_dask)
        for name in names:
            make, says, options = SCENARIOS[name]
            config = make(folder / name) / "kaizen.yaml"
            started = time.perf_counter()
            state = getattr(flows, name)(str(config), **on_dask, **options)
            seconds = time.perf_counter() - started
            if not state.is_completed() or says not in state.message:
                raise SystemExit(f"`{name}` went wrong: {state.message}")
            measured[name] = Measured(api.sql("SELECT count(*) AS n FROM trials", config)[0]["n"], seconds)
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("flows", nargs="*", help="by default, all three")
    names = parser.parse_args().flows or list(SCENARIOS)
    if unknown := set(names) - SCENARIOS.keys():
        parser.error(f"there is no scenario for {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NO_TELEMETRY, PREFECT_HOME=folder, PREFECT_LOGGING_LEVEL="WARNING")
        os.chdir(write(Path(folder, "worker"), {"README": "The workers start here."}))
        from prefect.testing.utilities import prefect_test_harness

        with prefect_test_harness(server_startup_timeout=180):
            one, two = (measure(Path(folder, str(workers)), workers, names) for workers in (1, 2))
    print(f"| Flow | One worker | Two workers | Speed-up (target {TARGET}) |\n|---|---|---|---|")
    speed_ups = []
    for name in names:
        speed_ups.append(two[name].trials / two[name].seconds / (one[name].trials / one[name].seconds))
        cells = [f"{each[name].trials} trials in {each[name].seconds:.1f} s" for each in (one, two)]
        print(f"| `{name}` | {' | '.join(cells)} | {speed_ups[-1]:.2f} |")
    raise SystemExit(min(speed_ups) < TARGET)


if __name__ == "__main__":
    main()
