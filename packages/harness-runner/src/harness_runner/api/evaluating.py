"""Evaluation from Python. The `harness` command runs through it too."""

import fnmatch
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import attrs

from harness_config import ConfigError, EvaluatorConfig, HarnessError, TaskError, values
from harness_models import Backend
from harness_models.in_process.backend import is_python_model, takes_messages
from harness_runner.display.logs import showing_logs
from harness_runner.display.terminal import Terminal
from harness_runner.evaluation import checks
from harness_runner.evaluation.asking.spending import SpendingCapError
from harness_runner.evaluation.run import Run
from harness_runner.plugins.extensions import Extensions
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults
from harness_tasks import Catalog, Selection, split_variant


def _folders(given: Any) -> tuple[Path, ...]:
    return values.paths(given or ())


@attrs.frozen(kw_only=True)
class TaskManager:
    """Where tasks are found, and the `metadata` that they are given."""

    include_path: tuple[Path, ...] = attrs.field(default=None, converter=_folders)
    metadata: Mapping[str, Any] | None = None

    @property
    def all_tasks(self) -> list[str]:
        return Catalog(self.include_path).names()

    def match_tasks(self, task_list: Iterable[str]) -> list[str]:
        """The names that these names or wildcards match, in order."""
        patterns = [task_list] if isinstance(task_list, str) else [*task_list]
        bases = (split_variant(pattern)[0] for pattern in patterns)
        names = [entry.name for entry in Catalog(self.include_path).entries(*bases)]
        variants = [p for p in patterns if split_variant(p)[1] and split_variant(p)[0] in names]
        return sorted({*variants, *(name for p in patterns for name in fnmatch.filter(names, p))})

    def applied_to(self, config: EvaluatorConfig) -> EvaluatorConfig:
        folders = tuple(dict.fromkeys((*self.include_path, *config.include_path)))
        metadata = {**(self.metadata or {}), **config.metadata}
        return attrs.evolve(config, include_path=folders, metadata=metadata)


class IncompleteRunError(HarnessError):
    """Some task could not be scored, or saved. `results` holds the others, or a sweep's runs."""

    is_capped = False
    """It was `max_cost` that stopped it."""

    def __init__(self, problem: str, results: Any) -> None:
        super().__init__(problem)
        self.results = results


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C. `results` holds the tasks that had finished."""

    def __init__(self, results: Any) -> None:
        super().__init__()
        self.results = results


def evaluate(
    config: Any = None,
    model: Any = None,
    *,
    task_manager: TaskManager | None = None,
    backend: Backend | None = None,
    plugins: Iterable[object] = (),
    keep_samples: bool = True,
    **settings: Any,
) -> RunResults:
    """Evaluate tasks. A gate that fails does not raise: see `RunResults.passed`.

    It takes an `EvaluatorConfig`, a model or both. Other keywords are config keys.
    """
    if not isinstance(config, EvaluatorConfig):
        config, model = EvaluatorConfig(), model if config is None else config
    config, given = with_model(config, model, settings)
    config = task_manager.applied_to(config) if task_manager else config
    if config.sweep is not None:
        raise ConfigError("gives several runs, so call `sweep` and not `evaluate`", key="sweep")
    with announced(config) as selection:
        terminal = Terminal()
        terminal.progress.expect(len(selection.tasks))
        run = Run(config, selection, Extensions(plugins), terminal, backend or given)
        return completed(run, selection, keep_samples)


@contextmanager
def announced(config: EvaluatorConfig) -> Iterator[Selection]:
    """The config's tasks. Within it logs are shown, and errors hold no secret."""
    if config.show_config:
        print(config.describe())
    with showing_logs(config), _without_secrets(config):
        selection = checks.select(config)
        checks.warn_of_unused(config, selection)
        yield selection


def completed(run: Run, selection: Selection, keep_samples: bool) -> RunResults:
    with closing(run):
        run.start(keep_samples=keep_samples, order=[spec.name for spec in selection.tasks])
        results = _run_all(run, selection)
    if failures := _failures(results.tasks.values()):
        raise IncompleteRunError(failures, results)
    return results


def _run_all(run: Run, selection: Selection) -> RunResults:
    tasks = {spec.name: run.prepare(spec) for spec in selection.tasks}
    if broken := _failures(task for task in tasks.values() if isinstance(task, TaskResult)):
        raise TaskError(broken)
    try:
        try:
            for unit in run.units([*tasks]):
                # Letting go of each task's prompts once it is done.
                for finished in run.evaluate([tasks.pop(name) for name in unit]):
                    run.record(finished)
        except KeyboardInterrupt:
            raise RunInterrupted(run.finish("interrupted")) from None
        return run.finish()
    except Exception as error:
        results = run.abort()
        if results.tasks and isinstance(error, HarnessError):
            incomplete = IncompleteRunError(str(error), results)
            incomplete.is_capped = isinstance(error, SpendingCapError)
            raise incomplete from None
        raise


@contextmanager
def _without_secrets(config: EvaluatorConfig) -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        error.problem = config.scrub(error.problem)
        error.args = (error.problem,)
        raise


def _failures(results: Iterable[TaskResult]) -> str:
    return "\n".join(dict.fromkeys(r.reason or "" for r in results if r.status == "failed"))


def with_model(
    config: EvaluatorConfig, model: Any, settings: Mapping[str, Any]
) -> tuple[EvaluatorConfig, Backend | None]:
    """`model` is a backend's name, a `Backend`, a function, an `LM` or a transformers model."""
    settings = dict(settings)
    if not isinstance(judge := settings.get("judge_model"), str | None):
        settings["judge_model"] = "python" if is_python_model(judge) else "hf"
        chats = {"apply_chat_template": True} if takes_messages(judge) else {}
        settings["judge_model_args"] = [
            chats,
            settings.get("judge_model_args") or {},
            {"pretrained": judge},
        ]
        config = attrs.evolve(config, judge_model="hf", judge_model_args={})
    if model is None or isinstance(model, str):
        settings |= {"model": model} if model else {}
        return config.updated(settings) if settings else config, None
    if hasattr(model, "respond") and hasattr(model, "identity"):
        return config.updated({"model": type(model).__name__, **settings}), model
    if takes_messages(model):
        settings["apply_chat_template"] = True
    # The config's own model_args describe some other model.
    config = attrs.evolve(
        config, model="python" if is_python_model(model) else "hf", model_args={}
    ).updated(settings)
    return config.updated({"model_args": {"pretrained": model}}), None
