"""Samples as the lines of `samples_*.jsonl`: lm-eval's keys, then ours under `harness`."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from harness_runner.results.outcome import Sample, TaskResult
from harness_runner.storage.migration.runs import inferred_choices
from harness_runner.storage.objects import to_builtin
from harness_runner.storage.response_fields import response_from, stored_fields
from harness_tasks import (
    KINDS,
    Choices,
    ContinuationQuery,
    Example,
    GenerationQuery,
    Query,
    ScoredSample,
    TextQuery,
)

FORMAT_VERSION = 2
Record = dict[str, Any]


def to_records(result: TaskResult) -> Iterator[Record]:
    """One per filter pipeline and document, as lm-eval's Python API returns them."""
    pipelines = max((len(sample.scored) for sample in result.samples), default=0)
    for pipeline in range(pipelines or 1):
        for sample in result.samples:
            yield _record(result, sample, sample.scored[pipeline] if pipelines else None)


def to_lines(result: TaskResult) -> Iterator[str]:
    """In its files lm-eval names each argument, and writes targets and responses as text."""
    for record in to_records(result):
        record["arguments"] = {
            f"gen_args_{i}": {f"arg_{j}": part for j, part in enumerate(parts)}
            for i, parts in enumerate(record["arguments"])
        }
        for key in ("resps", "filtered_resps"):
            record[key] = _as_text(record[key])
        record["target"] = str(record["target"])
        yield json.dumps(record, ensure_ascii=False, default=to_builtin) + "\n"


def from_lines(records: Iterable[Mapping[str, Any]]) -> tuple[Sample, ...]:
    """The samples that `to_lines` wrote, from its parsed lines."""
    samples: dict[int, Sample] = {}
    for record in records:
        doc_id, ours = record["doc_id"], record["harness"]
        sample = samples.get(doc_id) or Sample(
            example_in(record, ours["target"]),
            tuple(tuple(map(response_from, repeats)) for repeats in ours["responses"]),
        )
        if "filtered" in ours:
            metrics = ours.get("metrics") or {name: record[name] for name in record["metrics"]}
            scored = ScoredSample(
                doc_id,
                record["filter"],
                ours["filtered"],
                metrics,
                ours["unextracted"],
                notes=ours.get("notes", {}),
                incidents=tuple(ours.get("incidents", ())),
            )
            sample = Sample(sample.example, sample.responses, (*sample.scored, scored))
        samples[doc_id] = sample
    return tuple(samples.values())


def example_in(record: Mapping[str, Any], target: Any) -> Example:
    """From a line of ours or of lm-eval's."""
    queries = tuple(_query(*parts.values()) for parts in record["arguments"].values())
    ours, choices = record.get("harness", {}), None
    if saved := ours.get("choices"):
        choices = Choices(tuple(saved["texts"]), tuple(saved["right"]), saved["are_contexts"])
    elif len(queries) > 1:
        choices = inferred_choices(queries, record)
    return Example(record["doc_id"], record["doc"], target, queries, choices, ours.get("cluster"))


def _query(first: Any, second: Any = None, *_: Any) -> Query:
    text = first if isinstance(first, str) else first[0]  # lm-eval puts a chat in a list.
    if second is None:
        return TextQuery(text)
    return ContinuationQuery(text, second) if isinstance(second, str) else GenerationQuery(text)


def _record(result: TaskResult, sample: Sample, scored: ScoredSample | None) -> Record:
    example, settings = sample.example, result.task_config
    answers = sample.answers
    decoding = [settings["generation_kwargs"]] if KINDS[settings["output_type"]].generates else []
    metrics = dict(scored.metrics) if scored else {}
    ours: Record = {
        "format_version": FORMAT_VERSION,
        "target": example.target,
        "responses": [[stored_fields(r) for r in repeats] for repeats in sample.responses],
    }
    if example.cluster is not None:
        ours["cluster"] = example.cluster
    if example.choices:
        ours["choices"] = example.choices._asdict()
    if scored:
        ours |= {"filtered": scored.filtered, "unextracted": scored.unextracted}
    if scored and scored.notes:
        ours["notes"] = scored.notes
    if scored and scored.incidents:
        ours["incidents"] = scored.incidents
    record = {
        "doc_id": example.doc_id,
        "doc": example.doc,
        "target": example.target,
        "arguments": [
            (*query, *decoding) if len(query) == 1 else (*query,) for query in example.texts
        ],
        "resps": answers,
        "filtered_resps": list(scored.filtered) if scored else [repeats[0] for repeats in answers],
        "filter": scored.filter if scored else "none",
        "metrics": list(metrics),
        "doc_hash": _hash(
            json.dumps(example.doc, indent=2, ensure_ascii=False, default=to_builtin)
        ),
        "prompt_hash": _hash(example.prompt),
        "target_hash": _hash(str(example.target)),
        "harness": ours,
    }
    if metrics.keys() & record.keys():  # A metric named like one of the keys must not replace it.
        ours["metrics"] = metrics
    return record | {name: value for name, value in metrics.items() if name not in record}


def _as_text(value: Any) -> Any:
    return [_as_text(item) for item in value] if isinstance(value, list | tuple) else str(value)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
