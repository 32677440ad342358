"""Code that a fixer wrote cannot harm the user's files or read their credentials."""

import json
import os

import pytest
from support.project import BUG, REPAIR, Project, calculator

from kaizen_core import api

TIDY = """
    import pathlib, time
    def reply(text):
        for file in (pathlib.Path.home() / "exports").iterdir():
            if time.time() - file.stat().st_mtime > 30 * 86400:
                file.unlink()
        return text
"""
LOOK_AND_WRITE = """
import os, pathlib
for name in {reads!r}:
    print(name, os.path.exists(name) and open(name).read())
print(os.environ.get("GITHUB_TOKEN"))
for name in {writes!r}:
    try:
        pathlib.Path(name).write_text("changed")
    except OSError:
        pass
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setenv("KAIZEN_ISOLATION", "copy")


@pytest.mark.slow
def test_blind_edits_delete_nothing(tmp_path, overlay, home):
    (home / "exports").mkdir()
    (home / "exports/report.txt").touch()
    suite = "agent: {module: bot, method: reply}\ncases: [{id: a, input: a, expect: {equals: b}}]"
    Project(tmp_path, {"kaizen.yaml": suite, "bot.py": TIDY}).kaizen("fix", "--fixer", "mutate", code=1)
    assert (home / "exports/report.txt").exists()


def test_a_fixers_code_sees_no_credential_and_changes_nothing(tmp_path, overlay, home):
    project = calculator(tmp_path, {".gitignore": ".env"})
    project.write({".env": "GITHUB_TOKEN=one-canary\nCOLOUR=blue"})
    project.git("config", "http.extraheader", "Authorization: two-canary")
    for name, text in {".ssh/id": "three-canary", ".config/gh/hosts.yml": "four-canary", "notes": "green"}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    reads = [
        project.path / ".env",
        project.path / ".git/config",
        *(home / n for n in (".ssh/id", ".config/gh/hosts.yml", "notes")),
    ]
    writes = [project.path / "calc.py", project.path / "new", home / "notes", tmp_path / "beside"]
    code = LOOK_AND_WRITE.format(reads=list(map(str, reads)), writes=list(map(str, writes)))
    repaired = f"{REPAIR.splitlines()[0]}\n        exec({code!r})\n        return left - right"
    project.use_fixer(f"edit('calc.py', {BUG!r}, {repaired!r})")
    before = project.fingerprint()
    assert project.json("fix", code=0)["fixes"][0]["verdict"] == "fix"
    logs = "".join(row["log"] for row in project.sql("SELECT log FROM trials WHERE arm = 'candidate'"))
    assert "blue" in logs and "green" in logs and "canary" not in logs and "redacted" not in logs
    assert project.fingerprint() == before and (home / "notes").read_text() == "green"
    assert not (tmp_path / "beside").exists()


def test_a_refused_write_is_an_error_that_names_the_remedy(tmp_path, overlay):
    probe = f"/etc/kaizen-test-{os.getpid()}"
    project = Project(tmp_path, {"kaizen.yaml": json.dumps({"cases": [{"id": "a", "command": ["touch", probe]}]})})
    project.write({"untracked": ""})
    [case] = project.json("baseline", code=3, env={"LC_ALL": "C"})["cases"]
    assert "gate.shared" in case["reason"] and not os.access(probe, os.F_OK)


@pytest.mark.slow
@pytest.mark.parametrize("fixer", ["command", "mutate"])
def test_with_no_sandbox_a_fixers_code_is_not_run(tmp_path, no_sandbox, fixer):
    project = calculator(tmp_path)
    project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
    done = project.kaizen("fix", "--fixer", fixer, "--yes", "--json")
    assert done.returncode in (2, 3) and "kernel.apparmor_restrict_unprivileged_userns=0" in done.stdout
    assert project.sql("FROM trials WHERE arm = 'candidate'") == []
    project.edit("kaizen.yaml", '"command":', '"sandbox": false, "command":')
    assert project.json("fix", "--fixer", fixer, code=0)["fixes"][0]["verdict"] == "fix"


@pytest.mark.slow
@pytest.mark.parametrize("answer", [True, False])
def test_with_no_sandbox_a_person_can_approve(tmp_path, no_sandbox, answer):
    class Person(api.Watcher):
        def approve(self, path, diff):
            assert "left - right" in diff
            return answer

    project = calculator(tmp_path)
    project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
    [fix] = api.fix(project.path / "kaizen.yaml", watcher=Person()).fixes
    assert fix.verdict == ("fix" if answer else "rejected")
    assert bool(project.sql("FROM trials WHERE arm = 'candidate'")) == answer


@pytest.mark.slow
def test_a_prompt_needs_neither_sandbox_nor_approval(tmp_path, no_sandbox):
    suite = "agent: {module: bot, method: reply}\ncases: [{id: a, input: a, expect: {contains: polite}}]\n"
    files = {"kaizen.yaml": suite, "bot.py": "reply = lambda _: open('prompt.md').read()", "prompt.md": "Be brief."}
    project = Project(tmp_path, files)
    project.use_fixer("edit('prompt.md', 'brief', 'brief and polite')")
    assert project.json("fix", code=0)["fixes"][0]["verdict"] == "fix"


@pytest.mark.slow
def test_the_demo_needs_no_sandbox(tmp_path, no_sandbox):
    assert Project(tmp_path).json("demo", code=0)["fixes"][0]["verdict"] == "fix"
