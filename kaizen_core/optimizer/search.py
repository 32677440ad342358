"""The search: find failures, have an edit proposed for each common cause, and keep those that repair unseen cases."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import constants
from .breakage import Breakage
from .candidate import Candidate
from .cases import Cases, Result
from .edits import Edit, Prompt, apply, separate
from .pool import Pool
from .survey import Survey


class Batch(NamedTuple):
    """One trial of each case, with this prompt."""

    prompt: Prompt
    cases: Sequence[str]


RunTrials = Callable[[Sequence[Batch]], list[list[Result]]]
"""Runs the batches at once. It raises to end the search, as when the budget is spent."""
Propose = Callable[[Prompt, Sequence[str]], list[Prompt]]
"""For each of these failing cases, the prompt as edited by a proposer that is shown that case alone."""


class Search:
    """It can be stopped after any `step`, and given the same seed, results and proposals it takes the same steps."""

    def __init__(
        self, original: Prompt, cases: Cases, run: RunTrials, propose: Propose, workers: int, seed: int
    ) -> None:
        self.pool = Pool(constants.DETERMINISTIC_NOISE if cases.deterministic else constants.NOISE)
        self._original, self._cases, self._run, self._propose = original, cases, run, propose
        self._round_size = max(workers, constants.MIN_ROUND)
        self._rng = random.Random(seed)
        self._survey = Survey(cases, self.pool, self._rng)
        self._breakage = Breakage(cases, self._rng)
        self._testing: dict[str, list[Candidate]] = defaultdict(list)
        self._promise: dict[str, float] = defaultdict(lambda: 1.0)
        self._times_shown: Counter[str] = Counter()
        self._tried: set[Edit] = set()
        self._idle_trials = 0

    @property
    def best(self) -> Prompt:
        return self._prompt(self.pool.kept)

    @property
    def is_exhausted(self) -> bool:
        """Whether several passes over the suite have found nothing more to try."""
        passes = constants.IDLE_PASSES if self.pool.proposed else 2
        return self._idle_trials >= passes * len(self._cases.ids)

    def step(self) -> None:
        """One round of trials: some for the most promising edits, and the rest for the survey."""
        waiting = self._waiting_to_be_kept()
        checks = {each: list(each.unchecked) for each in waiting if each.unchecked}
        guards = {each: self._breakage.next_cases(each) for each in waiting if not each.unchecked}
        tests = self._plan_tests(waiting)
        aimed = sum(map(len, [*tests.values(), *guards.values(), *checks.values()]))
        block = self._survey.next_block(max(self._round_size - aimed, 1))
        self._idle_trials = 0 if aimed else self._idle_trials + len(block.cases)

        without = {each: [kept for kept in self.pool.kept if kept is not each] for each in checks}
        batches = [
            Batch(self._prompt(block.edits), block.cases),
            *(Batch(self._prompt(self.pool.with_candidate(each)), cases) for each, cases in (tests | guards).items()),
            *(Batch(self._prompt(without[each]), cases) for each, cases in checks.items()),
        ]
        results = iter(self._run(batches))
        self._survey.note(block, next(results))
        for candidate, cases in tests.items():
            self._note_tests(candidate, cases, next(results))
        for candidate, cases in guards.items():
            self._breakage.note(candidate, cases, next(results))
        for candidate, cases in checks.items():
            self._note_checks(candidate, cases, next(results))
        for candidate in [*tests, *waiting]:
            self._decide(candidate)
        if self.pool.choose(self._is_ready):
            self._cases.prompt_changed()

    def _prompt(self, candidates: Sequence[Candidate]) -> Prompt:
        return apply(self._original, [each.edit for each in candidates])

    # What to try

    def _is_ready(self, candidate: Candidate) -> bool:
        """Whether its passes are known to be its own doing, and it has not been seen to break passing cases."""
        return not candidate.unchecked and self._breakage.is_cleared(candidate)

    def _waiting_to_be_kept(self) -> list[Candidate]:
        unready = (each for testing in self._testing.values() for each in testing if not self._is_ready(each))
        return [each for each in unready if self.pool.is_convincing(each) or self.pool.is_worth_keeping(each)]

    def _plan_tests(self, busy: list[Candidate]) -> dict[Candidate, list[str]]:
        """For the causes with most to gain, the next cases of their best edit, or of a new one."""
        groups = self._groups()
        for candidate in busy:
            groups.pop(candidate.cause, None)
        leaders = {cause: self._leader(cause, group) for cause, group in groups.items()}
        trials = int(self._round_size * constants.TEST_SHARE)
        causes = self._best_causes(groups, leaders)[:trials]
        candidates = [leader for cause in causes if (leader := leaders[cause])]
        candidates += self._new_candidates({cause: groups[cause] for cause in causes if not leaders[cause]})
        tests = {}
        for candidate in candidates:
            group = groups[candidate.cause]
            candidate.aim_at(group, self._cases)
            at_once = min(max(1, trials // len(candidates)), constants.TESTS_AT_ONCE)
            tests[candidate] = self._untested(candidate, group)[:at_once]
        return tests

    def _groups(self) -> dict[str, list[str]]:
        """While much of the suite is unseen, a small group waits: it could not prove an edit, and may yet grow."""
        seen, size = self._cases.seen_count, len(self._cases.ids)
        if seen < min(size, constants.CASES_BEFORE_EDITS):
            return {}
        smallest = constants.EARLY_GROUP if seen < min(size, constants.CASES_BEFORE_SMALL_GROUPS) else 1
        return {cause: group for cause, group in self._cases.groups().items() if len(group) >= smallest}

    def _leader(self, cause: str, group: list[str]) -> Candidate | None:
        """The cause's most promising edit that is worth more trials."""
        open_ones = (each for each in self._testing[cause] if self.pool.is_worth_testing(each))
        testable = (each for each in open_ones if self._untested(each, group))
        return max(testable, key=lambda each: each.likelihood_ratio, default=None)

    def _best_causes(self, groups: dict[str, list[str]], leaders: dict[str, Candidate | None]) -> list[str]:
        """By the share of the suite that the next edit tried for each is expected to reach."""
        worth = {}
        for cause, group in groups.items():
            odds, leader = self.pool.trust * self._promise[cause], leaders[cause]
            fresh_cases = sum(constants.SHOWN_AGAIN ** self._times_shown[case] for case in group)
            by_leader = leader.chance_useful(self.pool.trust) * len(group) if leader else 0
            worth[cause] = max(odds / (1 + odds) * fresh_cases, by_leader) / self._cases.seen_count
        # The longer the survey has run, the less it has left to find, and the smaller the cause that is worth a try.
        floor = constants.MIN_WORTH * self.pool.side_effects.spread / (1 + self._survey.trials / constants.PATIENCE)
        floor = max(floor, constants.SHARE_OF_BEST * max(worth.values(), default=0))
        return sorted((cause for cause in worth if worth[cause] >= floor), key=lambda cause: -worth[cause])

    def _new_candidates(self, groups: dict[str, list[str]]) -> list[Candidate]:
        if not groups:
            return []
        shown = [
            min(self._rng.sample(group, len(group)), key=self._times_shown.__getitem__) for group in groups.values()
        ]
        self._times_shown.update(shown)
        edits, candidates = [each.edit for each in self.pool.kept], []
        for cause, case, proposal in zip(groups, shown, self._propose(self.best, shown), strict=True):
            for change in separate(self._original, edits, proposal):
                if change.edit not in self._tried:
                    self._tried.add(change.edit)
                    promise = self._promise[cause] * (1 if change.edit.lines else constants.DELETION_PROMISE)
                    candidates.append(Candidate(change, cause, case, promise))
            self._promise[cause] *= constants.PROMISE_AFTER_A_TRY
        for candidate in candidates:
            self.pool.add(candidate)
            self._testing[candidate.cause].append(candidate)
        return candidates

    def _untested(self, candidate: Candidate, group: list[str]) -> list[str]:
        """The cases to run it on next, least tried first. The shown one says so little that it is a last resort."""
        if not candidate.results and len(group) == 1:
            return [candidate.shown]
        repeats = 1 if self._cases.deterministic else constants.TESTS_PER_CASE
        counts = {case: len(candidate.results.get(case, ())) for case in self._rng.sample(group, len(group))}
        cases = sorted(
            (case for case in counts if counts[case] < repeats and case != candidate.shown), key=counts.__getitem__
        )
        return cases[: max(0, constants.TESTS_PER_EDIT - candidate.trials)]

    # What was learned

    def _note_tests(self, candidate: Candidate, cases: list[str], results: list[Result]) -> None:
        for case, result in zip(cases, results, strict=True):
            candidate.note(case, result, self._cases)
            is_doubtful = result.value is not None and result.passed and not self._cases.is_current(case)
            if is_doubtful and case not in (candidate.shown, *candidate.unchecked):
                candidate.unchecked.append(case)

    def _note_checks(self, candidate: Candidate, cases: list[str], results: list[Result]) -> None:
        for case, result in zip(cases, results, strict=True):
            self._cases.note(case, result)
            candidate.check(case, self._cases)

    def _decide(self, candidate: Candidate) -> None:
        if candidate not in self._testing[candidate.cause]:
            return
        if self.pool.is_convincing(candidate) and self._is_ready(candidate):
            self._accept(candidate)
        elif self._breakage.is_harmful(candidate):
            self._testing[candidate.cause].remove(candidate)
            self.pool.discard(candidate)
        elif candidate.likelihood_ratio < constants.GIVE_UP_AT:
            self._testing[candidate.cause].remove(candidate)
            # The edit did nothing, so its trials were as good as the best prompt's.
            self._adopt_results(candidate, but=candidate.shown)
        else:
            return
        self.pool.learn()

    def _accept(self, candidate: Candidate) -> None:
        self.pool.prove(candidate)
        self._promise[candidate.cause] = constants.PROMISE_AFTER_A_REPAIR
        self._testing[candidate.cause] = []
        for testing in self._testing.values():
            testing[:] = [
                each for each in testing if not (each.conflicts_with(candidate) or each.replaces & candidate.replaces)
            ]
        for case in candidate.targets:
            self._cases.forget(case)
        self._adopt_results(candidate)

    def _adopt_results(self, candidate: Candidate, but: str | None = None) -> None:
        for case, results in candidate.results.items():
            for result in results if case != but else ():
                self._cases.note(case, result)
