"""One split of a dataset, read only when it is asked for."""

import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Protocol

import attrs

from harness_config import TaskError
from harness_tasks.files.cells import Document
from harness_tasks.files.spec import TaskSpec

MAX_COLUMNS = 1000


class Split(Protocol):
    def rows(self) -> Sequence[Document]: ...

    def dataset(self) -> Any:
        """The rows as a `datasets.Dataset`, which is what process_docs takes."""

    def digest(self) -> str: ...


Splits = Mapping[str, Split]


@attrs.frozen
class ParquetSplit:
    files: tuple[Path, ...]

    def rows(self) -> Sequence[Document]:
        return [row for file in self.files for row in _read_parquet(file).to_pylist()]

    def dataset(self) -> Any:
        import datasets
        import pyarrow

        tables = [_read_parquet(file) for file in self.files]
        table = pyarrow.concat_tables(tables, promote_options="permissive")
        return datasets.Dataset(table, fingerprint=self.digest())

    def digest(self) -> str:
        return _digest_of_files(self.files)


@attrs.frozen
class TextSplit:
    """CSV, JSON or Excel files."""

    format: str
    files: tuple[Path, ...]
    read: Callable[..., list[dict[str, Any]]]
    options: Mapping[str, Any]

    def rows(self) -> Sequence[Document]:
        rows = [row for file in self.files for row in self.read(file, **self.options)]
        columns = dict.fromkeys(itertools.chain.from_iterable(rows))
        if len(columns) > MAX_COLUMNS:
            raise TaskError(f"over {MAX_COLUMNS:,} columns", file=self.files[0])
        return [row if len(row) == len(columns) else columns | row for row in rows]

    def dataset(self) -> Any:
        return _as_dataset(self.rows(), self.files[0])

    def digest(self) -> str:
        return _digest_of_files(self.files) + digest_of_rows([self.options])


@attrs.frozen
class LoadedSplit:
    """What `datasets` or a custom_dataset gave: a Dataset, or a list of documents."""

    loaded: Any

    @functools.cached_property
    def _rows(self) -> Sequence[Document]:
        return list(self.loaded)

    def rows(self) -> Sequence[Document]:
        return self._rows

    def dataset(self) -> Any:
        return _as_dataset(self.loaded, None) if isinstance(self.loaded, list) else self.loaded

    def digest(self) -> str:
        return digest_of_rows(self.rows())


@attrs.frozen
class AbsentSplit:
    """Listed in the card but left out of a partial copy. No other split may stand in for it."""

    spec: TaskSpec
    folder: Path
    name: str

    def rows(self) -> NoReturn:
        problem = f"{self.folder} lacks the files of the split {self.name!r}"
        raise self.spec.error(problem, "dataset_path")

    dataset = digest = rows


def digest_of_rows(rows: Sequence[Document]) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(rows), 1000):
        digest.update(json.dumps(rows[start : start + 1000], default=repr, skipkeys=True).encode())
    return digest.hexdigest()


def _digest_of_files(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _read_parquet(file: Path) -> Any:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file) as parquet:
            return parquet.read(use_threads=False)
    except (OSError, pyarrow.ArrowException) as error:
        raise TaskError(f"cannot read it as Parquet: {error}", file=file) from None


def _as_dataset(rows: Sequence[Document], file: Path | None) -> Any:
    import datasets
    import pyarrow

    try:
        return datasets.Dataset.from_list(list(rows))
    except (pyarrow.ArrowException, OverflowError) as error:
        raise TaskError(f"process_docs needs one type in each column: {error}", file=file) from None
