"""Turns a model's answers into scored samples, and those into a task's scores."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from harness_config import ModelError
from harness_tasks.files import cells
from harness_tasks.files.spec import MetricSpec, TaskSpec, each_document
from harness_tasks.kinds.examples import Answer, Example, Outcome
from harness_tasks.prompts.fields import Fields
from harness_tasks.scoring.draws import Draws, joined, passes_and_majority
from harness_tasks.scoring.filters import Unextracted
from harness_tasks.scoring.graders import Grader, Grades, build_graders, extra_graders
from harness_tasks.scoring.pipelines import Pipeline
from harness_tasks.scoring.registry import Registry
from harness_tasks.scoring.roles import Ask
from harness_tasks.scoring.scores import Breakdown, Score, ScoredSample
from harness_tasks.scoring.summary import Summary

_Row = tuple[int, Example, Any]
"""A document's id, its example and its answers."""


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
        self._spec, self._registry, self._bootstrap_iters = spec, registry, bootstrap_iters
        self._ignores_padding = spec.has_own_data
        self._starts_new_turn, self._draws_differ = starts_new_turn, draws_differ
        self._fields = Fields(spec)
        self._pipelines = [Pipeline(spec, index, registry) for index in range(len(spec.pipelines))]
        self._graders, _ = build_graders(spec, registry, roles or {})
        self._extra_graders = extra_graders(spec, registry)
        self._extras = {grader.declared.name for grader in self._extra_graders}
        if not (spec.filter_list or spec.process_results):  # Then one outcome serves all.
            self._graders, self._extra_graders = self._graders + self._extra_graders, []
        self._parents: dict[str, MetricSpec] = {}
        """For each name that has come out of a metric's mapping, that metric."""

    def score(
        self, examples: Sequence[Example], answers: Sequence[Sequence[Sequence[Answer]]]
    ) -> list[ScoredSample]:
        """`answers[example][query][repeat]`. Gives one sample per pipeline and document."""
        if self._fields.all_text:
            examples = [attrs.evolve(e, doc=cells.for_code(e.doc, True)) for e in examples]
        rows = [(e.doc_id, e, given) for e, given in zip(examples, answers, strict=True)]
        each_document(self._spec, _check_answers, rows)
        first, *others = self._pipelines
        samples = self._samples(first, rows, self._extra_values(rows))
        for pipeline in others:
            samples += self._samples(pipeline, rows, [{}] * len(rows))
        return samples

    def summarize(
        self, examples: Sequence[Example], samples: Sequence[ScoredSample]
    ) -> tuple[tuple[Score, ...], Breakdown | None]:
        """The task's scores, overall and by its breakdown."""
        summary = Summary(self._spec, self._registry, self._bootstrap_iters, dict(self._parents))
        return summary.summarize(examples, samples)

    def _samples(
        self, pipeline: Pipeline, rows: Sequence[_Row], extras: Sequence[dict[str, Any]]
    ) -> list[ScoredSample]:
        owners = [example for _, example, _ in rows for _ in example.queries]
        filtered = pipeline.run([list(query) for *_, given in rows for query in given], owners)
        stream = iter(filtered.answers)
        rows = [(i, e, list(itertools.islice(stream, len(e.queries)))) for i, e, _ in rows]
        graded = (
            self._grade_draws(rows, filtered.unread) if pipeline.keeps_draws else self._grade(rows)
        )
        return [
            ScoredSample(
                doc_id,
                pipeline.name,
                own,
                {name: value for name, value in (values | extra).items() if value is not None},
                doc_id in filtered.unextracted or Unextracted in map(type, answers.values()),
                tuple(
                    [m for m, value in values.items() if value is None and m not in self._extras]
                ),
                notes,
                tuple(sorted(incidents)),
            )
            for (doc_id, _, own), (values, notes, answers, incidents), extra in zip(
                rows, graded, extras, strict=True
            )
        ]

    def _extra_values(self, rows: Sequence[_Row]) -> list[dict[str, Any]]:
        """What the task's kind reports unasked. No filter comes before it."""
        if not self._extra_graders:
            return [{}] * len(rows)
        firsts = [(i, e, [draws[0] for draws in given]) for i, e, given in rows]
        return self._results(self._extra_graders, firsts)

    def _grade(self, rows: Sequence[_Row]) -> list[Grades]:
        if self._spec.process_results:
            results = each_document(self._spec, self._process_results, rows, "metric_list")
        else:
            results = self._results(self._graders, rows)
        return [*map(Grades.of, results)]

    def _results(self, graders: Sequence[Grader], rows: Sequence[_Row]) -> list[dict[str, Any]]:
        """What the graders return for each row, by metric."""
        results: list[dict[str, Any]] = [{} for _ in rows]
        outcomes = each_document(self._spec, self._outcome, rows, "metric_list")
        for grader in graders:
            name = grader.declared.name
            for own, result in zip(results, self._apply(grader, rows, outcomes), strict=True):
                if isinstance(result, dict):
                    own.update(result)
                    self._parents |= dict.fromkeys(result, grader.declared)
                else:
                    own[name] = result
        return results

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

    def _grade_draws(self, rows: Sequence[_Row], unread: Mapping[int, set[int]]) -> list[Grades]:
        """Score each draw alone, and join each document's."""
        spec, registry = self._spec, self._registry
        stream = iter(self._grade([(i, e, [draw]) for i, e, (draws,) in rows for draw in draws]))
        documents = [
            Draws(draws, [next(stream) for _ in draws], unread.get(i, ()))
            for i, _, (draws,) in rows
        ]
        join = functools.partial(joined, spec, registry, self._parents)
        numbered = ((row[0], draws.grades) for row, draws in zip(rows, documents, strict=True))
        graded = each_document(spec, join, numbered, "metric_list")
        if self._draws_differ:
            for grades, more in zip(
                graded, passes_and_majority(spec, registry, documents), strict=True
            ):
                grades.values.update(more | grades.values)  # The task's own pass@k wins.
        return graded

    def _outcome(self, example: Example, answers: Sequence[Any]) -> Outcome:
        kind = self._spec.kind
        outcome = kind.outcome(example, answers, self._fields.answers)
        if not kind.generates:
            return outcome
        targets, reply = outcome.targets, outcome.prediction
        if self._starts_new_turn and any(str(target).startswith(" ") for target in targets):
            targets, reply = tuple(map(_undelimited, targets)), _undelimited(reply)
        return Outcome(outcome.doc, targets, reply, ignores_padding=self._ignores_padding)


def _check_answers(example: Example, given: Sequence[Sequence[Answer]]) -> None:
    if len(given) != len(example.queries) or not all(given):
        raise ModelError(f"expected an answer to each of {len(example.queries)} queries")
    for answer in itertools.chain.from_iterable(given):
        value = answer[0] if isinstance(answer, tuple | list) else answer
        if value != value:
            raise ModelError("the model gave a log-likelihood that is NaN")


def _undelimited(value: Any) -> Any:
    if isinstance(value, list):
        return [_undelimited(item) for item in value]
    return value.removeprefix(" ") if isinstance(value, str) else value
