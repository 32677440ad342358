"""Noisy binary search: finds the commit at which a case's pass rate dropped, when neither rate is known.

Commits are positions along one line of history, from the good one at 0 to the bad one, the last.

The model is one drop, at any position, between any two rates. Its likelihood, over that of the single rate that fits
best, is the evidence for a drop. If nothing changed, that ratio is at most a test martingale, so it ever reaches
1/alpha with a chance of at most alpha, whichever commits are run (universal inference, and Ville's inequality).

While the evidence is weak the two ends are run. Otherwise the commit at the median of the posterior is (probabilistic
bisection). A commit is named once the drop is proven, and one position holds nearly all of the posterior.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from ..records.bisect import Finding, Search
from .evidence import log_sum_exp

# These were tuned on `benchmarks/bisection.py`. The bound on naming a commit when nothing changed holds for any values.
_RATES = {0.003: 0.3, 0.1: 0.07, 0.3: 0.09, 0.5: 0.08, 0.7: 0.09, 0.9: 0.07, 0.997: 0.3}
"""With their priors. More weight at the ends settles a steady case sooner, and is misled by a noisy one more often."""
_CONFIDENCE = 0.98
"""The posterior at which a commit is named. Higher is wrong less often, and takes more trials."""
_FIRST_REPEATS, _MIN_REPEATS = 4, 2
_GROWTH_DIVISOR = 12
"""A round is the trials so far divided by this, if that is more. Lower takes fewer rounds, and more trials."""
_WORTH_SEARCHING = 2
"""The evidence for a drop at which commits between the ends are run. Lower wastes more where nothing changed."""
_HOPELESS = 0.01
"""The evidence for a drop under which the ends are given up. Lower finds smaller drops, with more trials."""
_MIN_AT_EACH_END, _MAX_AT_EACH_END = 12, 80
_MAX_ERRORS = 3
"""Trials without a result, in a row, after which a commit is skipped."""
MAX_TRIALS = 400

RunCommit = Callable[[int, int], Sequence[float | None]]
"""Runs so many fresh trials at a position. Each gives a value from 0 to 1, or None if it says nothing of the case."""


class Rules(NamedTuple):
    commits: int
    """How many may be to blame: all those after the good one."""
    alpha: float = 0.05
    deterministic: bool = False
    """The case is marked so, and one trial of a commit is enough."""
    scores: bool = False
    """Values are scores, and not only 0 or 1."""
    max_trials: int = MAX_TRIALS


def bisect(rules: Rules, run: RunCommit) -> Search:
    state = _Bisection(rules, run)
    return state.result(state.search())


class _Drop(NamedTuple):
    before: float
    after: float
    log_prior: float


def _drops(rates: dict[float, float]) -> list[_Drop]:
    pairs = [(before, after) for before, after in itertools.product(rates, rates) if before > after]
    total = sum(rates[before] * rates[after] for before, after in pairs)
    return [_Drop(before, after, math.log(rates[before] * rates[after] / total)) for before, after in pairs]


class _Bisection:
    def __init__(self, rules: Rules, run: RunCommit) -> None:
        self._rules, self._run = rules, run
        self._drops = _drops({1e-9: 0.5, 1 - 1e-9: 0.5} if rules.deterministic else _RATES)
        self._ends = (0, rules.commits)
        self._cut = 0.5
        """A value over this is a hit."""
        self._hits: Counter[int] = Counter()
        self._misses: Counter[int] = Counter()
        self._error_streaks: Counter[int] = Counter()
        self._skipped: set[int] = set()
        self._trials = 0

    def search(self) -> Finding:
        rules = self._rules
        if rules.scores and (problem := self._choose_cut()):
            return problem
        while not self._skipped.intersection(self._ends):
            if not all(map(self._count, self._ends)):
                self._observe_ends()
                continue
            evidence, chances = self._weigh()
            is_proven = self._is_proven(evidence)
            likeliest = self._stretches(chances)[0]
            is_located = sum(chances[each] for each in likeliest) >= _CONFIDENCE
            if is_proven and is_located:
                return "found" if len(likeliest) == 1 else "skipped"
            if self._trials >= rules.max_trials:
                return "unsure" if is_proven else self._why_no_drop()
            if (is_proven or evidence >= math.log(_WORTH_SEARCHING)) and not is_located:
                self._observe(self._most_telling(chances), self._repeats(_MIN_REPEATS))
            elif self._is_hopeless(evidence):
                return self._why_no_drop()
            else:
                self._observe_ends()
        return "errors"

    def result(self, finding: Finding) -> Search:
        if finding not in ("found", "skipped", "unsure"):
            return Search(finding, skipped=sorted(self._skipped))
        _, chances = self._weigh()
        suspects: list[int] = []
        for stretch in self._stretches(chances):
            if sum(chances[each] for each in suspects) < _CONFIDENCE:
                suspects += stretch
        return Search(finding, sorted(suspects), sum(chances[each] for each in suspects), sorted(self._skipped))

    def _is_proven(self, evidence: float) -> bool:
        good, bad = self._ends
        if self._rules.deterministic:
            return bool(self._hits[good] and self._misses[bad])
        return evidence >= -math.log(self._rules.alpha)

    def _repeats(self, fewest: int) -> int:
        if self._rules.deterministic:
            return 1
        half_of_the_rest = math.ceil((self._rules.max_trials - self._trials) / 2)
        return max(1, min(half_of_the_rest, max(fewest, self._trials // _GROWTH_DIVISOR)))

    def _observe_ends(self) -> None:
        repeats = self._repeats(_FIRST_REPEATS)
        for end in self._ends:
            self._observe(end, repeats)

    def _is_hopeless(self, evidence: float) -> bool:
        good, bad = self._ends
        trials = min(map(self._count, self._ends))
        if self._rules.deterministic or trials >= _MAX_AT_EACH_END:
            return True
        return trials >= _MIN_AT_EACH_END and (
            evidence < math.log(_HOPELESS) or not self._hits[good] or not self._misses[bad]
        )

    def _why_no_drop(self) -> Finding:
        good, bad = self._ends
        if self._rules.scores:
            return "no-drop"
        if not self._misses[bad]:
            return "passes-on-bad"
        return "no-drop" if self._hits[good] else "fails-on-good"

    def _choose_cut(self) -> Finding | None:
        """Find the score that best parts the two ends. These trials are no evidence, since they chose the question."""
        ends = self._ends
        seen: dict[int, list[float]] = defaultdict(list)
        repeats, limit = (1, 1) if self._rules.deterministic else (_FIRST_REPEATS, _MIN_AT_EACH_END)
        while min(len(seen[end]) for end in ends) < limit:
            for end in ends:
                seen[end] += self._values(end, repeats)
            if self._skipped:
                return "errors"
            good, bad = (seen[end] for end in ends)
            if good and bad and min(good) > max(bad):
                break
        cuts = [(low + high) / 2 for low, high in itertools.pairwise(sorted({*good, *bad}))]
        if not cuts:
            return "no-drop"
        middle = (fmean(good) + fmean(bad)) / 2
        gaps = {cut: fmean(value > cut for value in good) - fmean(value > cut for value in bad) for cut in cuts}
        self._cut = max(cuts, key=lambda cut: (gaps[cut], -abs(cut - middle)))
        # Some cut may favour the good end although its mean is the lower.
        return None if fmean(good) > fmean(bad) else "no-drop"

    def _values(self, position: int, repeats: int) -> list[float]:
        results = self._run(position, repeats)
        self._trials += repeats
        values = [value for value in results if value is not None]
        self._error_streaks[position] = 0 if values else self._error_streaks[position] + repeats
        if self._error_streaks[position] >= _MAX_ERRORS:
            self._skipped.add(position)
        return values

    def _observe(self, position: int, repeats: int) -> None:
        for value in self._values(position, repeats):
            (self._hits if value > self._cut else self._misses)[position] += 1

    def _count(self, position: int) -> int:
        return self._hits[position] + self._misses[position]

    def _log_likelihood(self, hits_before: int, misses_before: int) -> float:
        """Of all results, mixed over the drops, if these are the ones that came before the drop."""
        hits_after, misses_after = self._hits.total() - hits_before, self._misses.total() - misses_before
        logs = [
            log_prior + _log_chance(hits_before, misses_before, before) + _log_chance(hits_after, misses_after, after)
            for before, after, log_prior in self._drops
        ]
        return log_sum_exp(logs)

    def _weigh(self) -> tuple[float, dict[int, float]]:
        """The log of the evidence for a drop, and for each position the chance that it is the first after it."""
        logs, hits, misses = {}, 0, 0
        for position in range(self._rules.commits):
            if self._count(position):
                hits, misses = hits + self._hits[position], misses + self._misses[position]
                log = self._log_likelihood(hits, misses)
            logs[position + 1] = log
        total = log_sum_exp(logs.values())
        hits, misses = self._hits.total(), self._misses.total()
        no_change = _log_chance(hits, misses, hits / (hits + misses))
        chances = {position: math.exp(each - total) for position, each in logs.items()}
        return total - math.log(len(logs)) - no_change, chances

    def _stretches(self, chances: dict[int, float]) -> list[list[int]]:
        """The positions, likeliest first, in groups that no trial can tell apart: skipped commits, and the next."""
        stretches: list[list[int]] = []
        for position in chances:
            if position - 1 in self._skipped:
                stretches[-1].append(position)
            else:
                stretches.append([position])
        return sorted(stretches, key=lambda stretch: -sum(chances[each] for each in stretch))

    def _most_telling(self, chances: dict[int, float]) -> int:
        """The commit that splits the posterior most evenly, away from skipped ones, which tend to have neighbours."""
        at_or_before = dict(zip(chances, itertools.accumulate(chances.values()), strict=True))

        def worth(position: int) -> float:
            balance = min(at_or_before[position], 1 - at_or_before[position])
            distance = min((abs(position - each) for each in self._skipped), default=1)
            return balance * distance / (distance + len(self._skipped))

        return max((each for each in range(1, self._rules.commits) if each not in self._skipped), key=worth)


def _log_chance(hits: int, misses: int, rate: float) -> float:
    return (hits * math.log(rate) if hits else 0) + (misses * math.log(1 - rate) if misses else 0)
