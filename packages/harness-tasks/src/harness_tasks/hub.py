"""Everything that goes through the `datasets` library, which takes a second to import."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness_config import EvaluatorConfig, MissingDataError, TaskError
from harness_tasks.spec import TaskSpec
from harness_tasks.splits import LoadedSplit, Split

_PROBE_SECONDS = 5


def download(
    spec: TaskSpec, config: EvaluatorConfig, kwargs: dict[str, Any]
) -> Mapping[str, Split]:
    """From the Hub; or, when it is out of reach, from its cache on this disk."""
    in_url = re.search(r"hf://datasets/([^/]+/[^/@]+)", str(kwargs))
    repository = in_url[1] if in_url else None if spec.has_remote_files else spec.dataset_path
    reason = _why_unreachable(repository, kwargs.get("token")) if repository else None
    if reason is None:
        return _load(spec, str(spec.dataset_path), kwargs)
    if cached := from_cache(spec, kwargs):
        return cached
    root = config.dataset_root
    local = f"is not in dataset_root ({root})" if root else "is not on this disk (set dataset_root)"
    problem = f"the dataset {repository} {local}, and {reason}"
    raise spec.error(problem, "dataset_path", kind=MissingDataError)


def from_cache(spec: TaskSpec, kwargs: dict[str, Any]) -> Mapping[str, Split] | None:
    # Offline, `datasets` gives the latest copy it has, whichever revision was asked for.
    if spec.has_remote_files or "revision" in kwargs or not _is_cached(str(spec.dataset_path)):
        return None
    try:
        return load_offline(spec, str(spec.dataset_path), kwargs)
    except TaskError:
        return None


def load_offline(spec: TaskSpec, path: str, kwargs: dict[str, Any]) -> Mapping[str, Split]:
    """Left to itself, `datasets` reports even a local load to a server that counts them."""
    with _offline():
        return _load(spec, path, kwargs)


def _load(spec: TaskSpec, path: str, kwargs: dict[str, Any]) -> Mapping[str, Split]:
    import datasets

    with _explained(spec):
        loaded = datasets.load_dataset(path, name=spec.dataset_name, **kwargs)
        return {str(name): LoadedSplit(split) for name, split in loaded.items()}


def load_folder(spec: TaskSpec, folder: Path, kwargs: dict[str, Any]) -> Mapping[str, Split]:
    """`datasets` serves its cached copy of an edited file, unless the call names that file."""
    selecting = {key: kwargs[key] for key in kwargs.keys() & {"data_dir", "data_files"}}
    files = _builder(spec, folder, selecting).config.data_files
    return load_offline(spec, str(folder), {**kwargs, "data_files": files})


def files_by_split(spec: TaskSpec, folder: Path) -> tuple[str, dict[str, tuple[Path, ...]]]:
    """The format of a folder's files, and the splits that their names put them in."""
    builder = _builder(spec, folder, {})
    named = builder.config.data_files.items()
    return builder.name, {str(split): tuple(map(Path, files)) for split, files in named}


def _builder(spec: TaskSpec, folder: Path, kwargs: dict[str, Any]) -> Any:
    import datasets

    with _explained(spec), _offline():
        return datasets.load_dataset_builder(str(folder), name=spec.dataset_name, **kwargs)


@contextmanager
def _explained(spec: TaskSpec) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        kind = MissingDataError if isinstance(error, OSError) else TaskError
        problem = f"cannot load {spec.dataset_path}: {error.__cause__ or error}"
        hint = "; a copy under dataset_root is read first" * (kind is MissingDataError)
        raise spec.error(problem + hint, "dataset_path", kind=kind) from error


def _why_unreachable(repository: str, token: Any) -> str | None:
    """One quick request, as `datasets` would retry for minutes."""
    import huggingface_hub
    from huggingface_hub import errors

    if os.environ.get("HF_DATASETS_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        return "HF_DATASETS_OFFLINE is set"
    try:
        huggingface_hub.HfApi(token=token).dataset_info(
            repository, timeout=_PROBE_SECONDS, expand=["sha"]
        )
    except errors.OfflineModeIsEnabled:
        return "HF_HUB_OFFLINE is set"
    except errors.HFValidationError:
        return "that is not the name of a dataset on the Hub"
    except errors.RepositoryNotFoundError:
        return "the Hub has no such dataset, or it needs a login"
    except Exception as error:  # Which HTTP library raises depends on the version installed.
        return f"the Hub is out of reach ({type(error).__name__})"
    return None


def _is_cached(repository: str) -> bool:
    """Whether importing `datasets` to ask is worth its second."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or f"{caches}/huggingface"
    cache = Path(os.environ.get("HF_DATASETS_CACHE") or f"{home}/datasets").expanduser()
    return cache.is_dir() and _letters(repository) in _listing(cache, cache.stat().st_mtime_ns)


@functools.lru_cache(1)
def _listing(cache: Path, _modified: int) -> frozenset[str]:
    return frozenset(_letters(folder.name) for folder in cache.iterdir())


def _letters(name: str) -> str:
    """The cache spells names in snake case, with ___ for the slash."""
    return name.replace("_", "").replace("/", "").lower()


@contextmanager
def _offline() -> Iterator[None]:
    import datasets.config
    from huggingface_hub import constants

    before = datasets.config.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE
    datasets.config.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        datasets.config.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE = before
