"""Checks the options that a task file gives to a registered metric or filter."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, get_origin

from harness_config.converter import Invalid, convert, read_keys, refuse_unknown

signature = functools.lru_cache(1024)(inspect.signature)


def read_options(
    function: Callable[..., Any], given: Mapping[str, Any], skip: int, taken: Collection[str] = ()
) -> dict[str, Any]:
    """The keywords for all parameters but the first `skip` and the `taken`. Raises Invalid."""
    parameters = [
        p for p in [*signature(function).parameters.values()][skip:] if p.name not in taken
    ]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    options = {key: value for key, value in given.items() if value is not None}
    if all(p.kind is not p.VAR_KEYWORD for p in parameters):
        refuse_unknown(options, named, "unknown option")
    if missing := [key for key, p in named.items() if p.default is p.empty and key not in options]:
        raise Invalid(f"the option {missing[0]!r} is missing")
    return options | read_keys(options, named, _read_option)


def _read_option(value: Any, parameter: inspect.Parameter) -> Any:
    kind = list if parameter.default == () else parameter.annotation
    if kind is bool and isinstance(value, str):
        if value.split()[:1] == ["true"]:
            return True  # Some stock files have stray lines under a `true`, which make it text.
        raise Invalid("expected bool: true or false, without quotes")
    # A plugin's function may have any other annotation.
    if kind in (bool, int, str, list) or get_origin(kind) is Literal:
        convert(value, kind)
    if parameter.name.startswith("regex"):
        for pattern in value if isinstance(value, list) else [value]:
            try:
                re.compile(pattern)
            except (re.error, TypeError, OverflowError, RecursionError) as error:
                raise Invalid(f"not a regular expression: {error}: {pattern!r}") from None
    return value
