"""How often three plain rules accept a patch, on the gate benchmark's noisy suite.

python benchmarks/plain_rules.py
"""

from collections.abc import Callable
from statistics import fmean

from gate import GATE, ROWS, SUITES, Simulation

from kaizen_core.gate.stats import mcnemar_exact, tabulate

REPETITIONS = 1000
LABELS = ("does nothing", "repairs one case", "repairs one, breaks one", "10 points better", "10 points worse")


def more_pass(sim: Simulation) -> bool:
    return sum(map(sim.passes, sim.candidate.values())) > sum(sim.baseline.values())


def single_mcnemar(sim: Simulation) -> bool:
    table = tabulate((sim.baseline[case_id], sim.passes(sim.candidate[case_id])) for case_id in sim.ids)
    return table.candidate_only > table.base_only and mcnemar_exact(table) <= GATE.alpha


def five_pairs(sim: Simulation) -> bool:
    """A change is a case whose five pairs all went one way, or McNemar's test on all the pairs."""
    pairs = [[(sim.passes(sim.base[i]), sim.passes(sim.candidate[i])) for _ in range(5)] for i in sim.ids]
    table = tabulate(pair for case in pairs for pair in case)
    lead = table.candidate_only - table.base_only if mcnemar_exact(table) <= GATE.alpha else 0
    return lead > 0 or (lead == 0 and [(False, True)] * 5 in pairs and [(True, False)] * 5 not in pairs)


RULES: dict[str, Callable[[Simulation], bool]] = {
    "More cases pass (200 trials)": more_pass,
    "McNemar on one run (200)": single_mcnemar,
    "Five pairs of each case (2,000)": five_pairs,
}


def main() -> None:
    print(f"| Accepts a patch that | {' | '.join(RULES)} |\n{'|---' * (len(RULES) + 1)}|")
    for label in LABELS:
        row = next(row for row in ROWS if row.label == label)
        sims = [Simulation(SUITES["tau-bench"], f"{label} {repetition}") for repetition in range(REPETITIONS)]
        for sim in sims:
            row.patch(sim)
        print(f"| {label} | {' | '.join(f'{fmean(map(rule, sims)):.1%}' for rule in RULES.values())} |")


if __name__ == "__main__":
    main()
