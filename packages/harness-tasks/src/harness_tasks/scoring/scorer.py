"""Turns a model's answers into scored samples, and those into a task's scores."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from harness_config import ModelError
from harness_tasks.files import cells
from harness_tasks.files.spec import MetricSpec, TaskSpec, each_document
from harness_tasks.prompts.examples import Answer, Example
from harness_tasks.prompts.fields import Fields
from harness_tasks.scoring import summary
from harness_tasks.scoring.aggregations import mean
from harness_tasks.scoring.graders import Grader, build_graders
from harness_tasks.scoring.metrics import Noted, Outcome, pick, value_of
from harness_tasks.scoring.pipelines import Pipeline
from harness_tasks.scoring.registry import (
    Registry,
    aggregation_of,
    declaration,
    majority_name,
    pass_names,
)
from harness_tasks.scoring.roles import Ask
from harness_tasks.scoring.scores import ScoredSample

_ROUNDING = 1e-6
_Row = tuple[int, Example, Any]
"""A document's id, its example and its filtered answers."""


class _Draws(NamedTuple):
    """One document's draws, graded."""

    values: dict[str, Any]
    marks: Sequence[float] = ()
    """Each draw's value on the first metric, where that is a mean."""
    winner: int = 0
    """The index of the commonest draw."""


class Scorer:
    """Filters and grades a task's answers. It needs no dataset.

    With `starts_new_turn`, a reply does not continue the prompt's line. Without `draws_differ`,
    a document's draws are copies of one reply, so there is no pass@k or maj@k.
    """

    def __init__(
        self,
        spec: TaskSpec,
        registry: Registry,
        *,
        bootstrap_iters: int,
        starts_new_turn: bool,
        roles: Mapping[str, Ask] | None = None,
        draws_differ: bool = True,
    ) -> None:
        self._spec, self._registry = spec, registry
        self._starts_new_turn, self._draws_differ = starts_new_turn, draws_differ
        self._fields = Fields(spec)
        self._pipelines = [Pipeline(spec, index, registry) for index in range(len(spec.pipelines))]
        self._graders, _ = build_graders(spec, registry, roles or {})
        self._parents: dict[str, MetricSpec] = {}
        self.summarize = summary.Summary(spec, registry, bootstrap_iters, self._parents).summarize

    def score(
        self, examples: Sequence[Example], answers: Sequence[Sequence[Sequence[Answer]]]
    ) -> list[ScoredSample]:
        """`answers[example][query][repeat]`. Gives one sample per pipeline and document."""
        if self._fields.all_text:
            examples = [attrs.evolve(e, doc=cells.for_code(e.doc, True)) for e in examples]
        rows = [(e.doc_id, e, given) for e, given in zip(examples, answers, strict=True)]
        each_document(self._spec, _check_answers, rows)
        owners = [example for example in examples for _ in example.queries]
        samples = []
        for pipeline in self._pipelines:
            draws = [list(query) for given in answers for query in given]
            flat, unextracted = pipeline.run(draws, owners)
            stream = iter(flat)
            filtered = [list(itertools.islice(stream, len(e.queries))) for e in examples]
            rows = [(e.doc_id, e, own) for e, own in zip(examples, filtered, strict=True)]
            metrics = self._grade_draws(rows) if pipeline.keeps_draws else self._grade(rows)
            samples += [
                ScoredSample(
                    doc_id,
                    pipeline.name,
                    own,
                    {metric: value for metric, value in values.items() if value is not None},
                    doc_id in unextracted,
                    tuple([metric for metric, value in values.items() if value is None]),
                    notes,
                )
                for (doc_id, _, own), (values, notes) in zip(
                    rows, map(_apart, metrics), strict=True
                )
            ]
        return samples

    def _grade(self, rows: Sequence[_Row]) -> list[dict[str, Any]]:
        """Each row's values, by metric."""
        if self._spec.process_results:
            graded = each_document(self._spec, self._process_results, rows, "metric_list")
        else:
            graded = [{} for _ in rows]
            outcomes = each_document(self._spec, self._outcome, rows, "metric_list")
            for grader in self._graders:
                for values, value in zip(graded, self._apply(grader, rows, outcomes), strict=True):
                    if isinstance(value, dict):
                        values.update(value)
                        self._parents |= dict.fromkeys(value, grader.declared)
                    else:
                        values[grader.declared.name] = value
        return [{str(k): _builtin(v) for k, v in one.items()} for one in graded]

    def _apply(self, grader: Grader, rows: Sequence[_Row], outcomes: list[Outcome]) -> list[Any]:
        if not grader.batched:
            numbered = zip((row[0] for row in rows), outcomes, strict=True)
            return each_document(self._spec, grader.score, numbered, "metric_list")

        def score_batch() -> list[Any]:
            values = list(grader.score(outcomes))
            if len(values) != len(outcomes):
                raise ValueError(f"{len(values)} values for {len(outcomes)} outcomes")
            return values

        batch = [(f"{rows[0][0]} and its batch",)]
        return each_document(self._spec, score_batch, batch, "metric_list")[0]

    def _process_results(self, example: Example, filtered: Sequence[Any]) -> dict[str, Any]:
        assert self._spec.process_results
        values = self._spec.process_results(example.doc, list(filtered))
        if not isinstance(values, Mapping | None):
            problem = f"expected a mapping of metrics to values, got {type(values).__name__}"
            raise self._spec.error(problem, "process_results")
        return dict(values or {})

    def _grade_draws(self, rows: Sequence[_Row]) -> list[dict[str, Any]]:
        """Score each draw alone, and join each document's."""
        graded = iter(self._grade([(i, e, [draw]) for i, e, (draws,) in rows for draw in draws]))
        by_document = ((i, draws, [next(graded) for _ in draws]) for i, _, (draws,) in rows)
        joined = each_document(self._spec, self._join, by_document, "metric_list")
        return self._with_passes(joined) if self._draws_differ else [one.values for one in joined]

    def _join(self, draws: Sequence[Any], graded: Sequence[dict[str, Any]]) -> _Draws:
        """The first metric decides which draws are right."""
        values: dict[str, Any] = {}
        graded, notes = zip(*map(_apart, graded), strict=True)
        for metric in dict.fromkeys(name for one in graded for name in one):
            items = [one[metric] for one in graded if one.get(metric) is not None]
            declared = declaration(self._spec, metric, self._parents.get(metric))
            is_mean = aggregation_of(declared, self._registry) == "mean"
            joined = mean(items) if is_mean else {summary.DRAWS: items}
            values[metric] = joined if items else None
            if said := [
                f"Draw {n}: {one[metric]}" for n, one in enumerate(notes, 1) if metric in one
            ]:
                values[metric] = Noted(values[metric], "\n".join(said))
        first = self._spec.metrics[0].name if self._spec.metrics else ""
        if not isinstance(value_of(values.get(first)), float):
            return _Draws(values)
        marks = [math.nan if one.get(first) is None else float(one[first]) for one in graded]
        votes = [repr(draw) for draw in draws]
        return _Draws(values, marks, votes.index(Counter(votes).most_common(1)[0][0]))

    def _with_passes(self, documents: Sequence[_Draws]) -> list[dict[str, Any]]:
        """Each document's values, with pass@k and maj@n."""
        passes = pass_names(self._spec, self._registry)
        if any(mark < 0 or mark > 1 + _ROUNDING for draws in documents for mark in draws.marks):
            passes = {}  # On another scale, 1 does not mean right.
        majority = majority_name(self._spec)
        for values, marks, winner in documents:
            wrong = sum(not mark >= 1 for mark in marks)
            for name, k in passes.items():
                if k <= len(marks) and name not in values:
                    values[name] = 1 - math.comb(wrong, k) / math.comb(len(marks), k)
            if marks:
                values |= dict.fromkeys(majority, marks[winner])
        return [draws.values for draws in documents]

    def _outcome(self, example: Example, filtered: Sequence[Any]) -> Outcome:
        doc, target = example.doc, example.target
        if self._spec.output_type == "generate_until":
            return self._reply_outcome(example, filtered[0])
        if self._spec.output_type == "loglikelihood_rolling":
            return Outcome(doc, (target,), loglikelihoods=filtered)
        values, greedy = zip(*filtered, strict=True)
        if example.choices is None:
            return Outcome(doc, (target,), loglikelihoods=values, greedy=greedy)
        texts, right, _ = example.choices
        count, picked = len(texts), pick("acc", texts, values)
        return Outcome(doc, right, picked, [*texts], values[:count], greedy[:count], values[count:])

    def _reply_outcome(self, example: Example, reply: Any) -> Outcome:
        targets = self._fields.answers(example.doc, example.target)
        if isinstance(reply, str | list):
            targets = tuple(map(str, targets))
        elif isinstance(reply, int | float):  # A filter mapped the reply to a number.
            targets = tuple(map(type(reply), targets))
        if self._starts_new_turn and any(str(target).startswith(" ") for target in targets):
            targets, reply = tuple(map(_undelimited, targets)), _undelimited(reply)
        return Outcome(example.doc, targets, reply)


def _check_answers(example: Example, given: Sequence[Sequence[Answer]]) -> None:
    if len(given) != len(example.queries) or not all(given):
        raise ModelError(f"expected an answer to each of {len(example.queries)} queries")
    for answer in itertools.chain.from_iterable(given):
        value = answer[0] if isinstance(answer, tuple | list) else answer
        if value != value:
            raise ModelError("the model gave a log-likelihood that is NaN")


def _apart(results: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and the notes."""
    notes = {name: str(one.note) for name, one in results.items() if type(one) is Noted}
    if notes:
        results = results | {name: _builtin(results[name].value) for name in notes}
    return results, notes


def _undelimited(value: Any) -> Any:
    if isinstance(value, list):
        return [_undelimited(item) for item in value]
    return value.removeprefix(" ") if isinstance(value, str) else value


def _builtin(value: Any) -> Any:
    """NumPy's scalars as Python's, also inside a pair or a list."""
    if type(value) in (tuple, list):
        return type(value)(map(_builtin, value))
    return value.item() if getattr(value, "ndim", None) == 0 else cells.plain(value)
