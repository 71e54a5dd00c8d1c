"""Jinja templates: sandboxed, strict, and compiled once."""

import functools
import re
from collections.abc import Callable
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.sandbox import SandboxedEnvironment

from harness_config import suggest
from harness_tasks.records import Document
from harness_tasks.schema import Invalid

MAX_REPETITION = 10**7
_MAX_POWER_BITS = 10**5


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        for count, item in ((left, right), (right, left)):
            repeats = operator == "*" and isinstance(item, str | list | tuple)
            if repeats and isinstance(count, int) and count * len(item) > MAX_REPETITION:
                raise SecurityError(f"* would make over {MAX_REPETITION:,} items")
        whole = isinstance(left, int) and isinstance(right, int)
        if operator == "**" and whole and left.bit_length() * right > _MAX_POWER_BITS:
            raise SecurityError("** would make too large a number")
        return super().call_binop(context, operator, left, right)


def _regex_replace(text: str, pattern: str, repl: str, count: int = 0) -> str:
    return re.sub(pattern, repl, text, count=count)


def _refuse_null(value: Any) -> Any:
    if value is None:
        raise ValueError("a value is null or missing, and would be printed as 'None'")
    return value


@functools.cache
def _environment(nulls: bool) -> _Sandbox:
    environment = _Sandbox(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        finalize=None if nulls else _refuse_null,
        optimized=False,  # Folding constants would run parts of a template while it is checked.
    )
    environment.filters["regex_replace"] = _regex_replace
    return environment


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


@functools.lru_cache(8192)
def check(text: str) -> None:
    """Raise Invalid for bad syntax or an unknown filter. Far quicker than compiling."""
    if not is_template(text):
        return
    environment = _environment(True)
    try:
        used = [node.name for node in environment.parse(text).find_all(jinja2.nodes.Filter)]
    except (jinja2.TemplateSyntaxError, RecursionError, ValueError) as error:
        raise Invalid(f"not a valid template: {error}") from None
    for name in used:
        if name not in environment.filters:
            raise Invalid(f"unknown template filter {name!r}{suggest(name, environment.filters)}")


@functools.lru_cache(1024)
def compile_template(text: str, nulls: bool = True) -> Callable[[Document], str]:
    """A function that renders a document, or raises Invalid."""
    if not is_template(text) and "\r" not in text:
        return lambda _: text
    check(text)
    try:
        template = _environment(nulls).from_string(text)
    except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
        raise Invalid(f"not a valid template: {error}") from None
    template.globals = dict(template.globals)  # Copying a ChainMap is most of a short render.

    def render(doc: Document) -> str:
        try:
            return template.render(doc)
        except jinja2.UndefinedError as error:
            if name := re.fullmatch(r"'(.*)' is undefined", str(error)):
                raise Invalid(no_column(name[1], doc)) from None
            raise Invalid(str(error)) from None
        except Exception as error:
            raise Invalid(f"the template raised {type(error).__name__}: {error}") from None

    return render


def no_column(name: str, doc: Document) -> str:
    columns = [str(column) for column in doc]
    ending = suggest(name, columns) or f"; the columns are {', '.join(map(repr, columns[:30]))}"
    return f"no column {name!r}{ending}"
