"""One prepared task on its way: batches of documents are asked and scored, then summed up."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import attrs

from harness_config import EvaluatorConfig, HarnessError, TaskError
from harness_runner.evaluation.asking.judging import Judging
from harness_runner.evaluation.asking.model import UnansweredError
from harness_runner.evaluation.asking.spending import costs_of
from harness_runner.evaluation.preparing import PreparedTask
from harness_runner.garbage import few_collections
from harness_runner.results.grading import scored_samples, summarized
from harness_runner.results.outcome import Counts, Sample, TaskResult
from harness_tasks import Registry, Scorer

_FAILURES_SHOWN = 3


class Evaluator:
    """A fault in the task's own requests or scorer fails the task. Any other raises."""

    def __init__(
        self,
        task: PreparedTask,
        config: EvaluatorConfig,
        registry: Registry,
        judging: Judging | None,
    ) -> None:
        self._task, self._config = task, config
        self._meters = {"model": task.model.meter} | ({"judge": judging.meter} if judging else {})
        iterations, starts_new_turn = config.bootstrap_iters, task.outline.starts_new_turn
        self._scorer = Scorer(
            task.spec,
            registry,
            bootstrap_iters=iterations,
            starts_new_turn=starts_new_turn,
            roles={"judge": judging.ask} if judging else {},
        )
        self._samples: dict[int, Sample] = {}
        self._cached = 0
        self._seconds = defaultdict(float, task.outline.seconds)
        self._fault: HarnessError | None = None

    def run(self, batch: Sequence[int]) -> None:
        """Evaluate the examples at these positions."""
        if not batch:
            return
        try:
            # Here a new cycle may hold large tensors.
            with self._timing("model"), few_collections(new_objects=2000):
                samples = self._ask(batch)
            self._samples.update(zip(batch, samples, strict=True))  # Kept if the scorer fails.
            if self._task.spec.truncation and Counts.of(samples).truncated:
                problem = "a prompt does not fit the model's window, and may not be cut"
                raise self._task.spec.error(problem, "truncation")
            if not self._config.predict_only:
                with self._timing("score"), few_collections():
                    samples = scored_samples(self._scorer, samples, self._config.seed)
                self._samples.update(zip(batch, samples, strict=True))
        except UnansweredError as error:
            self._fault, self._samples = self._naming_documents(error), {}
        except TaskError as error:
            self._fault = error

    def result(self, alpha_share: float = 1.0) -> TaskResult:
        """Of the batches so far."""
        samples = tuple(self._samples[position] for position in sorted(self._samples))
        result = attrs.evolve(
            self._task.outline,
            samples=samples,
            counts=Counts(cached=self._cached),
            alpha_share=alpha_share,
        )
        if samples and (planned := result.documents) > len(samples):
            result = attrs.evolve(
                result,
                documents=len(samples),
                planned_documents=planned,
                sampled_from=result.sampled_from or planned,
            )
        try:
            if not (self._fault or self._config.predict_only):
                with self._timing("score"), few_collections():
                    result = summarized(self._scorer, result, self._config.seed)
        except TaskError as error:
            self._fault = error
        if not result.scores:
            result = attrs.evolve(result, counts=Counts.of(samples, self._cached))
        result = attrs.evolve(result, seconds=dict(self._seconds), costs=costs_of(self._meters))
        return failed(result, self._fault, self._config) if self._fault else result

    def _ask(self, batch: Sequence[int]) -> list[Sample]:
        task = self._task
        requests = list(chain.from_iterable(chain.from_iterable(task.requests[i] for i in batch)))
        find = task.model.ask(requests).__getitem__
        if stored := task.model.stored:
            self._cached += sum(request in stored for request in requests)
        return [
            Sample(task.examples[i], tuple([tuple(map(find, draws)) for draws in task.requests[i]]))
            for i in batch
        ]

    def _naming_documents(self, error: UnansweredError) -> HarnessError:
        reasons = {
            example.doc_id: error.failures[request].reason
            for example, requests in zip(self._task.examples, self._task.requests, strict=True)
            for request in chain.from_iterable(requests)
            if request in error.failures
        }
        lines = [f"document {i}: {reason}" for i, reason in [*reasons.items()][:_FAILURES_SHOWN]]
        if len(reasons) > len(lines):
            lines.append(f"and {len(reasons) - len(lines)} more documents")
        return HarnessError("\n  ".join([error.problem, *lines]), key=self._task.spec.name)

    @contextmanager
    def _timing(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[step] += time.perf_counter() - started


def failed(result: TaskResult, error: HarnessError, config: EvaluatorConfig) -> TaskResult:
    return attrs.evolve(result, status="failed", reason=config.scrub(str(error)))
