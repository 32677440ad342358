"""Harm that `--no-worse` could miss, because both arms come to share what the patch changed."""

import json

import pytest
from support.project import Project

CHECK = "def is_ok(output):\n    return output == 'ok'\n"
PYTEST = "adapter: {name: pytest}\ncases: [{id: unit, command: [python, -m, pytest, -q], deterministic: true}]\n"


def project_of(tmp_path, files, size=10, expect=None, **keys):
    cases = [{"id": f"c{n}", "input": n, "expect": expect or {"equals": "ok"}} for n in range(size)]
    suite = {"agent": {"module": "agent", "method": "run"}, "cases": cases, **keys}
    return Project(tmp_path, {"kaizen.yaml": json.dumps(suite), ".gitignore": "built\n", **files})


def agent(limit, first_line=""):
    return f"{first_line}\ndef run(n):\n    return 'ok' if n < {limit} else 'no'\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "function", "edited"),
    [
        ({"agent.py": agent("10") + CHECK}, "agent:is_ok", "agent.py"),
        ({"agent.py": agent("util.LIMIT", "import util"), "util.py": f"LIMIT = 10\n{CHECK}"}, "util:is_ok", "util.py"),
        ({"agent.py": agent("test_it.LIMIT", "import test_it"), "test_it.py": "LIMIT = 10"}, "c:is_ok", "test_it.py"),
        ({"agent.py": agent("int(open('fixtures/kb').read())"), "fixtures/kb": "10"}, "c:is_ok", "fixtures/kb"),
    ],
)
def test_a_file_of_the_agent_that_looks_like_a_check_is_not_given_to_the_base(tmp_path, files, function, edited):
    files = {"c.py": CHECK, **files}
    project = project_of(tmp_path, files, expect={"function": function}, variants={"old": {"ref": "HEAD"}})
    project.edit(edited, "10", "8")
    assert project.json("evaluate", "--no-worse", code=1)["regressed"] == ["c8", "c9"]
    project.kaizen("run", "--variant", "old", code=0)


def test_each_arm_is_built_by_its_own_hook(tmp_path):
    files = {"agent.py": agent("int(open('built').read())")}
    project = project_of(tmp_path, files, hooks={"build": "echo 10 > built"})
    project.edit("kaizen.yaml", "echo 10", "echo 9")
    assert project.json("evaluate", "--no-worse", code=1)["regressed"] == ["c9"]


@pytest.mark.slow
def test_the_first_line_says_that_a_case_was_taken_out(tmp_path):
    project = project_of(tmp_path, {"agent.py": agent(10)})
    project.write({"agent.py": agent(9)})
    project.edit("kaizen.yaml", '"id": "c9",', '"id": "c9", "skip": true,')
    assert "and not judged: c9" in project.json("evaluate", "--no-worse", code=0)["summary"]


@pytest.mark.slow
def test_state_that_passes_from_case_to_case_is_doubted_once_a_run_shows_it(tmp_path):
    project = project_of(tmp_path, {"agent.py": agent(40)}, 40)
    project.write({"agent.py": "def run(n, seen=[]):\n    seen.append(n)\n    return 'no' if seen[1:] else 'ok'\n"})
    project.kaizen("run", code=1)
    assert "did far worse in `kaizen run`" in project.json("evaluate", "--no-worse", code=3)["summary"]


TESTS = "import lib\ndef test_a(): assert lib.A\ndef test_b(): assert lib.B\ndef test_c(): pass\n"


@pytest.fixture
def library(tmp_path):
    return Project(tmp_path, {"kaizen.yaml": PYTEST, "lib.py": "A = B = True\n", "test_lib.py": TESTS})


@pytest.mark.slow
def test_a_conftest_that_breaks_unedited_tests_is_not_no_worse(library):
    library.stage({"conftest.py": "import lib\nlib.A = False\n"})
    assert "test_a passed, and fails on both arms" in library.json("evaluate", "--no-worse", code=3)["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("breaks_it", [False, True])
@pytest.mark.parametrize("change", ["move the file", "rename the test", "delete the test"])
def test_a_test_that_is_gone_is_run_as_it_was_on_the_new_code(library, change, breaks_it):
    if change == "move the file":
        library.git("mv", "test_lib.py", "test_moved.py")
    elif change == "rename the test":
        library.edit("test_lib.py", "test_a", "test_z")
    else:
        library.edit("test_lib.py", "def test_a(): assert lib.A\n", "")
    if breaks_it:
        library.write({"lib.py": "A, B = False, True\n"})
    regressed = library.json("evaluate", "--no-worse", code=int(breaks_it))["regressed"]
    assert ("unit::test_lib.py::test_a" in regressed) == breaks_it


@pytest.mark.slow
def test_tests_that_need_earlier_ones_are_not_sampled_apart_from_them(tmp_path):
    later = "".join(f"def test_{n}(): assert lib.SEEN\n" for n in range(300))
    files = {"lib.py": "SEEN = []\n", "test_lib.py": f"import lib\ndef test_first(): lib.SEEN.append(1)\n{later}"}
    project = Project(tmp_path, {"kaizen.yaml": PYTEST.replace(", deterministic: true", ""), **files})
    project.write({"lib.py": "SEEN = []  # Filled in by the first test.\n"})
    overall = project.json("evaluate", "--no-worse", code=0)["overall"]
    assert (overall["finding"], overall["base"], overall["candidate"]) == ("no-worse", 1, 1)


@pytest.mark.slow
def test_a_broken_command_that_needs_an_earlier_one_is_found_with_no_baseline(tmp_path):
    cases = [{"id": "make", "command": ["touch", "made"]}, *({"id": f"c{n}", "command": ["true"]} for n in range(55))]
    cases.append({"id": "use", "command": ["cmp", "made", "wanted"]})
    project = Project(tmp_path, {"kaizen.yaml": json.dumps({"cases": cases}), "wanted": ""})
    project.write({"wanted": "more"})
    assert project.json("evaluate", "--no-worse", code=1)["regressed"] == ["use"]


@pytest.mark.slow
def test_a_check_module_that_the_patch_adds_grades_the_base_too(tmp_path):
    project = project_of(tmp_path, {"agent.py": agent(10)})
    project.stage({"c.py": CHECK, "agent.py": agent(9)})
    project.edit("kaizen.yaml", '"equals": "ok"', '"function": "c:is_ok"')
    assert project.json("evaluate", "--no-worse", code=1)["regressed"] == ["c9"]
