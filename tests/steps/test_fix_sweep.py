"""Several causes in one run of `fix`: their patches share one sweep."""

import json
import signal
import sys

import msgspec
import pytest
from support.project import Project, wait_for

from kaizen_core import api
from kaizen_core.records.base import replace
from kaizen_core.records.verdict import PerArm, Verdict
from kaizen_core.report.verdict import verdict_summary

CAUSES = ["a", "b", "c"]
AGENT = """
import os, random

def has(name):
    return os.path.exists(f"prompts/{name}.md")

def text(name):
    return open(f"prompts/{name}.md").read() if has(name) else ""

def run(x):
    if x in ("a", "b", "c"):
        return REPAIRED
    return not (x == "far0" and (BROKEN))
"""
# Each call adds the next files that the plan has for the cause in the brief.
FIXER = """
import json, re, time
cause = re.search(r"broken-(\\w)", brief)[1]
with open(CALLS, "a+") as calls:
    calls.write(json.dumps([cause, brief]) + "\\n")
    calls.seek(0)
    number = sum(json.loads(line)[0] == cause for line in calls)
plans = PLANS.get(cause, [[cause]])
for name in plans[min(number, len(plans)) - 1]:
    if name == "hang":
        time.sleep(600)
    name, _, text = name.partition("=")
    pathlib.Path(f"prompts/{name}.md").write_text(text or f"Take {number}.")
"""


def project_with(tmp_path, plans=None, broken="False", repaired="has(x)", *, steady=True, others=8, near=None, **fixer):
    cases = [{"id": f"broken-{name}", "input": name, "tags": [name]} for name in CAUSES]
    cases += [{"id": f"far{n}", "input": f"far{n}", "tags": [near if near and not n else "far"]} for n in range(others)]
    cases = [{**case, "expect": {"equals": True}, "deterministic": steady} for case in cases]
    suite = f"agent: {{module: agent, method: run}}\ncases: {json.dumps(cases)}\n"
    code = AGENT.replace("BROKEN", broken).replace("REPAIRED", repaired)
    project = Project(tmp_path, {"agent.py": code, "kaizen.yaml": suite, "prompts/main.md": "Be brief."})
    script = FIXER.replace("CALLS", repr(str(tmp_path / "calls"))).replace("PLANS", repr(plans or {}))
    project.use_fixer(script, **fixer)
    return project


def calls(project):
    return [json.loads(line) for line in (project.outside / "calls").read_text().splitlines()]


def outcomes(fixes):
    return [(fix["attempted"][0][-1], fix["verdict"], fix["regressed"]) for fix in fixes]


def sweep_of(fix):
    return fix["evaluation"]["result"]["sweep"]


def check_branches(project, result):
    """Each is one commit of the judged tree, on the one before, and the store says the same as the report."""
    parent = project.git("rev-parse", "HEAD")
    branches = [fix for fix in result["fixes"] if fix["branch"]]
    for fix in branches:
        assert project.git("rev-parse", f"{fix['branch']}^") == parent == fix["base"] == fix["evaluation"]["base"]
        assert project.git("rev-parse", f"{fix['branch']}^{{tree}}") == fix["evaluation"]["tree"]
        parent = project.git("rev-parse", fix["branch"])
    assert sorted(project.git("branch", "--list", "kaizen/*").split()) == sorted(fix["branch"] for fix in branches)
    stored = project.sql("SELECT evaluation_id FROM evaluations WHERE verdict = 'fix'")
    accepted = [fix["evaluation"]["evaluation_id"] for fix in branches if fix["verdict"] == "fix"]
    assert sorted(row["evaluation_id"] for row in stored) == sorted(accepted)


def test_other_cases_run_once_for_all_the_patches_and_the_report_says_so(tmp_path):
    project = project_with(tmp_path)
    result = project.json("fix", code=0)
    assert outcomes(result["fixes"]) == outcomes(result["attempts"]) == [(name, "fix", []) for name in CAUSES]
    check_branches(project, result)
    assert project.sql("SELECT count(*) AS n FROM trials WHERE case_id = 'far5'") == [{"n": 2}]  # With the baseline.
    first, _, last = result["fixes"]
    assert [(sweep_of(fix)["later"], sweep_of(fix)["tree"]) for fix in result["fixes"]] == [
        (later, last["tree"]) for later in (2, 1, 0)
    ]
    assert first["evaluation"]["result"]["not_run"] == 8 and first["still_failing"] == ["broken-b", "broken-c"]
    assert "Merge it with the 2 patches on top of it" in first["reason"] and "merge them together" in result["summary"]
    slower = replace(msgspec.convert(first["evaluation"]["result"], Verdict, strict=False), seconds=PerArm(1, 9))
    assert "if that is worth it. Merge it with the 2 patches" in verdict_summary(slower)
    assert "patch 1 of 3" in " ".join(project.git("log", "-1", "--format=%B", first["branch"]).split())

    assert project.json("fix", code=0)["merge_order"] == result["merge_order"] and len(calls(project)) == 3
    (alone,) = project.json("fix", "--id", "broken-a", code=0)["fixes"]
    assert (sweep_of(alone), alone["evaluation"]["result"]["not_run"]) == (None, 0)


@pytest.mark.slow
@pytest.mark.parametrize("guilty", ["a", "c"])
def test_the_guilty_patch_is_named_and_retried_with_what_it_broke(tmp_path, guilty):
    project = project_with(tmp_path, {guilty: [[f"{guilty}=rash"], [guilty]]}, f"'rash' in text('{guilty}')")
    result = project.json("fix", code=0)
    assert outcomes(result["fixes"]) == [(name, "fix", []) for name in CAUSES]
    assert [each for each in outcomes(result["attempts"]) if each[1] != "fix"] == [(guilty, "trade", ["far0"])]
    assert [cause for cause, _ in calls(project)] == [*CAUSES, guilty] and "Broke: far0" in calls(project)[-1][1]
    check_branches(project, result)


@pytest.mark.slow
def test_of_two_patches_that_harm_only_together_the_later_is_the_trade(tmp_path):
    project = project_with(tmp_path, broken="has('a') and has('b')", max_retries=1)
    result = project.json("fix", code=0)
    assert outcomes(result["fixes"]) == [("a", "fix", []), ("c", "fix", []), ("b", "trade", ["far0"])]
    check_branches(project, result)


@pytest.mark.slow
def test_a_patch_that_undoes_an_earlier_repair_is_a_trade(tmp_path):
    project = project_with(tmp_path, repaired="has(x) and not (x == 'a' and has('c'))", max_retries=1)
    result = project.json("fix", code=0)
    assert outcomes(result["fixes"]) == [("a", "fix", []), ("b", "fix", []), ("c", "trade", ["broken-a"])]
    check_branches(project, result)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["rewrites its lines", "is shown the case", "sweep_each"])
def test_harm_is_not_hidden_by_a_later_patch_that(tmp_path, how):
    settings = {
        "rewrites its lines": {"plans": {"a": [["a=rash"]], "b": [["b", "a=calm"]]}, "broken": "'rash' in text('a')"},
        "is shown the case": {"broken": "has('a') and not has('b')", "near": "b"},
        "sweep_each": {"broken": "has('a') and not has('b')", "sweep_each": True},
    }[how]
    if how == "rewrites its lines":
        settings["repaired"] = "has(x) and (x != 'b' or text('a') == 'calm')"
    project = project_with(tmp_path, max_retries=1, **settings)
    result = project.json("fix", code=0)
    assert outcomes(result["attempts"])[0] == ("a", "trade", ["far0"])
    assert result["fixes"][0]["attempted"] == ["broken-b"]


@pytest.mark.slow
def test_a_hunk_that_only_a_far_case_needs_is_put_back(tmp_path):
    project = project_with(tmp_path, {"a": [["a", "guard"]]}, "has('a') and not has('guard')", max_retries=1)
    result = project.json("fix", code=0)
    assert outcomes(result["fixes"]) == [(name, "fix", []) for name in CAUSES]
    assert result["fixes"][0]["files"] == ["prompts/a.md", "prompts/guard.md"] and len(calls(project)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_ends_before_the_sweep_accepts_nothing_and_its_patches_are_taken_up(tmp_path, sent):
    project = project_with(tmp_path, {"c": [["hang"], ["c"]]})
    process = project.start("fix")
    wait_for(lambda: (tmp_path / "calls").exists() and (tmp_path / "calls").read_text().count("\n") == 3)
    process.send_signal(sent)
    process.communicate(timeout=60)
    assert not project.git("branch", "--list", "kaizen/*")
    store = api.store(project.path / "kaizen.yaml")
    assert [fix.verdict for fix in store.fixes()] == ["inconclusive"] * 2
    assert {(each.result.verdict, each.result.stopped_by) for each in store.evaluations()} == {
        ("inconclusive", "not_swept")
    }
    result = project.json("fix", code=0)
    assert [cause for cause, _ in calls(project)] == [*CAUSES, "c"] and len(result["merge_order"]) == 3
    check_branches(project, result)


@pytest.mark.slow
def test_a_sweep_that_cannot_see_harm_accepts_nothing(tmp_path):
    project = project_with(tmp_path, broken=f"os.path.exists({str(tmp_path / 'changed')!r})")
    project.kaizen("baseline", code=0)
    (tmp_path / "changed").touch()
    result = project.json("fix", "--id", "broken-a,broken-b", code=3)
    assert [fix["evaluation"]["result"]["stopped_by"] for fix in result["fixes"]] == ["self_check"] * 2
    check_branches(project, result)


def priced(project, dollars):
    wrapper = f"\n_run = run\ndef run(x):\n    return {{'output': _run(x), 'usage': {{'cost': {dollars}}}}}\n"
    project.write({"agent.py": project.read("agent.py") + wrapper})
    project.commit()


@pytest.mark.slow
def test_a_tight_cap_is_spent_on_patches_that_can_be_swept(tmp_path):
    project = project_with(tmp_path)
    priced(project, 1)
    result = project.json("fix", "--max-cost", "35", code=0)
    assert result["stopped"] and outcomes(result["fixes"]) == [("a", "fix", [])] and not sweep_of(result["fixes"][0])
    check_branches(project, result)


@pytest.mark.slow
def test_a_cap_that_is_reached_in_the_sweep_leaves_no_branch(tmp_path):
    project = project_with(tmp_path, others=24)
    priced(project, "10 if x.startswith('far') and has('c') else 0.001")
    result = project.json("fix", "--max-cost", "15", code=3)
    assert outcomes(result["fixes"]) == [(name, "inconclusive", []) for name in CAUSES]
    assert "had yet to be checked for harm" in result["fixes"][0]["reason"] and result["merge_order"] == []
    check_branches(project, result)


@pytest.mark.slow
def test_noise_is_not_taken_for_the_guilty_patch(tmp_path):
    project = project_with(tmp_path, broken="has('b')", steady=False, others=16, max_retries=1)
    noise = (
        "    if x.startswith('far1') and random.SystemRandom().random() < 0.2:\n        return False\n    return not"
    )
    project.edit("agent.py", "    return not", noise)
    project.commit()
    result = project.json("fix", "--id", "broken-a,broken-b,broken-c", code=0)
    verdicts = {cause: (verdict, "far0" in broken) for cause, verdict, broken in outcomes(result["fixes"])}
    assert verdicts["b"] == ("trade", True) and not verdicts["a"][1] and not verdicts["c"][1]


@pytest.mark.slow
def test_a_test_that_one_patch_lets_run_and_a_later_one_breaks(tmp_path):
    files = {
        "shop.py": "OPEN = False\nFEE = 0\nRATE = 5\nTAX = 0\n",
        "test_a.py": "import shop\ndef test_open(): assert shop.OPEN\ndef test_opened(): assert shop.OPEN is True\n",
        "test_fee.py": "import shop\ndef test_fee(): assert shop.FEE == 1\n",
        "test_tax.py": "import shop\ndef test_tax(): assert shop.TAX == 1\n",
        "test_rate.py": "import pytest, shop\n@pytest.mark.skipif(not shop.OPEN, reason='shut')\n"
        "def test_rate(): assert shop.RATE == 5\n",
        "test_others.py": "import pytest\n@pytest.mark.parametrize('n', range(20))\ndef test_n(n): pass\n",
    }
    case = {"id": "t", "command": [sys.executable, "-m", "pytest"], "adapter": {"name": "pytest"}}
    project = Project(tmp_path, files | {"kaizen.yaml": f"cases: [{json.dumps(case | {'deterministic': True})}]\n"})
    script = """
        if "False" in pathlib.Path("shop.py").read_text():
            edit("shop.py", "False", "True")
        elif "test_fee" in brief:
            edit("shop.py", "FEE = 0\\nRATE = 5", "FEE = 1\\nRATE = 6")
        else:
            edit("shop.py", "TAX = 0", "TAX = 1")
    """
    project.use_fixer(script, max_retries=1)
    verdicts = {fix["attempted"][0]: (fix["verdict"], fix["regressed"]) for fix in project.json("fix", "-y")["fixes"]}
    assert verdicts["t::test_fee.py::test_fee"] == ("trade", ["t::test_rate.py::test_rate"])
