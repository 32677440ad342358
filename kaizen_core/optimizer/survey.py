"""The trials that are aimed at no one edit. They find failures, and measure side effects."""

import random
from typing import NamedTuple

from . import constants
from .candidate import Candidate
from .cases import Cases, Result
from .pool import Pool


class Block(NamedTuple):
    edits: list[Candidate]
    cases: list[str]
    is_audit: bool
    """Its edits are a random draw, and not the best prompt's."""


class Survey:
    def __init__(self, cases: Cases, pool: Pool, rng: random.Random) -> None:
        self.trials = 0
        self._cases, self._pool, self._rng = cases, pool, rng
        self._to_scout: list[str] = []
        self._to_audit: list[str] = []
        self._drawn: list[Candidate] | None = None
        self._next_draw = 0

    def next_block(self, size: int) -> Block:
        if self.trials >= self._next_draw:
            # One draw serves several trials, since each new prompt has the cost of starting the agent.
            self._next_draw = self.trials + constants.TRIALS_PER_DRAW
            self._drawn = self._pool.draw(self._rng) if self._should_audit() else None
        self.trials += size
        if self._drawn is None:
            self._to_scout = self._to_scout or self._rng.sample(self._cases.ids, len(self._cases.ids))
            return Block(self._pool.kept, _take(self._to_scout, size), is_audit=False)
        self._to_audit = self._to_audit or self._rng.sample(self._cases.seen, self._cases.seen_count)
        return Block(self._drawn, _take(self._to_audit, size), is_audit=True)

    def note(self, block: Block, results: list[Result]) -> None:
        left_out = [each for each in self._pool.kept if each.is_proven and each not in block.edits]
        for case, result in zip(block.cases, results, strict=True):
            # An edit may have memorised the case that it was written for.
            if result.value is not None and not any(each.shown == case for each in block.edits):
                self._pool.side_effects.note(case, block.edits, result.value)
            lacks_its_remedy = any(case in each.targets or result.cause == each.cause for each in left_out)
            if not block.is_audit or not (self._cases.deterministic or lacks_its_remedy):
                self._cases.note(case, result)

    def _should_audit(self) -> bool:
        cases = self._cases
        if cases.deterministic and cases.all_current:  # Scouting could find nothing new.
            return True
        return self.trials >= constants.TRIALS_BEFORE_AUDITS and self._rng.random() < constants.AUDIT_SHARE


def _take(queue: list[str], size: int) -> list[str]:
    taken = queue[:size]
    del queue[:size]
    return taken
