"""One sequential test, used twice: for gain, and with passes and failures swapped, for loss."""

import heapq
import math
from collections.abc import Collection, Mapping

from ..records.base import Status
from ..records.verdict import Evidence, Pair
from . import hunch
from .bets import Bets
from .ledger import Counts, Ledger, Tally
from .stats import mcnemar_exact, tabulate

SMALLEST_ROUND = 8  # In pairs, where that many are promising.
# A case is named as changed at these odds from all its results, or at this evidence from its own pairs.
SURE_ODDS, SURE_EVIDENCE = 400, 20
# Once a change is proven, other cases are followed up at these odds; at the lower, if no result speaks against them.
LIKELY_ODDS, CLEAN_ODDS = 10, 2
# A small change to many cases is followed while the log of its odds is over this bar.
DRIFT_BAR = {True: 0.3, False: 1.5}
DRIFT_HEAD_START = 2.0  # Screens compared with a cached baseline can mislead, so they count for no more than this.
DRIFT_PATIENCE = 0.02  # What each pair costs that hunch, so that ties end it too.


class Search:
    """Pairs the most promising cases until a change is proven, or none is promising."""

    def __init__(self, ledger: Ledger, priors: Mapping[str, float], owed: Collection[str], alpha: float, *, gain: bool):
        """A screened case is promising while its prior times its odds is at least 1. Those `owed` a pair get one."""
        self._ledger, self._priors, self._owed, self._gain = ledger, priors, set(owed), gain
        self._cases = [ledger.tallies[case_id] for case_id in priors]
        self._odds = {tally.id: self._changed(tally) for tally in self._cases}
        self._bets = Bets({tally.id: self._promise(tally) for tally in self._cases})
        self._threshold = 1 / alpha
        self._peak = 1.0
        self._pairs: list[Pair] = []
        self._certain: set[str] = set()
        self.tried: set[str] = set()
        drift = hunch.drifted((self._before(tally), self._score(tally.candidate)) for tally in self._cases)
        self._head_start = min(DRIFT_HEAD_START, drift - DRIFT_BAR[gain])

    @property
    def proven(self) -> bool:
        return self._peak >= self._threshold or bool(self._certain)

    def prove(self, *, broadly: bool = True) -> None:
        """Unless `broadly`, follow only the cases that already look changed."""
        while not self.proven:
            leads = [tally for tally in self.leads(broadly=broadly) if not tally.stuck]
            if broadly and self.drifting():
                leads = self._open_cases()
            if not self._play(leads):
                return

    def follow_up(self) -> None:
        """After a proof, find out which other cases changed."""
        while self.proven and self._play([tally for tally in self.leads() if not tally.stuck]):
            pass

    def leads(self, *, broadly: bool = True) -> list[Tally]:
        """The cases that are neither cleared nor known to have changed."""
        cases = [tally for tally in self._cases if not self._settled(tally)]
        if broadly and not self.proven:
            return [tally for tally in cases if self._promise(tally) >= 1 or self._is_owed(tally)]
        known = set(self.changed()) & self.tried
        return [tally for tally in cases if tally.id not in known and (self._likely(tally) or self._is_owed(tally))]

    def drifting(self) -> bool:
        """Whether a small change to many cases is still worth looking for."""
        won, lost = self._bets.wins, self._bets.losses
        seen = hunch.DRIFT * (won - lost) / 2 - (won + lost) * math.log(math.cosh(hunch.DRIFT / 2))
        return self._head_start + seen - DRIFT_PATIENCE * len(self._pairs) > 0 and bool(self._open_cases())

    def changed(self) -> list[str]:
        """The cases seen to change. None is named until the test is proven."""
        if not self.proven:
            return []
        flakiness = self._ledger.flakiness()
        return [tally.id for tally in self._cases if self._sure(tally, flakiness)]

    def evidence(self) -> Evidence:
        table = tabulate((pair.base, pair.candidate) for pair in self._pairs)
        return Evidence(
            threshold=self._threshold,
            pairs=self._pairs,
            table=table,
            proven=self.proven,
            deterministic=self.proven and self._peak < self._threshold,
            sequential_p=1 / self._peak,
            classic_p=mcnemar_exact(table),
        )

    def _play(self, leads: list[Tally]) -> bool:
        # Rounds grow with the test, so that their number stays small however long it runs.
        size = max(SMALLEST_ROUND, self._ledger.width // 2, len(self._pairs) // 4)
        chosen = heapq.nlargest(min(size, self._ledger.pairs_left), leads, key=self._promise)
        for tally, (base, candidate) in zip(chosen, self._ledger.pair(chosen), strict=True):
            self._bet(tally, base, candidate)
            self._odds[tally.id] = self._changed(tally)
        # Read only between rounds, so that a proof takes in every pair that was run.
        self._peak = max(self._peak, self._bets.evidence)
        return bool(chosen)

    def _bet(self, tally: Tally, base: Status, candidate: Status) -> None:
        # Were this pair dropped, a patch that turns its failures into errors would seem to gain.
        if self._gain and (base, candidate) == ("pass", "error"):
            candidate = "fail"
        if base not in ("pass", "fail") or candidate == "error":
            return
        self.tried.add(tally.id)
        if base != candidate:
            won = (candidate == "pass") == self._gain
            self._bets.settle(tally.id, won=won)
            if won and tally.deterministic:
                self._certain.add(tally.id)
        self._pairs.append(Pair(tally.id, base == "pass", candidate == "pass", self._bets.evidence))

    def _open_cases(self) -> list[Tally]:
        return [tally for tally in self._cases if not (tally.stuck or tally.deterministic or tally.skipped)]

    def _settled(self, tally: Tally) -> bool:
        if tally.deterministic and tally.answered:
            return tally.id in self.tried or not self._score(tally.candidate)[0] or tally.skipped
        return tally.skipped

    def _is_owed(self, tally: Tally) -> bool:
        return tally.id in self._owed and tally.id not in self.tried

    def _clean(self, tally: Tally) -> bool:
        """Only hits on the candidate, and none on the base."""
        hits, misses = self._score(tally.candidate)
        return bool(hits) and not misses and not self._score(tally.base)[0]

    def _likely(self, tally: Tally) -> bool:
        return self._odds[tally.id] >= (CLEAN_ODDS if self._clean(tally) else LIKELY_ODDS)

    def _sure(self, tally: Tally, flakiness: float) -> bool:
        if tally.skipped:
            return False
        # The fewer cases flake, the less likely it is that a clean split is luck.
        odds = self._odds[tally.id] / (flakiness if self._clean(tally) and any(tally.base) else 1)
        return tally.id in self._certain or odds >= SURE_ODDS or self._bets.on(tally.id) >= SURE_EVIDENCE

    def _promise(self, tally: Tally) -> float:
        return self._priors[tally.id] * self._odds[tally.id]

    def _changed(self, tally: Tally) -> float:
        past = (0, 0) if tally.declared_deterministic else self._score(tally.past)
        return hunch.changed(past, self._score(tally.base), self._score(tally.candidate))

    def _before(self, tally: Tally) -> hunch.Score:
        return self._score((tally.past[0] + tally.base[0], tally.past[1] + tally.base[1]))

    def _score(self, counts: Counts) -> hunch.Score:
        return counts if self._gain else (counts[1], counts[0])
