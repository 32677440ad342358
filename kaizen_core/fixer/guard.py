"""Refuses a patch before any trial is spent on it. Every back end's final diff comes through here."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from ..policy.policy import Policy
from ..records.patch import Change, Patch, Tier
from ..records.suite import Case
from ..redact import MARK, redact
from .special_cases import special_casing

MAX_FILES = 100
MAX_LINES = 5000
_MANY_LINES = 20

_LINKS = {"120000": "a symbolic link", "160000": "a submodule"}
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
    """Why the patch is rejected unjudged, or None. The reason never quotes a case, which may be a hidden one."""
    for change in patch.changes:
        if why := policy.refusal(change.path):
            return why
        if change.mode in _LINKS:
            return f"{change.path} is {_LINKS[change.mode]}, which a patch may not add or change"
    lines = sum(len(change.added) + len(change.removed) for change in patch.changes)
    if len(patch.changes) > MAX_FILES or lines > MAX_LINES:
        return f"the patch is too large to review: the limit is {MAX_FILES} files and {MAX_LINES} changed lines"
    added = Counter(line.strip() for change in patch.changes for line in change.added)
    for change in patch.changes:
        if why := _secret(change) or _placeholder(change) or _deletion(change, added, read_base(change.path) or ""):
            return f"{change.path}: {why}"
    return special_casing(patch, policy, cases, read_base)


def patch_tier(patch: Patch, policy: Policy) -> Tier:
    """The highest tier of any of its files."""
    return max((policy.tier(change.path) for change in patch.changes), default="tier_1_safe")


def _secret(change: Change) -> str | None:
    added, removed = (redact("\n".join(lines)).count(MARK) for lines in (change.added, change.removed))
    return "the patch adds a secret" if added > removed else None


def _placeholder(change: Change) -> str | None:
    new = [line.strip() for line in change.added if line.strip() and line not in change.removed]
    code = [line for line in new if not line.startswith(("#", "//"))]
    lost = sum(bool(line.strip()) for line in change.removed) - len(code)
    elided = lost > 0 and any(_ELIDED.match(line[:300]) for line in new)
    stubbed = lost > 1 and code and all(map(_STUB.fullmatch, code))
    return "the patch replaces real content with a placeholder" if elided or stubbed else None


def _deletion(change: Change, added: Counter[str], base: str) -> str | None:
    """Lines that were rewritten, or moved to another file, are not lost."""
    removed = Counter(line.strip() for line in change.removed if line.strip())
    lost = min((removed - added).total(), removed.total() - sum(bool(line.strip()) for line in change.added))
    had = sum(bool(line.strip()) for line in base.splitlines())
    emptied = change.status == "modified" and lost == had > 2
    if emptied or (lost >= _MANY_LINES and (lost > had / 2 or lost >= 10 * _MANY_LINES)):
        return f"the patch deletes {lost} of the file's {had} lines, too many for a fix"
    return None
