"""Gives saved samples today's documents and targets, where their replies still apply."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import attrs

import harness_tasks
from harness_config import EvaluatorConfig, TaskError
from harness_runner.comparison.documents import same_once_saved
from harness_runner.results.outcome import Sample, TaskResult
from harness_tasks import (
    Document,
    Fields,
    Function,
    Task,
    TaskSpec,
    choices_of,
    clusters_of,
    each_document,
    task_on_disk,
    task_over,
)

logger = logging.getLogger(__name__)


def with_current_examples(saved: TaskResult, spec: TaskSpec, config: EvaluatorConfig) -> TaskResult:
    if saved.task_config.get("output_type") != spec.output_type:
        raise _must_run_again(spec, "output_type")
    if len(saved.samples[0].responses[0]) != spec.repeats:
        raise _must_run_again(spec, "repeats")
    saved = _with_current_documents(saved, spec, config)
    if not spec.kind.has_choices:
        return saved
    fields = Fields(spec, choices_are_contexts=_has_context_choices(saved.samples))
    return attrs.evolve(saved, samples=tuple(_with_choices(s, fields) for s in saved.samples))


def _with_current_documents(
    saved: TaskResult, spec: TaskSpec, config: EvaluatorConfig
) -> TaskResult:
    # Where process_docs shuffles, lm-eval's order cannot be had again.
    task = None if saved.asked_by == "lm-eval" and spec.process_docs else task_on_disk(spec, config)
    if task is None:
        logger.warning("%s is scored on the saved documents: its data is not at hand", spec.name)
        return attrs.evolve(saved, samples=_without_data(saved, spec, config))
    docs = task.documents.of(spec.eval_split)
    if (last := max(sample.example.doc_id for sample in saved.samples)) >= len(docs):
        problem = f"the data has no document {last} any more, so {spec.name} must run again"
        raise spec.error(problem, "dataset_path")
    samples = _with_clusters(saved.samples, clusters_of(spec, docs))
    whole = task.whole_breakdown() if len(samples) < len(docs) else None
    saved = attrs.evolve(saved, total_documents=len(docs), samples=samples, breakdown=whole)
    docs = [docs[sample.example.doc_id] for sample in saved.samples]
    if docs != [sample.example.doc for sample in saved.samples]:
        saved = attrs.evolve(saved, data_hash=task.data_hash)
    elif _targets_stand(saved, spec) and saved.scorer_version == harness_tasks.__version__:
        return saved
    return attrs.evolve(saved, samples=_updated(task, saved.samples, docs))


def _with_clusters(samples: Sequence[Sample], clusters: list[int] | None) -> tuple[Sample, ...]:
    def updated(sample: Sample) -> Sample:
        cluster = clusters[sample.example.doc_id] if clusters else None
        if cluster == sample.example.cluster:
            return sample
        return Sample(attrs.evolve(sample.example, cluster=cluster), sample.responses)

    return tuple(map(updated, samples))


def _has_context_choices(samples: Sequence[Sample]) -> bool:
    choices = samples[0].example.choices
    return choices is not None and choices.are_contexts


def _with_choices(sample: Sample, fields: Fields) -> Sample:
    """Today's, if the saved likelihoods are of these choices, in this order."""
    example = sample.example
    choices = choices_of(fields, example.doc, example.target)
    assert choices
    asked = [query[0 if choices.are_contexts else 1] for query in example.texts]
    # acc_mutual_info asks each twice.
    if len(asked) not in (len(choices.texts), 2 * len(choices.texts)) or not all(
        choice in text for choice, text in zip(choices.texts, asked, strict=False)
    ):
        raise _must_run_again(fields.spec, "doc_to_choice")
    return Sample(attrs.evolve(example, choices=choices), sample.responses)


def _must_run_again(spec: TaskSpec, key: str) -> TaskError:
    return spec.error(f"differs from the saved run's, so {spec.name} must run again", key)


def _without_data(saved: TaskResult, spec: TaskSpec, config: EvaluatorConfig) -> tuple[Sample, ...]:
    if saved.task_config.get("process_doc"):  # A second pass could change a column again.
        spec = attrs.evolve(spec, process_doc=None)
    # JSON has lost some of the documents' types, so they are read again only where they must be.
    if _targets_stand(saved, spec) and not spec.process_doc:
        return saved.samples
    task = task_over([sample.example.doc for sample in saved.samples], spec, config)
    return _updated(task, saved.samples, task.documents.of(spec.eval_split))


def _targets_stand(saved: TaskResult, spec: TaskSpec) -> bool:
    """Whether the same documents would get the saved targets. Code may have been edited."""
    then, now = saved.task_config, spec.to_dict()
    is_same = all(then.get(key) == now.get(key) for key in ("doc_to_target", "doc_to_choice"))
    return is_same and not isinstance(spec.doc_to_target, Function) and saved.asked_by != "lm-eval"


def _updated(task: Task, samples: Sequence[Sample], docs: Sequence[Document]) -> tuple[Sample, ...]:
    spec = task.spec
    text_is_label = _has_context_choices(samples)
    asks_text = not text_is_label and spec.kind.has_prompt
    asks_target = text_is_label or spec.kind.asks_target

    def question(doc: Document) -> list[Any]:
        """By today's templates, since a changed template is no changed question."""
        text = task.fields.text(doc) if asks_text else None
        choices = task.fields.choices(doc) if spec.kind.has_choices else None
        return [task.fields.description(doc), text, task.fields.prefix(doc), choices]

    def updated(sample: Sample, doc: Document) -> Sample:
        old, target = sample.example, task.target(doc)
        if not _asks_the_same(question, old.doc, doc):
            problem = "the question is not the one that was asked, so the task must run again"
            raise spec.error(problem, "dataset_path")
        if asks_target and str(target) != str(old.target):
            problem = "the model was asked about another target, so the task must run again"
            raise spec.error(problem, "doc_to_target")
        return Sample(attrs.evolve(old, doc=doc, target=target), sample.responses)

    rows = ((s.example.doc_id, s, doc) for s, doc in zip(samples, docs, strict=True))
    return tuple(each_document(spec, updated, rows))


def _asks_the_same(question: Callable[[Document], object], old: Document, new: Document) -> bool:
    if old.items() <= new.items():
        return True
    kept = {key: new[key] for key in old if key in new and same_once_saved(old[key], new[key])}
    if len(kept) == len(old):
        return True
    current = question(new)
    try:
        return question({**old, **kept}) == current
    except TaskError:  # The saved document lacks a column.
        return False
