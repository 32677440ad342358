"""Kills Kaizen's commands at seeded random moments, and checks what is left. Shared with benchmarks/kills.py."""

import json
import random
import time
from collections import Counter

from support.project import BUG, REPAIR, calculator

from kaizen_core import api

CASES = 30
AGENT = """
import time
from calc import solve
def reply(question):
    time.sleep(0.005)
    return solve(question)
"""
COMPACT = "from kaizen_core import api; api.store().compact()"
KEYS = "SELECT run_id, case_id, repeat, arm, started_at::VARCHAR AS started FROM trials"


class Victim:
    def __init__(self, folder, seed):
        cases = [{"id": f"c{n}", "input": f"{n} + 1", "expect": {"equals": n + 1}} for n in range(CASES - 1)]
        cases.append({"id": "subtract", "input": "9 - 4", "expect": {"equals": 5}})
        suite = "agent: {module: bot, method: reply}\ncases: cases.json\nsettings: {max_workers: 1}\n"
        self.project = calculator(folder, {"bot.py": AGENT, "cases.json": json.dumps(cases), "kaizen.yaml": suite})
        self.project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
        self.store = api.store(self.project.path / "kaizen.yaml")
        self.random = random.Random(seed)
        self.lengths = {}
        self.seen = set()

    def kill(self, step):
        """The first time, a step runs to its end, to learn how long it takes. True if it was killed at work."""
        project = self.project
        project.commit()  # A new base, so that no step is spared its work.
        if step == "evaluate":
            project.edit("calc.py", BUG, REPAIR)
        if step == "compact":
            project.kaizen("run", code=1)
        before, started = project.fingerprint(), time.monotonic()
        process = project.start("-c", COMPACT, program="python") if step == "compact" else project.start(step)
        if step in self.lengths:
            time.sleep(self.random.uniform(0.1, 1) * self.lengths[step])
            finished = self._journalled()
            process.kill()
        else:
            finished = set()
        process.communicate()
        self.lengths.setdefault(step, time.monotonic() - started)
        assert project.survivors() == []
        assert project.fingerprint() == before
        self._check_store(finished)
        if step == "run":
            self._check_resume()
        project.git("checkout", "calc.py")
        return process.returncode < 0

    def check_next_start(self):
        project = self.project
        assert project.json("fix", code=0)["fixes"][0]["verdict"] == "fix"
        assert len(project.git("worktree", "list").splitlines()) == 1
        assert not list((project.outside / "tmp").glob("*/repository"))
        project.git("fsck", "--no-dangling")

    def _journalled(self):
        """The trials that have finished, read from the files rather than through the store."""
        found = set()
        for file in self.store.folder.rglob("*.jsonl"):
            try:
                rows = map(json.loads, file.read_bytes().split(b"\n")[:-1])
            except FileNotFoundError:  # Sealed meanwhile.
                continue
            found |= {(row["run_id"], row["case_id"]) for row in rows if row["record"] == "trial"}
        return found

    def _check_store(self, finished):
        stored = Counter(tuple(row.values()) for row in self.store.query(KEYS))
        assert set(stored.values()) <= {1}, "a trial is stored twice"
        assert self.seen <= set(stored) and finished <= {key[:2] for key in stored}, "a trial is lost"
        self.seen = set(stored)

    def _check_resume(self):
        last = self.store.runs(1)[0]
        if last.kind == "run" and not last.finished_at:
            assert self.project.json("run", "--resume", code=1)["run_id"] == last.run_id
            assert len(self.store.outcomes(last.run_id)) == CASES


def kill_many(folder, times, seed=1):
    """Gives how often each step was killed at work."""
    victim, killed = Victim(folder, seed), Counter()
    while killed.total() < times:
        for step in ("run", "compact", "evaluate", "fix"):
            killed[step] += victim.kill(step)
    victim.check_next_start()
    return killed
