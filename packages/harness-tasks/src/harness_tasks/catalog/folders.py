"""Which tasks, groups and tags the folders of task files define."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import attrs

from harness_config import TaskError
from harness_tasks.files.sources import Reader, Source

YAML_SUFFIXES = (".yaml", ".yml")
_SKIPPED_FOLDERS = ("__pycache__", "node_modules")
_MAX_SEARCHES = 100  # This many cost about as much as parsing every file.


@attrs.frozen
class Entry:
    name: str
    kind: Literal["task", "group", "tag"]
    path: Path | None
    """None for a tag."""


@attrs.define
class _Index:
    entries: dict[str, list[Entry]] = attrs.field(factory=dict)
    """Of the files that define one name, the first wins."""
    tags: dict[str, set[str]] = attrs.field(factory=dict)


def task_files(folder: Path) -> list[Path]:
    """The YAML files under a folder, leaving out hidden ones and Python environments."""
    found, visited = set(), set()
    pending = [os.path.realpath(folder)]
    while pending:
        current = pending.pop()
        if current in visited:
            continue
        visited.add(current)
        with suppress(OSError), os.scandir(current) as listing:
            items = [item for item in listing if not item.name.startswith(".")]
            if any(item.name == "pyvenv.cfg" for item in items):
                continue
            for item in items:
                real = os.path.realpath(item.path) if item.is_symlink() else item.path
                if item.name.lower().endswith(YAML_SUFFIXES) and item.is_file():
                    found.add(real)
                elif item.name not in _SKIPPED_FOLDERS and item.is_dir():
                    pending.append(real)
    return [Path(file) for file in sorted(found)]


class Folder:
    def __init__(self, path: Path, reader: Reader) -> None:
        self.path, self._reader = path, reader
        self._searches = 0

    @functools.cached_property
    def _files(self) -> list[Path]:
        return task_files(self.path)

    @functools.cached_property
    def _texts(self) -> list[tuple[Path, bytes]]:
        texts = []
        for file in self._files:
            with suppress(TaskError):
                texts.append((file, self._reader.text(file)))
        return texts

    @functools.cached_property
    def index(self) -> _Index:
        self._searches = _MAX_SEARCHES
        return self._index_of(self._files)

    def find(self, name: str) -> list[Entry]:
        """The tasks and groups of that name. Parses only the files that spell it out."""
        self._searches += 1
        if self._searches > _MAX_SEARCHES or not name.isascii():
            return self.index.entries.get(name, [])
        return self._index_of(self.mentioning(name)).entries.get(name, [])

    def mentioning(self, word: str) -> list[Path]:
        raw = os.fsencode(word)
        whole = re.compile(rb"(?<![\w-])" + re.escape(raw) + rb"(?![\w-])")
        return [
            file
            for file, text in self._texts
            if (raw in text and whole.search(text)) or text.startswith((b"\xff\xfe", b"\xfe\xff"))
        ]

    def _index_of(self, files: Iterable[Path]) -> _Index:
        index = _Index()
        for file in files:
            with suppress(TaskError):
                for source in self._definitions(file):
                    entry = Entry(source.name, "group" if source.is_group else "task", file)
                    index.entries.setdefault(entry.name, []).append(entry)
                    for tag in source.tags if entry.kind == "task" else ():
                        index.tags.setdefault(tag, set()).add(entry.name)
        return index

    def _definitions(self, file: Path) -> list[Source]:
        """A broken file keeps its name, and raises its error when that name is asked for."""
        try:
            return self._reader.read(file).definitions()
        except TaskError:
            return self._reader.read_names(file).definitions()


@attrs.frozen
class Scope:
    """Folders in which names are looked up. The first that has a name wins."""

    folders: tuple[Folder, ...]
    reader: Reader
    last_resort: Folder | None = None
    """It is large, so it is read only for a name that the others lack."""

    @property
    def narrowed(self) -> "Scope":
        return Scope(self.folders, self.reader)

    @property
    def widened(self) -> "Scope":
        return Scope((*self.folders, self.last_resort), self.reader) if self.last_resort else self

    def lookup(self, name: str) -> list[Source | TaskError]:
        """The task or group of that name, or the tasks with that tag. A broken one is its error."""
        for folder in self.folders:
            if entries := folder.find(name):
                return [self._read(entries)]
        # A tag, or a name set by an included file, shows only once every file is parsed.
        for folder in self.folders:
            if entries := folder.index.entries.get(name, []):
                return [self._read(entries)]
        for folder in self.folders:
            if tagged := folder.index.tags.get(name):
                return [source for task in sorted(tagged) for source in self.lookup(task)]
        return self.widened.lookup(name) if self.last_resort else []

    def entries(self) -> dict[str, Entry]:
        indexes = [folder.index for folder in reversed(self.folders)]
        tags = {tag: Entry(tag, "tag", None) for index in indexes for tag in index.tags}
        return tags | {name: same[0] for index in indexes for name, same in index.entries.items()}

    def _read(self, entries: Sequence[Entry]) -> Source | TaskError:
        first, *shadowed = entries
        assert first.path is not None
        try:
            definitions = self.reader.read(first.path).definitions()
        except TaskError as fault:
            return fault
        source = next(source for source in definitions if source.name == first.name)
        notes = (f"{e.path} also defines {e.name!r}; {first.path} is used" for e in shadowed)
        return attrs.evolve(source, warnings=(*source.warnings, *notes))
