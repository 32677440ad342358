"""Kills Kaizen's commands at seeded random moments, and checks what is left. Shared with benchmarks/kills.py."""

import json
import random
import shutil
import subprocess
import time
from collections import Counter

from support.model_server import ModelServer, verdicts
from support.project import BUG, REPAIR, Project, calculator
from support.topics import topics_project

from kaizen_core import api

STEPS = (
    *("run", "compact", "evaluate", "fix", "baseline", "rescore", "race", "bisect", "optimize"),
    *("send", "receive", "prune", "harvest", "calibrate", "init"),
)
CASES = 30
AGENT = """
import time
from calc import solve
def reply(question):
    time.sleep(0.005)
    return solve(question)
"""
SUITE = """
name: sums
agent: {module: bot, method: reply}
cases: cases.json
settings: {max_workers: 1}
variants: {other: {env: {MODEL: other}}}
"""
COMPACT = "from kaizen_core import api; api.store().compact()"
KEYS = "SELECT run_id, case_id, repeat, arm, started_at::VARCHAR AS started FROM trials"
FINISHED = f"{KEYS} WHERE run_id IN (SELECT run_id FROM runs WHERE finished_at IS NOT NULL)"


class Victim:
    """Each of `STEPS` is a method, which kills one command and checks that its work can still be finished."""

    def __init__(self, folder, seed):
        cases = [{"id": f"c{n}", "input": f"{n} + 1", "expect": {"equals": n + 1}} for n in range(CASES - 1)]
        cases.append({"id": "subtract", "input": "9 - 4", "expect": {"equals": 5}})
        self.folder = folder
        self.project = calculator(folder, {"bot.py": AGENT, "cases.json": json.dumps(cases), "kaizen.yaml": SUITE})
        self.project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
        self.topics = Project(folder, topics_project(40), name="topics")
        self.random = random.Random(seed)
        self.lengths, self.killed = {}, Counter()

    def take(self, step):
        self.step = step
        self.project.commit()  # A new base, so that no step is spared its work.
        getattr(self, step)()

    def run(self):
        self._kill("run")
        self._resume_run()

    def baseline(self):
        self._kill("baseline")
        self.project.kaizen("baseline", code=0)

    def compact(self):
        self.project.kaizen("run", code=1)
        self._kill("-c", COMPACT, program="python")

    def rescore(self):
        self.project.kaizen("run", code=1)
        self._kill("rescore")
        assert len(self.project.json("rescore", code=1)["cases"]) == CASES

    def evaluate(self):
        self.project.edit("calc.py", BUG, REPAIR)
        self._kill("evaluate")
        self.project.git("checkout", "calc.py")

    def fix(self):
        self._kill("fix")

    def race(self):
        self._kill("race", "--max-trials", 60)
        assert len(self.project.json("race", "--max-trials", 30, code=0)["variants"]) == 2

    def bisect(self):
        project = self.project
        project.edit("calc.py", BUG, REPAIR)
        words = ("bisect", "subtract", "--good", project.commit())
        project.edit("calc.py", REPAIR, BUG)
        guilty = project.commit()
        project.write({"note.txt": guilty})
        project.commit()
        self._kill(*words)
        assert project.json(*words, code=0)["commit"] == guilty

    def optimize(self):
        """The resumed run is killed too, and must then end as one that nothing interrupted."""
        project, store = self.topics, _store(self.topics)
        project.commit()
        earlier = len(store.optimizations())

        def words():
            return ("optimize", "--budget", 200, *(["--resume"] if len(store.optimizations()) > earlier else []))

        def has_ended():
            return len(store.optimizations()) > earlier and store.optimizations()[0].verdict

        for _ in range(2):
            if not has_ended():
                self._kill(*words(), project=project)
        if not has_ended():
            project.kaizen(*words(), code=0)
        (record,) = store.optimizations()[: len(store.optimizations()) - earlier]
        assert record.verdict == "better" and len(list(store.trials(record.run_id))) <= 200
        assert project.git("rev-parse", f"{record.branch}^{{tree}}") == record.tree
        project.git("branch", "-D", record.branch)
        assert project.git("branch", "--list", "kaizen/*") == ""

    def send(self):
        self.project.kaizen("run", code=1)
        place = self._empty("place")
        self._kill("sync", place)
        self.project.kaizen("sync", place, code=0)
        self._check_received(self._other_machine(), place)

    def receive(self):
        self.project.kaizen("run", code=1)
        place, other = self._empty("place"), self._other_machine()
        self.project.kaizen("sync", place, code=0)
        self._kill("sync", place, project=other)
        self._check_received(other, place)

    def prune(self):
        project = self.project
        newest = [project.json("run", code=1)["run_id"] for _ in range(3)][1:]
        before = _trials(project)
        self._kill("prune", "--keep", 2, removes=True)
        left = {key[0] for key in _trials(project)}
        assert _trials(project) == {key for key in before if key[0] in left}, "a run is half removed"
        project.kaizen("prune", "--keep", 2, code=0)
        assert _trials(project) == {key for key in before if key[0] in newest}

    def harvest(self):
        folder = self._empty("harvest")
        chats = (
            [{"role": "user", "content": f"Order {n}?"}, {"role": "assistant", "content": "Sent."}] for n in range(2000)
        )
        (folder / "log.jsonl").write_text("".join(f"{json.dumps(chat)}\n" for chat in chats))
        words = ("harvest", "log.jsonl", "--limit", 2000)
        self._kill(*words, cwd=folder)
        self.project.kaizen(*words, "--output", "whole.yaml", cwd=folder, code=0)
        _check_whole_or_absent(folder / "cases.yaml", (folder / "whole.yaml").read_text())
        assert {file.name for file in folder.iterdir()} <= {"log.jsonl", "whole.yaml", "cases.yaml"}

    def calibrate(self):
        labels = self._empty("labels") / "labels.csv"
        rows = (f"{self.random.random()},{word},Is kind.,{word}\n" for word in ("pass", "fail") * 100)
        labels.write_text("input,output,criterion,label\n" + "".join(rows))
        with ModelServer(verdicts) as server:
            self._kill("calibrate", labels, env=server.env)
            assert not self.project.json("calibrate", labels, env=server.env, code=0)["judges"][0]["errors"]
            assert len(server.requests) <= 200 + 8, "more than the requests under way were paid for twice"

    def init(self):
        folder = self._empty("new")
        (folder / "agent.py").write_text("def reply(message):\n    return message\n")
        shutil.copytree(folder, whole := self._empty("whole") / "new")
        self._kill("init", cwd=folder)
        self.project.kaizen("init", cwd=whole, code=0)
        _check_whole_or_absent(folder / "kaizen.yaml", (whole / "kaizen.yaml").read_text())

    def check_next_start(self):
        assert self.project.json("fix", code=0)["fixes"][0]["verdict"] == "fix"
        for project in (self.project, self.topics):
            assert len(project.git("worktree", "list").splitlines()) == 1
            project.git("fsck", "--no-dangling")
        assert not list(self.folder.glob("tmp/*/repository")), "an arm or a worktree is left"

    def _kill(self, *words, project=None, removes=False, **options):
        """A step that runs to its end, as each does the first time, shows how long it takes."""
        project = project or self.project
        files, stored, started = project.fingerprint(), _trials(project), time.monotonic()
        process, finished = project.start(*words, **options), set()
        length = self.lengths.get(self.step)
        try:
            _, errors = process.communicate(timeout=length and self.random.uniform(0.1, 1) * length)
            self.lengths[self.step] = time.monotonic() - started
        except subprocess.TimeoutExpired:
            finished = _journalled(project)
            process.kill()
            _, errors = process.communicate()
        self.killed[self.step] += process.returncode < 0
        assert process.returncode < 2 and "Traceback" not in errors, errors
        assert project.survivors() == []
        assert project.fingerprint() == files
        left = _trials(project)
        assert removes or (stored <= left and finished <= {key[:2] for key in left}), "a trial is lost"

    def _resume_run(self):
        store = _store(self.project)
        last = store.runs(1)[0]
        if last.kind == "run" and not last.finished_at:
            assert self.project.json("run", "--resume", code=1)["run_id"] == last.run_id
            assert len(store.outcomes(last.run_id)) == CASES

    def _empty(self, name):
        folder = self.folder / name
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir()
        return folder

    def _other_machine(self):
        other = Project(self._empty("other"), git=False)
        other.git("clone", "-q", str(self.project.path), ".")
        return other

    def _check_received(self, other, place):
        assert other.json("sync", place, code=0)["warnings"] == []
        assert _trials(other) == _trials(self.project, FINISHED)


def _store(project):
    return api.store(project.path / "kaizen.yaml")


def _trials(project, query=KEYS):
    stored = Counter(tuple(row.values()) for row in _store(project).query(query))
    assert set(stored.values()) <= {1}, "a trial is stored twice"
    return set(stored)


def _journalled(project):
    """The trials that have finished, read from the files rather than through the store."""
    found = set()
    for file in (project.path / ".kaizen/journals").glob("*.jsonl"):
        try:
            rows = map(json.loads, file.read_bytes().split(b"\n")[:-1])
        except FileNotFoundError:  # Sealed meanwhile.
            continue
        found |= {(row["run_id"], row["case_id"]) for row in rows if row["record"] == "trial"}
    return found


def _check_whole_or_absent(file, whole):
    assert not file.exists() or file.read_text() == whole, f"{file.name} is half written"


def kill_many(folder, times, seed=1, steps=STEPS):
    """Kills each step at work at least `times` times, and gives the counts."""
    victim = Victim(folder, seed)
    while due := [step for step in steps if victim.killed[step] < times]:
        for step in due:
            victim.take(step)
    victim.check_next_start()
    return victim.killed
