"""Finds the pull request that a checkout belongs to, and checks that the token can be expected to comment on it."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..records.base import Record
from ..records.errors import KaizenError
from ..repo.checkout import Checkout
from .remote import Remote

if TYPE_CHECKING:
    from .client import Client

_ACTIONS_LOGIN = "github-actions[bot]"
_FORK_ADVICE = (
    "A workflow for a pull request from a fork gets a read-only token and no secrets, so it cannot comment. Review "
    "the change, push it to a branch of this repository, and open a pull request from there."
)


class PullRequestUnderTest(Record, frozen=True):
    repo: str
    number: int
    commit: str
    """The commit under test. Where Actions has checked out a merge with the base, it is the one that was merged."""
    login: str
    """The name that the token's comments appear under."""
    from_fork: bool = False
    """Whether a fork's pull request started this workflow."""


class _Repository(msgspec.Struct):
    full_name: str


class _Head(msgspec.Struct):
    sha: str = ""
    repo: _Repository | None = None


class _Pull(msgspec.Struct):
    number: int
    head: _Head = msgspec.field(default_factory=_Head)


class _Event(msgspec.Struct):
    pull_request: _Pull | None = None


def find_pull_request(
    checkout: Checkout, env: Mapping[str, str], repo: str | None = None, base_branch: str | None = None
) -> PullRequestUnderTest:
    """The pull request of the workflow's event, else the open one of the checked-out branch. Writes nothing.

    `base_branch` chooses among several of one branch. Raises KaizenError, with the remedy, if there is none to use.
    """
    if not checkout.commit:
        raise KaizenError(f"{checkout.top} has no git commit, so it has no pull request to comment on.")
    event = _event_pull(env)
    remote = Remote(checkout.top, env, repo or (env.get("GITHUB_REPOSITORY") if event else None))
    site, commit, from_fork = remote.site, checkout.commit, False
    if event:
        if event.head.sha in remote.parents(commit)[1:]:
            commit = event.head.sha
        if event.head.repo and env.get("GITHUB_EVENT_NAME") != "pull_request_target":
            from_fork = event.head.repo.full_name.lower() != site.repo.lower()
    if not site.token and env.get("GITHUB_ACTIONS"):
        setting = f"{site.variable}: ${{{{ github.token }}}}"
        raise KaizenError(f"There is no token to comment with. Add `{setting}` to the step's `env`.")
    with commenting(remote, env, from_fork=from_fork) as client:
        number = event.number if event else _branch_pull(client, checkout.branch, base_branch)
        login = _login(client, env)
        # Only a private repository can choose to give forks a token that writes.
        if from_fork and login == _ACTIONS_LOGIN and not client.repo.private:
            raise KaizenError(_FORK_ADVICE)
        client.head_commit(number)  # Fails now if the token may not read pull requests.
    return PullRequestUnderTest(site.repo, number, commit, login, from_fork)


@contextlib.contextmanager
def commenting(remote: Remote, env: Mapping[str, str], *, from_fork: bool) -> Iterator["Client"]:
    """A client whose refusals say what commenting needs."""
    from .errors import Forbidden

    try:
        with remote.connect() as client:
            yield client
    except Forbidden as problem:
        variable = remote.site.variable
        if "locked" in problem.detail.lower():
            advice = "Unlock the pull request's conversation."
        elif from_fork:
            advice = _FORK_ADVICE
        elif remote.site.is_gitea:
            advice = f"The token in {variable} needs the scopes read:user, read:repository and write:issue."
        elif env.get("GITHUB_ACTIONS"):
            advice = "Add `pull-requests: write` to the workflow's `permissions`."
        else:
            advice = f"The token in {variable} needs write access to pull requests."
        raise KaizenError(f"The forge does not allow the comment (403: {problem.detail}). {advice}") from None


def _event_pull(env: Mapping[str, str]) -> _Pull | None:
    if not (path := env.get("GITHUB_EVENT_PATH")):
        return None
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=_Event).pull_request
    except (OSError, ValueError) as problem:
        advice = "In a container, mount that file. Outside a workflow, unset the variable."
        raise KaizenError(f"GITHUB_EVENT_PATH does not name a workflow's event ({problem}). {advice}") from None


def _branch_pull(client: "Client", branch: str | None, base_branch: str | None) -> int:
    if not branch:
        raise KaizenError(
            "There is no pull request to comment on, since HEAD is detached. Check out the pull request's branch, "
            "or run the workflow on `pull_request`."
        )
    pulls = [pull for pull in client.open_pulls() if pull.head.ref == branch]
    if not pulls:
        raise KaizenError(
            f"There is no pull request to comment on: {client.site.repo} has no open one from {branch}. "
            "Push the branch and open one, or leave out --comment."
        )
    chosen = pulls if len(pulls) == 1 else [pull for pull in pulls if pull.base.ref == base_branch]
    if not chosen:
        bases = " and ".join(sorted(pull.base.ref for pull in pulls))
        raise KaizenError(f"{branch} has open pull requests into {bases}. Set gate.base_branch to choose one.")
    return chosen[0].number


def _login(client: "Client", env: Mapping[str, str]) -> str:
    from .errors import Forbidden, NotFound, Refused

    try:
        return client.login()
    except (Forbidden, NotFound, Refused):
        # Some GitHub Enterprise servers will not name the token of Actions at all.
        if env.get("GITHUB_ACTIONS") and not client.site.is_gitea:
            return _ACTIONS_LOGIN
        raise
