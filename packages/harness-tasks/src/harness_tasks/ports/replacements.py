"""The keys that replace a task class of lm-eval's, or RULER's helpers."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness_tasks.files.functions import Function
from harness_tasks.files.sources import Source
from harness_tasks.ports.ruler import Generator

Keys = dict[str, Any]
_SQUAD_MEANS = ("exact", "f1", "HasAns_exact", "HasAns_f1", "NoAns_exact", "NoAns_f1")


def _ours(reference: str) -> Function:
    return Function(f"harness_tasks.ports.{reference}", Path(__file__).parent)


def _metric(name: str | Function, aggregation: str | Function = "mean") -> Keys:
    return {"metric": name, "aggregation": aggregation, "higher_is_better": True}


def _recall(dataset: str, until: str, max_gen_toks: int, source: Source) -> Keys:
    """The tasks of the Based paper, in which a reply must hold a value from the text."""
    return {
        "dataset_path": f"hazyresearch/based-{dataset}",
        "validation_split": "validation",
        "doc_to_text": "{{text.strip()}}",
        "doc_to_target": "{{value.strip()}}",
        "generation_kwargs": {"until": [until], "max_gen_toks": max_gen_toks},
        "process_results": _ours("squad.contains_value"),
        "metric_list": [_metric("contains")],
        "metadata": {"version": 1},
    }


def _squad(source: Source) -> Keys:
    best = _ours("squad.at_best_threshold")
    return {
        "dataset_path": "lighteval/squad_v2",
        "training_split": "train",
        "validation_split": "validation",
        "output_type": "generate_or_abstain",
        "doc_to_text": "Title: {{title}}\n\nBackground: {{context}}\n\n"
        "Question: {{question}}\n\nAnswer:",
        "doc_to_target": " {{(answers['text'] or ['unanswerable'])[0]}}",
        "generation_kwargs": {"until": ["\n"]},
        "process_results": _ours("squad.process_results"),
        "metric_list": [
            *map(_metric, _SQUAD_MEANS),
            *(_metric(name, best) for name in ("best_exact", "best_f1")),
        ],
        "metadata": {"version": 3},
    }


def _ruler(source: Source) -> Keys:
    """Its scorer gives -1 for the lengths that a document does not have. Ours leaves them out."""
    keys: Keys = {"metric_list": [_metric(_ours("ruler.share_found"))]}
    if isinstance(maker := source.values.get("custom_dataset"), Function):
        keys["custom_dataset"] = Generator(maker.reference, maker.folder)
    return keys


_REPLACEMENTS: dict[tuple[str, str], Callable[[Source], Keys]] = {
    ("SWDE", "683dc7f719ee"): functools.partial(_recall, "swde-v2", "\n", 48),
    ("FDA", "914cc539cfd8"): functools.partial(_recall, "fda", "\n", 48),
    ("SQUADCompletion", "92a917c531f4"): functools.partial(_recall, "squad", "\n\n", 256),
    ("SQuAD2", "c0ce848b3d97"): _squad,
    ("process_results", "972cfcf2fc69"): _ruler,
    ("process_results_part", "972cfcf2fc69"): _ruler,
}
"""By a helper's name and the digest of its file in lm-eval 0.4.13. An edited copy is left alone."""


def with_replacements(source: Source) -> Source:
    """The task's keys, with ours in place of a helper that is known."""
    for key in ("class", "process_results"):
        code = source.values.get(key)
        file = code.file if isinstance(code, Function) else None
        if code and file and (keys := _REPLACEMENTS.get((code.name, _digest(file)))):
            return source.without(key).updated(Source(source.path, keys(source)))
    return source


def _digest(file: Path) -> str:
    try:
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]
    except OSError:
        return ""  # Checking the task reports it.
