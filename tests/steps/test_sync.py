"""Shared history, through the command line, with clones of one repository."""

import copy
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from support.model_server import ModelServer, verdicts
from support.places import s3_url
from support.project import BUG, REPAIR, Project, calculator
from support.s3_server import KEY, SECRET

from kaizen_core import api

WORKFLOW = yaml.safe_load((Path(__file__).parents[2] / "examples/github-baseline.yml").read_text())
NIGHTLY = WORKFLOW["jobs"]["baseline"]["steps"][-1]["run"]


def clone(project, name):
    other = copy.copy(project)
    other.path = project.outside / name
    project.git("clone", "-q", "--depth=2", project.path.as_uri(), str(other.path))
    return other


def share(project, address):
    project.write({"kaizen.yaml": f"{project.read('kaizen.yaml')}store: {json.dumps({'remote': str(address)})}\n"})
    project.commit()
    return project


def stored(project, query="SELECT run_id FROM runs ORDER BY position"):
    """Without the sync that the command line does first."""
    return [next(iter(row.values())) for row in api.sql(query, project.path / "kaizen.yaml")]


@pytest.mark.slow
def test_fresh_machines_use_the_nightly_baseline_and_go_on_with_the_rotation(tmp_path, place):
    cases = [{"id": f"c{n}", "input": f"{n} + 1", "expect": {"equals": n + 1}} for n in range(6)]
    cases.append({"id": "subtract", "input": "9 - 4", "expect": {"equals": 5}})
    suite = "agent: {module: calc, method: solve}\ncases: cases.json\n"
    suite += "gate: {control_fraction: 0.33, control_seconds: 0}\n"
    origin = share(calculator(tmp_path, {"kaizen.yaml": suite, "cases.json": json.dumps(cases)}), place.address)
    first = clone(origin, "nightly")
    env = os.environ | first.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", NIGHTLY], cwd=first.path, env=env, check=True)
    [nightly] = stored(first)
    origin.edit("calc.py", BUG, REPAIR)
    origin.commit()

    for name in ("ci", "deeper/down/work", "third"):
        machine = clone(origin, name)
        done = machine.kaizen("evaluate", "--quick", "--base", "HEAD^1", code=0)
        assert "Using stored results" in done.stderr and "Taking a baseline" not in done.stderr, done.stderr
    assert stored(machine, "SELECT run_id FROM runs WHERE kind = 'baseline'") == [nightly]
    controls = stored(machine, "SELECT unnest(control) FROM evaluations")
    assert sorted(controls) == [f"c{n}" for n in range(6)]
    assert stored(machine, "SELECT DISTINCT suite FROM runs") == ["third"]  # One trend, whatever the folders' names.


@pytest.mark.slow
def test_a_baseline_is_shared_with_an_outside_interpreter_and_untracked_files(tmp_path, folder_place):
    origin = share(calculator(tmp_path), folder_place.address)
    one, other = clone(origin, "one"), clone(origin, "deeper/other")
    env = {"VIRTUAL_ENV": sys.prefix}
    one.write({"downloaded.txt": "the same"})
    one.kaizen("baseline", env=env)
    other.write({"downloaded.txt": "the same"})
    other.edit("calc.py", BUG, REPAIR)
    assert "Taking a baseline" not in other.kaizen("evaluate", env=env, code=0).stderr


def test_sync_with_a_named_place_and_what_latest_means(tmp_path):
    one = calculator(tmp_path)
    other = clone(one, "other")
    assert "Name a place" in one.kaizen("sync", code=2).stderr
    mine = one.json("run")["run_id"]
    assert one.json("sync", "../history", code=0)["sent"] == 1
    assert other.kaizen("sync", tmp_path / "history", code=0).stdout.startswith("Sent 0 runs, and received 1.")
    assert "no run to go on with" in other.kaizen("run", "--retry-errors", code=2).stderr
    assert api.show(config=other.path / "kaizen.yaml").run_id == mine
    theirs = other.json("run")["run_id"]
    for each in (other, one):
        api.sync(tmp_path / "history", each.path / "kaizen.yaml")
    assert stored(one) == [mine, theirs]
    assert api.show(config=one.path / "kaizen.yaml").run_id == mine


@pytest.mark.slow
def test_compare_does_not_take_a_difference_between_machines_for_one_between_commits(tmp_path):
    cases = [{"input": n, "expect": {"equals": "found"}} for n in range(8)]
    files = {
        "bot.py": "import os\ndef reply(_): return os.environ.get('SHOP_DATABASE', 'none')",
        "kaizen.yaml": yaml.safe_dump({"agent": {"module": "bot", "method": "reply"}, "cases": cases}),
    }
    nightly = share(Project(tmp_path, files), tmp_path / "history")
    nightly.kaizen("run", env={"SHOP_DATABASE": "found"}, code=0)
    nightly.commit()
    laptop = clone(nightly, "laptop")
    assert laptop.json("compare", "HEAD^1", "HEAD", code=0)["table"]["both_fail"] == 8


@pytest.mark.slow
def test_two_projects_in_one_place_stay_apart(tmp_path):
    one, other = (share(calculator(tmp_path, name=name), tmp_path / "history") for name in ("one", "other"))
    one.kaizen("run", code=1)
    done = other.kaizen("runs", "--json", code=0)
    assert json.loads(done.stdout)["runs"] == [] and "no history of 'other' yet, only of one" in done.stderr
    other.write({"kaizen.yaml": other.read("kaizen.yaml") + "name: one\n"})
    assert other.json("sync", "--same-project")["received"] == 1


def test_two_projects_that_init_set_up_in_folders_of_one_name_stay_apart(tmp_path):
    for name in ("shop", "bank"):
        project = Project(tmp_path, {"backend/agent.py": "def reply(text): return text"}, name=name)
        project.kaizen("init", cwd=project.path / "backend", code=0)
        api.run(project.path / "backend/kaizen.yaml")
        done = api.sync(tmp_path / "history", project.path / "backend/kaizen.yaml")
        assert (done.sent, done.received) == (1, 0)


@pytest.mark.slow
def test_with_the_place_down_a_run_is_kept_from_pruning_and_sent_later(tmp_path):
    project = share(calculator(tmp_path), "${PLACE}/history")
    (tmp_path / "disk").write_text("Not mounted.")
    env = {"PLACE": str(tmp_path / "disk")}
    assert "PLACE, which is not set" in project.kaizen("run", "--id", "add", code=0).stderr
    assert project.kaizen("run", env=env, code=1).stderr.count("Runs are kept here") == 1
    project.kaizen("sync", env=env, code=3)
    assert "Kept 2 runs" in project.kaizen("prune", "--keep", "0", env=env, code=0).stderr
    assert project.json("prune", "--keep", "0", code=0)["removed"] == 0
    project.kaizen("prune", "--keep", "0", "--shared", env=env, code=3)
    (tmp_path / "disk").unlink()
    assert project.json("prune", "--keep", "0", env=env, code=0)["removed"] == 2
    assert project.json("runs", env=env)["runs"] == []
    assert clone(project, "two").json("prune", "--keep", "1", "--shared", env=env, code=0)["removed"] == 1
    assert clone(project, "three").json("sync", env=env)["received"] == 1


def test_a_shared_prune_covers_runs_that_this_machine_pruned_earlier(tmp_path):
    project = share(calculator(tmp_path), str(tmp_path / "history"))
    config = project.path / "kaizen.yaml"
    runs = [api.run(config).run.run_id for _ in range(3)]
    assert api.prune(config, keep=1) == 2
    api.prune(config, keep=2, shared=True)
    other = clone(project, "two")
    other.kaizen("sync", code=0)
    assert set(stored(other)) == set(stored(project)) == set(runs[1:])


def test_pruning_keeps_the_unsent_runs_of_every_suite_in_the_folder(tmp_path):
    project = calculator(tmp_path)
    (tmp_path / "disk").write_text("Not mounted.")
    shared = project.read("kaizen.yaml") + "store: {remote: ../disk/history}\n"
    project.write({"shared.yaml": shared})
    config, other = project.path / "kaizen.yaml", project.path / "shared.yaml"
    api.run(config)
    unsent = api.run(other).run.run_id
    assert api.prune(config, keep=0) == 1 and stored(project) == [unsent]
    (tmp_path / "disk").unlink()
    project.write({"shared.yaml": f"{shared}mistyped: true\n"})
    assert api.prune(other, keep=0) == 0
    project.write({"shared.yaml": shared})
    assert api.prune(config, keep=0) == 1
    assert len(list((tmp_path / "disk").rglob("*.parquet"))) == 1


@pytest.mark.slow
def test_a_server_that_never_answers_holds_a_command_up_once(tmp_path, s3_credentials):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        project = share(calculator(tmp_path), s3_url(silent.getsockname()[1], "team/history"))
        started = time.monotonic()
        done = project.kaizen("run", "--json", code=1)
        assert time.monotonic() - started < 25
    assert done.stderr.count("no answer in 5 s") == 1 and stored(project) == [json.loads(done.stdout)["run_id"]]
    assert project.survivors() == []


@pytest.mark.services
def test_credentials_in_the_url_are_never_stored_or_printed(tmp_path, s3):
    address, wrong = s3_url(s3.port, s3.new_folder(), "${WHO}@"), "Wr0ngS3cretWr0ng"
    project = share(calculator(tmp_path), address)
    env = {"WHO": f"{KEY}:{SECRET}", "AWS_SECRET_ACCESS_KEY": "changeme"}
    runs = [project.kaizen("run", env=env, code=1), project.kaizen("sync", "--json", env=env, code=0)]
    assert json.loads(runs[1].stdout)["sent"] == 0 and "Cannot use" not in runs[0].stderr
    for who, ending, code in ((wrong, "", 3), (wrong, "&colour=red", 2), (f"{wrong}/x", "", 2), (f"{wrong}[%z", "", 2)):
        url = s3_url(s3.port, "team/history", f"{KEY}:{who}@") + ending
        runs.append(project.kaizen("sync", url, "--json", code=code))
    texts = [(done.stdout + done.stderr).encode() for done in runs]
    texts += [file.read_bytes() + bytes(file) for file in (project.path / ".kaizen").rglob("*") if file.is_file()]
    assert [secret for secret in (KEY, SECRET, wrong) for text in texts if secret.encode() in text] == []


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("", "empty"),
        ("s3:/bucket", "not a URL"),
        ("s3://", "no bucket"),
        ("nonsense://x", "nonsense"),
        (".kaizen/x", "inside"),
    ],
)
def test_a_place_that_cannot_be_meant(tmp_path, monkeypatch, s3_credentials, address, message):
    monkeypatch.chdir(calculator(tmp_path, git=False).path)
    with pytest.raises(api.KaizenError, match=message) as caught:
        api.sync(address)
    assert not isinstance(caught.value, api.Outage)


def test_check_refuses_a_mistyped_place(tmp_path):
    with pytest.raises(api.KaizenError, match="not a URL"):
        api.check(share(calculator(tmp_path), "s3:/bucket").path / "kaizen.yaml")


def test_a_run_without_a_remote_loads_nothing_of_sharing(tmp_path):
    imports = calculator(tmp_path).kaizen("run", env={"PYTHONPROFILEIMPORTTIME": "1"}, code=1).stderr
    assert "kaizen_core.store.store" in imports
    assert "kaizen_core.store.sharing" not in imports and "pyarrow.fs" not in imports


def test_labels_travel(tmp_path, monkeypatch):
    suite = "agent: {module: bot, method: reply}\ncases: [{id: greet, input: Ada, expect: {judge: Greets.}}]\n"
    project = Project(tmp_path, {"kaizen.yaml": suite, "bot.py": "reply = str"})
    one, other, place = project.path / "kaizen.yaml", clone(project, "other").path / "kaizen.yaml", tmp_path / "place"
    with ModelServer(verdicts) as judge:
        for name, value in judge.env.items():
            monkeypatch.setenv(name, value)
        api.run(one)
    trial = api.show("greet", one)
    [verdict] = api.verdicts_to_label(trial.trial, one)
    api.label(trial, verdict.name, one, right=True)
    assert (api.sync(place, one).labels_sent, api.sync(place, other).labels_received) == (1, 1)
    api.label(trial, verdict.name, other, right=False)
    assert (api.sync(place, other).labels_sent, api.sync(place, one).labels_received) == (1, 1)
    assert [label.passed for label in api.labels(one)] == [False]


@pytest.mark.slow
def test_fix_on_a_clone_that_lacks_the_other_machines_branch(tmp_path, overlay):
    origin = share(calculator(tmp_path), tmp_path / "history")
    origin.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
    for name in ("one", "other"):
        machine = clone(origin, name)
        [fix] = machine.json("fix", code=0)["fixes"]
        assert REPAIR in machine.git("show", f"{fix['branch']}:calc.py")
