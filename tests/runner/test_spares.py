"""Processes that are started ahead of their trials."""

import contextlib
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.model_server import ModelServer, Say
from support.project import Project, wait_for

from kaizen_core.records.agent import Agent
from kaizen_core.records.suite import Case, Settings
from kaizen_core.records.trial import Trace
from kaizen_core.runner import Job
from kaizen_core.runner.spares import Spares
from kaizen_core.targets import footprint
from kaizen_core.targets.footprint import Footprint, measure
from kaizen_core.targets.pool import Pool, PoolMember, StartFailure

SLEEPS = Footprint(seconds=3, cpu_seconds=0.01, memory=1, is_scarce=False)


class Member(PoolMember):
    usable = True

    def stop(self):
        self.usable = False


class Rounds:
    """Runs trials one after another on a pool whose members start at once, and claim the given footprint."""

    def __init__(self, claimed=SLEEPS, suite_size=0, failing=(), **settings):
        self.started, self.used = [], []
        self.spares = Spares(Settings(**settings), suite_size)
        self._claimed, self._failing, self._lock = claimed, failing, threading.Lock()
        self._pool = Pool(self._start, fresh=True, shared=False, cache_failure=False)

    def _start(self, _):
        with self._lock:
            self.started.append(member := Member())
            member.footprint, member.is_spare = self._claimed, threading.current_thread() != threading.main_thread()
            if len(self.started) in self._failing:
                member.stop()
                raise StartFailure(Trace(fault="no"))
        return member

    def run(self, count, arm=None, only=None):
        jobs = [Job(Case(id=str(n), agent=Agent(module="bot")), arm=arm) for n in range(count)]
        with self.spares.expecting(jobs, contextlib.nullcontext if arm else None):
            for job in jobs[:only]:
                with self.spares.lending(job), self._pool.lease(1) as member:
                    assert member.usable
                    self.used.append(member)
        return self

    def close(self):
        with self.spares.closing():
            pass
        assert not any(member.usable for member in self.started)
        assert len(set(self.used)) == len(self.used)
        return len(self.started) - len(self.used)


@pytest.fixture
def stand_in_layers(monkeypatch):
    monkeypatch.setattr("kaizen_core.runner.spares._Spare.join_layer", lambda _: None)
    monkeypatch.setattr(footprint, "cores", lambda: 2)
    monkeypatch.setattr(footprint, "_free_memory", lambda: 8000)


def test_without_layers_only_the_rounds_own_trials_get_spares():
    rounds = Rounds().run(30)
    assert [member.is_spare for member in rounds.used] == [False] + [True] * 29
    assert rounds.close() == 0
    cut_short = Rounds().run(30, only=2)
    assert len(cut_short.started) > 2
    assert not any(member.usable for member in cut_short.started)


@pytest.mark.skipif(sys.platform != "linux", reason="Layers need Linux")
@pytest.mark.usefixtures("stand_in_layers")
@pytest.mark.parametrize(
    ("arm", "claimed", "settings", "unused"),
    [
        ("base", SLEEPS, {}, 8),
        ("candidate", SLEEPS, {}, 8 + 19),
        ("candidate", SLEEPS, {"max_spares": 5}, 5),
        ("candidate", SLEEPS, {"max_spares": 0}, 0),
        ("candidate", SLEEPS, {"max_workers": 1}, 0),
        ("candidate", SLEEPS._replace(memory=300), {}, 3),
        ("candidate", SLEEPS._replace(cpu_seconds=3), {}, 2),
        ("candidate", SLEEPS._replace(is_scarce=True), {}, 0),
        ("candidate", None, {}, 0),
    ],
)
def test_the_spares_kept_for_later_rounds_are_bounded(arm, claimed, settings, unused):
    rounds = Rounds(claimed, suite_size=20, **settings).run(1, arm)
    wait_for(lambda: len(rounds.started) > unused)
    assert rounds.close() == unused


@pytest.mark.skipif(sys.platform != "linux", reason="Layers need Linux")
@pytest.mark.usefixtures("stand_in_layers")
def test_a_spare_that_has_waited_long_is_not_used(monkeypatch):
    rounds = Rounds().run(1, "base")
    wait_for(lambda: len(rounds.started) == 9)
    old = set(rounds.started)
    monkeypatch.setattr("kaizen_core.runner.spares.MAX_WAIT_SECONDS", 0.2)
    time.sleep(0.5)
    assert old.isdisjoint(rounds.run(3, "base").used[1:])
    rounds.close()


def test_a_spare_that_fails_ends_the_spares_and_is_no_result():
    rounds = Rounds(failing=[2]).run(20)
    assert len(rounds.used) == 20
    assert not any(member.is_spare for member in rounds.used[10:])
    rounds.close()


def test_an_import_that_keeps_failing_still_fails_its_trials():
    with pytest.raises(StartFailure):
        Rounds(failing=range(2, 99)).run(20)


def test_in_a_run_slow_workers_start_together_once_one_has():
    together, started = threading.Barrier(3, timeout=30), []

    def start(_):
        started.append(member := Member())
        member.footprint = SLEEPS
        if len(started) > 1:
            together.wait()
        return member

    def trial(_):
        with pool.lease(1) as member:
            all_leased.wait()
            return member

    pool, all_leased = Pool(start, fresh=False, shared=False, cache_failure=True), threading.Barrier(4, timeout=30)
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(trial, range(4)))) == 4


def test_a_spare_that_dies_while_it_waits_fails_no_trial(tmp_path):
    agent = """
        import os, threading, time
        called = threading.Event()
        time.sleep(0.3)

        def end_if_idle():
            if not called.wait(2):
                open("died", "w").close()
                os._exit(1)

        threading.Thread(target=end_if_idle, daemon=True).start()

        def reply(_):
            called.set()
            while not os.path.exists("died"):
                time.sleep(0.05)
            time.sleep(0.5)
            return "ok"
    """
    suite = "agent: {module: bot, method: reply}\nsettings: {max_workers: 2, repeats: 4}\n"
    suite += "cases: [{id: a, input: x, expect: {equals: ok}}]"
    project = Project(tmp_path, {"bot.py": agent, "kaizen.yaml": suite}, git=False)
    project.kaizen("run", code=0)


@pytest.mark.parametrize("holds", ["nothing", "its own port", "a port", "a connection", "a lock"])
def test_a_process_that_holds_what_another_would_need_is_scarce(holds):
    with socket.create_server(("127.0.0.1", 0)) as database:
        code = {
            "nothing": "s = socket.socket()",
            "a lock": "s = socket.socket(); fcntl.flock(f := tempfile.TemporaryFile(), fcntl.LOCK_EX)",
            "a connection": f"s = socket.create_connection({database.getsockname()})",
        }.get(holds, "s = socket.create_server(('127.0.0.1', 0))")
        script = f"import fcntl, socket, tempfile; {code}; print(s.getsockname()[1], flush=True); input()"
        with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            port = int(child.stdout.readline())
            found = measure(child.pid, 100, called_a_model=False, own_port=port if holds == "its own port" else None)
            child.communicate(b"\n")
    assert found.is_scarce == (holds in ("a port", "a connection", "a lock"))
    assert found.memory > 1e6


AGENTS = {
    "bot.py": """
        import os, threading, time
        BORN = time.time()
        open(f"made-{os.getpid()}", "w").close()
        threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
        time.sleep(0.3)
        def reply(_):
            open(f"answered-{os.getpid()}", "w").close()
            return {"word": "bad", "pid": os.getpid(), "born": BORN}
    """,
    "bot.mjs": """
        import { writeFileSync } from "node:fs";
        const born = Date.now() / 1000;
        writeFileSync(`made-${process.pid}`, "");
        await new Promise((done) => setTimeout(done, 300));
        export function reply() {
          writeFileSync(`answered-${process.pid}`, "");
          return { word: "bad", pid: process.pid, born };
        }
    """,
}
CHECK = """
    import glob
    def only_its_own_files(output):
        files = sorted(glob.glob("made-*") + glob.glob("answered-*"))
        return output["word"] == "good" and files == [f"answered-{output['pid']}", f"made-{output['pid']}"]
"""


def slow_project(folder, file="bot.py", before="", **suite):
    case = {"id": "a", "input": "x", "expect": {"function": "checks:only_its_own_files"}}
    suite = {"agent": {"module": file, "method": "reply"}, "settings": {"max_workers": 2}, "cases": [case]} | suite
    files = {file: AGENTS[file], "checks.py": CHECK, "kaizen.yaml": json.dumps(suite)}
    project = Project(folder, files)
    if before:
        project.write({file: f"{before}\n{project.read(file)}"})
        project.commit()
    return project


def started_early(project):
    """For each trial of the gate, whether its process is older than it."""
    rows = project.sql("SELECT output, epoch(started_at) AS began FROM trials WHERE arm IS NOT NULL")
    assert len({json.loads(row["output"])["pid"] for row in rows}) == len(rows)
    return [json.loads(row["output"])["born"] < row["began"] for row in rows]


@pytest.mark.slow
@pytest.mark.usefixtures("overlay")
@pytest.mark.parametrize("file", AGENTS)
def test_what_a_spare_wrote_is_seen_by_its_trial_and_checks_alone(tmp_path, file):
    project = slow_project(tmp_path, file)
    project.edit(file, "bad", "good")
    assert project.json("evaluate", code=0)["gained"] == ["a"]
    assert project.sql("SELECT DISTINCT status FROM trials WHERE arm = 'candidate'") == [{"status": "pass"}]
    assert any(started_early(project))
    assert not project.survivors()
    assert not list(project.path.glob("made-*"))


@pytest.mark.slow
def test_an_import_that_calls_a_model_gets_no_spares(tmp_path):
    with ModelServer(lambda _: Say("Hello")) as server:
        ask = f"""import json, urllib.request as u
body = json.dumps({{"model": "claude-haiku-5-5", "max_tokens": 9, "messages": [{{"role": "user", "content": "Hi"}}]}})
headers = {{"anthropic-version": "2023-06-01", "x-api-key": "{server.env["ANTHROPIC_API_KEY"]}"}}
u.urlopen(u.Request("{server.env["ANTHROPIC_BASE_URL"]}/v1/messages", body.encode(), headers)).read()"""
        project = slow_project(tmp_path, before=ask, cases=[{"id": "a", "input": "x", "expect": {"contains": "good"}}])
        project.edit("bot.py", "bad", "good")
        project.kaizen("evaluate", code=0)
        assert sum(started_early(project)) <= 1  # The base's first process.
        assert len(server.requests) == len(project.sql("SELECT 1 FROM trials"))


def arms_that_meet(folder, agent):
    """The agent may write to the folder `shared`, and the working tree makes it answer `good`."""
    cases = [{"id": "a", "input": "x", "expect": {"equals": "good"}}]
    suite = {"agent": {"module": "bot", "method": "reply"}, "gate": {"shared": ["shared"]}, "cases": cases}
    project = Project(folder, {"bot.py": agent, "kaizen.yaml": json.dumps(suite), ".gitignore": "shared"})
    (project.path / "shared").mkdir()
    project.kaizen("baseline", code=0)
    project.edit("bot.py", 'WORD = "bad"', 'WORD = "good"')
    return project


@pytest.mark.slow
@pytest.mark.usefixtures("overlay")
def test_the_base_is_imported_while_the_candidates_first_case_runs(tmp_path):
    agent = """
        import os, time
        WORD = "bad"
        os.makedirs(f"shared/{WORD}", exist_ok=True)

        def reply(_):
            while not os.path.exists("shared/bad"):
                time.sleep(0.05)
            return WORD
    """
    project = arms_that_meet(tmp_path, agent)
    (project.path / "shared/bad").rmdir()
    assert project.json("evaluate", code=0)["gained"] == ["a"]
    assert project.sql("SELECT DISTINCT status FROM trials WHERE arm = 'candidate'") == [{"status": "pass"}]


@pytest.mark.slow
@pytest.mark.usefixtures("overlay")
def test_the_bases_first_process_does_not_keep_a_lock_from_the_candidate(tmp_path):
    agent = """
        import fcntl, threading, time
        WORD = "bad"
        threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
        time.sleep(0.5 if WORD == "good" else 0)
        fcntl.flock(lock := open("shared/lock", "w"), fcntl.LOCK_EX)

        def reply(_):
            return WORD
    """
    project = arms_that_meet(tmp_path, agent)
    assert project.json("evaluate", code=0)["gained"] == ["a"]
    assert project.sql("SELECT DISTINCT status FROM trials WHERE arm = 'candidate'") == [{"status": "pass"}]


def test_spares_start_after_setup_and_do_not_outlive_a_kill(tmp_path):
    log = tmp_path / "imports"
    before = f"import time; open('set-up'); open('{log}', 'a').write('x')"
    settings = {"max_workers": 2, "repeats": 9, "parallel": True}
    project = slow_project(tmp_path, before=before, settings=settings, hooks={"setup": "touch set-up"})
    project.edit("bot.py", "def reply(_):", "def reply(_):\n    time.sleep(99)")
    with project.start("run") as kaizen:
        try:
            wait_for(lambda: log.exists() and len(log.read_text()) > 2)
            time.sleep(0.1)
        finally:
            kaizen.send_signal(signal.SIGKILL)
    assert not project.survivors()
