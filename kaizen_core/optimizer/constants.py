"""Every tuned number of the search, with what it trades. None bears on whether the proof holds.

They were tuned on seeds from 1000 up of the simulation in benchmarks/, which reports on others. Values are shares of
the suite's pass rate, so 0.01 is one point.
"""

# The held-out cases and the proof

HELD_OUT_SHARE = 0.25
MAX_HELD_OUT = 150
"""More cases give a narrower interval, and leave the search less to learn from."""
PROOF_SHARE = 0.3
"""The most of the budget that is kept back for the proof."""
PROOF_REPEATS = 3

# A case's chance to pass

NOISY_CASE = (0.4, 0.45)
DETERMINISTIC_CASE = (0.05, 0.05)
"""Beta priors. The smaller they are, the more one trial is believed."""
REPAIRED_PASSES = 1.6
"""A repaired case is expected to do as one that has passed this often."""
RECENT_TRIALS = 12
NOISE, DETERMINISTIC_NOISE = 0.15, 0.03
"""First guesses at the variance of a case's trials."""
BETWEEN_CASES = 0.15
"""The variance of cases' chances to pass."""

# The evidence for an edit

MAX_HUNKS = 3
"""A proposal that changes a text in more places is tried whole."""
REACHES = (0.25, 0.45, 0.65)
"""The shares of its group that a useful edit may repair."""
SHOWN_REPAIRED = (0.35, 0.6)
"""The chance that a useless edit, and a useful one, repairs the case that it was written for."""
SHOWN_WEIGHT = 0.4
SPILLOVER = 1.7
"""A useful edit also repairs failures that were put in other groups, or have not been seen."""
LEFT_TO_REPAIR = 0.2
"""Of a group, once another edit has repaired it."""
TRUST, TRUST_SD = 0.3, 0.45
"""The first odds that an edit is useful, and how far they may move, on a log scale."""
DELETION_PROMISE = 0.2
PROMISE_AFTER_A_TRY = 0.98
PROMISE_AFTER_A_REPAIR = 0.5
"""Multiples of those odds: for an edit that only deletes, and for the next edit for one cause."""
PROVEN_AT = 0.62
"""The chance of being useful at which testing stops. It is low since a wrong edit costs less than more trials would."""
GIVE_UP_AT = 0.45
"""The likelihood ratio at which a fresh proposal is the better bet."""
MIN_REGRET = 0.0003
TESTS_PER_CASE = 4
TESTS_PER_EDIT = 30

# The test on passing cases

BROKEN_SHARE = 0.5
"""Of the passing cases, the share that a harmful edit is taken to break."""
FIRST_HARMFUL, FIRST_HARMLESS = 0.3, 1.0
"""The edits of each kind that a proposer is credited with at the start."""
CLEARED_AT, HARMFUL_AT = 0.05, 12
"""The odds of harm at which the test ends."""
BREAKAGE_AT_ONCE = 2

# Side effects, and what is kept

SPREADS = {0.001: 0.15, 0.002: 0.1, 0.004: 0.1, 0.008: 0.15, 0.016: 0.4, 0.032: 0.1}
"""How much one proposer's edits may differ in their side effects, each with its prior probability."""
FIRST_SPREAD = 0.016
HARM, HARM_SD = -0.25, 0.3
"""The prior of the mean side effect, in spreads."""
DISASTER_ODDS, DISASTER_SD = 0.03, 0.3
"""The prior of a harm far beyond those, as from a rule that makes the agent give one answer to everything."""
REFIT_GROWTH = 0.06
LINE_PRICE, LINE_CHARACTERS = 0.0002, 100
"""What so many characters must gain to earn their tokens."""
UNPROVEN_MARGIN = 0.4
"""An edit that its own trials did not prove is kept only if its value is this many standard deviations above zero."""
RESERVES = 12
"""The edits outside the best prompt that audits may draw. More would add noise to every trial."""

# Where the trials go

MIN_ROUND = 8
TEST_SHARE = 0.9
"""The most of a round that tests edits."""
TESTS_AT_ONCE = 8
CASES_BEFORE_EDITS = 60
EARLY_GROUP = 6
CASES_BEFORE_SMALL_GROUPS = 200
"""Until so many cases have been seen, only a group of `EARLY_GROUP` or more gets an edit."""
SHOWN_AGAIN = 0.77
"""What a failure is worth to the proposer, each further time that it is shown."""
SHARE_OF_BEST = 0.63
"""A cause is tried beside the best one if it is worth this much of it."""
MIN_WORTH = 0.085
"""In spreads. For less, the survey is the better use of a trial."""
PATIENCE = 1000
TRIALS_BEFORE_AUDITS = 400
AUDIT_SHARE = 0.6
"""Of the survey's trials after that. Early on, finding failures gains more than pruning does."""
TRIALS_PER_DRAW = 8
IDLE_PASSES = 8
