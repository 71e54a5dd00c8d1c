"""Finds tasks, groups and tags by name or by path."""

import fnmatch
import glob
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import attrs

from harness_config import ConfigError, TaskError, suggest
from harness_config.entries import TaskEntry, pattern_of
from harness_tasks.catalog.folders import YAML_SUFFIXES, Entry, Folder, Scope, task_files
from harness_tasks.catalog.own_settings import with_own_settings
from harness_tasks.catalog.selection import Selection, select_source
from harness_tasks.files import installed
from harness_tasks.files.sources import Reader, Source
from harness_tasks.files.variants import split_variant

# A wheel holds them inside the package, and a checkout at its top.
BUILTIN_SUITES = next(
    folder / "task_suites"
    for folder in Path(__file__).resolve().parents
    if (folder / "task_suites").is_dir()
)
_NAMING_KEYS = ("task", "group", "family", "tag", "task_alias", "group_alias")


class Catalog:
    """The include paths, last first; then the built-in suites; then an installed lm-eval's."""

    def __init__(self, include_paths: Sequence[Path] = ()) -> None:
        for path in include_paths:
            if not os.path.isdir(path):
                raise ConfigError(f"no folder {path}", key="include_path")
        self._reader = Reader()
        self._folders: dict[Path, Folder] = {}
        roots = [Path(path).resolve() for path in (*reversed(include_paths), BUILTIN_SUITES)]
        folders, theirs = tuple(map(self._folder, dict.fromkeys(roots))), installed.lm_eval_tasks()
        self._scope = Scope(folders, self._reader, self._folder(theirs) if theirs else None)

    def entries(self, *patterns: str) -> Sequence[Entry]:
        """Those that the names or wildcards match. lm-eval's count where none of ours does."""
        known, found = self._scope.entries(), dict[str, Entry]()
        unmatched = [p for p in patterns if not _names_matching(p, known)]
        with_theirs = self._scope.widened.entries() if unmatched else known
        for pattern in patterns or ["*"]:
            entries = with_theirs if pattern in unmatched else known
            found |= {name: entries[name] for name in _names_matching(pattern, entries)}
        return [found[name] for name in sorted(found)]

    def names(self) -> list[str]:
        """Every name, with all of lm-eval's."""
        return sorted(self._scope.widened.entries())

    def select(self, entries: Sequence[TaskEntry]) -> Selection:
        """By names, tags, wildcards, YAML paths, globs or folders."""
        return self.gather(entries).checked()

    def gather(self, entries: Sequence[TaskEntry]) -> Selection:
        """As `select`, but the faults of broken files come back beside the other tasks."""
        found = {pattern: self._match(pattern) for pattern in map(pattern_of, entries)}
        if unknown := [pattern for pattern, parts in found.items() if not parts]:
            names = self.names()
            listed = "".join(
                f"\n  {name!r}{suggest(split_variant(name)[0], names)}" for name in unknown
            )
            listed += "\n`harness ls` lists the names. include_path adds a folder of task files."
            if self._scope.last_resort is None:
                listed += f"\nFor lm-eval's tasks, run: {installed.install_command('lm_eval')}"
            fault = TaskError(f"no task, group, tag or task file matches:{listed}", key="tasks")
            found[unknown[0]] = [Selection(faults=(fault,))]
        whole = Selection.merged(part for parts in found.values() for part in parts)
        return self.with_own_settings(whole, entries)

    def with_own_settings(self, selection: Selection, entries: Sequence[TaskEntry]) -> Selection:
        """An entry's settings apply to its tasks, however those came to be selected."""
        own = [entry for entry in entries if not isinstance(entry, str)]
        return with_own_settings(
            selection, [(e, Selection.merged(self._match(e["task"]))) for e in own]
        )

    def select_file(self, path: Path) -> Selection:
        """What one file defines: nothing, if it is only there to be included."""
        return self._read_file(path).checked()

    def _gather_file(self, path: Path, variant: str | None) -> Selection:
        try:
            return self._read_file(path, variant)
        except TaskError as fault:
            return Selection(faults=(fault,))

    def _read_file(self, path: Path, variant: str | None = None) -> Selection:
        source = self._reader.read(Path(path).resolve())
        scope = self._scope_around(source.path)
        definitions = source.definitions()
        if not definitions and not _is_only_included(source, scope):
            for key in source.values:
                if key not in _NAMING_KEYS and (near := suggest(key, ("task", "group", "family"))):
                    raise source.error(f"unknown key{near}", key)
            raise source.error("has no `task` key, and no other file includes it")
        return Selection.merged(
            select_source(definition, scope, variant) for definition in definitions
        )

    def _match(self, pattern: str) -> list[Selection]:
        if "\0" in pattern:
            return []
        pattern, variant = split_variant(pattern)
        if os.sep in pattern or pattern.lower().endswith(YAML_SUFFIXES):
            return self._in_files(pattern, variant)
        return (
            self._named(pattern, variant, self._scope.narrowed)
            or self._in_files(pattern, variant)
            or self._named(pattern, variant, self._scope.widened)
        )

    def _in_files(self, pattern: str, variant: str | None) -> list[Selection]:
        parts = (
            self._gather_file(f, variant) for f in _files_matching(os.path.expanduser(pattern))
        )
        named = [Path(os.path.expanduser(pattern)).resolve()] if os.path.isdir(pattern) else []
        return [
            part for part in parts if (part.tasks or part.faults) and not part.is_card_below(named)
        ]

    def _named(self, pattern: str, variant: str | None, scope: Scope) -> list[Selection]:
        names = _names_matching(pattern, scope.entries()) if _is_wild(pattern) else [pattern]
        sources = (source for name in names for source in scope.lookup(name))
        return [select_source(source, self._scope, variant) for source in sources]

    def _folder(self, path: Path) -> Folder:
        return self._folders.setdefault(path, Folder(path, self._reader))

    def _scope_around(self, file: Path) -> Scope:
        """A file from outside the catalog sees its neighbours first."""
        if any(file.is_relative_to(folder.path) for folder in self._scope.folders):
            return self._scope
        home = next((parent for parent in file.parents if parent.name == "task_suites"), None)
        folders = (self._folder(home or file.parent), *self._scope.folders)
        return attrs.evolve(self._scope, folders=folders)


def _is_wild(pattern: str) -> bool:
    return bool(set(pattern) & set("*?["))


def _names_matching(pattern: str, known: Collection[str]) -> list[str]:
    if pattern in known:
        return [pattern]
    return sorted(fnmatch.filter(known, pattern)) if _is_wild(pattern) else []


def _is_only_included(source: Source, scope: Scope) -> bool:
    name = source.path.name
    if name.startswith("_") or not name.lower().endswith(YAML_SUFFIXES):
        return True
    return any(file != source.path for f in scope.folders for file in f.mentioning(name))


def _files_matching(pattern: str) -> Iterable[Path]:
    if os.path.isfile(pattern):
        return [Path(pattern)]
    is_folder = os.path.isdir  # pathlib raises on an overlong name
    matches = [pattern] if is_folder(pattern) else sorted(glob.glob(pattern, recursive=True))
    files = []
    for match in matches:
        if is_folder(match):
            files += task_files(Path(match))
        elif match.lower().endswith(YAML_SUFFIXES):
            files.append(Path(match))
    return dict.fromkeys(files)
