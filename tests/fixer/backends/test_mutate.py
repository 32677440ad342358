import json
import sys

import pytest
from support.project import Project, calculator

SUITE = """
    agent: {module: digits, method: total}
    cases:
      - {id: none, input: 0, expect: {equals: 0}}
      - {id: several, input: 345, expect: {equals: 12}}
      - {id: more, input: 9081, expect: {equals: 18}}
"""
# Several edits of this loop never end.
DIGITS = b"""\
def total(n):
    found = 0
    while n > 0:
        found += n % 9
        n //= 10
    return found
""".replace(b"\n", b"\r\n")


@pytest.mark.slow
def test_it_survives_endless_loops_and_keeps_line_endings(tmp_path):
    project = Project(tmp_path, {"kaizen.yaml": SUITE, "digits.py": DIGITS})
    [outcome] = project.json("fix", "--fixer", "mutate", code=0)["fixes"]
    project.git("switch", outcome["branch"])
    assert (project.path / "digits.py").read_bytes() == DIGITS.replace(b"% 9", b"% 10")


def test_it_stops_at_its_budget_and_says_so(tmp_path):
    project = calculator(tmp_path)
    project.edit("kaizen.yaml", "9 - 4, expect: {equals: 5}", "9 - 4, expect: {equals: five}")
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "fixer: {max_mutants: 3}\n"})
    project.commit()
    [outcome] = project.json("fix", "--fixer", "mutate", code=1)["fixes"]
    assert "It tried 3 of" in outcome["reason"] and "budget of 3 edits" in outcome["reason"]


@pytest.mark.slow
def test_it_skips_an_edit_that_breaks_a_passing_case(tmp_path):
    suite = """
        agent: {module: ship, method: is_free}
        cases:
          - {id: at-the-limit, input: 50, expect: {equals: true}}
          - {id: large, input: 80, expect: {equals: true}}
          - {id: small, input: 49, expect: {equals: false}}
    """
    project = Project(tmp_path, {"kaizen.yaml": suite, "ship.py": "def is_free(total):\n    return total >= 51\n"})
    [outcome] = project.json("fix", "--fixer", "mutate", code=0)["fixes"]
    assert (outcome["verdict"], outcome["attempt"]) == ("fix", 1) and "total >= 50" in outcome["diff"]


@pytest.mark.slow
def test_blind_edits_get_no_secret_and_a_case_that_needs_one_does_not_veto_them(tmp_path):
    (seen := tmp_path / "seen").touch()
    code = f"""
        import os

        def run(a, b):
            if a == "key":
                return "SHOP_API_KEY" in os.environ
            with open({str(seen)!r}, "a") as log:
                print(a + b, os.environ.get("SHOP_API_KEY"), file=log)
            return a + b
    """
    suite = """
        agent: {module: shop, method: run}
        gate: {shared: [../seen]}
        cases:
          - {id: subtract, args: [9, 4], expect: {equals: 5}}
          - {id: keyed, args: [key, 0], expect: {equals: true}}
    """
    project = Project(tmp_path, {"kaizen.yaml": suite, "shop.py": code})
    [outcome] = project.json("fix", "--fixer", "mutate", env={"SHOP_API_KEY": "not-for-mutants"})["fixes"]
    assert "+    return a - b" in outcome["diff"]
    assert {line for line in seen.read_text().splitlines() if "not-for-mutants" in line} == {"13 not-for-mutants"}
    assert "5 None" in seen.read_text()


def mutated(tmp_path, code, cases, exit_code):
    """The result of `mutate` on `run` in this code. Each case is an input, its answer, and any tags."""
    rows = [{"id": f"of-{x}", "input": x, "expect": {"equals": answer}, "tags": tags} for x, answer, *tags in cases]
    suite = json.dumps({"agent": {"module": "agent", "method": "run"}, "cases": rows})
    project = Project(tmp_path, {"kaizen.yaml": suite, "agent.py": code})
    return project.json("fix", "--fixer", "mutate", code=exit_code)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cases",
    [
        [(1, 3), (2, 6), (3, 11)],
        [(1, 3, "small"), (2, 6, "even"), (3, 11, "odd")],
        [*((x, x + 2) for x in range(1, 8)), (8, 66)],
    ],
    ids=["one group", "several groups", "beyond the cases that are tried first"],
)
def test_an_edit_that_passes_only_some_of_the_cases_that_run_it_gets_no_branch(tmp_path, cases):
    result = mutated(tmp_path, "def run(x):\n    return x + 1\n", cases, 1)
    assert not any(fix["branch"] for fix in result["fixes"]) and len(result["still_failing"]) == len(cases)
    assert any("passed some cases but not others" in fix["reason"] for fix in result["fixes"])


@pytest.mark.slow
def test_a_bug_that_also_raises_is_one_cause(tmp_path):
    code = "def run(x):\n    return [0, 1, 4, 9][x] + 1\n"
    result = mutated(tmp_path, code, [(1, 3), (2, 6), (4, 18)], 1)
    assert [(fix["cases"], fix["branch"]) for fix in result["fixes"]] == [(["of-1", "of-2"], None), (["of-4"], None)]


@pytest.mark.slow
def test_an_edit_that_masks_the_bug_in_one_branch_gets_no_branch(tmp_path):
    code = "def run(x):\n    size = x\n    if x % 2:\n        return size + 1\n    return size\n"
    result = mutated(tmp_path, code, [(1, 3), (4, 32)], 1)  # The size should be 2 * x * x.
    assert [fix["branch"] for fix in result["fixes"]] == [None]


@pytest.mark.slow
def test_separate_bugs_each_get_a_branch(tmp_path):
    code = """
        LIMIT = 51

        def run(x):
            if x < 0:
                return x + 100
            return x >= LIMIT
    """
    result = mutated(tmp_path, code, [(50, True, "limit"), (49, False, "limit"), (-3, -103, "debt")], 0)
    first, second = result["fixes"]
    assert "+LIMIT = 50" in first["diff"] and "+        return x - 100" in second["diff"]
    assert (first["still_failing"], second["still_failing"], result["still_failing"]) == (["of--3"], [], [])


@pytest.mark.slow
def test_bugs_in_two_functions_with_one_test_file_each_get_a_branch(tmp_path):
    tests = "from sums import *\n\ndef test_less(): assert less(9, 4) == 5\ndef test_most(): assert most(2, 7) == 7\n"
    case = {"id": "tests", "command": [sys.executable, "-m", "pytest"], "adapter": {"name": "pytest"}}
    code = "def less(a, b):\n    return a + b\n\ndef most(a, b):\n    return min(a, b)\n"
    project = Project(tmp_path, {"kaizen.yaml": json.dumps({"cases": [case]}), "sums.py": code, "test_sums.py": tests})
    diffs = "".join(fix["diff"] for fix in project.json("fix", "--fixer", "mutate", code=0)["fixes"])
    assert "+    return a - b" in diffs and "+    return max(a, b)" in diffs
