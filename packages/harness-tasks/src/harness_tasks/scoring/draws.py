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
    higher_is_better,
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
        declared = declaration(spec, metric, parents.get(metric))
        values = [one.values[metric] for one in draws if metric in one.values]
        if all(value is None for value in values):
            result.values[metric] = None
        elif aggregation_of(declared, registry) == "mean":
            result.values[metric] = mean(_marks(spec, registry, metric, declared, values))
        else:
            result.values[metric] = {DRAWS: [value for value in values if value is not None]}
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
    declared = spec.metrics[0]
    first = declared.name
    all_marks = [
        [*map(float, _marks(spec, registry, first, declared, own))]
        for own in ([one.values.get(first) for one in draws.grades] for draws in documents)
    ]
    if any(mark < 0 or mark > 1 + _ROUNDING for marks in all_marks for mark in marks):
        passes = {}  # On another scale, 1 does not mean right.

    def values(draws: Draws, marks: Sequence[float]) -> dict[str, float]:
        count, wrong = len(marks), sum(not mark >= 1 for mark in marks)
        if count != spec.repeats:  # None is scored, or a filter has chosen among them.
            return {}
        found = {name: 1 - math.comb(wrong, k) / math.comb(count, k) for name, k in passes.items()}
        return found | dict.fromkeys(majority, marks[_winner(draws, first)])

    return [values(*both) for both in zip(documents, all_marks, strict=True)]


def _marks(
    spec: TaskSpec,
    registry: Registry,
    metric: str,
    declared: MetricSpec | None,
    values: Sequence[Any],
) -> list[float]:
    """A draw with no value gets the worst, so that it is no gain. Empty where none has one."""
    scored = [value for value in values if value is not None]
    if len(scored) in (0, len(values)):
        return scored
    options = declared.options if declared and declared.kind == "judge" else {}
    scale = options.get("scale") or (options.get("verdicts") or {}).values() or (0, 1)
    worse = max if higher_is_better(spec, metric, registry, declared) is False else min
    worst = worse(*scale, *scored)
    return [worst if value is None else value for value in values]


def _winner(draws: Draws, metric: str) -> int:
    """The first draw with the commonest answer. One in which none was found casts no vote."""
    votes: dict[int, Hashable] = {}
    for index, (filtered, grades) in enumerate(zip(draws.filtered, draws.grades, strict=True)):
        answer = grades.answers.get(metric, repr(filtered))
        is_blank = isinstance(filtered, str) and not filtered.strip()
        if not (is_blank or index in draws.unread or isinstance(answer, Unextracted)):
            votes[index] = answer
    counts = Counter(votes.values())
    return max(votes, key=lambda index: counts[votes[index]], default=0)
