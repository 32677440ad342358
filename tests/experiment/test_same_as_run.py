"""A differential test: on every shape of project, the gate's verdict is what `kaizen run` shows before and after.

Each shape has a case `sum`, which fails until `1 + 1` becomes `1 + 2`, and cases `greet-N`, which pass until `Hello`
becomes `Bye`.
"""

import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
from typing import NamedTuple

import pytest
from support.project import Project

AGENT = {"module": "bot", "method": "reply"}
CASES = [
    {"id": "sum", "input": "sum", "expect": {"equals": 3}},
    *({"id": f"greet-{n}", "input": "greet", "expect": {"contains": "Hello Ada"}} for n in (1, 2)),
]
GREETS = ["greet-1", "greet-2"]


class Shape(NamedTuple):
    sum_file: str = "bot.py"
    greeting_file: str = "bot.py"
    sum_id: str = "sum"
    greet_ids: list[str] = GREETS
    made: tuple[str, ...] = ()
    """Empty folders that a run makes, and that the next must not find."""


def bot(greeting='"Hello"', name='"Ada"', before=""):
    return f"""import glob, os, pathlib, sqlite3
{before}
def reply(text):
    return 1 + 1 if text == "sum" else {greeting} + " " + {name}
"""


def commit(project, files, ignore="", **suite):
    text = json.dumps({"agent": AGENT, "cases": CASES, **suite})
    project.write({"kaizen.yaml": text, ".gitignore": ignore, "README.md": "A project.\n", **files})
    project.commit()


def ignored_database(project, home):
    commit(project, {"bot.py": bot(name='sqlite3.connect("data/db").execute("SELECT * FROM t").fetchone()[0]')}, "data")
    (project.path / "data").mkdir()
    with sqlite3.connect(project.path / "data/db") as db:
        db.executescript("CREATE TABLE t (name); INSERT INTO t VALUES ('Ada')")
    return Shape()


def untracked_files(project, home):
    commit(project, {"bot.py": bot(name="helper.name()", before="import helper")})
    project.write({"helper.py": "import glob\nname = lambda: open(glob.glob('*.txt')[0]).read()", "a.txt": "Ada"})
    return Shape()


def ignored_env_file(project, home):
    commit(project, {"bot.py": bot(name='open(".env.development").read()[5:]')}, ".env*")
    project.write({".env.development": "NAME=Ada"})
    return Shape()


def absolute_paths(project, home):
    write = f'open("{project.path}/memory.txt", "a").write("x")'
    commit(
        project,
        {"bot.py": bot(f'open("{project.path}/prompt.md").read()', before=write), "prompt.md": "Hello"},
        "memory.txt",
    )
    return Shape(greeting_file="prompt.md")


def absolute_link(project, home):
    commit(project, {"bot.py": bot('open("current").read()'), "prompt.md": "Hello"}, "current")
    (project.path / "current").symlink_to(project.path / "prompt.md")
    return Shape(greeting_file="prompt.md")


def neighbouring_folder(project, home):
    commit(project, {"bot.py": bot(name='open("../name.txt").read()')})
    (project.outside / "name.txt").write_text("Ada")
    return Shape()


def editable_install(project, home, place=None):
    commit(project, {"bot.py": "from mylib import reply", "lib/mylib/__init__.py": bot()}, ".venv")
    place = place or project.path / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", place], check=True)
    (next(place.glob("lib/*/site-packages")) / "mylib.pth").write_text(str(project.path / "lib"))
    return Shape("lib/mylib/__init__.py", "lib/mylib/__init__.py")


def activated_environment(project, home):
    project.env["VIRTUAL_ENV"] = str(project.outside / "env")
    return editable_install(project, home, project.outside / "env")


def built_output(project, home):
    hooks = {"build": "mkdir -p dist && cp src/bot.py dist/built.py"}
    commit(project, {"src/bot.py": bot()}, "dist", agent=AGENT | {"module": "dist/built.py"}, hooks=hooks)
    return Shape("src/bot.py", "src/bot.py")


def submodule(project, home):
    prompts = Project(project.outside, {"greeting.md": "Hello"}, name="prompts")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", prompts.path, "prompts")
    commit(project, {"bot.py": bot('open("prompts/greeting.md").read()')})
    return Shape(greeting_file="prompts/greeting.md")


def state_files(project, home):
    keep = """
def kept(text):
    for file in (pathlib.Path("state/last"), pathlib.Path.home() / ".cache/bot/last"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (pathlib.Path.home() / "old.txt").unlink(missing_ok=True)
    return text
"""
    name = 'kept((pathlib.Path.home() / ".name").read_text())'
    commit(project, {"bot.py": bot(name=name, before=keep)}, "state")
    (home / ".name").write_text("Ada")
    return Shape()


def hooks_and_a_check_that_reads_a_file(project, home):
    agent = bot(name='open("out/name").read()') + 'def write(text): open("out/answer", "w").write(str(reply(text)))'
    checks = 'def has(output, expected): return expected in open("out/answer").read()'
    cases = [
        case | {"expect": {"function": "checks:has"}, "expected_output": "3" if case["id"] == "sum" else "Hello Ada"}
        for case in CASES
    ]
    hooks = {"setup": "mkdir -p out; printf Ada > out/name", "reset": "rm -f out/answer", "teardown": "rm -r out"}
    commit(project, {"bot.py": agent, "checks.py": checks}, agent=AGENT | {"method": "write"}, cases=cases, hooks=hooks)
    return Shape()


def custom_target(project, home):
    target = """
        import bot
        from kaizen_core.records.trial import Trace
        class Direct:
            def __init__(self, agent, workspace): pass
            def run(self, case, timeout): return Trace(output=bot.reply(case.input))
            def close(self): pass
    """
    commit(project, {"bot.py": bot(), "direct.py": target}, agent={"target": "direct:Direct"})
    return Shape()


def pytest_suite(project, home):
    tests = "from bot import reply\ndef test_sum(): assert reply('sum') == 3\n"
    tests += "def test_greet(): assert reply('greet') == 'Hello Ada'"
    case = {"id": "t", "command": ["pytest", "-q"], "adapter": {"name": "pytest"}, "deterministic": True}
    commit(project, {"bot.py": bot(name='open("name.txt").read()'), "test_bot.py": tests}, "name.txt", cases=[case])
    project.write({"name.txt": "Ada"})
    return Shape(sum_id="t::test_bot.py::test_sum", greet_ids=["t::test_bot.py::test_greet"])


def node(project, home):
    if not shutil.which("node"):
        pytest.skip("needs Node")
    agent = """
        import fs from "fs"; import name from "name";
        export default text => {
            fs.writeFileSync("node_modules/name/generated.txt", text);
            return text === "sum" ? 1 + 1 : "Hello" + " " + name;
        };
    """
    cases = [case | {"deterministic": True} for case in CASES]
    commit(project, {"bot.mjs": agent}, "node_modules", agent={"module": "bot.mjs"}, cases=cases)
    project.write({"node_modules/name/index.js": "module.exports = 'Ada'"})
    return Shape("bot.mjs", "bot.mjs")


def git_commands(project, home):
    before = "import subprocess\nsubprocess.run(['git', 'tag', '-f', 'seen'], capture_output=True)"
    commit(project, {"bot.py": bot(name="subprocess.getoutput('git config agent.name')", before=before)})
    project.git("config", "agent.name", "Ada")
    return Shape()


def renamed_folder(project, home):
    before = "def swapped(): os.rename('index', 'old'); os.rename('old', 'index'); return open('index/name').read()"
    commit(project, {"bot.py": bot(name="swapped()", before=before)}, "index", settings={"max_workers": 1})
    project.write({"index/name": "Ada"})
    return Shape()


def file_moved_from_the_temporary_folder(project, home):
    before = "import tempfile\nos.replace(tempfile.mkstemp()[1], 'saved')"
    commit(project, {"bot.py": bot(before=before)}, "saved")
    return Shape()


def path_through_a_link(project, home):
    (link := project.outside / "code").symlink_to(project.path)
    agent = bot('open(os.environ["PROMPT"]).read()', before='open(os.environ["PROMPT"] + ".bak", "w").close()')
    commit(project, {"bot.py": agent, "prompt.md": "Hello"}, ".env\n*.bak")
    project.write({".env": f"PROMPT={link}/prompt.md"})
    return Shape(greeting_file="prompt.md")


def empty_folder(project, home):
    agent = bot().replace("    return", "    text == 'sum' and os.mkdir('made')\n    return")
    commit(project, {"bot.py": agent})
    return Shape(made=("made",))


def data_named_fixtures(project, home):
    commit(project, {"bot.py": bot('open("shop/fixtures/greeting").read()'), "shop/fixtures/greeting": "Hello"})
    return Shape(greeting_file="shop/fixtures/greeting")


SHAPES = [
    *(renamed_folder, file_moved_from_the_temporary_folder, path_through_a_link, empty_folder, data_named_fixtures),
    *(ignored_database, untracked_files, ignored_env_file, absolute_paths, absolute_link, neighbouring_folder),
    *(editable_install, activated_environment, built_output, submodule, state_files),
    *(hooks_and_a_check_that_reads_a_file, custom_target, pytest_suite, node, git_commands),
]


def contents(*folders):
    """Git may gain objects, which nothing points to."""
    files = (file for folder in folders for file in folder.rglob("*") if {".kaizen", "objects"}.isdisjoint(file.parts))
    return {file: file.is_file() and hashlib.sha256(file.read_bytes()).digest() for file in files}


@pytest.mark.slow
@pytest.mark.parametrize("make", SHAPES, ids=lambda make: make.__name__)
def test_the_verdict_is_what_run_shows_and_nothing_is_changed(tmp_path, isolation, make):
    project, home = Project(tmp_path), tmp_path / "home"
    home.mkdir()
    (home / "old.txt").touch()
    project.env["HOME"] = str(home)
    shape = make(project, home)

    def evaluate():
        before = contents(project.path, home)
        result = project.json("evaluate")
        assert contents(project.path, home) == before
        return result.get("verdict", result), result.get("gained"), result.get("regressed")

    def failures_of_run():
        statuses = project.statuses()
        for name in shape.made:
            (project.path / name).rmdir()
        return [name for name, status in statuses.items() if status != "pass"]

    # The gate goes first, so that it cannot lean on anything that `run` has stored or left behind.
    project.edit("README.md", "A project", "The project")
    assert evaluate() == ("rejected", [], [])
    project.edit(shape.sum_file, "1 + 1", "1 + 2")
    assert evaluate() == ("fix", [shape.sum_id], [])
    assert failures_of_run() == []
    project.edit(shape.greeting_file, "Hello", "Bye")
    verdict, gained, regressed = evaluate()
    assert (gained, regressed) == ([shape.sum_id], shape.greet_ids)
    # Where it breaks more than it repairs, the pairs may also be enough to show that it is worse overall.
    [[finding]] = map(dict.values, project.sql("SELECT finding FROM evaluations ORDER BY seq DESC LIMIT 1"))
    assert verdict == ("rejected" if finding == "worse" else "trade")
    assert finding != "worse" or len(regressed) > 1
    assert failures_of_run() == shape.greet_ids
    assert not list((tmp_path / "tmp").glob("kaizen-*"))
