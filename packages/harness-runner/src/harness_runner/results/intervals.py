"""Intervals for a single score."""

import math
from statistics import NormalDist

import attrs

from harness_tasks import Score

Z_95 = NormalDist().inv_cdf(0.975)
_IN_BITS = ("bits_per_byte", "target_bpb")


def is_bounded(metric: str, value: float) -> bool:
    """Whether it is a score between 0 and 1. Bits per byte may lie there only by chance."""
    return 0 <= value <= 1 and metric not in _IN_BITS


def interval_of(score: Score) -> tuple[float, float] | None:
    """The 95% interval."""
    if score.interval or score.value is None or score.stderr is None:
        return score.interval
    return score_interval(score.value, score.stderr, score.clusters or score.scored)


def score_interval(value: float, stderr: float, units: int) -> tuple[float, float]:
    """Wilson's where the standard error is a proportion's, so that 0 of 20 is not 0 ± 0."""
    spread = value * (1 - value)
    if units > 1 and spread >= 0 and math.isclose(stderr**2 * (units - 1), spread):
        pull = Z_95**2 / units
        reach = math.sqrt(pull * (spread + pull / 4))
        centre = value + pull / 2
        return max(centre - reach, 0) / (1 + pull), (centre + reach) / (1 + pull)
    return value - Z_95 * stderr, value + Z_95 * stderr


def after_stopping(score: Score, alpha_share: float) -> Score:
    """With an interval that covers the true score 95% of the time, wherever the run stops."""
    from scipy import special

    value, stderr, alpha = score.value, score.stderr, 0.025 * alpha_share
    units = float(score.clusters or score.scored)
    if value is None or stderr is None or units < 2:
        return score
    if not is_bounded(score.metric, value):
        reach = float(special.stdtrit(units - 1, 1 - alpha)) * stderr
        ends = value - reach, value + reach
        if score.metric.endswith("perplexity") and value > 0:  # Its logarithm is the mean.
            ends = value * math.exp(-reach / value), value * math.exp(min(reach / value, 700))
        return attrs.evolve(score, interval=ends if reach else None)
    # Clopper and Pearson's, on as many independent documents as would give this error.
    size = min(units, value * (1 - value) / stderr**2 + 1) if stderr else units
    right, wrong = value * size, (1 - value) * size
    low = float(special.betaincinv(right, wrong + 1, alpha)) if right else 0.0
    high = float(special.betaincinv(right + 1, wrong, 1 - alpha)) if wrong else 1.0
    return attrs.evolve(score, interval=(low, high))
