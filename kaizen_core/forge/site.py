"""Determines the forge, the repository and the token. A token is sent only to the host that it was set for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..records.errors import KaizenError
from ..redact import learn

_NAME = re.compile(r"[\w-][\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)
_REMOTE = re.compile(r"(?:[a-z+]+://(?:[^/]*@)?([^/:@]+)(?::\d+)?/|(?:[^/@]+@)?([^/:@]+):(?!//))(.+?)(?:\.git)?/?")


@dataclass(frozen=True)
class Site:
    api: str
    web: str
    repo: str
    """Where the pull request is opened, as `owner/name`."""
    head_repo: str
    """Where the branch is pushed: the same repository, or a fork of it."""
    variable: str
    """The environment variable that holds the token, or that should."""
    token: str = field(repr=False)

    @property
    def is_gitea(self) -> bool:
        return self.api.endswith("/api/v1")

    def head(self, branch: str) -> str:
        return branch if self.head_repo == self.repo else f"{self.head_repo.partition('/')[0]}:{branch}"


def locate(remote_url: str, env: Mapping[str, str], repo: str | None) -> Site:
    """Find the forge for a git remote. Raises KaizenError if the repository is unknown; a missing token is empty."""
    learn(env)
    found = _REMOTE.fullmatch(remote_url)
    host = (found[1] or found[2]).lower() if found else ""
    api = _api(host, env)
    web = "https://github.com" if api == "https://api.github.com" else re.sub(r"/api/v\d$|(?<=//)api\.", "", api)
    on_forge = host.removeprefix("ssh.").removeprefix("www.") == urlsplit(web).hostname
    # An API that the user named may serve a remote that is known by another name, such as an SSH alias.
    remote_is_usable = on_forge or bool(env.get("GITHUB_API_URL"))
    pushed_to = "/".join(found[3].split("/")[-2:]) if found and remote_is_usable else None
    repo = repo or pushed_to or env.get("GITHUB_REPOSITORY")
    if not repo:
        where = f"The remote is on {host}" if host else "There is no remote on a forge"
        raise KaizenError(
            f"{where}. For GitHub Enterprise set GH_HOST, for Gitea set GITEA_URL, or pass --repo OWNER/NAME."
        )
    if not _NAME.fullmatch(repo):
        raise KaizenError(f"{repo!r} is not a repository's name. Pass --repo OWNER/NAME.")
    variables = _token_variables(api, env)
    variable = next((name for name in variables if env.get(name, "").strip()), variables[0])
    token = env.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise KaizenError(f"{variable} holds characters that no token has. Copy the token again.")
    head_repo = pushed_to if pushed_to and pushed_to.lower() != repo.lower() else repo
    return Site(api, web, repo, head_repo, variable, token)


def _api(host: str, env: Mapping[str, str]) -> str:
    gitea, enterprise = env.get("GITEA_URL", "").rstrip("/"), env.get("GH_HOST", "").lower()
    if api := env.get("GITHUB_API_URL", "").rstrip("/"):
        variable = "GITHUB_API_URL"
    elif gitea and host != "github.com" and not (enterprise and host == enterprise):
        variable, api = "GITEA_URL", f"{gitea}/api/v1"
    elif enterprise and "github.com" not in (host, enterprise):
        variable = "GH_HOST"
        api = f"https://api.{enterprise}" if enterprise.endswith(".ghe.com") else f"https://{enterprise}/api/v3"
    else:
        return "https://api.github.com"
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/[\w./-]*)?", api):
        raise KaizenError(f"{variable} does not give a usable address. See docs/pull-requests.md for its form.")
    return api


def _token_variables(api: str, env: Mapping[str, str]) -> tuple[str, ...]:
    """The environment variables that may hold this API's token, in order of preference.

    As in `gh`, GH_TOKEN and GITHUB_TOKEN belong to github.com, unless GITHUB_API_URL says otherwise, as in Actions.
    """
    usual = ("GH_TOKEN", "GITHUB_TOKEN")
    if api == "https://api.github.com":
        return usual
    own = ("GITEA_TOKEN",) if api.endswith("/api/v1") else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
    return (*own, *usual) if env.get("GITHUB_API_URL") or api.endswith(".ghe.com") else own
