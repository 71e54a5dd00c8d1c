"""Scores a task's responses, whether they are fresh or saved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import attrs

import harness_tasks
from harness_config import Seeds
from harness_runner.results.failures import with_failures_wrong, without_partial_values
from harness_runner.results.intervals import after_stopping
from harness_runner.results.outcome import Counts, Sample, TaskResult
from harness_tasks import (
    Breakdown,
    Group,
    GroupScore,
    Score,
    ScoredSample,
    Scorer,
    score_group,
    seeded,
)


def scored_samples(scorer: Scorer, samples: Sequence[Sample], seeds: Seeds) -> list[Sample]:
    """One batch, through the task's filters and metrics."""
    by_document: dict[int, list[ScoredSample]] = defaultdict(list)
    if answered := [sample for sample in samples if not sample.failure]:
        with seeded(seeds):
            for one in scorer.score([s.example for s in answered], [s.answers for s in answered]):
                by_document[one.doc_id].append(one)
    return [Sample(s.example, s.responses, tuple(by_document[s.example.doc_id])) for s in samples]


def summarized(scorer: Scorer, result: TaskResult, seeds: Seeds) -> TaskResult:
    """The result, whose samples are scored, with the scores that they add up to."""

    def summary(samples: Sequence[Sample]) -> tuple[tuple[Score, ...], Breakdown | None]:
        with seeded(seeds):
            scored = [one for sample in samples for one in sample.scored]
            return scorer.summarize([sample.example for sample in samples], scored)

    samples, counts = result.samples, Counts.of(result.samples, result.counts.cached)
    if counts.failed:
        answered = [sample for sample in samples if not sample.failure]
        samples = with_failures_wrong(result, summary(answered)[0] if answered else ())
    scores, breakdown = summary(samples)
    if counts.failed:
        scores = without_partial_values(scores, samples)
    if breakdown and result.documents < result.total_documents:
        breakdown = _within(result.breakdown, breakdown)
    result = attrs.evolve(
        result,
        scores=scores,
        breakdown=breakdown,
        samples=samples,
        counts=counts,
        scorer_version=harness_tasks.__version__,
    )
    if result.stopped_early:
        scores = tuple(after_stopping(score, result.alpha_share) for score in result.scores)
        return attrs.evolve(result, scores=scores)
    return result


def scored_again(scorer: Scorer, result: TaskResult, seeds: Seeds) -> TaskResult:
    samples = tuple(scored_samples(scorer, result.samples, seeds))
    return summarized(scorer, attrs.evolve(result, samples=samples), seeds)


def group_scores(groups: Iterable[Group], tasks: Mapping[str, TaskResult]) -> dict[str, GroupScore]:
    """Of the groups that have a scored task."""
    scores = {name: task.scores for name, task in tasks.items() if task.scores}
    expansions = {name: tasks[name].expansion for name in scores}
    found = {}
    for group in (group for group in groups if scores.keys() & set(group.tasks)):
        scored = score_group(group, scores, expansions)
        members = [tasks[name] for name in group.tasks if name in scores]
        if shares := [task.alpha_share for task in members if task.stopped_early]:
            with_intervals = tuple(after_stopping(score, min(shares)) for score in scored.scores)
            scored = attrs.evolve(scored, scores=with_intervals)
        found[group.name] = scored
    return found


def _within(whole: Breakdown | None, sample: Breakdown) -> Breakdown:
    """A slice's size and its commonest answer are facts of the split, which a sample misses."""
    is_known = whole and whole.columns == sample.columns
    facts = {part.value: part for part in whole.slices} if whole and is_known else {}
    slices = []
    for part in sample.slices:
        size = facts[part.value].total_documents if part.value in facts else None
        majority = facts[part.value].majority if size else None
        slices.append(attrs.evolve(part, total_documents=size, majority=majority))
    return attrs.evolve(sample, slices=tuple(slices))
