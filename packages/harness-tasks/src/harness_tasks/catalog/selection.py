"""Expands groups into their tasks, and joins selections."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import attrs

from harness_config import TaskError, suggest
from harness_tasks.catalog.folders import Scope
from harness_tasks.catalog.groups import GROUP_KEYS, Group, read_group
from harness_tasks.files.sources import MAX_MEMBERS, Source, as_list
from harness_tasks.files.spec import TaskSpec, read_task
from harness_tasks.files.variants import VARIANTS, split_variant
from harness_tasks.ports.replacements import with_replacements

MAX_GROUP_DEPTH = 16
_DEFINING_KEYS = frozenset({"dataset_path", "custom_dataset", "doc_to_text"})
_NO_OVERRIDES = Source(Path())
_VARIANT = "@"
_Names = tuple[str, ...]
_Member = tuple[Source | TaskError, Source]
"""A member, or why it cannot be read; and the keys that the group sets for it alone."""


@attrs.frozen
class Selection:
    tasks: tuple[TaskSpec, ...] = ()
    groups: tuple[Group, ...] = ()
    faults: tuple[TaskError, ...] = ()
    """One for each task or group that is left out because its file is broken."""

    def checked(self) -> Self:
        """Raises one error that names every fault."""
        messages = dict.fromkeys(map(str, self.faults))
        if messages:
            raise self.faults[0] if len(messages) == 1 else TaskError("\n".join(messages))
        return self

    def is_card_below(self, folders: Sequence[Path]) -> bool:
        """A card sets its tasks' shots, so it cannot run with the rest of a wider folder."""
        card = self.groups[0] if self.groups and self.groups[0].main_metrics else None
        return bool(card and folders and not {card.path, card.path.parent} & set(folders))

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        """Each task and group once. Results are filed by name, so a name cannot mean two things."""
        tasks: dict[str, TaskSpec] = {}
        groups: dict[str, Group] = {}
        faults: list[TaskError] = []
        for part in parts:
            faults += part.faults
            for spec in part.tasks:
                first = tasks.setdefault(spec.name, spec)
                if first is not spec and first != spec:
                    _refuse_conflict(first, spec)
                    tasks[spec.name] = first if first.alias else spec
            for group in part.groups:
                if (other := groups.setdefault(group.name, group)).path != group.path:
                    problem = f"{other.path} defines the group {group.name!r} too"
                    raise TaskError(problem, file=group.path)
        return cls(tuple(tasks.values()), tuple(groups.values()), tuple(faults))


def select_source(
    source: Source | TaskError, scope: Scope, variant: str | None = None
) -> Selection:
    try:
        return _Expansion(scope).select(source, _asking_by(variant), ())
    except TaskError as fault:
        return Selection(faults=(fault,))


def _asking_by(variant: str | None) -> Source:
    """A variant reaches a group's tasks as its other keys do."""
    return Source(Path(), {_VARIANT: variant}) if variant else _NO_OVERRIDES


def _task_of(source: Source, in_group: bool) -> TaskSpec:
    spec, variant = (
        read_task(with_replacements(source.without(_VARIANT))),
        source.values.get(_VARIANT),
    )
    if variant is None or (in_group and spec.kind.generates):
        return spec
    return VARIANTS[variant](spec)


def _refuse_conflict(first: TaskSpec, second: TaskSpec) -> None:
    for key in (field.name for field in attrs.fields(TaskSpec) if field.eq):
        if key not in ("task_alias", "tag") and getattr(first, key) != getattr(second, key):
            twice, other = f"the task {first.name!r} is selected twice", first.source.file_of(key)
            problem = f"{twice}, and {other} sets this differently; rename one, or run them apart"
            raise second.error(problem, key)


@attrs.define
class _Expansion:
    scope: Scope
    count: int = 0

    def select(self, source: Source | TaskError, overrides: Source, chain: _Names) -> Selection:
        if isinstance(source, TaskError):
            return Selection(faults=(source,))
        self.count += 1
        if self.count > MAX_MEMBERS:
            raise source.error(f"the group {chain[0]!r} expands to over {MAX_MEMBERS:,} members")
        if not source.is_group:
            try:
                return Selection((_task_of(source.updated(overrides), in_group=bool(chain)),))
            except TaskError as fault:
                return Selection(faults=(fault,))
        chain = (*chain, source.name)
        if source.name in chain[:-1]:
            raise source.error(f"a cycle of groups: {' -> '.join(chain)}", "task")
        if len(chain) > MAX_GROUP_DEPTH:
            raise source.error(f"groups nest over {MAX_GROUP_DEPTH} deep", "task")
        # A group's other keys apply to its members, and an outer group's win.
        inherited = source.without(*GROUP_KEYS).updated(overrides)
        members = list(self._members(source))
        parts = [self.select(member, inherited.updated(own), chain) for member, own in members]
        below = Selection.merged(parts)
        if below.faults:
            return below
        names = dict.fromkeys((part.groups or part.tasks)[0].name for part in parts)
        group = read_group(source, tuple(names), below.tasks, overrides.values.get(_VARIANT))
        return Selection(below.tasks, (group, *below.groups))

    def _members(self, group: Source) -> Iterator[_Member]:
        listed = group.values.get("task")
        if isinstance(listed, str) and "doc_to_text" in group.values:
            raise group.error("a task joins others with `tag`; `group` makes it a group", "group")
        if not listed or not isinstance(listed, str | list):
            raise group.error("expected a list of the group's members", "task")
        for index, item in enumerate(as_list(listed)):
            if isinstance(item, dict):
                entry = self.scope.reader.with_includes(group.item("task", index))
                name, found = entry.name, self._described(group, entry)
            elif isinstance(item, str):
                name, variant = split_variant(item)
                found = [(member, _asking_by(variant)) for member in self.scope.lookup(name)]
            else:
                raise group.error(f"expected a name or a mapping, got {item!r}", "task", index)
            if not found:
                near = suggest(name, self.scope.entries())
                problem = f"no task, group or tag {name!r}{near}"
                yield group.error(problem, "task", index), _NO_OVERRIDES
            yield from found

    def _described(self, group: Source, entry: Source) -> list[_Member]:
        """A member given as a mapping: a known name with overrides, or a new task or group."""
        key = "group" if entry.is_group else "task"
        inline = entry.updated(Source(group.path, {key: f"{group.name}::{entry.name}"}))
        if entry.is_group and "task" in entry.values:
            return [(inline, _NO_OVERRIDES)]
        overrides = entry.without(*(set(GROUP_KEYS) - {"metadata"}))
        name, variant = split_variant(entry.name)
        if known := self.scope.lookup(name):
            return [(member, overrides.updated(_asking_by(variant))) for member in known]
        is_new = not entry.is_group and _DEFINING_KEYS & {*entry.values, *group.values}
        return [(inline, overrides)] if is_new else []
