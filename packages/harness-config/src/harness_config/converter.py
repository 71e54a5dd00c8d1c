"""Checks values against their annotations, strictly: task files, options and arguments.

Import it only where it is used: cattrs is too slow to load with the package.
"""

import contextlib
import datetime
import functools
import types
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Literal

import attrs
import cattrs

from harness_config.errors import ConfigError, suggest

Reader = Callable[[Any, Any], Any]
"""Takes a value and its annotation. Returns the value to use, or raises Invalid."""

_TYPE_NAMES: dict[Any, str] = {list: "a list", dict: "a mapping"}
_converter = cattrs.BaseConverter(detailed_validation=False)
convert = _converter.structure


class Invalid(ValueError):
    """A problem, with the keys that lead to it from the value being read."""

    def __init__(self, problem: str, *keys: str | int) -> None:
        super().__init__(problem)
        self.keys = keys


@contextlib.contextmanager
def reading_setting(name: str) -> Iterator[None]:
    """Reports what is invalid as an error in this setting of the run config."""
    try:
        yield
    except Invalid as error:
        raise ConfigError(str(error), key=".".join(map(str, (name, *error.keys)))) from None


def read_keys(
    given: Mapping[str, Any], annotations: Mapping[str, Any], read: Reader = convert
) -> dict[str, Any]:
    """The values of the annotated keys. Null is left out, since it means the default."""
    return {
        key: _read_under(key, value, annotations[key], read)
        for key, value in given.items()
        if key in annotations and value is not None
    }


def refuse_unknown(given: Iterable[str], known: Collection[str], problem: str) -> None:
    for key in given:
        if key not in known:
            raise Invalid(f"{problem}{suggest(key, known)}", key)


@functools.cache
def keys_of(cls: Any) -> tuple[dict[str, Any], list[str]]:
    """The annotation of each key that an attrs class takes, and the keys that it requires."""
    fields = [field for field in attrs.fields(cls) if field.eq and field.name != "options"]
    required = [field.name for field in fields if field.default is attrs.NOTHING]
    return {field.name: field.type for field in fields}, required


def members_of(annotation: Any) -> list[Any]:
    """A union's members other than None, or else the annotation alone."""
    if typing.get_origin(annotation) not in (types.UnionType, typing.Union):
        return [annotation]
    return [member for member in typing.get_args(annotation) if member is not types.NoneType]


def register_scalar(cls: type, name: str) -> None:
    """Values of this class are taken as they are, and messages call them by this name."""
    _TYPE_NAMES[cls] = name
    _converter.register_structure_hook(cls, _exact_reader(cls))


def _read_under(key: str | int, value: Any, annotation: Any, read: Reader = convert) -> Any:
    try:
        return read(value, annotation)
    except Invalid as error:
        raise Invalid(str(error), key, *error.keys) from None


def _mismatch(value: Any, expected: str) -> Invalid:
    # Text is never shown: it may be a secret.
    is_shown = isinstance(value, int | float | None)
    got = value if is_shown else _TYPE_NAMES.get(type(value), type(value).__name__)
    if "text" in expected and isinstance(value, int | float | dict | datetime.date):
        return Invalid(f"expected {expected}, got {got}; put it in quotes")
    return Invalid(f"expected {expected}, got {got}")


def _exact_reader(annotation: Any) -> Reader:
    """The value as it is, if its type is the annotation or a member of that union."""
    members = members_of(annotation)
    if len(members) == 1 and members != [annotation]:
        return lambda value, _: convert(value, members[0])
    kinds = [typing.get_origin(member) or member for member in members]

    def read(value: Any, _: Any) -> Any:
        if type(value) in kinds or (type(value) is int and float in kinds):
            return value
        if attrs.has(type(value)) and isinstance(value, tuple(kinds)):  # A subclass of our own.
            return value
        raise _mismatch(value, " or ".join(_TYPE_NAMES[kind] for kind in kinds))

    return read


def _read_choice(value: Any, annotation: Any) -> Any:
    choices = typing.get_args(annotation)
    if value not in choices:
        raise Invalid(f"expected one of {', '.join(choices)}, got {value}{suggest(value, choices)}")
    return value


def _read_tuple(value: Any, annotation: Any) -> tuple[Any, ...]:
    """A list, where one item may stand for a list of one."""
    kind = typing.get_args(annotation)[0]
    if not isinstance(value, list):
        return (convert(value, kind),)
    return tuple(_read_under(index, item, kind) for index, item in enumerate(value))


def _read_object(value: Any, cls: Any) -> Any:
    """A class with an `options` field keeps other keys there."""
    if not isinstance(value, dict):
        raise _mismatch(value, "a mapping")
    annotations, required = keys_of(cls)
    known = read_keys(value, annotations)
    others = {str(key): item for key, item in value.items() if key not in annotations}
    if missing := [name for name in required if name not in known]:
        if misspelt := [key for key in others if suggest(key, missing[:1])]:
            raise Invalid(f"unknown key; did you mean {missing[0]!r}?", misspelt[0])
        raise Invalid(f"the key {missing[0]!r} is missing")
    if hasattr(cls, "options"):
        return cls(**known, options=others)
    refuse_unknown(others, annotations, "unknown key")
    return cls(**known)


def _is_generic(origin: object) -> Callable[[object], bool]:
    return lambda annotation: typing.get_origin(annotation) is origin


_converter.register_structure_hook_factory(lambda kind: kind is not Any, _exact_reader)
_converter.register_structure_hook_func(_is_generic(Literal), _read_choice)
_converter.register_structure_hook_func(_is_generic(tuple), _read_tuple)
_converter.register_structure_hook_func(attrs.has, _read_object)
register_scalar(str, "text")
register_scalar(int, "a whole number")
register_scalar(float, "a number")
register_scalar(bool, "true or false")
