"""Gets a dataset from the Hub, or from the copies that earlier downloads left on this disk."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import attrs

from harness_config import EvaluatorConfig, MissingDataError, NotPermittedError, TaskError
from harness_tasks.data import datasets_library
from harness_tasks.data.hub_cache import PARQUET_BRANCH, Repository, Snapshot
from harness_tasks.data.splits import Splits
from harness_tasks.files.spec import TaskSpec

logger = logging.getLogger(__name__)

# With any other key of dataset_kwargs, only `datasets` knows what to do.
_PLAIN_KEYS = {"token", "revision", "verification_mode", "num_proc"}


@attrs.define
class _Failure:
    """Why the Hub did not serve a repository."""

    reason: str
    kind: type[TaskError] = MissingDataError
    """MissingDataError lets a task be skipped, so it is not for a Hub that refuses."""
    worth_retrying: bool = False
    needs_warning: bool = True


class Hub:
    """One run's dealings with the Hub. It asks about a repository once for all the run's tasks."""

    def __init__(self) -> None:
        self._answers: dict[Repository, Snapshot | _Failure] = {}

    def download(self, spec: TaskSpec, config: EvaluatorConfig, kwargs: dict[str, Any]) -> Splits:
        repository = _repository(spec, kwargs)
        if repository is None:
            return datasets_library.load(spec, str(spec.dataset_path), kwargs)
        if repository not in self._answers:
            self._answers[repository] = _resolve(repository, retry=False)
        answer = self._answers[repository]
        # Waiting out a rate limit can take minutes, so a cached copy comes first.
        if isinstance(answer, _Failure) and answer.worth_retrying and not from_cache(spec, kwargs):
            answer = self._answers[repository] = _resolve(repository, retry=True)
        if isinstance(answer, Snapshot):
            try:
                return _fetch(spec, answer, kwargs)
            except TaskError as error:
                if not (failure := _refusal(error, repository, retried=True)):
                    raise
                answer = self._answers[repository] = failure
        if cached := from_cache(spec, kwargs):
            if answer.needs_warning:
                logger.warning("%s is read from the cache: %s", repository.name, answer.reason)
                answer.needs_warning = False
            return cached
        root = config.dataset_root
        place = f"in dataset_root ({root})" if root else "on this disk (set dataset_root)"
        problem = f"the dataset {repository.name} is not {place}, and {answer.reason}"
        raise spec.error(problem, "dataset_path", kind=answer.kind)


def from_cache(spec: TaskSpec, kwargs: dict[str, Any], *, quick: bool = False) -> Splits | None:
    """Opens no socket. If `quick`, it imports nothing for a dataset never downloaded here."""
    repository = _repository(spec, kwargs)
    if repository is None or (quick and not repository.is_cached and "cache_dir" not in kwargs):
        return None
    return next(filter(None, _copies(spec, repository, kwargs)), None)


def _copies(
    spec: TaskSpec, repository: Repository, kwargs: dict[str, Any]
) -> Iterator[Splits | None]:
    """What each place holds, from the most current on."""
    last, is_plain = repository.last_resolved(), kwargs.keys() <= _PLAIN_KEYS
    if last and is_plain:
        yield last.parquet_splits(spec, fetch=False)
    if last and (files := last.cached_files(kwargs.get("data_files"))):
        named = kwargs | {"data_files": files}
        if spec.has_remote_files:
            yield datasets_library.load_files(spec, str(spec.dataset_path), named)
        else:
            yield datasets_library.load(spec, str(last.folder), named)
    if last:
        yield _cached_at(last, spec, kwargs)
    if repository.revision or spec.has_remote_files:
        return
    if last and is_plain:
        if conversion := attrs.evolve(repository, revision=PARQUET_BRANCH).last_resolved():
            yield conversion.converted_splits(spec, fetch=False)
        # The last commit may have been fetched only for another of the dataset's configs.
        yield from (older.parquet_splits(spec, fetch=False) for older in repository.snapshots())
    name = last.card.config_name(spec) if last else spec.dataset_name
    yield datasets_library.load_cached(repository.name, name, kwargs, commit=None)


def _repository(spec: TaskSpec, kwargs: dict[str, Any]) -> Repository | None:
    """None for data files at other addresses."""
    if in_url := re.search(r"hf://datasets/([^/]+/[^/@]+)", str(kwargs)):
        return Repository(in_url[1], token=kwargs.get("token"))
    if spec.has_remote_files:
        return None
    revision = str(kwargs["revision"]) if kwargs.get("revision") else None
    return Repository(str(spec.dataset_path), revision, kwargs.get("token"))


def _resolve(repository: Repository, *, retry: bool) -> Snapshot | _Failure:
    from huggingface_hub import errors

    if os.environ.get("HF_DATASETS_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        return _Failure("HF_DATASETS_OFFLINE is set", needs_warning=False)
    try:
        return repository.resolve(retry=retry)
    except errors.OfflineModeIsEnabled:
        return _Failure("HF_HUB_OFFLINE is set", needs_warning=False)
    except errors.HFValidationError:
        return _Failure("that is not the name of a dataset on the Hub")
    except Exception as error:  # Which HTTP library raises depends on the version installed.
        failure = _refusal(error, repository, retried=retry)
        return failure or _Failure(f"the Hub is out of reach ({type(error).__name__})")


def _fetch(spec: TaskSpec, snapshot: Snapshot, kwargs: dict[str, Any]) -> Splits:
    if not spec.has_remote_files and "download_mode" not in kwargs:
        with datasets_library.explained(spec):
            is_plain = kwargs.keys() <= _PLAIN_KEYS
            splits = snapshot.parquet_splits(spec, fetch=True) if is_plain else None
        if copy := splits or _cached_at(snapshot, spec, kwargs):
            return copy
    try:
        return datasets_library.load(spec, str(spec.dataset_path), kwargs)
    except TaskError as error:
        if datasets_library.SCRIPT_REFUSED not in error.problem:
            raise
    return _fetch_conversion(spec, snapshot.repository, kwargs)


def _cached_at(snapshot: Snapshot, spec: TaskSpec, kwargs: dict[str, Any]) -> Splits | None:
    name = snapshot.card.config_name(spec) or "default"
    return datasets_library.load_cached(snapshot.repository.name, name, kwargs, snapshot.commit)


def _fetch_conversion(spec: TaskSpec, repository: Repository, kwargs: dict[str, Any]) -> Splits:
    """The Hub ran some scripts and kept the result, but only for the default revision and keys."""
    from huggingface_hub.errors import RevisionNotFoundError

    if kwargs.keys() <= _PLAIN_KEYS and not repository.revision:
        with datasets_library.explained(spec), suppress(RevisionNotFoundError):
            conversion = attrs.evolve(repository, revision=PARQUET_BRANCH).resolve(retry=True)
            if splits := conversion.converted_splits(spec, fetch=True):
                return splits
    raise spec.error(
        f"{repository.name} is a script, which `datasets` no longer runs, and the Hub's Parquet "
        f"conversion ({PARQUET_BRANCH}) has nothing for this task; put the data files in "
        f"{repository.name} under dataset_root, or name another copy",
        "dataset_path",
    )


def _refusal(error: BaseException | None, repository: Repository, retried: bool) -> _Failure | None:
    """What the HTTP status behind this error means, if there is one."""
    from huggingface_hub import errors

    while error is not None and not isinstance(error, errors.HfHubHTTPError):
        error = error.__cause__
    if error is None:
        return None
    status = error.response.status_code
    if status == 429:
        reason = "the Hub limits requests (HTTP 429); wait, or log in for a higher limit"
        return _Failure(reason, TaskError, worth_retrying=not retried)
    if isinstance(error, errors.GatedRepoError):
        remedy = "ask for access on its page, and log in with `hf auth login` or HF_TOKEN"
        return _Failure(f"it is gated on the Hub (HTTP {status}); {remedy}", NotPermittedError)
    if status in (401, 403) and "authorization" in error.response.request.headers:
        remedy = "check HF_TOKEN, or log in again with `hf auth login`"
        return _Failure(f"the Hub refused the token (HTTP {status}); {remedy}", TaskError)
    if isinstance(error, errors.RevisionNotFoundError) and repository.revision:
        return _Failure(f"the Hub has no revision {repository.revision!r} of it", TaskError)
    if status == 401 or isinstance(error, errors.RepositoryNotFoundError):
        return _Failure(f"the Hub has no such dataset, or it needs a login (HTTP {status})")
    if isinstance(error, errors.EntryNotFoundError):
        return None
    return _Failure(f"the Hub is out of reach (HTTP {status})")
