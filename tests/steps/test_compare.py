import json

import pytest
from support.project import Project

from kaizen_core import api


def test_each_commit_is_run_with_its_own_agent(tmp_path):
    cases = [{"id": f"c{n}", "input": n, "expect": {"equals": n}} for n in range(10)]
    suite = json.dumps({"agent": {"module": "good", "method": "reply"}, "cases": cases})
    files = {"good.py": "def reply(n): return n", "bad.py": "def reply(n): return -1", "kaizen.yaml": suite}
    project = Project(tmp_path, files)
    project.edit("kaizen.yaml", '"good"', '"bad"')
    project.edit("kaizen.yaml", '"c9"', '"renamed"')
    project.commit()
    result = project.json("compare", "HEAD~1", "HEAD", code=1)
    assert (len(result["regressed"]), result["left_out"]) == (10, {})
    assert len(project.json("compare", "HEAD", "HEAD~1", code=0)["gained"]) == 10
    assert project.sql("SELECT count(*) AS trials, count(DISTINCT case_hash) AS cases FROM trials") == [
        {"trials": 20, "cases": 10}
    ]


@pytest.mark.slow
def test_a_look_at_another_commit_is_not_the_latest_run_and_a_tag_is_judged_as_one_of_many(tmp_path):
    cases = [{"id": f"c{n}", "input": n, "tags": [f"t{n // 6}"], "expect": {"equals": n}} for n in range(24)]
    suite = json.dumps({"agent": {"module": "agent", "method": "reply"}, "cases": cases})
    project = Project(tmp_path, {"agent.py": "def reply(n): return n if n > 5 else -1", "kaizen.yaml": suite})
    project.write({"agent.py": "def reply(n): return n"})
    project.commit()
    project.kaizen("run", code=0)
    project.kaizen("compare", "HEAD~1", "HEAD", code=0)
    config = project.path / "kaizen.yaml"
    assert api.show("c0", config).trial.status == api.show(None, config).trial.status == "pass"

    old, new = (run.run_id for run in api.runs(config))
    with api.browse.open_project(config) as opened:
        tagged = api.browse.compare(opened, old, new, "t0")
    assert tagged.p_value < 0.05 < tagged.by_tag[0].holm_p and not tagged.significant_gain


@pytest.mark.slow
def test_a_renamed_suite_file_is_followed(tmp_path):
    cases = "".join(f"  - {{id: c{n}, input: {n}, expect: {{equals: {n}}}}}\n" for n in range(8))
    files = {"good.py": "def reply(n): return n", "bad.py": "def reply(n): return -1"}
    project = Project(tmp_path, files | {"old.yaml": f"agent: {{module: good, method: reply}}\ncases:\n{cases}"})
    project.git("mv", "old.yaml", "kaizen.yaml")
    project.edit("kaizen.yaml", "good", "bad")
    project.commit()
    assert len(project.json("compare", "HEAD~1", "HEAD", code=1)["regressed"]) == 8


@pytest.mark.slow
def test_tests_that_no_longer_import_have_regressed(tmp_path):
    files = {
        "kaizen.yaml": "cases: [{id: t, command: [pytest], adapter: {name: pytest}}]",
        "calc.py": "",
        "test_a.py": "import calc\n" + "".join(f"def test_{n}(): pass\n" for n in range(8)),
        "test_b.py": "def test_other(): pass",
    }
    project = Project(tmp_path, files)
    project.write({"calc.py": "def ("})
    project.commit()
    assert len(project.json("compare", "HEAD~1", "HEAD", code=1)["regressed"]) == 8


@pytest.mark.slow
def test_scores_are_shown_and_under_that_metric_decide(tmp_path):
    cases = [{"id": f"c{n}", "input": n, "expect": {"function": "bot:quality"}} for n in range(10)]
    suite = {"agent": {"module": "bot", "method": "reply"}, "cases": [*cases, {"id": "exact", "command": ["true"]}]}
    bot = "def reply(n): return 0.99\ndef quality(output): return output"
    project = Project(tmp_path, {"bot.py": bot, "kaizen.yaml": json.dumps(suite)})
    first = project.json("run", code=0)
    assert [case["score"] for case in first["cases"]] == [0.99] * 10 + [None]
    assert first["mean_score"] == round(10.9 / 11, 9)
    project.write({"bot.py": bot.replace("0.99", "0.510")})
    shown = project.kaizen("run", "--markdown", code=0).stdout
    assert "| c0 | pass | 0.51 |" in shown and "Mean score 0.555." in shown
    assert project.json("compare", "previous", "latest", code=0)["score"]["interval"][1] < 0
    project.write({"kaizen.yaml": json.dumps(suite | {"gate": {"metric": "score"}})})
    assert len(project.json("compare", "previous", "latest", code=1)["regressed"]) == 10
