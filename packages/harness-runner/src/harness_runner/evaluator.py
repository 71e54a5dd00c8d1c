"""The evaluation core: prepares a task, asks the model, scores the answers."""

import hashlib
import logging
import random
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
from tqdm import tqdm

from harness_config import ConfigError, EvaluatorConfig, HarnessError, MissingDataError, TaskError
from harness_config.secrets import redact
from harness_models import Backend, Decoding, Failure, ModelIdentity, Request, Response
from harness_runner import prompt_cache
from harness_runner.asking import Requests, count, requests_for, written_out
from harness_runner.extensions import Extensions
from harness_runner.layout import Layout
from harness_runner.results import ModelInfo, Sample, TaskResult
from harness_runner.scoring import scored
from harness_runner.seeding import seeded
from harness_runner.store import ResponseStore
from harness_tasks import Example, Task, TaskSpec, load_task

if TYPE_CHECKING:
    from harness_runner.gates import Gates

_EXAMPLES_WRITTEN_OUT = 2
logger = logging.getLogger(__name__)


class UnansweredError(HarnessError):
    """Some of a task's requests got no answer. Other tasks can still run."""


@attrs.frozen
class PreparedTask:
    """All that can go wrong before inference has been tried."""

    spec: TaskSpec
    outline: TaskResult
    examples: Sequence[Example]
    requests: Sequence[Requests]
    stored: Mapping[Request, Response]
    pending: Sequence[Request]


class Evaluator:
    """One to a process. It loads the model when a request first needs it, and only once."""

    def __init__(
        self, config: EvaluatorConfig, extensions: Extensions, backend: Backend | None = None
    ) -> None:
        self.config, self._registry = config, extensions.registry
        self._backend = backend or extensions.backend(config)
        self._seed = (
            random.SystemRandom().getrandbits(32)
            if config.seed.torch is None
            else config.seed.torch
        )
        _set_verbosity(config.verbosity)

    @cached_property
    def identity(self) -> ModelIdentity:
        return self._backend.identity()

    @property
    def model(self) -> ModelInfo:
        return ModelInfo(self.identity.name, self.identity.revision)

    def prepare(self, spec: TaskSpec) -> PreparedTask | TaskResult:
        """The task, ready to run; or its result, if a fault of its own ends it here."""
        try:
            return self._prepare(spec)
        except TaskError as error:
            skips = isinstance(error, MissingDataError) and self.config.on_missing_data == "skip"
            reason = self.config.scrub(error.problem if skips else str(error))
            return TaskResult(
                name=spec.name, status="skipped" if skips else "failed", reason=reason
            )

    def run(
        self, task: PreparedTask | TaskResult, gates: "Gates | None", *, progress: bool = True
    ) -> TaskResult:
        """A task whose own requests or scorer fail comes back as failed. Anything else raises."""
        if isinstance(task, TaskResult):
            return task
        if self.config.write_out:
            print("", *written_out(task.spec.name, task.examples[:_EXAMPLES_WRITTEN_OUT]), sep="\n")
        result = self._run(task, progress)
        if gates is None or result.status != "complete":
            return result
        return attrs.evolve(result, verdict=gates.judge_task(result))

    def close(self) -> None:
        self._backend.close()

    def _prepare(self, spec: TaskSpec) -> PreparedTask:
        config, started = self.config, time.perf_counter()
        with seeded(config.seed):
            task = load_task(spec, config, self._registry)
            examples = self._examples(task)
        settings = redact(spec.to_dict()) | {"num_fewshot": task.num_fewshot}
        decoding = None
        if spec.output_type == "generate_until":
            settings["generation_kwargs"] = redact({**task.generation_kwargs, **config.gen_kwargs})
            with _blaming(spec):
                decoding = Decoding.from_kwargs(task.generation_kwargs, config.gen_kwargs)
        requests = [requests_for(spec, example, decoding, self._seed) for example in examples]
        distinct = list(dict.fromkeys(_flat(requests)))
        with self._store(spec) as store:
            stored = store.find(distinct) if store else {}
        if pending := [request for request in distinct if request not in stored]:
            with _blaming(spec):
                self._backend.check(pending)
        outline = TaskResult(
            name=spec.name,
            alias=spec.alias,
            version=spec.version,
            file=str(spec.path),
            task_config=settings,
            num_fewshot=task.num_fewshot,
            documents=len(examples),
            total_documents=task.total_documents,
            data_hash=task.data_hash,
            prompts_hash=_prompts_hash(examples),
            own_turn=bool(config.apply_chat_template) or self.identity.seq2seq,
            seconds={"prepare": time.perf_counter() - started},
        )
        for warning in (*spec.warnings, *task.warnings):
            logger.warning("%s", warning)
        logger.info("%s: %d requests to run, %d stored", spec.name, len(pending), len(stored))
        return PreparedTask(spec, outline, examples, requests, stored, pending)

    def _run(self, task: PreparedTask, progress: bool) -> TaskResult:
        started = time.perf_counter()
        try:
            responses = {**task.stored, **self._ask(task, progress)}
        except UnansweredError as error:
            return attrs.evolve(task.outline, status="failed", reason=self.config.scrub(str(error)))
        answered = time.perf_counter()
        samples = tuple(
            Sample(example, tuple(tuple(responses[r] for r in repeats) for repeats in requests))
            for example, requests in zip(task.examples, task.requests, strict=True)
        )
        cached = sum(request in task.stored for request in _flat(task.requests))
        result = attrs.evolve(task.outline, samples=samples, counts=count(samples, cached))
        if not self.config.predict_only:
            try:
                with seeded(self.config.seed):
                    result = scored(result, task.spec, self._registry, self.config.bootstrap_iters)
            except TaskError as error:
                result = attrs.evolve(result, status="failed", reason=self.config.scrub(str(error)))
        seconds = {"model": answered - started, "score": time.perf_counter() - answered}
        return attrs.evolve(result, seconds={**result.seconds, **seconds})

    def _examples(self, task: Task) -> Sequence[Example]:
        config = self.config
        template = self._backend.apply_chat_template if config.apply_chat_template else None
        if config.check_integrity:
            task.examples(template, every=True)
        if config.cache_requests == "false":
            return task.examples(template)
        fingerprint = self.identity.fingerprint if template else None
        return prompt_cache.examples(task, config, template, fingerprint)

    def _ask(self, task: PreparedTask, progress: bool) -> dict[Request, Response]:
        responses: dict[Request, Response] = {}
        failures: dict[Request, Failure] = {}
        if not task.pending:
            return responses
        with ExitStack() as stack:
            store = stack.enter_context(self._store(task.spec))
            bar = stack.enter_context(_progress_bar(task, progress))
            outcomes = self._backend.respond(task.pending)
            stack.callback(getattr(outcomes, "close", lambda: None))
            for index, outcome in outcomes:
                request = task.pending[index]
                if isinstance(outcome, Failure):
                    failures[request] = outcome
                else:
                    responses[request] = outcome
                    if store:
                        store.add(request, outcome)
                bar.update()
        if len(responses) < len(task.pending):
            raise _unanswered(task, responses, failures)
        return responses

    @contextmanager
    def _store(self, spec: TaskSpec) -> Iterator[ResponseStore | None]:
        if (path := self._store_path(spec)) is None:
            yield None
        else:
            with closing(ResponseStore(path, self.identity.fingerprint)) as store:
                yield store

    def _store_path(self, spec: TaskSpec) -> Path | None:
        cache, output = self.config.use_cache, self.config.output_path
        if cache:
            return cache / "responses.sqlite" if cache.is_dir() else cache
        return Layout.of(output, self.identity.name).resume_file(spec.name) if output else None


@contextmanager
def _blaming(spec: TaskSpec) -> Iterator[None]:
    """Say which task a refused generation setting belongs to."""
    try:
        yield
    except ConfigError as error:
        if error.key and not error.key.startswith(("model", "device", "apply_chat_template")):
            error.problem += f" (task {spec.name})"
        raise


def _flat(requests: Sequence[Requests]) -> Iterator[Request]:
    return (request for queries in requests for repeats in queries for request in repeats)


def _prompts_hash(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        texts = "\0".join(text for query in example.queries for text in query)
        digest.update(f"{example.doc_id}\0{texts}\0".encode(errors="surrogatepass"))
    return digest.hexdigest()


def _progress_bar(task: PreparedTask, shown: bool) -> "tqdm[Any]":
    # In a log file, where each redraw stays, a short task draws nothing and a long one seldom.
    pause = 0.1 if sys.stderr.isatty() else 15
    return tqdm(
        desc=task.spec.name,
        total=len(task.stored) + len(task.pending),
        initial=len(task.stored),
        unit="request",
        disable=not shown,
        leave=False,
        delay=pause,
        mininterval=pause,
        smoothing=0,
    )


def _unanswered(
    task: PreparedTask, responses: Mapping[Request, Response], failures: Mapping[Request, Failure]
) -> UnansweredError:
    reasons = {
        example.doc_id: failures[request].reason
        for example, requests in zip(task.examples, task.requests, strict=True)
        for request in _flat([requests])
        if request in failures
    }
    lines = [f"document {doc_id}: {reason}" for doc_id, reason in list(reasons.items())[:3]]
    if len(reasons) > len(lines):
        lines.append(f"and {len(reasons) - len(lines)} more documents")
    missing = f"{len(task.pending) - len(responses)} of {len(task.pending)} requests got no answer"
    return UnansweredError("\n  ".join([missing, *lines]), key=task.spec.name)


def _set_verbosity(level: str) -> None:
    for package in ("harness_tasks", "harness_models", "harness_runner"):
        logging.getLogger(package).setLevel(level)
