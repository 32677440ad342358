"""The edits that could be in the prompt, what each is worth, and which are kept."""

import random
from collections.abc import Callable

from . import constants
from .candidate import Candidate, learn_trust
from .side_effects import Estimate, SideEffects


class Pool:
    """An edit that only adds lines is here from the start. One that changes lines comes in only once it is proven."""

    def __init__(self, noise: float) -> None:
        self.kept: list[Candidate] = []
        """The edits of the best prompt."""
        self.proposed: list[Candidate] = []
        self.side_effects = SideEffects(noise, self._repairs)
        self.trust = constants.TRUST
        self._members: list[Candidate] = []

    def add(self, candidate: Candidate) -> None:
        candidate.inherited = sum(self.value(old).mean for old in self.kept if old.edit in candidate.replaces)
        self.proposed.append(candidate)
        if candidate.only_adds:
            self._admit(candidate)

    def value(self, candidate: Candidate) -> Estimate:
        """What the edit is expected to add to the suite's pass rate, less the price of its tokens."""
        side_effect = self.side_effects.of(candidate)
        return Estimate(self._repairs(candidate) + side_effect.mean - _price(candidate), side_effect.sd)

    def is_convincing(self, candidate: Candidate) -> bool:
        """Whether its trials show that it is useful, and repairs more than an edit typically costs."""
        useful = candidate.chance_useful(self.trust)
        return useful >= constants.PROVEN_AT and useful * candidate.gain > self._typical_cost(candidate)

    def is_worth_testing(self, candidate: Candidate) -> bool:
        """Whether a wrong decision on it would matter. With a proposer whose edits do no harm, it seldom would."""
        useful, cost = candidate.chance_useful(self.trust), self._typical_cost(candidate)
        regret = min((1 - useful) * cost, useful * (candidate.gain - cost))
        return not candidate.results or regret >= constants.MIN_REGRET

    def is_worth_keeping(self, candidate: Candidate) -> bool:
        value = self.value(candidate)
        return value.mean > (0 if candidate.is_proven else constants.UNPROVEN_MARGIN * value.sd)

    def prove(self, candidate: Candidate) -> None:
        candidate.is_proven = True
        self._admit(candidate)
        for rival in self._members:
            if rival.cause == candidate.cause and not rival.is_proven:
                rival.make_redundant()

    def learn(self) -> None:
        self.trust = learn_trust(self.proposed)

    def discard(self, candidate: Candidate) -> None:
        self._members = [each for each in self._members if each is not candidate]

    def choose(self, is_ready: Callable[[Candidate], bool]) -> bool:
        """Decide again which edits are kept, and return whether that changed the prompt."""
        before, was_kept = self.kept, set(self.kept)
        checked = (each for each in self._members if each in was_kept or is_ready(each))
        self.kept = list(filter(self.is_worth_keeping, checked))
        return self.kept != before

    def with_candidate(self, candidate: Candidate) -> list[Candidate]:
        return _with(self.kept, candidate)

    def draw(self, rng: random.Random) -> list[Candidate]:
        """Edits to try together. Each is drawn about as often as it is likely to help (Thompson sampling)."""
        values, kept = {each: self.value(each) for each in self._members}, set(self.kept)
        left_out = [each for each in self._members if each not in kept]
        left_out.sort(key=lambda each: -values[each].mean / values[each].sd)
        eligible = {*kept, *left_out[: constants.RESERVES]}
        shared = rng.gauss(0, self.side_effects.typical.sd)
        return [each for each in self._members if each in eligible and rng.gauss(*values[each]) + shared > 0]

    def _repairs(self, candidate: Candidate) -> float:
        return candidate.inherited + candidate.chance_useful(self.trust) * candidate.gain

    def _admit(self, candidate: Candidate) -> None:
        self._members = _with(self._members, candidate)

    def _typical_cost(self, candidate: Candidate) -> float:
        return max(0, -self.side_effects.typical.mean) + _price(candidate)


def _with(others: list[Candidate], candidate: Candidate) -> list[Candidate]:
    return [*(old for old in others if old is not candidate and not old.conflicts_with(candidate)), candidate]


def _price(candidate: Candidate) -> float:
    replaced = sum(len(line) for edit in candidate.replaces for line in edit.lines)
    added = sum(map(len, candidate.edit.lines)) - replaced
    return constants.LINE_PRICE * max(1, added / constants.LINE_CHARACTERS)
