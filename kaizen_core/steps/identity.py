"""What a project is called in a shared place, and what tells it from another of that name."""

import heapq
import re

from ..experiment.session import Session
from ..records.sharing import Identity

_SAMPLED_CASES = 64


def shared_name(session: Session) -> str:
    """The suite's `name`, or else the repository's, since a folder's name differs between clones."""
    suite, checkout = session.suite, session.checkout
    if suite.is_named:
        return suite.name
    repository = _origin(session).split("/")[-1] or checkout.top.name
    return "-".join([repository, *suite.root.relative_to(checkout.top).parts])


def identity(session: Session) -> Identity:
    # A test runner's command is much the same in any project.
    cases = heapq.nsmallest(_SAMPLED_CASES, (case.hash for case in session.suite.cases if not case.adapter))
    if not session.checkout.commit:
        return Identity(cases=cases)
    repo = session.repo
    is_shallow = repo.git("rev-parse", "--is-shallow-repository") == "true"
    first_commits = [] if is_shallow else repo.git("rev-list", "--max-parents=0", "HEAD", "--").split()
    folder = session.suite.root.relative_to(session.checkout.top).as_posix()
    return Identity(_origin(session).lower() or None, first_commits, folder, cases)


def _origin(session: Session) -> str:
    """The URL of `origin` as `host/path`, whatever its protocol, port and credentials. Empty if there is none."""
    url = session.repo.try_git("config", "--get", "remote.origin.url") if session.checkout.commit else None
    address = re.sub(r"^([\w+.-]+://)?(.*@)?", "", url or "").partition("?")[0]
    address = re.sub(r"^([^/:]+):(\d+/|/)?", r"\1/", address)
    return address.rstrip("/.").removesuffix(".git").rstrip("/")
