"""`kaizen race`, on real agents."""

import json
import textwrap

import pytest
from support.project import Project

from kaizen_core import api

# It knows the numbers up to SKILL, and reports its model's usage.
AGENT = """
    import os
    def reply(number):
        text = "right" if number < int(os.environ.get("SKILL", 5)) else "wrong"
        if not (model := os.environ.get("MODEL")):
            return text
        usage = {"input_tokens": 1000, "output_tokens": 1000}
        return {"role": "assistant", "content": text, "model": model, "usage": usage}
    def is_right(output):
        return output == "right"
    def is_text(output):
        return isinstance(output, str)
"""


def racers(tmp_path, variants, model=None, deterministic=False, expect=None, **keys):
    cases = [{"id": f"n{number}", "input": number, "deterministic": deterministic} for number in range(10)]
    suite = {"agent": {"module": "agent", "method": "reply"}, "cases": cases, "variants": variants, **keys}
    suite["expect"] = expect or {"equals": "right"}
    files = {"agent.py": AGENT, "kaizen.yaml": json.dumps(suite), ".env": f"MODEL={model or ''}"}
    return Project(tmp_path, files)


@pytest.mark.slow
def test_the_best_is_proven_and_the_race_leaves_no_trace_in_the_checkout_or_the_history(tmp_path, isolation):
    project = racers(tmp_path, {"good": {"env": {"SKILL": 10}}, "poor": {"env": {"SKILL": 0}}})
    before = project.fingerprint()
    found = project.json("race", code=0)
    assert (found["best"], found["proven"], found["cheapest_no_worse"]) == ("good", True, None)
    assert "no cost is known" in found["summary"]
    rates = [(each["name"], each["pass_rate"]) for each in found["variants"]]
    assert rates == [("good", 1), ("default", 0.5), ("poor", 0)]
    assert all(each["low"] <= each["pass_rate"] <= each["high"] for each in found["variants"])
    stored = project.sql("SELECT variant, count(*) AS trials FROM trials WHERE purpose = 'race' GROUP BY ALL")
    assert {(row["variant"], row["trials"]) for row in stored} == {(v["name"], v["trials"]) for v in found["variants"]}
    assert project.json("show", "n9", "--variant", "good")["status"] == "pass"
    assert api.store(project.path / "kaizen.yaml").history() == {}
    assert "There is no latest run" in project.kaizen("show", code=2).stderr
    assert project.fingerprint() == before and not project.survivors()


def test_the_cheapest_that_is_no_worse_is_named_and_only_the_named_variants_run(tmp_path):
    cheap = {"MODEL": "gpt-4o-mini"}
    variants = {"cheap": {"env": cheap}, "poor": {"env": cheap | {"SKILL": 1}}, "other": {"ref": "missing"}}
    found = racers(tmp_path, variants, "gpt-4o", deterministic=True).json("race", "cheap,poor", code=0)
    assert (found["best"], found["proven"], found["cheapest_no_worse"]) == ("default", False, "cheap")
    assert [each["trials"] for each in found["variants"]] == [14, 14, 14]  # The four that differ are run again.
    assert found["variants"][0]["cost"] > 10 * found["variants"][1]["cost"] > 0


@pytest.mark.slow
def test_the_spending_cap_stops_it_close_to_the_cap_with_what_it_has(tmp_path):
    found = racers(tmp_path, {"same": {}}, "gpt-4o").json("race", "--max-cost", 0.5, code=3)
    assert "spending cap" in found["stopped"] and found["best"] and not found["proven"]
    assert 0.5 <= sum(each["cost"] for each in found["usage"]) < 0.55


@pytest.mark.slow
def test_a_variant_that_cannot_run_is_set_aside_and_named(tmp_path):
    project = racers(tmp_path, {"absent": {"agent": {"command": ["no-such-program"]}}}, deterministic=True)
    text = project.kaizen("race", code=0).stdout
    assert text.startswith("Only default could be judged. absent ended mostly in errors.")
    assert "no-such-program" in text


@pytest.mark.slow
def test_scores_decide_under_that_metric(tmp_path):
    targets = [
        {"name": name, "source": "custom_function", "function": f"agent:{name}"} for name in ("is_right", "is_text")
    ]
    variants, expect = {"good": {"env": {"SKILL": 10}}}, {"evaluation_targets": targets, "pass_threshold": 0.5}
    project = racers(tmp_path, variants, deterministic=True, expect=expect, gate={"metric": "score"})
    ranking = api.race(project.path / "kaizen.yaml").ranking
    assert [(each.name, round(each.pass_rate, 2)) for each in ranking.variants] == [("good", 1), ("default", 0.75)]


@pytest.mark.slow
def test_each_test_of_a_runner_is_a_case_and_a_variant_that_does_not_import_fails_them_all(tmp_path):
    suite = """
        cases: [{id: unit, command: [pytest, -q], adapter: {name: pytest}, deterministic: true}]
        variants: {two: {files: {lib.py: two.py}}, broken: {files: {lib.py: broken.py}}}
    """
    tests = """
        import lib, pytest
        def test_a(): assert lib.N > 0
        def test_b(): assert lib.N > 1
        def test_c(): pytest.skip()
    """
    files = {"kaizen.yaml": suite, "test_it.py": tests, "lib.py": "N = 1", "two.py": "N = 2", "broken.py": "N ="}
    found = Project(tmp_path, files).json("race", code=0)
    rates = [(each["name"], each["pass_rate"]) for each in found["variants"]]
    assert rates == [("two", 1), ("default", 0.5), ("broken", 0)]


def test_a_suite_without_variants_is_told_how_to_add_one(tmp_path):
    assert "variants: {cheap:" in racers(tmp_path, {}).kaizen("race", code=2).stderr


@pytest.mark.slow
def test_a_variants_run_that_met_the_cap_is_resumed_as_that_variant(tmp_path):
    project = racers(tmp_path, {"good": {"env": {"SKILL": 10}}}, "gpt-4o", settings={"max_workers": 1})
    stopped = project.kaizen("run", "--variant", "good", "--max-cost", 0.03, code=3)
    assert "`kaizen run --resume --variant good`" in stopped.stdout
    assert "There is one for `--variant good`" in project.kaizen("run", "--resume", code=2).stderr
    assert project.json("run", "--resume", "--variant", "good", code=0)["passed"] == 10
    assert project.sql("SELECT variant, count(*) AS n FROM trials GROUP BY ALL") == [{"variant": "good", "n": 10}]


def test_an_agent_that_replays_a_cache_is_not_raced(tmp_path):
    project = racers(tmp_path, {"other": {"env": {"SKILL": 6}}}, "gpt-4o")
    cache = """
        import pathlib
        uncached = reply
        def reply(number):
            file = pathlib.Path(f"{number}.cached")
            if file.exists():
                return file.read_text()
            file.write_text((answer := uncached(number))["content"])
            return answer
    """
    project.write({"agent.py": project.read("agent.py") + textwrap.dedent(cache), ".gitignore": "*.cached"})
    project.commit()
    project.kaizen("run", code=1)
    assert "replaying a cache" in project.kaizen("race", code=2).stderr
    for file in project.path.glob("*.cached"):
        file.unlink()
    project.kaizen("race", "--max-trials", 10, code=0)
