from pathlib import Path

import yaml
from kaizen_flows.schedules import MAX_COST, ScheduleOptions, deployments, prefect_yaml
from support.project import Project, calculator

from kaizen_core.cli.schedule import serve

ROOT = Path(__file__).parents[2]


def test_the_bundled_file_is_what_the_definition_gives():
    """It needs no key, and opens nothing on the repository that it was cloned from."""
    plan = ScheduleOptions("shop", "examples/shop/kaizen.yaml", fixer="mutate", open_pr=False)
    assert (ROOT / "prefect.yaml").read_text() == prefect_yaml(plan)


def test_serve_has_the_same_defaults():
    defaults = serve.make_context("serve", []).params
    assert {name: defaults[name] for name in ScheduleOptions._field_defaults} == ScheduleOptions._field_defaults


def test_init_writes_capped_schedules_and_never_overwrites(tmp_path):
    project = calculator(tmp_path)
    assert "prefect worker start" in project.kaizen("init", "--prefect", code=0).stdout
    written = yaml.safe_load(project.read("prefect.yaml"))["deployments"]
    assert [(each["name"], each["schedules"][0]["active"]) for each in written] == [
        ("project-nightly", True),
        ("project-daily", True),
        ("project-hourly", False),
    ]
    assert all(each["parameters"]["max_cost"] == MAX_COST for each in written)
    assert "never overwritten" in project.kaizen("init", "--prefect", code=2).stderr


def test_init_needs_a_suite(tmp_path):
    project = Project(tmp_path)
    assert "kaizen init" in project.kaizen("init", "--prefect", code=2).stderr
    assert not (project.path / "prefect.yaml").exists()


def test_a_suites_name_becomes_one_that_prefect_allows():
    assert (
        deployments(ScheduleOptions("R&D / <Support>", "kaizen.yaml"))[0].path == "kaizen-baseline/r-d-support-nightly"
    )
