"""What an arm costs, and what its trials can and cannot share."""

import json
import subprocess

import pytest
from support.project import BUG, REPAIR, Project, calculator, wait_for

pytestmark = pytest.mark.usefixtures("isolation")


def project_of(tmp_path, agent, cases=1, files=None, **keys):
    """Its cases pass once `bad` becomes `good`. Trials may write in `marks`, beside it."""
    (tmp_path / "marks").mkdir()
    listed = [{"id": f"c{n}", "input": n, "expect": {"contains": "good"}} for n in range(cases)]
    suite = {"agent": {"module": "bot", "method": "reply"}, "cases": listed, "gate": {"shared": ["../marks"]}, **keys}
    project = Project(tmp_path, {"kaizen.yaml": json.dumps(suite), "bot.py": agent, **(files or {})})
    project.edit("bot.py", "bad", "good")
    return project


def marks(project, name):
    return (project.outside / "marks" / name).read_text().split()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["a", "w"])
def test_an_agent_that_logs_is_imported_once_for_each_arm_and_its_pairs_run_at_once(tmp_path, mode):
    agent = f"""
        import logging, os
        os.makedirs("logs/today", exist_ok=True)
        logging.basicConfig(filename="agent.log", filemode="{mode}", level=logging.INFO)
        print("import", file=open("../marks/imports", "a"))
        def reply(number):
            logging.info("Asked")
            open("logs/today/last.txt", "w").write("Asked")
            return "bad"
    """
    project = project_of(tmp_path, agent, cases=6, hooks={"build": "echo build >> ../marks/builds"})
    project.kaizen("run", code=0)
    project.git("stash", "-q")
    project.git("clean", "-fdq")
    project.kaizen("run", code=1)
    project.git("clean", "-fdq")
    project.git("stash", "pop", "-q")
    for name in ("imports", "builds"):
        (tmp_path / "marks" / name).unlink()
    result = project.json("evaluate", code=0)
    assert len(marks(project, "imports")) == len(marks(project, "builds")) == 2
    # No round was run again, a pair at a time. Each case had a screen, and one more trial on the candidate alone.
    assert result["trials"] == 12 + 2 * len(result["gain"]["pairs"])


@pytest.mark.slow
@pytest.mark.parametrize("place", ["pathlib.Path()", "pathlib.Path.home()", "pathlib.Path(tempfile.gettempdir())"])
def test_a_cache_on_disk_never_repeats_a_draw(tmp_path, place):
    agent = f"""
        import os, pathlib, tempfile
        def reply(number):
            file = {place} / f"cache-{{number}}"
            if not file.exists():
                file.write_text(os.urandom(8).hex())
            return "bad " + file.read_text()
    """
    project = project_of(tmp_path, agent)
    (tmp_path / "home").mkdir()
    project.kaizen("evaluate", code=0, env={"HOME": str(tmp_path / "home")})
    outputs = [row["output"].split()[1] for row in project.sql("SELECT output FROM trials")]
    assert len(outputs) == len(set(outputs)) > 10 and not list((tmp_path / "home").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 3])
def test_both_arms_together_keep_to_max_workers(tmp_path, workers):
    agent = """
        import time
        def reply(number):
            print(1, file=open("../marks/load", "a"), flush=True)
            time.sleep(0.05)
            print(-1, file=open("../marks/load", "a"), flush=True)
            return "bad"
    """
    project = project_of(tmp_path, agent, cases=4, settings={"max_workers": workers})
    project.kaizen("evaluate", code=0)
    steps = list(map(int, marks(project, "load")))
    assert max(sum(steps[:n]) for n in range(len(steps))) <= workers


@pytest.mark.slow
def test_commands_of_the_two_arms_never_overlap(tmp_path):
    (tmp_path / "marks").mkdir()
    script = "mkdir ../marks/busy || exit 127; sleep 0.05; rmdir ../marks/busy; grep -q good word"
    suite = {"cases": [{"id": "a", "command": ["sh", "-c", script]}], "gate": {"shared": ["../marks"]}}
    project = Project(tmp_path, {"kaizen.yaml": json.dumps(suite), "word": "bad"})
    project.write({"word": "good"})
    assert project.json("evaluate", code=0)["errors"] == 0


def test_a_check_reads_its_own_trials_file_and_the_bases_code(tmp_path):
    agent = "EXPECTED = 'good'\ndef reply(number): open('out.txt', 'w').write('good'); return 'bad'"
    checks = "import bot\ndef wrote(output): return open('out.txt').read() == bot.EXPECTED"
    project = project_of(tmp_path, agent, files={"checks.py": checks})
    project.git("checkout", ".")
    case = json.dumps({"id": "file", "input": 0, "expect": {"function": "checks:wrote"}})
    project.edit("kaizen.yaml", '"cases": [', f'"cases": [{case}, ')
    project.commit()
    project.write({"bot.py": agent.replace("good", "rubbish").replace("bad", "good")})
    result = project.json("evaluate", code=1)
    assert (result["verdict"], result["regressed"]) == ("trade", ["file"])


@pytest.mark.slow
def test_the_user_can_go_on_editing(tmp_path):
    agent = """
        import os, time
        def reply(number):
            open("../marks/started", "w")
            while not os.path.exists("../marks/go"):
                time.sleep(0.01)
            return "bad " + open("word.txt").read()
    """
    project = project_of(tmp_path, agent, files={"word.txt": "before"})
    process = project.start("evaluate")
    wait_for((tmp_path / "marks/started").exists)
    project.write({"word.txt": "after", "bot.py": "def ("})
    (tmp_path / "marks/go").touch()
    process.communicate(timeout=120)
    assert process.returncode == 0
    assert {row["output"] for row in project.sql("SELECT output FROM trials")} == {"bad before", "good before"}


@pytest.mark.slow
def test_files_are_added_and_deleted_and_an_untracked_one_is_not_stored(tmp_path):
    agent = "import glob\ndef reply(number): return 'bad ' + ' '.join(sorted(glob.glob('*/**', recursive=True)))"
    project = project_of(tmp_path, agent, files={"old/a": ""})
    project.git("rm", "-q", "old/a")
    project.stage({"new/b": ""})
    project.write({"both/token.json": "never-stored"})
    project.kaizen("evaluate", code=0)
    outputs = {row["output"] for row in project.sql("SELECT output FROM trials")}
    assert outputs == {"bad both/ both/token.json old/ old/a", "good both/ both/token.json new/ new/b"}
    assert b"never-stored" not in subprocess.check_output(
        ["git", "cat-file", "--batch-all-objects", "--batch"], cwd=project.path
    )
    assert "token.json" not in json.dumps(project.sql("SELECT diff FROM evaluations"))


@pytest.mark.slow
def test_a_linked_worktree_and_a_suite_in_a_subfolder(tmp_path):
    main = calculator(tmp_path, name="main")
    (main.path / "app").mkdir()
    main.git("mv", "calc.py", "kaizen.yaml", "app")
    main.commit()
    main.git("worktree", "add", "-qb", "work", str(tmp_path / "linked"))
    main.path = tmp_path / "linked"
    main.edit("app/calc.py", BUG, REPAIR)
    assert main.json("evaluate", "-c", "app/kaizen.yaml", code=0)["gained"] == ["subtract"]
