"""A task with its data: documents in, examples out."""

import copy
import functools
import hashlib
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs

from harness_config import EvaluatorConfig, MissingDataError, TaskError
from harness_tasks.checks import check_can_score, check_spec, target_warnings
from harness_tasks.data.documents import Documents
from harness_tasks.data.hub import Hub
from harness_tasks.data.locating import WindowFitting, open_data, open_data_on_disk
from harness_tasks.data.splits import LoadedSplit, Splits
from harness_tasks.files.cells import Document
from harness_tasks.files.spec import BreakdownSpec, TaskSpec, each_document
from harness_tasks.files.templates import no_column
from harness_tasks.kinds.examples import ChatTemplate, Choices, Example
from harness_tasks.prompts.fields import Fields
from harness_tasks.prompts.inferring import example_fields, fields_for
from harness_tasks.prompts.lettering import LetteredSplit
from harness_tasks.prompts.picking import Sampler, apportioned, clusters_of, pick_documents
from harness_tasks.prompts.prompter import Prompter, Turn, choices_of, grades_by_target
from harness_tasks.scoring.registry import Registry
from harness_tasks.scoring.scores import Breakdown
from harness_tasks.scoring.summary import breakdown_of


def load_task(
    spec: TaskSpec,
    config: EvaluatorConfig,
    registry: Registry,
    fitting: WindowFitting | None = None,
    hub: Hub | None = None,
) -> "Task":
    """The task with its data, once its file has been checked. A run's tasks share one `hub`."""
    hub = hub or Hub()
    warnings = check_spec(spec, registry)
    check_can_score(spec, config, registry)
    # A scorer that cannot be imported should fail now, not after inference.
    for function, keys in spec.functions:
        may_be_constant = keys[0] in ("dataset_kwargs", "doc_to_decontamination_query")
        if not may_be_constant and not callable(function.target):
            raise spec.error(f"{function.reference} is not a function", *keys)
    splits = open_data(spec.original or spec, config, fitting, hub)
    if shared := spec.shared_subset:
        if shared.shares is None:
            sizes = {member.name: _size(member, config, fitting, hub) for member in shared.specs}
            shared.shares = apportioned(shared.size, sizes, shared.by_size)
        own = {**spec.own_settings, "subset": shared.shares[spec.name]}
        spec = attrs.evolve(spec, own_settings=own)
    return task_from(spec, config, splits, warnings)


def task_from(
    spec: TaskSpec, config: EvaluatorConfig, splits: Splits, warnings: Sequence[str] = ()
) -> "Task":
    """The task on its dataset's splits."""
    if spec.original is None:
        return Task(spec, config, splits, warnings)
    original, instruction = Task(spec.original, config, splits, warnings), spec.letter_instruction
    documents, shots = original.documents, example_fields(original.fields)
    pool = LetteredSplit(instruction, shots, documents.pool)
    lettered = {
        name: pool
        if documents.is_pool(name) and not documents.is_pool(spec.eval_split)
        else LetteredSplit(instruction, original.fields, functools.partial(documents.of, name))
        for name in splits
    }
    if documents.pool_split is None and spec.fewshot_config.samples is not None:
        listed = attrs.evolve(spec.fewshot_config, samples=[*pool.rows()])
        spec = attrs.evolve(spec, fewshot_config=listed)
    return Task(spec, config, lettered, warnings)


def _size(spec: TaskSpec, config: EvaluatorConfig, fitting: WindowFitting | None, hub: Hub) -> int:
    """The task's number of documents; 0 if it will be skipped or fail, and then says why."""
    spec, unheard = spec.original or spec, fitting and WindowFitting(fitting.ruler)
    with suppress(TaskError):
        splits = open_data(spec, config, unheard, hub)
        return len(Documents(spec, config, splits).of(spec.eval_split))
    return 0


def task_on_disk(spec: TaskSpec, config: EvaluatorConfig) -> "Task | None":
    """The task, if its data is on this disk. A custom_dataset is not called, as it may download."""
    if spec.custom_dataset:
        return None
    try:
        splits = open_data_on_disk(spec.original or spec, config)
    except MissingDataError:
        return None
    return task_from(spec, config, splits) if splits else None


def task_over(docs: Sequence[Document], spec: TaskSpec, config: EvaluatorConfig) -> "Task":
    """The task on documents that have been through its process_docs."""
    splits = {spec.eval_split: LoadedSplit(list(docs))}
    return Task(attrs.evolve(spec, process_docs=None, where=None), config, splits)


class Task:
    """A task's spec with its data, from which it builds examples."""

    def __init__(
        self,
        spec: TaskSpec,
        config: EvaluatorConfig,
        splits: Splits,
        warnings: Sequence[str] = (),
    ) -> None:
        config = spec.configured(config)
        self.spec, self.config = spec, config
        self.documents = Documents(spec, config, splits)
        self.total_documents = len(self.documents.of(spec.eval_split))
        asked = spec.num_fewshot if config.num_fewshot is None else config.num_fewshot
        self.num_fewshot = 0 if spec.num_fewshot == 0 else asked or 0
        self._grades_by_target = grades_by_target(spec)

        docs = self.documents.of(spec.eval_split)
        first = docs[0]
        self._warnings = [*warnings, *Fields(spec).check_literals(first)]
        if spec.breakdown:
            self._warnings += _check_breakdown(spec, spec.breakdown, docs)
        self.fields = fields_for(spec, docs, self.documents.table_format(spec.eval_split))
        self._example_fields = example_fields(self.fields)

    def with_config(self, config: EvaluatorConfig) -> "Task":
        """The same documents for another run, whose config differs only in its model."""
        task = copy.copy(self)
        task.config = self.spec.configured(config)
        return task

    @functools.cached_property
    def data_hash(self) -> str:
        """A digest of the data in use, and of the Python files that the task names."""
        digest = hashlib.sha256(self.documents.digest(self._has_examples).encode())
        for text in sorted(file.read_bytes() for file in self.spec.code_files):
            digest.update(text)
        return digest.hexdigest()

    def examples(
        self,
        chat_template: ChatTemplate | None = None,
        *,
        split: str | None = None,
        every: bool = False,
    ) -> list[Example]:
        """The documents that limit, subset or samples pick; or `every` one."""
        docs = self.documents.of(split or self.spec.eval_split)
        ids = range(len(docs)) if every else pick_documents(self.spec, self.config, docs)
        return self.build(ids, chat_template, split)

    def build(
        self,
        ids: Sequence[int],
        chat_template: ChatTemplate | None = None,
        split: str | None = None,
    ) -> list[Example]:
        """The examples for these ascending indices."""
        split = split or self.spec.eval_split
        docs = self.documents.of(split)
        clusters = clusters_of(self.spec, docs)
        prompter = Prompter(
            self.fields,
            self._example_fields,
            self.config.system_instruction,
            chat_template,
            self.config.fewshot_as_multiturn is not False,
        )

        def example(doc_id: int, shots: Sequence[Turn]) -> Example:
            doc = docs[doc_id]
            target, choices = self.answer_key(doc)
            queries = prompter.queries(doc, target, choices, shots)
            cluster = clusters[doc_id] if clusters else None
            return Example(doc_id, doc, target, queries, choices, cluster)

        shots = self._shots(prompter, split, ids) if self._has_examples else [[]] * len(ids)
        return each_document(self.spec, example, zip(ids, ids, shots, strict=True))

    def whole_breakdown(self) -> Breakdown | None:
        """Each slice's size and commonest answer in the whole split, whatever is evaluated."""
        if self.spec.breakdown is None:
            return None

        def target(doc: Document) -> Any:
            with suppress(TaskError):  # A faulty document is refused only if it is evaluated.
                return self.fields.target(doc)

        docs = self.documents.of(self.spec.eval_split)
        return breakdown_of(self.spec, [(doc, target(doc)) for doc in docs])

    def warnings(self, targets: Mapping[int, object]) -> list[str]:
        """The warnings about its files, and about these documents' targets."""
        return self._warnings + target_warnings(self.spec, self.config, targets)

    def notes(self, examples: Sequence[Example]) -> list[str]:
        """What a reader of these documents' score must know."""
        strays = [e.doc_id for e in examples if e.choices and not e.choices.right]
        if not strays or not self._grades_by_target:
            return []
        count = f"{len(strays):,} of {len(examples):,} documents"
        return [f"{count} count as wrong, as their target names no choice (first: {strays[0]})"]

    def target(self, doc: Document) -> Any:
        """The document's target, refused here if it could not be scored."""
        return self.answer_key(doc)[0]

    def answer_key(self, doc: Document) -> tuple[Any, Choices | None]:
        target = self.fields.target(doc)
        if not self.spec.kind.asks_target:
            self.fields.check_question(doc)
        if self.spec.kind.generates and self._grades_by_target:
            if self.fields.choices_are_contexts:
                self.fields.gold_indices(self.fields.text(doc), self.fields.choices(doc))
            else:
                self.fields.answers(doc, target)
        return target, choices_of(self.fields, doc, target)

    @property
    def _has_examples(self) -> bool:
        return bool(self.num_fewshot) and self.spec.kind.has_prompt

    def _shots(self, prompter: Prompter, split: str, ids: Sequence[int]) -> list[list[Turn]]:
        """The turns before each of these documents. Each example is rendered once."""
        pool = self.documents.pool()
        self._example_fields.check_literals(pool[0])
        kept = self.spec.fewshot_config.fewshot_indices or range(len(pool))
        if not all(0 <= index < len(pool) for index in kept):
            problem = f"expected indices from 0 to {len(pool) - 1}"
            raise self.spec.error(problem, "fewshot_config", "fewshot_indices")
        own_ids = kept if self.documents.is_pool(split) else None
        pool = [pool[index] for index in kept]
        sampler = Sampler(self.spec, pool, self.num_fewshot, self.config.seed.fewshot, own_ids)
        draws = list(itertools.islice(sampler.draws(self.documents.of(split)), ids[-1] + 1))
        used = sorted({index for doc_id in ids for index in draws[doc_id]})
        rows = ((f"{kept[index]} of the few-shot examples", pool[index]) for index in used)
        turns = dict(zip(used, each_document(self.spec, prompter.example_turns, rows), strict=True))
        return [[turn for index in draws[doc_id] for turn in turns[index]] for doc_id in ids]


def _check_breakdown(spec: TaskSpec, by: BreakdownSpec, docs: Sequence[Document]) -> list[str]:
    """Warns where a copy of a dataset lacks one of the labelled parts."""
    for column in by.columns:
        if column not in docs[0]:
            raise spec.error(no_column(column, docs[0]), "breakdown")
    if spec.custom_dataset or not by.labels:
        return []
    values = {str(doc.get(by.column)) for doc in docs}
    absent = [f"{value} ({name})" for value, name in by.labels.items() if str(value) not in values]
    lack = f"the data has no documents for {by.title or by.column} {', '.join(absent)}"
    return [f"{lack}, so the score covers the other {len(values)}"] if absent else []
