"""Binds each entry of metric_list to the code that scores a document by it."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import attrs

from harness_config import TaskError, suggest
from harness_tasks.files import cells
from harness_tasks.files.functions import Function
from harness_tasks.files.options import read_options, signature
from harness_tasks.files.schema import Invalid
from harness_tasks.files.spec import NAMEABLE, MetricSpec, TaskSpec, each_document
from harness_tasks.kinds.examples import Example
from harness_tasks.scoring.metrics import Noted, Outcome, pair, value_of
from harness_tasks.scoring.registry import Registry, higher_is_better
from harness_tasks.scoring.roles import ROLES, Ask, RolePrompt
from harness_tasks.scoring.summary import aggregator


@attrs.frozen
class Grader:
    """One entry of metric_list, with its options and roles filled in."""

    declared: MetricSpec
    score: Callable[[Any], Any]
    """From an Outcome to a value, a mapping of metric names to values, or None."""
    batched: bool = False


class Grades(NamedTuple):
    """What the metrics made of one answer. Each mapping is by metric."""

    values: dict[str, Any]
    """None where the metric declined to give one."""
    notes: dict[str, str]
    answers: dict[str, Hashable]
    incidents: set[str]

    @classmethod
    def of(cls, results: Mapping[Any, Any]) -> "Grades":
        """From what the metrics returned, which may be `Noted`."""
        grades = cls({}, {}, {}, set())
        for key, result in results.items():
            name = str(key)
            grades.values[name] = _builtin(value_of(result))
            if isinstance(result, Noted) and result.note:
                grades.notes[name] = str(result.note)
            if isinstance(result, Noted) and result.answer is not None:
                grades.answers[name] = result.answer
            if isinstance(result, Noted):
                grades.incidents.update(result.incidents)
        return grades


def _builtin(value: Any) -> Any:
    """NumPy's scalars as Python's, also inside a pair or a list."""
    if type(value) is float:
        return value
    if type(value) in (tuple, list):
        return type(value)(map(_builtin, value))
    return value.item() if getattr(value, "ndim", None) == 0 else cells.plain(value)


def roles_asked(spec: TaskSpec, registry: Registry) -> set[str]:
    """The roles that the task's metrics ask. This imports the task's own metrics."""
    return {role for declared in spec.metrics for role in _roles_of(spec, declared, registry)}


def role_prompts(
    spec: TaskSpec, registry: Registry, examples: Sequence[Example]
) -> dict[str, list[RolePrompt]]:
    """What the metrics would first ask of each role about empty replies. No model is called."""
    prompts: dict[str, list[RolePrompt]] = {role: [] for role in roles_asked(spec, registry)}

    def note_down(role: str, asked: Sequence[RolePrompt]) -> NoReturn:
        prompts[role] += asked
        raise _Asked

    def rehearse(grader: Grader, example: Example) -> None:
        outcome = Outcome(example.doc, (example.target,), "")
        with suppress(_Asked):
            grader.score([outcome] if grader.batched else outcome)

    roles = {role: functools.partial(note_down, role) for role in prompts}
    for grader in build_graders(spec, registry, roles)[0]:
        if _roles_of(spec, grader.declared, registry):
            rows = ((f"{e.doc_id} with an empty reply", grader, e) for e in examples)
            each_document(spec, rehearse, rows, "metric_list")
    return prompts


class _Asked(BaseException):
    """Ends a metric at its first question, past any `except Exception` of its own."""


def _roles_of(spec: TaskSpec, declared: MetricSpec, registry: Registry) -> Sequence[str]:
    if spec.process_results:
        return ()
    if isinstance(declared.metric, Function):
        return _roles_of_code(declared.metric, declared.options) if spec.kind.generates else ()
    return registry.metrics[declared.kind].roles if declared.kind in registry.metrics else ()


def _roles_of_code(code: Function, options: Mapping[str, Any]) -> list[str]:
    """A parameter with a role's name asks for it, unless a default or an option fills it."""
    parameters = signature(code.target).parameters.values()
    unfilled = {p.name for p in parameters if p.default is p.empty and p.name not in options}
    return [role for role in ROLES if role in unfilled]


def _asker(roles: Mapping[str, Ask], role: str) -> Ask:
    def refuse(_prompts: Sequence[RolePrompt]) -> NoReturn:
        raise TaskError(f"a metric asks the {role}, which needs {role}_model")

    return roles.get(role, refuse)


def build_graders(
    spec: TaskSpec, registry: Registry, roles: Mapping[str, Ask]
) -> tuple[list[Grader], list[str]]:
    """The task's graders and warnings about them. Checks every entry and runs no `!function`."""
    graders, warnings = [], []
    for index, declared in enumerate(spec.metrics):
        try:
            _check_aggregation(declared, registry)
            if not spec.process_results:
                grader, ignored = _bind(spec, declared, registry, roles)
                graders.append(grader)
                if ignored:
                    warnings.append(f"the metric {declared.name} ignores {', '.join(ignored)}")
        except Invalid as error:
            raise spec.error(str(error), "metric_list", index, *error.keys) from None
    return graders, warnings


def extra_graders(spec: TaskSpec, registry: Registry) -> list[Grader]:
    """The graders of what the task's kind reports unasked."""
    return [_bind(spec, declared, registry, {})[0] for declared in spec.extra_metrics]


def _check_aggregation(declared: MetricSpec, registry: Registry) -> None:
    name = declared.aggregation
    if isinstance(name, str) and name not in registry.aggregations:
        near = suggest(name, registry.aggregations)
        raise Invalid(
            f"unknown aggregation {name!r}{near}; name your own with !function", "aggregation"
        )


def _bind(
    spec: TaskSpec, declared: MetricSpec, registry: Registry, roles: Mapping[str, Ask]
) -> tuple[Grader, list[str]]:
    """The grader, and the options that it ignores."""
    generates = spec.kind.generates
    known = registry.metrics.get(declared.kind)
    fits = known is not None and spec.output_type in known.output_types
    # Outside generation lm-eval goes by the name alone, even a function's.
    if isinstance(declared.metric, Function) and (generates or not fits):
        if spec.kind.asks_target:
            raise Invalid(f"a {spec.output_type} task scores in Python with process_results")
        return Grader(declared, _BestTarget(spec, registry, declared, declared.metric, roles)), []
    if known is None:
        near, listed = suggest(declared.name, registry.metrics), ", ".join(sorted(registry.metrics))
        raise Invalid(f"unknown metric {declared.name!r}{near}; the metrics are {listed}", "metric")
    if generates and declared.hf_evaluate and declared.name != "exact_match":
        raise Invalid("metrics from the evaluate library are not supported", "hf_evaluate")
    if not fits and generates and isinstance(declared.aggregation, Function):
        return Grader(declared, pair), list(declared.options)
    if not fits:
        needs = " or ".join(known.output_types)
        raise Invalid(
            f"{declared.name} needs output_type {needs}, not {spec.output_type}", "metric"
        )
    options = dict(declared.options)
    if declared.kind in NAMEABLE:
        options.pop("name", None)
    if len(signature(known.score).parameters) == 1 and not inspect.isclass(known.score):
        return Grader(declared, known.score, known.batched), list(options)
    if unknown := [role for role in known.roles if role not in ROLES]:
        raise Invalid(f"{declared.name} asks {unknown[0]!r}; the roles are {', '.join(ROLES)}")
    keywords = read_options(known.score, options, 1, taken=known.roles)
    keywords |= {role: _asker(roles, role) for role in known.roles}
    score = functools.partial(known.score, **keywords)
    return Grader(
        declared, score(spec) if inspect.isclass(known.score) else score, known.batched
    ), []


@attrs.frozen
class _BestTarget:
    """Calls a task's own metric with each target, and keeps the best value."""

    spec: TaskSpec
    registry: Registry
    declared: MetricSpec
    code: Function
    roles: Mapping[str, Ask]

    def __call__(self, outcome: Outcome) -> Any:
        asked = _roles_of_code(self.code, self.declared.options)
        options = self.declared.options | {role: _asker(self.roles, role) for role in asked}
        if len(outcome.targets) == 1:
            return _call(self.code, options, outcome, outcome.target)
        # The first wins a tie, and one document alone ties on a statistic such as F1.
        targets = sorted(outcome.targets, key=lambda target: target != outcome.prediction)
        results = [_call(self.code, options, outcome, target) for target in targets]
        if mappings := [result for result in results if isinstance(result, Mapping)]:
            metrics = dict.fromkeys(name for mapping in mappings for name in mapping)
            return {name: self._best(name, [m.get(name) for m in mappings]) for name in metrics}
        return self._best(self.declared.name, results)

    def _best(self, metric: str, values: Sequence[Any]) -> Any:
        """A value may be a pair that only the aggregation can judge, so that is asked first."""
        aggregate = aggregator(self.spec, self.registry, metric, self.declared)
        higher = higher_is_better(self.spec, metric, self.registry, self.declared)
        sign = -1 if higher is False else 1

        def merit(result: Any) -> list[float]:
            alone, value = math.nan, value_of(result)
            with suppress(Exception):  # Some aggregations need several documents.
                alone = aggregate([value])
            itself = float(value) if isinstance(value, numbers.Real) else math.nan
            return [-math.inf if math.isnan(score) else sign * score for score in (alone, itself)]

        return max((value for value in values if value is not None), key=merit, default=None)


def _call(code: Function, options: Mapping[str, Any], outcome: Outcome, target: Any) -> Any:
    parameters = signature(code.target).parameters
    doc = {"doc": outcome.doc} if "doc" in parameters else {}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    needed = {
        p.name for p in parameters.values() if p.default is p.empty and p.kind < p.VAR_POSITIONAL
    }
    own = {key: value for key, value in options.items() if takes_any or key in parameters}
    if "predictions" in parameters or (takes_any and needed <= {"doc", *options}):
        return code(references=[target], predictions=[outcome.prediction], **options, **doc)
    return code([target, outcome.prediction], **own, **doc)
