"""Finds the best of several variants, and the cheapest that is no worse, without running the losers for long.

Each round runs every remaining variant on the same cases: a fresh random sample, or whole passes over the suite. Every
claim comes from a `MeanTest`, and so holds whichever variants are dropped and whenever the race stops.
"""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ..records.errors import OverBudget
from ..records.race import Place, Ranking, VariantResult
from .constants import SCORE_RESOLUTION
from .race_tallies import Lead, Result, VariantTally

# These affect cost and power only. They were tuned on `benchmarks/race.py`.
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
_SPOT_CHECKS = 10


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


class _Race:
    def __init__(self, rules: Rules, run: RunCases) -> None:
        self._rules, self._run = rules, run
        self._tallies = {name: VariantTally() for name in rules.variants}
        self._leads = {pair: Lead() for pair in itertools.permutations(rules.variants, 2)}
        # A false claim about the best needs one of as many wrong proofs as there are variants. One about the cheapest
        # could be about any pair.
        self._best_alpha = rules.alpha / len(rules.variants)
        self._pair_alpha = rules.alpha / len(self._leads)
        self._remaining = rules.max_trials or max(_MIN_LIMIT, _FIRST_ROUND + _MAX_PASSES * len(rules.cases))
        self._done = self._rounds = 0
        self._ranked: list[str] = []
        self._is_exact = False

    def running(self) -> list[str]:
        """The variants that the next round needs. Empty once every question is answered, or cannot be."""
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
        for rows in [self._run_pass(running, cases) for cases in passes]:
            self._count(running, rows)
        size = sum(map(len, passes))
        self._done += size
        self._remaining -= size
        self._rounds += 1
        self._ranked = self._rank()
        is_whole = size == len(self._rules.cases) and len(running) == len(self._rules.variants)
        is_clean = not any(self._tallies[name].errors for name in self._ranked)
        self._is_exact = self._rules.deterministic and is_whole and is_clean and self._repeats_itself(running)

    def _repeats_itself(self, running: Sequence[str]) -> bool:
        """Run again some cases on which the variants differ. If one changes, the marks are not believed."""
        values = {name: self._tallies[name].values for name in running if name in self._ranked}
        differing = [case for case in self._rules.cases if len({tuple(own[case]) for own in values.values()}) > 1]
        again = self._run(dict.fromkeys(values, differing[:_SPOT_CHECKS])) if differing else {}
        if any(
            abs(result.at_worst - values[name][case][0]) >= SCORE_RESOLUTION for (name, case), result in again.items()
        ):
            self._rules = self._rules._replace(deterministic=False)
        return self._rules.deterministic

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

    def _run_pass(self, running: Sequence[str], cases: list[str]) -> dict[str, dict[str, Result]]:
        """Errors are run again. A variant that has had nothing but errors is given only one more try."""
        results = dict(self._run(dict.fromkeys(running, cases)))
        for attempt in range(2, _TRIES + 1):
            missing = {name: [case for case in cases if results[name, case].value is None] for name in running}
            again = {name: ids for name, ids in missing.items() if ids and (attempt == 2 or len(ids) < len(cases))}
            if again:
                results |= self._run(again)
        return {case: {name: results[name, case] for name in running} for case in cases}

    def _count(self, running: Sequence[str], rows: Mapping[str, Mapping[str, Result]]) -> None:
        """One pass, by case and variant. Where no variant has a result, the fault is none of theirs."""
        graded = {case: row for case, row in rows.items() if any(each.value is not None for each in row.values())}
        for name in running:
            tally = self._tallies[name]
            tally.trials += len(rows)
            tally.errors += sum(row[name].value is None for row in rows.values())
            tally.add({case: row[name] for case, row in graded.items()})
        for one, other in itertools.permutations(running, 2):
            self._leads[one, other].add({case: row[one].at_worst - row[other].at_best for case, row in graded.items()})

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
        tally = self._tallies[name]
        low, high = tally.interval(self._rules.alpha)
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
