"""The trials that `fix` takes for many causes, with one sweep for all the patches and with one for each.

    python benchmarks/causes.py [--cases 200] [shared] [guilty] [each]

One case in ten fails, each for a cause of its own, and the fixer is a script. In `guilty`, its first patch for the
middle cause also breaks a case that is far from it. The counts do not depend on hardware.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from timing import KAIZEN, commit, timed, write

from kaizen_core import api

SCENARIOS = ("shared", "guilty", "each")
AGENT = """from pathlib import Path

def reply(n):
    if n == 1 and any("rash" in file.read_text() for file in Path("prompts").iterdir()):
        return False
    return n % 10 > 0 or "good" in Path(f"prompts/t{n // 10}.md").read_text()
"""
FIXER = """import re, sys
brief = sys.stdin.read()
cause = re.search(r"broken-(\\d+)", brief)[1]
is_rash = cause == sys.argv[1] and "Broke: c1" not in brief
open(f"prompts/t{cause}.md", "w").write("good, and rash" if is_rash else "good")
"""


def project(folder: Path, size: int, scenario: str) -> Path:
    cases = [
        {
            "id": f"c{n}" if n % 10 else f"broken-{n // 10}",
            "tags": [f"t{n // 10}"],
            "input": n,
            "expect": {"equals": True},
        }
        for n in range(size)
    ]
    guilty = str(size // 20) if scenario == "guilty" else "none"
    fixer = {"command": [sys.executable, "-c", FIXER, guilty], "sweep_each": scenario == "each"}
    suite = {"agent": {"module": "agent", "method": "reply"}, "fixer": fixer, "cases": "cases.jsonl"}
    prompts = {f"prompts/t{n // 10}.md": "bad" for n in range(size)}
    return commit(write(folder, {"kaizen.yaml": suite, "cases.jsonl": cases, "agent.py": AGENT, **prompts}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("scenarios", nargs="*", help="by default, all three")
    options = parser.parse_args()
    if unknown := set(options.scenarios).difference(SCENARIOS):
        parser.error(f"there is no scenario {', '.join(unknown)}")
    print("| Sweep | Trials | Branches | Attempts that broke a case | Time |\n|---|---|---|---|---|")
    for scenario in options.scenarios or SCENARIOS:
        with tempfile.TemporaryDirectory() as folder:
            config = project(Path(folder), options.cases, scenario) / "kaizen.yaml"
            done = timed([KAIZEN, "fix", "--yes"], config.parent)
            if done.code:
                raise SystemExit(f"`fix` exited with {done.code}:\n{done.output[-2000:]}")
            trials, fixes = api.sql("SELECT count(*) AS n FROM trials", config)[0]["n"], api.store(config).fixes()
        branches = sum(bool(fix.branch) for fix in fixes)
        harmful = [fix.attempted[0] for fix in fixes if fix.evaluation and fix.evaluation.result.regressed]
        print(
            f"| {scenario} | {trials:,} | {branches} | {', '.join(harmful) or 'none'} | {done.seconds:.1f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
