"""A task's documents: its splits after process_docs and process_doc."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from harness_config import EvaluatorConfig, suggest
from harness_tasks.data.splits import Split, Splits, TextSplit, digest_of_rows
from harness_tasks.files import cells, templates
from harness_tasks.files.cells import Document
from harness_tasks.files.functions import Function
from harness_tasks.files.sources import as_list
from harness_tasks.files.spec import TEXT_FORMATS, DocumentLayout, TaskSpec, each_document

SPLIT_KEYS = ("test_split", "validation_split", "training_split", "fewshot_split")
# `datasets` gives each group's first name to the files named by any of them.
_SPLIT_SYNONYMS = (
    ("train", "training"),
    ("validation", "valid", "val", "dev"),
    ("test", "testing", "eval", "evaluation"),
)
_WORDS = re.compile(r"\w[\w -]*")


class Documents:
    def __init__(self, spec: TaskSpec, config: EvaluatorConfig, splits: Splits) -> None:
        self._spec, self._seeds, self._splits = spec, config.seed, splits
        self._processed: dict[Any, Sequence[Document]] = {}

    @property
    def pool_split(self) -> str | None:
        """The split that few-shot examples come from, unless the task lists them itself."""
        spec, fewshot = self._spec, self._spec.fewshot_config
        if fewshot.split or fewshot.samples is not None:
            return fewshot.split
        return spec.training_split or spec.validation_split or spec.test_split

    def is_pool(self, split: str) -> bool:
        pool = self.pool_split
        return pool is not None and self._name_in_data(pool) == self._name_in_data(split)

    def of(self, split: str, layout: DocumentLayout | None = None) -> Sequence[Document]:
        layout = layout or self._spec
        key = (split, layout.process_docs, layout.process_doc)
        if key not in self._processed:
            self._processed[key] = _with_task_names(self._spec, self._process(split, layout))
        return self._processed[key]

    def pool(self) -> Sequence[Document]:
        """The documents that few-shot examples are drawn from."""
        fewshot = self._spec.fewshot_config
        if self.pool_split:
            return self.of(self.pool_split, fewshot if fewshot.split else None)
        samples = fewshot.samples() if isinstance(fewshot.samples, Function) else fewshot.samples
        docs = self._checked(samples, "the samples", "fewshot_config", "samples")
        return _with_task_names(self._spec, docs)

    def digest(self, with_pool: bool) -> str:
        """Code may read anything, so what it returns is hashed in place of its input."""
        spec = self._spec
        runs_code = spec.process_docs or spec.fewshot_config.process_docs
        if runs_code:
            own = digest_of_rows(self.of(spec.eval_split))
        else:
            own = self.split(spec.eval_split).digest()
        if not with_pool:
            return own
        if runs_code or not self.pool_split:
            return own + digest_of_rows(self.pool())
        return own + self.split(self.pool_split).digest()

    def table_format(self, name: str) -> str | None:
        """csv or xlsx, for a split whose cells are all text. A folder's name does not show it."""
        split = self.split(name)
        kind = split.format if isinstance(split, TextSplit) else self._spec.own_format
        return kind if kind in TEXT_FORMATS else None

    def split(self, name: str) -> Split:
        name = self._name_in_data(name)
        if name not in self._splits:
            keys = [key for key in SPLIT_KEYS if getattr(self._spec, key) == name]
            near = suggest(name, self._splits) or f"; it has {', '.join(self._splits)}"
            raise self._spec.error(f"the data has no split {name!r}{near}", *keys[:1])
        return self._splits[name]

    def _name_in_data(self, name: str) -> str:
        """Its synonym, if the data has only that one and the task does not tell the two apart."""
        same = next((names for names in _SPLIT_SYNONYMS if name in names), ())
        found = [other for other in same if other in self._splits]
        named = {getattr(self._spec, key) for key in SPLIT_KEYS} | {self.pool_split}
        return found[0] if len(found) == 1 and not {name, found[0]} <= named else name

    def _process(self, name: str, layout: DocumentLayout) -> Sequence[Document]:
        split, what = self.split(name), f"the split {name!r}"
        all_text = self.table_format(name) is not None
        if code := layout.process_docs:
            dataset = split.dataset()
            dataset = dataset.with_transform(cells.batch_for_code) if all_text else dataset
            with code.running(self._seeds), _no_progress_bars():
                docs = self._checked(list(code(dataset)), what, "process_docs")
            docs = cells.plain(docs) if all_text else docs
        else:
            docs = self._checked(split.rows(), what)
        for column, value in (self._spec.where or {}).items():
            if column not in docs[0]:
                raise self._spec.error(templates.no_column(column, docs[0]), "where", column)
            wanted = set(map(str, as_list(value)))
            kept = [doc for doc in docs if str(doc.get(column)) in wanted]
            docs = self._checked(kept, f"{what} with that {column}", "where", column)
        if change := layout.process_doc:

            def changed(doc: Document) -> Document:
                columns = change(cells.for_code(doc, all_text))
                return {**doc, **(cells.plain(columns) if all_text else columns)}

            with change.running(self._seeds):
                return each_document(self._spec, changed, enumerate(docs), "process_doc")
        return docs

    def _checked(self, given: Any, what: str, *keys: str) -> Sequence[Document]:
        docs = list(given or ())
        if not docs:
            raise self._spec.error(f"there are no documents in {what}", *keys)
        if not all(type(doc) is dict or isinstance(doc, Mapping) for doc in docs):
            raise self._spec.error(f"expected a mapping for each document in {what}", *keys)
        return docs


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    import datasets

    shown = not datasets.are_progress_bars_disabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if shown:
            datasets.enable_progress_bars()


def _with_task_names(spec: TaskSpec, docs: Sequence[Document]) -> Sequence[Document]:
    """A task may name a column in another case, or with other spaces and marks in it."""
    aliases = {}
    for name in sorted(columns_named(spec) - docs[0].keys()):
        alike = [column for column in docs[0] if normalized(str(column)) == normalized(name)]
        if len(alike) == 1 and normalized(name):
            aliases[name] = alike[0]
    if not aliases:
        return docs
    return [{**doc, **{name: doc.get(column) for name, column in aliases.items()}} for doc in docs]


def normalized(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def columns_named(spec: TaskSpec) -> set[str]:
    names = set(spec.breakdown.columns if spec.breakdown else ())
    names |= {spec.cluster} if isinstance(spec.cluster, str) else set()
    names |= templates.variables(spec.description)
    for layout in (spec, spec.fewshot_config):
        names |= templates.variables(layout.gen_prefix or "")
        constants = layout.doc_to_choice if isinstance(layout.doc_to_choice, list) else []
        for field in (layout.doc_to_text, layout.doc_to_target, layout.doc_to_choice):
            if isinstance(field, str) and field not in constants:
                names |= {field} if _WORDS.fullmatch(field) else templates.variables(field)
    return names
