"""What is settled before a model is involved, alike under pytest, the command and Python."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from harness_config import (
    Chat,
    ConfigError,
    EvaluatorConfig,
    MissingDataError,
    NotPermittedError,
    SkippedError,
    TaskError,
    suggest,
)
from harness_tasks import (
    Catalog,
    Hub,
    Registry,
    Selection,
    TaskSpec,
    Validation,
    load_task,
    seeded,
    validate,
)

if TYPE_CHECKING:
    from harness_runner.gates.gates import Gates

logger = logging.getLogger(__name__)


def gather(config: EvaluatorConfig) -> Selection:
    if not config.tasks:
        raise ConfigError("name at least one task; `harness ls` lists them", key="tasks")
    return Catalog(config.include_path).gather(config.tasks)


def select(config: EvaluatorConfig) -> Selection:
    selection = gather(config).checked()
    check_settings(config, selection)
    return selection


def check_settings(config: EvaluatorConfig, selection: Selection) -> None:
    if config.dataset_root and not os.path.isdir(config.dataset_root):
        raise ConfigError(f"no folder {config.dataset_root}", key="dataset_root")
    names = [spec.name for spec in selection.tasks]
    if name := min((config.samples or {}).keys() - names, default=""):
        raise ConfigError(
            f"{name!r} is not a task of this run{suggest(name, names)}", key="samples"
        )


def warn_of_unused(config: EvaluatorConfig, selection: Selection) -> None:
    """No error, since one config often serves several choices of tasks."""
    specs = selection.tasks
    for_generation = config.gen_kwargs.keys() - {"chat_template_kwargs"}  # That shapes any prompt.
    if for_generation and not any(spec.kind.generates for spec in specs):
        logger.warning("gen_kwargs has no effect: none of these tasks generates text")
    if not config.apply_chat_template and config.model not in ("dummy", "python"):
        for spec in [spec for spec in specs if "chat" in spec.tags][:1]:
            logger.warning("%s is written for chat models: set apply_chat_template", spec.name)
    if config.stop_early and not (config.expect or config.baseline):
        logger.warning("stop_early has no effect without baseline or expect")
    if config.metadata and not any(spec.custom_dataset for spec in specs):
        logger.warning("metadata is only recorded: none of these tasks has a custom_dataset")


def is_skipped(spec: TaskSpec, error: TaskError, config: EvaluatorConfig) -> bool:
    if isinstance(error, MissingDataError):
        return bool(spec.optional) or config.on_missing_data == "skip"
    return isinstance(error, SkippedError) or bool(
        spec.optional and isinstance(error, NotPermittedError)
    )


def gates_for(config: EvaluatorConfig, selection: Selection, registry: Registry) -> "Gates | None":
    if not (config.expect or config.baseline):
        return None
    from harness_runner.gates.gates import Gates

    return Gates(config, selection, registry)


def validated(
    spec: TaskSpec, config: EvaluatorConfig, registry: Registry, hub: Hub, *, will_run: bool = False
) -> Validation:
    validation = validate(spec, config, registry, will_run=will_run)
    if not config.check_integrity:
        return validation
    try:
        with seeded(config.seed):
            load_task(spec, config, registry, hub=hub).examples(Chat.of, every=True)
    except TaskError as error:
        if not is_skipped(spec, error, config):
            raise
        return Validation(False, (*validation.warnings, str(error)))
    return Validation(True, validation.warnings)


def warnings_of(validations: Mapping[str, Validation]) -> list[str]:
    """Each once, under the first task that has it."""
    first: dict[str, str] = {}
    for name, validation in validations.items():
        for warning in validation.warnings:
            first.setdefault(warning, f"{name}: {warning}")
    return [*first.values()]


def tally(validations: Sequence[Validation]) -> str:
    total, without = len(validations), sum(not validation.with_data for validation in validations)
    return (
        f"{total} {'task' if total == 1 else 'tasks'} valid, {without} checked without their data"
    )
