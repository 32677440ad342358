"""The forge's API, through PyGithub. Every failure becomes a KaizenError that says what to do."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from time import sleep
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from github import Auth, Github, GithubException
from github.IssueComment import IssueComment
from github.PaginatedList import PaginatedList
from github.PullRequest import PullRequest

from ..records.errors import KaizenError
from .errors import Busy, Forbidden, NotFound, RateLimited, Refused, translate_error
from .site import Site

T = TypeVar("T")

TIMEOUT = 20
RETRY_DELAYS = (1.0, 3.0)
"""Seconds to wait before each retry."""
RATE_LIMIT_DELAYS = (60.0, 120.0)
"""The same after a rate limit that names no time. GitHub asks for at least a minute, and then for longer."""
MAX_WAIT = 300
"""A rate limit that lasts longer is not waited for."""
MAX_LISTED = 5000


class Comment(NamedTuple):
    id: int
    author: str
    body: str
    url: str


class Client:
    def __init__(self, site: Site) -> None:
        self.site = site
        # PyGithub's own retry repeats a POST, which would open a second pull request.
        self._github = Github(
            auth=Auth.Token(site.token),
            base_url=site.api,
            timeout=TIMEOUT,
            retry=None,
            per_page=100,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self.repo = self._with_retries(lambda: self._github.get_repo(site.repo))
        self._path = f"/repos/{self.repo.full_name}"
        self._head_repo = (self.repo.full_name if site.head_repo == site.repo else site.head_repo).lower()

    def close(self) -> None:
        self._github.close()

    def open_pulls(self) -> list[PullRequest]:
        return self._pulls(MAX_LISTED, state="open")

    def closed_pulls(self, branch: str) -> list[PullRequest]:
        """All closed pull requests of this branch, and the latest ones of any branch. Gitea cannot filter by branch."""
        if self.site.is_gitea:
            return self._pulls(MAX_LISTED // 5, state="closed")
        own = self._pulls(MAX_LISTED, state="closed", head=f"{self._head_repo.partition('/')[0]}:{branch}")
        return own + self._pulls(100, state="closed", sort="updated", direction="desc")

    def create(self, branch: str, base: str, title: str, body: str, draft: bool) -> PullRequest:
        def existing() -> PullRequest | None:
            return next((pull for pull in self.open_pulls() if pull.head.ref == branch), None)

        def send(title: str, draft: bool) -> PullRequest:
            head = self.site.head(branch)
            return self._create_once(
                lambda: self.repo.create_pull(base, head, title=title, body=body, draft=draft), existing
            )

        try:
            return send(_as_draft(title) if draft and self.site.is_gitea else title, draft)
        except Refused as problem:
            if found := existing():
                return found
            if draft and "draft" in str(problem).lower():  # Private repositories on free plans have no drafts.
                return send(_as_draft(title), draft=False)
            raise

    def update(self, pull: PullRequest, base: str, title: str, body: str, draft: bool) -> None:
        if draft and not pull.draft and not self.site.is_gitea:
            with contextlib.suppress(KaizenError):  # If this fails, the title marks it as a draft.
                self._with_retries(pull.convert_to_draft)
        title = _as_draft(title) if draft and (self.site.is_gitea or not pull.draft) else title
        self._send("PATCH", f"pulls/{pull.number}", {"title": title, "body": body, "base": base})

    def label(self, pull: PullRequest, names: Sequence[str]) -> None:
        """Replace Kaizen's earlier labels with `names`, and keep those that a person added."""
        for old in pull.labels:
            if old.name.startswith("kaizen:") and old.name not in names:
                self._send("DELETE", f"issues/{pull.number}/labels/{old.id if self.site.is_gitea else quote(old.name)}")
        if self.site.is_gitea:  # GitHub creates a missing label itself.
            known = self._with_retries(lambda: {label.name for label in self.repo.get_labels()})
            for name in sorted(set(names) - known):
                self._send("POST", "labels", {"name": name, "color": "#ededed"})
        if names:
            self._send("POST", f"issues/{pull.number}/labels", {"labels": list(names)})

    def login(self) -> str:
        """The name that this token's comments appear under."""
        try:
            return self._with_retries(lambda: self._github.get_user().login)
        except Forbidden:
            if self.site.is_gitea:
                raise
        # An app's token, such as that of Actions, may not call `GET /user`. GraphQL names the app.
        query = "query { viewer { login } }"
        name: str = self._with_retries(
            lambda: self._github.requester.graphql_query(query, {})[1]["data"]["viewer"]["login"]
        )
        return f"{name.removesuffix('[bot]')}[bot]"

    def head_commit(self, number: int) -> str:
        """The commit that a pull request has now."""
        return self._with_retries(lambda: self.repo.get_pull(number).head.sha)

    def comments(self, number: int) -> list[Comment]:
        """All of a pull request's comments, oldest first."""
        # Gitea gives them all at once, and ignores `page`, so only the reply's `Link` can say that there are more.
        pages = functools.partial(
            PaginatedList, IssueComment, self._github.requester, f"{self._path}/issues/{number}/comments", None
        )
        return self._with_retries(lambda: [_as_comment(each) for each in pages()])

    def add_comment(self, number: int, body: str, existing: Callable[[], Comment | None]) -> Comment:
        """`existing` finds the comment, if a request that seemed to fail has added it."""
        requester, path = self._github.requester, f"{self._path}/issues/{number}/comments"

        def send() -> Comment:
            headers, data = requester.requestJsonAndCheck("POST", path, input={"body": body})
            return _as_comment(IssueComment(requester, headers, data))

        return self._create_once(send, existing)

    def edit_comment(self, comment: Comment, body: str) -> None:
        self._send("PATCH", f"issues/comments/{comment.id}", {"body": body})

    def delete_comment(self, comment: Comment) -> None:
        with contextlib.suppress(NotFound):
            self._send("DELETE", f"issues/comments/{comment.id}")

    def _create_once(self, create: Callable[[], T], existing: Callable[[], T | None]) -> T:
        """A request that failed may still have been carried out, so its result is looked for after each failure."""
        is_retry = False

        def attempt() -> T:
            nonlocal is_retry
            if is_retry and (found := existing()):
                return found
            is_retry = True
            return create()

        try:
            return self._with_retries(attempt)
        except Busy:
            if found := existing():
                return found
            raise

    def _with_retries(self, request: Callable[[], T]) -> T:
        for delay, rate_limit_delay in zip(RETRY_DELAYS, RATE_LIMIT_DELAYS, strict=True):
            try:
                return self._call(request)
            except Busy:
                sleep(delay)
            except RateLimited as limit:
                seconds = rate_limit_delay if limit.seconds is None else limit.seconds
                if seconds > MAX_WAIT:
                    raise
                sleep(seconds)
        return self._call(request)

    def _pulls(self, limit: int, **filters: str) -> list[PullRequest]:
        """List pull requests from our own repository only, since anyone can open a lookalike from a fork."""
        pulls = self._with_retries(lambda: list(itertools.islice(self.repo.get_pulls(**filters), limit)))
        return [pull for pull in pulls if pull.head.repo and pull.head.repo.full_name.lower() == self._head_repo]

    def _send(self, verb: str, path: str, data: dict[str, Any] | None = None) -> None:
        # PyGithub's own methods for these follow addresses in the reply, which Gitea gives in another form.
        self._with_retries(lambda: self._github.requester.requestJsonAndCheck(verb, f"{self._path}/{path}", input=data))

    def _call(self, request: Callable[[], T]) -> T:
        """Make the request once, and turn PyGithub's exceptions into Kaizen's."""
        try:
            return request()
        except GithubException as problem:
            raise translate_error(problem, self.site) from None
        except OSError as problem:
            raise Busy(f"{self.site.api} did not answer ({type(problem).__name__}). Try again later.") from None
        except (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError):
            # PyGithub raises these for a login page, or a redirect to another host.
            raise KaizenError(f"{self.site.api} is not a GitHub or Gitea API. Check the address.") from None


def _as_comment(comment: IssueComment) -> Comment:
    """A deleted account's comment has no author."""
    return Comment(comment.id, comment.user.login if comment.user else "", comment.body or "", comment.html_url)


def _as_draft(title: str) -> str:
    return f"WIP: {title}"
