"""A simulated agent for the gate."""

import itertools
import random
from collections import Counter

FIXED, BROKEN = ("fail", "pass"), ("pass", "fail")


class Agent:
    """Each case's (base, candidate) is a status, a chance of passing, or a list of statuses to repeat."""

    def __init__(self, cases, seed=0):
        self.random = random.Random(seed)
        self.arms = {
            (case_id, arm): itertools.cycle(behaviour) if isinstance(behaviour, list) else behaviour
            for case_id, behaviours in cases.items()
            for arm, behaviour in zip(("base", "candidate"), behaviours, strict=True)
        }
        self.rounds = []

    def __call__(self, trials):
        assert trials
        self.rounds.append(list(trials))
        return [self.status(self.arms.get(trial, "pass")) for trial in trials]

    def status(self, behaviour):
        if isinstance(behaviour, float):
            return "pass" if self.random.random() < behaviour else "fail"
        return behaviour if isinstance(behaviour, str) else next(behaviour)

    @property
    def counts(self):
        return Counter(trial for trials in self.rounds for trial in trials)
