"""Times each flow on a small and a large suite, against a real Prefect server that is already running.

python benchmarks/flow_times.py
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from dask_scale import prompt_project
from kaizen_flows.schedules import NO_TELEMETRY
from timing import commit, write
from wide import REPAIRED, suite


def main(folder: Path) -> None:
    from kaizen_flows import flows

    fixer = {"command": [sys.executable, "-c", f"open('bot.py', 'w').write({REPAIRED!r})"]}
    print("| Flow | 200 cases | 10,000 cases |\n|---|---|---|")
    flows.run(str(suite(folder / "warm", 1) / "kaizen.yaml"))
    for name in ("baseline", "run", "evaluate", "fix", "cycle", "optimize"):
        cells = []
        for size in (200, 10_000):
            place = folder / f"{name}-{size}"
            project = prompt_project(place, size, 0) if name == "optimize" else suite(place, size, fixer=fixer)
            options = {}
            if name == "evaluate":
                commit(write(project, {"bot.py": REPAIRED}))
                options["base"] = "HEAD~1"
            started = time.perf_counter()
            getattr(flows, name)(str(project / "kaizen.yaml"), **options)
            cells.append(f"{time.perf_counter() - started:.1f} s")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(NO_TELEMETRY, PREFECT_HOME=home, PREFECT_LOGGING_LEVEL="WARNING")
        from prefect.testing.utilities import prefect_test_harness

        with prefect_test_harness(server_startup_timeout=180):
            main(Path(home))
