"""Reads the results and samples that lm-eval saves."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from harness_config import EvaluatorConfig, Seeds
from harness_config.secrets import redact
from harness_models import Likelihood, Reply, Response
from harness_runner.results.outcome import Counts, ModelInfo, Sample, TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.storage.results_file import SEED_KEYS
from harness_runner.storage.samples_file import example_in
from harness_tasks import KINDS, GroupScore, Kind, Score, ScoredSample

Record = Mapping[str, Any]
_NO_ANSWER = "[invalid]"  # What its regex filters give by default where they find nothing.


def from_mapping(stored: Record) -> RunResults:
    """The run in a `results_*.json`, without its samples."""
    tasks = {name: _task(name, stored) for name in stored["results"] if name in stored["configs"]}
    members = {name: below for name, below in stored.get("group_subtasks", {}).items() if below}
    settings = stored["config"]
    return RunResults(
        config=_config(stored),
        model=ModelInfo(
            str(stored.get("model_name") or settings["model"]), settings.get("model_sha") or None
        ),
        status="complete",
        started=float(stored["date"]),
        seconds=float(stored.get("total_evaluation_time_seconds", 0)),
        tasks=tasks,
        groups={name: _group(name, members, tasks, stored) for name in members},
    )


def with_samples(task: TaskResult, records: Iterable[Record]) -> TaskResult:
    found: dict[int, Sample] = {}
    for record in records:
        doc_id = record["doc_id"]
        sample = found.get(doc_id) or _sample(record, KINDS[task.task_config["output_type"]])
        if task.scores:
            metrics = {name: record[name] for name in record["metrics"]}
            filtered = record["filtered_resps"]
            scored = ScoredSample(
                doc_id, record["filter"], filtered, metrics, filtered == [_NO_ANSWER]
            )
            sample = Sample(sample.example, sample.responses, (*sample.scored, scored))
        found[doc_id] = sample
    samples = tuple(found[doc_id] for doc_id in sorted(found))
    return attrs.evolve(task, samples=samples, counts=Counts.of(samples))


def _config(stored: Record) -> EvaluatorConfig:
    settings = stored["config"]
    return EvaluatorConfig(
        **{key: settings.get(key) for key in ("model", "model_args", "gen_kwargs", "limit")},
        seed=Seeds(*map(settings.get, SEED_KEYS)),
        apply_chat_template=bool(stored.get("chat_template")),
        system_instruction=stored.get("system_instruction"),
    )


def _task(name: str, stored: Record) -> TaskResult:
    sizes = stored["n-samples"][name]
    return TaskResult(
        name=name,
        version=_version(name, stored),
        task_config=redact(stored["configs"][name]),  # Its metadata repeats model_args.
        num_fewshot=stored["n-shot"].get(name) or 0,
        documents=sizes["effective"],
        total_documents=sizes["original"],
        scores=tuple(_scores(name, sizes["effective"], stored)),
        asked_by="lm-eval",
        starts_new_turn=bool(stored.get("chat_template")),
    )


def _group(
    name: str, members: Record, tasks: Mapping[str, TaskResult], stored: Record
) -> GroupScore:
    below = [name]
    for member in below:  # The list grows as it is read.
        below += [inner for inner in members.get(member, ()) if inner not in below]
    leaves = tuple(member for member in below if member in tasks)
    scores = _scores(name, sum(tasks[leaf].documents for leaf in leaves), stored)
    version = _version(name, stored)
    return GroupScore(name, None, version, tuple(members[name]), leaves, (), tuple(scores))


def _version(name: str, stored: Record) -> str | None:
    version = stored["versions"].get(name)
    return None if version in (None, "N/A") else str(version)


def _scores(name: str, documents: int, stored: Record) -> Iterator[Score]:
    entry = stored["results"].get(name, {})
    directions = stored["higher_is_better"].get(name, {})
    for key, value in entry.items():
        metric, comma, filter = key.partition(",")
        # `bypass` is the placeholder score of a predict_only run.
        if comma and metric != "bypass" and not metric.endswith("_stderr"):
            stderr = _number(entry.get(f"{metric}_stderr,{filter}"))
            yield Score(metric, filter, _number(value), stderr, documents, directions.get(metric))


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and not math.isnan(value) else None


def _sample(record: Record, kind: Kind) -> Sample:
    def response(text: Any) -> Response:
        if kind.generates and isinstance(text, str):
            return Reply(text)
        if not kind.has_prompt:
            return Likelihood(float(text), greedy=False)
        return Likelihood(float(text[0]), greedy=text[1] == "True")

    example = example_in(record, record["target"])
    return Sample(example, tuple(tuple(map(response, repeats)) for repeats in record["resps"]))
