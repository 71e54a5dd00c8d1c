"""Finds mistakes before a model is asked: in a task's files, and in its targets."""

import re
from collections.abc import Mapping

from harness_config import EvaluatorConfig, NotPermittedError, TaskError
from harness_tasks.files import templates
from harness_tasks.files.schema import Invalid
from harness_tasks.files.sources import as_list
from harness_tasks.files.spec import TEMPLATE_KEYS, TaskSpec, stop_strings
from harness_tasks.prompts.fields import Fields
from harness_tasks.scoring.graders import build_graders, roles_asked
from harness_tasks.scoring.pipelines import Pipeline
from harness_tasks.scoring.registry import Registry


def check_spec(spec: TaskSpec, registry: Registry) -> list[str]:
    """Needs no data and runs no code. Raises TaskError for the first mistake; returns warnings."""
    _check_templates(Fields(spec.original or spec))
    _check_templates(Fields(spec, fewshot=True))
    for stop in stop_strings(spec.generation) or ():
        if not isinstance(stop, str):
            problem = f"expected text, got {stop!r}; put it in quotes"
            raise spec.error(problem, "generation_kwargs", "until")
    for index in range(len(spec.pipelines)):
        Pipeline(spec, index, registry)
    warnings = [*spec.warnings, *build_graders(spec, registry, {})[1]]
    for function, keys in spec.functions:
        try:
            warnings += function.check()
        except TaskError as error:
            raise error if error.file else spec.error(error.problem, *keys) from None
    return warnings


def check_can_score(spec: TaskSpec, config: EvaluatorConfig, registry: Registry) -> None:
    """Refuses now what would otherwise fail after inference."""
    if spec.unsafe_code and not config.confirm_run_unsafe_code:
        problem = f"{spec.name} runs code that the model writes; set confirm_run_unsafe_code"
        raise spec.error(problem, "unsafe_code", kind=NotPermittedError)
    if config.predict_only or spec.process_results:
        return
    if "judge" in roles_asked(spec, registry) and not config.has_judge:
        raise spec.error(
            f"{spec.name} has a judge: set judge_model and judge_model_args", "metric_list"
        )
    for declared in spec.metrics:
        known = registry.metrics.get(declared.kind) if declared.metric == declared.kind else None
        if known and known.unavailable and (reason := known.unavailable()):
            raise spec.error(reason, "metric_list", kind=NotPermittedError)


def _check_templates(fields: Fields) -> None:
    for key in TEMPLATE_KEYS:
        value = getattr(fields.layout, key, None)
        if isinstance(value, str):
            try:
                templates.check(value)
            except Invalid as error:
                raise fields.error(str(error), key) from None
    if isinstance(fields.layout.doc_to_choice, list | dict):
        fields.choices({})


def target_warnings(
    spec: TaskSpec, config: EvaluatorConfig, targets: Mapping[int, object]
) -> list[str]:
    """Warns of targets that hold a stop string. A reply ends there, so it cannot equal them."""
    if not spec.kind.generates or spec.doc_to_choice is not None:
        return []
    given = stop_strings(config.gen_kwargs)
    named = stop_strings(spec.generation) if given is None else given
    stops = [stop for stop in named or () if stop and isinstance(stop, str)]
    matching = [metric for metric in spec.metrics if metric.metric == "exact_match"]
    if not matching and not spec.process_results:
        return []  # Another metric may not compare the two at all.
    ignored = [p for metric in matching for p in metric.options.get("regexes_to_ignore") or ()]
    blocked = []
    for doc_id, target in targets.items():
        texts = [str(one) for one in as_list(target)]
        for pattern in () if spec.process_results else ignored:
            texts = [re.sub(pattern, "", text) for text in texts]
        if texts and all(any(stop in text for stop in stops) for text in texts):
            blocked.append((doc_id, texts[0]))
    if not blocked:
        return []
    doc_id, text = blocked[0]
    stop = next(stop for stop in stops if stop in text)
    return [
        f"no reply can match the target {text!r:.60} of document {doc_id}, as it holds the stop "
        f"string {stop!r} ({len(blocked):,} of {len(targets):,} targets checked are like this)"
    ]
