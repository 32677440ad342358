"""The commands that look at the environment and at GitHub."""

from support.github_server import REPO, TOKEN, GitHubServer
from support.project import Project, calculator


def test_keys_are_looked_for_and_never_shown(tmp_path):
    project = Project(tmp_path, {"app/.env": "GOOGLE_API_KEY=abc\nGITHUB_TOKEN=\n"}, git=False)
    assert "GOOGLE_API_KEY" in project.kaizen("setup", "check-env", code=0).stdout
    assert not project.json("setup", "validate-env", code=1)["ok"]
    said = project.kaizen("setup", "validate-env", "--workspace", "app", "--features", "core", code=0).stdout
    assert "GOOGLE_API_KEY is set" in said
    assert "abc" not in said
    assert project.json("setup", "validate-env", "--features", "optional", code=0)["ok"]
    assert (
        "GITHUB_TOKEN" in project.kaizen("setup", "validate-env", "--workspace=app", "--features=github", code=1).stdout
    )


def test_an_example_is_written_once(tmp_path):
    project = Project(tmp_path, git=False)
    assert project.json("setup", "create-env-example", code=0)["written"]
    project.edit(".env.example", "GOOGLE_API_KEY=", "MINE=")
    assert not project.json("setup", "create-env-example", code=0)["written"]
    assert "MINE=" in project.read(".env.example")


def test_access_is_checked_without_writing(tmp_path):
    project = calculator(tmp_path)
    with GitHubServer(tmp_path) as github:
        project.git("remote", "add", "origin", github.remote_url)
        project.git("push", str(github.bare), "main")
        project.env |= github.env
        assert REPO in project.kaizen("test-github-access", "--repo", REPO, "--base-branch", "main", code=0).stdout
        assert "no branch next" in project.kaizen("test-github-access", "--base-branch", "next", code=1).stdout
        github.permissions["push"] = False
        said = project.kaizen("diagnose-github-access", "--repo", REPO, code=1).stdout
        assert "accepts the token" in said
        assert "not push" in said
        assert TOKEN not in said
        assert "not push" in project.kaizen("test-all", "--test-github-access", code=2).stderr
        assert "no token" in project.kaizen("test-github-access", env={"GITHUB_TOKEN": ""}, code=1).stdout
    assert (github.pulls, github.branches) == ([], ["main"])
    assert not project.sql("SELECT * FROM runs")
