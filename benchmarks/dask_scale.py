"""How much faster a latency-bound suite runs on two Dask workers than on one.

    python benchmarks/dask_scale.py

It times the whole `run` flow, against a real Prefect server and a real Dask scheduler on loopback. The agent sleeps in
place of waiting for a model. A short run first warms each cluster, as a standing one would be.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

from kaizen_flows.schedules import NO_TELEMETRY

from kaizen_core.repo.repository import create_repository

TARGET = 1.7
WIDTH = 4
AGENT = "import time\n\ndef reply(seconds):\n    time.sleep(seconds)\n    return 'done'\n"


def write_project(folder: Path, cases: int, latency: float) -> Path:
    suite = {
        "agent": {"module": "agent", "method": "reply"},
        "settings": {"max_workers": WIDTH},
        "cases": [{"id": f"case-{n}", "input": latency, "expect": {"equals": "done"}} for n in range(cases)],
    }
    folder.mkdir()
    (folder / "kaizen.yaml").write_text(json.dumps(suite))
    (folder / "agent.py").write_text(AGENT)
    create_repository(folder).commit_all("Add the suite")
    return folder / "kaizen.yaml"


def timed(config: Path, cases: int, address: str) -> float:
    from kaizen_flows.flows import run

    started = time.perf_counter()
    state = run(str(config), dask=address, retry_delays=[], return_state=True)
    if state.message != f"{cases:,} of {cases:,} cases passed.":
        raise SystemExit(f"The run went wrong: {state.message}")
    return time.perf_counter() - started


def measure(folder: Path, workers: int, cases: int, latency: float) -> float:
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **local) as cluster:  # type: ignore[no-untyped-call]
        timed(write_project(folder / f"warm-{workers}", 4 * WIDTH, 0), 4 * WIDTH, cluster.scheduler_address)
        return timed(write_project(folder / f"timed-{workers}", cases, latency), cases, cluster.scheduler_address)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=192)
    parser.add_argument("--latency", type=float, default=2, help="seconds that each trial waits")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NO_TELEMETRY, PREFECT_HOME=folder, PREFECT_LOGGING_LEVEL="WARNING")
        from prefect.testing.utilities import prefect_test_harness

        with prefect_test_harness(server_startup_timeout=180):
            one, two = (measure(Path(folder), workers, options.cases, options.latency) for workers in (1, 2))
    print(f"{options.cases} cases of {options.latency:g} s, {WIDTH} at once on each worker")
    print(f"one worker   {one:6.1f} s\ntwo workers  {two:6.1f} s\nspeed-up     {one / two:6.2f} (target {TARGET})")
    raise SystemExit(one / two < TARGET)


if __name__ == "__main__":
    main()
