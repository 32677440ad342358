"""Which copies a place takes for one project, when their suites have one name."""

import itertools
import json
import shutil

import pytest
from support.places import exchange
from support.project import Project
from support.stored import START, run, write

from kaizen_core import api
from kaizen_core.records.sharing import Identity
from kaizen_core.store import Store


def files(question, folder="."):
    cases = [{"id": "a", "input": question, "expect": {"equals": question}}]
    suite = {"name": "agent", "agent": {"module": "bot", "method": "reply"}, "cases": cases}
    return {f"{folder}/kaizen.yaml": json.dumps(suite), f"{folder}/bot.py": "reply = str"}


@pytest.fixture
def shop(tmp_path):
    return Project(tmp_path, files("shop"), name="shop")


@pytest.fixture
def bank(tmp_path):
    return Project(tmp_path, files("bank"), name="bank")


@pytest.fixture
def sync(tmp_path):
    numbers = itertools.count()

    def with_a_new_run(folder, **options):
        config = folder / "kaizen.yaml"
        write(api.store(config), run(next(numbers), finished_at=START, config="kaizen.yaml"))
        return api.sync(tmp_path / "place", config, **options)

    return with_a_new_run


def clone(project, name, origin, *options):
    project.commit()
    path = project.outside / name
    project.git("clone", "-q", *options, project.path.as_uri(), str(path))
    project.git("-C", str(path), "remote", "set-url", "origin", origin)
    return path


@pytest.mark.parametrize(("options", "message"), [((), "another project"), (("--depth=1",), "Cannot tell")])
def test_another_project_is_refused_and_nothing_moves(shop, bank, sync, options, message):
    first = clone(shop, "first", "https://example.com/shop/agent", *options)
    second = clone(bank, "second", "https://example.com/bank/agent", *options)
    sync(first)
    for _ in range(2):
        with pytest.raises(api.KaizenError, match=rf"{message}.*\(example.com/shop/agent\)"):
            sync(second)
    assert api.store(second / "kaizen.yaml").received_runs() == set()
    assert sync(first).received == 0


def test_a_project_that_grew_from_the_same_starter_is_refused(shop, sync):
    other = clone(shop, "other", "https://example.com/bank/agent")
    (other / "kaizen.yaml").write_text(files("bank")["./kaizen.yaml"])
    sync(shop.path)
    with pytest.raises(api.KaizenError, match="Cannot tell"):
        sync(other)


@pytest.mark.slow
def test_a_command_that_is_refused_says_so_and_goes_on(tmp_path, shop, bank, sync):
    sync(shop.path)
    bank.edit("kaizen.yaml", '"name"', '"store": {"remote": "../place"}, "name"')
    assert "holds the history of another project" in bank.kaizen("run", code=0).stderr
    assert api.prune(bank.path / "kaizen.yaml", keep=0) == 0
    assert sync(shop.path).received == 0


@pytest.mark.slow
def test_clones_forks_and_shallow_checkouts_share(tmp_path, shop, sync):
    sync(clone(shop, "ci", "https://bot:hunter2secret@example.com/Shop/agent.git", "--depth=1"))
    shop.write(files("all new cases"))
    for received, (name, origin, *options) in enumerate(
        [("laptop", "git@example.com:shop/agent.git"), ("ci2", "ssh://git@example.com:22/shop/agent/", "--depth=1")], 1
    ):
        done = sync(clone(shop, name, origin, *options))
        assert (done.received, done.warnings) == (received, [])
    fork = clone(shop, "fork", "https://example.com/ada/renamed")
    [warning] = sync(fork).warnings
    assert "example.com/shop/agent, which has the same first commit" in warning and sync(fork).warnings == []
    assert sync(clone(shop, "fork-ci", "https://example.com/ada/renamed", "--depth=1")).received == 5
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / "place").rglob("*.project"))


@pytest.mark.slow
def test_where_git_cannot_tell_the_cases_decide(shop, bank, sync):
    sync(clone(shop, "laptop", "https://example.com/shop/agent"))
    shallow_fork = clone(shop, "fork", "https://example.com/ada/agent", "--depth=1")
    same_cases = clone(shop, "rival", "https://example.com/ada/rival", "--depth=1")
    for project in (shop, bank):
        shutil.rmtree(project.path / ".git")
    for received, folder in enumerate((shallow_fork, shop.path), 1):
        done = sync(folder)
        assert done.received == received and "Git cannot tell" in done.warnings[0]
    for folder in (same_cases, bank.path):
        with pytest.raises(api.KaizenError, match="Cannot tell"):
            sync(folder)


def test_two_suites_in_one_repository_stay_apart(tmp_path, sync):
    project = Project(tmp_path, files("same", "one") | files("same", "other"))
    sync(project.path / "one")
    with pytest.raises(api.KaizenError, match="in the folder one"):
        sync(project.path / "other")


@pytest.mark.slow
def test_same_project_is_said_once_for_every_later_clone(shop, bank, sync):
    sync(shop.path)
    assert sync(bank.path, same_project=True).received == 1
    assert sync(clone(bank, "later", "https://example.com/bank/agent")).received == 2
    assert sync(shop.path).received == 2


def test_of_two_projects_that_start_at_once_the_later_withdraws(tmp_path, folder_place):
    one, other = (Store(tmp_path / name / ".kaizen", "kaizen.yaml") for name in ("one", "other"))

    def after_the_other_has_claimed_it():
        exchange(other, folder_place.address).sync()
        return Identity("example.com/rival")

    with pytest.raises(api.KaizenError, match="nothing was exchanged"):
        exchange(one, folder_place.address, after_the_other_has_claimed_it).sync()
    with pytest.raises(api.KaizenError, match="nothing was exchanged"):
        exchange(one, folder_place.address, lambda: Identity("example.com/rival")).sync()
