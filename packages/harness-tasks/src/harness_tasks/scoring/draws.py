"""Joins the graded draws of each document: their mean, pass@k and maj@k."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from harness_tasks.files.spec import MetricSpec, TaskSpec
from harness_tasks.scoring.aggregations import mean
from harness_tasks.scoring.filters import Unextracted
from harness_tasks.scoring.graders import Grades
from harness_tasks.scoring.registry import (
    Registry,
    aggregation_of,
    declaration,
    majority_name,
    pass_names,
)
from harness_tasks.scoring.summary import DRAWS

_ROUNDING = 1e-6


class Draws(NamedTuple):
    """One document's draws."""

    filtered: Sequence[Any]
    grades: Sequence[Grades]
    unread: Collection[int]
    """The indices of those in which a filter found no answer."""


def joined(
    spec: TaskSpec, registry: Registry, parents: Mapping[str, MetricSpec], draws: Sequence[Grades]
) -> Grades:
    """Each metric's mean over the draws; or all their values, where it does not aggregate so."""
    result = Grades({}, {}, {}, {name for one in draws for name in one.incidents})
    for metric in dict.fromkeys(name for one in draws for name in one.values):
        items = [one.values[metric] for one in draws if one.values.get(metric) is not None]
        is_mean = aggregation_of(declaration(spec, metric, parents.get(metric)), registry) == "mean"
        result.values[metric] = (mean(items) if is_mean else {DRAWS: items}) if items else None
        notes = [(n, one.notes[metric]) for n, one in enumerate(draws, 1) if metric in one.notes]
        if notes:
            result.notes[metric] = "\n".join(f"Draw {n}: {note}" for n, note in notes)
        if all(isinstance(one.answers.get(metric), Unextracted) for one in draws):
            result.answers[metric] = Unextracted()
    return result


def passes_and_majority(
    spec: TaskSpec, registry: Registry, documents: Sequence[Draws]
) -> list[dict[str, float]]:
    """Each document's pass@k and maj@k. The first metric decides which draws are right."""
    passes, majority = pass_names(spec, registry), majority_name(spec, registry)
    if not majority:
        return [{} for _ in documents]
    first = spec.metrics[0].name
    all_marks = [_marks([one.values.get(first) for one in draws.grades]) for draws in documents]
    if any(mark < 0 or mark > 1 + _ROUNDING for marks in all_marks for mark in marks):
        passes = {}  # On another scale, 1 does not mean right.

    def values(draws: Draws, marks: Sequence[float]) -> dict[str, float]:
        count, wrong = len(marks), sum(not mark >= 1 for mark in marks)
        sizes = {name: k for name, k in passes.items() if k <= count}
        found = {name: 1 - math.comb(wrong, k) / math.comb(count, k) for name, k in sizes.items()}
        return found | dict.fromkeys(majority, marks[_winner(draws, first)]) if marks else {}

    return [values(*both) for both in zip(documents, all_marks, strict=True)]


def _marks(values: Sequence[Any]) -> list[float]:
    """Empty where no draw has a value."""
    marks = [math.nan if value is None else float(value) for value in values]
    return marks if any(value is not None for value in values) else []


def _winner(draws: Draws, metric: str) -> int:
    """The first draw with the commonest answer. One in which none was found casts no vote."""
    votes: dict[int, Hashable] = {}
    for index, (filtered, grades) in enumerate(zip(draws.filtered, draws.grades, strict=True)):
        answer = grades.answers.get(metric, repr(filtered))
        if index not in draws.unread and not isinstance(answer, Unextracted):
            votes[index] = answer
    counts = Counter(votes.values())
    return max(votes, key=lambda index: counts[votes[index]], default=0)
