"""The overall finding, `--no-worse`, scores and variants, through `kaizen evaluate` on real agents."""

import json

import pytest
from support.project import BUG, REPAIR, Project, calculator

# `config.py` holds each input's chance of a pass, with a default.
AGENT = """
    import os, random, time
    import config
    def reply(number):
        time.sleep(getattr(config, "SECONDS", 0))
        chance = float(os.environ.get("CHANCE") or config.CHANCES.get(number, config.DEFAULT))
        text = "right" if random.random() < chance else "wrong"
        if not (tokens := getattr(config, "TOKENS", {}).get(number)):
            return text
        usage = {"input_tokens": tokens, "output_tokens": 0}
        return {"role": "assistant", "content": text, "model": "gpt-4o", "usage": usage}
"""


def config(default=1, chances=None, **more):
    values = {"DEFAULT": default, "CHANCES": chances or {}, **more}
    return {"config.py": "".join(f"{name} = {value!r}\n" for name, value in values.items())}


def project_of(tmp_path, size, files, **keys):
    cases = [{"id": f"n{number}", "input": number} for number in range(size)]
    suite = {"agent": {"module": "agent", "method": "reply"}, "cases": cases, "expect": {"equals": "right"}, **keys}
    return Project(tmp_path, {"agent.py": AGENT, "kaizen.yaml": json.dumps(suite), **files})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after", "code", "opening"),
    [(0.9, 0, "Fix: this patch is better overall, by +"), (0.1, 1, "Rejected: this patch is worse overall, by -")],
)
def test_a_broad_change_opens_the_report(tmp_path, after, code, opening):
    project = project_of(tmp_path, 100, config(0.5), gate={"alpha": 0.001})
    project.write(config(after))
    result = project.json("evaluate", code=code)
    overall = result["overall"]
    assert result["summary"].startswith(opening) and "99.9% interval" in result["summary"]
    assert overall["low"] < after - 0.5 < overall["high"]
    assert result["net_change"] == pytest.approx(100 * overall["estimate"])
    assert project.sql("SELECT finding, low FROM evaluations") == [{key: overall[key] for key in ("finding", "low")}]


def test_no_worse_tells_a_comment_from_a_break_and_takes_no_baseline(tmp_path, isolation):
    project = project_of(tmp_path, 60, config(chances={0: 0}))
    project.edit("agent.py", "import config", "import config  # The chances.")
    harmless = project.json("evaluate", "--no-worse", code=0)
    assert (harmless["verdict"], harmless["overall"]["finding"], harmless["trials"]) == ("no-worse", "no-worse", 121)
    project.write(config(chances={0: 0, 7: 0, 8: 0, 59: 0}))
    harmful = project.json("evaluate", "--no-worse", code=1)
    assert (harmful["verdict"], harmful["regressed"]) == ("worse", ["n7", "n8", "n59"])
    assert project.sql("SELECT DISTINCT kind FROM runs") == [{"kind": "evaluate"}]


@pytest.mark.slow
def test_no_worse_judges_a_test_runners_tests(tmp_path):
    tests = "import calc\n" + "".join(f"def test_{n}(): assert calc.solve('{n} + 1') == {n + 1}\n" for n in range(60))
    tests += "def test_product(): assert calc.solve('2 * 3') == 6\n"
    suite = "adapter: {name: pytest}\ncases: [{id: unit, command: [python, -m, pytest, -q]}]\n"
    project = calculator(tmp_path, {"test_calc.py": tests, "kaizen.yaml": suite})
    project.edit("calc.py", BUG, REPAIR)
    assert project.json("evaluate", "--no-worse", code=0)["overall"]["cases"] == 61
    project.edit("calc.py", "left * right", "0")
    assert project.json("evaluate", "--no-worse", code=1)["regressed"] == ["unit::test_calc.py::test_product"]


@pytest.mark.slow
def test_a_suite_that_fails_everywhere_is_not_no_worse(tmp_path):
    agent = "import os\ndef reply(number):\n    return os.environ['MISSING_KEY']\n"
    project = project_of(tmp_path, 60, {"agent.py": agent})
    project.write({"agent.py": f"{agent}# A comment.\n"})
    assert "no case passes on either arm (KeyError" in project.json("evaluate", "--no-worse", code=3)["summary"]


@pytest.mark.slow
def test_a_failure_by_chance_in_the_baseline_does_not_hide_a_break(tmp_path):
    project = project_of(tmp_path, 32, config(0, {31: 1}))
    project.kaizen("baseline", env={"CHANCE": "0"})
    project.write(config(0, {0: 1}))
    result = project.json("evaluate", code=1)
    assert (result["verdict"], result["gained"], result["regressed"]) == ("trade", ["n0"], ["n31"])


@pytest.mark.slow
def test_the_first_line_says_that_trials_cost_more_and_take_longer(tmp_path):
    project = project_of(tmp_path, 8, config(1, {0: 0}, TOKENS=dict.fromkeys(range(8), 1000)))
    project.kaizen("baseline")
    # The repaired case, which is the only one that the base runs again, costs no more.
    project.write(config(TOKENS=dict.fromkeys(range(8), 57_000) | {0: 1000}, SECONDS=1))
    result = project.json("evaluate", code=0)
    assert "A trial now costs 50 times as much ($0.12 against $0.0025) and takes" in result["summary"]
    assert result["summary"].endswith("Merge it only if that is worth it.")
    assert result["cost"] == pytest.approx({"base": 0.0025, "candidate": 0.125})
    assert result["seconds"]["candidate"] >= 1


@pytest.mark.slow
def test_a_spending_cap_stops_a_large_round(tmp_path):
    project = project_of(tmp_path, 200, config(TOKENS=dict.fromkeys(range(200), 4000)))
    project.write({"notes.md": "Nothing."})
    project.git("add", "notes.md")
    assert project.json("evaluate", "--no-worse", "--max-cost", 0.2, code=3)["stopped_by"] == "max_cost"
    assert 0.2 <= project.sql("SELECT sum(cost) AS cost FROM trials")[0]["cost"] <= 0.37


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "code"), [("score", 1), ("pass", 0)])
def test_a_fall_in_a_functions_score_is_worse_where_scores_are_judged(tmp_path, metric, code):
    files = {
        "agent.py": "def reply(number):\n    return 0.99\n",
        "checks.py": "def grade(output):\n    return output\n",
    }
    project = project_of(tmp_path, 10, files, expect={"function": "checks:grade"}, gate={"metric": metric})
    project.edit("agent.py", "0.99", "0.51")
    result = project.json("evaluate", "--no-worse", code=code)
    assert result["overall"]["estimate"] == pytest.approx(-0.48 if code else 0)
    assert not code or result["summary"].startswith("Worse: this patch is worse overall, by -0.480 in mean score")
    assert project.json("evaluate", code=1)["overall"]["finding"] == ("worse" if code else "unclear")


@pytest.mark.slow
def test_a_variant_is_judged_against_the_working_tree_with_its_edits(tmp_path, isolation):
    variants = {"good": {"env": {"CHANCE": "1"}}, "draft": {"files": {"config.py": "draft.py"}}}
    files = config() | {"draft.py": config(1, {1: 0, 2: 0})["config.py"]}
    project = project_of(tmp_path, 10, files, variants=variants)
    project.write(config(1, {1: 0}))
    before = project.fingerprint()
    assert project.json("evaluate", "--variant", "good", code=0)["gained"] == ["n1"]
    assert project.json("evaluate", "--variant", "draft", "--no-worse", code=1)["regressed"] == ["n2"]
    assert "+CHANCES = {1: 0, 2: 0}" in project.sql("SELECT diff FROM evaluations ORDER BY seq")[1]["diff"]
    assert project.fingerprint() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--no-worse", "--failing", "add"], "Give only one"),
        (["--variant", "default"], "is the working tree"),
        (["--variant", "chaep"], "Did you mean 'cheap'"),
        (["--variant", "cheap", "--base", "HEAD"], "give a variant its `ref`"),
        (["--variant", "cheap", "--quick"], "--quick needs"),
    ],
)
def test_options_that_make_no_sense_are_refused(tmp_path, words, message):
    project = project_of(tmp_path, 1, config(), variants={"cheap": {}}, cases=[{"id": "add", "input": 1}])
    assert message in project.kaizen("evaluate", *words, code=2).stderr
