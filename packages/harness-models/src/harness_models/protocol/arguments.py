"""Types a backend's `model_args` by the attrs class that declares them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import attrs

from harness_config import ConfigError, converter, suggest

Declared = TypeVar("Declared", bound=attrs.AttrsInstance)


def read_arguments(
    declared: type[Declared], given: Mapping[str, Any]
) -> tuple[Declared, dict[str, Any]]:
    """The declared arguments, and the others as they were given."""
    annotations, required = converter.keys_of(declared)
    for name in required:
        if given.get(name) is None:
            near = [key for key in given if suggest(key, [name])]
            hint = f" (there is only {near[0]!r})" if near else ""
            raise ConfigError(f"this backend needs it{hint}", key=f"model_args.{name}")
    with converter.reading_setting("model_args"):
        known = converter.read_keys(given, annotations, _read_argument)
    return declared(**known), {key: item for key, item in given.items() if key not in annotations}


def refuse_unsupported(given: Iterable[str], advice: Mapping[str, str]) -> None:
    """`advice` says what to do instead of each of lm-eval's arguments that has no counterpart."""
    for name in given:
        if name in advice:
            raise ConfigError(f"not supported: {advice[name]}", key=f"model_args.{name}")


def refuse_unknown(given: Iterable[str], known: Iterable[str], *, under: str) -> None:
    with converter.reading_setting(under):
        converter.refuse_unknown(given, list(known), "this backend does not take it")


def pinned_args(**resolved: object) -> dict[str, str]:
    """The arguments whose values are known, for `ModelIdentity.pinned_args`."""
    return {name: str(value) for name, value in resolved.items() if value}


def _read_argument(value: Any, annotation: Any) -> Any:
    """A path or a whole number may stand for text: a command line has no quotes."""
    kinds = converter.members_of(annotation)
    is_unquoted = type(value) is int and int not in kinds
    if str in kinds and (is_unquoted or isinstance(value, os.PathLike)):
        return str(value)
    return converter.convert(value, annotation)
