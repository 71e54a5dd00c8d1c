"""Whether two results of a task were scored in the same way."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness_models import Reply
from harness_runner.comparison.changes import item_of
from harness_runner.comparison.documents import SamplePair, same_once_saved
from harness_runner.results.outcome import THE_JUDGE, Sample, TaskResult
from harness_runner.results.reading import Reading
from harness_runner.results.words import documents, label
from harness_tasks import BUILTINS, Score, reported_name

_FIRST_REPLY = {"name": "none", "filter": [{"function": "take_first"}]}
_NO_SCORING = ("metric", "higher_is_better")
_SOURCE = re.compile(r"^\s*def (\w+)\(", re.MULTILINE)
_REFERENCE = re.compile(r"^(?:!function |<function |<class ')(?:[\w.<>/-]*\.)?(\w+)")


def scoring_differences(before: TaskResult, after: TaskResult) -> list[str]:
    """A filter or metric that only one of them has is no difference: it is another score."""
    found = [] if before.scorer_version == after.scorer_version else _reading_differences(before)
    if is_scored_by_lm_eval(before) or is_scored_by_lm_eval(after):
        return found  # Its task file may spell the same scoring in another way.
    edited = _changed(before.scoring_hashes, after.scoring_hashes)
    found += definition_differences(before, after)
    found += [f"the code of {name} has changed" for name in edited if name != THE_JUDGE]
    old, new = before.judge, after.judge
    if old and new and old.name != new.name:
        found.append(f"the judge was {old.name}, and is {new.name}")
    elif old and new and (old != new or THE_JUDGE in edited):
        found.append(f"the judge {new.name} has changed")
    return found


def _reading_differences(task: TaskResult) -> list[str]:
    """Another release may have graded reasoning or tags as part of the answer."""
    if not (task.samples and isinstance(task.samples[0].responses[0][0], Reply)):
        return []
    reading = Reading(task)
    count = sum(reading.of_sample(sample).answers != sample.answers for sample in task.samples)
    return [f"the replies are read differently today in {documents(count)}"] if count else []


def is_scored_by_lm_eval(task: TaskResult) -> bool:
    return task.asked_by == "lm-eval" and task.scorer_version is None


def definition_differences(before: TaskResult, after: TaskResult) -> list[str]:
    old, new = before.task_config, after.task_config
    if is_scored_by_lm_eval(before):
        old, new = _named(old), _named(new)
    changed = _changed(_definitions(old, before.scores), _definitions(new, after.scores))
    return [f"{name} is defined differently" for name in changed]


def saved_sources(task: TaskResult) -> dict[str, str]:
    """lm-eval saves the source of process_results, metrics and aggregations. By their names."""
    values = [task.task_config.get("process_results")]
    values += [v for entry in task.task_config.get("metric_list") or () for v in entry.values()]
    return {found[1]: str(value) for value in values if (found := _SOURCE.search(str(value)))}


def unequal_values(
    before: TaskResult, after: TaskResult, pairs: Sequence[SamplePair]
) -> Iterator[str]:
    """Names each score on which the same reply to the same document has two values."""
    alike = [(old, new) for old, new in pairs if _same_answers(old, new)]
    earlier, later = (
        {(s.metric, s.filter) for s in task.scores if s.gated_by_default}
        for task in (before, after)
    )
    for key in sorted(earlier & later):
        ids = [
            new.example.doc_id
            for old, new in alike
            if not _close(item_of(old, *key), item_of(new, *key))
        ]
        if ids:
            where = f"{documents(len(ids))}, such as document {ids[0]}"
            yield f"{label(*key)} scores the same reply differently in {where}"


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [name for name in old if new.get(name, old[name]) != old[name]]


def _same_answers(old: Sample, new: Sample) -> bool:
    return str(old.example.target) == str(new.example.target) and old.answers == new.answers


def _close(old: Any, new: Any) -> bool:
    if isinstance(old, int | float) and isinstance(new, int | float):
        return math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_close, old, new))
    # lm-eval saves an array as its printed text, which cannot be held against numbers.
    return {type(old), type(new)} == {str, list} or same_once_saved(old, new)


def _definitions(settings: Mapping[str, Any], scores: Sequence[Score]) -> dict[str, Any]:
    found = {"process_results": settings.get("process_results")}
    for pipeline in settings.get("filter_list") or [_FIRST_REPLY]:
        found[f"the filter {pipeline['name']}"] = pipeline["filter"]
    declared = {
        reported_name(str(entry["metric"]), entry): entry
        for entry in settings.get("metric_list") or ()
    }
    for metric in dict.fromkeys([*declared, *(score.metric for score in scores)]):
        known = BUILTINS.metrics.get(metric)
        options = {"aggregation": known.aggregation if known else "mean"} | declared.get(metric, {})
        found[f"the metric {metric}"] = {k: v for k, v in options.items() if k not in _NO_SCORING}
    return found


def _named(value: Any) -> Any:
    """With each function as its bare name, which is all that lm-eval's files and ours share."""
    if isinstance(value, Mapping):
        return {key: _named(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_named(item) for item in value]
    found = isinstance(value, str) and (_REFERENCE.search(value) or _SOURCE.search(value))
    return found[1] if found else value
