"""`bisect`: the commit on which a case began to do worse, with today's case on each commit's own agent."""

import itertools
from collections.abc import Sequence

from ..experiment.commit_trials import CommitTrials
from ..experiment.experiment import Experiment
from ..experiment.gating import require_reachable
from ..experiment.recorder import new_run, recording
from ..experiment.session import Session
from ..experiment.variants import working_tree_variant
from ..gate import bisect as statistics
from ..gate.bisect import MAX_TRIALS, Rules
from ..records.base import Metric, Record, replace
from ..records.bisect import BisectResult
from ..records.errors import KaizenError, Outage, OverBudget, suggest
from ..records.suite import Case
from ..records.variant import Variant
from ..repo.ancestry import Commit, line_between
from ..suite.select import named_test


class BisectOptions(Record, frozen=True):
    case: str
    good: str
    bad: str = "HEAD"
    max_trials: int | None = None
    metric: Metric | None = None
    """By default the suite's."""
    graded_by: Variant | None = None
    """What holds the tests and check functions. By default the working tree."""


def bisect(session: Session, options: BisectOptions) -> BisectResult:
    """The spending cap and an outage end the search with a result that says so."""
    repo, case = session.repo, _find_case(session, options.case)
    good, bad = repo.resolve(options.good), repo.resolve(options.bad)
    _check_order(session, options, good, bad)
    result = BisectResult(case.id, good, bad, "same-files", options.metric or session.suite.gate.metric)
    if repo.tree(good) == repo.tree(bad):
        return result
    require_reachable(session, [file.path for file in repo.differences(good, bad)])
    if session.checkout.edited and not options.graded_by:
        session.watcher.note("Uncommitted edits to the agent are left out: each commit runs its own.")

    today = options.graded_by or working_tree_variant(session)
    run = new_run(session, "bisect", Variant(commit=bad), only_ids=[case.id])
    with session.open_executor() as executor, recording(session, run) as recorder:
        experiment = Experiment(session, executor, recorder, _cases_with(session.suite.cases, case))
        trials = CommitTrials(experiment, case, today, result.metric)
        search = _Search(experiment, case, trials, options.max_trials or MAX_TRIALS, result)
        try:
            search.run()
        except (Outage, OverBudget) as problem:
            search.stop(str(problem))
    usage = session.store.usage(run.run_id) if session.budget.used else []
    return replace(search.finish(), run_id=run.run_id, usage=usage)


class _Search:
    """Searches the line from good to bad, and then the branch of any merge that it finds to blame."""

    def __init__(
        self, experiment: Experiment, case: Case, trials: CommitTrials, max_trials: int, result: BisectResult
    ) -> None:
        self._experiment, self._case, self._trials, self._max_trials = experiment, case, trials, max_trials
        self._repo = experiment.session.repo
        self._result = result
        self._history = line_between(self._repo, result.good, result.bad)
        """Every commit of the lines searched, each after its parents."""
        self._notes: list[str] = []

    def run(self) -> None:
        self._result = self._search(self._history)
        if self._result.finding in ("passes-on-bad", "fails-on-good") and self._may_need_earlier_cases():
            self._notes.append("By itself the case showed no drop, so it was run after the cases that come before it.")
            self._trials.after_earlier = True
            self._trials.start_again()
            self._result = self._search(self._history)
        while self._result.commit and self._look_inside_merge(self._result.commit):
            pass

    def stop(self, why: str) -> None:
        if self._result.commit:
            self._notes.append(f"It is a merge, whose own commits were not searched to the end. {why}")
        else:
            self._result = replace(self._result, finding="stopped", stopped=why)

    def finish(self) -> BisectResult:
        trials, commits = self._trials, {commit.sha: commit for commit in self._history}
        tested = filter(None, (trials.result(commit.sha, commit.subject) for commit in commits.values()))
        return replace(self._result, trials=trials.trials, tested=list(tested), notes=self._notes + trials.notes())

    def _search(self, line: Sequence[Commit]) -> BisectResult:
        # A commit that changes no file cannot be to blame.
        line = [line[0], *(commit for parent, commit in itertools.pairwise(line) if commit.tree != parent.tree)]
        if line[0].tree == line[-1].tree:
            return replace(self._result, finding="same-files", commit=None)
        trials, ends = self._trials, (0, len(line) - 1)

        def run(position: int, repeats: int) -> list[float | None]:
            self._experiment.session.watcher.stage(f"Bisecting, at {line[position].sha[:10]}", repeats)
            # If the bad commit does not load, that is the fault to look for. Otherwise it is another, which hides it.
            skip = position not in ends and not trials.does_not_load(line[-1].sha)
            return trials.run(line[position].sha, repeats, skip_unloadable=skip)

        alpha, scores = self._experiment.session.suite.gate.alpha, self._result.metric == "score"
        rules = Rules(len(line) - 1, alpha, self._case.deterministic, scores, self._max_trials - trials.trials)
        found = statistics.bisect(rules, run)
        suspects = [line[position] for position in found.suspects]
        result = replace(self._result, finding=found.finding, confidence=found.confidence)
        if found.finding == "found":
            return replace(result, commit=suspects[0].sha, subject=suspects[0].subject)
        return replace(result, commit=None, subject="", suspects=[commit.sha for commit in suspects])

    def _look_inside_merge(self, sha: str) -> bool:
        """If the commit is a merge, search what it brought in. Returns whether a commit there is to blame instead."""
        index, merge = next((index, each) for index, each in enumerate(self._history) if each.sha == sha)
        before = self._history[index - 1].sha
        branches = [parent for parent in merge.parents if parent != before]
        if len(merge.parents) < 2:
            return False
        findings = set()
        for tip in branches:
            if self._trials.trials >= self._max_trials or not (start := self._repo.merge_base(before, tip)):
                findings.add("unsure")
                continue
            line = line_between(self._repo, start, tip)
            self._history[index:index] = line
            inner = self._search(line)
            if inner.commit:
                confidence = (self._result.confidence or 1) * (inner.confidence or 1)
                self._result = replace(inner, merges=[*self._result.merges, sha], confidence=confidence)
                return True
            findings.add(inner.finding)
        if findings <= {"passes-on-bad", "same-files"}:
            self._notes.append(
                "It is a merge. The case passes on the branch that it merged, so look at how they combine."
            )
        else:
            self._notes.append("It is a merge, and no one commit of the branch that it merged could be shown to blame.")
        return False

    def _may_need_earlier_cases(self) -> bool:
        cases = list(self._experiment.cases.values())
        earlier = cases[: cases.index(self._case)]
        in_order = self._experiment.runs_in_order
        return in_order(self._case) and any(map(in_order, earlier)) and self._trials.trials < self._max_trials


def _find_case(session: Session, name: str) -> Case:
    cases = {case.id: case for case in session.suite.cases}
    if not (case := cases.get(name) or named_test(name, cases.values())):
        tests = [each.case_id for each in session.store.tests_seen()]
        raise KaizenError(f"No case has the id {name!r}. {suggest(name, [*cases, *tests])}")
    if case.skip:
        raise KaizenError(f"The case {name!r} is marked `skip`. Take that out to search for where it broke.")
    if case.agent and case.agent.address and not case.agent.start:
        raise KaizenError(
            f"The agent at {case.agent.address} runs the same code whatever the commit. "
            "Give it a `start` command, such as: start: [python, server.py, --port, '{port}']"
        )
    return case


def _check_order(session: Session, options: BisectOptions, good: str, bad: str) -> None:
    if good == bad:
        raise KaizenError(f"{options.good} and {options.bad} are the same commit. Give an earlier one as --good.")
    base = session.repo.merge_base(good, bad)
    if base == bad:
        raise KaizenError(f"{options.good} comes after {options.bad}, and --good must be the earlier. Swap them.")
    if base != good:
        hint = f"Try the last commit that they share: --good {base[:10]}" if base else "They share no history here."
        raise KaizenError(f"{options.good} is not an ancestor of {options.bad}. {hint}")


def _cases_with(cases: Sequence[Case], wanted: Case) -> dict[str, Case]:
    """The suite's cases by id, with one test in the place of its command."""
    return {case.id: case for case in (wanted if each.id == wanted.key.parent else each for each in cases)}
