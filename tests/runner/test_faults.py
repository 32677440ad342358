import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.project import Project, calculator, wait_for

HOSTILE = """
    import ctypes, os, re, subprocess, sys, time

    def reply(what):
        if what == "hang": time.sleep(600)
        if what == "hang-in-c": re.match("(a+)+$", "a" * 64 + "b")
        if what == "segfault": ctypes.string_at(0)
        if what == "exit": sys.exit(0)
        if what == "hard-exit": os._exit(0)
        if what == "kill-group": os.killpg(0, 9)
        if what == "raise": raise ValueError("\\x1b[31m[bold]no\\x00 ]]> <x>")
        if what == "stdin": return input()
        if what == "flood":
            while True: print("x" * 65536)
        if what == "huge": return "x" * 40_000_000
        if what == "noisy": print("{}\\n" * 500_000)
        if what == "child": subprocess.Popen(["sleep", "600"])
        if what == "daemon": subprocess.Popen(["sleep", "600"], start_new_session=True)
        if what == "close-stdout": sys.stdout.close()
        if what == "bytes": return b"ok \\xff"
        if what == "surrogate": return "ok \\ud800"
        if what == "nan": return ["ok", float("nan"), 10**30]
        if what == "cycle":
            loop = ["ok"]
            loop.append(loop)
            return loop
        return "ok"
"""
FAILS = ["hang", "hang-in-c", "segfault", "exit", "hard-exit", "kill-group", "raise", "stdin", "flood", "huge"]
PASSES = ["noisy", "child", "daemon", "close-stdout", "bytes", "surrogate", "nan", "cycle"]


def suite_of(inputs, **keys):
    cases = [{"id": f"{text}-{n}", "input": text, "expect": {"matches": "ok"}} for n, text in enumerate(inputs)]
    return json.dumps({"agent": {"module": "bot", "method": "reply"}, "cases": cases, **keys})


def test_a_hostile_agent_spoils_only_its_own_case(tmp_path):
    inputs = [text for fault in FAILS + PASSES for text in (fault, "fine")]
    project = Project(tmp_path, {"bot.py": HOSTILE, "kaizen.yaml": suite_of(inputs, settings={"timeout": 5})})
    done = project.kaizen("run", "--all", "--junit", tmp_path / "junit.xml", code=1)
    rows = {
        row["case_id"]: row for row in project.sql("SELECT case_id, status, output[:50] AS output, reason FROM trials")
    }
    expected = {f"{text}-{n}": "fail" if text in FAILS else "pass" for n, text in enumerate(inputs)}
    assert {name: row["status"] for name, row in rows.items()} == expected
    by_fault = {name.rpartition("-")[0]: row for name, row in rows.items()}
    assert "timed out" in by_fault["hang-in-c"]["reason"] and "signal 11" in by_fault["segfault"]["reason"]
    assert (by_fault["bytes"]["output"], by_fault["cycle"]["output"]) == ("<bytes ok \\xff>", '["ok", "<cycle>"]')
    assert "\x1b" not in done.stdout and "\\x1b[31m[bold]no" in done.stdout
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == len(FAILS)
    assert project.survivors(0) == []


def test_in_a_large_suite_faults_and_logs_stay_with_their_own_case(tmp_path):
    """Quick cases of a large suite go to a worker many at a time."""
    odd = {13: "hard-exit", 14: "segfault", 200: "hang", 333: "raise"}
    inputs = [odd.get(n, f"say{n}" if n % 7 == 0 else "fine") for n in range(600)]
    agent = (
        HOSTILE
        + f"""
    plain = reply
    def reply(what):
        with open({str(tmp_path / "calls")!r}, "a") as log:
            log.write("x")
        if what.startswith("say"):
            os.write(2, what.encode())
        return plain(what)
    """
    )
    project = Project(tmp_path, {"bot.py": agent, "kaizen.yaml": suite_of(inputs, settings={"timeout": 2})})
    statuses = project.statuses("run", code=1)
    assert list(statuses.values()) == ["fail" if n in odd else "pass" for n in range(600)]
    rows = project.sql("SELECT input, log FROM trials WHERE status = 'pass'")
    assert [row for row in rows if row["log"] != (row["input"] if row["input"] != "fine" else "")] == []
    assert len(rows) == 596 and len((tmp_path / "calls").read_text()) == 600


def waiting_project(tmp_path):
    """Case 3 of 6 blocks until the file `go` exists."""
    agent = f"""
        import os, subprocess, time
        def reply(what):
            with open({str(tmp_path / "calls")!r}, "a") as log:
                log.write(what + "\\n")
            if what == "wait" and not os.path.exists({str(tmp_path / "go")!r}):
                subprocess.Popen(["sleep", "600"], start_new_session=True)
                open({str(tmp_path / "waiting")!r}, "w")
                time.sleep(600)
            return "ok"
    """
    return Project(
        tmp_path,
        {
            "bot.py": agent,
            "kaizen.yaml": suite_of([*"ab", "wait", *"cde"], settings={"max_workers": 1}, gate={"shared": [".."]}),
        },
    )


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_without_paying_twice(tmp_path, sent):
    project = waiting_project(tmp_path)
    process = project.start("run")
    wait_for((tmp_path / "waiting").exists)
    process.send_signal(sent)
    _, stderr = process.communicate(timeout=30)
    assert sent == signal.SIGKILL or (process.returncode == 130 and "--resume" in stderr)
    assert project.survivors() == []
    (tmp_path / "go").touch()
    assert list(project.statuses("run", "--resume", code=0).values()) == ["pass"] * 6
    assert (tmp_path / "calls").read_text().split() == ["a", "b", "wait", "wait", "c", "d", "e"]
    assert project.sql("SELECT count(*) AS n, count(DISTINCT run_id) AS runs FROM trials") == [{"n": 6, "runs": 1}]
    assert "no interrupted run" in project.kaizen("run", "--resume", code=2).stderr


def test_a_run_is_not_resumed_on_other_code(tmp_path):
    project = waiting_project(tmp_path)
    process = project.start("run")
    wait_for((tmp_path / "waiting").exists)
    process.kill()
    process.communicate()
    assert "`.env` have changed" in project.kaizen("run", "--resume", code=2, env={"MODEL": "another"}).stderr
    project.edit("bot.py", '"ok"', '"ok!"')
    assert "have changed" in project.kaizen("run", "--resume", code=2).stderr


def test_a_baseline_is_resumed_on_its_commit(tmp_path):
    project = waiting_project(tmp_path)
    project.edit("bot.py", '"ok"', '"wrong"')
    process = project.start("baseline")
    wait_for((tmp_path / "waiting").exists)
    process.kill()
    process.communicate()
    (tmp_path / "go").touch()
    assert list(project.statuses("run", "--resume", code=0).values()) == ["pass"] * 6


def test_only_errors_are_retried(tmp_path):
    program, log = tmp_path / "late", tmp_path / "log"
    cases = [{"id": "once", "command": ["sh", "-c", f"echo x >> {log}"]}, {"id": "late", "command": [str(program)]}]
    project = Project(tmp_path, {"kaizen.yaml": json.dumps({"cases": cases})})
    assert project.statuses("run", code=3) == {"once": "pass", "late": "error"}
    program.symlink_to("/bin/sh")
    assert project.statuses("run", "--retry-errors", code=0) == {"once": "pass", "late": "pass"}
    assert log.read_text() == "x\n"
    assert project.sql("SELECT passed, errors FROM runs") == [{"passed": 2, "errors": 0}]


def test_a_case_is_not_failed_by_what_came_before_it(tmp_path):
    agent = """
        import os, sys
        def reply(what):
            was = os.path.exists("bot.py") and "MODE" not in os.environ and not sys.stdout.closed
            exec(what)
            return "ok" if was else "spoilt"
    """
    suite = json.loads(
        suite_of(["os.chdir('/')", "os.environ['MODE'] = 'x'", "sys.stdout.close()", "1"], settings={"max_workers": 1})
    )
    suite["cases"] += [
        {"id": "a", "command": ["no-such-program"]},
        {"id": "b", "command": ["false"], "depends_on": "a"},
    ]
    project = Project(tmp_path, {"bot.py": agent, "kaizen.yaml": json.dumps(suite)})
    assert list(project.statuses("run", code=3).values()) == ["pass"] * 4 + ["error"] * 2


def test_hooks_run_in_order_after_a_crash_and_a_time_out(tmp_path):
    def say(word):
        return f"echo {word} >> {tmp_path}/log"

    suite = json.loads(
        suite_of(["segfault", "hang", "fine"], hooks={name: say(name) for name in ("setup", "reset", "teardown")})
    )
    suite["cases"][1] |= {"timeout": 0.3, "hooks": {"setup": say("own-setup"), "teardown": say("own-teardown")}}
    suite["cases"][2] |= {"hooks": {"setup": "echo no database; false"}}
    result = Project(tmp_path, {"bot.py": HOSTILE, "kaizen.yaml": json.dumps(suite)}).json("run", code=1)
    assert [case["status"] for case in result["cases"]] == ["fail", "fail", "error"]
    assert "no database" in result["cases"][2]["reason"]
    assert (tmp_path / "log").read_text().split() == [
        "setup",
        "reset",
        "own-setup",
        "own-teardown",
        "reset",
        "reset",
        "teardown",
    ]


def test_secrets_reach_neither_store_nor_screen(tmp_path):
    secrets = {"real": "correct-horse-battery", "file": "hunter2-from-file", "shape": "ghp_" + "a1" * 18}
    agent = """
        import os
        def solve(question):
            text = f"{os.environ['MY_API_KEY']} {os.environ['DB_PASSWORD']}\\n" + "ghp_" + "a1" * 18
            print(text, "GITHUB_TOKEN" in os.environ)
            if "+" in question:
                raise RuntimeError(text)
            return {"leak": text}
    """
    project = calculator(tmp_path, {"calc.py": agent, ".gitignore": ".env"})
    project.write(
        {".env": f"\ufeffDB_PASSWORD={secrets['file']}\r\nMY_API_KEY=loses\r\nGITHUB_TOKEN=forge-token\r\n".encode()}
    )
    env = {"MY_API_KEY": secrets["real"], "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    seen = project.kaizen("run", "--json", "--junit", tmp_path / "junit.xml", env=env, code=1).stdout
    seen += (tmp_path / "summary.md").read_text() + (tmp_path / "junit.xml").read_text()
    stored = json.dumps(project.sql("FROM trials")) + json.dumps(project.sql("FROM checks"))
    assert [name for name, secret in secrets.items() if secret in seen + stored] == []
    assert "[redacted] [redacted]\\n[redacted] False" in stored


def test_a_share_of_cases_may_be_enough_but_errors_never_count(tmp_path):
    project = calculator(tmp_path)
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "settings: {min_pass_rate: 0.6}\n"})
    assert "meets min_pass_rate" in project.json("run", code=0)["summary"]
    project.edit("kaizen.yaml", "{equals: 42}", "{function: 'no:where'}")
    assert project.json("run", code=3)["errors"] == 1


def test_rescore_applies_new_checks_without_the_agent(tmp_path):
    project = calculator(tmp_path)
    first = project.json("run", code=1)["run_id"]
    project.write({"calc.py": "raise SystemExit"})
    project.edit("kaizen.yaml", "9 - 4, expect: {equals: 5}", "9 - 4, expect: {equals: 13}")
    project.edit("kaizen.yaml", "6 * 7", "7 * 6")
    assert project.statuses("rescore", first, code=0) == {"add": "pass", "subtract": "pass"}


def test_a_read_only_folder_gets_a_message(tmp_path):
    project = calculator(tmp_path)
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", project.path, project.path] if os.geteuid() == 0 else []
    project.path.chmod(0o555)
    command = [*read_only, Path(sys.executable).with_name("kaizen"), "run"]
    done = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    project.path.chmod(0o755)
    assert done.returncode in (2, 3) and ".kaizen" in done.stderr and "Traceback" not in done.stderr
