"""Finds a task's data: its own code or files, a folder on this disk, or the Hub."""

import functools
import glob
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from harness_config import EvaluatorConfig, MissingDataError, Ruler
from harness_config.secrets import find, redact
from harness_tasks.data import datasets_library, hub_cache
from harness_tasks.data.cards import read_card
from harness_tasks.data.documents import columns_named, normalized
from harness_tasks.data.excel_files import read_xlsx
from harness_tasks.data.header_row import Rows
from harness_tasks.data.hub import Hub, from_cache
from harness_tasks.data.splits import AbsentSplit, LoadedSplit, ParquetSplit, Splits, TextSplit
from harness_tasks.data.text_files import read_csv, read_json
from harness_tasks.files.functions import Function, with_constants
from harness_tasks.files.options import read_options, signature
from harness_tasks.files.schema import Invalid
from harness_tasks.files.spec import DATA_FORMATS, TEXT_FORMATS, TaskSpec

_TASK_FILES = (".yaml", ".yml", ".py", ".md")
_OTHER_FORMATS = ("text", "arrow", "xml")
# Keys of dataset_kwargs that we have no use for.
_UNUSED = ("trust_remote_code", "streaming")


@attrs.define
class WindowFitting:
    """What a custom_dataset's parameter `fitting` gets, to size its texts to the model."""

    ruler: Callable[[], Ruler] = Ruler
    notes: list[str] = attrs.field(factory=list)
    """The function may add what it left out, and why. They are shown with the scores."""


def dataset_arguments(spec: TaskSpec, config: EvaluatorConfig) -> dict[str, Any]:
    """All of the run's settings that can change the task's data."""
    if spec.custom_dataset is None:
        return {}
    # Only what holds a secret is redacted, since the rest may be objects, such as a tokenizer.
    secret = {key: value for key, value in config.model_args.items() if any(find({key: value}))}
    model_args = {k: v for k, v in config.model_args.items() if k not in secret} | redact(secret)
    model_args |= {"trust_remote_code": True} if config.trust_remote_code else {}
    keywords = {**spec.metadata, **model_args, **spec.dataset_kwargs, **config.metadata}
    parameters = signature(spec.custom_dataset.target).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return keywords
    return {key: value for key, value in keywords.items() if key in parameters}


def is_fitted(spec: TaskSpec) -> bool:
    return bool(
        spec.custom_dataset and "fitting" in signature(spec.custom_dataset.target).parameters
    )


def open_data(
    spec: TaskSpec, config: EvaluatorConfig, fitting: WindowFitting | None, hub: Hub
) -> Splits:
    spec = attrs.evolve(spec, dataset_kwargs=with_constants(spec.dataset_kwargs))
    local = _open_local(spec, config, fitting)
    return hub.download(spec, config, _kwargs(spec)) if local is None else local


def open_data_on_disk(spec: TaskSpec, config: EvaluatorConfig) -> Splits | None:
    """As `open_data`, but None in place of a download."""
    return _open_local(spec, config) or from_cache(spec, _kwargs(spec), quick=True)


def _open_local(
    spec: TaskSpec, config: EvaluatorConfig, fitting: WindowFitting | None = None
) -> Splits | None:
    """The task's splits, or None if they have to be downloaded."""
    if spec.custom_dataset:
        return _custom(spec, spec.custom_dataset, config, fitting or WindowFitting())
    kwargs, path = _kwargs(spec, *datasets_library.DOWNLOAD_KEYS), str(spec.dataset_path)
    if spec.has_remote_files:
        return None
    if path in _OTHER_FORMATS:
        files = {k: list(map(str, v)) for k, v in _data_files(spec, config, kwargs).items()}
        return datasets_library.load_files(spec, path, {**kwargs, "data_files": files})
    if path == spec.data_format:
        return _own_splits(spec, path, _data_files(spec, config, kwargs), kwargs)
    if spec.data_format:
        found = _find_files(spec, config, [path], "dataset_path")
        return _own_splits(spec, spec.data_format, {spec.eval_split: found}, kwargs)
    for folder in (base / path for base in _bases(spec, config, "dataset_path")):
        # The folder of a task that has its dataset's name is not that dataset.
        if os.path.isdir(folder) and not _holds_only_tasks(folder):
            return _open_folder(spec, folder, kwargs)
    return None


def _kwargs(spec: TaskSpec, *left_out: str) -> dict[str, Any]:
    return {k: v for k, v in spec.dataset_kwargs.items() if k not in _UNUSED + left_out}


def _bases(spec: TaskSpec, config: EvaluatorConfig, key: str) -> list[Path]:
    """Where a relative path is looked up. lm-eval knows only the last."""
    beside = [spec.source.file_of(key).parent, spec.path.parent]
    root = [config.dataset_root] if config.dataset_root else []
    first = beside + root if spec.data_format else root + beside
    return list(dict.fromkeys([*first, Path.cwd()]))


def _holds_only_tasks(folder: Path) -> bool:
    return all(f.suffix in _TASK_FILES or f.name.startswith(("_", ".")) for f in folder.iterdir())


def _custom(
    spec: TaskSpec, code: Function, config: EvaluatorConfig, fitting: WindowFitting
) -> Splits:
    with code.running(config.seed):
        splits = code(
            **dataset_arguments(spec, config) | ({"fitting": fitting} if is_fitted(spec) else {})
        )
        if not isinstance(splits, Mapping):
            problem = f"expected a mapping of splits to documents, got {type(splits).__name__}"
            raise spec.error(problem, "custom_dataset")
        return {
            str(name): LoadedSplit(rows if hasattr(rows, "features") else list(rows))
            for name, rows in splits.items()
        }


def _data_files(
    spec: TaskSpec, config: EvaluatorConfig, kwargs: dict[str, Any]
) -> dict[str, tuple[Path, ...]]:
    """Each split's files. Takes data_files and data_dir out of the kwargs."""
    named, folder = kwargs.pop("data_files", None), str(kwargs.pop("data_dir", None) or "")
    if named is None and folder:
        return _files_in(spec, config, folder)
    splits = {}
    for split, names in hub_cache.files_by_split(named).items():
        if not names or not all(isinstance(name, str | Path) for name in names):
            problem = f"`dataset_path: {spec.dataset_path}` needs data_dir, or data_files"
            problem += " with a file for each split"
            raise spec.error(problem, "dataset_kwargs", "data_files")
        patterns = [str(Path(folder, name)) for name in names]
        splits[str(split)] = _find_files(spec, config, patterns, "dataset_kwargs", "data_files")
    return splits


def _files_in(spec: TaskSpec, config: EvaluatorConfig, name: str) -> dict[str, tuple[Path, ...]]:
    """A folder's files, in the splits that `datasets` reads from their names."""
    from datasets.data_files import DataFilesDict, get_data_patterns

    bases = _bases(spec, config, "dataset_kwargs")
    # Such as a task file, or a CSV copy of the Parquet file beside it.
    others = {*_TASK_FILES, *(s for s, kind in DATA_FORMATS.items() if kind != spec.data_format)}
    if not spec.data_format:
        others = set()
    for folder in (str((base / os.path.expanduser(name)).resolve()) for base in bases):
        try:
            named = DataFilesDict.from_patterns(get_data_patterns(folder), folder)
        except FileNotFoundError:
            continue
        except ValueError as error:
            raise spec.error(str(error), "dataset_kwargs", "data_dir") from None
        splits = {
            str(split): tuple(file for file in map(Path, files) if file.suffix not in others)
            for split, files in named.items()
        }
        if any(splits.values()):
            return {split: files for split, files in splits.items() if files}
    problem = f"no folder {name} with {spec.dataset_path} files in {' or '.join(map(str, bases))}"
    raise spec.error(problem, "dataset_kwargs", "data_dir", kind=MissingDataError)


def _find_files(
    spec: TaskSpec, config: EvaluatorConfig, patterns: Sequence[str], *keys: str
) -> tuple[Path, ...]:
    files: list[Path] = []
    bases = _bases(spec, config, keys[0])
    for pattern in map(os.path.expanduser, patterns):
        found = next(filter(None, (_matches(base, pattern) for base in bases)), None)
        if not found:
            problem = f"no file {pattern} in {' or '.join(map(str, bases))}"
            raise spec.error(problem, *keys, kind=MissingDataError)
        files += found
    return tuple(files)


def _matches(base: Path, pattern: str) -> list[Path]:
    if "\0" in pattern:
        return []
    for candidate in (glob.escape(pattern), pattern):
        names = sorted(glob.glob(candidate, root_dir=base, recursive=True))
        if files := [base / name for name in names if (base / name).is_file()]:
            return files
    return []


def _own_splits(
    spec: TaskSpec, kind: str, named: dict[str, tuple[Path, ...]], kwargs: dict[str, Any]
) -> Splits:
    read: Callable[..., Rows] = read_json if kind == "json" else lambda path: []
    if kind in TEXT_FORMATS:
        read = functools.partial(read_csv if kind == "csv" else read_xlsx, _columns_used(spec))
    try:
        options = read_options(read, kwargs, skip=1)
    except Invalid as error:
        raise spec.error(f"{error} (for {kind} files)", "dataset_kwargs", *error.keys) from None
    if "header" in kwargs:
        options["header"] = kwargs["header"]  # Null is a value here, not the default.
    if kind == "parquet":
        return {split: ParquetSplit(files) for split, files in named.items()}
    return {split: TextSplit(kind, files, read, options) for split, files in named.items()}


def _columns_used(spec: TaskSpec) -> frozenset[str]:
    """The columns that a task's fields ask its file for, as far as they show it."""
    if any(layout.process_docs or layout.process_doc for layout in (spec, spec.fewshot_config)):
        return frozenset()
    return frozenset(filter(None, map(normalized, columns_named(spec))))


def _open_folder(spec: TaskSpec, folder: Path, kwargs: dict[str, Any]) -> Splits:
    """Only the usual layouts are read here. `datasets` knows the others."""
    card = read_card(folder)
    if card and card.configs and not kwargs:
        found = {
            split: tuple(file for pattern in patterns for file in _matches(folder, pattern))
            for split, patterns in card.patterns(card.checked_config_name(spec, folder)).items()
        }
        if {file.suffix for files in found.values() for file in files} == {".parquet"}:
            return {
                split: ParquetSplit(files) if files else AbsentSplit(spec, folder, split)
                for split, files in found.items()
            }
    if card and "://" in str([config.get("data_files") for config in card.configs.values()]):
        problem = f"{folder / 'README.md'} lists files that are not on this disk"
        raise spec.error(problem, "dataset_path", kind=MissingDataError)
    kind, named = datasets_library.folder_contents(spec, folder, kwargs)
    # `datasets` would guess a type for each column, and turn 007 into 7.
    if kind in ("csv", "json") and card is None and not kwargs:
        found = {str(split): tuple(map(Path, files)) for split, files in named.items()}
        return _own_splits(spec, kind, found, {})
    # It serves its cached copy of an edited file, unless the call names that file.
    return datasets_library.load(spec, str(folder), {**kwargs, "data_files": named})
