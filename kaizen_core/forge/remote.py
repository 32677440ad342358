"""The repository on the forge: its branches, through git, and a client for its API."""

import base64
import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..records.errors import KaizenError
from ..records.patch import CAUSE_TRAILER, TREE_TRAILER
from ..redact import FORGE_TOKENS, learn
from ..repo.git import GitError, run_git
from .site import locate

if TYPE_CHECKING:
    from .client import Client

TIMEOUT = 120
MIN_GIT = (2, 31)
"""The first to take settings from the environment, which is how it gets the token."""


class Remote:
    """`origin`, or else the repository's only remote, or else the forge's address for `repo`."""

    def __init__(self, top: Path, env: Mapping[str, str], repo: str | None) -> None:
        self._top = top
        self._env = {name: value for name, value in env.items() if name not in FORGE_TOKENS}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
        names = self._git("remote").split()
        name = "origin" if "origin" in names else names[0] if len(names) == 1 else None
        self.site = locate(self._git("config", f"remote.{name}.url") if name else "", env, repo)
        self.upstream = f"{self.site.web}/{self.site.repo}.git"
        self.name = name or self.upstream
        if self.site.head_repo == self.site.repo:
            self.upstream = self.name
        if self.site.token:
            self._authorise()

    def connect(self) -> "contextlib.closing[Client]":
        if not self.site.token:
            raise KaizenError(f"There is no token for {self.site.web}. Set {self.site.variable}.")
        from .client import Client

        return contextlib.closing(Client(self.site))

    def tip(self, branch: str, where: str | None = None) -> str | None:
        """The branch's commit there, which is fetched without moving any ref here."""
        self._require_recent_git()
        where, ref = where or self.name, f"refs/heads/{branch}"
        listed = [line.split("\t") for line in self._git("ls-remote", where, ref).splitlines()]
        commit = next((commit for commit, name in listed if name == ref), None)
        if commit and not self._succeeds("cat-file", "-e", commit):
            options = "--no-tags --no-write-fetch-head --no-auto-maintenance --no-recurse-submodules --refmap="
            self._git("fetch", *options.split(), where, ref)
        return commit

    def local(self, branch: str) -> str:
        return self._git("rev-parse", "--verify", f"refs/heads/{branch}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return self._succeeds("merge-base", "--is-ancestor", ancestor, commit)

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself, since a shallow clone hides them."""
        header = self._git("cat-file", "commit", commit).partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]

    def same_change(self, one: str, other: str) -> bool:
        return self._show(one, "%T %P") == self._show(other, "%T %P")

    def is_ours(self, commit: str) -> bool:
        """Whether Kaizen made it. One that a person amended or rebased keeps its trailers, but has another tree."""
        fields = "%x00".join(f"%(trailers:key={key},valueonly,separator=%x20)" for key in (CAUSE_TRAILER, TREE_TRAILER))
        tree, cause, judged = self._show(commit, f"%T%x00{fields}").split("\0")
        return bool(cause) and judged in ("", tree)

    def push(self, branch: str, expected: str | None) -> None:
        """The lease fails the push if anyone has pushed since `expected` was read."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{expected or ''}"
        try:
            self._git("push", "--no-follow-tags", "--no-recurse-submodules", lease, self.name, f"{ref}:{ref}")
        except GitError as problem:
            if "returned error: 403" not in str(problem):
                raise
            raise GitError(
                f"{problem} The token in {self.site.variable} needs write access to contents: in Actions, "
                "`contents: write` in the workflow's `permissions`."
            ) from None

    def _require_recent_git(self) -> None:
        """An older one would ignore the token, and blame the credentials."""
        found = re.search(r"(\d+)\.(\d+)", self._git("version"))
        if found and (int(found[1]), int(found[2])) < MIN_GIT:
            needed = ".".join(map(str, MIN_GIT))
            raise KaizenError(f"Publishing needs git {needed} or later, and this is {found[0]}. Upgrade git.")

    def _authorise(self) -> None:
        """Pass the token in the environment, so that it is in no argument or file. Git sends it only to the forge."""
        basic = base64.b64encode(f"x-access-token:{self.site.token}".encode()).decode()
        learn({"TOKEN": basic})
        count = int(self._env.get("GIT_CONFIG_COUNT") or 0)
        # The empty value drops a header that CI left in the repository's config, since two are refused.
        for at, value in enumerate(("", f"Authorization: Basic {basic}"), count):
            self._env |= {f"GIT_CONFIG_KEY_{at}": f"http.{self.site.web}/.extraheader", f"GIT_CONFIG_VALUE_{at}": value}
        self._env["GIT_CONFIG_COUNT"] = str(count + 2)

    def _show(self, commit: str, fields: str) -> str:
        return self._git("log", "-1", "--no-show-signature", f"--format={fields}", commit, "--")

    def _succeeds(self, *words: str) -> bool:
        try:
            self._git(*words)
        except GitError:
            return False
        return True

    def _git(self, *words: str) -> str:
        """Git gets this object's environment, and nothing else of the process's."""
        env = dict.fromkeys(os.environ) | self._env
        return run_git(self._top, words, env=env, timeout=TIMEOUT).decode(errors="replace").strip()
