"""The names that an lm-eval script calls, on top of `evaluate`."""

from collections.abc import Iterable
from typing import Any

from harness_config import ConfigError, EvaluatorConfig, Seeds
from harness_runner.api.evaluating import TaskManager, evaluate
from harness_runner.evaluation import checks
from harness_runner.storage.results_file import to_mapping
from harness_runner.storage.samples_file import to_records

_DEFAULT_SEEDS = Seeds()


def process_tasks(config: EvaluatorConfig) -> TaskManager:
    """Check the config's `tasks`, and return what `task_manager` takes."""
    checks.select(config)
    return TaskManager(include_path=config.include_path, metadata=config.metadata)


def simple_evaluate(
    model: Any = "hf",
    model_args: Any = None,
    tasks: Any = None,
    num_fewshot: int | None = None,
    batch_size: int | str | None = None,
    *,
    task_manager: TaskManager | None = None,
    evaluation_tracker: None = None,
    plugins: Iterable[object] | None = None,
    log_samples: bool = True,
    fewshot_as_multiturn: bool | None = True,
    cache_requests: bool | str = False,
    rewrite_requests_cache: bool = False,
    delete_requests_cache: bool = False,
    random_seed: int | None = _DEFAULT_SEEDS.random,
    numpy_random_seed: int | None = _DEFAULT_SEEDS.numpy,
    torch_random_seed: int | None = _DEFAULT_SEEDS.torch,
    fewshot_random_seed: int | None = _DEFAULT_SEEDS.fewshot,
    **settings: Any,
) -> dict[str, Any] | None:
    """`evaluate` with lm-eval's keywords and result mapping. Any other config key works too."""
    if evaluation_tracker is not None:
        raise ConfigError("pass output_path and hf_hub_log_args instead", key="evaluation_tracker")
    prompts = "delete" if delete_requests_cache else "refresh" if rewrite_requests_cache else None
    chats = settings.get("apply_chat_template")
    given: dict[str, Any] = {
        "model_args": model_args,
        "tasks": tasks,
        "num_fewshot": num_fewshot,
        "batch_size": batch_size,
        "log_samples": log_samples and bool(settings.get("output_path")),
        "fewshot_as_multiturn": fewshot_as_multiturn if chats or not fewshot_as_multiturn else None,
        "cache_requests": prompts or cache_requests,
        "seed": (random_seed, numpy_random_seed, torch_random_seed, fewshot_random_seed),
    }
    with_samples = log_samples or bool(settings.get("predict_only"))
    results = evaluate(
        model=model,
        task_manager=task_manager,
        plugins=plugins or (),
        keep_samples=with_samples,
        **given | settings,
    )
    if results.is_copy:
        return None  # As in lm-eval, on a launcher's ranks other than 0.
    if not results.passed:
        # The mapping has no place where a script would look for a gate's verdict.
        raise AssertionError("\n\n".join(verdict.message for verdict in results.broken_gates))
    mapping = to_mapping(results)
    if with_samples:
        tasks = results.tasks
        mapping["samples"] = {name: [*to_records(tasks[name])] for name in mapping["configs"]}
    return mapping
