"""The true gain of `kaizen optimize` beside GEPA's, on the same tasks and with the same proposer.

    python benchmarks/optimize.py [--seeds 30] [--first-seed 0] [--task NAME] [--banking77 FOLDER] [--results FILE]

The two Banking77 tasks need a folder with that data set's train.csv and test.csv, and the packages onnxruntime,
tokenizers and huggingface_hub. With --results, finished runs are kept in that file and not made again.
"""

import argparse
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, median, stdev

import msgspec
from prompt_search import with_gepa, with_kaizen
from prompt_search.banking import ROUTINGS, Banking
from prompt_search.simulated import SETTINGS, Simulated
from prompt_search.task import Standing, Task

from kaizen_core.records.optimization import HeldOut

USUAL, LARGE = 1600, 6400
STEPS = (100, 150, 200, 267, 320, 400, 533, 640, 800, 1067, 1300, USUAL)
"""The budgets at which the search alone is read."""
MEDIAN_OF = SETTINGS.keys() - {"null", "blunt"}
GEPAS = ("default", *with_gepa.TUNED)


class Run(msgspec.Struct):
    task: str
    method: str
    seed: int
    budget: int
    gain: float
    lines: int
    proposals: int
    held_out: HeldOut | None = None


Runs = dict[tuple[str, int], list[Run]]
"""Of one task, by method and budget."""


def play(name: str, task: Task, method: str, seed: int) -> list[Run]:
    def describe(budget: int, standing: Standing, held_out: HeldOut | None = None) -> Run:
        gain = task.truth(standing.prompt) - task.truth(task.original)
        return Run(name, method, seed, budget, gain, len(standing.prompt), standing.proposals, held_out)

    if method == "optimize":
        return [describe(budget, *own) for budget, own in with_kaizen.optimize(task, (USUAL, LARGE), seed).items()]
    if method == "search":
        standings = with_kaizen.search(task, STEPS, seed)
    else:
        standings = with_gepa.search(task, (USUAL, LARGE), seed, with_gepa.TUNED.get(method) or with_gepa.default(task))
    return [describe(budget, standing) for budget, standing in standings.items()]


def measure(name: str, make: Callable[[int], Task], seeds: range, results: Path | None) -> Runs:
    stored = msgspec.json.Decoder(Run).decode_lines(results.read_bytes()) if results and results.exists() else []
    runs = [run for run in stored if run.task == name and run.seed in seeds]
    finished = {(run.method, run.seed) for run in runs}
    for seed in seeds:
        for method in ("search", "optimize", *GEPAS):
            if (method, seed) not in finished:
                runs += (new := play(name, make(seed), method, seed))
                if results:
                    with results.open("ab") as file:
                        file.write(msgspec.json.Encoder().encode_lines(new))
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.method, run.budget].append(run)
    return grouped


def gain(runs: Iterable[Run]) -> float:
    return 100 * fmean(run.gain for run in runs)


def tuned(runs: Runs, budget: int) -> list[Run]:
    """The configuration that did best on this task, at this budget and on these very seeds."""
    return max((runs[method, budget] for method in GEPAS), key=gain)


def trials_to_match(runs: Runs) -> float:
    """The smallest budget from which on the search gains as much as tuned GEPA does at the usual one."""
    behind = [budget for budget in STEPS if gain(runs["search", budget]) < gain(tuned(runs, USUAL))]
    return min((budget for budget in STEPS if budget > max(behind, default=0)), default=math.inf)


def search_table(tasks: dict[str, Runs]) -> Iterator[Sequence[str]]:
    yield "Task", "GEPA", "GEPA tuned", "Kaizen at 533", "800", "1,600", "Trials to match", "Proposals", "Lines"
    for name, runs in tasks.items():
        rival, own, needed = tuned(runs, USUAL), runs["search", USUAL], trials_to_match(runs)
        gains = [runs["default", USUAL], rival, runs["search", 533], runs["search", 800], own]
        yield (
            name,
            *(f"{gain(each):.1f}" for each in gains),
            "" if name == "null" else f"{needed:,}" if needed <= USUAL else "more",
            " / ".join(f"{fmean(run.proposals for run in each):.0f}" for each in (rival, own)),
            " / ".join(f"{fmean(run.lines for run in each):.0f}" for each in (rival, own)),
        )


def proof_table(tasks: dict[str, Runs]) -> Iterator[Sequence[str]]:
    yield "Task", "GEPA", "GEPA tuned", "Kaizen", "Says `better`", "Interval holds"
    for name, runs in tasks.items():
        rows = [
            [
                *(f"{gain(each):.1f}" for each in (runs["default", budget], tuned(runs, budget), own)),
                f"{fmean(bool(run.held_out and run.held_out.low > 0) for run in own):.0%}",
                f"{fmean(map(is_covered, own)):.0%}",
            ]
            for budget in (USUAL, LARGE)
            for own in [runs["optimize", budget]]
        ]
        yield name, *map(" / ".join, zip(*rows, strict=True))


def is_covered(run: Run) -> bool:
    return bool(run.held_out and run.held_out.low <= run.gain <= run.held_out.high)


def print_table(title: str, rows: Iterator[Sequence[str]]) -> None:
    header = next(rows)
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--task", default="", help="only the tasks whose name holds this text")
    parser.add_argument("--banking77", type=Path)
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    makers: dict[str, Callable[[int], Task]] = {
        name: functools.partial(Simulated, setting) for name, setting in SETTINGS.items()
    }
    if options.banking77:
        makers |= {name: functools.partial(Banking, each, folder=options.banking77) for name, each in ROUTINGS.items()}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    tasks = {name: measure(name, make, seeds, options.results) for name, make in makers.items() if options.task in name}

    print_table("The search alone. GEPA has 1,600 trials; pairs are tuned GEPA's / Kaizen's.", search_table(tasks))
    print_table("With the held-out cases and the proof, at 1,600 / 6,400 trials.", proof_table(tasks))
    if simulated := [trials_to_match(runs) for name, runs in tasks.items() if name in MEDIAN_OF]:
        print(f"\nMedian trials to match, over the simulated tasks but `null` and `blunt`: {median(simulated):,.0f}")
    proofs = [run for runs in tasks.values() for budget in (USUAL, LARGE) for run in runs["optimize", budget]]
    print(f"The interval holds the true gain in {fmean(map(is_covered, proofs)):.1%} of {len(proofs):,} proofs.")
    if options.seeds > 1:
        errors = [
            100 * stdev(run.gain for run in own) / len(own) ** 0.5 for runs in tasks.values() for own in runs.values()
        ]
        print(f"Standard errors of the gains: median {median(errors):.1f}, largest {max(errors):.1f}.")


if __name__ == "__main__":
    main()
