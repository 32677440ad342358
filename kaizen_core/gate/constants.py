"""The gate's tuned constants, each with what it trades. They were tuned on the suites in `benchmarks/gate.py`.

They affect cost and power only: the bound on false positives holds for any sensible value.
"""

# The test martingale (evidence.py)

THETAS = ((0.65, 0.15), (0.8, 0.35), (0.97, 0.5))
"""(θ, weight): alternatives for the chance of a win, each over 1/2, with weights that sum to 1.

Weight on a high θ proves a large change sooner, and a small one later.
"""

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

# Which cases to search (verdict.py). A case is paired while its prior times its likelihood ratio is at least 1, so a
# higher prior misses fewer changes and spends more pairs on noise.

GAIN_PRIOR = 0.35
"""Of a gain in any screened case."""
GAIN_PRIOR_FAILING = 15.0
"""Added to that, shared among the failing cases."""
LOSS_PRIOR = 0.35
"""Of a loss in any screened case."""
LOSS_PRIOR_TREATMENT = 20.0
"""Added to that, shared among the treatment."""
LOSS_PRIOR_RETEST = 30.0
"""Of a loss in a case that an earlier attempt broke or may have broken."""
MAX_NEIGHBOURS = 20
"""About the most cases for which a shared tag suggests shared code. Higher rechecks more cases, with more trials."""

# The z-score of the screens above which a broad change is looked for. Lower finds more, and spends more pairs on noise.

BROAD_GAIN_Z_ONE_FAILING = 1.3
BROAD_GAIN_Z_SEVERAL_FAILING = 0.3
BROAD_LOSS_Z = 2.5
BROAD_LOSS_Z_SWEEP = 0.9

# The sequential search (search.py)

MIN_ROUND_PAIRS = 8
"""The lowest cap on a round's size. Higher takes fewer rounds, and runs more pairs that were not needed."""
ROUND_GROWTH_DIVISOR = 4
"""That cap grows to the pairs so far divided by this. Lower takes fewer rounds in a long test, and more trials."""
MIN_PRIORITY_SHARE = 0.1
"""A gain round leaves out cases under this share of the top priority. Higher saves trials, and takes more rounds."""
NAMING_RATIO = 1000
"""The likelihood ratio at which a case is named as changed. Lower takes fewer pairs, and names more noise."""
NAMING_E_VALUE = 30
"""The e-value of a case's own pairs at which it is named anyway. Lower takes fewer pairs, and names more noise."""
FOLLOW_UP_RATIO = 10
"""After a proof, other cases are paired at this likelihood ratio. Lower names more changes, with more pairs."""
MAX_PAIRS_WITHOUT_WIN = 48
"""This many in a row end the search for a broad change. Higher finds rarer changes, with more pairs."""

# Errors and history (tally.py)

MAX_TRIES = 3
"""Errors in a row before a case is given up. Higher survives longer outages, and wastes more on lasting ones."""
BASE_FAILURE_MARGIN = 3
"""History is ignored once the base fails this many more pairs than it passes.

Higher misses fewer broken flaky cases, and spends more pairs on cases that the base already fails.
"""
