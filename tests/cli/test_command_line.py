import json
import os
import pty
import re
import subprocess
import sys

import pytest
from support.model_server import ModelServer, verdicts
from support.project import BUG, REPAIR, Project, calculator

HEAVY = {"anthropic", "duckdb", "git", "github", "mcp", "numpy", "openai", "pandas", "prefect", "pyarrow", "scipy"}
HEAVY |= {"statsmodels", "streamlit", "pydantic"}


@pytest.mark.parametrize(("words", "allowed"), [(["--help"], set()), (["check"], set()), (["run"], {"duckdb", "git"})])
def test_quick_commands_import_nothing_heavy(tmp_path, words, allowed):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from kaizen_core.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *words], cwd=calculator(tmp_path).path, capture_output=True)
    modules = set(done.stdout.decode().splitlines()[-1].split())
    assert "click" in modules and modules & HEAVY == allowed


def test_check_does_not_import_the_agent_and_a_bad_suite_is_exit_2(tmp_path):
    project = calculator(tmp_path, {"calc.py": "open('imported', 'w')"})
    assert "3 cases" in project.kaizen("check", code=0).stdout
    assert sorted(path.name for path in project.path.iterdir()) == [".git", "calc.py", "kaizen.yaml"]
    assert "No case has the tag 'sum'. Did you mean 'sums'?" in project.json("run", "--tag", "sum", code=2)["error"]
    project.edit("kaizen.yaml", "{equals: 42}", "{equal: 42}")
    message = "Error: kaizen.yaml:5: unknown key 'equal' in `expect`. Did you mean 'equals'?\n"
    assert project.kaizen("run", code=2).stderr == message


def test_common_slips_get_their_remedy(tmp_path):
    project = calculator(tmp_path, {"sub/note.txt": "", ".env": "A=Café\nnot a line\n"})
    assert "--config ../kaizen.yaml" in project.kaizen("run", cwd=project.path / "sub", code=2).stderr
    assert "Did you mean 'evaluate'" in project.kaizen("evalute", code=2).stderr
    assert "--repeats" in project.json("run", "--repeats", 0, code=2)["error"]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert ".env:2: left out" in project.kaizen("run", env=ascii_only, code=1).stderr
    for old, new, words in (("solve", "slove", "Did you mean 'solve'"), ("calc", "typo/calc.py", "no file typo/")):
        project.edit("kaizen.yaml", old, new)
        assert words in project.json("run", code=1)["cases"][0]["reason"]


@pytest.mark.slow
def test_a_runners_tests_are_chosen_by_id_glob_and_tag(tmp_path):
    many = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_many(n): assert n\ndef test_one(): assert 1"
    suite = "cases: [{id: t, command: [pytest], adapter: {name: pytest}}]"
    project = Project(tmp_path, {"test_a.py": many, "test_b.py": "def test_b(): assert 1", "kaizen.yaml": suite})
    assert list(project.statuses("run", "--id", "t::test_b.py::test_b", code=0)) == ["t::test_b.py::test_b"]
    assert len(project.statuses("baseline", code=0)) == 4
    for words, number in (("--tag=test_a.py", 3), ("--id=t::test_a.py::test_many", 2), ("--id=t::*one", 1)):
        assert len(project.statuses("run", words, code=0)) == number


def test_what_people_read(tmp_path):
    project = calculator(tmp_path)
    assert project.kaizen("run", code=1).stdout.startswith("""\
2 of 3 cases passed, 1 failed.

  case       status   history   reason
  ─────────────────────────────────────────────────────────
  add        pass     stable
  subtract   fail     failing   equals: Expected 5, got 13.
  multiply   pass     stable

Pass rate 66.7% (95% interval 21% to 94%). 0 errors.
""")
    shown = project.kaizen("show", code=0).stdout
    assert shown.startswith("subtract: fail\n") and "Input\n  9 - 4\n" in shown and "Output\n  13\n" in shown
    project.edit("calc.py", BUG, REPAIR)
    page = project.kaizen("evaluate", "--markdown", code=0).stdout
    assert page.startswith("**Fix: this patch repairs subtract,") and "| base passes | 0 | 0 |\n| base fails |" in page
    assert [run["kind"] for run in project.json("runs", code=0)["runs"]] == ["evaluate", "run"]
    query = "SELECT case_id FROM trials WHERE arm IS NULL AND status = 'fail'"
    assert project.kaizen("sql", query, "--format", "csv", code=0).stdout.split() == ["case_id", "subtract"]
    assert "subtract\n\n1 row." in project.kaizen("sql", query, code=0).stdout
    assert project.json("prune", "--keep", 1, code=0)["removed"] == 1


def test_init_writes_a_suite_that_runs_and_never_overwrites(tmp_path):
    project = Project(tmp_path, {"pytest.ini": "", "test_a.py": "def test_a(): assert 1 + 1 == 2"})
    project.kaizen("init", code=0)
    assert list(project.statuses("run", code=0).values()) == ["pass"]
    assert "never overwritten" in project.kaizen("init", code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "verdict"), [(b"y\n", "fix"), (b"n\n", "rejected")])
def test_at_a_terminal_a_code_edit_asks_first(tmp_path, answer, verdict):
    project = calculator(tmp_path)
    project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
    ours, theirs = pty.openpty()
    process = project.start("fix", "--json", stdin=theirs, stderr=theirs, env={"NO_COLOR": "1", "TERM": "xterm"})
    screen = b""
    while b"[y/N]" not in screen:
        screen += os.read(ours, 1 << 16)
    os.write(ours, answer)
    os.close(theirs)
    with pytest.raises(OSError):  # A terminal says so when its program has gone.
        while os.read(ours, 1 << 16):
            pass
    assert json.loads(process.communicate()[0])["fixes"][0]["verdict"] == verdict
    assert b"return left - right" in screen and b"\x1b[38" not in screen


@pytest.mark.slow
def test_the_spending_cap_stops_resumably_and_the_gate_never_reads_the_judges_cache(tmp_path):
    cases = [{"id": f"c{n}", "input": f"{n} - 1", "expect": {"judge": "Is right."}} for n in range(4)]
    suite = {"agent": {"module": "calc", "method": "solve"}, "cases": cases, "settings": {"max_workers": 1}}
    suite["model"] = {"judge_model": "openai:gpt-4o"}
    project = calculator(tmp_path, {"kaizen.yaml": json.dumps(suite)})
    with ModelServer(lambda request: verdicts(request, "-1" not in request.text)) as server:
        stopped = project.json("run", "--max-cost", 0.0005, env=server.openai_env, code=3)
        assert len(stopped["cases"]) == 2 and "spending cap" in stopped["stopped"]
        whole = project.json("run", "--resume", env=server.openai_env, code=0)
        assert (len(whole["cases"]), len(server.requests), whole["usage"][0]["role"]) == (4, 4, "judge")
        project.edit("calc.py", BUG, REPAIR)
        result = project.json("evaluate", env=server.openai_env, code=1)
        assert result["regressed"] == ["c0"] and len(server.requests) == 4 + result["trials"]


def test_the_demo_needs_no_key_and_no_git_identity(tmp_path):
    project = Project(tmp_path, git=False)
    result = project.json("demo", "--dir", project.path, code=0)
    (fix,) = result["fixes"]
    assert (fix["verdict"], fix["fixer"], fix["cases"]) == ("fix", "mutate", ["refund-on-last-day"])
    project.git("switch", "-q", fix["branch"])
    project.kaizen("run", code=0)


def test_help_groups_the_commands_by_job_with_the_predecessors_last(tmp_path):
    groups = Project(tmp_path, {}, git=False).kaizen("--help", code=0).stdout.split("\n\n")
    names = {group.splitlines()[0]: re.findall(r"(?m)^  ([a-z-]+)  ", group) for group in groups}
    assert names["Judge a change:"] == ["evaluate", "race", "bisect", "compare"]
    assert "test-all" in list(names.values())[-1] and "..." not in "".join(groups[1:])
