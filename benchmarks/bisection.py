"""How often `kaizen bisect` names the right commit in a simulated history, and what it costs.

    python benchmarks/bisection.py [--repetitions 2000] [--seed 0] [--row WORD]

The search is the product's own, with every setting at its default. It knows neither rate, nor that there is a drop.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from simulation import print_table

from kaizen_core.gate.bisect import Rules, bisect


@dataclass
class Row:
    label: str
    before: float
    after: float
    commits: int = 64
    deterministic: bool = False
    spread: float | None = None
    """If set, trials give scores with this standard deviation."""
    broken: float = 0
    """The share of commits that give no result."""


ROWS = [
    Row("0.9 to 0.3", 0.9, 0.3),
    Row("the same, 8 commits", 0.9, 0.3, commits=8),
    Row("the same, 1,000 commits", 0.9, 0.3, commits=1000),
    Row("the same, a tenth of commits do not load", 0.9, 0.3, broken=0.1),
    Row("1 to 0", 1, 0),
    Row("the same, marked deterministic", 1, 0, deterministic=True),
    Row("1 to 0.5", 1, 0.5),
    Row("0.6 to 0.05", 0.6, 0.05),
    Row("0.8 to 0.5", 0.8, 0.5),
    Row("scores, 0.8 to 0.6, spread 0.1", 0.8, 0.6, spread=0.1),
    Row("no change, at 1", 1, 1),
    Row("no change, at 0.9", 0.9, 0.9),
    Row("no change, at 0.5", 0.5, 0.5),
    Row("no change, at 0.2", 0.2, 0.2),
    Row("no change, scores at 0.7", 0.7, 0.7, spread=0.1),
]


def play(row: Row, seed: str) -> dict[str, float]:
    rng = random.Random(seed)
    cause = rng.randint(1, row.commits)
    broken = {position for position in range(1, row.commits) if rng.random() < row.broken}
    rounds: list[int] = []

    def run(position: int, repeats: int) -> list[float | None]:
        rounds.append(repeats)
        rate = row.before if position < cause else row.after
        if position in broken:
            return [None] * repeats
        if row.spread:
            return [min(1, max(0, rng.gauss(rate, row.spread))) for _ in range(repeats)]
        return [float(rng.random() < rate) for _ in range(repeats)]

    search = bisect(Rules(row.commits, deterministic=row.deterministic, scores=bool(row.spread)), run)
    # Beside commits that give no result, the right answer is the stretch of them.
    names = search.finding in ("found", "skipped")
    right = names and row.before > row.after and cause in search.suspects
    return {"right": right, "wrong": names and not right, "trials": sum(rounds), "rounds": len(rounds)}


def cells(row: Row, mean: Mapping[str, float]) -> list[str]:
    right = f"{mean['right']:.1%}" if row.before > row.after else ""
    return [row.label, right, f"{mean['wrong']:.1%}", f"{mean['trials']:.0f}", f"{mean['rounds']:.0f}"]


def main() -> None:
    header = ["The case's pass rate", "Names the right commit", "Names a wrong one", "Trials", "Rounds"]
    print_table(__doc__, header, ROWS, play, cells, repetitions=2000)


if __name__ == "__main__":
    main()
