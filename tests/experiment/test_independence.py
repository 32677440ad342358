"""The gate's trials must be independent, and must run the right code."""

import json
import subprocess
import sys
import textwrap

import pytest
from support.project import BUG, CALCULATOR, CALCULATOR_SUITE, REPAIR, Project, calculator

pytestmark = pytest.mark.usefixtures("isolation")

FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "mylib":
            return importlib.util.spec_from_file_location(name, {folder!r} + "/mylib/__init__.py")
sys.meta_path.append(Finder())
"""
PYTESTS = """
    from calc import solve
    def test_add(): assert solve("2 + 3") == 5
    def test_subtract(): assert solve("9 - 4") == 5
    def test_multiply(): assert solve("6 * 7") == 42
"""
PYTEST_SUITE = "cases: [{id: t, command: [pytest, -q], adapter: {name: pytest}, deterministic: true}]\n"


def evaluate_repair(project, file="calc.py", code=0):
    project.edit(file, BUG, REPAIR)
    return project.json("evaluate", code=code)


@pytest.mark.slow
@pytest.mark.parametrize("style", ["path", "finder"])
def test_an_editable_install_does_not_hide_either_arm(tmp_path, style):
    script = "import mylib, site; open(site.getsitepackages()[0] + '/new.pth', 'w'); assert mylib.solve('9 - 4') == 5"
    command = f"  - {json.dumps({'id': 'command', 'command': ['env', 'PYTHONPATH=.', 'python', '-c', script]})}\n"
    files = {"calc.py": "from mylib import solve", "lib/mylib/__init__.py": CALCULATOR, ".gitignore": ".venv"}
    project = calculator(tmp_path, files | {"kaizen.yaml": textwrap.dedent(CALCULATOR_SUITE) + command})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"], check=True)
    packages, folder = next(project.path.glob(".venv/lib/*/site-packages")), str(project.path / "lib")
    (packages / "finder.py").write_text(FINDER.format(folder=folder))
    (packages / "mylib.pth").write_text(folder if style == "path" else "import finder")
    assert evaluate_repair(project, "lib/mylib/__init__.py")["gained"] == ["subtract", "command"]
    assert not (packages / "new.pth").exists()


MEMOS = {
    "memory": "import functools, random\ndraw = functools.cache(random.random)",
    "worktree": """
import os, random
def draw():
    if not os.path.exists("memo"):
        open("memo", "w").write(str(random.random()))
    return open("memo").read()""",
    "import": "import random\nMOOD = random.random()\ndraw = lambda: MOOD",
    "generator": "import random\ndraw = random.Random().random",
    "numpy": "import numpy\ndraw = numpy.random.default_rng().random",
    "numpy-global": "import numpy.random\ndraw = numpy.random.random",
}


@pytest.mark.slow
@pytest.mark.parametrize("memo", MEMOS)
def test_one_lucky_draw_is_never_counted_twice(tmp_path, memo):
    suite = "agent: {module: bot, method: reply}\ncases: [{id: a, input: x, expect: {contains: good}}]"
    project = Project(tmp_path, {"kaizen.yaml": suite, "bot.py": MEMOS[memo] + "\nreply = lambda _: f'bad {draw()}'"})
    project.edit("bot.py", "bad", "good")
    project.kaizen("evaluate", code=0)
    outputs = [row["output"] for row in project.sql("SELECT output FROM trials WHERE arm IS NOT NULL")]
    assert len(outputs) == len(set(outputs)) > 8


@pytest.mark.slow
def test_an_answer_kept_on_disk_is_not_shared_by_a_rounds_pairs(tmp_path):
    cases = [{"id": f"c{n}", "input": n, "expect": {"contains": "good"}} for n in range(3)]
    suite = json.dumps({"agent": {"module": "bot", "method": "reply"}, "cases": cases, "settings": {"max_workers": 1}})
    project = Project(
        tmp_path, {"kaizen.yaml": suite, "bot.py": MEMOS["worktree"] + "\nreply = lambda _: f'bad {draw()}'"}
    )
    project.edit("bot.py", "bad", "good")
    pairs = project.json("evaluate", code=0)["gain"]["pairs"]
    (row,) = project.sql("SELECT count(DISTINCT output) AS draws FROM trials WHERE arm = 'base'")
    assert row["draws"] >= len(pairs) > 4


@pytest.mark.slow
def test_both_arms_have_one_hash_seed(tmp_path):
    project = calculator(tmp_path, {"calc.py": "solve = lambda _: hash('text')"})
    project.stage({"README.md": "An edit."})
    project.kaizen("evaluate", code=1)
    project.kaizen("evaluate", code=1)
    rows = project.sql("SELECT DISTINCT arm, output FROM trials WHERE arm IS NOT NULL")
    assert {row["arm"] for row in rows} == {"base", "candidate"} and len({row["output"] for row in rows}) == 1


@pytest.mark.slow
def test_a_stale_baseline_does_not_hide_harm(tmp_path):
    project = calculator(tmp_path, {"calc.py": "import os\nos.environ['READY']" + textwrap.dedent(CALCULATOR)})
    project.kaizen("baseline", code=0)
    project.edit("calc.py", "left * right", "left")
    project.env["READY"] = "1"
    assert evaluate_repair(project, code=1)["regressed"] == ["multiply"]


@pytest.mark.slow
def test_a_path_in_the_environment_leads_to_the_arms_own_file(tmp_path):
    agent = "import os\nexec(open(os.environ['RULES']).read())"
    project = calculator(tmp_path, {"calc.py": agent, "rules.txt": CALCULATOR, ".gitignore": ".env"})
    project.write({".env": f"RULES={project.path}/rules.txt", "credentials.json": '{"word": "open-sesame"}'})
    assert evaluate_repair(project, "rules.txt")["gained"] == ["subtract"]
    assert "open-sesame" not in json.dumps(project.sql("FROM evaluations"))


@pytest.mark.slow
def test_an_argument_that_names_the_checkout_leads_to_the_arms_own_tree(tmp_path):
    project = Project(tmp_path, {"answer.txt": "bad"})
    command = ["sh", "-c", 'grep -q good "$0/answer.txt"', str(project.path)]
    project.write({"kaizen.yaml": json.dumps({"cases": [{"id": "a", "command": command}]})})
    project.commit()
    project.write({"answer.txt": "good"})
    assert project.json("evaluate", code=0)["gained"] == ["a"]


@pytest.mark.slow
def test_each_arm_has_its_own_commit_of_a_submodule(tmp_path):
    library = calculator(tmp_path, name="library")
    project = calculator(tmp_path, {"calc.py": "from lib.calc import solve"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib")
    project.commit()
    project.edit("lib/calc.py", BUG, REPAIR)
    project.git("-C", "lib", "commit", "-qam", "Repair")
    assert project.json("evaluate", code=0)["gained"] == ["subtract"]


@pytest.mark.slow
def test_stale_bytecode_and_ignored_files(tmp_path):
    reads = "import json, os\nassert json.load(open('data/n.json')) == int(os.environ['N'])\n"
    reads += "assert 'N=' in open('.env').read()\n"
    reads += "assert 'forge' not in open('.env').read() + str(os.environ.values())\n"
    project = calculator(
        tmp_path, {".gitignore": ".env\ndata\n__pycache__", "calc.py": reads + textwrap.dedent(CALCULATOR)}
    )
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "gate: {copy: [data]}\n"})
    project.commit()
    project.write({".env": "N=1\nGH_TOKEN=forge-token", "data/n.json": "1"})
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", project.path], check=True
    )
    assert evaluate_repair(project)["gained"] == ["subtract"]


@pytest.mark.slow
@pytest.mark.parametrize("declared", [True, False])
def test_a_case_is_run_with_those_that_it_depends_on(tmp_path, declared):
    agent = "notes = []\ndef reply(text):\n    notes.append(text)\n    return 'wrong' if text == 'recall' else text\n"
    cases = [
        {"id": "tell", "input": "blue", "expect": {"equals": "blue"}},
        {"id": "recall", "input": "recall", "expect": {"equals": "blue"}, "depends_on": ["tell"] * declared},
    ]
    suite = {"agent": {"module": "bot", "method": "reply"}, "cases": cases, "settings": {"parallel": declared}}
    project = Project(tmp_path, {"bot.py": agent, "kaizen.yaml": json.dumps(suite)})
    project.edit("bot.py", "'wrong'", "notes[0]")
    assert project.json("evaluate", code=0)["gained"] == ["recall"]


@pytest.mark.slow
def test_harm_to_a_command_that_needs_an_earlier_build_is_seen(tmp_path):
    commands = (
        "  - {id: build, command: [cp, source.txt, built.txt]}\n  - {id: use, command: [grep, good, built.txt]}\n"
    )
    files = {
        "source.txt": "good",
        ".gitignore": "built.txt",
        "kaizen.yaml": textwrap.dedent(CALCULATOR_SUITE) + commands,
    }
    project = calculator(tmp_path, files)
    project.write({"source.txt": "bad"})
    assert evaluate_repair(project, code=1)["regressed"] == ["use"]


@pytest.mark.slow
@pytest.mark.parametrize("new", ["def gone_multiply", "import pytest\n@pytest.mark.skip\ndef test_multiply"])
def test_a_test_that_is_removed_or_skipped_is_a_loss(tmp_path, new):
    project = calculator(tmp_path, {"test_calc.py": PYTESTS, "kaizen.yaml": PYTEST_SUITE})
    project.edit("test_calc.py", "def test_multiply", new)
    result = evaluate_repair(project, code=1)
    assert (result["verdict"], result["regressed"]) == ("trade", ["t::test_calc.py::test_multiply"])


@pytest.mark.slow
def test_a_new_test_is_run_on_the_base_too(tmp_path):
    project = calculator(
        tmp_path, {"test_calc.py": PYTESTS.replace("def test_sub", "def sub"), "kaizen.yaml": PYTEST_SUITE}
    )
    project.write({"test_calc.py": PYTESTS})
    assert evaluate_repair(project)["gained"] == ["t::test_calc.py::test_subtract"]


def test_a_deterministic_case_needs_one_pair(tmp_path):
    project = calculator(tmp_path)
    project.edit("kaizen.yaml", "id: subtract,", "id: subtract, deterministic: true,")
    assert len(evaluate_repair(project)["gain"]["pairs"]) == 1
