import pytest

from kaizen_core.forge.site import locate
from kaizen_core.records.errors import KaizenError

TOKENS = {"GITHUB_TOKEN": "hub", "GH_ENTERPRISE_TOKEN": "corp", "GITEA_TOKEN": "tea"}


@pytest.mark.parametrize(
    ("remote", "env", "api", "token"),
    [
        ("https://github.com/acme/agent.git", {}, "https://api.github.com", "hub"),
        ("git@github.com:acme/agent", {}, "https://api.github.com", "hub"),
        ("ssh://git@ssh.github.com:443/acme/agent.git", {}, "https://api.github.com", "hub"),
        ("https://me:pw@github.com/acme/agent/", {"GH_HOST": "git.example.com"}, "https://api.github.com", "hub"),
        (
            "git@git.example.com:acme/agent.git",
            {"GH_HOST": "git.example.com"},
            "https://git.example.com/api/v3",
            "corp",
        ),
        ("https://acme.ghe.com/acme/agent", {"GH_HOST": "acme.ghe.com"}, "https://api.acme.ghe.com", "corp"),
        (
            "https://example.com/tea/acme/agent.git",
            {"GITEA_URL": "https://example.com/tea/"},
            "https://example.com/tea/api/v1",
            "tea",
        ),
        ("git@work:acme/agent.git", {"GITHUB_API_URL": "https://api.github.com"}, "https://api.github.com", "hub"),
    ],
)
def test_each_forge_gets_its_own_token(remote, env, api, token):
    site = locate(remote, TOKENS | env, None)
    assert (site.api, site.repo, site.token) == (api, "acme/agent", token)
    assert f"'{token}'" not in repr(site)


def test_a_token_for_github_com_goes_nowhere_else():
    site = locate("https://git.example.com/acme/agent", {"GITHUB_TOKEN": "hub", "GH_HOST": "git.example.com"}, None)
    assert (site.token, site.variable) == ("", "GH_ENTERPRISE_TOKEN")


@pytest.mark.parametrize("remote", ["https://gitlab.example.com/acme/agent", "/srv/agent.git", ""])
def test_an_unknown_host_is_not_guessed_at(remote):
    with pytest.raises(KaizenError, match="GH_HOST"):
        locate(remote, TOKENS, None)


@pytest.mark.parametrize("repo", ["agent", "acme/..", "../agent", "acme/agent?x=1", "a/b/c"])
def test_a_bad_name_is_refused(repo):
    with pytest.raises(KaizenError, match="OWNER/NAME"):
        locate("https://github.com/acme/agent", TOKENS, repo)


def test_another_repo_makes_the_remote_a_fork():
    site = locate("https://github.com/me/agent", TOKENS, "acme/agent")
    assert (site.repo, site.head("fix")) == ("acme/agent", "me:fix")
