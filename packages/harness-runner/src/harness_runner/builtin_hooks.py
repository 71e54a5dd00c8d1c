"""What harness ships, registered like any other plugin."""

from collections.abc import Mapping

from harness_models import BACKENDS, BackendFactory
from harness_runner.hooks import hookimpl
from harness_tasks import BUILTINS, Aggregation, Filter, Metric


@hookimpl
def harness_backends() -> Mapping[str, BackendFactory]:
    return BACKENDS


@hookimpl
def harness_metrics() -> Mapping[str, Metric]:
    return BUILTINS.metrics


@hookimpl
def harness_aggregations() -> Mapping[str, Aggregation]:
    return BUILTINS.aggregations


@hookimpl
def harness_filters() -> Mapping[str, Filter]:
    return BUILTINS.filters
