"""`cache_requests`: keeps built prompts across runs, keyed by all that goes into them."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import harness_tasks
from harness_config import Affects, Chat, EvaluatorConfig, settings_affecting
from harness_config.environment import cache_folder
from harness_runner.storage.files import write_atomically
from harness_tasks import (
    ChatTemplate,
    Choices,
    Example,
    Task,
)

FORMAT_VERSION = 2
_PROMPT_SETTINGS = settings_affecting(Affects.MODEL, Affects.DATA, Affects.PROMPTS)


def folder() -> Path:
    return cache_folder("prompts")


def delete() -> None:
    shutil.rmtree(folder(), ignore_errors=True)


def examples(
    task: Task,
    config: EvaluatorConfig,
    template: ChatTemplate | None,
    fingerprint: Mapping[str, Any] | None,
) -> Sequence[Example]:
    if config.cache_requests == "delete":
        return task.examples(template)
    file = folder() / f"{_key(task, config, fingerprint)}.json"
    if config.cache_requests == "true" and (stored := _read(file, task)) is not None:
        return stored
    built = task.examples(template)
    rows = [attrs.astuple(example, recurse=False) for example in built]
    text = json.dumps({"format_version": FORMAT_VERSION, "examples": rows}, default=_plain)
    # A document that JSON would change, such as one holding a date, is built afresh each time.
    if _parse(text, task) == list(built):
        write_atomically(file, [text])
    return built


def _read(file: Path, task: Task) -> list[Example] | None:
    try:
        return _parse(file.read_text("utf-8"), task)
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _plain(value: Any) -> Any:
    return value.messages if isinstance(value, Chat) else str(value)


def _parse(text: str, task: Task) -> list[Example]:
    def choices(texts: list[str], right: list[int], are_contexts: bool) -> Choices:
        return Choices(tuple(texts), tuple(right), are_contexts)

    return [
        Example(
            doc_id,
            doc,
            target,
            tuple(map(task.spec.kind.saved_query, queries)),
            saved and choices(*saved),
            cluster,
        )
        for doc_id, doc, target, queries, saved, cluster in json.loads(text)["examples"]
    ]


def _key(task: Task, config: EvaluatorConfig, fingerprint: Mapping[str, Any] | None) -> str:
    public = config.to_public_dict()
    inputs = [FORMAT_VERSION, harness_tasks.__version__, task.spec.to_dict(), task.data_hash]
    inputs += [fingerprint, [public[name] for name in _PROMPT_SETTINGS]]
    if template_kwargs := config.gen_kwargs.get("chat_template_kwargs"):
        inputs.append(template_kwargs)
    digest = hashlib.sha256(json.dumps(inputs, default=str).encode())
    # Whole folders, since a helper may import its neighbours.
    for home in sorted({file.parent for file in task.spec.code_files}):
        for source in sorted(home.glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
