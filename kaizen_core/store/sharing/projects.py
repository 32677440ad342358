"""Keeps two projects that have one name from sharing a history.

A place holds the identity of each copy of the project that has joined it. Another copy joins only if it matches one.
"""

from collections.abc import Callable
from typing import Literal

import msgspec

from ...records.errors import KaizenError
from ...records.sharing import Identity
from .files import SharedFile
from .remote import Remote

Match = Literal["origin", "first commit", "cases", "unknown", "different"]
"""What two copies have in common. `different` is for those that git shows to be two projects."""


class Membership:
    """This copy's part in a place. `identify` may read the whole git history, so it is called only when needed."""

    def __init__(self, remote: Remote, identify: Callable[[], Identity], *, same_project: bool) -> None:
        self.is_vouched_for = same_project
        self._remote, self._identify = remote, identify
        self._to_record: Identity | None = None

    def check(self) -> list[str]:
        """Returns warnings. Raises KaizenError unless the place is new, or is known to be this project's."""
        if self._names() and self._names() == self._remote.index.identities and not self.is_vouched_for:
            return []
        own, known = self._identify(), self._read()
        if not known:
            self._claim(own)
            return []
        warnings = [] if self.is_vouched_for else self._admit(own, known)
        if not any(_covers(other, own) for other in known):
            self._to_record = own
        return warnings

    def record(self) -> None:
        """Add to the place what it did not know of this copy, by which later ones may be recognised."""
        if self._to_record:
            self._remote.add_identity(self._to_record)
            self._to_record = None
        self._remote.index.identities = self._names()

    def _claim(self, own: Identity) -> None:
        """Of two projects that start at once, at least one sees the other's claim, and withdraws its own."""
        claim = self._remote.add_identity(own)
        self._remote.list_files()
        if rivals := self._read(without=claim):
            try:
                self._admit(own, rivals)
            except KaizenError:
                self._remote.delete([claim])
                raise

    def _admit(self, own: Identity, known: list[Identity]) -> list[str]:
        found = {match(own, other): other for other in known}
        place = self._remote.shown
        advice = "If this is another project, give its suite another `name`."
        if "origin" in found:
            return []
        if other := found.get("first commit"):
            if own.origin and other.origin:
                return [f"{place} is shared with {other.origin}, which has the same first commit. {advice}"]
            return []
        if "cases" in found and "different" not in found:
            return [f"Git cannot tell whether {place} is this project's. It is used, since its cases match. {advice}"]
        if other := found.get("different"):
            problem = f"{place} holds the history of another project{_described(other)}"
        else:
            problem = f"Cannot tell whether {place} holds this project's history or another's{_described(known[0])}"
        raise KaizenError(
            f"{problem}, so nothing was exchanged. {advice} If it is the same one, sync once with `--same-project`."
        )

    def _names(self) -> list[str]:
        return sorted(file.name for file in self._remote.listing.of("project"))

    def _read(self, without: SharedFile | None = None) -> list[Identity]:
        files = self._remote.download(file for file in self._remote.listing.of("project") if file != without)
        return [msgspec.json.decode(self._remote.path(file).read_bytes(), type=Identity) for file in files]


def match(one: Identity, other: Identity) -> Match:
    if one.folder and other.folder and one.folder != other.folder:
        return "different"
    if one.origin and one.origin == other.origin:
        return "origin"
    if one.first_commits and other.first_commits:
        if set(one.first_commits).isdisjoint(other.first_commits):
            return "different"
        # Projects that grew from one starter have its first commit too.
        return "unknown" if one.cases and other.cases and set(one.cases).isdisjoint(other.cases) else "first commit"
    # Two projects may run the same public cases. A fork, unlike those, usually keeps the repository's name.
    if one.origin and other.origin and one.origin.split("/")[-1] != other.origin.split("/")[-1]:
        return "unknown"
    in_common = len(set(one.cases) & set(other.cases))
    return "cases" if in_common > min(len(one.cases), len(other.cases)) / 2 else "unknown"


def _covers(known: Identity, own: Identity) -> bool:
    """Whether recording `own` would add nothing. Cases change often, and count only where git has nothing to say."""
    if not (own.origin or own.first_commits):
        return known.cases == own.cases
    same_place = (known.origin, known.folder) == (own.origin, own.folder)
    return same_place and set(own.first_commits) <= set(known.first_commits)


def _described(identity: Identity) -> str:
    folder = f"in the folder {identity.folder}" if identity.folder not in (None, ".") else None
    facts = ", ".join(filter(None, [identity.origin, folder]))
    return f" ({facts})" if facts else ""
