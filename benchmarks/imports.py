"""Times `evaluate` on agents that take 3 s to import, most of which cannot be forked.

    python benchmarks/imports.py [--agents thread node] [--cases 40] [--trial 0.1] [--max-spares 0] [--memory]

One case fails, and the working tree repairs it. "Waited" is the time beyond that of the same agent with no delay in its
import, in units of that delay.
"""

import argparse
import json
import tempfile
from pathlib import Path

from timing import KAIZEN, Timed, commit, timed, write

THREAD = "threading.Thread(target=time.sleep, args=(9999,), daemon=True).start()"
SLEEP = "time.sleep(DELAY)"
IMPORTS = {
    "forkable": SLEEP,
    "thread": f"{SLEEP}\n{THREAD}",
    "seed": f"{SLEEP}\nrandom.seed(42)",
    "node": "await sleep(DELAY);",
    "cpu-bound": f"while time.process_time() < DELAY: pass\n{THREAD}",
}
PYTHON = """import random, threading, time
DELAY, TRIAL = {delay}, {trial}
BUG = 1
with open("counts/imports.log", "a") as log: log.write("x")
{work}
def reply(text):
    time.sleep(TRIAL)
    return "bad" if BUG and text == "0" else "ok"
"""
NODE = """import {{ appendFileSync }} from "node:fs";
const [DELAY, TRIAL] = [{delay}, {trial}], BUG = 1;
const sleep = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));
appendFileSync("counts/imports.log", "x");
{work}
export const reply = async (text) => (await sleep(TRIAL), BUG && text === "0" ? "bad" : "ok");
"""


def evaluate(agent: str, delay: float, given: argparse.Namespace) -> tuple[Timed, int, int]:
    """With the numbers of its trials and of its imports."""
    file, template = ("agent.mjs", NODE) if agent == "node" else ("agent.py", PYTHON)
    source = template.format(delay=delay, trial=given.trial, work=IMPORTS[agent])
    suite = {
        "agent": {"module": file, "method": "reply"},
        "settings": {} if given.max_spares is None else {"max_spares": given.max_spares},
        "gate": {"shared": ["counts"]},
        "cases": [{"id": f"c{n}", "input": str(n), "expect": {"equals": "ok"}} for n in range(given.cases)],
    }
    with tempfile.TemporaryDirectory() as name:
        files = {file: source, "kaizen.yaml": suite, ".gitignore": "counts/\n", "counts/imports.log": ""}
        folder = commit(write(Path(name), files))
        timed([KAIZEN, "baseline"], folder)
        write(folder, {file: source.replace("BUG = 1", "BUG = 0"), "counts/imports.log": ""})
        done = timed([KAIZEN, "evaluate", "--json"], folder, memory=given.memory)
        if done.code:
            raise SystemExit(f"The repair of the {agent} agent was not accepted:\n{done.output[-3000:]}")
        result, _ = json.JSONDecoder().raw_decode(done.output, done.output.index("{"))
        return done, result["trials"], (folder / "counts/imports.log").stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=IMPORTS, default=IMPORTS)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--delay", type=float, default=3, help="The import's seconds.")
    parser.add_argument("--trial", type=float, default=0.1, help="The agent's seconds for a trial.")
    parser.add_argument("--max-spares", type=int)
    parser.add_argument("--memory", action="store_true", help="Watch memory too, which spoils the times.")
    given = parser.parse_args()
    print("| Agent | Trials | Imports | Time | With no delay | Waited |\n|---|---|---|---|---|---|")
    for agent in given.agents:
        done, trials, imports = evaluate(agent, given.delay, given)
        floor = evaluate(agent, 0, given)[0].seconds
        memory = f", {done.megabytes:.0f} MB" if given.memory else ""
        waited = (done.seconds - floor) / given.delay
        cells = (agent, trials, imports, f"{done.seconds:.1f} s{memory}", f"{floor:.1f} s", f"{waited:.1f}")
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
