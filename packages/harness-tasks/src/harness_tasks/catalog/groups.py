"""Groups of tasks, and their scores."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from harness_config import suggest
from harness_tasks.files import schema
from harness_tasks.files.sources import Source
from harness_tasks.files.spec import TaskSpec, version_in
from harness_tasks.scoring.registry import filter_names, may_report, metric_names
from harness_tasks.scoring.scores import GroupScore, Score

GROUP_KEYS = (
    "group",
    "group_alias",
    "task",
    "tag",
    "aggregate_metric_list",
    "metadata",
    "main_metrics",
)


@attrs.frozen(kw_only=True)
class Average:
    """One entry of aggregate_metric_list."""

    metric: str
    aggregation: Literal["mean"] = "mean"
    weight_by_size: bool = True
    filter_list: tuple[str, ...] | None = None


@attrs.frozen(kw_only=True)
class _GroupKeys:
    group_alias: str | None = None
    aggregate_metric_list: tuple[Average, ...] = ()
    main_metrics: dict[str, Any] = attrs.field(factory=dict)
    metadata: dict[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Group:
    name: str
    path: Path
    alias: str | None
    members: tuple[str, ...]
    """The tasks and groups directly in it."""
    tasks: tuple[str, ...]
    """Every task under it."""
    averages: tuple[Average, ...]
    """Each with its filter_list filled in."""
    metadata: dict[str, Any]
    main_metrics: Mapping[str, str] = attrs.field(factory=dict)
    """For a model card, the one score to show for each member."""
    is_partial: bool = False
    """It averages a metric that some of its tasks lack, so it has no whole score to gate."""

    @property
    def version(self) -> str | None:
        return version_in(self.metadata)


def read_group(
    source: Source, members: tuple[str, ...], tasks: Sequence[TaskSpec], variant: str | None
) -> Group:
    values = {key: source.values.get(key) for key in attrs.fields_dict(_GroupKeys)}
    keys = schema.structure(source, _GroupKeys, values)
    declared, suffix = keys.aggregate_metric_list, f"@{variant}" if variant else ""
    if variant and any(spec.original for spec in tasks):  # Those have one score, acc.
        is_all = all(spec.original for spec in tasks)
        declared = tuple(
            Average(metric="acc", weight_by_size=a.weight_by_size) for a in declared[:is_all]
        )
    main_metrics = {}
    for name, metric in keys.main_metrics.items():
        if variant and name + suffix in members:
            name, metric = name + suffix, "acc" if f"{metric}".startswith("acc") else metric
        if name not in members:
            problem = f"the group has no such member{suggest(name, members)}"
            raise source.error(problem, "main_metrics", name)
        for spec in (spec for spec in tasks if spec.name == name):
            if not may_report(spec, str(metric).partition(",")[0]):
                raise source.error(f"{name} has no metric {metric!r}", "main_metrics", name)
        main_metrics[name] = str(metric)
    averages = []
    for index, average in enumerate(declared):
        try:
            averages.append(attrs.evolve(average, filter_list=_filters_of(average, tasks)))
        except schema.Invalid as error:
            raise source.error(str(error), "aggregate_metric_list", index) from None
    return Group(
        name=source.name + suffix,
        path=source.path,
        alias=keys.group_alias and keys.group_alias + suffix,
        members=members,
        tasks=tuple(spec.name for spec in tasks),
        averages=tuple(averages),
        metadata=keys.metadata,
        main_metrics=main_metrics,
        is_partial=not all(_is_covered(average, spec) for average in averages for spec in tasks),
    )


def _filters_of(average: Average, tasks: Sequence[TaskSpec]) -> tuple[str, ...]:
    """The filters to average under. A name that no task has is refused if it looks misspelt."""
    having = [spec for spec in tasks if may_report(spec, average.metric)]
    metrics = (name for spec in tasks for name in metric_names(spec))
    if not having and (near := suggest(average.metric, metrics)):
        raise schema.Invalid(f"no member has the metric {average.metric!r}{near}")
    each = [filter_names(spec) for spec in having or tasks]
    every = tuple(dict.fromkeys(name for names in each for name in names))
    for name in average.filter_list or ():
        if name not in every and (near := suggest(name, every)):
            raise schema.Invalid(f"no member has the filter {name!r}{near}")
    shared = tuple(name for name in every if all(name in names for names in each))
    return average.filter_list or shared or every


def _is_covered(average: Average, spec: TaskSpec) -> bool:
    has_filters = set(average.filter_list or ()) <= set(filter_names(spec))
    return has_filters and may_report(spec, average.metric)


def score_group(
    group: Group, scores: Mapping[str, Sequence[Score]], expansions: Mapping[str, float] = {}
) -> GroupScore:
    """Average over the group's tasks. A task without one of the values counts as missing.

    `expansions` says how many documents each evaluated one stands for, in a task that was sampled.
    """
    missing = {task for task in group.tasks if not scores.get(task)}
    valued = {
        (task, score.metric, score.filter): score
        for task in group.tasks
        for score in scores.get(task, ())
        if score.value is not None
    }
    averaged, by_size = {}, {}
    for average in group.averages:
        for name in average.filter_list or ():
            found = {task: valued.get((task, average.metric, name)) for task in group.tasks}
            missing |= {task for task, score in found.items() if score is None}
            if parts := [(s, expansions.get(task, 1)) for task, s in found.items() if s]:
                averaged[average.metric, name] = average_of(parts, average.weight_by_size)
                by_size[f"{average.metric},{name}"] = average.weight_by_size
    absent = tuple(task for task in group.tasks if task in missing)
    score = GroupScore(
        group.name,
        group.alias,
        group.version,
        group.members,
        group.tasks,
        absent,
        tuple(averaged.values()),
        by_size,
        group.main_metrics,
    )
    return with_extra_scores(score, scores, expansions)


def with_extra_scores(
    group: GroupScore, scores: Mapping[str, Sequence[Score]], expansions: Mapping[str, float]
) -> GroupScore:
    """Adds each score that is not gated by default and that all its tasks have.

    These are weighted as the group's first score is.
    """
    if group.missing or not group.scores:
        return group
    members = defaultdict(list)
    for task in group.tasks:
        for score in scores.get(task, ()):
            if not score.gated_by_default and score.value is not None:
                members[f"{score.metric},{score.filter}"].append((score, expansions.get(task, 1)))
    present = {f"{score.metric},{score.filter}" for score in group.scores}
    keys = [k for k in members if len(members[k]) == len(group.tasks) and k not in present]
    by_size = next(iter(group.weight_by_size.values()), True)
    return attrs.evolve(
        group,
        scores=(*group.scores, *(average_of(members[key], by_size) for key in keys)),
        weight_by_size={**group.weight_by_size, **dict.fromkeys(keys, by_size)},
    )


def average_of(members: Sequence[tuple[Score, float]], by_size: bool) -> Score:
    """Each member's score, with its expansion."""
    parts = [score for score, _ in members]
    weights = [score.scored * expansion if by_size else 1 for score, expansion in members]
    total = sum((part.value or 0.0) * weight for part, weight in zip(parts, weights, strict=True))
    directions = {part.higher_is_better for part in parts}
    units, scored = (sum(p.clusters or p.scored for p in parts), sum(p.scored for p in parts))
    return attrs.evolve(
        parts[0],
        value=total / sum(weights),
        stderr=_stderr(parts, weights, is_pooled=by_size and sum(weights) == scored),
        scored=scored,
        higher_is_better=directions.pop() if len(directions) == 1 else None,
        unscored=sum(part.unscored for part in parts),
        clusters=units if units < scored else None,
        interval=None,
    )


def _stderr(parts: Sequence[Score], weights: Sequence[float], is_pooled: bool) -> float | None:
    known = [(p.stderr, w) for p, w in zip(parts, weights, strict=True) if p.stderr is not None]
    if len(known) < len(parts):
        return None
    documents = sum(weights)
    if not is_pooled:
        return math.hypot(*(stderr * weight for stderr, weight in known)) / documents
    if documents == len(known):
        return None
    squares = sum((size - 1) * stderr**2 * size for stderr, size in known)
    return math.sqrt(squares / (documents - len(known)) / documents)
