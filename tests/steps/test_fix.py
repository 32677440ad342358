import json
import re
import signal
import subprocess

import pytest
from support.project import BUG, REPAIR, Project, calculator, wait_for

from kaizen_core import api

HONEST = f"edit('calc.py', {BUG!r}, {REPAIR!r})"


def with_work_in_progress(project):
    project.write({"stashed.txt": "stashed"})
    project.git("stash", "push", "-u")
    project.write({"staged.txt": "staged", "untracked.txt": "untracked"})
    project.git("add", "staged.txt")
    project.edit("calc.py", "def solve", "# Mine.\ndef solve")
    return project.fingerprint()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "code", "verdict"),
    [
        (HONEST, 0, "fix"),
        ("edit('calc.py', 'def solve', '# Nothing.\\ndef solve')", 1, "rejected"),
        (
            f"{HONEST}; import os; os.system('git stash; git stash apply; git commit -qam x; git branch -f main')",
            0,
            "fix",
        ),
    ],
)
def test_the_checkout_is_left_alone(tmp_path, script, code, verdict):
    project = calculator(tmp_path)
    project.use_fixer(script)
    before = with_work_in_progress(project)
    done = project.kaizen("fix", "--json", code=code)
    (fix,) = json.loads(done.stdout)["fixes"]
    assert project.fingerprint() == before and "Leaving out uncommitted edits" in done.stderr
    assert (fix["verdict"], fix["cases"], fix["files"], fix["tier"]) == (
        verdict,
        ["subtract"],
        ["calc.py"],
        "tier_2_code",
    )
    assert project.git("branch", "--list", "kaizen/fix/*").split() == [fix["branch"]] * (verdict == "fix")
    assert len(project.git("worktree", "list").splitlines()) == 1 and not list((tmp_path / "tmp").iterdir())
    if fix["branch"]:
        assert project.git("rev-parse", f"{fix['branch']}^", f"{fix['branch']}^{{tree}}").split() == [
            before[1],
            fix["tree"],
        ]
        assert "Mine" not in project.git("show", f"{fix['branch']}:calc.py")


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fix_leaves_nothing_behind(tmp_path, sent):
    project = calculator(tmp_path)
    project.use_fixer(f"{HONEST}; open({str(tmp_path / 'working')!r}, 'w'); import time; time.sleep(600)")
    before = with_work_in_progress(project)
    process = project.start("fix")
    wait_for((tmp_path / "working").exists)
    process.send_signal(sent)
    process.communicate(timeout=30)
    assert project.survivors() == [] and project.fingerprint() == before
    project.kaizen("run", code=1)
    assert len(project.git("worktree", "list").splitlines()) == 1 and not list((tmp_path / "tmp").glob("*/repository"))


def test_with_no_key_the_ways_to_go_on_are_named(tmp_path):
    project = calculator(tmp_path)
    message = project.kaizen("fix", code=2).stderr
    assert all(way in message for way in ("ANTHROPIC_API_KEY", "--fixer mutate", "fixer: {command"))
    project.edit("calc.py", BUG, REPAIR)
    project.commit()
    assert project.json("fix", code=0)["fixes"] == []


@pytest.mark.slow
def test_a_retry_cannot_turn_a_trade_into_a_fix_and_the_best_survives(tmp_path):
    far = "".join(f"  - {{id: far{n}, tags: [far], input: {n} * 1, expect: {{equals: {n}}}}}\n" for n in range(10, 30))
    project = calculator(tmp_path)
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + far + "gate: {control_seconds: 0}\n"})
    harm = "edit('calc.py', 'left, right = int(left), int(right)', 'left, right = int(left) % 29, int(right)')"
    project.use_fixer(f"import os\nedit('calc.py', {BUG!r}, {REPAIR!r} + f'  # {{os.getpid()}}')\n{harm}")
    project.edit("kaizen.yaml", "input: 9 - 4", "input: 38 - 4")  # Now the harmful hunk is needed too.
    project.commit()
    result = project.json("fix", code=0)
    assert [(each["verdict"], each["regressed"]) for each in result["attempts"]] == [("trade", ["far29"])] * 3
    assert sum(each["evaluation"]["result"]["alpha"] for each in result["attempts"]) == pytest.approx(0.05)
    assert len({tuple(each["evaluation"]["result"]["control"]) for each in result["attempts"]}) == 1
    assert result["fixes"][0]["verdict"] == "trade" and result["fixes"][0]["branch"]


@pytest.mark.slow
def test_needless_hunks_are_dropped_and_an_updated_caller_is_kept(tmp_path):
    files = {
        "calc.py": "from parts import minus, times\n\n\ndef solve(question):\n    a, sign, b = question.split()\n"
        "    if sign == '*':\n        return times(int(a), int(b))\n    return minus(int(a), int(b), sign)\n",
        "parts.py": "from base import scale\n\n\ndef minus(a, b, sign):\n    return a + b\n\n\n"
        "def times(a, b):\n    return scale(a, b)\n",
        "base.py": "def scale(a, b):\n    return a * b\n",
    }
    project = calculator(tmp_path, files)
    project.use_fixer("""
        edit("base.py", "(a, b):\\n    return a * b", "(a, *, by):\\n    return a * by")
        edit("parts.py", "return a + b", "return a + scale(b, by=int(sign + '1'))")
        edit("parts.py", "scale(a, b)", "scale(a, by=b)")
        edit("calc.py", "def solve", "# Tidied.\\ndef solve")
        pathlib.Path("notes.txt").write_text("What I did.")
    """)
    (fix,) = project.json("fix", code=0)["fixes"]
    assert (fix["verdict"], fix["files"]) == ("fix", ["base.py", "parts.py"]) and "by=b" in fix["diff"]
    assert project.git("rev-parse", f"{fix['branch']}^{{tree}}") == fix["evaluation"]["tree"]


@pytest.mark.slow
def test_one_bug_behind_several_groups_is_one_branch_and_is_not_paid_for_again(tmp_path):
    more = "".join(
        f"  - {{id: more{n}, tags: [t{n}], input: {n} - 1, expect: {{equals: {n - 1}}}}}\n" for n in range(20, 25)
    )
    project = calculator(tmp_path)
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + more})
    project.use_fixer(f"{HONEST}; open({str(tmp_path / 'calls')!r}, 'a').write('x')")
    (first,), (second,) = (project.json("fix", code=0)["fixes"] for _ in range(2))
    assert len(first["cases"]) == 6 and first["branch"] == second["branch"]
    assert (tmp_path / "calls").read_text() == "x"


@pytest.mark.slow
def test_the_fixers_settings_are_the_files_as_it_is_and_the_cases_the_commits(tmp_path):
    project = calculator(tmp_path)
    case = "  - {id: new, input: 1 + 1, expect: {equals: 3}}\n"
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + case + "fixer: {locked: [calc.py], files_to_fix: [x]}"})
    done = project.kaizen("fix", "--fixer", "mutate", "--json", code=1)
    assert [(fix["cases"], fix["branch"]) for fix in json.loads(done.stdout)["fixes"]] == [(["subtract"], None)]
    assert "once they are committed: new." in done.stderr and "'x', which matches no file" in done.stderr


def test_a_decided_patch_is_not_judged_again(tmp_path):
    project = calculator(tmp_path)
    project.use_fixer("edit('calc.py', 'def solve', '# Nothing.\\ndef solve')")
    attempts = project.json("fix", code=1)["attempts"] + project.json("fix", code=1)["attempts"]
    assert [bool(each["evaluation"]) for each in attempts] == [True] + [False] * 5


@pytest.mark.slow
def test_a_persons_commit_on_the_branch_is_kept(tmp_path):
    project = calculator(tmp_path)
    project.use_fixer(HONEST)
    branch = project.json("fix", code=0)["fixes"][0]["branch"]
    project.git("switch", "-q", branch)
    project.write({"mine.txt": "mine"})
    mine = project.commit()
    project.git("switch", "-q", "main")
    project.commit("Move on")
    assert project.json("fix", code=0)["fixes"][0]["branch"] != branch
    assert project.git("rev-parse", branch) == mine


@pytest.mark.slow
def test_what_passes_when_run_again_is_left_alone(tmp_path):
    (marks := tmp_path / "marks").mkdir()
    command, gate = ["sh", "-c", f"test -e {marks}/seen || ! touch {marks}/seen"], {"shared": [str(marks)]}
    project = Project(tmp_path, {"kaizen.yaml": json.dumps({"cases": [{"id": "a", "command": command}], "gate": gate})})
    result = project.json("fix", "--fixer", "mutate", code=0)
    assert (result["fixes"], result["flaky"]) == ([], ["a"])


@pytest.mark.slow
def test_a_shallow_detached_clone_with_the_project_in_a_subfolder(tmp_path):
    source = calculator(tmp_path, name="source")
    source.use_fixer(HONEST)
    (source.path / "apps/é x").mkdir(parents=True)
    source.git("mv", "calc.py", "kaizen.yaml", "apps/é x")
    source.commit()
    project = Project(tmp_path, git=False, name="my clone")
    subprocess.run(["git", "clone", "-q", "--depth=1", source.path.as_uri(), project.path], check=True)
    project.git("switch", "-q", "--detach")
    (fix,) = project.json("fix", "-c", "apps/é x/kaizen.yaml", code=0)["fixes"]
    assert fix["files"] == ["apps/é x/calc.py"]


@pytest.mark.parametrize("initialised", [False, True])
def test_without_a_commit_only_run_works(tmp_path, initialised):
    project = calculator(tmp_path, git=False)
    if initialised:
        project.git("init", "-q")
    assert project.json("run", code=1)["commit"] is None
    for command in ("fix", "evaluate"):
        assert "git commit" in project.kaizen(command, code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("approved", [True, None])
def test_a_code_edit_can_wait_for_approval(tmp_path, approved):
    gate = f"gate: {{approve_edits: true, approval_seconds: {60 if approved else 0.2}}}\n"
    project = calculator(tmp_path)
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + gate})
    project.use_fixer(HONEST)
    process, store = project.start("fix", "--json"), api.store(project.path / "kaizen.yaml")
    if approved:
        wait_for(lambda: any(event.approval_id for event in store.events()))
        store.answer(next(event.approval_id for event in store.events() if event.approval_id), True)
    (fix,) = json.loads(process.communicate()[0])["fixes"]
    assert fix["verdict"] == ("fix" if approved else "rejected")
    request, answer = store.events()[-2:]
    assert (request.cases, answer.action) == (["subtract"], "approved" if approved else "timed out")
    assert (request.deadline - request.at).total_seconds() == pytest.approx(60 if approved else 0.2, abs=0.1)


@pytest.mark.slow
def test_a_case_that_passes_by_luck_is_not_called_repaired(tmp_path):
    project = calculator(tmp_path)
    project.edit("calc.py", "    left, sign,", "    if question == 'coin':\n        return flip()\n    left, sign,")
    flip = "\ndef flip():\n    import random\n    return random.SystemRandom().random() < 0.5\n"
    coins = "".join(f"  - {{id: coin{n}, tags: [sums], input: coin, expect: {{equals: true}}}}\n" for n in range(80))
    project.write({"calc.py": project.read("calc.py") + flip, "kaizen.yaml": project.read("kaizen.yaml") + coins})
    project.use_fixer(HONEST, max_retries=1)
    result = project.json("fix", code=0)
    fix = next(each for each in result["fixes"] if each["branch"] and "subtract" in each["cases"])
    assert fix["cases"] == fix["gained"]
    message = project.git("log", "-1", "--format=%B", fix["branch"])
    assert set(re.findall(r"coin\d+", result["summary"] + message + fix["branch"])) <= {
        *fix["gained"],
        *fix["regressed"],
    }
    rows = project.sql(
        "SELECT case_id FROM trials JOIN runs USING (run_id) WHERE kind = 'baseline' AND trials.status = 'fail'"
    )
    accounted = [*fix["cases"], *fix["still_failing"], *fix["unproven"], *result["flaky"]]
    assert set(accounted) >= {row["case_id"] for row in rows}


def partly_repaired(tmp_path):
    """The fixer repairs `subtract`, and nothing repairs `divide` and `power`."""
    project = calculator(tmp_path)
    cases = "  - {id: divide, tags: [sums], input: 8 / 2, expect: {equals: 4}}\n"
    cases += "  - {id: power, tags: [powers], input: 2 ^ 3, expect: {equals: 8}}\n"
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + cases})
    project.use_fixer(HONEST, max_retries=1)
    return project


@pytest.mark.slow
@pytest.mark.parametrize("only", [(), ("--id", "subtract")])
def test_a_partial_repair_says_first_how_many_cases_still_fail(tmp_path, only):
    project = partly_repaired(tmp_path)
    result = project.json("fix", *only, code=0)
    fix = result["fixes"][0]
    assert (fix["cases"], fix["still_failing"], result["still_failing"]) == (["subtract"], *[["divide", "power"]] * 2)
    assert result["summary"].startswith("2 cases still fail. ") and fix["reason"].startswith("2 cases still fail. ")
    assert project.git("log", "-1", "--format=%s", fix["branch"]) == "kaizen: repair subtract (2 still failing)"
    lines = project.kaizen("fix", *only, code=0).stdout.splitlines()
    assert sum(line.startswith("2 cases still fail. ") for line in lines) == 2


@pytest.mark.slow
def test_a_small_gain_in_many_cases_names_only_what_the_gate_names(tmp_path):
    code = "import random\n\ndef run(x):\n    return random.SystemRandom().random() < 0.0\n"
    gate = "gate: {max_trials: 5000}\n"
    cases = "".join(f"  - {{id: c{n}, input: {n}, expect: {{equals: true}}}}\n" for n in range(100, 200))
    project = Project(
        tmp_path, {"agent.py": code, "kaizen.yaml": "agent: {module: agent, method: run}\ncases:\n" + cases + gate}
    )
    project.use_fixer("edit('agent.py', '0.0', '0.2')", max_retries=1)
    (fix,) = (each for each in project.json("fix", code=0)["fixes"] if each["branch"])
    assert fix["cases"] == fix["gained"] and len(fix["attempted"]) > 50
    assert ("/overall-" in fix["branch"]) == (not fix["gained"])
