"""The product's search and proof on a task, at their default settings."""

import contextlib
from collections.abc import Sequence

from kaizen_core.optimizer.cases import Cases, Result
from kaizen_core.optimizer.constants import PROOF_SHARE
from kaizen_core.optimizer.edits import Prompt
from kaizen_core.optimizer.held_out import split
from kaizen_core.optimizer.proof import Pair, judge, plan_proof
from kaizen_core.optimizer.search import Batch, Search
from kaizen_core.records.optimization import HeldOut
from kaizen_core.records.suite import Case, Gate, Settings

from .task import Lines, Standing, Task


class _Spent(Exception):
    pass


def search(task: Task, budgets: Sequence[int], seed: int, ids: Sequence[str] | None = None) -> dict[int, Standing]:
    """The search's steps do not depend on its budget, so one run gives its best prompt at each."""
    trials = proposals = 0

    def run(batches: Sequence[Batch]) -> list[list[Result]]:
        nonlocal trials
        trials += sum(len(batch.cases) for batch in batches)
        if trials > max(budgets):
            raise _Spent
        causes = [[task.run(batch.prompt["prompt"], int(case)) for case in batch.cases] for batch in batches]
        return [[Result(float(cause is None), cause) for cause in own] for own in causes]

    def propose(prompt: Prompt, shown: Sequence[str]) -> list[Prompt]:
        nonlocal proposals
        proposals += len(shown)
        return [{"prompt": task.propose(prompt["prompt"], [int(case)])} for case in shown]

    cases = Cases(ids or list(map(str, range(task.size))), deterministic=task.deterministic)
    searching = Search({"prompt": task.original}, cases, run, propose, Settings().max_workers, seed)
    standings = dict.fromkeys(budgets, Standing(task.original, 0))
    with contextlib.suppress(_Spent):
        while not searching.is_exhausted:
            searching.step()
            best = Standing(searching.best["prompt"], proposals)
            standings.update({budget: best for budget in budgets if trials <= budget})
    return standings


def optimize(task: Task, budgets: Sequence[int], seed: int) -> dict[int, tuple[Standing, HeldOut]]:
    """As the command does: some cases are held out, and the proof is paid for from the budget."""
    halves = split([Case(id=str(case), input=f"question {case}") for case in range(task.size)])
    sizes = list(map(len, halves.held_out))
    plans = {budget: plan_proof(sizes, PROOF_SHARE * budget, deterministic=task.deterministic) for budget in budgets}
    standings = search(task, [budget - plan.trials for budget, plan in plans.items()], seed, halves.search)
    results = {}
    for budget, plan in plans.items():
        standing = standings[budget - plan.trials]
        pairs = [
            [_pair(task, standing.prompt, int(case)) for case in family * plan.repeats]
            for family in halves.held_out[: plan.families]
        ]
        is_changed = standing.prompt != task.original
        results[budget] = standing, judge(pairs, Gate().alpha) if is_changed else HeldOut(len(pairs), 0, 0, 0)
    return results


def _pair(task: Task, prompt: Lines, case: int) -> Pair:
    return Pair(*(float(task.run(each, case) is None) for each in (task.original, prompt)))
