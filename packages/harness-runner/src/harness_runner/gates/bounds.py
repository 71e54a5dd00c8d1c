"""The fixed bounds, `min` and `max`."""

import math
from collections.abc import Sequence
from functools import partial

from harness_runner.results.intervals import is_bounded
from harness_runner.results.verdicts import ROUNDING, Figures, Finding, Rule
from harness_tasks import Score


def check_bound(
    rule: Rule,
    score: Score,
    documents: int,
    lost: float,
    ranges: Sequence[tuple[float, float] | None],
    is_final: bool,
) -> Finding:
    """`lost` is the share of documents that lack a value, and `ranges` are the tasks' declared."""
    assert score.value is not None
    figures = Figures(
        value=score.value,
        scored=score.scored,
        unscored=max(documents - score.scored, 0),
        stderr=score.stderr,
    )
    found = partial(Finding, metric=rule.metric, filter=rule.filter, rule=rule, figures=figures)
    possible = [score.value] if is_final else score.interval or (-math.inf, math.inf)
    least, most = (extreme(possible, key=partial(_margin, rule)) for extreme in (min, max))
    if _margin(rule, most) < -ROUNDING:
        return found("regression", "breaks_bound")
    worst = 0.0 if rule.bound == "min" and is_bounded(rule.metric, score.value) else None
    if all(ranges):
        worst = min((end for own in ranges for end in own or ()), key=partial(_margin, rule))
    is_safe = not lost or (
        worst is not None and _margin(rule, least * (1 - lost) + worst * lost) >= -ROUNDING
    )
    if _margin(rule, least) >= -ROUNDING and is_safe:
        return found("pass", "meets_bound")
    if is_final:
        return found("error", "meets_bound_by_loss")
    return found("inconclusive", "may_break_bound")


def _margin(rule: Rule, value: float) -> float:
    return value - rule.limit if rule.bound == "min" else rule.limit - value
