"""Refuses a patch before any trial is spent on it. Every back end's final diff is checked here."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from ..policy.policy import Policy
from ..records.patch import Change, Patch, Tier
from ..records.suite import Case
from ..redact import MARK, redact
from ..repo.repository import SUBMODULE, SYMLINK
from .special_cases import special_casing

MAX_FILES = 100
MAX_LINES = 5000
_LARGE_DELETION = 20  # Lines. Refused if it is also over half of the file.
_HUGE_DELETION = 200  # Lines. Always refused.

_LINKS = {SYMLINK: "a symbolic link", SUBMODULE: "a submodule"}
_ELIDED = re.compile(
    r"""^\s*(\#|//|/\*|<!--|\[|\(|\.\.\.|…).{0,80}?\b(
        (existing|previous|original|remaining|other|rest\ of(\ the)?)\ (\w+\ )?
        (code|file|module|implementation|functions?|methods?|class|logic|prompt|instructions|content)
        \W*((is|are|remains?|stays?|goes)\ )?(the\ )?(here|unchanged|same|omitted|as\ before|as\ is)?
      | (code|implementation)\ (goes\ here|here|omitted|unchanged)
      | (omitted|truncated)\ for\ brevity
    )\W*$""",
    re.IGNORECASE | re.VERBOSE,
)
_STUB = re.compile(
    r"(pass|\.\.\.|raise NotImplementedError\b.*|throw new \w+\(.not implemented.*)(\s*#.*)?", re.IGNORECASE
)


def refusal(patch: Patch, policy: Policy, cases: Sequence[Case], read_base: Callable[[str], str | None]) -> str | None:
    """Why the patch is rejected without evaluation, or None. The reason never quotes a case, which may be hidden."""
    for change in patch.changes:
        if reason := policy.refusal(change.path):
            return reason
        if change.mode in _LINKS:
            return f"{change.path} is {_LINKS[change.mode]}, which a patch may not add or change"
    lines = sum(len(change.added) + len(change.removed) for change in patch.changes)
    if len(patch.changes) > MAX_FILES or lines > MAX_LINES:
        return f"the patch is too large to review: the limit is {MAX_FILES} files and {MAX_LINES} changed lines"
    added = Counter(line.strip() for change in patch.changes for line in change.added)
    for change in patch.changes:
        base = read_base(change.path) or ""
        if reason := _adds_secret(change) or _adds_placeholder(change) or _deletes_too_much(change, added, base):
            return f"{change.path}: {reason}"
    return special_casing(patch, policy, cases, read_base)


def patch_tier(patch: Patch, policy: Policy) -> Tier:
    """The highest tier of any of its files."""
    return max((policy.tier(change.path) for change in patch.changes), default="tier_1_safe")


def secrets_in(lines: Sequence[str]) -> int:
    return redact("\n".join(lines)).count(MARK)


def _adds_secret(change: Change) -> str | None:
    return "the patch adds a secret" if secrets_in(change.added) > secrets_in(change.removed) else None


def _adds_placeholder(change: Change) -> str | None:
    new = [line.strip() for line in change.added if line.strip() and line not in change.removed]
    code = [line for line in new if not line.startswith(("#", "//"))]
    lost = sum(bool(line.strip()) for line in change.removed) - len(code)
    elided = lost > 0 and any(_ELIDED.match(line[:300]) for line in new)
    stubbed = lost > 1 and code and all(map(_STUB.fullmatch, code))
    return "the patch replaces real content with a placeholder" if elided or stubbed else None


def _deletes_too_much(change: Change, added: Counter[str], base: str) -> str | None:
    """Refuse a large deletion. Lines that were rewritten, or moved to another file, do not count as deleted."""
    removed = Counter(line.strip() for line in change.removed if line.strip())
    lost = min((removed - added).total(), removed.total() - sum(bool(line.strip()) for line in change.added))
    original = sum(bool(line.strip()) for line in base.splitlines())
    emptied = change.status == "modified" and lost == original and original > 2
    if emptied or (lost >= _LARGE_DELETION and (lost > original / 2 or lost >= _HUGE_DELETION)):
        return f"the patch deletes {lost} of the file's {original} lines, too many for a fix"
    return None
