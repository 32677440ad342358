"""The `gepa` package on a task, with that task's proposer."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

from gepa.api import optimize
from gepa.core import engine
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.proposal_sampling import SameParentSampling
from gepa.strategies.proposal_selection import BestImprovement

from .task import Lines, Standing, Task


class Configuration(NamedTuple):
    validation: int | None = None
    """Cases kept for validation, at most 70% of the suite. With None, all cases are both trained and validated on."""
    minibatch: int = 3
    parent: str = "current_best"
    best_of: int = 1


TUNED = {
    "15-8": Configuration(15, 8),
    "40-3": Configuration(40),
    "40-8-top": Configuration(40, 8, "top_k_pareto"),
    "100-8": Configuration(100, 8),
    "100-1": Configuration(100, 1),
    "all-3": Configuration(),
    "all-1": Configuration(minibatch=1),
    "all-3-of-8": Configuration(best_of=8),
}


def default(task: Task) -> Configuration:
    """The package's defaults. It has none for the split, so half of a small suite validates, or a fifth of a large."""
    return Configuration(task.size // (2 if task.size <= 200 else 5), parent="pareto")


class _Adapter:
    def __init__(self, task: Task) -> None:
        self.task, self.trials, self.proposals = task, 0, 0

    def evaluate(self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        prompt = _lines(candidate)
        self.trials += len(batch)
        scores = [float(self.task.run(prompt, case) is None) for case in batch]
        return EvaluationBatch(batch, scores, batch if capture_traces else None)

    def make_reflective_dataset(self, candidate: object, eval_batch: Any, components_to_update: object) -> Any:
        pairs = zip(eval_batch.outputs, eval_batch.scores, strict=True)
        return {"prompt": [{"case": case, "passed": score} for case, score in pairs]}

    def propose_new_texts(
        self, candidate: dict[str, str], reflective_dataset: Any, components_to_update: object
    ) -> Any:
        self.proposals += 1
        failures = [row["case"] for row in reflective_dataset["prompt"] if not row["passed"]]
        return {"prompt": "\n".join(self.task.propose(_lines(candidate), failures))}


def search(task: Task, budgets: Sequence[int], seed: int, configuration: Configuration) -> dict[int, Standing]:
    """GEPA's steps do not depend on its budget, so one run gives its best prompt at each."""
    cases = random.Random(seed).sample(range(task.size), task.size)
    cut = min(configuration.validation or 0, int(0.7 * task.size))
    adapter, standings = _Adapter(task), {}
    means: list[float] = []

    def is_spent(state: Any) -> bool:
        new = range(len(means), len(state.program_candidates))
        means.extend(state.get_program_average_val_subset(at)[0] for at in new)
        best = Standing(_lines(state.program_candidates[means.index(max(means))]), adapter.proposals)
        standings.update({budget: best for budget in budgets if adapter.trials <= budget})
        return adapter.trials >= max(budgets)

    options: dict[str, Any] = {
        "adapter": adapter,
        "reflection_minibatch_size": configuration.minibatch,
        "candidate_selection_strategy": configuration.parent,
        "stop_callbacks": is_spent,
        "logger": mock.Mock(log=_ignore),
    }
    if configuration.best_of > 1:
        options["sampling_strategy"] = SameParentSampling(configuration.best_of)
        options["selection_strategy"] = BestImprovement()
    with (  # These two only write logs, and would take most of the benchmark's time.
        mock.patch.object(engine.GEPAEngine, "_log_candidate_tree", _ignore),
        mock.patch.object(engine, "log_detailed_metrics_after_discovering_new_program", _ignore),
    ):
        original = {"prompt": "\n".join(task.original)}
        optimize(original, cases[cut:], cases[:cut] or cases, seed=seed, track_best_outputs=False, **options)
    return {budget: standings.get(budget, Standing(task.original, 0)) for budget in budgets}


def _lines(candidate: Mapping[str, str]) -> Lines:
    return tuple(candidate["prompt"].splitlines())


def _ignore(*_: object, **__: object) -> None:
    pass
