"""How often the gate is right on simulated suites, and what it costs, with every setting at its default.

    python benchmarks/gate.py [--repetitions 1000] [--seed 0] [--suite NAME] [--row TEXT]

The gate is the product's own `decide`, planned as each command plans it. It sees what a store would hold, and never the
true pass probabilities.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Literal, NamedTuple

import duckdb

from kaizen_core.gate import Plan, attempt_alpha, treatment
from kaizen_core.gate.verdict import decide
from kaizen_core.records.base import Arm, Status, replace
from kaizen_core.records.suite import Case, Gate
from kaizen_core.records.trial import History
from kaizen_core.records.verdict import Verdict
from kaizen_core.store.control import draw

GATE = Gate()
TAG_SIZE = 20

# Of tau-bench's 50 airline tasks, this many passed 0, 1, 2, 3 and 4 of GPT-4o's 4 trials.
TAU_BENCH = {0.0: 14, 0.25: 12, 0.5: 10, 0.75: 4, 1.0: 10}


def tau_bench(generator: random.Random) -> float:
    return generator.choices(list(TAU_BENCH), list(TAU_BENCH.values()))[0]


def steady(generator: random.Random) -> float:
    return float(generator.random() < 0.9)


def mostly_passing(generator: random.Random) -> float:
    return generator.betavariate(1.4, 0.5)


class Suite(NamedTuple):
    draw_rate: Callable[[random.Random], float]
    size: int = 200
    earlier_runs: int = 0


SUITES = {
    "tau-bench": Suite(tau_bench),
    "history": Suite(tau_bench, earlier_runs=10),
    "steady": Suite(steady),
    "20-cases": Suite(tau_bench, 20),
    "2000-cases": Suite(tau_bench, 2000),
    "untuned": Suite(mostly_passing),
}


@cache
def cases_of(size: int) -> list[Case]:
    tag_size = min(TAG_SIZE, size // 4)
    return [Case(id=f"c{n}", tags=[f"t{n // tag_size}"]) for n in range(size)]


@cache
def draw_control(size: int, treated: tuple[str, ...], seed: int) -> list[str]:
    """The store's own query, for trials too slow for the control to grow. Cached, as it is the slowest step."""
    if len(treated) == size:
        return []
    return draw(duckdb.default_connection(), cases_of(size), treated, GATE, str(seed))


class Simulation:
    """One suite with its baseline, and a patch that so far does nothing."""

    def __init__(self, suite: Suite, seed: str) -> None:
        self.suite, self.random = suite, random.Random(seed)
        self.cases = cases_of(suite.size)
        self.ids = [case.id for case in self.cases]
        self.own_tag = [case.id for case in self.cases if case.tags == ["t0"]]
        self.base = {case_id: suite.draw_rate(self.random) for case_id in self.ids}
        self.candidate = dict(self.base)
        self.baseline = {case_id: self.passes(self.base[case_id]) for case_id in self.ids}
        self.failing: list[str] = []

    @property
    def change(self) -> float:
        return fmean(self.candidate[case_id] - self.base[case_id] for case_id in self.ids)

    def passes(self, chance: float) -> bool:
        return self.random.random() < chance

    def set_rates(self, case_id: str, before: float, after: float) -> None:
        self.base[case_id], self.candidate[case_id] = before, after
        self.baseline[case_id] = self.passes(before)

    def failures(self, among: Sequence[str]) -> list[str]:
        return [case_id for case_id in among if not self.baseline[case_id]]

    def sample_not_failing(self, among: Sequence[str], count: int = 1) -> list[str]:
        return self.random.sample([case_id for case_id in among if case_id not in self.failing], count)

    def run(self, trials: Sequence[tuple[str, Arm]]) -> list[Status]:
        chances = (self.base[case_id] if arm == "base" else self.candidate[case_id] for case_id, arm in trials)
        return ["pass" if self.passes(chance) else "fail" for chance in chances]

    def plan(self, command: "Command") -> Plan:
        runs = self.suite.earlier_runs
        history = {
            case_id: History(passed + sum(self.passes(self.base[case_id]) for _ in range(runs)), 1 + runs)
            for case_id, passed in self.baseline.items()
        }
        failing = self.failing if command == "fix" else self.failures(self.ids)
        treated = treatment(self.cases, failing if command != "--no-worse" else [])
        return Plan(
            cases=self.cases,
            failing=failing,
            aimed=command == "fix",
            always_run_control=command != "fix",
            paired=command == "--no-worse",
            no_worse=command == "--no-worse",
            control=draw_control(len(self.ids), tuple(treated), self.random.randrange(20)),
            baseline={case_id: "pass" if passed else "fail" for case_id, passed in self.baseline.items()},
            history=history,
            max_trials=GATE.trial_limit(len(self.ids)),
            seed=str(self.random.random()),
        )


def change_nothing(sim: Simulation) -> None:
    sim.failing = sim.sample_not_failing(sim.failures(sim.ids) or sim.ids)


def move_many(sim: Simulation, points: int) -> None:
    """Give 15% of the cases a new pass rate, and then move random cases until the suite has moved by `points`."""
    for case_id in sim.ids:
        if sim.random.random() < 0.15:
            sim.candidate[case_id] = sim.suite.draw_rate(sim.random)
    gap = (points / 100 - sim.change) * len(sim.ids)
    for case_id in sim.random.sample(sim.ids, len(sim.ids)):
        step = min(max(gap, -sim.candidate[case_id]), 1 - sim.candidate[case_id])
        sim.candidate[case_id] += step
        gap -= step


def lose_evenly(sim: Simulation) -> None:
    kept = 1 - 0.1 / fmean(sim.base.values())
    sim.candidate = {case_id: kept * rate for case_id, rate in sim.base.items()}


def fix_one(sim: Simulation, before: float = 0, after: float = 1) -> None:
    sim.failing = sim.sample_not_failing(sim.own_tag)
    sim.set_rates(sim.failing[0], before, after)
    sim.baseline[sim.failing[0]] = False  # It was picked because it failed.


def five_named(sim: Simulation) -> None:
    """Fix one case, and name four more failing cases with its tag that the patch does not change."""
    fix_one(sim)
    for case_id in sim.sample_not_failing(sim.own_tag, 4):
        chance = sim.base[sim.random.choice(sim.failures(sim.ids[len(sim.own_tag) :]) or sim.failing)]
        sim.set_rates(case_id, chance, chance)
        sim.baseline[case_id] = False
        sim.failing.append(case_id)


def whole_tag(sim: Simulation, after: float = 0.7, named: int | None = None) -> None:
    for case_id in sim.own_tag:
        sim.set_rates(case_id, 0.4, after)
    sim.failing = sim.failures(sim.own_tag)[:named] or sim.own_tag[:1]


def break_only(sim: Simulation, before: float = 1, after: float = 0, among: Sequence[str] = (), count: int = 1) -> None:
    for case_id in sim.sample_not_failing(among or sim.ids, count):
        sim.set_rates(case_id, before, after)


def fix_and_break(sim: Simulation, before: float = 1, after: float = 0, *, near: bool = False, count: int = 1) -> None:
    fix_one(sim)
    break_only(sim, before, after, sim.own_tag if near else (), count)


def zero_tenth(sim: Simulation) -> None:
    fix_one(sim)
    sim.candidate |= dict.fromkeys(sim.sample_not_failing(sim.ids, len(sim.ids) // 10), 0)


def cost_ten_points(sim: Simulation) -> None:
    fix_one(sim)
    others = sim.sample_not_failing(sim.ids, len(sim.ids) - 1)
    sim.candidate |= {case_id: max(0, sim.base[case_id] - 0.1) for case_id in others}


Command = Literal["fix", "evaluate", "--no-worse"]
Judge = Callable[[Verdict, Simulation], bool]


def says(*decisions: str) -> Judge:
    return lambda verdict, _: verdict.verdict in decisions


def finds(*findings: str) -> Judge:
    return lambda verdict, _: verdict.overall is not None and verdict.overall.finding in findings


def rejects_as_worse(verdict: Verdict, sim: Simulation) -> bool:
    return finds("worse")(verdict, sim) and verdict.verdict == "rejected"


def names_only_the_first(verdict: Verdict, sim: Simulation) -> bool:
    return verdict.verdict == "fix" and verdict.gained == sim.failing[:1]


def sees_harm(verdict: Verdict, sim: Simulation) -> bool:
    return verdict.verdict == "trade" or rejects_as_worse(verdict, sim)


def sees_harm_or_cannot_tell(verdict: Verdict, sim: Simulation) -> bool:
    return sees_harm(verdict, sim) or verdict.verdict == "inconclusive"


@dataclass
class Row:
    command: Command
    label: str
    patch: Callable[[Simulation], None]
    right: Judge
    attempts: int = 1


FIX, REFUSED = says("fix"), says("rejected", "inconclusive")
ROWS = [
    Row("evaluate", "15 points better", lambda sim: move_many(sim, 15), finds("better")),
    Row("evaluate", "10 points better", lambda sim: move_many(sim, 10), finds("better")),
    Row("evaluate", "10 points worse", lambda sim: move_many(sim, -10), rejects_as_worse),
    Row("evaluate", "cases move, the total does not", lambda sim: move_many(sim, 0), finds("no-worse", "unclear")),
    Row("evaluate", "does nothing", change_nothing, REFUSED),
    Row("evaluate", "repairs one case", fix_one, FIX),
    Row("evaluate", "repairs one, breaks one", fix_and_break, says("trade")),
    Row("evaluate", "a whole tag 0.4 to 0.7", whole_tag, FIX),
    Row("--no-worse", "does nothing", change_nothing, says("no-worse")),
    Row("--no-worse", "breaks one", break_only, says("worse")),
    Row("--no-worse", "one case 0.85 to 0", lambda sim: break_only(sim, 0.85), says("worse")),
    Row("--no-worse", "10 points worse", lambda sim: move_many(sim, -10), says("worse")),
    Row("--no-worse", "10 points worse, spread evenly", lose_evenly, says("worse", "inconclusive")),
    Row("fix", "does nothing", change_nothing, REFUSED),
    Row("fix", "does nothing, three attempts", change_nothing, REFUSED, attempts=3),
    Row("fix", "does nothing to a whole tag at 0.4", lambda sim: whole_tag(sim, after=0.4), REFUSED),
    Row("fix", "repairs one case", fix_one, FIX),
    Row("fix", "repairs one of five named", five_named, names_only_the_first),
    Row("fix", "one case 0.2 to 0.9", lambda sim: fix_one(sim, 0.2, 0.9), FIX),
    Row("fix", "one case 0.5 to 0.9", lambda sim: fix_one(sim, 0.5, 0.9), FIX),
    Row("fix", "a whole tag 0.4 to 0.7", whole_tag, FIX),
    Row("fix", "the same, one named", lambda sim: whole_tag(sim, named=1), FIX),
    Row("fix", "repairs one, breaks one", fix_and_break, says("trade")),
    Row("fix", "the same, three attempts", fix_and_break, says("trade"), attempts=3),
    Row("fix", "repairs one, breaks one in its tag", lambda sim: fix_and_break(sim, near=True), says("trade")),
    Row("fix", "repairs one, one 0.85 to 0", lambda sim: fix_and_break(sim, 0.85), says("trade")),
    Row(
        "fix",
        "repairs one, one in its tag 1 to 0.5",
        lambda sim: fix_and_break(sim, 1, 0.5, near=True),
        sees_harm_or_cannot_tell,
    ),
    Row("fix", "repairs one, breaks a tenth", lambda sim: fix_and_break(sim, count=len(sim.ids) // 10), sees_harm),
    Row("fix", "repairs one, zeroes a tenth, failing or not", zero_tenth, sees_harm),
    Row("fix", "repairs one, costs the rest 10 points", cost_ten_points, sees_harm_or_cannot_tell),
]


def run_gate(sim: Simulation, row: Row) -> list[Verdict]:
    """As in `fix`, attempts share a control, divide alpha, re-test earlier harm, and end when one is accepted."""
    plan = sim.plan(row.command)
    verdicts: list[Verdict] = []
    for attempt in range(1, row.attempts + 1):
        retest = [case_id for verdict in verdicts for case_id in verdict.regressed + verdict.suspects]
        alpha = attempt_alpha(GATE.alpha, attempt, row.attempts)
        verdicts.append(decide(replace(plan, alpha=alpha, retest=retest), sim.run))
        if verdicts[-1].verdict == "fix":
            break
    return verdicts


def measure(suite: Suite, row: Row, repetitions: int, seed: int) -> list[str]:
    right, figures = [], []
    for repetition in range(repetitions):
        sim = Simulation(suite, f"{seed} {row.label} {repetition}")
        row.patch(sim)
        verdicts = run_gate(sim, row)
        right.append(all(row.right(verdict, sim) for verdict in verdicts))
        for verdict in verdicts:
            assert verdict.overall
            low, high = verdict.overall.low, verdict.overall.high
            holds = low - 1e-9 <= sim.change <= high + 1e-9
            noise = any(sim.candidate[case_id] <= sim.base[case_id] for case_id in verdict.gained)
            noise |= any(sim.candidate[case_id] >= sim.base[case_id] for case_id in verdict.regressed)
            figures.append((verdict.trials, verdict.rounds, holds, 100 * (high - low) / 2, noise))
    trials, rounds, held, width, misnamed = map(fmean, zip(*figures, strict=True))
    return [f"{fmean(right):.1%}", f"{trials:.0f}", f"{rounds:.1f}", f"{held:.1%}", f"±{width:.0f}", f"{misnamed:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repetitions", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--suite", choices=SUITES, action="append")
    parser.add_argument("--row", action="append", help="only the rows whose command and label hold this text")
    options = parser.parse_args()
    duckdb.execute("SET threads = 1")
    header = ["Command", "The patch", "Right", "Trials", "Rounds", "Holds", "Width", "Names noise"]
    for name in options.suite or SUITES:
        print(f"\n{name}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in ROWS:
            if any(text in f"{row.command} {row.label}" for text in options.row or [""]):
                cells = measure(SUITES[name], row, options.repetitions, options.seed)
                print(f"| {' | '.join([f'`{row.command}`', row.label, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
