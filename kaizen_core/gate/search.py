"""One sequential test, used twice: for gain, and with passes and failures swapped, for loss."""

import heapq
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from ..records.base import Status
from ..records.verdict import Evidence, Pair
from . import priority
from .evidence import Bets
from .stats import mcnemar_exact, tabulate
from .tally import Counts, Ledger, Tally

SMALLEST_ROUND = 8  # In pairs.
FOCUS = 0.1  # One gain is enough, so a round leaves out the cases with less than this share of the best one's promise.
# A case is named as changed at these odds from all its results, or at this evidence from its own pairs.
SURE_ODDS, SURE_EVIDENCE = 1000, 30
LIKELY_ODDS = 10  # Once a change is proven, other cases are followed up at these odds.
DRY_SPELL = 48  # This many pairs with no win end the search for a small change to many cases.


@dataclass(frozen=True)
class Aim:
    gain: bool
    alpha: float
    priors: Mapping[str, float]
    """The screened cases to search. One is promising while its prior times its odds is at least 1."""
    owed: Collection[str]
    """Cases that get a pair whatever their promise."""
    drift_bar: float
    """How far the screens must lean, in standard deviations, to suggest a small change to many cases."""
    lead: int | None = None
    """For loss: once paired, a case is pressed for as long as it has `fallen` from this lead."""


class Search:
    """Pairs the most promising cases until a change is proven, or none is promising."""

    def __init__(self, ledger: Ledger, aim: Aim) -> None:
        self._ledger, self._aim = ledger, aim
        self._cases = [ledger.tallies[case_id] for case_id in aim.priors]
        self._odds = {tally.id: self._weigh(tally) for tally in self._cases}
        # Most cases of a large suite show nothing, and need not be looked over in every round.
        self._watched = {tally.id: tally for tally in self._cases if self._stirs(tally)}
        self._bets = Bets({tally.id: self._promise(tally) for tally in self._cases})
        self._lean = priority.lean((self._before(tally), self._score(tally.candidate)) for tally in self._cases)
        self._peak = 1.0
        self._pairs: list[Pair] = []
        self._last_win = 0
        self._certain = False
        self.tried: set[str] = set()

    @property
    def proven(self) -> bool:
        return self._peak >= 1 / self._aim.alpha or self._certain

    def prove(self) -> None:
        while not self.proven and self._play(self._next()):
            pass

    def follow_up(self, also: Iterable[Tally] = ()) -> None:
        """Find out about the cases that already look changed, of its own and among those `also` given."""
        self._watched |= {tally.id: tally for tally in also if self._score(tally.candidate)[0]}
        self._odds |= {case_id: self._weigh(tally) for case_id, tally in self._watched.items()}
        while self._play([tally for tally in self._unnamed() if not tally.stuck]):
            pass

    def leads(self) -> list[Tally]:
        """The cases that are neither cleared nor known to have changed."""
        if self.proven:
            return self._unnamed()
        return [tally for tally in self._unsettled() if self._promising(tally) or self._is_owed(tally)]

    def drifting(self) -> bool:
        """Whether a small change to many cases is still worth looking for."""
        odds = priority.drift(self._lean - self._aim.drift_bar, self._bets.wins, self._bets.losses)
        return odds > 0 and len(self._pairs) - self._last_win < DRY_SPELL and bool(self._noisy())

    def changed(self) -> list[str]:
        """The cases seen to change. None is named until the test is proven."""
        if not self.proven:
            return []
        flakiness = self._ledger.flakiness()
        return [tally.id for tally in self._watched.values() if self._sure(tally, flakiness)]

    def evidence(self) -> Evidence:
        table = tabulate((pair.base, pair.candidate) for pair in self._pairs)
        return Evidence(
            threshold=1 / self._aim.alpha,
            pairs=self._pairs,
            table=table,
            proven=self.proven,
            deterministic=self.proven and self._peak < 1 / self._aim.alpha,
            sequential_p=1 / self._peak,
            classic_p=mcnemar_exact(table),
        )

    def _next(self) -> list[Tally]:
        """Every lead to a loss has to be cleared, so all go in one round. For gain, the best may be enough."""
        leads = [tally for tally in self.leads() if not tally.stuck]
        # Rounds grow with the test, so that their number stays small however long it runs.
        size = max(SMALLEST_ROUND, self._ledger.width // 2, len(self._pairs) // 4)
        if leads and self._aim.gain:
            bar = FOCUS * max(map(self._promise, leads))
            return self._best(size, [tally for tally in leads if self._promise(tally) >= bar])
        return list(dict.fromkeys(leads + self._best(size, self._noisy()))) if self.drifting() else leads

    def _best(self, count: int, cases: list[Tally]) -> list[Tally]:
        return heapq.nlargest(count, cases, key=self._promise)

    def _play(self, cases: list[Tally]) -> bool:
        """Pair `cases` in one round, as far as the budget goes, and tell whether any was run."""
        left = self._ledger.pairs_left
        # Where it cannot stretch to all, half is kept back for pressing the ones that win.
        chosen = self._best(left if len(cases) <= left else (left + 1) // 2, cases)
        for tally, (base, candidate) in zip(chosen, self._ledger.pair(chosen), strict=True):
            self._bet(tally, base, candidate)
            self._watched[tally.id] = tally
            self._odds[tally.id] = self._weigh(tally)
        # Read only between rounds, so that a proof takes in every pair that was run.
        self._peak = max(self._peak, self._bets.evidence)
        return bool(chosen)

    def _bet(self, tally: Tally, base: Status, candidate: Status) -> None:
        # Were this pair dropped, a patch that turns its failures into errors would seem to gain.
        if self._aim.gain and (base, candidate) == ("pass", "error"):
            candidate = "fail"
        if base not in ("pass", "fail") or candidate == "error":
            return
        self.tried.add(tally.id)
        won = base != candidate and (candidate == "pass") == self._aim.gain
        if base != candidate:
            self._bets.settle(tally.id, won=won)
        self._pairs.append(Pair(tally.id, base == "pass", candidate == "pass", self._bets.evidence))
        if won:
            self._last_win = len(self._pairs)
            self._certain |= tally.deterministic

    def _unsettled(self) -> list[Tally]:
        """A deterministic case is settled by one pair, or by a screen that is not a hit."""
        return [
            tally
            for tally in self._watched.values()
            if not tally.skipped
            and not (tally.deterministic and (tally.id in self.tried or self._score(tally.candidate)[1]))
        ]

    def _unnamed(self) -> list[Tally]:
        known = self.tried.intersection(self.changed())
        steady = not any(tally.flaky for tally in self._ledger.paired)
        return [
            tally
            for tally in self._unsettled()
            if tally.id not in known and (self._likely(tally, steady=steady) or self._is_owed(tally))
        ]

    def _noisy(self) -> list[Tally]:
        return [tally for tally in self._cases if not (tally.stuck or tally.deterministic or tally.skipped)]

    def _stirs(self, tally: Tally) -> bool:
        return bool(self._score(tally.candidate)[0]) or self._promise(tally) >= 1 or tally.id in self._aim.owed

    def _is_owed(self, tally: Tally) -> bool:
        return tally.id in self._aim.owed and tally.id not in self.tried

    def _clean(self, tally: Tally) -> bool:
        """Only hits on the candidate, and only misses on the base."""
        candidate, base = self._score(tally.candidate), self._score(tally.base)
        return bool(candidate[0] and base[1]) and not (candidate[1] or base[0])

    def _promising(self, tally: Tally) -> bool:
        # History spans commits, so a case that was repaired last week looks flaky. That must not excuse its loss.
        unexcused = self._clean(tally) and (not self._aim.gain or tally.id in self.tried)
        return unexcused or self._pressed(tally) or self._promise(tally) >= 1

    def _pressed(self, tally: Tally) -> bool:
        """A pair that fails on both arms is the base's bad luck, and says nothing for the candidate."""
        return self._aim.lead is not None and bool(tally.pairs) and tally.fallen(self._aim.lead)

    def _likely(self, tally: Tally, *, steady: bool) -> bool:
        # Far from the patch, a lone pass is nearly always luck, unless nothing in this suite has flaked.
        worth_it = steady or tally.deterministic or tally.id in self._aim.priors
        return self._odds[tally.id] >= LIKELY_ODDS or (self._clean(tally) and worth_it) or self._pressed(tally)

    def _sure(self, tally: Tally, flakiness: float) -> bool:
        if tally.skipped:
            return False
        if tally.deterministic:
            return self._clean(tally)
        # The fewer cases flake, the less likely it is that a clean split is luck.
        odds = self._odds[tally.id] / (flakiness if self._clean(tally) else 1)
        return odds >= SURE_ODDS or self._bets.on(tally.id) >= SURE_EVIDENCE

    def _promise(self, tally: Tally) -> float:
        return self._aim.priors.get(tally.id, 0) * self._odds[tally.id]

    def _weigh(self, tally: Tally) -> float:
        # Where a deterministic case's history differs from its baseline, it is the history of other code.
        past = (0, 0) if tally.declared_deterministic else self._score(tally.past)
        return priority.changed(past, self._score(tally.base), self._score(tally.candidate))

    def _before(self, tally: Tally) -> priority.Score:
        return self._score((tally.past[0] + tally.base[0], tally.past[1] + tally.base[1]))

    def _score(self, counts: Counts) -> priority.Score:
        return counts if self._aim.gain else (counts[1], counts[0])
