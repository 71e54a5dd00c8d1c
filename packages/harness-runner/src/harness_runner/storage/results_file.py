"""Results as the mapping in `results_*.json`: lm-eval's keys, then ours under `harness`."""

import hashlib
import importlib.metadata
import platform
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import attrs
import cattrs

import harness_config
import harness_models
import harness_tasks
from harness_config import EvaluatorConfig
from harness_runner.results.costs import Cost
from harness_runner.results.outcome import ModelInfo, Sample, TaskResult, score_entries
from harness_runner.results.runs import RunResults
from harness_runner.results.verdicts import Verdict
from harness_runner.storage.files import file_name
from harness_runner.storage.migration.results import results_in_format_2
from harness_runner.version import __version__
from harness_tasks import GroupScore

FORMAT_VERSION = 2
SEED_KEYS = ("random_seed", "numpy_seed", "torch_seed", "fewshot_seed")
_LIBRARIES = ("torch", "transformers", "tokenizers", "datasets", "numpy", "vllm", "openai", "peft")
_KEYS_IN_FILES = {"alpha_share": "error_share", "starts_new_turn": "own_turn"}
_converter = cattrs.Converter()
_converter.register_structure_hook(Sample, lambda sample, _: sample)  # They have their own files.


def to_mapping(run: RunResults) -> dict[str, Any]:
    tasks = {name: task for name, task in run.tasks.items() if task.status == "complete"}
    owners: dict[str, TaskResult | GroupScore] = {**tasks, **run.groups}
    entries = {name: _task_entry(task) for name, task in tasks.items()}
    entries |= {name: _group_entry(group, tasks) for name, group in run.groups.items()}
    groups = {name: entries[name] for name, group in run.groups.items() if group.scores}
    settings = run.config.to_public_dict()
    instruction = (run.config.system_instruction or "").encode(errors="replace") or None
    return {
        "format_version": FORMAT_VERSION,
        "status": run.status,
        "results": entries,
        **({"groups": groups} if groups else {}),
        "group_subtasks": {name: list(group.members) for name, group in run.groups.items()},
        "configs": {name: task.task_config for name, task in tasks.items()},
        "versions": {name: _version(owner.version) for name, owner in owners.items()},
        "n-shot": {name: task.num_fewshot for name, task in tasks.items()},
        "higher_is_better": {
            name: {score.metric: score.higher_is_better for score in owner.scores}
            for name, owner in owners.items()
        },
        "n-samples": {
            name: {"original": task.total_documents, "effective": task.documents}
            for name, task in tasks.items()
        },
        "config": settings
        | dict(zip(SEED_KEYS, run.config.seed, strict=True))
        | {"model_revision": settings["model_args"].get("revision", "main")}
        | {"model_sha": run.model.revision, "batch_sizes": []},
        "date": run.started,
        "transformers_version": _versions().get("transformers"),
        "task_hashes": {name: task.prompts_hash for name, task in tasks.items()},
        "model_source": run.config.model,
        "model_name": run.model.name,
        "model_name_sanitized": file_name(run.model.name),
        "system_instruction": run.config.system_instruction,
        "system_instruction_sha": instruction and hashlib.sha256(instruction).hexdigest(),
        "fewshot_as_multiturn": run.config.multiturn,
        "total_evaluation_time_seconds": str(run.seconds),
        "harness": {
            "library_versions": _versions(),
            "costs": {role: _cost_entry(cost) for role, cost in run.costs.items()},
            "tasks": [task_to_mapping(task) for task in run.tasks.values()],
            "groups": [attrs.asdict(group) for group in run.groups.values()],
            "group_verdicts": {name: attrs.asdict(v) for name, v in run.group_verdicts.items()},
        },
    }


def from_mapping(stored: Mapping[str, Any]) -> RunResults:
    """The run that `to_mapping` wrote, without its samples."""
    stored = results_in_format_2(stored)
    ours, known = stored["harness"], attrs.fields_dict(EvaluatorConfig)
    return RunResults(
        config=EvaluatorConfig(**{k: v for k, v in stored["config"].items() if k in known}),
        model=ModelInfo(stored["model_name"], stored["config"]["model_sha"]),
        status=stored["status"],
        started=stored["date"],
        seconds=float(stored["total_evaluation_time_seconds"]),
        tasks={task["name"]: task_from_mapping(task) for task in ours["tasks"]},
        groups={group["name"]: _converter.structure(group, GroupScore) for group in ours["groups"]},
        group_verdicts=_converter.structure(ours["group_verdicts"], dict[str, Verdict]),
    )


def task_to_mapping(task: TaskResult) -> dict[str, Any]:
    # The task's config is JSON already, and too large to copy at every save.
    fields = attrs.fields(TaskResult)
    rest = attrs.asdict(task, filter=attrs.filters.exclude(fields.samples, fields.task_config))
    named = {_KEYS_IN_FILES.get(name, name): value for name, value in rest.items()}
    return named | {"task_config": task.task_config}


def task_from_mapping(stored: Mapping[str, Any]) -> TaskResult:
    renamed = {name: stored[key] for name, key in _KEYS_IN_FILES.items() if key in stored}
    return _converter.structure({**stored, **renamed}, TaskResult)


def _cost_entry(cost: Cost) -> dict[str, Any]:
    totals = attrs.asdict(cost, filter=attrs.filters.exclude("milliseconds"))
    return totals | {"median_seconds": cost.latency(0.5), "p95_seconds": cost.latency(0.95)}


def _task_entry(task: TaskResult) -> dict[str, Any]:
    head = {"name": task.name, "alias": task.alias or task.name, "sample_len": task.documents}
    return head | score_entries(task.scores) | ({"partial": True} if task.stopped_early else {})


def _group_entry(group: GroupScore, tasks: Mapping[str, TaskResult]) -> dict[str, Any]:
    documents = sum(tasks[name].documents for name in group.tasks if name in tasks)
    is_partial = group.missing or any(tasks[name].stopped_early for name in group.tasks)
    head = {"name": group.name, "alias": group.alias or group.name, "sample_len": documents}
    return head | score_entries(group.scores) | ({"partial": True} if is_partial else {})


def _version(version: str | None) -> float | str:
    """lm-eval's scripts expect 1.0, not "1.0"."""
    with suppress(ValueError):
        if version and str(float(version)) == version:
            return float(version)
    return version or "N/A"


@cache
def _versions() -> dict[str, str]:
    packages = (harness_config, harness_tasks, harness_models)
    versions = {package.__name__.replace("_", "-"): package.__version__ for package in packages}
    versions["harness-runner"] = __version__
    for name in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions | {"python": platform.python_version()}
