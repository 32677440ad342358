"""Runs the held-out cases on the original prompt and on the best one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from ..experiment.session import Session
from ..optimizer.edits import Prompt
from ..optimizer.held_out import Family
from ..optimizer.proof import Pair, judge
from ..optimizer.search import Batch
from ..records.base import Arm, replace
from ..records.optimization import Optimization
from ..records.trial import Trial
from ..records.verdict import PerArm
from .trials import PromptTrials

_CASES_PER_WORKER = 4


class Proof:
    def __init__(self, session: Session, record: Optimization, families: Sequence[Family], repeats: int) -> None:
        """A proof that was cut short keeps its results. Its errors, which may be why it stopped, are run again."""
        self._record, self._families, self._repeats = record, families, repeats
        self._at_once = _CASES_PER_WORKER * record.at_once
        self._trials: dict[tuple[Arm | None, str], list[Trial | None]] = defaultdict(list)
        for trial in session.store.trials(record.run_id):
            if trial.purpose == "proof" and trial.status != "error":
                self._trials[trial.arm, trial.case_id].append(_slim(trial))

    def run(self, trials: PromptTrials, original: Prompt, best: Prompt) -> None:
        ids = [name for family in self._families for name in family]
        arms: list[tuple[Arm, Prompt]] = [("base", original), ("candidate", best)]
        for repeat in range(self._repeats):
            for start in range(0, len(ids), self._at_once):
                arms.reverse()  # Where the arms cannot run at once, they take turns to go first.
                batches = {
                    arm: Batch(prompt, missing)
                    for arm, prompt in arms
                    if (missing := self._missing(arm, ids[start : start + self._at_once], repeat))
                }
                results = trials.run("proof", list(batches.values())) if batches else []
                for (arm, batch), own in zip(batches.items(), results, strict=True):
                    for name, trial in zip(batch.cases, own, strict=True):
                        self._trials[arm, name].append(trial and _slim(trial))

    def concluded(self) -> Optimization:
        pairs = [[pair for name in family for pair in self._pairs(name)] for family in self._families]
        held_out = judge(list(filter(None, pairs)), self._record.alpha)
        return replace(
            self._record,
            held_out=held_out,
            verdict="better" if held_out.low > 0 else "not-proven",
            tokens=self._per_arm(_agent_tokens),
            cost=self._per_arm(lambda trial: trial.agent_cost),
        )

    def _missing(self, arm: Arm, ids: list[str], repeat: int) -> list[str]:
        return [name for name in ids if len(self._trials[arm, name]) <= repeat]

    def _pairs(self, name: str) -> list[Pair]:
        """A case that both arms skip is not a result, and nor is it an error."""
        both = zip(*(self._trials[arm, name][: self._repeats] for arm in ("base", "candidate")), strict=True)
        return [
            Pair(*(trial.outcome.value(self._record.metric) if trial else None for trial in pair))
            for pair in both
            if not all(trial and trial.status == "skip" for trial in pair)
        ]

    def _per_arm(self, measure: Callable[[Trial], float | None]) -> PerArm:
        """The mean for a trial, if the agent's use of models was seen and all of it has a figure."""

        def mean(wanted: Arm) -> float | None:
            own = [trial for (arm, _), trials in self._trials.items() if arm == wanted for trial in trials if trial]
            values = [measure(trial) for trial in own if trial.status in ("pass", "fail")]
            is_known = values and None not in values and any(map(_agent_tokens, own))
            return fmean(value or 0 for value in values) if is_known else None

        return PerArm(mean("base"), mean("candidate"))


def _agent_tokens(trial: Trial) -> int:
    return sum(usage.input_tokens + usage.output_tokens for usage in trial.usage if usage.role == "agent")


def _slim(trial: Trial) -> Trial:
    return replace(trial, input="", output="", log="", detail=None, tool_calls=None)
