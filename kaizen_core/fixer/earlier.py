"""Which verdicts of earlier runs still hold."""

from ..experiment.conditions import baseline_keys
from ..experiment.experiment import Experiment
from ..policy.policy import Policy
from ..records.base import digest, replace
from ..records.patch import Fix
from ..records.variant import Variant


class EarlierVerdicts:
    """A verdict holds under the conditions of its own run: with another model, say, the same patch may do harm.

    Making one stores this run's conditions, when the run ends. So a run that is interrupted leaves no verdict to reuse.
    """

    def __init__(self, experiment: Experiment, base: Variant, policy: Policy) -> None:
        session, recorder, gate = experiment.session, experiment.recorder, experiment.session.suite.gate
        keys = list(map(baseline_keys(session, base), session.suite.cases))
        conditions = digest([keys, gate.alpha, gate.metric, gate.margin, gate.final_sweep])
        recorder.run = replace(recorder.run, settings_hash=conditions)
        self._comparable_runs = {run.run_id for run in session.store.runs() if run.settings_hash == conditions}
        self._policy = policy

    def as_now(self, old: Fix) -> Fix:
        """The attempt, as `inconclusive` if it was judged under other conditions, or edits what is now locked."""
        if not old.evaluation:
            return old
        holds = old.evaluation.run_id in self._comparable_runs and not any(map(self._policy.refusal, old.files))
        return old if holds else replace(old, verdict="inconclusive")
