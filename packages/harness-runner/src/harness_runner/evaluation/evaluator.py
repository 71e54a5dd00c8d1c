"""One prepared task on its way: batches of documents are asked and scored, then summed up."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

import attrs

from harness_config import EvaluatorConfig, HarnessError, TaskError
from harness_models import Generate, Likelihood, Reply, Request, Response
from harness_runner.evaluation.asking.asker import Asker
from harness_runner.evaluation.asking.jobs import Job
from harness_runner.evaluation.preparing import PreparedTask
from harness_runner.garbage import few_collections
from harness_runner.results.grading import scored_samples, summarized
from harness_runner.results.outcome import Counts, Sample, TaskResult
from harness_runner.results.reading import Reading
from harness_tasks import Scorer

_FAILURES_SHOWN = 3


class Evaluator:
    """A fault in the task's own requests or scorer fails the task. Any other raises."""

    def __init__(
        self,
        task: PreparedTask,
        asker: Asker,
        jobs: Mapping[str, Job],
        scorer: Scorer,
        config: EvaluatorConfig,
    ) -> None:
        """`jobs` are the task's, by role. `asker` is the model's."""
        self._task, self._asker, self._jobs, self._job = task, asker, jobs, jobs["model"]
        self._scorer, self._config = scorer, config
        self._reading = Reading(task.outline)
        self._may_fail = config.failures_allowed(len(task.examples))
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
                for job in self._jobs.values():
                    job.raise_fault()
                self._samples.update(zip(batch, samples, strict=True))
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
        result = _with_server_limit(attrs.evolve(result, seconds=dict(self._seconds)))
        return failed(result, self._fault, self._config) if self._fault else result

    def _ask(self, batch: Sequence[int]) -> list[Sample]:
        task, job = self._task, self._job
        requests = list(chain.from_iterable(chain.from_iterable(task.requests[i] for i in batch)))
        self._asker.ask(job, requests, goes_on=lambda: len(self._failures()) <= self._may_fail)
        if len(failures := self._failures()) > self._may_fail:
            self._samples = {}
            raise self._too_many(failures)
        if job.stored:
            self._cached += sum(request in job.stored for request in requests)
        return [self._sample(position) for position in batch]

    def _sample(self, position: int) -> Sample:
        example, outcomes = self._task.examples[position], self._job.outcomes

        def response(request: Request) -> Response:
            outcome = outcomes[request]
            if isinstance(outcome, Likelihood):
                return outcome
            if isinstance(outcome, Reply):
                return self._reading.of(example, outcome)
            assert outcome
            return _in_place_of(request, self._config.scrub(outcome.reason))

        by_query = self._task.requests[position]
        return Sample(example, tuple([tuple(map(response, draws)) for draws in by_query]))

    def _failures(self) -> dict[int, str]:
        """By document, why one of its requests got no answer."""
        if not (reasons := self._job.failures):
            return {}
        return {
            example.doc_id: reasons[request]
            for example, requests in zip(self._task.examples, self._task.requests, strict=True)
            for request in chain.from_iterable(requests)
            if request in reasons
        }

    def _too_many(self, failures: Mapping[int, str]) -> TaskError:
        job = self._job
        asked = len(job.outcomes) - len(job.stored)
        lines = [f"document {i}: {reason}" for i, reason in [*failures.items()][:_FAILURES_SHOWN]]
        if len(failures) > len(lines):
            lines.append(f"and {len(failures) - len(lines)} more documents")
        if len(failures) < len(self._task.examples):
            lines.append(
                f"To count such documents as wrong, raise max_failed from {self._may_fail}."
            )
        problem = f"{len(job.failures)} of {asked} requests got no answer"
        return TaskError("\n  ".join([problem, *lines]), key=self._task.spec.name)

    @contextmanager
    def _timing(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[step] += time.perf_counter() - started


def failed(result: TaskResult, error: HarnessError, config: EvaluatorConfig) -> TaskResult:
    return attrs.evolve(result, status="failed", reason=config.scrub(str(error)))


def _in_place_of(request: Request, reason: str) -> Response:
    if isinstance(request, Generate):
        return Reply("", failure=reason, is_whole=True)
    return Likelihood(-math.inf, greedy=False, failure=reason)


def _with_server_limit(result: TaskResult) -> TaskResult:
    if result.max_reply_tokens is None:
        return result
    replies = (reply for sample in result.samples for reply in sample.responses[0])
    limits = {
        reply.max_tokens for reply in replies if isinstance(reply, Reply) and reply.max_tokens
    }
    if not limits:
        return result
    wanted, limit = result.max_reply_tokens, min(limits)
    note = f"the server refused max_gen_toks {wanted}, so the limit was {limit}, which it named."
    return attrs.evolve(result, max_reply_tokens=limit, notes=(*result.notes, note))
