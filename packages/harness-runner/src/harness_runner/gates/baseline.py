"""A baseline: whether it is still fit to compare with, and how each score moved from it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import attrs

from harness_config import Affects, ConfigError, EvaluatorConfig, OutputError, settings_affecting
from harness_models import Likelihood, Reply, Response
from harness_runner.comparison.changes import item_of
from harness_runner.comparison.documents import match
from harness_runner.comparison.runs import Compared, compare_task
from harness_runner.comparison.scorers import scoring_differences
from harness_runner.comparison.statistics import Aggregate
from harness_runner.gates.replay import code_differences, replay_differences
from harness_runner.results.outcome import ScoreKey, TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.storage.loading import load_run
from harness_tasks import BUILTINS, Registry, TaskSpec, aggregation_name, aggregator, slice_of

_RESCORE = "`harness rescore` scores the baseline's replies anew"
_LOGPROB_ROUNDING = 1e-4


@attrs.define
class Baseline:
    """An earlier run, which each task of the run under test is paired with."""

    run: RunResults
    config: EvaluatorConfig
    """That of the run under test."""
    specs: Mapping[str, TaskSpec] = attrs.field(factory=dict)
    """The tasks whose own code may run. Between two saved runs there are none."""
    registry: Registry = BUILTINS
    pairings: Mapping[str, Compared] = attrs.field(factory=dict)
    """By task, any that the caller has made already."""
    _latest: dict[str, tuple[TaskResult, Compared]] = attrs.field(factory=dict, init=False)
    """By task, since its groups ask again."""

    @classmethod
    def load(
        cls, config: EvaluatorConfig, specs: Mapping[str, TaskSpec], registry: Registry
    ) -> "Baseline":
        assert config.baseline
        try:
            # Where baseline is also output_path, a failed run must not become the next baseline.
            run = load_run(config.baseline, prefer_passed=True)
        except OutputError as error:
            raise ConfigError(str(error), key="baseline") from None
        scored = [task for task in run.tasks.values() if task.scores]
        if not scored:
            raise ConfigError(f"{run.files[0]} holds no scores", key="baseline")
        if not any(task.samples for task in scored):
            problem = f"{run.files[0]} has no samples beside it; save that run with log_samples"
            raise ConfigError(problem, key="baseline")
        return cls(run, config, specs, registry)

    @property
    def file(self) -> str:
        return str(self.run.files[0]) if self.run.files else self.run.label

    def has(self, task: str) -> bool:
        return task in self.run.tasks and bool(self.run.tasks[task].scores)

    def staleness(self, task: TaskResult) -> list[str]:
        """Why it cannot be compared with the task, as far as that shows without a response."""
        if reason := self._lack(task.name):
            return [reason]
        before = self.run.tasks[task.name]
        if mismatches := match(before, task).mismatches:
            return [*mismatches, *self._changed_settings(before, task)]
        return self._edits(before, task)

    def compared(self, result: TaskResult) -> Compared:
        """Its `differences` are the reasons why the baseline is stale for this task."""
        known = self._latest.get(result.name)
        if not (known and known[0].samples is result.samples and known[0].scores == result.scores):
            known = self._latest[result.name] = result, self._compare(result)
        return known[1]

    def lost(self, result: TaskResult, key: ScoreKey) -> int:
        """How many of its documents have a value for this score only in the baseline."""
        before = self.run.tasks[result.name].samples
        had = {sample.example.doc_id for sample in before if item_of(sample, *key) is not None}
        return sum(s.example.doc_id in had and item_of(s, *key) is None for s in result.samples)

    def slice_sizes(self, task: str, columns: Sequence[str]) -> Counter[str]:
        """Of all the documents that the run has planned, since the baseline has just those."""
        return Counter(slice_of(s.example.doc, columns) for s in self.run.tasks[task].samples)

    def has_same_responses(self, result: TaskResult) -> bool:
        old, new = (
            [reply for sample in task.samples for draws in sample.responses for reply in draws]
            for task in (self.run.tasks[result.name], result)
        )
        return len(old) == len(new) and all(map(_is_same, old, new))

    def _lack(self, task: str) -> str | None:
        if not self.has(task):
            return "the baseline has no scores for it"
        if not self.run.tasks[task].samples:
            return "the baseline has no samples for it"
        if self.run.tasks[task].stopped_early:
            return "the baseline stopped early; save one without stop_early"
        return None

    def _edits(self, before: TaskResult, after: TaskResult) -> list[str]:
        if self._was_cut_unasked(before, after):
            return ["its replies were cut at a blank line, and today's, which hold some, are whole"]
        edits, spec = scoring_differences(before, after), self.specs.get(after.name)
        edits += code_differences(before, after, spec) if spec else []
        return [*edits, _RESCORE] if edits else []

    def _compare(self, result: TaskResult) -> Compared:
        name, spec = result.name, self.specs.get(result.name)
        if reason := self._lack(name):
            return Compared(name=name, differences=[reason])
        before, aggregators = self.run.tasks[name], partial(self._aggregate, spec) if spec else None
        found = self.pairings.get(name) or compare_task(before, result, aggregators)
        if reasons := self.staleness(result) if found.differences else self._edits(before, result):
            return Compared(name=name, differences=reasons)
        edits = found.differences
        if spec and not before.judge and before.scorer_version != result.scorer_version:
            seeds = self.run.config.seed
            edits = [*replay_differences(before, found.pairs, spec, self.registry, seeds)] or edits
        return attrs.evolve(found, differences=[*edits, _RESCORE] if edits else [])

    def _was_cut_unasked(self, before: TaskResult, after: TaskResult) -> bool:
        """lm-eval and 0.3.0 ended a chat's turn at a blank line where nobody named a stop."""
        old, new = (
            (t.task_config.get("generation_kwargs") or {}).get("until") for t in (before, after)
        )
        if new or [*(old or ())] != ["\n\n"] or "until" in self.run.config.gen_kwargs:
            return False
        return any(
            "\n\n" in str(text) for s in after.samples if s.responses for text in s.answers[0]
        )

    def _aggregate(self, spec: TaskSpec, metric: str) -> Aggregate | None:
        is_mean = aggregation_name(spec, metric, self.registry) in ("mean", "nanmean")
        return None if is_mean else aggregator(spec, self.registry, metric)

    def _changed_settings(self, before: TaskResult, after: TaskResult) -> Iterator[str]:
        keys = settings_affecting(Affects.PROMPTS)
        pairs = {key: (getattr(self.run.config, key), getattr(self.config, key)) for key in keys}
        pairs["num_fewshot"] = (before.num_fewshot, after.num_fewshot)
        for key, (old, new) in pairs.items():
            if old != new:
                yield f"{key} was {old!r:.80}, and is {new!r:.80}"


def _is_same(old: Response, new: Response) -> bool:
    """Log-likelihoods may differ by rounding, as they do from one processor to the next."""
    if isinstance(old, Likelihood) and isinstance(new, Likelihood):
        return math.isclose(old.logprob, new.logprob, abs_tol=_LOGPROB_ROUNDING)
    return isinstance(old, Reply) and isinstance(new, Reply) and old.text == new.text
