"""Guesses each case's true difference, so that the overall test bets only on what is left."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from .tally import Tally


def guess_differences(read: Mapping[Tally, Sequence[float]]) -> dict[str, float]:
    """Each case's difference so far, shrunk towards zero as far as noise explains the cases' spread.

    To keep the test valid, this uses only the baseline and the pairs that the test has read.
    """
    seen, spreads = {}, []
    for tally, differences in read.items():
        candidate, base = tally.candidate_values[: len(differences)], tally.base_values[: len(differences)]
        base += [] if tally.baseline is None else [tally.baseline]
        means = [sum(arm) / len(arm) for arm in (base, candidate)]
        seen[tally.id] = (means[1] - means[0], 1 / len(base) + 1 / len(candidate))
        if freedom := len(base) + len(candidate) - 2:
            squares = sum(
                (value - mean) ** 2 for arm, mean in zip((base, candidate), means, strict=True) for value in arm
            )
            spreads.append(squares / freedom)
    if not spreads:
        return {}
    noise = fmean(spreads)
    signal = fmean(difference**2 - noise * share for difference, share in seen.values())
    if signal <= 0:
        return {}
    return {name: d * signal / (signal + noise * share) for name, (d, share) in seen.items() if d}
