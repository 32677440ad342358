"""Where a gain and a loss are expected. Each search has half of its alpha, and the overall test has the other half."""

from collections.abc import Collection

from .constants import (
    GAIN_PRIOR,
    GAIN_PRIOR_FAILING,
    LOSS_PRIOR,
    LOSS_PRIOR_RETEST,
    LOSS_PRIOR_TREATMENT,
    MAX_NEIGHBOURS,
)
from .plan import Plan
from .search import Hypothesis
from .tally import Tally


def gain_hypothesis(plan: Plan, treated: Collection[str]) -> Hypothesis:
    priors = dict.fromkeys(treated, GAIN_PRIOR)
    priors |= {case_id: GAIN_PRIOR + GAIN_PRIOR_FAILING / len(plan.failing) for case_id in plan.failing}
    return Hypothesis(
        gain=True,
        alpha=plan.alpha / 2,
        prior=lambda tally: priors.get(tally.id, 0 if plan.aimed else GAIN_PRIOR),
        small_steps=not plan.aimed,
    )


def loss_hypothesis(plan: Plan, treated: Collection[str]) -> Hypothesis:
    near = treated if plan.aimed else ()
    priors = dict.fromkeys(near, LOSS_PRIOR + LOSS_PRIOR_TREATMENT / max(MAX_NEIGHBOURS, len(near)))
    priors |= dict.fromkeys(plan.retest, LOSS_PRIOR_RETEST)

    def prior(tally: Tally) -> float:
        return priors.get(tally.id, LOSS_PRIOR)

    return Hypothesis(
        gain=False, alpha=plan.loss_alpha / 2, prior=prior, must_pair=set(plan.retest), small_steps=not plan.aimed
    )
