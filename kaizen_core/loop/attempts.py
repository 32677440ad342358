"""The attempts at one cause: propose, refuse or gate, shrink, and keep the best."""

from collections.abc import Sequence

from ..fixer import guard
from ..fixer.groups import fingerprint, hide
from ..fixer.task import Fixer
from ..gate import Plan, attempt_alpha
from ..policy.policy import Policy
from ..records.base import Arm, Status, replace
from ..records.errors import OverBudget
from ..records.patch import Fix
from ..records.trial import History, Trial
from ..records.verdict import Evaluation
from .arms import Side
from .baselines import Baseline
from .gating import make_plan, run_gate
from .lab import Lab
from .recording import Recorder
from .shrinking import shrink
from .workshop import Workshop

_RANKS = {"fix": 3, "trade": 2, "inconclusive": 1, "rejected": 0}
_PASSES_TO_COUNT = 3
"""A case that the gate did not name counts as repaired after this many passes in a row."""


def is_accepted(fix: Fix) -> bool:
    return fix.verdict in ("fix", "trade")


class Attempts:
    def __init__(
        self, lab: Lab, recorder: Recorder, baseline: Baseline, fixer: Fixer, limit: int, earlier: list[Fix]
    ) -> None:
        self.made: list[Fix] = []
        self.notes: list[str] = []
        self._lab, self._recorder, self._baseline, self._fixer, self._limit = lab, recorder, baseline, fixer, limit
        self._earlier = earlier[::-1]
        self._policy = Policy(lab.session.suite, lab.repo.top)

    def best(self, cause: list[Trial], still_failing: list[str]) -> Fix:
        """All attempts share one control sample, and divide the gate's alpha among them."""
        lab, gate = self._lab, self._lab.session.suite.gate
        ids = [trial.case_id for trial in cause]
        blank = Fix(
            "rejected",
            ids,
            fingerprint(cause),
            lab.commit,
            fixer=self._fixer.name,
            cases_hash=lab.session.suite.cases_hash,
        )
        blank = replace(blank, hidden=[] if self._fixer.name == "mutate" else hide(cause, self._baseline.cases))
        tried = [fix for fix in self._earlier if fix.fingerprint == blank.fingerprint]
        candidates = [fix for fix in tried if fix.base == lab.commit and fix.branch]
        plan = make_plan(lab, self._recorder, self._baseline, ids, sweep=gate.final_sweep)
        stable = [name for name in self._baseline.having("pass") if plan.history.get(name, History()).label != "flaky"]
        for number in range(1, self._limit + 1):
            if not lab.session.budget.lasts():
                raise OverBudget(lab.session.budget.complaint())
            workshop = Workshop(lab, self._recorder, self._baseline, self._policy, replace(blank, attempt=number))
            fix, gave_up = workshop.propose(self._fixer, cause, tried, stable)
            if not fix.reason:
                plan = replace(plan, alpha=attempt_alpha(gate.alpha, number, self._limit), retest=self._harmed(tried))
                fix = self._judge(fix, plan, still_failing)
            self._recorder.add(fix)
            for record in (self.made, tried, candidates):
                record.append(fix)
            lab.session.watcher.note(f"Attempt {number} at {ids[0]}: {fix.verdict}. {fix.reason}".strip())
            stopped_by = fix.evaluation and fix.evaluation.result.stopped_by
            if gave_up or (fix.verdict == "fix" and not fix.overfitted) or stopped_by == "errors":
                break
        return max(candidates, key=_merit)

    def _judge(self, fix: Fix, plan: Plan, still_failing: list[str]) -> Fix:
        assert fix.tree
        lab = self._lab
        evaluation = self._gate(fix.tree, plan)
        if evaluation.result.verdict in ("fix", "trade"):
            evaluation = shrink(lab, plan, evaluation, self._passing, self._gate)
        result, patch = evaluation.result, lab.repo.patch(lab.commit, evaluation.tree)
        fix = replace(
            fix,
            verdict=result.verdict,
            evaluation=evaluation,
            tree=patch.tree,
            diff=evaluation.diff,
            files=[change.path for change in patch.changes],
            tier=guard.patch_tier(patch, self._policy),
        )
        if not is_accepted(fix):
            return fix
        if result.gained and set(result.gained).isdisjoint(still_failing):
            return replace(fix, verdict="rejected", reason="It repairs only cases that are not being fixed here.")
        others = [name for name in still_failing if name not in result.gained]
        for _ in range(_PASSES_TO_COUNT):
            others = others and self._passing(patch.tree, others)
        repaired = [*result.gained, *others] or fix.cases
        return replace(
            fix,
            cases=repaired,
            overfitted=bool(fix.hidden) and set(fix.hidden).isdisjoint(repaired),
            before=self._example(repaired[0], "base", "fail"),
            after=self._example(repaired[0], "candidate", "pass"),
        )

    def _gate(self, tree: str, plan: Plan) -> Evaluation:
        return run_gate(self._lab, self._recorder, plan, self._sides(tree), "the base branch", self.notes)

    def _passing(self, tree: str, ids: Sequence[str]) -> list[str]:
        statuses = self._sides(tree)[1].run(ids, self._recorder.trial)
        return [name for name in ids if statuses[name] == "pass"]

    def _sides(self, tree: str) -> list[Side]:
        lab = self._lab
        base = lab.bench("base").load(lab.commit, "base")
        candidate = lab.bench("candidate").load(tree, "candidate", base)
        return [Side(bench, self._baseline.cases) for bench in (base, candidate)]

    def _harmed(self, tried: list[Fix]) -> list[str]:
        """Tested again in every attempt, or a retry could turn a trade into a fix."""
        results = [fix.evaluation.result for fix in tried if fix.evaluation]
        names = dict.fromkeys(name for result in results for name in result.regressed + result.suspects)
        return [name for name in names if name in self._baseline.cases]

    def _example(self, case_id: str, arm: Arm, status: Status) -> Trial | None:
        found = self._lab.session.store.last_trial(case_id, run_id=self._recorder.run.run_id, arm=arm, status=status)
        return found and replace(found.trial, log="", detail=None)


def _merit(fix: Fix) -> tuple[int, bool, int, bool]:
    """Among equals the first wins, whose reason says more than that a patch was seen before."""
    result = fix.evaluation and fix.evaluation.result
    net = len(result.gained) - len(result.regressed) if result and is_accepted(fix) else 0
    return _RANKS[fix.verdict], not fix.overfitted, net, bool(result)
