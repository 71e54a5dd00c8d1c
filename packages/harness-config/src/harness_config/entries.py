"""Readers for the two settings whose entries have settings of their own: `tasks` and `sweep`."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from harness_config import values
from harness_config.errors import suggest
from harness_config.scalars import parse_literal, parse_scalar, split_at_outer_commas

TaskEntry = str | Mapping[str, Any]
"""A name or a path; or a mapping with one under `task`, and its own settings."""
Sweep = Mapping[str, tuple[Any, ...]] | tuple[Mapping[str, Any], ...]
"""One key with its values, or labelled models."""
Readers = Mapping[str, Callable[[Any], Any]]

MAX_SWEPT = 2000
_OF_A_TASK: Readers = {
    "task": lambda name: os.fspath(name) if isinstance(name, os.PathLike) else values.text(name),
    "num_fewshot": values.whole_number,
    "gen_kwargs": values.mapping,
    "repeats": values.count,
    "limit": values.limit,
    "subset": values.count,
}
_OF_A_MODEL: Readers = {
    "label": values.label,
    "step": values.whole_number,
    "model": values.text,
    "model_args": values.mapping,
    "metadata": values.mapping,
    "gen_kwargs": values.mapping,
    "apply_chat_template": values.switch_or_name,
    "prices": values.prices,
}


def tasks(value: Any) -> tuple[TaskEntry, ...]:
    found: list[TaskEntry] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        if isinstance(entry, Mapping) or str(entry).lstrip().startswith(("{", "task=")):
            found.append(own := _read_entry(entry, _OF_A_TASK, required="task"))
            if "limit" in own and "subset" in own:
                raise ValueError(f"{own['task']}: subset cannot be combined with limit")
        elif isinstance(entry, list):
            raise ValueError("expected names, paths or mappings, got a list inside the list")
        else:
            whole = isinstance(entry, os.PathLike) or os.path.exists(str(entry))
            found += map(str.strip, [str(entry)] if whole else str(entry).split(","))
    return tuple(filter(None, found))


def pattern_of(entry: TaskEntry) -> str:
    return entry if isinstance(entry, str) else str(entry["task"])


def sweep(value: Any) -> Sweep:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = parse_literal(value)
    if isinstance(value, list | tuple) and value:
        return _bounded(tuple(_read_entry(one, _OF_A_MODEL, required="label") for one in value))
    if isinstance(value, str) and "=" in value:
        value = dict([value.split("=", 1)])
    if not isinstance(value, Mapping) or len(value) != 1:
        raise ValueError(
            "expected one key with its values, as in revision=a,b; or a list of models"
        )
    ((key, given),) = value.items()
    if key in ("metadata", "model_args") and isinstance(given, Mapping):
        return sweep({f"{key}.{name}": item for name, item in given.items()})
    if isinstance(given, str) and re.match(r"""\s*\{\s*["']""", given):
        given = [parse_literal(part) for part in split_at_outer_commas(given) if part.strip()]
    elif isinstance(given, str):
        name = key.strip().rpartition(".")[2]
        given = [parse_scalar(part.strip(), name) for part in given.split(",") if part.strip()]
    items = given if isinstance(given, list | tuple | range) else [given]
    are_values = all(isinstance(item, str | int | float | os.PathLike | Mapping) for item in items)
    if not items or not are_values or isinstance(given, Mapping):
        raise ValueError(f"expected names or numbers for {key}")
    return {key.strip(): _bounded(tuple(items))}


def _bounded(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(items) > MAX_SWEPT:
        raise ValueError(f"over {MAX_SWEPT:,} values")
    return items


def _read_entry(entry: Any, readers: Readers, required: str) -> dict[str, Any]:
    given, read = values.mapping(entry), {}
    owner = f"{values.label(str(given[required]))}: " if given.get(required) else ""
    for key, item in given.items():
        if key not in readers:
            hint = suggest(key, readers) or f"; an entry takes {', '.join(readers)}"
            raise ValueError(f"{owner}unknown key {key!r}{hint}")
        try:
            if item is not None:
                read[key] = readers[key](item)
        except ValueError as error:
            raise ValueError(f"{owner}{key}: {error}") from None
    if not owner:
        raise ValueError(f"an entry that is a mapping needs the key {required!r}")
    return read
