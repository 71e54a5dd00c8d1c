"""Evaluation from Python. The `harness` command runs through it too."""

import fnmatch
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from harness_config import ConfigError, EvaluatorConfig, values
from harness_models import Backend
from harness_models.in_process.backend import is_python_model, takes_messages
from harness_runner.api.running import run_all
from harness_runner.results.runs import RunResults
from harness_tasks import Catalog, split_variant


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
    return run_all(config, plugins, keep_samples, backend or given)[0]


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
