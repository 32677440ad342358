"""Looks for harm once, on several patches together, and finds the patch that does it.

A patch is `unswept` while its gain is proven and only the cases near it have run. A level is a number of such patches.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..experiment.experiment import Experiment, Request
from ..experiment.gating import make_plan, run_gate
from ..experiment.pairs import Pairs
from ..experiment.recorder import new_id
from ..gate import Plan
from ..gate.verdict import decide
from ..records.base import Status, replace
from ..records.patch import Fix
from ..records.text import count, listed
from ..records.verdict import Evaluation, Sweep, Verdict
from .stack import Stack

_MAX_TRACED = 3
"""How many of the broken cases are followed back to a patch."""


class Harm(NamedTuple):
    """Proof that the stack is worse at the level `until` than at the level `since`."""

    since: int
    until: int
    broken: list[str]
    """Empty if many cases are harmed a little."""


class Findings(NamedTuple):
    swept: list[Fix]
    """The lowest patches, with their final verdicts. Any others have to be judged again."""
    harm: Harm | None = None
    """Narrowed down, so that `until` is the level of the guilty patch."""


class Sweeper:
    def __init__(self, experiment: Experiment, stack: Stack) -> None:
        self._experiment, self._stack, self._session = experiment, stack, experiment.session
        self._unskipped: dict[str, int] = {}
        """Cases that level 0 skips and the top fails, with the first level between them that passes."""

    def sweep(self, harm: Harm | None = None) -> Findings:
        """Find the most patches, from the bottom, that do no harm together. `harm` is already known.

        One patch is left to the gate, which can then also measure its overall change.
        """
        level, blamed = len(self._stack.unswept), None
        while harm or level > 1:
            if harm:
                blamed = self._narrowed(harm)
                level, harm = blamed.until - 1, None
                continue
            self._session.watcher.stage(f"Sweeping {level} patches together")
            self._unskipped = self._find_unskipped(level)
            repaired = list(self._repairs(level))
            rechecks = self._rechecks(self._failing(repaired, level), level)
            if harm := _first_harm(rechecks, level):
                continue
            others = self._sweep_others(level, blamed.broken if blamed else [])
            if others and _shows_harm(others):
                harm = Harm(0, level, others.regressed)
            elif any(result and result.verdict != "fix" for result in (others, *rechecks.values())):
                break
            else:
                trials = len(repaired) + sum(result.trials for result in rechecks.values())
                return Findings(self._with_verdicts(level, others, trials), blamed)
        return Findings([], blamed)

    def harm_to(self, fallen: Sequence[str]) -> Harm | None:
        """Whether the unswept patches break these cases, which were seen to fail on top of them."""
        level = len(self._stack.unswept)
        return _first_harm(self._rechecks(fallen, level), level)

    def _rechecks(self, fallen: Sequence[str], level: int) -> dict[int, Verdict]:
        """Compare each case with the level from which it should pass."""
        repairs, by_level = self._repairs(level), defaultdict(list)
        for name in fallen:
            by_level[repairs.get(name, 0)].append(name)
        return {since: self._compare(since, level, ids) for since, ids in sorted(by_level.items()) if since < level}

    def _narrowed(self, harm: Harm) -> Harm:
        """Bisects. This only says where to look: the gate then judges that patch on its own base."""
        self._session.watcher.stage(f"Finding the patch that harms {listed(harm.broken, 3) or 'the suite'}")
        ids = harm.broken[:_MAX_TRACED] or (self._repairs(harm.since) if harm.since else self._others(harm.until))
        clean, harmful = harm.since, harm.until
        while harmful - clean > 1:
            middle = (clean + harmful) // 2
            if _shows_harm(self._compare(harm.since, middle, ids)):
                harmful = middle
            else:
                clean = middle
        return harm._replace(until=harmful)

    def _repairs(self, level: int) -> dict[str, int]:
        """The level at which each case was repaired. A later patch that undoes that is no worse than level 0."""
        patches = enumerate(self._stack.unswept[:level], 1)
        unskipped = {name: at for name, at in self._unskipped.items() if at <= level}
        return unskipped | {name: at for at, fix in patches for name in (*fix.cases, *fix.unproven)}

    def _find_unskipped(self, level: int) -> dict[str, int]:
        """The gate leaves out what its base skips, so such a case needs a base on which it runs."""
        failing = self._having("fail", self._stack.level(0).baseline.having("skip"), level)
        found: dict[str, int] = {}
        for at in range(1, level):
            found |= dict.fromkeys(self._having("pass", [name for name in failing if name not in found], at), at)
        return found

    def _others(self, level: int) -> list[str]:
        """The cases that no patch repairs. The gains of the rest would mask a broad loss."""
        repairs = self._repairs(level)
        return [name for name in self._experiment.cases if name not in repairs]

    def _failing(self, ids: list[str], level: int) -> list[str]:
        passing = set(self._having("pass", ids, level))
        return [name for name in ids if name not in passing]

    def _having(self, status: Status, ids: list[str], level: int) -> list[str]:
        if not ids:
            return []
        statuses = self._experiment.statuses("screen", Request(self._stack.arms_for(self._tree(level)).candidate, ids))
        return [name for name in ids if statuses[name] == status]

    def _sweep_others(self, level: int, broken: list[str]) -> Verdict | None:
        """None if every case is repaired."""
        if not (ids := self._others(level)):
            return None
        suspects = (name for fix in self._stack.unswept[:level] for name in _evaluation(fix).result.suspects)
        retest = {*broken, *suspects}
        plan = replace(self._plan(0, ids), retest=[name for name in ids if name in retest])
        base = self._stack.level(0)
        arms = self._stack.arms_for(self._tree(level), base.commit)
        return self._paid_for(run_gate(self._experiment, plan, arms, base.baseline, "", store=False).result)

    def _compare(self, since: int, until: int, ids: Collection[str]) -> Verdict:
        """Fresh trials of just these cases. The self-check is left out, since nothing is accepted on them."""
        plan, arms = self._plan(since, ids), self._stack.arms_for(self._tree(until), self._stack.level(since).commit)
        experiment = dataclasses.replace(self._experiment, evaluation_id=new_id())
        pairs = Pairs(experiment, arms, plan)
        return self._paid_for(decide(replace(plan, seed=str(experiment.evaluation_id)), pairs, pairs.seconds))

    def _plan(self, since: int, ids: Collection[str]) -> Plan:
        plan = make_plan(self._experiment, self._stack.level(since).baseline, [], gain_known=True, screen_all=True)
        wanted = set(ids)
        return replace(plan, cases=[case for case in plan.cases if case.id in wanted], control=[])

    def _paid_for(self, result: Verdict) -> Verdict:
        if result.stopped_by == "max_cost":
            self._session.budget.check()
        return result

    def _tree(self, level: int) -> str:
        return str(self._stack.unswept[level - 1].tree)

    def _with_verdicts(self, level: int, others: Verdict | None, rechecked: int) -> list[Fix]:
        trials, overall = (rechecked + others.trials, others.overall) if others else (rechecked, None)
        swept = []
        for at, fix in enumerate(self._stack.unswept[:level], 1):
            result = replace(
                _evaluation(fix).result, sweep=Sweep(level, level - at, self._tree(level), trials, overall)
            )
            if others:
                suspects, untested = {*result.suspects, *others.suspects}, {*result.untested, *others.untested}
                result = replace(result, suspects=sorted(suspects), untested=sorted(untested))
            swept.append(replace(fix, evaluation=replace(_evaluation(fix), result=result)))
        return swept


def not_swept(evaluation: Evaluation) -> Evaluation:
    """What is stored of an accepted patch until its sweep, which a kill may keep from ever coming."""
    result = evaluation.result
    breaks = f" and it breaks {listed(result.regressed, 3)}" if result.regressed else ""
    doubt = f"its gain is proven{breaks}, but {count(result.not_run, 'case')} had yet to be checked for harm"
    return replace(evaluation, result=replace(result, verdict="inconclusive", stopped_by="not_swept", doubt=doubt))


def with_shared_harm(evaluation: Evaluation, harm: Harm) -> Evaluation:
    """For a patch that the gate clears on its own base, although the harm is proven once it is in."""
    what = listed(harm.broken, 3) or "the suite"
    doubt = f"together with the patches below it, it harms {what}, though no one patch is shown to"
    result = replace(evaluation.result, verdict="inconclusive", stopped_by="self_check", doubt=doubt)
    return replace(evaluation, result=result)


def _first_harm(results: dict[int, Verdict], level: int) -> Harm | None:
    return next((Harm(since, level, each.regressed) for since, each in results.items() if _shows_harm(each)), None)


def _shows_harm(result: Verdict) -> bool:
    return result.loss.proven or (result.overall is not None and result.overall.finding == "worse")


def _evaluation(fix: Fix) -> Evaluation:
    assert fix.evaluation
    return fix.evaluation
