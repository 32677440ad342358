"""A simulated agent whose prompt lacks rules, and a proposer that guesses at them.

A case has a difficulty, on a logit scale, and needs up to two rules. A line of the prompt may state a rule more or less
well, harm a random tenth of all cases, or memorise one case. At the defaults, pass rates are spread about as GPT-4o's
are on tau-bench's airline tasks.
"""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .task import Lines

UNSEEN_CASES = 4000
SUBSETS = 48
"""The different tenths of the cases that a line can harm."""
MISSING_RULE, HARM, WRECKED, MEMORISED, LINE = -2.6, -1.5, -4.0, 3.0, -0.01
"""What each adds to a case's logit."""
WELL_STATED = 0.75


@dataclass(frozen=True)
class Setting:
    cases: int = 200
    deterministic: bool = False
    rules: int = 24
    """The nth is needed in proportion to 1 / (n + 1)."""
    rules_needed: tuple[float, float, float] = (0.35, 0.5, 0.15)
    """The shares of cases that need none, one and two."""
    telling_feedback: float = 0.7
    """The share of cases whose feedback points to a rule that they lack. The others' points to a random one."""
    finds_rule: float = 0.5
    right_edit_harms: float = 0.2
    wrong_edit_harms: float = 0.25
    loses_line: float = 0.1
    """The proposer's chances."""
    clashes: int = 0
    """Pairs of common rules that do harm together."""
    overreaches: float = 0
    """The chance that a right edit also wrecks half of all cases."""
    rewords: bool = False
    """Whether each proposal rewords every line."""


SETTINGS = {
    "tau200": Setting(),
    "det200": Setting(deterministic=True),
    "weak": Setting(finds_rule=0.2, wrong_edit_harms=0.4, loses_line=0.2),
    "blind": Setting(telling_feedback=0),
    "tau50": Setting(cases=50),
    "tau1000": Setting(cases=1000),
    "strong": Setting(finds_rule=0.8, right_edit_harms=0.05, wrong_edit_harms=0.05, loses_line=0.02),
    "tangled": Setting(rules_needed=(0.3, 0.25, 0.45), clashes=8, right_edit_harms=0.4),
    "longtail": Setting(rules=150),
    "rewrite": Setting(rewords=True, loses_line=0.3),
    "blunt": Setting(overreaches=0.25),
    "null": Setting(finds_rule=0),
}


class Meaning(NamedTuple):
    rule: int | None = None
    quality: float = 0
    harms: int | None = None
    memorises: int | None = None
    overreaches: bool = False


class Simulated:
    def __init__(self, setting: Setting, seed: int) -> None:
        self.size, self.deterministic, self._setting = setting.cases, setting.deterministic, setting
        draw, total = np.random.default_rng([seed, 1]), setting.cases + UNSEEN_CASES
        popularity = 1 / np.arange(2, setting.rules + 2)
        first, second, self._misleading = draw.choice(setting.rules, (3, total), p=popularity / popularity.sum())
        needed = draw.choice(3, total, p=setting.rules_needed)
        self._needs = np.zeros((total, setting.rules), bool)
        self._needs[np.arange(total), first] = needed >= 1
        self._needs[np.arange(total), second] |= needed == 2
        self._rules_of = [
            list(dict.fromkeys([int(first[case]), int(second[case])][: needed[case]])) for case in range(self.size)
        ]
        self._ease = draw.normal(1.5, 1.5, total)
        self._subsets = draw.random((SUBSETS, total)) < 0.1
        self._is_telling = draw.random(self.size) < setting.telling_feedback
        self._guessable = draw.uniform(0.2, 1.8, setting.rules)
        self._clashes = [(draw.permutation(10)[:2], int(draw.integers(SUBSETS))) for _ in range(setting.clashes)]
        self._agent, self._proposer = random.Random(f"agent {seed}"), random.Random(f"proposer {seed}")
        self._meanings: dict[str, Meaning] = {}
        self.original = tuple(self._line(Meaning()) for _ in range(3))
        self._quality = functools.lru_cache(256)(self._rule_quality)
        self._suite_rates = functools.lru_cache(256)(lambda prompt: self._rates(prompt, slice(self.size)).tolist())

    def run(self, prompt: Lines, case: int) -> str | None:
        if self._agent.random() < self._suite_rates(prompt)[case]:
            return None
        lacking = self._lacking(prompt, case)
        return str(lacking[0] if lacking and self._is_telling[case] else self._misleading[case])

    def truth(self, prompt: Lines) -> float:
        return float(self._rates(prompt, slice(self.size, None)).mean())

    def propose(self, prompt: Lines, failures: Sequence[int]) -> Lines:
        chance, lines = self._proposer, list(prompt)
        for case in chance.sample(failures, min(len(failures), 3)):
            harming = [line for line in lines if self._harms(line, case)]
            if harming and chance.random() < self._setting.finds_rule / 2:
                lines.remove(chance.choice(harming))
            else:
                lines.append(self._line(self._guess(case, self._lacking(prompt, case))))
        if lines and chance.random() < self._setting.loses_line:
            del lines[chance.randrange(len(lines))]
        return tuple(self._line(self._meanings[line]) if self._setting.rewords else line for line in lines)

    def _guess(self, case: int, lacking: list[int]) -> Meaning:
        chance, setting = self._proposer, self._setting
        subset = chance.randrange(SUBSETS)
        if lacking and chance.random() < setting.finds_rule * self._guessable[rule := chance.choice(lacking)]:
            line = Meaning(rule, chance.uniform(0.6, 1), subset if chance.random() < setting.right_edit_harms else None)
            return line._replace(overreaches=chance.random() < setting.overreaches) if setting.overreaches else line
        if chance.random() < setting.wrong_edit_harms:
            return Meaning(harms=subset, memorises=case if chance.random() < 0.5 else None)
        return Meaning(memorises=case if chance.random() < 0.4 else None)

    def _line(self, meaning: Meaning) -> str:
        line = f"line {len(self._meanings)}"
        self._meanings[line] = meaning
        return line

    def _harms(self, line: str, case: int) -> bool:
        subset = self._meanings[line].harms
        return subset is not None and bool(self._subsets[subset, case])

    def _lacking(self, prompt: Lines, case: int) -> list[int]:
        return [rule for rule in self._rules_of[case] if self._quality(prompt)[rule] < WELL_STATED]

    def _rule_quality(self, prompt: Lines) -> NDArray[np.float64]:
        """How well the prompt's best line for each rule states it, from 0 to 1."""
        quality = np.zeros(self._setting.rules)
        for rule, own, *_ in map(self._meanings.__getitem__, prompt):
            if rule is not None:
                quality[rule] = max(quality[rule], own)
        return quality

    def _rates(self, prompt: Lines, cases: slice) -> NDArray[np.float64]:
        meanings, quality = [self._meanings[line] for line in prompt], self._quality(prompt)
        harmed = [each.harms for each in meanings if each.harms is not None]
        harmed += [subset for pair, subset in self._clashes if quality[pair].all()]
        logits = self._ease[cases] + LINE * len(prompt) + MISSING_RULE * (self._needs[cases] @ (1 - quality))
        logits += HARM * self._subsets[harmed, cases].sum(axis=0)
        if any(each.overreaches for each in meanings):
            logits[::2] += WRECKED
        if not cases.start:
            np.add.at(logits, [each.memorises for each in meanings if each.memorises is not None], MEMORISED)
        rates: NDArray[np.float64] = (logits > 0).astype(float) if self.deterministic else 1 / (1 + np.exp(-logits))
        return rates
