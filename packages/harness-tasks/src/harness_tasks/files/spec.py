"""A task file's keys, typed."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, Literal, TypeVar

import attrs

from harness_config import STOP_KEYS, EvaluatorConfig, HarnessError, TaskError
from harness_config.secrets import redact
from harness_tasks.files import schema, templates
from harness_tasks.files.functions import Function, functions_in
from harness_tasks.files.schema import Invalid
from harness_tasks.files.sources import Source, YamlKey, as_list
from harness_tasks.kinds.output_types import KINDS, Kind, OutputType

T = TypeVar("T")

DATA_FORMATS = {".csv": "csv", ".tsv": "csv", ".json": "json", ".jsonl": "json"}
DATA_FORMATS |= {".ndjson": "json", ".parquet": "parquet", ".xlsx": "xlsx"}
TEXT_FORMATS = ("csv", "xlsx")
"""The formats in which every cell is text."""
TEMPLATE_KEYS = ("description", "doc_to_text", "doc_to_target", "doc_to_choice", "gen_prefix")
MAX_REPEATS = 4096
NAMEABLE = ("exact_match", "judge", "math_verify", "run_code")
"""The metrics whose option `name` says what to report them as."""

_UNSUPPORTED = {
    "class": "tasks written as a Python class are not supported",
    "doc_to_image": "tasks with images are not supported",
    "doc_to_audio": "tasks with audio are not supported",
    "use_prompt": "PromptSource prompts are not supported; write doc_to_text and doc_to_target",
}


@attrs.frozen(kw_only=True)
class MetricSpec:
    """One entry of metric_list."""

    metric: str | Function
    aggregation: str | Function | None = None
    higher_is_better: bool | None = None
    hf_evaluate: bool | None = None
    options: dict[str, Any] = attrs.field(factory=dict)

    @property
    def kind(self) -> str:
        return name_of(self.metric)

    @property
    def name(self) -> str:
        return reported_name(self.kind, self.options) if self.metric == self.kind else self.kind


@attrs.frozen(kw_only=True)
class StepSpec:
    """One step of a filter pipeline."""

    function: str | Function
    options: dict[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class PipelineSpec:
    """One entry of filter_list."""

    name: str
    filter: tuple[StepSpec, ...]


@attrs.frozen(kw_only=True)
class Slicing:
    """The column whose values cut a task into slices."""

    column: str
    across: str | None = None
    """A second column, which makes a grid."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, self.across) if self.across else (self.column,)


@attrs.frozen(kw_only=True)
class BreakdownSpec(Slicing):
    """The column by which scores are also reported in parts."""

    title: str | None = None
    labels: dict[Any, Any] = attrs.field(factory=dict)
    pass_mark: float | None = None


@attrs.define(eq=False)
class SharedSubset:
    """A number of documents for a group's tasks together. They all hold this one object."""

    size: int
    specs: tuple["TaskSpec", ...]
    by_size: bool
    shares: dict[str, int] | None = None
    """By task. Loading the first of them sets it, since it takes the data of all."""


@attrs.frozen(kw_only=True)
class DocumentLayout:
    """How a document becomes text. Few-shot examples may have a layout of their own."""

    process_docs: Function | None = None
    process_doc: Function | None = None
    doc_to_text: str | int | Function | None = None
    doc_to_target: str | int | list[Any] | Function | None = None
    doc_to_choice: str | list[Any] | dict[Any, Any] | Function | None = None
    gen_prefix: str | None = None
    target_delimiter: str = " "
    fewshot_delimiter: str = "\n\n"


@attrs.frozen(kw_only=True)
class FewshotSpec(DocumentLayout):
    """Where few-shot examples come from, and how they are laid out."""

    sampler: Literal["default", "first_n"] = "default"
    split: str | None = None
    samples: list[Any] | Function | None = None
    fewshot_indices: tuple[int, ...] | None = None


@attrs.frozen(kw_only=True)
class TaskSpec(DocumentLayout):
    """A task as its file defines it, without its data."""

    task: str
    task_alias: str | None = None
    tag: tuple[str, ...] = ()

    dataset_path: str | None = None
    dataset_name: str | None = None
    dataset_kwargs: dict[str, Any] = attrs.field(factory=dict)
    custom_dataset: Function | None = None
    where: dict[str, Any] | None = None
    training_split: str | None = None
    validation_split: str | None = None
    test_split: str | None = None

    output_type: OutputType = "generate_until"
    description: str = ""
    num_fewshot: int | None = None
    fewshot_split: str | None = None
    fewshot_config: FewshotSpec = FewshotSpec()
    generation_kwargs: dict[str, Any] | None = None
    fit_window: bool | None = None
    truncation: Literal["error"] | None = None
    repeats: int = 1

    filter_list: tuple[PipelineSpec, ...] | None = None
    metric_list: tuple[MetricSpec, ...] | None = None
    process_results: Function | None = None
    breakdown: BreakdownSpec | None = None
    cluster: str | Function | None = None

    unsafe_code: bool = False
    optional: bool | None = None
    should_decontaminate: bool = False
    doc_to_decontamination_query: str | Function | None = None
    metadata: dict[str, Any] = attrs.field(factory=dict)

    source: Source = attrs.field(default=Source(Path()), eq=False, repr=False)
    own_settings: Mapping[str, Any] = attrs.field(factory=dict, eq=False)
    """What the run config sets for this task alone."""
    shared_subset: SharedSubset | None = attrs.field(default=None, eq=False, repr=False)
    original: "TaskSpec | None" = attrs.field(default=None, eq=False, repr=False)
    """The multiple-choice task that this one asks by generation."""
    letter_instruction: str = attrs.field(default="", eq=False, repr=False)
    """With `original`, the words that follow the lettered choices."""
    continuation_kwargs: Mapping[str, Any] = attrs.field(factory=dict, eq=False, repr=False)
    """Generation settings that win where a reply continues its prompt, and is no turn of a chat."""

    def __attrs_post_init__(self) -> None:
        if not self.dataset_path and not self.custom_dataset:
            raise Invalid("a task needs dataset_path or custom_dataset")
        if self.dataset_path == "pandas":
            raise Invalid("pickled data can run code; save it as Parquet", "dataset_path")
        if not self.eval_split:
            raise Invalid("a task needs test_split or validation_split")
        for key in self.kind.required_keys:
            if getattr(self, key) is None:
                raise Invalid(f"a {self.output_type} task needs {key}")
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise Invalid(f"expected a number from 1 to {MAX_REPEATS}", "repeats")
        if (self.num_fewshot or 0) < 0:
            raise Invalid("expected 0 or more", "num_fewshot")
        if len({pipeline.name for pipeline in self.pipelines}) < len(self.pipelines):
            raise Invalid("two pipelines have the same name", "filter_list")
        names = [metric.name for metric in self.metrics if metric.metric in ("judge", "run_code")]
        if len(set(names)) < len(names):
            raise Invalid("two entries would report one score; give each a `name`", "metric_list")

    def configured(self, config: EvaluatorConfig) -> EvaluatorConfig:
        """The run's config, with this task's own settings over it."""
        return config.updated(self.own_settings) if self.own_settings else config

    @property
    def name(self) -> str:
        return self.task

    @property
    def kind(self) -> Kind:
        return KINDS[self.output_type]

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def alias(self) -> str | None:
        return self.task_alias

    @property
    def version(self) -> str | None:
        return version_in(self.metadata)

    @property
    def tags(self) -> tuple[str, ...]:
        return self.tag

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.source.warnings

    @property
    def eval_split(self) -> str:
        return self.test_split or self.validation_split or ""

    @property
    def data_format(self) -> str | None:
        """csv, xlsx, json or parquet, where the task names data files and not a dataset."""
        path = self.dataset_path
        return path if path in DATA_FORMATS.values() else format_of(path)

    @property
    def has_remote_files(self) -> bool:
        return "://" in str(self.dataset_kwargs.get("data_files"))

    @property
    def own_format(self) -> str | None:
        """The format of its data, where that is the user's own files."""
        return None if self.has_remote_files else self.data_format

    @property
    def has_own_data(self) -> bool:
        """Whether the user can correct its data, which is not so for a dataset on the Hub."""
        if self.custom_dataset or self.own_format:
            return True
        return os.path.isdir(self.path.parent / str(self.dataset_path))

    @property
    def metrics(self) -> tuple[MetricSpec, ...]:
        if self.metric_list is not None:
            return self.metric_list
        return tuple(MetricSpec(metric=name) for name in self.kind.default_metrics)

    @property
    def extra_metrics(self) -> tuple[MetricSpec, ...]:
        """Those that its kind reports unasked, under the first filter."""
        listed = {metric.name for metric in self.metric_list or ()}
        return tuple(
            MetricSpec(metric=name) for name in self.kind.extra_metrics if name not in listed
        )

    @property
    def pipelines(self) -> tuple[PipelineSpec, ...]:
        return self.filter_list or (_FIRST_REPLY,)

    @property
    def generation(self) -> dict[str, Any]:
        """generation_kwargs with lm-eval's defaults."""
        if not self.kind.generates:
            return {}
        greedy = {"temperature": 0.0, "do_sample": False, "max_gen_toks": 256}
        own = greedy if self.generation_kwargs is None else self.generation_kwargs
        return {**own, "until": own.get("until", [self.fewshot_delimiter])}

    @property
    def functions(self) -> list[tuple[Function, tuple[YamlKey, ...]]]:
        """Each `!function`, with the keys that lead to it."""
        return list(functions_in(dict(self.source.values)))

    @property
    def code_files(self) -> set[Path]:
        return {function.file for function, _ in self.functions if function.file}

    def error(self, problem: str, *keys: YamlKey, kind: type[TaskError] = TaskError) -> TaskError:
        return self.source.error(problem, *keys, kind=kind)

    def to_dict(self) -> dict[str, Any]:
        """The keys as JSON values."""
        resolved = attrs.evolve(self, generation_kwargs=self.generation or None)
        keys: dict[str, Any] = schema.plain(resolved)
        return {"task": self.task, **keys, "dataset_kwargs": redact(keys["dataset_kwargs"])}


_FIRST_REPLY = PipelineSpec(name="none", filter=(StepSpec(function="take_first"),))


def read_task(source: Source) -> TaskSpec:
    for key, problem in _UNSUPPORTED.items():
        if source.values.get(key) is not None:
            raise source.error(problem, key)
    values = _with_joined_names({k: v for k, v in source.values.items() if k not in _UNSUPPORTED})
    values["task"] = source.name
    if values.get("breakdown") is not None:
        values["breakdown"] = _as_breakdown(values["breakdown"])
    values = _metric_defaults(values) | values
    if "run_code" in _metric_kinds(values):
        values["unsafe_code"] = True
    if format_of(values.get("dataset_path")) and not values.get("validation_split"):
        values["test_split"] = values.get("test_split") or "test"
    fewshot = values.pop("fewshot_config", None) or {}
    if isinstance(fewshot, dict):
        inherited = {key: values.get(key) for key in attrs.fields_dict(DocumentLayout)}
        inherited["split"] = values.get("fewshot_split")
        # A null template falls back to the task's; any other null switches that key off.
        needed = ("doc_to_text", "doc_to_target")
        own = {k: v for k, v in fewshot.items() if v is not None or k not in needed}
        fewshot = inherited | _with_joined_names(own)
    spec = schema.structure(source, TaskSpec, {**values, "fewshot_config": fewshot})
    return attrs.evolve(spec, source=source)


def _as_breakdown(given: Any) -> Any:
    """The key `breakdown` as a mapping. A column, or a list of two, may stand for it."""
    keys = given if isinstance(given, dict) else {"column": given}
    if isinstance(columns := keys.get("column"), list) and len(columns) in (1, 2):
        return keys | dict(zip(("column", "across"), columns, strict=False))
    return keys


def _metric_kinds(values: Mapping[str, Any]) -> list[Any]:
    entries = as_list(values.get("metric_list"))
    kinds = [entry.get("metric") if isinstance(entry, dict) else None for entry in entries]
    return [] if values.get("process_results") else kinds


def _metric_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that a judge or run_code brings: such a reply goes on past a blank line."""
    kinds, defaults = _metric_kinds(values), dict[str, Any]()
    if {"judge", "run_code"} & set(map(str, kinds)) and "generation_kwargs" not in values:
        defaults = {"generation_kwargs": {"until": [], "max_gen_toks": 4096}, "fit_window": True}
    if kinds and all(kind == "judge" for kind in kinds):
        prompts = [str(entry.get("prompt", "target")) for entry in as_list(values["metric_list"])]
        if not any("target" in prompt for prompt in prompts):
            defaults["doc_to_target"] = "(none)"
    return defaults


def reported_name(metric: str, options: Mapping[str, Any]) -> str:
    return str(options.get("name") or metric) if metric in NAMEABLE else metric


def _with_joined_names(values: dict[str, Any]) -> dict[str, Any]:
    texts = {key: values[key] for key in TEMPLATE_KEYS if isinstance(values.get(key), str)}
    return values | {key: templates.with_joined_names(text) for key, text in texts.items()}


def stop_strings(settings: Mapping[str, Any]) -> list[object] | None:
    """The stops that generation settings name, or None if they have no key for that."""
    given = [settings[key] for key in STOP_KEYS if key in settings]
    lists = [stops if isinstance(stops, list | tuple) else [stops] for stops in given]
    return [stop for stops in lists for stop in stops if stop is not None] if given else None


def name_of(named: str | Function) -> str:
    return named if isinstance(named, str) else named.name


def version_in(metadata: dict[str, Any]) -> str | None:
    return None if metadata.get("version") is None else str(metadata["version"])


def format_of(file: object) -> str | None:
    return DATA_FORMATS.get(PurePath(str(file).lower().removesuffix(".gz")).suffix)


def each_document(
    spec: TaskSpec, work: Callable[..., T], rows: Iterable[tuple[Any, ...]], *keys: YamlKey
) -> list[T]:
    """`work(*rest)` for each row (doc_id, *rest). A crash is blamed on these keys of the file."""
    results = []
    for doc_id, *rest in rows:
        try:
            results.append(work(*rest))
        except HarnessError as error:
            error.problem = f"{spec.name}, document {doc_id}: {error.problem}"
            raise
        except Exception as error:
            problem = f"{spec.name}, document {doc_id}: {type(error).__name__}: {error}"
            raise spec.error(problem, *keys) from error
    return results
