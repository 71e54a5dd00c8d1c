"""Runs one entry of filter_list over a task's answers."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from harness_config import TaskError, suggest
from harness_tasks.files.functions import Function
from harness_tasks.files.options import read_options
from harness_tasks.files.schema import Invalid
from harness_tasks.files.spec import StepSpec, TaskSpec, each_document
from harness_tasks.kinds.examples import Example
from harness_tasks.scoring.filters import Unextracted
from harness_tasks.scoring.registered_filters import registered_filter
from harness_tasks.scoring.registry import Registry, scores_every_draw

FilterStep = Callable[[list[Any], Sequence[Example]], list[Any]]
"""Takes each query's draws, and the example that the query belongs to."""


class Filtered(NamedTuple):
    """What a pipeline made of a batch."""

    answers: list[Any]
    """One for each query."""
    unextracted: set[int]
    """The documents in which a pattern found nothing."""
    unread: dict[int, set[int]]
    """By document, the draws in which it found nothing."""


class Pipeline:
    """One entry of filter_list. Building one checks its steps and runs no code."""

    def __init__(self, spec: TaskSpec, index: int, registry: Registry) -> None:
        self._spec, self._registry = spec, registry
        pipeline = spec.pipelines[index]
        self.name = pipeline.name
        self.keeps_draws = scores_every_draw(spec, pipeline)
        self._steps = []
        steps = pipeline.filter[:-1] if self.keeps_draws else pipeline.filter
        for number, step in enumerate(steps):
            keys = ("filter_list", index, "filter", number)
            try:
                self._steps.append(self._build(step, keys))
            except Invalid as error:
                raise spec.error(str(error), *keys, *error.keys) from None

    def run(self, draws: list[Any], owners: Sequence[Example]) -> Filtered:
        """Takes each query's draws, and the example that the query belongs to."""
        unextracted, unread = set(), defaultdict[int, set[int]](set)
        for step in self._steps:
            draws = step(draws, owners)
            for place, value in enumerate(draws):
                if isinstance(value, list) and Unextracted in (kinds := set(map(type, value))):
                    doc_id = owners[place].doc_id
                    if kinds == {Unextracted}:
                        unextracted.add(doc_id)
                    unread[doc_id] |= {n for n, v in enumerate(value) if isinstance(v, Unextracted)}
                    draws[place] = [str(v) if isinstance(v, Unextracted) else v for v in value]
        return Filtered(draws, unextracted, dict(unread))

    def _build(self, step: StepSpec, keys: tuple[Any, ...]) -> FilterStep:
        if isinstance(step.function, Function):
            return functools.partial(_run_code, step.function, step.options)
        if step.function == "custom":
            if not isinstance(code := step.options.get("filter_fn"), Function):
                raise Invalid("expected `filter_fn: !function module.name`")
            return functools.partial(_run_code, code, {})
        if registered := registered_filter(self._spec, step.function):
            return functools.partial(_run_code, registered, step.options)
        if step.function not in self._registry.filters:
            near = suggest(step.function, [*self._registry.filters, "custom"])
            raise Invalid(f"unknown filter {step.function!r}{near}", "function")
        apply = self._registry.filters[step.function].apply
        options = read_options(apply, step.options, skip=2)
        if step.function == "take_first_k" and not 1 <= options["k"] <= self._spec.repeats:
            raise Invalid(f"expected 1 to {self._spec.repeats}, which is `repeats`", "k")

        def on_query(value: Any, example: Example) -> Any:
            if isinstance(value, list):
                return apply(value, example.doc, **options)
            result = apply([value], example.doc, **options)  # A step after take_first.
            return str(result[0]) if result and isinstance(result, list) else result

        def run(draws: list[Any], owners: Sequence[Example]) -> list[Any]:
            rows = ((e.doc_id, value, e) for value, e in zip(draws, owners, strict=True))
            return each_document(self._spec, on_query, rows, *keys)

        return run


def _run_code(
    code: Function, options: dict[str, Any], draws: list[Any], owners: Sequence[Example]
) -> list[Any]:
    """A function of (draws, documents), or a class with such an `apply`, sees all at once."""
    docs = [owner.doc for owner in owners]
    with code.blamed():
        if isinstance(code.target, type):
            filtered = list(code.target(**options).apply(draws, docs))
        else:
            filtered = list(code.target(draws, docs, **options))
    if len(filtered) != len(draws):
        problem = f"{code.reference} returned {len(filtered)} results for {len(draws)} queries"
        raise TaskError(problem, file=code.file)
    return filtered
