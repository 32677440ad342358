"""Runs that are stored last, but do not say how the agent here is doing."""

import json

import pytest
from support.pages import page, text
from support.project import Project
from support.stored import START, evaluation, run, write

from kaizen_core import api
from kaizen_core.records.patch import Fix
from kaizen_core.records.trial import Trial
from kaizen_core.store import Store


def files(answer, *cases):
    suite = {
        "name": "suite",
        "agent": {"module": "bot", "method": "reply"},
        "cases": [{"id": name, "input": name, "expect": {"equals": "yes"}} for name in cases],
    }
    return {"bot.py": f"def reply(_): return {answer!r}\n", "kaizen.yaml": json.dumps(suite)}


def standings(config):
    with api.browse.open_project(config) as project:
        return {row.case_id: row.standing for row in api.browse.case_grid(project, 30, 100).rows}


def send(source, target):
    for config in (source, target):
        api.sync(str(target.parents[1] / "place"), config, same_project=True)


@pytest.mark.slow
def test_looking_at_an_older_commit_breaks_nothing(tmp_path):
    project = Project(tmp_path, files("never", "a"))
    project.write(files("yes", "a"))
    project.commit("Say yes")
    config = project.path / "kaizen.yaml"
    latest = api.baseline(config).run.run_id
    assert api.compare("HEAD~1", "HEAD", config).gained == ["a"]
    assert "|Pass rate|100.0%|" in text(page(config, "Trends"))
    assert standings(config) == {"a": "stable"}
    assert f"|This trial|pass|{latest} " in text(page(config, "Cases"))
    assert "0 of 1 case passed" in page(config, "Runs")


@pytest.mark.slow
def test_the_checked_out_commit_is_the_latest_even_with_no_branch(tmp_path):
    project = Project(tmp_path, files("never", "a"))
    project.write(files("yes", "a"))
    project.commit("Say yes")
    project.git("switch", "-q", "--detach")
    config = project.path / "kaizen.yaml"
    api.compare("HEAD", "HEAD~1", config)
    assert "|Pass rate|100.0%|" in text(page(config, "Trends"))


def test_a_run_on_another_branch_is_no_drop_on_this_one(tmp_path):
    project = Project(tmp_path, files("yes", "a"))
    config, ids = project.path / "kaizen.yaml", {}
    history = [("main", "pass"), ("idea", "fail"), ("main", "pass"), (None, "fail"), ("idea", "fail")]
    for number, (branch, status) in enumerate(history):
        header = run(number, commit=f"c{number}", branch=branch, config="kaizen.yaml", finished_at=START)
        write(
            api.store(config),
            header,
            Trial("a", status, commit=header.commit, case_hash=api.check(config).cases[0].hash),
        )
    with api.browse.open_project(config) as opened:
        for branch in opened.branches:
            ids[branch] = [point.run.run_id for point in api.browse.trend(opened.on_branch(branch), 60)]
        assert [api.browse.run_detail(opened, name).previous.run_id for name in ("r1", "r2", "r4")] == [
            "r0",
            "r0",
            "r1",
        ]
    assert ids == {"main": ["r0", "r2"], "idea": ["r0", "r1", "r4"], "(detached HEAD)": ["r0", "r2", "r3"]}
    assert "|Pass rate|100.0%|" in text(page(config, "Trends"))
    assert "|Pass rate|0.0%|" in text(page(config, "Trends", branch="idea"))
    assert "cases?branch=idea&amp;case=a" in page(config, "Cases", branch="idea")
    project.git("switch", "-qc", "no-runs-yet")
    assert "|This trial|pass|" in text(page(config, "Cases"))
    project.git("switch", "-qc", "idea")
    assert "|This trial|fail|" in text(page(config, "Cases"))


@pytest.mark.slow
def test_a_colleagues_runs_count_only_once_committed(tmp_path):
    mine, theirs = Project(tmp_path, files("yes", "a", "b")), Project(tmp_path, files("yes", "a"), name="theirs")
    config, other = mine.path / "kaizen.yaml", theirs.path / "kaizen.yaml"
    theirs.write(files("never", "a"))
    api.run(other)
    send(other, config)
    assert "|Pass rate|0.0%|" in text(page(config, "Trends"))  # A machine that only watches.

    first = api.run(config).run.run_id
    send(config, other)
    api.run(other)
    send(other, config)
    assert "|Pass rate|100.0%|" in text(page(config, "Trends"))
    assert standings(config) == {"a": "stable", "b": "stable"}
    assert ", on another machine" in page(config, "Runs")

    theirs.commit()
    api.run(other)
    send(other, config)
    assert "main · on another machine" in text(page(config, "Trends"))
    assert standings(config) == {"a": "newly failing", "b": "stable"}
    api.run(config)
    assert f"a={first}" in page(config, "Runs")


def test_an_edit_to_a_case_can_be_taken_back(tmp_path):
    project = Project(tmp_path, files("yes", "a"))
    config = project.path / "kaizen.yaml"
    api.run(config)
    project.edit("kaizen.yaml", '"yes"', '"other"')
    api.run(config)
    project.git("checkout", "kaizen.yaml")
    assert standings(config) == {"a": "stable"}
    assert "|This trial|pass|" in text(page(config, "Cases"))


def test_the_gates_base_does_not_repair_what_an_edit_broke(tmp_path):
    store, config = Store(tmp_path / ".kaizen"), tmp_path / "kaizen.yaml"
    write(store, run(1, commit="c", finished_at=START), Trial("a", "pass", commit="c"))
    write(store, run(2, commit="c", dirty=True, finished_at=START), Trial("a", "fail", commit="c", dirty=True))
    write(store, run(3, "evaluate", commit="c"), Trial("a", "pass", commit="c", arm="base", purpose="gate"))
    assert ">newly failing<" in page(config, "Cases")


def test_the_base_of_a_stacked_fix_is_neither_the_agent_nor_an_uncommitted_edit(tmp_path):
    store, config = Store(tmp_path / ".kaizen"), tmp_path / "kaizen.yaml"
    fix = Fix("fix", ["a"], "cause", "top", evaluation=evaluation("e", gained=["a"]), follows="fix/first")
    on_top = Trial("a", "pass", commit="top", dirty=True, arm="base", purpose="pair", evaluation_id="e")
    write(store, run(1, "fix", commit="c"), on_top, fix)
    write(store, run(2, commit="c", finished_at=START), Trial("a", "fail", commit="c"))
    assert "It had not passed before this." in page(config, "Cases")
    shown = page(config, "Evaluations")
    assert "Base: 1 of 1 trial" in shown and "uncommitted" not in shown


@pytest.mark.slow
@pytest.mark.parametrize("pr_url", [None, "https://example.com/pull/1"])
def test_another_machines_fix_supersedes_only_through_a_pull_request(tmp_path, pr_url):
    configs = [Project(tmp_path, files("yes", "a"), name=name).path / "kaizen.yaml" for name in ("mine", "theirs")]
    for number, config in enumerate(configs):
        judged = evaluation(f"e{number}", f"r{number}", gained=["a"])
        fix = Fix("fix", ["a"], "cause", "abc", tree=f"t{number}", evaluation=judged, branch="fix/a", pr_url=pr_url)
        write(api.store(config), run(number, "fix", config="kaizen.yaml", finished_at=START), fix)
        send(config, configs[1 - number])
    assert ('class="notice Superseded"' in page(configs[0], "Evaluations", id="e0")) == bool(pr_url)
    assert "fix/a, made on another machine" in page(configs[0], "Fixes")
