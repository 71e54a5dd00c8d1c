"""Evaluation from Python. The `harness` command runs through it too."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

import attrs

from harness_config import EvaluatorConfig, HarnessError, Seeds, TaskError
from harness_models import Backend
from harness_runner import checks
from harness_runner.evaluator import Evaluator
from harness_runner.extensions import Extensions
from harness_runner.recorder import Recorder
from harness_runner.result_records import to_mapping
from harness_runner.results import RunResults, TaskResult
from harness_runner.sample_records import to_records
from harness_tasks import Catalog

_DEFAULT_SEEDS = Seeds()


class IncompleteRunError(HarnessError):
    """Some task could not be scored. `results` holds the others."""

    def __init__(self, problem: str, results: RunResults) -> None:
        super().__init__(problem)
        self.results = results


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C. `results` holds the tasks that had finished."""

    def __init__(self, results: RunResults) -> None:
        super().__init__()
        self.results = results


def process_tasks(config: EvaluatorConfig) -> Catalog:
    """Check the config's `tasks`, and return the catalog to pass as `task_manager`."""
    catalog = Catalog(config.include_path)
    checks.select(config, catalog)
    return catalog


def evaluate(
    config: EvaluatorConfig,
    *,
    task_manager: Catalog | None = None,
    backend: Backend | None = None,
    plugins: Iterable[object] = (),
    keep_samples: bool = True,
) -> RunResults:
    """Evaluate the config's tasks. A gate that fails does not raise: see `RunResults.passed`."""
    if config.show_config:
        print(config.describe())
    extensions = Extensions(plugins)
    selection = checks.select(config, task_manager)
    gates = checks.gates_for(config, selection, extensions.registry)
    recorder = Recorder(config, extensions, keep_samples=keep_samples)
    with closing(Evaluator(config, extensions, backend)) as evaluator:
        tasks = [evaluator.prepare(spec) for spec in selection.tasks]
        if broken := _failures(task for task in tasks if isinstance(task, TaskResult)):
            raise TaskError(broken)
        recorder.model, recorder.groups = evaluator.model, selection.groups
        try:
            while tasks:
                recorder.add(evaluator.run(tasks.pop(0), gates))
        except KeyboardInterrupt:
            raise RunInterrupted(recorder.finish(gates, "interrupted")) from None
        except HarnessError as error:
            if not recorder.tasks:
                raise
            raise IncompleteRunError(config.scrub(str(error)), recorder.stop()) from None
    results = recorder.finish(gates)
    if failures := _failures(results.tasks.values()):
        raise IncompleteRunError(failures, results)
    return results


def _failures(results: Iterable[TaskResult]) -> str:
    return "\n".join(dict.fromkeys(r.reason or "" for r in results if r.status == "failed"))


def with_model(
    config: EvaluatorConfig, model: Any, settings: Mapping[str, Any]
) -> tuple[EvaluatorConfig, Backend | None]:
    """`model` is a backend's name, a transformers model in memory, or a `Backend`."""
    if model is None or isinstance(model, str):
        return config.updated({"model": model or config.model, **settings}), None
    if hasattr(model, "respond"):
        return config.updated({"model": type(model).__name__, **settings}), model
    # The config's own model_args describe some other model.
    config = attrs.evolve(config, model="hf", model_args={"pretrained": model})
    return config.updated(settings), None


def simple_evaluate(
    model: Any = "hf",
    model_args: Any = None,
    tasks: Any = None,
    *,
    task_manager: Catalog | None = None,
    log_samples: bool = True,
    fewshot_as_multiturn: bool = True,
    cache_requests: bool = False,
    rewrite_requests_cache: bool = False,
    delete_requests_cache: bool = False,
    random_seed: int | None = _DEFAULT_SEEDS.random,
    numpy_random_seed: int | None = _DEFAULT_SEEDS.numpy,
    torch_random_seed: int | None = _DEFAULT_SEEDS.torch,
    fewshot_random_seed: int | None = _DEFAULT_SEEDS.fewshot,
    **settings: Any,
) -> dict[str, Any]:
    """`evaluate` with lm-eval's keywords and result mapping. Any other config key works too."""
    prompts = "delete" if delete_requests_cache else "refresh" if rewrite_requests_cache else None
    given = {
        "model_args": model_args,
        "tasks": tasks,
        "log_samples": log_samples and bool(settings.get("output_path")),
        "fewshot_as_multiturn": fewshot_as_multiturn
        if settings.get("apply_chat_template")
        else None,
        "cache_requests": prompts or cache_requests,
        "seed": (random_seed, numpy_random_seed, torch_random_seed, fewshot_random_seed),
    }
    config, backend = with_model(EvaluatorConfig(), model, given | settings)
    results = evaluate(config, task_manager=task_manager, backend=backend)
    if not results.passed:
        # The mapping has no place where a script would look for a gate's verdict.
        failed = [v.message for v in results.verdicts.values() if v.outcome != "pass"]
        raise AssertionError("\n\n".join(failed))
    mapping = to_mapping(results)
    if log_samples or config.predict_only:
        mapping["samples"] = {
            name: [*to_records(results.tasks[name])] for name in mapping["configs"]
        }
    return mapping
