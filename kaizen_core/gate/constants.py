"""The gate's tuned constants, each with what it trades. They were tuned on the suites in `benchmarks/gate.py`.

They affect cost and power only: the bound on false positives holds for any sensible value.
"""

# The bets (evidence.py). Each is (λ, weight), with λ under 1 and weights that sum to 1. Weight on a high λ proves a
# large or steady change sooner, and a small, noisy one later.

CASE_BETS = ((0.3, 0.15), (0.6, 0.35), (0.94, 0.5))
MEAN_BETS = ((0.12, 0.04), (0.33, 0.43), (0.48, 0.45), (0.85, 0.08))
RESERVE = 0.05
"""The share of the wealth that no round stakes. Higher keeps more for a case that turns up late."""

# The overall test (overall.py, shift.py)

WHOLE_FIRST_BATCH = 256
"""Up to this many cases, the first batch is all of them, so that every screen is put to use."""
FIRST_BATCH = 200
"""Otherwise it is a sample of this many. Higher gives a narrower interval, with more trials."""
LATER_BATCH = 16
"""The test can stop after each batch. Lower saves a few trials, and makes the arithmetic slower."""
TILT = 0.45
"""The most of alpha that moves to one side. Higher shows `no-worse` sooner, and the size of a large change later."""
BASELINE_ALPHA_SHARE = 0.1
"""For an interval that comes from the baseline. Higher narrows that one, and widens the one from fresh pairs."""
STALE_Z = 2.5
"""Older results are set aside when they differ from newer ones by this z-score."""
CONFIRMING_Z = 2.4
CONFIRMING_BET, CONFIRMING_LOG_ODDS = 0.25, 3.3
"""To rule out a drift, pairs that ran side by side must reach that z-score at once, or these log odds in the end.

Higher is safer, and takes more pairs.
"""
CONFIRMING_PAIRS = 14
"""How many of those are tried at first."""

# When the overall change is measured (progress.py, next_round.py, rounds.py). Lower finds smaller changes, and spends
# more trials on noise.

SHIFT_Z = 0.8
MIN_SHIFT = 0.04
"""The z-score and the size that the early reading must have, and keep."""
MIN_SHIFT_CASES = 2
"""Its size in cases. For less, the cases that changed say all that there is to say."""
MIN_BROAD_GAIN_CASES = 5
"""From this many, a gain is measured overall even if single cases prove it."""
CLEAR_SHIFT_Z = 2.0
"""From this z-score it is measured at once. Under it, only after a search of single cases has found a change."""
SMALL_SUITE = 50
"""Up to this many cases, a batch costs so little that it is not worth saving."""
MAX_PASSES = 15
"""The most pairs for each case, unless --no-worse needs more."""
SEARCH_BUDGET_SHARE = 0.15
"""The share of `max_trials` that the overall test leaves for single cases."""
ROUND_SHARE = 0.28
"""How much of the pairs that still seem to be needed a round runs. Higher takes fewer rounds, and more trials."""
ALARM_Z = 2.0
"""A control that is this much worse is looked into before the sweep. Lower takes more rounds."""

# The model that ranks cases (priority.py)

HIT_RATES = ((0.003, 0.27), (0.1, 0.03), (0.25, 0.12), (0.5, 0.16), (0.75, 0.12), (0.9, 0.03), (0.997, 0.27))
"""(rate, prior) for a case on the base. Most cases nearly always pass or nearly always fail.

More weight at the ends follows up more single surprises, at the cost of trials spent on flaky cases.
"""
EFFECT_SIZES = ((0.997, 0.5), (0.8, 0.25), (0.5, 0.25))
"""(share of the misses that become hits, prior). Weight on small effects finds more, but clears cases more slowly."""
MIN_EFFECT = 0.3
"""The smallest rise in hit rate that is modelled. Lower finds subtler changes, but clears cases more slowly."""
STALE_HISTORY = 0.1
"""The chance that history, which spans commits, does not apply to this base. Higher is safer, and takes more trials."""
MAX_HISTORY = 30
"""History counts as at most this many trials. Higher saves trials, but fresh results take longer to outweigh it."""
BROAD_EFFECT = 0.7
"""The size, in log odds, of a broad change: a small one in many cases. Lower finds smaller ones, with more pairs."""
SCREEN_WEIGHT = 2.5
"""Log odds of a broad change for each standard deviation in the screens. Higher looks for one for longer."""
MAX_SCREEN_LOG_ODDS = 4.0
"""The cap on those log odds. Lower wastes fewer pairs on a misleading cached baseline, and gives up sooner."""

# Which cases to search (hypotheses.py). A case is run while its prior times its likelihood ratio is at least 1, so a
# higher prior misses fewer changes and spends more pairs on noise.

GAIN_PRIOR = 0.15
"""Of a gain in any screened case."""
GAIN_PRIOR_FAILING = 15.0
"""Added to that, shared among the failing cases."""
LOSS_PRIOR = 0.1
"""Of a loss in any screened case."""
LOSS_PRIOR_TREATMENT = 28.0
"""Added to that, shared among the treatment."""
LOSS_PRIOR_RETEST = 30.0
"""Of a loss in a case that an earlier attempt broke or may have broken."""
MAX_NEIGHBOURS = 20
"""About the most cases for which a shared tag suggests shared code. Higher rechecks more cases, with more trials."""
MAX_RECHECKED = 32
"""Cases that fail in the baseline and the screen get a base trial if they are this few, or a fifth of all."""
RECHECKED_SAMPLE = 5
"""Otherwise this many do, and the rest only if most of those pass."""
STALE_FAILURES, STALE_FAILURES_Z = 3, 1.0
"""The baseline is set aside once this many of its failures pass on the base, which is more than noise."""
SCORE_RESOLUTION = 0.001
"""A case's score has not changed if it moves by less, which may be rounding."""
MIN_SCORE_CHANGE = 0.15
"""The smallest change in one case's score that is looked into. Smaller ones still count overall."""

# The z-score of the screens above which a broad change is looked for. Lower finds more, and spends more pairs on noise.

BROAD_GAIN_Z_ONE_FAILING = 1.3
BROAD_GAIN_Z_SEVERAL_FAILING = 0.3
BROAD_GAIN_Z = 0.6
BROAD_GAIN_Z_TAG = 1.3
"""Those two are for a patch with no aim: over the whole suite, and in one tag."""
BROAD_LOSS_Z = 0.85
BROAD_LOSS_Z_SMALL_SUITE = 0.5

# The sequential search (search.py)

MIN_ROUND_PAIRS = 8
"""The pairs that a round may run however weak the signs. Higher takes fewer rounds, and more trials."""
ROUND_GROWTH_DIVISOR = 2
"""A round for a broad change grows to the pairs so far divided by this. Lower takes fewer rounds, and more trials."""
PAIRING_PRIORITY = 10
"""Under this priority, a case is first run on one arm alone, which clears most noise for half the trials."""
CLEARING_TRIALS = 8
"""It is run so until it has this many trials. Higher saves trials on noise, and spends more on real changes."""
TOP_PRIORITY_SHARE = 0.5
"""Where a loss is likely, a round leaves out cases under this share of the top priority. Higher takes more rounds."""
NAMING_RATIO = 10
"""A case is named at this likelihood ratio times the number of cases, over the number with as high a ratio."""
MIN_NAMING_RATIO = 1000
"""And never at a lower ratio than this. Lower takes fewer pairs, and names more noise."""
LOPSIDED_RATIO, LOPSIDED_SECONDS = 10, 1.0
"""After a proof, a case that takes that many times as long on one arm, and at least this long, is run on the other."""
MAX_LOPSIDED_TRIALS = 12
"""Until it has this many trials there. More would add little to what is known, so it then goes back to pairs."""
REFUTING_E_VALUE = 0.01
"""A case whose own pairs have lost this much is cleared, even if errors have left its priority high."""
FOLLOW_UP_RATIO = 20
"""After a proof, other cases are paired at this likelihood ratio. Lower names more changes, with more pairs."""
MAX_PAIRS_WITHOUT_WIN = 48
"""This many in a row end the search for a broad change. Higher finds rarer changes, with more pairs."""

# Errors and history (tally.py)

MAX_TRIES = 3
"""Errors in a row before a case is given up. Higher survives longer outages, and wastes more on lasting ones."""
ERRORS_Z = 2.5
"""A candidate whose errors exceed the base's by this z-score cannot be measured overall."""
BASE_FAILURE_MARGIN = 3
"""History is ignored once the base fails this many more pairs than it passes.

Higher misses fewer broken flaky cases, and spends more pairs on cases that the base already fails.
"""
