"""How each score of a task, a slice or a group moved between two runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs

from harness_runner.comparison.documents import SamplePair
from harness_runner.comparison.statistics import (
    ROUNDING_SHARE,
    Aggregate,
    Test,
    averaged,
    paired_test,
)
from harness_runner.results.intervals import is_bounded
from harness_runner.results.outcome import Sample, ScoreKey, TaskResult, valued
from harness_runner.results.ranges import declared_range
from harness_runner.results.words import label
from harness_tasks import BUILTINS, Breakdown, Score, Slice, slice_of

Aggregators = Callable[[str], Aggregate | None]
"""By metric. None stands for the mean."""


@attrs.frozen
class Flip:
    """A document whose own score changed."""

    task: str
    before: Sample
    after: Sample
    size: float


@attrs.frozen(kw_only=True)
class Change:
    metric: str
    filter: str
    higher_is_better: bool | None
    gated_by_default: bool = True
    before: float
    after: float
    documents: int
    unscored: int = 0
    """Documents that are left out, because a run gave them no value."""
    test: Test | None = None
    """None where the documents cannot be paired, or the score cannot be rebuilt from them."""
    worse: Sequence[Flip] = ()
    better: Sequence[Flip] = ()
    is_bounded: bool = False
    """The score runs from 0 to 1."""
    is_right_or_wrong: bool = False
    lost: int = 0
    """Documents that have a value only in the earlier run."""
    lost_are_wrong: bool = False
    """They are counted, with the worst value."""
    unmatched: int = 0
    """Documents that the earlier run should have scored, and did not."""
    expansion: float = 1
    """How many documents each of these stands for in a group's average."""
    alpha_share: float = 1
    filled_in: "tuple[Change, Change] | None" = None
    """`harsh` and `even`, where a score with a worst value lacks a document in one run."""

    @property
    def harsh(self) -> "Change":
        """With the worst value for each document that only the earlier run scored."""
        return self.filled_in[0] if self.filled_in else self

    @property
    def even(self) -> "Change":
        """With the worst value wherever one of the runs gave none."""
        return self.filled_in[1] if self.filled_in else self

    @property
    def label(self) -> str:
        return label(self.metric, self.filter)

    @property
    def difference(self) -> float:
        return 0.0 if self.after == self.before else self.after - self.before

    @property
    def drop(self) -> float:
        """How much worse it got. Negative for an improvement."""
        return self.difference if self.higher_is_better is False else -self.difference

    @property
    def p_value(self) -> float | None:
        """One-sided. Like the interval, it allows for an early stop."""
        return min(self.test.p_value / self.alpha_share, 1.0) if self.test else None

    def interval(self, alpha: float = 0.025) -> tuple[float, float] | None:
        return self.test.limits(alpha * self.alpha_share) if self.test else None


@attrs.frozen
class Measure:
    """A score that two results of a task share, which can be taken over any of their documents."""

    task: TaskResult
    old: Score
    new: Score
    aggregate: Aggregate | None
    is_rebuilt: bool
    """`aggregate` gives back both runs' own scores. Without that it is not trusted."""

    def change(self, pairs: Sequence[SamplePair]) -> Change | None:
        """Over those of the documents that have a value in both runs."""
        if not self.is_rebuilt:
            return None
        key = (self.new.metric, self.new.filter)
        rows = [(item_of(pair[0], *key), item_of(pair[1], *key), pair) for pair in pairs]
        rows = [row for row in rows if row[0] is not None or row[1] is not None]
        scale = None if self.aggregate else declared_range(self.task.task_config, key[0])
        # A task's own code may skip, in both runs, the documents that its metric does not apply to.
        due = len(pairs) if scale else len(rows)
        is_share = not self.aggregate and all(
            is_bounded(key[0], value) for row in rows for value in row[:2] if value is not None
        )
        unpaired = unpaired_change(self.old, self.new)
        common = attrs.evolve(
            unpaired,
            is_bounded=unpaired.is_bounded if self.aggregate else is_share,
            lost=sum(new is None for _, new, _ in rows),
            unmatched=due - sum(old is not None for old, _, _ in rows),
            expansion=self.task.expansion,
            alpha_share=self.task.alpha_share,
        )
        both = [row for row in rows if row[0] is not None and row[1] is not None]
        plain = self._over(both, len(pairs), common)
        worst = 0.0 if is_share and self.new.higher_is_better is not False else None
        if scale:
            worst = scale[self.new.higher_is_better is False]
        if worst is None or len(both) == len(rows):
            return plain
        rows = [(old, worst if new is None else new, pair) for old, new, pair in rows]
        harsh, even = (
            self._over(own, len(pairs), attrs.evolve(common, lost_are_wrong=True))
            for own in (
                [row for row in rows if row[0] is not None],
                [(worst if old is None else old, new, pair) for old, new, pair in rows],
            )
        )
        return attrs.evolve(plain or common, filled_in=(harsh, even)) if harsh and even else plain

    def _over(
        self, rows: Sequence[tuple[Any, Any, SamplePair]], asked: int, common: Change
    ) -> Change | None:
        if not rows:
            return None
        before, after, kept = ([*column] for column in zip(*rows, strict=True))
        steps = [(self._step(old, new), pair) for old, new, pair in rows if old != new]
        up = [Flip(self.task.name, *pair, step) for step, pair in steps if step > 0]
        down = [Flip(self.task.name, *pair, -step) for step, pair in steps if step < 0]
        worse, better = (up, down) if common.higher_is_better is False else (down, up)
        is_share = common.is_bounded and not self.aggregate
        with _may_refuse():
            return attrs.evolve(
                common,
                before=(self.aggregate or _mean)(before),
                after=(self.aggregate or _mean)(after),
                documents=len(before),
                unscored=asked - len(before),
                test=paired_test(before, after, self.aggregate, _clusters(kept)),
                worse=worse,
                better=better,
                is_right_or_wrong=is_share and {*before, *after} <= {0, 1},
            )
        return None

    def _step(self, old: Any, new: Any) -> float:
        """How the score would move if the task had only this document."""
        with _may_refuse():
            if self.aggregate:
                old, new = self.aggregate([old]), self.aggregate([new])
            return 0.0 if math.isclose(old, new, rel_tol=ROUNDING_SHARE) else float(new - old)
        return 0.0


def measures_of(
    before: TaskResult, after: TaskResult, aggregators: Aggregators | None = None
) -> list[Measure]:
    """Without `aggregators`, a task's own aggregation is tried as a mean."""
    earlier, measures = valued(before.scores), []
    for key, new in valued(after.scores).items():
        if old := earlier.get(key):
            named = aggregators(new.metric) if aggregators else _builtin(after.task_config, key[0])
            fitting = [
                aggregate
                for aggregate in dict.fromkeys([named, None])
                if _rebuilds(aggregate, before, old) and _rebuilds(aggregate, after, new)
            ]
            measures.append(Measure(after, old, new, next(iter(fitting), None), bool(fitting)))
    return measures


def is_aggregated_differently(measure: Measure, before: TaskResult, after: TaskResult) -> bool:
    """Today's aggregation gives back only one of the scores, as with an older median."""
    if measure.is_rebuilt or not (aggregate := _builtin(after.task_config, measure.new.metric)):
        return False
    fits = {_rebuilds(aggregate, before, measure.old), _rebuilds(aggregate, after, measure.new)}
    return fits == {True, False}


def task_changes(
    measures: Sequence[Measure], pairs: Sequence[SamplePair]
) -> dict[ScoreKey, Change]:
    """A score that can be rebuilt is taken over the pairs alone."""
    changes = (m.change(pairs) or unpaired_change(m.old, m.new) for m in measures)
    return {(change.metric, change.filter): change for change in changes}


def slice_changes(
    measures: Sequence[Measure], pairs: Sequence[SamplePair], by: Breakdown
) -> Iterator[tuple[Slice, Change]]:
    """Each slice with a change, score by score."""
    parts = defaultdict(list)
    for pair in pairs:
        parts[slice_of(pair[1].example.doc, by.columns)].append(pair)
    for measure in measures:
        for part in by.slices:
            if change := measure.change(parts[part.value]):
                yield part, change


def group_change(parts: Sequence[Change], by_size: bool) -> Change:
    """One score's change in each of a group's tasks, averaged as the group averages."""
    sizes = [part.documents * part.expansion if by_size else 1 for part in parts]
    weights = [size / sum(sizes) for size in sizes]
    tests = [part.test for part in parts if part.test]
    directions = {part.higher_is_better for part in parts}
    filled_in = None
    if any(part.filled_in for part in parts):
        harsh, even = [part.harsh for part in parts], [part.even for part in parts]
        filled_in = group_change(harsh, by_size), group_change(even, by_size)
    return attrs.evolve(
        parts[0],
        higher_is_better=directions.pop() if len(directions) == 1 else None,
        before=sum(part.before * weight for part, weight in zip(parts, weights, strict=True)),
        after=sum(part.after * weight for part, weight in zip(parts, weights, strict=True)),
        documents=sum(part.documents for part in parts),
        unscored=sum(part.unscored for part in parts),
        test=averaged(tests, weights) if len(tests) == len(parts) else None,
        worse=[flip for part in parts for flip in part.worse],
        better=[flip for part in parts for flip in part.better],
        is_bounded=all(part.is_bounded for part in parts),
        is_right_or_wrong=all(part.is_right_or_wrong for part in parts),
        lost=sum(part.lost for part in parts),
        lost_are_wrong=all(part.lost_are_wrong for part in parts if part.lost),
        unmatched=sum(part.unmatched for part in parts),
        alpha_share=min(part.alpha_share for part in parts),
        filled_in=filled_in,
    )


def unpaired_change(old: Score, new: Score) -> Change:
    assert old.value is not None
    assert new.value is not None
    return Change(
        metric=new.metric,
        filter=new.filter,
        higher_is_better=new.higher_is_better,
        gated_by_default=new.gated_by_default,
        before=old.value,
        after=new.value,
        documents=new.scored,
        is_bounded=is_bounded(new.metric, old.value),
        lost=max(new.unscored - old.unscored, 0),
    )


def item_of(sample: Sample, metric: str, filter: str) -> Any:
    """What the document gives to the score, or None."""
    for scored in sample.scored:
        if scored.filter == filter:
            item = scored.metrics.get(metric)
            return None if isinstance(item, float) and math.isnan(item) else item
    return None


def _clusters(pairs: Sequence[SamplePair]) -> list[int] | None:
    """By the later run, or else by the earlier, since only one of them may have saved them."""
    for side in (1, 0):
        found = [c for pair in pairs if (c := pair[side].example.cluster) is not None]
        if len(found) == len(pairs):
            return found
    return None


def _builtin(task_config: Mapping[str, Any], metric: str) -> Aggregate | None:
    """The aggregation that a saved task names, if it is one of ours. Never the task's own code."""
    name = known.aggregation if (known := BUILTINS.metrics.get(metric)) else "mean"
    for declared in task_config.get("metric_list") or ():
        if declared.get("metric") == metric:
            name = str(declared.get("aggregation") or name)
    found = BUILTINS.aggregations.get(name)
    return found.value if found and name not in ("mean", "nanmean") else None


def _rebuilds(aggregate: Aggregate | None, task: TaskResult, score: Score) -> bool | None:
    """None where the saved values cannot be aggregated."""
    items = [item_of(sample, score.metric, score.filter) for sample in task.samples]
    with _may_refuse():
        value = (aggregate or _mean)([item for item in items if item is not None])
        return math.isclose(value, score.value or 0, rel_tol=1e-6, abs_tol=1e-12)
    return None


def _may_refuse() -> suppress:
    """A task's own aggregation may fail on part of the task. Its score is then untested."""
    return suppress(Exception)


def _mean(items: Sequence[Any]) -> float:
    return math.fsum(items) / len(items)
