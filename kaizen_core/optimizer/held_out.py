"""Chooses the cases that the search never sees."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..records.base import digest
from ..records.question import question
from ..records.suite import Case
from . import constants

Family = list[str]
"""Cases that ask the same thing, or go on from one that does. They stay together, and count as one in the proof."""

_MIN_OPENING_BYTES = 12
"""A shorter opening, such as a greeting, is shared by conversations that have nothing else in common."""


class Split(NamedTuple):
    search: list[str]
    held_out: list[Family]
    """In an order that depends only on their ids, so that any first few are a fair sample."""


def split(cases: Sequence[Case], held_before: Collection[str] = (), searched_before: Collection[str] = ()) -> Split:
    """Hold out the cases with `split: test`, or else a share of each tag. A case stays on the side that it was on."""
    by_id = {case.id: case for case in cases}
    families = sorted(_families(cases), key=lambda family: digest(min(family)))

    def any_marked(family: Family, side: str) -> bool:
        return any(by_id[name].split == side for name in family)

    if not (held := [family for family in families if any_marked(family, "test")]):
        share = min(constants.HELD_OUT_SHARE, constants.MAX_HELD_OUT / max(len(families), 1))
        by_tag = defaultdict(list)
        for family in families:
            by_tag[tuple(by_id[family[0]].tags[:1])].append(family)
        wanted = 0.0
        for _, tagged in sorted(by_tag.items()):
            wanted += share * len(tagged)  # What rounding leaves over passes on, so that small tags get their share.
            free = [family for family in tagged if not any_marked(family, "train")]
            held += [family for family in free if any(name in held_before for name in family)]
            unseen = [each for each in free if not any(name in held_before or name in searched_before for name in each)]
            held += unseen[: max(0, round(wanted) - len(held))]
    held_ids = {name for family in held for name in family}
    return Split(
        [case.id for case in cases if case.id not in held_ids],
        [family for family in families if family[0] in held_ids],
    )


def _families(cases: Sequence[Case]) -> list[Family]:
    """A later turn of a conversation has the earlier ones in its history, so whoever sees it has seen those cases."""
    questions = [question(case) for case in cases]
    openings = {
        asked
        for case, asked in zip(cases, questions, strict=True)
        if not case.command and len(asked.encode()) >= _MIN_OPENING_BYTES
    }
    by_opening = defaultdict(list)
    for case, asked in zip(cases, questions, strict=True):
        starts = itertools.accumulate(asked.split("\n"), "{}\n{}".format)
        by_opening[next((start for start in starts if start in openings), asked)].append(case.id)
    return list(by_opening.values())
