"""The pages and the commands, on one untidy store."""

import json
import re
from types import SimpleNamespace

import pytest
from support.pages import missing, page, text
from support.project import Project

from kaizen_core import api
from kaizen_core.records.report import Text
from kaizen_core.records.standing import LABELS

pytestmark = pytest.mark.slow

# Each line of the prompt is a word that the agent knows. `coin` passes on its even trials, and `down` has no key.
AGENT = """
    import os, pathlib

    def reply(word):
        if word == "down":
            raise KeyError("OPENAI_API_KEY")
        if word == "coin":
            with open(os.environ["FLIPS"], "ab") as flips:
                flips.write(b".")
                return word if flips.tell() % 2 else "tails"
        known = pathlib.Path("prompts/words.md").read_text().split()
        return word if word in known and word not in os.environ.get("FORGET", "") else f"what is {word}"

    def score(output):
        return 0.35 if " " in output else 0.75
"""
# The first two attempts each repair `plum` and break another case. The third only repairs.
FIXER = """
import pathlib
attempt = sum(f"# {n}" in brief for n in (1, 2)) + 1
edit("prompts/words.md", {1: "apple", 2: "pear", 3: "fig"}[attempt], "plum" + " fig" * (attempt == 3) + f" # {attempt}")
"""


def suite(words, **more):
    cases = [{"id": word, "tags": [word[0]], "input": word, "expect": {"equals": word}} for word in words]
    return "".join(
        f"{key}: {json.dumps(value)}\n"
        for key, value in {"agent": {"module": "bot", "method": "reply"}, "cases": cases, **more}.items()
    )


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untidy")
    words = ["apple", "pear", "fig", "plum", "lime", "gone"]
    scored = [{"id": word, "input": word, "expect": {"function": "bot:score"}} for word in ("apple", "kiwi")]
    noisy = suite(["apple", "pear", "coin", "down", "lime"], gate={"alpha": 0.01})
    files = {
        "bot.py": AGENT,
        "prompts/words.md": "apple pear fig lime gone\n",
        "kaizen.yaml": suite(words, variants={"forgetful": {"env": {"FORGET": "apple pear fig"}}}),
        "noisy.yaml": noisy,
        "scored.yaml": suite([], cases=scored),
        ".env": f"FLIPS={folder / 'flips'}\n",
    }
    project = Project(folder, files)
    project.use_fixer(FIXER)
    main, other = project.path / "kaizen.yaml", project.path / "noisy.yaml"
    runs = [api.run(main), api.run(other), api.run(project.path / "scored.yaml")]
    fixed, race = api.fix(main), api.race(main, max_trials=60)
    project.edit("prompts/words.md", " lime", "")
    runs.append(api.run(main))
    evaluation = api.evaluate(main)
    project.commit("Forget lime")
    project.write({"kaizen.yaml": suite([*words[:-1], "new"])})
    project.commit("Swap a case")
    runs += [api.run(main), api.run(main, ids="apple"), api.run(other, repeats=4), api.run(main)]
    rescored = api.rescore(main, runs[0].run.run_id)
    return SimpleNamespace(**locals())


def test_each_run_has_its_summary_figures_and_statuses(untidy):
    assert [run.run.dirty for run in untidy.runs].count(True) == 1
    for result in [*untidy.runs, untidy.rescored]:
        report, run = api.reports.run_report(result), result.run
        shown = page(untidy.main, "Runs", suite=run.config, run=run.run_id)
        assert not missing(shown, report.summary, [b for b in report.blocks if isinstance(b, Text) and not b.quiet])
        assert all(f"|{case.id}|{case.status}|" in text(shown) for case in result.cases)
        assert ("with uncommitted edits" in shown) == run.dirty
    assert "Swap a case" in page(untidy.main, "Runs", run=untidy.runs[-1].run.run_id)


@pytest.mark.parametrize("file", ["kaizen.yaml", "noisy.yaml", "scored.yaml"])
def test_trends_and_standings_are_those_of_the_suites_own_runs(untidy, file):
    results = [result for result in untidy.runs if result.run.config == file and not result.run.only_ids]
    said = [api.reports.run_report(result).data for result in results]
    with api.browse.open_project(untidy.project.path / file) as project:
        tallies = [point.tally for point in api.browse.trend(project, 60)]
    assert [(t.passed, t.failed, t.errors, *t.rate, t.mean_score) for t in tallies] == [
        pytest.approx((d["passed"], d["failed"], d["errors"], d["pass_rate"], *d["interval"], d["mean_score"]))
        for d in said
    ]
    shown, (low, high) = text(page(untidy.main, "Trends", suite=file)), said[-1]["interval"]
    assert f"|{said[-1]['pass_rate']:.1%}|{said[-1]['passed']} of {len(results[-1].cases)}; " in shown
    assert f"interval {low:.0%} to {high:.0%}|" in shown and f"|Errors|{said[-1]['errors']}|" in shown
    assert ("|Mean score|0.550|" in shown) == (file == "scored.yaml")

    rows = re.findall(
        r'<tr><td><a[^>]*>(\w+)</a></td><td><span class="badge[^>]*>([\w ]+)<', page(untidy.main, "Cases", suite=file)
    )
    assert {name: LABELS[standing] for name, standing in rows} == {case.id: case.label for case in results[-1].cases}
    assert dict(rows).get("lime", "newly failing") == "newly failing"


def test_a_case_opens_on_the_trial_that_show_prints(untidy):
    repeated = untidy.runs[-2].run.run_id
    shown = text(page(untidy.main, "Cases", suite="noisy.yaml", case="coin", run=repeated))
    assert api.show("coin", untidy.other, run=repeated).trial.output == "tails"
    assert "|This trial|fail|" in shown and "|tails|" in shown and "4 trials in this run" in shown
    assert f"|This trial|pass|{repeated} " in text(page(untidy.main, "Cases", suite="noisy.yaml", case="apple"))
    assert f"|This trial|fail|{untidy.runs[-1].run.run_id} " in text(page(untidy.main, "Cases", case="lime"))


def test_an_evaluation_has_its_whole_report(untidy):
    report = api.reports.evaluation_report(untidy.evaluation)
    assert not missing(page(untidy.main, "Evaluations"), report.summary, report.blocks[1:])


def test_each_attempt_says_what_fix_said_and_shows_its_own_trials(untidy):
    attempts = untidy.fixed.attempts
    assert [(fix.verdict, fix.evaluation.result.regressed) for fix in attempts] == [
        ("trade", ["apple"]),
        ("trade", ["pear"]),
        ("fix", []),
    ]
    for fix in attempts:
        heading, *blocks = api.reports.fix_report(type(untidy.fixed)(None, "", None, [fix])).blocks
        shown = page(untidy.main, "Evaluations", id=fix.evaluation.evaluation_id)
        assert not missing(shown, heading.text, blocks)
        key = f"{untidy.fixed.run_id}.{fix.fingerprint}.{fix.attempt}"
        assert not missing(page(untidy.main, "Fixes", attempt=key), heading.text, [])

    first = attempts[0].evaluation.evaluation_id
    sql = "SELECT arm, count(*) AS n FROM trials WHERE evaluation_id = ? AND case_id = 'apple' GROUP BY arm"
    counts = {row["arm"]: row["n"] for row in api.sql(sql, untidy.main, [first])}
    shown = page(untidy.main, "Evaluations", id=first, case="apple")
    assert "|Base: {0} of {0} trials|pass|".format(counts["base"]) in text(shown)
    assert "|Candidate: {0} of {0} trials|fail|".format(counts["candidate"]) in text(shown)
    assert "<mark>what is </mark>apple" in shown


def test_comparisons_use_the_suites_alpha_and_name_errors_first(untidy):
    ids = [result.run.run_id for result in untidy.runs]
    for config, a, b in ((untidy.other, ids[1], ids[-2]), (untidy.main, ids[0], ids[-1])):
        report = api.reports.comparison_report(api.compare(a, b, config), "A", "B")
        shown = page(untidy.main, "Evaluations", suite=config.name, view="Compare runs", a=a, b=b)
        named = [part for part in missing(shown, report.summary, report.blocks) if not part.startswith(("Gai", "Reg"))]
        assert not named and "|Regressed|" in text(shown) and "case=lime" in shown
        assert ("99% interval" in shown, "Errors kept 1 case out" in report.summary) == (config == untidy.other,) * 2


def test_runs_with_nothing_in_common_show_no_difference(untidy):
    a, b = untidy.runs[5].run.run_id, api.run(untidy.main, ids="pear").run.run_id
    shown = page(untidy.main, "Evaluations", view="Compare runs", a=a, b=b)
    assert "cannot be compared" in shown and "+0.0" not in shown


def test_a_race_has_its_whole_report(untidy):
    report = api.reports.race_report(untidy.race)
    assert not missing(page(untidy.main, "Variants"), report.summary, report.blocks)


def test_coverage_is_of_the_cases_that_the_suite_has_now(untidy):
    assert "|83%|5 of 6 cases|" in text(page(untidy.main, "Coverage"))
