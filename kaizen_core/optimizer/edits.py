"""Small edits to a prompt, which can be put in and taken out one by one."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from . import constants

Prompt = Mapping[str, tuple[str, ...]]
"""The lines of each text that may be changed, by the text's name."""

_PLACEHOLDER = re.compile(
    r"""\{\{.*?\}\} | \{%.*?%\} | <%.*?%> | \$[A-Za-z_]\w* | %\(\w+\)\w | %[sd]\b | <<\w+>> | \[\[\w+\]\]
    | \b__[A-Z_]+__\b | %[A-Z_]+%
    | \$?\{ (?!\s*(?:"[^"]*"|'[^']*')\s*:) [^{}]* \}  # Braces may hold any expression. An example of JSON is not one.
    """,
    re.VERBOSE,
)


class Edit(NamedTuple):
    """Puts `lines` in the place of the original's lines from `start` up to `end`. If those are equal, it only adds."""

    text: str
    start: int
    end: int
    lines: tuple[str, ...]

    def overlaps(self, other: "Edit") -> bool:
        return self.text == other.text and self.start < other.end and other.start < self.end


class Change(NamedTuple):
    """A proposed edit, with the earlier edits whose lines it rewrites."""

    edit: Edit
    replaces: frozenset[Edit] = frozenset()


def apply(original: Prompt, edits: Iterable[Edit]) -> Prompt:
    """No two of the edits may overlap. Those that add at one place keep their order."""
    edits = list(edits)
    return {
        text: tuple(line for piece in _pieces(text, lines, edits) for line in piece.lines)
        for text, lines in original.items()
    }


def separate(original: Prompt, edits: Sequence[Edit], proposal: Prompt) -> list[Change]:
    """Split what a proposer did to the edited prompt into changes that can each be tried alone.

    A change that would add or lose a placeholder is left out, so any choice of edits has the template's own.
    """
    changes = []
    for text, lines in original.items():
        pieces = _pieces(text, lines, edits)
        owners = [piece for piece in pieces for _ in piece.lines]
        current = tuple(line for piece in pieces for line in piece.lines)
        wanted = proposal.get(text, current)
        for first, last, new in _hunks(current, wanted):
            # Taking an edit out again is for the evidence to decide, and not for the proposer.
            undoes_an_edit = not new and set(owners[first:last]) <= set(edits)
            if not undoes_an_edit and placeholders(new) == placeholders(current[first:last]):
                changes.append(_change(text, edits, owners, current, first, last, new))
    return changes


def placeholders(lines: Iterable[str]) -> Counter[str]:
    """Those of Python's formats, Jinja, Mustache and the shell, and a few that are filled in by hand."""
    return Counter(found for line in lines for found in _PLACEHOLDER.findall(line))


def _pieces(text: str, lines: tuple[str, ...], edits: Iterable[Edit]) -> list[Edit]:
    """The edited text in order, as the edits and the original lines between them, each of those as an edit too."""
    pieces: list[Edit] = []
    done = 0
    own = sorted((edit for edit in edits if edit.text == text), key=lambda edit: (edit.start, edit.end))
    for edit in [*own, Edit(text, len(lines), len(lines), ())]:
        pieces += [Edit(text, at, at + 1, (lines[at],)) for at in range(done, edit.start)]
        pieces.append(edit)
        done = edit.end
    return pieces


def _hunks(current: tuple[str, ...], wanted: tuple[str, ...]) -> list[tuple[int, int, tuple[str, ...]]]:
    """Each run of lines that differs, with its new lines. Very many are a rewrite, which makes sense only whole."""
    if current == wanted:
        return []
    steps = difflib.SequenceMatcher(None, current, wanted, autojunk=False).get_opcodes()
    hunks = [(first, last, start, end) for kind, first, last, start, end in steps if kind != "equal"]
    if len(hunks) > constants.MAX_HUNKS:
        hunks = [(hunks[0][0], hunks[-1][1], hunks[0][2], hunks[-1][3])]
    return [(first, last, wanted[start:end]) for first, last, start, end in hunks]


def _change(
    text: str,
    edits: Sequence[Edit],
    owners: list[Edit],
    current: tuple[str, ...],
    first: int,
    last: int,
    new: tuple[str, ...],
) -> Change:
    """Restate a hunk of the edited text against the original. An edit that it cuts into becomes part of it."""
    if first == last:
        at = owners[first - 1].end if first else 0
        return Change(Edit(text, at, at, new))
    touched = set(owners[first:last])
    span = [at for at, owner in enumerate(owners) if owner in touched]
    lines = (*current[span[0] : first], *new, *current[last : span[-1] + 1])
    edit = Edit(text, owners[first].start, owners[last - 1].end, lines)
    return Change(edit, frozenset(old for old in edits if old in touched or old.overlaps(edit)))
