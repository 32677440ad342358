"""Finds the best of several variants, and the cheapest that is no worse, without running the losers for long.

Each round runs every remaining variant on the same cases: a fresh random sample, or whole passes over the suite. Every
claim is a bet on values x, here paired differences, against their mean being at most m: wealth is multiplied by
1 + λ(x - m) for each. With λ fixed, a round multiplies it by at most 1 in expectation, even though its cases are drawn
without replacement (Maclaurin's inequality). So by Ville's inequality the wealth, averaged over several λ, ever reaches
1/alpha with a chance of at most alpha, whichever variants are dropped and whenever the race stops.
"""

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ..records.errors import OverBudget
from ..records.race import Place, Ranking, VariantResult

# These affect cost and power only. They were tuned on `benchmarks/race.py`.
_BETS = (0.09, 0.16, 0.27, 0.5, 0.9)
"""Shares of the largest stake that cannot go bankrupt. Small ones suit noisy cases, and large ones steady cases."""
_FIRST_ROUND = 100
"""Cases. Larger takes fewer rounds, and runs clear losers for longer."""
_FIRST_ROUND_PASSES = 4
"""In a small suite, the first round is at most this many passes over it."""
_MAX_PASSES, _MIN_LIMIT = 5, 400
"""After the first round, each variant runs the suite at most this often, or this many trials if that is more."""
_TOLERANCE = 0.3
"""A variant is dropped once it cannot beat the leader by this share of the margin. Lower takes more trials."""
_CHEAPER = 0.95
"""A variant is cheaper if it costs less than this share, since token counts differ by chance."""
_TRIES = 3
_WORST_ERROR_SHARE = 0.5


class Result(NamedTuple):
    value: float | None
    """From 0 to 1, or None if the trial has no result."""
    cost: float | None = 0
    """The agent's, in US dollars. None if a price is unknown."""


RunCases = Callable[[Mapping[str, Sequence[str]]], Mapping[tuple[str, str], Result]]
"""Runs one fresh trial of each variant's cases. Gives the results by variant and case, or raises `OverBudget`."""


class Rules(NamedTuple):
    variants: Sequence[str]
    """The earlier wins an exact tie."""
    cases: Sequence[str]
    alpha: float = 0.05
    margin: float = 0.1
    max_trials: int | None = None
    """For each variant."""
    deterministic: bool = False
    """Every case is marked so, and one pass over the suite is exact."""
    whole_passes: bool = False
    """A sample of the cases would cost as much as all of them."""
    affordable: Callable[[Sequence[str]], int] | None = None
    """Under a spending cap, how many more cases these variants may run."""


def race(rules: Rules, run: RunCases, rng: random.Random) -> Ranking:
    state = _Race(rules, run)
    while running := state.running():
        try:
            state.play(running, _draw(rules.cases, state.round_size(running), rng))
        except OverBudget as problem:
            return state.ranking(str(problem))
    return state.ranking(None)


class _Sample:
    """Values from `floor` to 1."""

    def __init__(self, floor: float) -> None:
        self._floor = floor
        self._counts: Counter[float] = Counter()

    def add(self, value: float) -> None:
        self._counts[round(value, 4)] += 1

    def log_wealths(self, mean: float) -> list[float]:
        """Of each bet that the values' mean is over `mean`."""
        moves = [((value - mean) / (mean - self._floor), times) for value, times in self._counts.items()]
        return [sum(times * math.log1p(bet * move) for move, times in moves) for bet in _BETS]

    def proves_over(self, mean: float, alpha: float) -> bool:
        return _log_mean(self.log_wealths(mean)) >= -math.log(alpha)

    def lower_bound(self, alpha: float) -> float:
        low, high = self._floor, 1.0
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if self.proves_over(middle, alpha) else (low, middle)
        return low

    def might_prove_over(self, mean: float, alpha: float, more: int, luck: float) -> bool:
        """Whether `more` values could prove it, if the truth were `luck` standard errors better than it looks."""
        size = self._counts.total()
        if not size:
            return True
        centre = sum(value * times for value, times in self._counts.items()) / size
        variance = (1 + sum((value - centre) ** 2 * times for value, times in self._counts.items())) / size
        gap = centre + luck * math.sqrt(variance / size) - mean
        stakes = [bet / (mean - self._floor) for bet in _BETS]
        growth = [more * (stake * gap - stake**2 * variance / 2) for stake in stakes]
        hoped = [now + max(later, 0) for now, later in zip(self.log_wealths(mean), growth, strict=True)]
        return _log_mean(hoped) >= -math.log(alpha)


class _Tally:
    """One variant's trials. An error counts as the worst result for it, in whatever is claimed."""

    def __init__(self) -> None:
        self.trials = self.errors = 0
        self.hits, self.misses = _Sample(0), _Sample(0)
        self.values: dict[str, list[float]] = defaultdict(list)
        self.costs: dict[str, list[float]] = defaultdict(list)
        self.has_unknown_price = False

    def add(self, case: str, result: Result) -> None:
        self.hits.add(result.value or 0)
        self.misses.add(0 if result.value is None else 1 - result.value)
        self.values[case].append(result.value or 0)
        if result.value is not None:
            self.costs[case].append(result.cost or 0)
            self.has_unknown_price |= result.cost is None

    @property
    def rate(self) -> float:
        """Each case counts once, however often it was drawn."""
        return fmean(map(fmean, self.values.values())) if self.values else 0

    @property
    def cost(self) -> float | None:
        """Of one trial. An agent that was never seen to call a model may still cost something, so that is unknown."""
        if self.has_unknown_price or not self.costs:
            return None
        return fmean(map(fmean, self.costs.values())) or None

    @property
    def mostly_errors(self) -> bool:
        return self.errors > _WORST_ERROR_SHARE * self.trials

    def relative_cost(self, other: "_Tally") -> float:
        """Its cost as a share of the other's, on the cases that both ran."""
        cases = self.costs.keys() & other.costs.keys()
        own, others = (sum(fmean(tally.costs[case]) for case in cases) for tally in (self, other))
        return own / others if others else math.inf


class _Race:
    def __init__(self, rules: Rules, run: RunCases) -> None:
        self._rules, self._run = rules, run
        self._tallies = {name: _Tally() for name in rules.variants}
        self._leads = {pair: _Sample(-1) for pair in itertools.permutations(rules.variants, 2)}
        """The first variant's value less the second's, wherever both ran a case."""
        # A false claim about the best needs one of as many wrong proofs as there are variants. One about the cheapest
        # could be about any pair.
        self._best_alpha = rules.alpha / len(rules.variants)
        self._pair_alpha = rules.alpha / len(self._leads)
        self._remaining = rules.max_trials or max(_MIN_LIMIT, _FIRST_ROUND + _MAX_PASSES * len(rules.cases))
        self._done = self._rounds = 0
        self._ranked: list[str] = []
        self._is_exact = False

    def running(self) -> list[str]:
        """The variants that the next round needs. None once every question is answered, or cannot be."""
        if not self._rounds:
            return list(self._rules.variants)
        if not self._ranked or self._is_exact or not self._remaining:
            return []
        best, *others = self._ranked
        places = {name: self._place(name, best) for name in others}
        rivals = [name for name in others if places[name] == "open"]
        if not rivals:
            # Those that were dropped come back only if the best is likely to be proven against them all.
            dropped = [name for name in others if places[name] == "dropped"]
            if all(
                self._leads[best, name].might_prove_over(0, self._best_alpha, self._remaining, 0) for name in dropped
            ):
                rivals = dropped
        rivals += self._possible_bargains(best)
        return [name for name in self._rules.variants if name == best or name in rivals] if rivals else []

    def round_size(self, running: Sequence[str]) -> int:
        """In cases. Rounds grow by a third, and are whole passes over the suite where they come near one."""
        rules, cases = self._rules, len(self._rules.cases)
        size = max(min(_FIRST_ROUND, _FIRST_ROUND_PASSES * cases), self._done // 3)
        if rules.deterministic:
            size = cases
        elif rules.whole_passes or size >= (cases / 2 if self._rounds else cases):
            size = max(1, size // cases) * cases
        size = min(size, self._remaining)
        return min(size, rules.affordable(running)) if rules.affordable else size

    def play(self, running: Sequence[str], passes: list[list[str]]) -> None:
        """Run a round. If it is cut short, none of it counts."""
        rows = [row for cases in passes for row in self._run_pass(running, cases)]
        for case, results in rows:
            self._count(case, results)
        self._done += len(rows)
        self._remaining -= len(rows)
        self._rounds += 1
        self._ranked = self._rank()
        is_whole = len(rows) == len(self._rules.cases) and len(running) == len(self._rules.variants)
        is_clean = not any(self._tallies[name].errors for name in self._ranked)
        self._is_exact = self._rules.deterministic and is_whole and is_clean

    def ranking(self, stopped: str | None) -> Ranking:
        ranked = self._ranked
        best = ranked[0] if ranked else None
        names = [*ranked, *(name for name in self._rules.variants if name not in ranked)]
        variants = [self._result(name, best) for name in names]
        proven = best is not None and all(each.place == "beaten" for each in variants[1:])
        cheapest = self._cheapest(best) if best else None
        return Ranking(variants, best, proven, cheapest, self._tolerance, self._rounds, stopped)

    @property
    def _tolerance(self) -> float:
        return _TOLERANCE * self._rules.margin

    def _run_pass(self, running: Sequence[str], cases: list[str]) -> list[tuple[str, dict[str, Result]]]:
        """Errors are run again. A variant that has had nothing but errors is given only one more try."""
        results = dict(self._run(dict.fromkeys(running, cases)))
        for attempt in range(2, _TRIES + 1):
            missing = {name: [case for case in cases if results[name, case].value is None] for name in running}
            again = {name: ids for name, ids in missing.items() if ids and (attempt == 2 or len(ids) < len(cases))}
            if again:
                results |= self._run(again)
        return [(case, {name: results[name, case] for name in running}) for case in cases]

    def _count(self, case: str, results: dict[str, Result]) -> None:
        for name, result in results.items():
            self._tallies[name].trials += 1
            self._tallies[name].errors += result.value is None
        if all(result.value is None for result in results.values()):  # Then the fault is no variant's.
            return
        for name, result in results.items():
            self._tallies[name].add(case, result)
        for first, second in itertools.permutations(results, 2):
            theirs = results[second].value
            self._leads[first, second].add((results[first].value or 0) - (1 if theirs is None else theirs))

    def _rank(self) -> list[str]:
        """The variants that have enough results: the leader, and then the others by their rates.

        They have not all run the same cases, so the leader is the one that does best in its hardest pairing.
        """
        sound = {name: tally for name, tally in self._tallies.items() if tally.values and not tally.mostly_errors}
        means = {name: {case: fmean(own) for case, own in tally.values.items()} for name, tally in sound.items()}

        def lead(name: str, other: str) -> float:
            leads = [value - means[other][case] for case, value in means[name].items() if case in means[other]]
            return fmean(leads) if leads else 0

        leader = max(sound, key=lambda name: min(lead(name, other) for other in sound), default=None)
        return sorted(sound, key=lambda name: (name != leader, -sound[name].rate))

    def _place(self, name: str, best: str | None) -> Place:
        if self._tallies[name].mostly_errors:
            return "errors"
        if name == best:
            return "best"
        if best is None:
            return "open"
        if self._is_exact:
            return "beaten" if self._tallies[name].rate < self._tallies[best].rate else "dropped"
        lead = self._leads[best, name]
        if lead.proves_over(0, self._best_alpha):
            return "beaten"
        return "dropped" if lead.proves_over(-self._tolerance, self._best_alpha) else "open"

    def _is_no_worse(self, name: str, best: str) -> bool:
        if name == best:
            return True
        if self._tallies[name].mostly_errors:
            return False
        if self._is_exact:
            return self._tallies[best].rate - self._tallies[name].rate < self._rules.margin - 1e-9
        return self._leads[name, best].proves_over(-self._rules.margin, self._pair_alpha)

    def _cheapest(self, best: str) -> str | None:
        names = [name for name in self._rules.variants if self._is_no_worse(name, best)]
        if any(self._tallies[name].cost is None for name in names):
            return None
        shares = {name: self._tallies[name].relative_cost(self._tallies[best]) for name in names}
        cheapest = min(names, key=shares.__getitem__)
        return cheapest if shares[cheapest] < _CHEAPER else best

    def _possible_bargains(self, best: str) -> list[str]:
        """The variants that would be the cheapest that is no worse, if that were proven, as it still might be."""
        if not (cheapest := self._cheapest(best)):
            return []
        return [
            name
            for name, tally in self._tallies.items()
            if not tally.mostly_errors
            and tally.cost is not None
            and tally.relative_cost(self._tallies[cheapest]) < _CHEAPER
            and not self._is_no_worse(name, best)
            and self._leads[name, best].might_prove_over(-self._rules.margin, self._pair_alpha, self._remaining, 2)
        ]

    def _result(self, name: str, best: str | None) -> VariantResult:
        tally, alpha = self._tallies[name], self._rules.alpha / 2
        low, high = tally.hits.lower_bound(alpha), 1 - tally.misses.lower_bound(alpha)
        if self._is_exact and not tally.errors:
            low = high = tally.rate
        return VariantResult(
            name=name,
            pass_rate=tally.rate if tally.costs else None,
            low=min(low, tally.rate) if tally.costs else 0,
            high=max(high, tally.rate) if tally.costs else 1,
            cost=tally.cost,
            trials=tally.trials,
            errors=tally.errors,
            place=self._place(name, best),
            no_worse=best is not None and self._is_no_worse(name, best),
        )


def _draw(cases: Sequence[str], size: int, rng: random.Random) -> list[list[str]]:
    """Whole passes, and a random sample for what is left."""
    passes, rest = divmod(size, len(cases))
    return [list(cases) for _ in range(passes)] + ([rng.sample(cases, rest)] if rest else [])


def _log_mean(logs: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(fmean(math.exp(each - top) for each in logs))
