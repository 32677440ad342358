"""Choosing cases, and what a run leaves in the store when things go wrong."""

import os
import shutil
import signal
import subprocess

import pytest
from support.project import BUG, KAIZEN, REPAIR, Project, calculator, wait_for

ECHO = {"bot.py": "def reply(text): return text"}


@pytest.mark.slow
def test_names_with_commas_can_be_chosen(tmp_path):
    suite = """
        agent: {module: bot, method: reply}
        cases:
          - {id: "hello, world", tags: ["x,y"], input: a, expect: {equals: b}}
          - {id: hello, tags: [x], input: a, expect: {equals: a}}
          - {id: world, tags: [y], input: a, expect: {equals: a}}
    """
    project = Project(tmp_path, {**ECHO, "kaizen.yaml": suite})
    for words in (("--id", "hello, world"), ("--id", "hello, w*"), ("--id", r"hello\, world"), ("--tag", "x,y")):
        assert list(project.statuses("run", *words)) == ["hello, world"]
    assert list(project.statuses("run", "--id", "hello,world")) == ["hello", "world"]
    project.write({"bot.py": "def reply(text): return 'b'"})
    assert project.json("evaluate", "--failing", "hello, world")["failing"] == ["hello, world"]


@pytest.mark.slow
def test_a_label_is_flaky_only_on_the_same_code(tmp_path):
    project = calculator(tmp_path)

    def label():
        return project.json("run", "--id", "subtract")["cases"][0]["label"]

    assert label() == "failing"
    project.edit("calc.py", BUG, REPAIR)
    assert label() == "stable"
    project.edit("calc.py", REPAIR, REPAIR + " + len(__import__('os').environ.get('NOISE', ''))")
    project.commit()
    assert label() == "stable"
    project.env["NOISE"] = "1"
    assert label() == "flaky"


@pytest.mark.slow
def test_every_trial_says_why_it_ran(tmp_path):
    project = calculator(tmp_path)
    project.kaizen("run", code=1)
    project.edit("calc.py", BUG, REPAIR)
    evaluation = project.json("evaluate", code=0)["evaluation_id"]
    rows = project.sql("SELECT DISTINCT purpose, variant, evaluation_id FROM trials ORDER BY ALL")
    assert [tuple(row.values()) for row in rows] == [
        ("pair", "default", evaluation),
        ("pair", "patch", evaluation),
        ("run", "default", None),
        ("screen", "patch", evaluation),
    ]
    assert project.sql("SELECT DISTINCT status, value FROM checks ORDER BY 1") == [
        {"status": "fail", "value": 0},
        {"status": "pass", "value": 1},
    ]


def test_a_command_that_is_refused_leaves_no_run(tmp_path):
    project = calculator(tmp_path)
    stored = project.json("run", code=1)["run_id"]
    suite = project.read("kaizen.yaml")
    for old, new in (("input: ", "input: 0"), ("{equals: 42}", "{judge: Is right.}")):
        project.write({"kaizen.yaml": suite.replace(old, new)})
        project.kaizen("rescore", code=2)
    project.kaizen("run", code=2)  # The judge has no key.
    assert [run["run_id"] for run in project.json("runs")["runs"]] == [stored]


def test_a_store_that_is_deleted_during_a_run_still_gets_that_run(tmp_path):
    bot = "import shutil\ndef solve(text):\n    shutil.rmtree('.kaizen', ignore_errors=True)\n    return 5"
    project = calculator(tmp_path, {"calc.py": bot})
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "settings: {max_workers: 1}"})
    assert "was deleted during the run" in project.kaizen("run", code=1).stderr
    assert project.sql("SELECT passed, failed, finished_at NOTNULL AS ended FROM runs") == [
        {"passed": 2, "failed": 1, "ended": True}
    ]


def large_outputs(tmp_path, cases, size):
    suite = "agent: {module: bot, method: reply}\ncases:\n"
    suite += "".join(f"  - {{id: c{n}, input: {size}, expect: {{contains: ok}}}}\n" for n in range(cases))
    bot = "import os\ndef reply(size): return 'ok' + os.urandom(size).hex()"
    return Project(tmp_path, {"bot.py": bot, "kaizen.yaml": suite})


@pytest.mark.slow
def test_ctrl_c_while_the_part_is_written_is_a_clean_stop(tmp_path):
    project = large_outputs(tmp_path, 150, 500_000)
    process = project.start("run")
    wait_for((project.path / ".kaizen/parts/draft.tmp").exists)
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 130 and "Traceback" not in stderr
    assert project.sql("SELECT count(*) AS n FROM trials") == [{"n": 150}]


@pytest.mark.slow
@pytest.mark.parametrize("keep", [0, 2])
def test_prune_frees_space_on_a_full_disk(tmp_path, keep):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    project = large_outputs(tmp_path, 20, 10_000)
    script = f"""
        mkdir .kaizen; mount -t tmpfs -o size=1500k tmpfs .kaizen
        while {KAIZEN} run >/dev/null; do :; done
        cat /dev/zero > .kaizen/filler
        set -e
        {KAIZEN} prune --keep {keep} >/dev/null
        {KAIZEN} sql 'SELECT count(*) FROM runs' --format csv | tail -1
        df --output=avail -k .kaizen | tail -1
    """
    env = os.environ | project.env
    done = subprocess.run([*unshare, "sh", "-c", script], cwd=project.path, env=env, capture_output=True, text=True)
    runs, free = map(int, done.stdout.split())
    assert runs == keep and free > 200, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [("--id", "t::test_a.py::*"), ("--id", "t::test_a.py"), ("--tag", "test_a.py"), ("--id", "t::*_a.py::test_*")],
)
def test_a_filter_finds_tests_that_have_never_run(tmp_path, words):
    files = {"test_a.py": "def test_old(): pass\n", "test_b.py": "def test_other(): assert 0"}
    project = Project(tmp_path, files | {"kaizen.yaml": "cases: [{id: t, command: [pytest], adapter: {name: pytest}}]"})
    project.kaizen("run", code=1)
    project.write({"test_a.py": files["test_a.py"] + "def test_new(): assert 0"})
    assert project.statuses("run", *words, code=1) == {
        "t::test_a.py::test_old": "pass",
        "t::test_a.py::test_new": "fail",
    }


@pytest.mark.slow
def test_a_run_under_which_the_checkout_changes_is_no_baseline(tmp_path):
    project = calculator(
        tmp_path, {"note.txt": "", "calc.py": "def solve(text): return open('note.txt', 'w').write('x')"}
    )
    assert project.json("run", code=1)["dirty"]
    project.git("checkout", ".")
    assert "Taking a baseline" in project.kaizen("compare", "HEAD", "HEAD", code=0).stderr
