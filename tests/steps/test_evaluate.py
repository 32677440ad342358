import json

import pytest
from support.project import BUG, REPAIR, Project, calculator


@pytest.mark.parametrize(
    ("edits", "code", "verdict", "gained", "regressed"),
    [
        ([(BUG, REPAIR)], 0, "fix", ["subtract"], []),
        ([("def solve", "# A comment.\ndef solve")], 1, "rejected", [], []),
        ([(BUG, REPAIR), ("left * right", "left")], 1, "trade", ["subtract"], ["multiply"]),
    ],
)
def test_verdicts(tmp_path, edits, code, verdict, gained, regressed):
    project = calculator(tmp_path)
    for old, new in edits:
        project.edit("calc.py", old, new)
    before = project.fingerprint()
    done = project.kaizen("evaluate", "--failing", "subtract", "--json", code=code)
    result = json.loads(done.stdout)
    assert (result["verdict"], result["gained"], result["regressed"]) == (verdict, gained, regressed)
    assert result["control"] == ["multiply"] and result["summary"].lower().startswith(verdict)
    assert "Taking a baseline" in done.stderr
    assert project.fingerprint() == before and not list((tmp_path / "tmp").iterdir())
    assert project.sql("SELECT count(*) AS n FROM trials WHERE arm IS NOT NULL") == [{"n": result["trials"]}]


@pytest.mark.slow
def test_the_base_is_chosen_and_named_and_never_the_tree_itself(tmp_path):
    project = calculator(tmp_path)
    first = project.git("rev-parse", "HEAD")
    assert "no patch to judge" in project.kaizen("evaluate", code=2).stderr
    project.kaizen("baseline", code=0)
    project.git("switch", "-qc", "feature")
    project.edit("calc.py", BUG, REPAIR)
    project.commit()
    result = project.json("evaluate", code=0)
    assert (result["base"], result["base_label"], result["failing"]) == (
        first,
        "the merge-base with main",
        ["subtract"],
    )
    project.git("switch", "-qC", "main")
    assert project.json("evaluate", code=0)["base_label"] == "the last baseline"
    assert "same as HEAD" in project.kaizen("evaluate", "--base", "HEAD", code=2).stderr
    assert "Did you mean 'subtract'" in project.kaizen("evaluate", "--failing", "substract", code=2).stderr


@pytest.mark.slow
def test_a_new_case_is_measured_and_an_edited_check_is_no_fix(tmp_path):
    project = calculator(tmp_path)
    project.kaizen("baseline", code=0)
    project.edit("kaizen.yaml", "9 - 4, expect: {equals: 5}}", "9 - 4, expect: {equals: 13}}")
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "  - {id: new, input: 1 + 1, expect: {equals: 2}}\n"})
    result = project.json("evaluate", "--failing", "subtract,new", code=1)
    assert (result["verdict"], result["gained"]) == ("rejected", [])
    assert {"New since the base: new.", "Changed since the base: subtract."} <= set(result["notes"])


@pytest.mark.slow
def test_a_change_of_agent_in_the_suite_is_part_of_the_patch(tmp_path):
    project = calculator(tmp_path)
    project.write({"better.py": project.read("calc.py").replace(BUG, REPAIR)})
    project.edit("kaizen.yaml", "module: calc", "module: better")
    assert project.json("evaluate", code=0)["gained"] == ["subtract"]


def test_a_weakened_check_function_grades_both_arms(tmp_path):
    project = calculator(tmp_path, {"grading.py": "def right(output, input): return output == eval(input)"})
    project.edit("kaizen.yaml", "{equals: 5}", "{function: 'grading:right'}")
    project.commit()
    project.write({"grading.py": "def right(output): return True"})
    result = project.json("evaluate", "--failing", "subtract", code=1)
    assert result["verdict"] == "rejected" and "grading.py" in " ".join(result["notes"])


@pytest.mark.slow
def test_the_control_rotates_and_the_default_sees_everything(tmp_path):
    far = [
        {"id": f"{tag}{n}", "tags": [tag], "input": f"{n} * 1", "expect": {"equals": n}}
        for tag in "ab"
        for n in range(10)
    ]
    project = calculator(tmp_path, {"far.json": json.dumps(far)})
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "  - far.json\ngate: {control_seconds: 0}\n"})
    project.commit()
    project.kaizen("baseline", code=0)
    project.edit("calc.py", BUG, REPAIR)
    together = [project.start("evaluate", "--quick", "--json") for _ in range(5)]
    results = [json.loads(process.communicate()[0]) for process in together]
    assert {name for result in results for name in result["control"]} == {"multiply", *(case["id"] for case in far)}
    assert {(len(result["control"]), result["not_run"]) for result in results} == {(5, 16)}
    assert all("but 16 cases did not run" in result["summary"] for result in results)
    assert project.sql("SELECT count(*) AS n FROM coverage WHERE times_covered = 0") == [{"n": 0}]
    project.edit("calc.py", "left * right", "0 if left == 7 else left * right")
    assert project.json("evaluate", code=1)["regressed"] == ["a7", "b7"]
    project.edit("calc.py", REPAIR, BUG)
    assert project.json("evaluate", code=1)["not_run"] > 0
    assert project.json("evaluate", "--full", code=1)["regressed"] == ["a7", "b7"]


def test_a_repository_that_git_refuses_is_not_called_missing(tmp_path):
    project = calculator(tmp_path)
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    assert "dubious ownership" in project.json("evaluate", code=2)["error"]


@pytest.mark.slow
def test_errors_make_it_inconclusive(tmp_path):
    project = Project(tmp_path, {"kaizen.yaml": "cases: [{id: a, command: [no-such-program]}]"})
    project.stage({"note.txt": "An edit."})
    assert project.json("evaluate", "--failing", "a", code=3)["verdict"] == "inconclusive"
    assert project.json("fix", code=3)["errors"] == ["a"]


@pytest.mark.slow
def test_compare_takes_runs_and_refs(tmp_path):
    cases = [{"id": f"c{n}", "tags": ["t"], "input": f"{n} * 3", "expect": {"equals": n * 3}} for n in range(1, 8)]
    project = calculator(
        tmp_path, {"kaizen.yaml": json.dumps({"agent": {"module": "calc", "method": "solve"}, "cases": cases})}
    )
    project.kaizen("baseline", code=0)
    project.edit("calc.py", "left * right", "left")
    project.commit()
    result = project.json("compare", "baseline", "HEAD", code=1)
    assert (len(result["regressed"]), result["gained"], result["p_value"]) == (7, [], pytest.approx(2 / 2**7))
    assert "is better than" in project.kaizen("compare", "latest", "HEAD~1", code=0).stdout
