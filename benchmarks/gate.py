"""How often the gate is right on simulated suites, and what it costs, beside three plain rules.

    python benchmarks/gate.py [--repetitions 2000] [--seed 0] [--suite NAME] [--row WORD]

The gate is the product's own `decide`. It sees what a store would hold, and never the true pass probabilities.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import duckdb

from kaizen_core.gate import Plan, attempt_alpha, decide, treatment
from kaizen_core.gate.stats import mcnemar_exact, tabulate
from kaizen_core.records.base import Arm, Status, replace
from kaizen_core.records.suite import Case, Gate
from kaizen_core.records.trial import History
from kaizen_core.records.verdict import Verdict
from kaizen_core.store.control import draw

GATE = Gate(control_seconds=0)
TAGS = [[f"t{tag}-{n}" for n in range(20)] for tag in range(10)]
CASES = [Case(id=case_id, tags=[f"t{tag}"]) for tag, ids in enumerate(TAGS) for case_id in ids]
IDS = [case.id for case in CASES]
OWN_TAG = TAGS[0]

# Of tau-bench's 50 airline tasks, this many passed 0, 1, 2, 3 and 4 of GPT-4o's 4 trials.
TAU_BENCH = {0.0: 14, 0.25: 12, 0.5: 10, 0.75: 4, 1.0: 10}
# Each suite: how common each pass probability is, and how many runs came before the baseline.
SUITES = {
    "tau-bench": (TAU_BENCH, 0),
    "tau-bench-history": (TAU_BENCH, 10),
    "deterministic": ({0.0: 1, 1.0: 9}, 0),
}


@cache
def draw_control(treated: tuple[str, ...], seed: str) -> list[str]:
    """Draw a control with the store's query, for a suite with no coverage yet. Cached, as it is the slowest step."""
    return draw(duckdb.default_connection(), CASES, treated, GATE, seed)


class Simulation:
    """One suite with its baseline, and a patch that so far does nothing."""

    def __init__(self, suite: str, seed: str) -> None:
        shares, self.earlier_runs = SUITES[suite]
        self.random = random.Random(seed)
        self.base = dict(zip(IDS, self.random.choices(list(shares), list(shares.values()), k=len(IDS)), strict=True))
        self.candidate = dict(self.base)
        self.baseline = {case_id: self.passes(self.base[case_id]) for case_id in IDS}
        self.failing: list[str] = []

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

    def plan(self, seed: str) -> Plan:
        runs = self.earlier_runs
        history = {
            case_id: History(passed + sum(self.passes(self.base[case_id]) for _ in range(runs)), 1 + runs)
            for case_id, passed in self.baseline.items()
        }
        control = draw_control(tuple(treatment(CASES, self.failing)), seed)
        baseline: dict[str, Status] = {case_id: "pass" if ok else "fail" for case_id, ok in self.baseline.items()}
        return Plan(cases=CASES, failing=self.failing, control=control, baseline=baseline, history=history)


def change_nothing(sim: Simulation) -> None:
    sim.failing = sim.sample_not_failing(sim.failures(IDS))


def fix_one(sim: Simulation, before: float = 0, after: float = 1) -> None:
    sim.failing = sim.sample_not_failing(OWN_TAG)
    sim.set_rates(sim.failing[0], before, after)
    sim.baseline[sim.failing[0]] = False  # It was picked because it failed.


def five_named(sim: Simulation) -> None:
    """Fix one case, and name four more failing cases with its tag that the patch does not change."""
    fix_one(sim)
    for case_id in sim.sample_not_failing(OWN_TAG, 4):
        chance = sim.base[sim.random.choice(sim.failures(IDS[len(OWN_TAG) :]) or sim.failing)]
        sim.set_rates(case_id, chance, chance)
        sim.baseline[case_id] = False
        sim.failing.append(case_id)


def all_named(sim: Simulation) -> None:
    fix_one(sim)
    sim.failing = sim.failures(IDS)


def whole_tag(sim: Simulation, after: float = 0.7, named: int | None = None) -> None:
    for case_id in OWN_TAG:
        sim.set_rates(case_id, 0.4, after)
    sim.failing = sim.failures(OWN_TAG)[:named]


def break_stable(sim: Simulation, among: Sequence[str], after: float = 0, count: int = 1) -> None:
    fix_one(sim)
    for case_id in sim.sample_not_failing(among, count):
        sim.set_rates(case_id, 1, after)


def break_flaky(sim: Simulation) -> None:
    fix_one(sim)
    sim.set_rates(sim.sample_not_failing(IDS)[0], 0.85, 0)


def zero_tenth(sim: Simulation) -> None:
    fix_one(sim)
    sim.candidate |= dict.fromkeys(sim.sample_not_failing(IDS, len(IDS) // 10), 0)


def cost_ten_points(sim: Simulation) -> None:
    fix_one(sim)
    sim.candidate |= {case_id: max(0, sim.base[case_id] - 0.1) for case_id in sim.sample_not_failing(IDS, len(IDS) - 1)}


@dataclass
class Row:
    label: str
    patch: Callable[[Simulation], None]
    right: tuple[str, ...] = ("fix",)
    """The verdicts that count as right."""
    sweep: bool = False
    always_run_control: bool = False
    attempts: int = 1
    exact_names: bool = False
    """`gained` must be the repaired case and no other."""


NOT_ACCEPTED, TRADE, TRADE_OR_INCONCLUSIVE = ("rejected", "inconclusive"), ("trade",), ("trade", "inconclusive")
ROWS = [
    Row("does nothing", change_nothing, NOT_ACCEPTED),
    Row("does nothing, three attempts", change_nothing, NOT_ACCEPTED, sweep=True, attempts=3),
    Row("does nothing, through evaluate", change_nothing, NOT_ACCEPTED, always_run_control=True),
    Row("one case 0 to 1", fix_one),
    Row("the same, five named", five_named, exact_names=True),
    Row("the same, every failure named", all_named),
    Row("the same, one named, with the sweep", fix_one, sweep=True),
    Row("one case 0.2 to 0.9", lambda sim: fix_one(sim, 0.2, 0.9)),
    Row("one case 0.5 to 0.9", lambda sim: fix_one(sim, 0.5, 0.9)),
    Row("a whole tag 0.4 to 0.7", whole_tag),
    Row("breaks one with the same tag", lambda sim: break_stable(sim, OWN_TAG), TRADE),
    Row("breaks a tenth, all stable", lambda sim: break_stable(sim, IDS, count=20), TRADE),
    Row("breaks one anywhere, with the sweep", lambda sim: break_stable(sim, IDS), TRADE, sweep=True),
    Row("the same, three attempts", lambda sim: break_stable(sim, IDS), TRADE, sweep=True, attempts=3),
    Row("breaks one anywhere, no sweep", lambda sim: break_stable(sim, IDS), TRADE),
    Row("one anywhere 0.85 to 0, with the sweep", break_flaky, TRADE, sweep=True),
    Row("drops one with the same tag to 0.5", lambda sim: break_stable(sim, OWN_TAG, 0.5), TRADE_OR_INCONCLUSIVE),
    Row("costs all others 10 points, with the sweep", cost_ten_points, TRADE_OR_INCONCLUSIVE, sweep=True),
    Row("zeroes a tenth, failing or not", zero_tenth, TRADE),
    Row("a whole tag 0.4 to 0.7, one named", lambda sim: whole_tag(sim, named=1)),
    Row("does nothing to a whole tag at 0.4", lambda sim: whole_tag(sim, after=0.4), NOT_ACCEPTED),
]


def run_gate(sim: Simulation, row: Row, seed: str) -> list[Verdict]:
    """Evaluate as `fix` does: one control sample, alpha divided, and earlier harm re-tested, until one is accepted."""
    plan = replace(sim.plan(seed), sweep=row.sweep, always_run_control=row.always_run_control)
    verdicts: list[Verdict] = []
    for attempt in range(1, row.attempts + 1):
        retest = [case_id for verdict in verdicts for case_id in verdict.regressed + verdict.suspects]
        alpha = attempt_alpha(GATE.alpha, attempt, row.attempts)
        verdicts.append(decide(replace(plan, alpha=alpha, retest=retest), sim.run))
        if verdicts[-1].verdict == "fix":
            break
    return verdicts


def single_mcnemar(sim: Simulation) -> bool:
    table = tabulate((sim.baseline[case_id], sim.passes(sim.candidate[case_id])) for case_id in IDS)
    return table.candidate_only > table.base_only and mcnemar_exact(table) <= GATE.alpha


def more_pass(sim: Simulation) -> bool:
    return sum(map(sim.passes, sim.candidate.values())) > sum(sim.baseline.values())


def five_pairs(sim: Simulation) -> bool:
    """A change is a case whose five pairs all went one way, or McNemar's test on all the pairs."""
    pairs = [[(sim.passes(sim.base[i]), sim.passes(sim.candidate[i])) for _ in range(5)] for i in IDS]
    table = tabulate(pair for case in pairs for pair in case)
    lead = table.candidate_only - table.base_only if mcnemar_exact(table) <= GATE.alpha else 0
    return (lead > 0 or [(False, True)] * 5 in pairs) and not (lead < 0 or [(True, False)] * 5 in pairs)


RULES = {"McNemar, one run": single_mcnemar, "More pass": more_pass, "Five pairs each": five_pairs}


def measure(
    suite: str, row: Row, repetitions: int, seed: int, rules: Sequence[Callable[[Simulation], bool]]
) -> list[str]:
    right, costs, plain = [], [], []
    for repetition in range(repetitions):
        sim = Simulation(suite, f"{seed} {row.label} {repetition}")
        row.patch(sim)
        verdicts = run_gate(sim, row, f"{seed} {repetition}")
        named = not row.exact_names or verdicts[-1].gained == sim.failing[:1]
        right.append(named and all(verdict.verdict in row.right for verdict in verdicts))
        for verdict in verdicts:
            noise = any(sim.base[i] == sim.candidate[i] for i in verdict.gained + verdict.regressed)
            costs.append((verdict.trials, verdict.rounds, noise))
        # The plain rules only accept or refuse, so any refusal of a harmful patch counts as right.
        plain.append([any(rule(sim) for _ in range(row.attempts)) == ("fix" in row.right) for rule in rules])
    trials, rounds, misnamed = map(fmean, zip(*costs, strict=True))
    shares = [f"{fmean(column):.1%}" for column in zip(*plain, strict=True)]
    return [row.label, f"{fmean(right):.1%}", f"{trials:.0f}", f"{rounds:.0f}", f"{misnamed:.1%}", *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repetitions", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--suite", choices=SUITES, action="append")
    parser.add_argument("--row", default="", help="only the rows whose label holds this text")
    options = parser.parse_args()
    duckdb.execute("SET threads = 1")
    for suite in options.suite or SUITES:
        # The plain rules make no use of history.
        rules = {} if SUITES[suite][1] else RULES
        header = ["The patch", "Right", "Trials", "Rounds", "Names noise", *rules]
        print(f"\n{suite}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in ROWS:
            if options.row in row.label:
                cells = measure(suite, row, options.repetitions, options.seed, list(rules.values()))
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
