"""Paired tests and intervals. They know of numbers only."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

Aggregate = Callable[[Sequence[Any]], float]
_Z = float(special.ndtri(0.975))  # Every interval is a 95% one.
_FEWEST_RESAMPLES, _MOST_RESAMPLES = 200, 2000
_VALUES_DRAWN = 1_000_000
_LARGEST_SCALED = 710.0  # The asinh of about the largest float.


@attrs.frozen
class McNemar:
    """The exact test for right and wrong answers."""

    documents: int
    ones_before: int
    down: int
    """How many documents went from 1 to 0."""
    up: int

    name = "exact McNemar"

    @property
    def p_value(self) -> float:
        """One-sided, in the direction in which the score moved."""
        return float(special.bdtr(min(self.down, self.up), self.down + self.up, 0.5))

    @property
    def interval(self) -> tuple[float, float]:
        """Bonett and Price's, which stays sound when few documents flip."""
        size = self.documents + 2
        down, up = (self.down + 1) / size, (self.up + 1) / size
        reach = _Z * math.sqrt((down + up - (up - down) ** 2) / size)
        return max(up - down - reach, -1.0), min(up - down + reach, 1.0)

    def smallest_drop(self, alpha: float, higher_is_better: bool) -> float | None:
        """The least that would be significant, beside the gains seen. None where none would be."""
        gains = self.up if higher_is_better else self.down
        right = self.ones_before if higher_is_better else self.documents - self.ones_before
        losses = np.arange(gains, right + 1)
        enough = losses[special.bdtr(gains, losses + gains, 0.5) <= alpha]
        return float(enough[0] - gains) / self.documents if len(enough) else None


@attrs.frozen
class Bootstrap:
    """A difference over its bootstrapped standard error, read against Student's t.

    The percentiles of the resamples would raise too many alarms on a small task, and would need
    far more resamples at the low error rate that each of many tasks gets.
    """

    difference: float
    stderr: float
    changed: int
    """How many documents have another value."""
    start: float | None = None
    """The score before, where difference and stderr are those of the scores' asinh.

    That is near the logarithm of a large score. On its own scale a perplexity that has grown a
    thousandfold has so wide an error that it would pass.
    """

    name = "paired bootstrap"

    @property
    def p_value(self) -> float:
        """One-sided, and never below the chance that every changed document fell the same way."""
        if not self.difference:
            return 1.0
        t = abs(self.difference) / self.stderr if self.stderr else math.inf
        return max(float(special.stdtr(self._freedom, -t)), 0.5**self.changed)

    @property
    def interval(self) -> tuple[float, float]:
        reach = float(special.stdtrit(self._freedom, 0.975)) * self.stderr
        return self.unscaled(self.difference - reach), self.unscaled(self.difference + reach)

    def smallest_drop(self, alpha: float, higher_is_better: bool) -> float | None:
        if 0.5**self.changed > alpha:
            return None
        reach = float(special.stdtrit(self._freedom, 1 - alpha)) * self.stderr
        return abs(self.unscaled(-reach if higher_is_better else reach))

    def unscaled(self, step: float) -> float:
        """In the score's own units."""
        if self.start is None or not step:
            return step
        return math.sinh(min(_scaled(self.start) + step, _LARGEST_SCALED)) - self.start

    @property
    def _freedom(self) -> float:
        """Few changed documents, and few resamples, both leave the standard error uncertain."""
        return 1 / (1 / max(self.changed - 1, 1) + 1 / _FEWEST_RESAMPLES)


Test = McNemar | Bootstrap


def paired_test(
    before: Sequence[Any], after: Sequence[Any], aggregate: Aggregate | None = None
) -> Test | None:
    """`aggregate` turns the documents' values into the score; None means their mean."""
    size = len(before)
    if aggregate is None:
        old, new = np.array(before, dtype=float), np.array(after, dtype=float)
        if ((old == 0) | (old == 1)).all() and ((new == 0) | (new == 1)).all():
            return McNemar(size, int(old.sum()), int((old > new).sum()), int((old < new).sum()))
        steps = new - old
        return _bootstrap(lambda rows: float(steps[rows].mean()), size, int((old != new).sum()))

    def difference(rows: Any) -> float:
        picked = rows.tolist()
        old, new = (_scaled(aggregate([side[i] for i in picked])) for side in (before, after))
        return new - old

    changed = sum(_listed(old) != _listed(new) for old, new in zip(before, after, strict=True))
    test = _bootstrap(difference, size, changed)
    return test and attrs.evolve(test, start=aggregate(before))


def averaged(tests: Sequence[Test], weights: Sequence[float]) -> Test:
    """The test of a weighted mean of independent scores. The weights sum to 1."""
    exact = [test for test in tests if isinstance(test, McNemar)]
    total = sum(test.documents for test in exact)
    if len(exact) == len(tests) and np.allclose(weights, [t.documents / total for t in exact]):
        return McNemar(*map(sum, zip(*map(attrs.astuple, exact), strict=True)))
    parts = [(_as_bootstrap(test), weight) for test, weight in zip(tests, weights, strict=True)]
    return Bootstrap(
        sum(part.difference * weight for part, weight in parts),
        math.hypot(*(part.stderr * weight for part, weight in parts)),
        sum(part.changed for part, _ in parts),
    )


def score_interval(value: float, stderr: float, documents: int) -> tuple[float, float]:
    """Wilson's where the standard error is a proportion's, so that 0 of 20 is not 0 ± 0."""
    spread = value * (1 - value)
    if documents > 1 and spread >= 0 and math.isclose(stderr**2 * (documents - 1), spread):
        pull = _Z**2 / documents
        reach = math.sqrt(pull * (spread + pull / 4))
        centre = value + pull / 2
        return max(centre - reach, 0) / (1 + pull), (centre + reach) / (1 + pull)
    return value - _Z * stderr, value + _Z * stderr


def _bootstrap(difference: Callable[[Any], float], size: int, changed: int) -> Bootstrap | None:
    if not changed:
        return Bootstrap(0.0, 0.0, 0)
    if size < 2:
        return None
    from scipy import stats  # A second to import, which right and wrong answers never need.

    rows = np.arange(size)
    with np.errstate(all="ignore"):
        resampled = stats.bootstrap(
            (rows,),
            difference,
            n_resamples=min(max(_VALUES_DRAWN // size, _FEWEST_RESAMPLES), _MOST_RESAMPLES),
            batch=max(_VALUES_DRAWN // size, 1),
            vectorized=False,
            method="percentile",
            rng=0,
        )
    # Resampling understates the variance by (size - 1) / size.
    stderr = float(resampled.standard_error) * math.sqrt(size / (size - 1))
    return Bootstrap(difference(rows), stderr, changed) if math.isfinite(stderr) else None


def _as_bootstrap(test: Test) -> Bootstrap:
    """In the score's own units, so that it can be averaged."""
    if isinstance(test, Bootstrap):
        step = test.difference or test.stderr
        slope = test.unscaled(step) / step if step else 1.0
        return Bootstrap(test.difference * slope, test.stderr * slope, test.changed)
    # For right and wrong answers, what endless resampling would give has a closed form.
    changed, difference = test.up + test.down, (test.up - test.down) / test.documents
    variance = (changed / test.documents - difference**2) / max(test.documents - 1, 1)
    return Bootstrap(difference, math.sqrt(variance), changed)


def _scaled(score: float) -> float:
    return min(math.asinh(score), _LARGEST_SCALED)


def _listed(item: Any) -> Any:
    """As JSON gives it back."""
    return [_listed(part) for part in item] if isinstance(item, list | tuple) else item
