"""Checks a task without a model or a network: its files, then its data if that is on this disk."""

import math

import attrs

from harness_config import Chat, EvaluatorConfig, MissingDataError
from harness_tasks.catalog.catalog import BUILTIN_SUITES
from harness_tasks.checks import check_spec
from harness_tasks.data.documents import Documents
from harness_tasks.data.locating import open_data_on_disk
from harness_tasks.files import installed
from harness_tasks.files.functions import functions_in
from harness_tasks.files.spec import TaskSpec, each_document
from harness_tasks.prompts.picking import pick_documents
from harness_tasks.scoring.registry import Registry
from harness_tasks.task import task_from

_MAX_TARGETS = 20_000
_PROMPT_KEYS = {"custom_dataset", "process_docs", "process_doc", "fewshot_config"}
_PROMPT_KEYS |= {"doc_to_text", "doc_to_target", "doc_to_choice", "dataset_kwargs", "cluster"}


@attrs.frozen
class Validation:
    with_data: bool
    """Whether documents were read and rendered."""
    warnings: tuple[str, ...]


def validate(
    spec: TaskSpec, config: EvaluatorConfig, registry: Registry, *, will_run: bool = False
) -> Validation:
    """Raises TaskError. Calls no `!function`, except a built-in suite's."""
    warnings = check_spec(spec, registry)
    if not will_run:  # A run imports them itself, and lets them download.
        _import_installed_helpers(spec)
    with_data, more = _check_data(spec, config)
    return Validation(with_data, tuple(dict.fromkeys(warnings + more)))


def _import_installed_helpers(spec: TaskSpec) -> None:
    """lm-eval's helpers came with a package, so they are trusted. Some download as they load."""
    folder = installed.lm_eval_tasks() if spec.functions else None
    for function, _ in spec.functions:
        if folder and function.file and function.file.is_relative_to(folder):
            from unittest import mock

            with mock.patch("socket.getaddrinfo", side_effect=OSError("validation is offline")):
                _ = function.target


def _check_data(spec: TaskSpec, config: EvaluatorConfig) -> tuple[bool, list[str]]:
    untrusted = [
        function
        for function, keys in spec.functions
        if keys[0] in _PROMPT_KEYS
        and not (function.file and function.file.resolve().is_relative_to(BUILTIN_SUITES))
    ]
    not_run = [f"its documents were not checked, as that would run {f}" for f in untrusted[:1]]
    if spec.custom_dataset in untrusted or any(functions_in(spec.dataset_kwargs)):
        return False, not_run
    try:
        splits = open_data_on_disk(spec.original or spec, config)
    except MissingDataError as error:
        if config.on_missing_data == "skip" or spec.optional:
            return False, [error.problem]
        raise
    if splits is None:
        return False, []
    documents = Documents(spec, config, splits)
    for name in filter(None, (spec.eval_split, documents.pool_split)):
        documents.split(name)
    if untrusted:
        return False, not_run
    task = task_from(spec, config, splits)
    docs = task.documents.of(spec.eval_split)
    ids = pick_documents(spec, task.config, docs)
    task.build(ids[:1], Chat.of)  # The run may have a chat template, which messages need.
    ids = ids[:: math.ceil(len(ids) / _MAX_TARGETS)]
    targets = each_document(spec, task.target, ((i, docs[i]) for i in ids))
    return True, task.warnings(dict(zip(ids, targets, strict=True)))
