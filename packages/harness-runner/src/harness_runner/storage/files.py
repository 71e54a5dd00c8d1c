"""Where a run's files go, as in lm-eval, and how they are written."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import attrs

from harness_config import OutputError

_LONGEST_NAME = 150


@attrs.frozen
class RunFiles:
    folder: Path
    results_stem: str
    hidden_folder: Path | None = None
    """Where 0.3.0 and lm-eval put the files of a model whose name starts with a dot."""

    @classmethod
    def of(cls, output_path: Path, model_name: str) -> Self:
        if output_path.suffix == ".json":
            return cls(output_path.parent, output_path.stem)
        return cls(
            output_path / folder_name(model_name), "results", output_path / file_name(model_name)
        )

    def results_file(self, stamp: str) -> Path:
        return self.folder / f"{self.results_stem}_{stamp}.json"

    def samples_file(self, task: str, stamp: str) -> Path:
        return self.folder / f"samples_{file_name(task)}_{stamp}.jsonl"

    def config_file(self, stamp: str) -> Path:
        return self.folder / f"config_{stamp}.yaml"

    def resume_file(self, task: str, work: str) -> Path:
        return self.store(f".resume_{file_name(task)}_{work}.sqlite")

    def store(self, name: str) -> Path:
        """A file of responses. One that is in the hidden folder stays in use."""
        old = (self.hidden_folder or self.folder) / name
        return old if old.exists() else self.folder / name


def file_name(name: str) -> str:
    """A model's or task's name as one path component, which cannot lead out of its folder."""
    safe = re.sub(r'["<>:/|\\?*\[\]\x00-\x1f]+', "__", name)
    if len(safe.encode()) > _LONGEST_NAME:
        return f"{safe[-30:]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return safe if safe.strip(".") else f"_{safe}"


def folder_name(name: str) -> str:
    """A model's name or a label as a folder's, which is never hidden: `./q5` gives `q5`."""
    plain = file_name(name).removeprefix(".__") or "_"
    return f"_{plain}" if plain.startswith(".") else plain


def check_writable(folder: Path, key: str) -> None:
    with _reporting(folder, key):
        if folder.exists() and not folder.is_dir():
            raise OutputError(f"{folder} is a file, not a folder", key=key)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    """A reader, or a crash, finds the old file or the new one, never half of it."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with _reporting(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            # A lone surrogate becomes \udXXX, which JSON reads back as it was.
            with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _reporting(path: Path, key: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}", key=key) from None
