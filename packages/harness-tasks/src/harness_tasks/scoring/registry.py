"""The metrics, aggregations and filters that exist, and those that a task's file will report."""

from collections.abc import Mapping

import attrs

from harness_tasks.files.functions import Function
from harness_tasks.files.spec import MetricSpec, PipelineSpec, TaskSpec, name_of
from harness_tasks.scoring.aggregations import AGGREGATIONS, Aggregation
from harness_tasks.scoring.checkers.code import RUN_CODE
from harness_tasks.scoring.checkers.judge import JUDGE
from harness_tasks.scoring.checkers.maths import MATH_VERIFY
from harness_tasks.scoring.filters import FILTERS, Filter
from harness_tasks.scoring.metrics import METRICS, Metric


@attrs.frozen
class Registry:
    """The metrics, aggregations and filters that a task file may name."""

    metrics: Mapping[str, Metric]
    aggregations: Mapping[str, Aggregation]
    filters: Mapping[str, Filter]


BUILTINS = Registry(
    METRICS | {"judge": JUDGE, "math_verify": MATH_VERIFY, "run_code": RUN_CODE},
    AGGREGATIONS,
    FILTERS,
)


def filter_names(spec: TaskSpec) -> tuple[str, ...]:
    return tuple(pipeline.name for pipeline in spec.pipelines)


def metric_names(spec: TaskSpec) -> tuple[str, ...]:
    declared = [metric.name for metric in spec.metrics]
    return tuple(dict.fromkeys([*declared, *pass_names(spec), *majority_name(spec)]))


def may_report(spec: TaskSpec, metric: str) -> bool:
    """Whether the task reports the metric, or might: its own code may return any name."""
    has_code = spec.process_results or any(isinstance(m.metric, Function) for m in spec.metrics)
    return bool(has_code) or metric in (*metric_names(spec), *spec.kind.extra_metrics)


def declaration(spec: TaskSpec, metric: str, parent: MetricSpec | None = None) -> MetricSpec:
    """The entry that says how to aggregate a metric. One from code inherits its function's."""
    named = [one for one in (*spec.extra_metrics, *spec.metrics) if one.name == metric]
    if named:
        return named[-1]
    if parent:
        return parent
    if not spec.process_results and metric not in metric_names(spec):
        for declared in spec.metrics:
            if isinstance(declared.metric, Function):
                return declared
    higher = True if metric in metric_names(spec) else None
    return MetricSpec(metric=metric, aggregation="mean", higher_is_better=higher)


def higher_is_better(
    spec: TaskSpec, metric: str, registry: Registry, parent: MetricSpec | None = None
) -> bool | None:
    """The metric's direction: as the task file says, or else as it is registered."""
    if metric in majority_name(spec):
        metric = spec.metrics[0].name
    higher = declaration(spec, metric, parent).higher_is_better
    known = registry.metrics.get(next((m.kind for m in spec.metrics if m.name == metric), metric))
    return known.higher_is_better if higher is None and known else higher


def aggregation_of(declared: MetricSpec, registry: Registry) -> str | Function:
    known = registry.metrics.get(declared.kind)
    return declared.aggregation or (known.aggregation if known else "mean")


def aggregation_name(spec: TaskSpec, metric: str, registry: Registry = BUILTINS) -> str:
    """A registered aggregation's name, or `!function module.name`."""
    return str(aggregation_of(declaration(spec, metric), registry))


def scores_every_draw(spec: TaskSpec, pipeline: PipelineSpec) -> bool:
    """Whether the closing take_first would throw away draws that nothing else looks at."""
    if spec.repeats == 1 or not spec.kind.generates:
        return False
    steps = {name_of(step.function) for other in spec.pipelines for step in other.filter}
    closes = [step.function for step in pipeline.filter[-1:]] == ["take_first"]
    return closes and not steps & {"majority_vote", "take_first_k"}


def pass_names(spec: TaskSpec, registry: Registry = BUILTINS) -> dict[str, int]:
    """pass@k for each power of two, and for all the draws. A score of 1 must be a good one."""
    if (
        not _averages_draws(spec, registry)
        or higher_is_better(spec, spec.metrics[0].name, registry) is False
    ):
        return {}
    sizes = [*(2**power for power in range(spec.repeats.bit_length())), spec.repeats]
    return {f"pass@{k}": k for k in sizes}


def majority_name(spec: TaskSpec, registry: Registry = BUILTINS) -> list[str]:
    return [f"maj@{spec.repeats}"] if _averages_draws(spec, registry) else []


def _averages_draws(spec: TaskSpec, registry: Registry) -> bool:
    if not spec.metrics or not any(scores_every_draw(spec, p) for p in spec.pipelines):
        return False
    return aggregation_of(spec.metrics[0], registry) == "mean"
