"""The values that a document can give to a score, as far as its metric declares them."""

from collections.abc import Mapping
from typing import Any

from harness_tasks import reported_name

_RIGHT_OR_WRONG = ("acc", "acc_norm", "exact_match", "judge", "math_verify", "run_code")


def declared_range(task_config: Mapping[str, Any], metric: str) -> tuple[float, float] | None:
    """The lowest and highest value of a mean. Those that a run happened to give prove nothing."""
    for entry in task_config.get("metric_list") or ():
        kind = str(entry["metric"])
        if reported_name(kind, entry) != metric:
            continue
        is_mean = entry.get("aggregation") in (None, "mean", "nanmean")
        if kind in _RIGHT_OR_WRONG and is_mean and not task_config.get("process_results"):
            values = entry.get("scale") or (entry.get("verdicts") or {}).values() or (0, 1)
            return float(min(values)), float(max(values))
    return None
