import argparse
import sys
import textwrap
from contextlib import suppress
from typing import Any

from tabulate import tabulate

from harness_config import ConfigError, EvaluatorConfig, HarnessError, printable, suggest
from harness_runner.cli.exit_codes import ExitCode
from harness_tasks import Catalog, Entry, TaskSpec, task_on_disk

_KINDS = {
    "tasks": ("group", "tag", "task"),
    "subtasks": ("task",),
    "groups": ("group",),
    "tags": ("tag",),
}
_DESCRIPTION_WIDTH = 60


def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    catalog, words = Catalog(config.include_path), arguments.what
    kinds = {kind for word in words for kind in _KINDS.get(word, ())} or _KINDS["tasks"]
    patterns = [w if set(w) & set("*?[") else f"*{w}*" for w in words if w not in _KINDS] or ["*"]
    entries = catalog.entries(*patterns)
    if not entries:
        near = suggest(words[-1], catalog.names())
        raise ConfigError(
            f"nothing matches {' or '.join(words)}{near} (include_path adds your own folders)"
        )
    entries = [entry for entry in entries if entry.kind in kinds]
    rows = [[*map(printable, _row(catalog, entry))] for entry in entries]
    headers = ["Name", "Kind", "Shots", "Documents", "Description"]
    align = ["left", "left", "right", "right", "left", "left"]
    if not sys.stdout.isatty() or len(rows) == 1:  # Many long paths would wrap on a screen.
        paths = (printable(str(entry.path or "")) for entry in entries)
        rows, headers = (
            [[*row, path] for row, path in zip(rows, paths, strict=True)],
            [*headers, "File"],
        )
    print(
        tabulate(
            rows, headers, disable_numparse=True, colalign=align[: len(headers)] if rows else None
        )
    )
    return ExitCode.OK


def _row(catalog: Catalog, entry: Entry) -> list[str]:
    found = catalog.gather([entry.name])
    if found.faults or not found.tasks:
        return [entry.name, entry.kind, "", "", f"broken: harness validate --tasks {entry.name}"]
    specs, sizes = found.tasks, [_size(spec) for spec in found.tasks]
    kind = specs[0].kind.title if entry.kind == "task" else f"{entry.kind} of {len(specs)}"
    shots = sorted({spec.num_fewshot or 0 for spec in specs})
    metadata: Any = {} if entry.kind == "tag" else (found.groups or specs)[0].metadata
    about = textwrap.shorten(
        str(metadata.get("description", "")), _DESCRIPTION_WIDTH, placeholder="..."
    )
    return [
        entry.name,
        kind,
        "-".join(map(str, dict.fromkeys((shots[0], shots[-1])))),
        "" if None in sizes else f"{sum(filter(None, sizes)):,}",
        about,
    ]


def _size(spec: TaskSpec) -> int | None:
    """As its file says, or by counting the user's own data. Nothing is downloaded or run."""
    if type(stated := spec.metadata.get("documents")) is int:
        return stated
    if spec.own_format and not spec.functions:
        with suppress(HarnessError):
            task = task_on_disk(spec, EvaluatorConfig())
            return task.total_documents if task else None
    return None
