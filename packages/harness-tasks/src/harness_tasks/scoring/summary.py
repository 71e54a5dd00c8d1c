"""A task's scores from its scored samples: overall, and by the breakdown's column."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from harness_config import HarnessError
from harness_tasks.files.cells import Document
from harness_tasks.files.functions import Function
from harness_tasks.files.spec import BreakdownSpec, MetricSpec, TaskSpec
from harness_tasks.files.templates import no_column
from harness_tasks.kinds.examples import Example
from harness_tasks.prompts.picking import slice_of
from harness_tasks.scoring.aggregations import Aggregation, Items, clustered_stderr
from harness_tasks.scoring.registry import (
    Registry,
    aggregation_of,
    declaration,
    filter_names,
    higher_is_better,
)
from harness_tasks.scoring.scores import Breakdown, Score, ScoredSample, Slice

DRAWS = "__draws__"
"""The key under which a document keeps one item for each draw, where they cannot be averaged."""


def aggregator(
    spec: TaskSpec, registry: Registry, metric: str, parent: MetricSpec | None = None
) -> Callable[[Items], float]:
    """The function from documents' values of a metric to the task's score."""
    aggregation = _aggregation(declaration(spec, metric, parent), registry)
    return lambda items: float(aggregation.value(_pooled(items)))


def _aggregation(declared: MetricSpec, registry: Registry) -> Aggregation:
    chosen = aggregation_of(declared, registry)
    return Aggregation(chosen) if isinstance(chosen, Function) else registry.aggregations[chosen]


def _pooled(items: Items) -> Items:
    if items and isinstance(items[0], dict) and DRAWS in items[0]:
        return [draw for item in items for draw in item[DRAWS]]
    return items


@attrs.frozen
class Summary:
    """Adds a task's scored samples up."""

    spec: TaskSpec
    registry: Registry
    bootstrap_iters: int
    parents: Mapping[str, MetricSpec]
    """For each name that came out of a metric's mapping, that metric."""

    def summarize(
        self, examples: Sequence[Example], samples: Sequence[ScoredSample]
    ) -> tuple[tuple[Score, ...], Breakdown | None]:
        rows = self._rows(samples)
        clusters = {e.doc_id: e.cluster for e in examples if e.cluster is not None}
        scores = self._scores(rows, samples, clusters)
        if self.spec.breakdown is None:
            return scores, None
        return scores, self._breakdown(self.spec.breakdown, rows, examples, samples, clusters)

    def _rows(self, samples: Sequence[ScoredSample]) -> list[tuple[str, str]]:
        """Each metric and filter to report. A declared metric that scored nothing still shows."""
        rows, last, extras = [], [], [metric.name for metric in self.spec.extra_metrics]
        for name in filter_names(self.spec):
            found = dict.fromkeys(m for s in samples if s.filter == name for m in s.metrics)
            has_own = found.keys() - extras
            declared = [
                metric.name
                for metric in self.spec.metrics
                if metric.name in found or not (has_own and self._stands_for_others(metric))
            ]
            rows += [(m, name) for m in dict.fromkeys([*declared, *found]) if m not in extras]
            last += [(metric, name) for metric in extras if metric in found]
        return rows + last

    def _stands_for_others(self, metric: MetricSpec) -> bool:
        return self.spec.metric_list is None or metric in self.parents.values()

    def _scores(
        self,
        rows: Sequence[tuple[str, str]],
        samples: Sequence[ScoredSample],
        clusters: Mapping[int, int],
    ) -> tuple[Score, ...]:
        by_filter = defaultdict(list)
        for sample in samples:
            by_filter[sample.filter].append(sample)
        return tuple(self._score(metric, name, by_filter[name], clusters) for metric, name in rows)

    def _score(
        self,
        metric: str,
        filter_name: str,
        samples: Sequence[ScoredSample],
        clusters: Mapping[int, int],
    ) -> Score:
        items = [sample.metrics[metric] for sample in samples if metric in sample.metrics]
        units = [clusters[s.doc_id] for s in samples if metric in s.metrics] if clusters else []
        is_clustered = len(set(units)) < len(units)
        not_numbers = sum(isinstance(item, float) and math.isnan(item) for item in items)
        # Code that gives a document other metrics, and not this one, says that it does not apply.
        extras = {extra.name for extra in self.spec.extra_metrics}
        absent = (sample for sample in samples if metric not in sample.metrics)
        lacking = sum(metric in s.declined or s.metrics.keys() <= extras for s in absent)
        parent = self.parents.get(metric)
        declared = declaration(self.spec, metric, parent)
        aggregation, pooled = _aggregation(declared, self.registry), _pooled(items)
        known = self.registry.metrics.get(declared.kind)
        value = stderr = None
        try:
            if items:
                value = float(aggregation.value(pooled))
            # Draws of one document are not independent, so pooled ones get no standard error.
            if aggregation.stderr and self.bootstrap_iters and len(items) > 1 and pooled is items:
                stderr = (
                    clustered_stderr(aggregation, items, units)
                    if is_clustered
                    else aggregation.stderr(items, self.bootstrap_iters)
                )
        except HarnessError:
            raise
        except Exception as error:
            chosen = aggregation_of(declared, self.registry)
            problem = f"{self.spec.name}: cannot aggregate {metric} by {chosen}: {error}"
            raise self.spec.error(problem, "metric_list") from error
        return Score(
            metric,
            filter_name,
            None if value is None or math.isnan(value) else value,
            float(stderr) if stderr is not None and math.isfinite(stderr) else None,
            len(items) - not_numbers,
            higher_is_better(self.spec, metric, self.registry, parent),
            unscored=lacking + not_numbers,
            clusters=len(set(units)) if is_clustered else None,
            gated_by_default=known.gated_by_default if known else True,
        )

    def _breakdown(
        self,
        by: BreakdownSpec,
        rows: Sequence[tuple[str, str]],
        examples: Sequence[Example],
        samples: Sequence[ScoredSample],
        clusters: Mapping[int, int],
    ) -> Breakdown:
        for column in by.columns:
            if not any(column in example.doc for example in examples):
                raise self.spec.error(no_column(column, examples[0].doc), "breakdown")
        value_of = {example.doc_id: slice_of(example.doc, by.columns) for example in examples}
        parts = defaultdict(list)
        for sample in samples:
            parts[value_of[sample.doc_id]].append(sample)
        found = breakdown_of(self.spec, [(example.doc, example.target) for example in examples])
        slices = (
            attrs.evolve(part, scores=self._scores(rows, parts[part.value], clusters))
            for part in found.slices
        )
        return attrs.evolve(found, slices=tuple(slices))


def breakdown_of(spec: TaskSpec, rows: Sequence[tuple[Document, Any]]) -> Breakdown:
    """The slices of these documents and their targets, as yet without scores."""
    by = spec.breakdown
    assert by
    targets: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for doc, target in rows:
        targets[tuple([str(doc.get(column)) for column in by.columns])][repr(target)] += 1
    labels = {str(value): str(label) for value, label in by.labels.items()}
    places = {value: place for place, value in enumerate(labels)}

    def order(values: tuple[str, ...]) -> tuple[Any, ...]:
        return places.get(values[0], len(places)), *map(natural_order, values)

    slices = []
    for values in sorted(targets, key=order):
        size, names = targets[values].total(), (labels.get(values[0], values[0]), *values[1:])
        majority = None if spec.kind.asks_target else max(targets[values].values()) / size
        cell = (names[0], names[1]) if by.across else None
        slices.append(Slice(", ".join(values), ", ".join(names), size, majority, (), size, cell))
    return Breakdown(
        by.title or by.column, by.pass_mark, tuple(slices), column=by.column, across=by.across
    )


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts step4 before step12."""
    parts = re.split(r"([0-9]+)", text)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]
