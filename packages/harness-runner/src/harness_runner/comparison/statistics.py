"""Paired tests and intervals. They know of numbers only."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

Aggregate = Callable[[Sequence[Any]], float]
_FEWEST_RESAMPLES, _MOST_RESAMPLES = 200, 2000
_VALUES_DRAWN = 1_000_000
ROUNDING_SHARE = 1e-4
"""Other kernels or processors can move every log-likelihood the same way, by less than this."""
_LARGEST_SCALED = 710.0  # The asinh of about the largest float.


@attrs.frozen
class McNemar:
    """The exact test for right and wrong answers."""

    documents: int
    down: int
    """How many documents went from 1 to 0."""
    up: int

    name = "exact McNemar"

    @property
    def p_value(self) -> float:
        """One-sided, in the direction in which the score moved."""
        return float(special.bdtr(min(self.down, self.up), self.down + self.up, 0.5))

    @property
    def as_t_test(self) -> "TTest":
        changed, difference = self.up + self.down, (self.up - self.down) / self.documents
        variance = (changed / self.documents - difference**2) / max(self.documents - 1, 1)
        return TTest(difference, math.sqrt(variance), changed, self.documents)

    def limits(self, alpha: float) -> tuple[float, float]:
        """Bonett and Price's, which stay sound when few documents flip."""
        size = self.documents + 2
        down, up = (self.down + 1) / size, (self.up + 1) / size
        reach = float(special.ndtri(1 - alpha)) * math.sqrt((down + up - (up - down) ** 2) / size)
        return max(up - down - reach, -1.0), min(up - down + reach, 1.0)


@attrs.frozen
class TTest:
    """A difference over its standard error, read against Student's t.

    Where that error is bootstrapped, the resamples' own percentiles would raise too many alarms on
    a small task, and would need far more resamples at the low error rate of each of many tasks.
    """

    difference: float
    stderr: float
    changed: int
    """How many units have another value."""
    units: float
    """How many independent ones there are: documents, or clusters of them."""
    start: float | None = None
    """The score before, where difference and stderr are bootstrapped from the scores' asinh.

    That is near the logarithm of a large score. On its own scale a perplexity that has grown a
    thousandfold has so wide an error that it would pass.
    """

    @property
    def name(self) -> str:
        return "paired t-test" if self.start is None else "paired bootstrap"

    @property
    def p_value(self) -> float:
        """One-sided, and never below the chance that every changed unit fell the same way."""
        if not self.difference:
            return 1.0
        t = abs(self.difference) / self.stderr if self.stderr else math.inf
        return max(float(special.stdtr(self._freedom, -t)), 0.5**self.changed)

    @property
    def as_t_test(self) -> "TTest":
        return self

    def limits(self, alpha: float) -> tuple[float, float]:
        reach = float(special.stdtrit(self._freedom, 1 - alpha)) * self.stderr
        return self.unscaled(self.difference - reach), self.unscaled(self.difference + reach)

    def unscaled(self, step: float) -> float:
        """In the score's own units."""
        if self.start is None or not step:
            return step
        return math.sinh(min(_scaled(self.start) + step, _LARGEST_SCALED)) - self.start

    def grown(self, factor: float) -> "TTest":
        """What so many times the documents would give, if they were like these."""
        stderr, changed = self.stderr / math.sqrt(factor), round(self.changed * factor)
        return attrs.evolve(self, stderr=stderr, changed=changed, units=self.units * factor)

    @property
    def _freedom(self) -> float:
        """Few changed units, and few resamples, both leave the standard error uncertain."""
        of_resamples = 0 if self.start is None else 1 / _FEWEST_RESAMPLES
        return 1 / (1 / max(self.changed - 1, 1) + of_resamples)


Test = McNemar | TTest


def margin(test: Test, alpha: float, direction: int, largest_step: float) -> float:
    """How far the true difference may lie above (1) or below (-1) the one that was seen.

    A kind of change that is rare may be missing from the sample, and so from its standard error.
    The margin allows for as much of it as could hide there, each of size `largest_step`. For right
    and wrong answers that comes to the exact binomial bound.
    """
    t = test.as_t_test
    freedom = max((t.units if largest_step else t.changed) - 1, 1)
    reach = float(special.stdtrit(freedom, 1 - alpha)) * t.stderr
    spread = t.unscaled(t.difference + direction * reach) - t.unscaled(t.difference)
    hidden = largest_step * (1 - math.pow(alpha, 1 / t.units))
    return hidden / 2 + math.hypot(spread, hidden / 2)


def paired_test(
    before: Sequence[Any],
    after: Sequence[Any],
    aggregate: Aggregate | None = None,
    clusters: Sequence[int] | None = None,
) -> Test | None:
    """`aggregate` turns the documents' values into the score; None means their mean."""
    size = len(before)
    units = np.unique(clusters, return_inverse=True)[1] if clusters else np.arange(size)
    count = int(units.max()) + 1
    if aggregate:
        return _bootstrap(before, after, aggregate, units)
    old, new = np.array(before, dtype=float), np.array(after, dtype=float)
    if count == size and np.isin([old, new], (0, 1)).all():
        return McNemar(size, int((old > new).sum()), int((old < new).sum()))
    with np.errstate(all="ignore"):
        sums = np.bincount(units, np.where(old == new, 0, new - old))
        difference, changed = float(sums.sum()) / size, int(np.count_nonzero(sums))
        spread = float(np.linalg.norm(sums - np.bincount(units) * difference)) / size
    if not math.isfinite(spread) or (changed and count < 2):
        return None
    difference = _beyond_rounding(difference, float(np.abs(old).mean()))
    return TTest(difference, spread * math.sqrt(count / max(count - 1, 1)), changed, count)


def averaged(tests: Sequence[Test], weights: Sequence[float]) -> Test:
    """The test of a weighted mean of independent scores. The weights sum to 1."""
    exact = [test for test in tests if isinstance(test, McNemar)]
    total = sum(test.documents for test in exact)
    if len(exact) == len(tests) and np.allclose(weights, [t.documents / total for t in exact]):
        return McNemar(*map(sum, zip(*map(attrs.astuple, exact), strict=True)))
    parts = [(_in_own_units(test.as_t_test), w) for test, w in zip(tests, weights, strict=True)]
    return TTest(
        sum(part.difference * weight for part, weight in parts),
        math.hypot(*(part.stderr * weight for part, weight in parts)),
        sum(part.changed for part, _ in parts),
        min(part.units / weight for part, weight in parts),  # A change hides best in the sparsest.
    )


def _bootstrap(
    before: Sequence[Any], after: Sequence[Any], aggregate: Aggregate, units: Any
) -> TTest | None:
    members: list[list[int]] = [[] for _ in range(units.max() + 1)]
    for index, unit in enumerate(units.tolist()):
        members[unit].append(index)

    def difference(drawn: Any) -> float:
        picked = [index for unit in drawn.tolist() for index in members[unit]]
        old, new = (_scaled(aggregate([side[i] for i in picked])) for side in (before, after))
        return new - old

    count, start = len(members), aggregate(before)
    changed = sum(any(_listed(before[i]) != _listed(after[i]) for i in ids) for ids in members)
    if not changed:
        return TTest(0.0, 0.0, 0, count, start)
    if count < 2:
        return None
    resamples = min(max(_VALUES_DRAWN // len(before), _FEWEST_RESAMPLES), _MOST_RESAMPLES)
    generator = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        values = [difference(generator.integers(count, size=count)) for _ in range(resamples)]
        # Resampling understates the variance by (count - 1) / count.
        stderr = float(np.std(values, ddof=1)) * math.sqrt(count / (count - 1))
    if not math.isfinite(stderr):
        return None
    found = _beyond_rounding(difference(np.arange(count)), min(abs(start), 1))
    return TTest(found, stderr, changed, count, start)


def _beyond_rounding(difference: float, size: float) -> float:
    return 0.0 if abs(difference) < ROUNDING_SHARE * size < math.inf else difference


def _in_own_units(test: TTest) -> TTest:
    step = test.difference or test.stderr
    slope = test.unscaled(step) / step if step else 1.0
    return TTest(test.difference * slope, test.stderr * slope, test.changed, test.units)


def _scaled(score: float) -> float:
    return min(math.asinh(score), _LARGEST_SCALED)


def _listed(item: Any) -> Any:
    """As JSON gives it back."""
    return [_listed(part) for part in item] if isinstance(item, list | tuple) else item
