"""How often `kaizen race` is right on simulated variants, and what it costs, beside five runs of each.

    python benchmarks/race.py [--repetitions 1000] [--seed 0] [--row WORD]

The race is the product's own, with every setting at its default. It never sees the true pass probabilities.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from simulation import print_table

from kaizen_core.gate.race import Rules, race
from kaizen_core.gate.race_tallies import Result
from kaizen_core.records.suite import Gate

GATE = Gate()
# Of tau-bench's 50 airline tasks, this many passed 0, 1, 2, 3 and 4 of GPT-4o's 4 trials.
TAU_BENCH = {0.0: 14, 0.25: 12, 0.5: 10, 0.75: 4, 1.0: 10}
STEADY = {0.0: 3, 1.0: 7}
EVEN = {step / 20: 1 for step in range(21)}
CHURN = 0.15
"""The share of cases to which a variant gives a new pass probability."""
FIVE_APART = (0.10, 0.05, 0, -0.05, -0.10, -0.15)


@dataclass
class Row:
    label: str
    changes: Sequence[float] = FIVE_APART
    """Each variant's pass rate, less that of the suite that it is made from."""
    cases: int = 200
    shares: Mapping[float, int] | None = None
    costs: Sequence[float] | None = None


ROWS = [
    Row("six, five points apart"),
    Row("the same, each worse one cheaper", costs=(6, 5, 4, 3, 2, 1)),
    Row("the same, 20 cases", cases=20),
    Row("the same, 2,000 cases", cases=2000),
    Row("the same, steady cases", shares=STEADY),
    Row("the same, rates spread evenly", shares=EVEN),
    Row("two, ten points apart", (0.1, 0)),
    Row("two equal, one cheaper", (0, 0), costs=(2, 1)),
    Row("six equal", (0,) * 6),
    Row("five cheaper, all ten points worse", (0.1, 0, 0, 0, 0, 0), costs=(2, 1, 1, 1, 1, 1)),
]


class Simulation:
    def __init__(self, row: Row, seed: str) -> None:
        self.random = random.Random(seed)
        self.trials = 0
        self.shares = row.shares or TAU_BENCH
        self.cases = [f"case-{number}" for number in range(row.cases)]
        base = self.draw_rates(row.cases)
        names = [f"variant-{number}" for number in range(len(row.changes))]
        self.rates = {name: self.vary(base, change) for name, change in zip(names, row.changes, strict=True)}
        self.costs = dict(zip(names, row.costs or [0.0] * len(names), strict=True))
        self.truth = {name: round(fmean(rates.values()), 9) for name, rates in self.rates.items()}
        self.variants = self.random.sample(names, len(names))

    def draw_rates(self, count: int) -> list[float]:
        return self.random.choices(list(self.shares), list(self.shares.values()), k=count)

    def vary(self, base: list[float], change: float) -> dict[str, float]:
        """Some cases get a new probability. Then random cases move until the mean has changed by `change`."""
        rates = [self.draw_rates(1)[0] if self.random.random() < CHURN else rate for rate in base]
        gap = change * len(base) + sum(base) - sum(rates)
        for case in self.random.sample(range(len(base)), len(base)):
            step = min(max(gap, -rates[case]), 1 - rates[case])
            rates[case] += step
            gap -= step
        return dict(zip(self.cases, rates, strict=True))

    def passes(self, variant: str, case: str) -> float:
        return float(self.random.random() < self.rates[variant][case])

    def run(self, wanted: Mapping[str, Sequence[str]]) -> dict[tuple[str, str], Result]:
        self.trials += sum(map(len, wanted.values()))
        return {
            (name, case): Result(self.passes(name, case), self.costs[name], bool(self.costs[name]))
            for name, cases in wanted.items()
            for case in cases
        }

    def best_of_five_runs(self) -> str:
        return max(self.variants, key=lambda name: sum(self.passes(name, case) for case in self.cases * 5))


def play(row: Row, seed: str) -> dict[str, float]:
    sim = Simulation(row, seed)
    ranking = race(Rules(sim.variants, sim.cases, GATE.alpha, GATE.margin), sim.run, sim.random)
    assert ranking.best
    truth, top = sim.truth, max(sim.truth.values())
    is_only_best = all(rate < truth[ranking.best] for name, rate in truth.items() if name != ranking.best)
    cheaper = ranking.cheapest_no_worse or ranking.best
    is_too_bad = truth[ranking.best] - truth[cheaper] >= GATE.margin - 1e-6
    return {
        "right": truth[ranking.best] == top,
        "plain": truth[sim.best_of_five_runs()] == top,
        "trials": sim.trials,
        "rounds": ranking.rounds,
        "proven": ranking.proven,
        "bargain": sim.costs[cheaper] < max(sim.costs.values()),
        "false": (ranking.proven and not is_only_best) or is_too_bad,
        "covered": fmean(each.low <= truth[each.name] <= each.high for each in ranking.variants),
    }


def cells(row: Row, mean: Mapping[str, float]) -> list[str]:
    is_tie = len(set(row.changes)) == 1
    return [
        row.label,
        f"{mean['trials']:,.0f}" if is_tie else f"{mean['right']:.1%} in {mean['trials']:,.0f}",
        f"{5 * row.cases * len(row.changes):,}"
        if is_tie
        else f"{mean['plain']:.1%} in {5 * row.cases * len(row.changes):,}",
        f"{mean['rounds']:.1f}",
        f"{mean['proven']:.0%}",
        f"{mean['bargain']:.0%}" if row.costs else "",
        f"{mean['false']:.1%}",
        f"{mean['covered']:.1%}",
    ]


def main() -> None:
    header = ["The variants", "Race: right, trials", "Five runs each", "Rounds", "Proven", "Names a cheaper one"]
    header += ["False claim", "Intervals hold"]
    print_table(__doc__, header, ROWS, play, cells, repetitions=1000)


if __name__ == "__main__":
    main()
