"""Whether two results of a task were scored in the same way."""

from typing import Any

from harness_runner.lm_eval_records import is_from_lm_eval
from harness_runner.results import TaskResult

_FIRST_REPLY = {"name": "none", "filter": [{"function": "take_first"}]}


def scoring_differences(before: TaskResult, after: TaskResult) -> list[str]:
    """A filter or metric that only one of them has is no difference: it is another score."""
    if is_from_lm_eval(before) or is_from_lm_eval(after):
        return []  # It saves functions as their source, and fills in defaults of its own.
    old, new = _definitions(before), _definitions(after)
    return [
        f"{name} is defined differently" for name in old if new.get(name, old[name]) != old[name]
    ]


def _definitions(task: TaskResult) -> dict[str, Any]:
    settings = task.task_config
    found = {"process_results": settings.get("process_results")}
    for pipeline in settings.get("filter_list") or [_FIRST_REPLY]:
        found[f"the filter {pipeline['name']}"] = pipeline["filter"]
    declared = {entry["metric"]: entry for entry in settings.get("metric_list") or ()}
    for metric in dict.fromkeys([*declared, *(score.metric for score in task.scores)]):
        options = declared.get(metric, {}).items()
        found[f"the metric {metric}"] = {k: v for k, v in options if _matters(k, v)}
    return found


def _matters(key: str, value: Any) -> bool:
    return key not in ("metric", "higher_is_better") and (key, value) != ("aggregation", "mean")
