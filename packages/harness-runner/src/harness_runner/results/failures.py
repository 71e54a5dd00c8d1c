"""Scores the documents that got no response, where `max_failed` allows some. They are wrong."""

import math
import statistics
from collections.abc import Sequence

import attrs

from harness_runner.results.outcome import Sample, TaskResult
from harness_runner.results.ranges import declared_range
from harness_tasks import Score, ScoredSample


def with_failures_wrong(task: TaskResult, scores: Sequence[Score]) -> tuple[Sample, ...]:
    """`scores` are the other documents'. One that has no worst value is left unscored."""
    samples = task.samples
    answered = [one for sample in samples if not sample.failure for one in sample.scored]
    worst: dict[str, dict[str, float | None]] = {}
    for score in scores:
        own = [one.metrics.get(score.metric) for one in answered if one.filter == score.filter]
        values = [value for value in own if value is not None]
        worst.setdefault(score.filter, {})[score.metric] = _worst_value(task, score, values)

    def as_wrong(sample: Sample) -> Sample:
        scored = (
            ScoredSample(
                sample.example.doc_id,
                name,
                [draws[0] for draws in sample.answers],
                {metric: value for metric, value in values.items() if value is not None},
                declined=tuple(metric for metric, value in values.items() if value is None),
                notes=dict.fromkeys([*values][:1], f"No response: {sample.failure}"),
            )
            for name, values in worst.items()
        )
        return Sample(sample.example, sample.responses, tuple(scored))

    return tuple(as_wrong(sample) if sample.failure else sample for sample in samples)


def without_partial_values(scores: Sequence[Score], samples: Sequence[Sample]) -> tuple[Score, ...]:
    """A score that cannot count the failures has no value. The others' alone could flatter."""
    failed = next(sample for sample in samples if sample.failure)
    lacking = {(metric, one.filter) for one in failed.scored for metric in one.declined}
    return tuple(
        attrs.evolve(s, value=None, stderr=None) if (s.metric, s.filter) in lacking else s
        for s in scores
    )


def _worst_value(task: TaskResult, score: Score, values: Sequence[object]) -> float | None:
    if declared := declared_range(task.task_config, score.metric):
        return max(declared) if score.higher_is_better is False else min(declared)
    numbers = [v for v in values if isinstance(v, int | float) and not math.isnan(v)]
    if not numbers or score.value is None or score.higher_is_better is False or min(numbers) < 0:
        return None
    is_mean = math.isclose(statistics.fmean(numbers), score.value)
    return 0.0 if is_mean else None
