"""All that comes before inference: a task's examples, its requests, and where to keep responses."""

import hashlib
import logging
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from harness_config import ConfigError, EvaluatorConfig
from harness_config.secrets import redact
from harness_models import (
    Decoding,
    Generate,
    OnlyGeneratesError,
    Request,
    ScoreContinuation,
    ScoreText,
)
from harness_runner.evaluation.asking.asker import Asker
from harness_runner.evaluation.asking.generation import generation_layers
from harness_runner.evaluation.asking.spending import Budget
from harness_runner.results.outcome import TaskResult
from harness_runner.storage import prompt_cache
from harness_runner.storage.files import RunFiles
from harness_runner.storage.migration.responses import rename_resume_file
from harness_runner.storage.responses import digest_of
from harness_tasks import (
    ContinuationQuery,
    Example,
    Hub,
    Query,
    Registry,
    Task,
    TaskSpec,
    TextQuery,
    WindowFitting,
    dataset_arguments,
    is_fitted,
    load_task,
    scoring_hashes,
    seeded,
)

Requests = list[list[Request]]
"""One document's requests: by query, then by repeat."""
logger = logging.getLogger(__name__)


@attrs.frozen
class PreparedTask:
    """A task whose prompts are built, and which only waits for the model."""

    spec: TaskSpec
    outline: TaskResult
    """Its result, as yet without samples or scores."""
    examples: Sequence[Example]
    requests: Sequence[Requests]
    store_file: Path | None
    """The cache, or else the file from which an interrupted run resumes."""


@attrs.frozen
class Shared:
    """What all the runs of a sweep have in common."""

    budget: Budget
    prompts: dict[str, tuple[object, Task, Sequence[Example] | None]] | None = None
    """By task: what its data depends on, its documents, and its prompts if they need no model."""


class Preparer:
    def __init__(
        self, config: EvaluatorConfig, registry: Registry, model: Asker, shared: Shared
    ) -> None:
        self._config, self._registry, self._model, self._shared = config, registry, model, shared
        unseeded = config.seed.torch is None
        self._seed = random.SystemRandom().getrandbits(32) if unseeded else config.seed.torch or 0
        self._warned: set[str] = set()
        self._hub = Hub()

    def prepare(self, spec: TaskSpec) -> PreparedTask:
        started, fitting = time.perf_counter(), WindowFitting(self._model.ruler)
        with seeded(self._config.seed):
            task, examples = self._load(spec, fitting)
        outline, decoding = self._outline(task, examples, fitting.notes), None
        if spec.kind.generates:
            with blaming(spec):
                layers = generation_layers(
                    spec, task.config, outline.starts_new_turn, self._model.ruler
                )
                decoding = Decoding.from_kwargs(*layers)
            outline = _with_generation(outline, layers, decoding)
        self._warn(task, examples)
        requests = [self._requests(spec, example, decoding) for example in examples]
        outline = attrs.evolve(
            outline,
            draws_differ=len(set(requests[0][0])) == spec.repeats,
            seconds={"prepare": time.perf_counter() - started},
        )
        return PreparedTask(spec, outline, examples, requests, self._store_file(outline, decoding))

    def _load(self, spec: TaskSpec, fitting: WindowFitting) -> tuple[Task, Sequence[Example]]:
        config, kept = self._config, self._shared.prompts
        if kept is None or is_fitted(spec):
            task = load_task(spec, config, self._registry, fitting, self._hub)
            return task, self._examples(task)
        inputs = (dataset_arguments(spec, config), config.apply_chat_template)
        if spec.name not in kept or kept[spec.name][0] != inputs:
            kept[spec.name] = inputs, load_task(spec, config, self._registry, hub=self._hub), None
        _, task, examples = kept[spec.name]
        task = task.with_config(config)  # It names this run's model.
        examples = examples or self._examples(task)
        kept[spec.name] = inputs, task, None if config.apply_chat_template else examples
        return task, examples

    def _requests(self, spec: TaskSpec, example: Example, decoding: Decoding | None) -> Requests:
        def draws(query: Query) -> list[Request]:
            if isinstance(query, ContinuationQuery):
                return [ScoreContinuation(*query)] * spec.repeats
            if isinstance(query, TextQuery):
                return [ScoreText(query.text)] * spec.repeats
            assert decoding
            seeds = (self._seed_of(spec, example, n, decoding) for n in range(spec.repeats))
            return [Generate(query.prompt, decoding, seed) for seed in seeds]

        return [draws(query) for query in example.queries]

    def _seed_of(
        self, spec: TaskSpec, example: Example, draw: int, decoding: Decoding
    ) -> int | None:
        """None for all the draws that cannot differ, so that they are one request."""
        if decoding.temperature:
            name = f"{self._seed}/{spec.name}/{example.doc_id}/{draw}"
            return int(hashlib.sha256(name.encode()).hexdigest(), 16) % 2**31
        return draw if draw and self._model.identity.is_program else None

    def _examples(self, task: Task) -> Sequence[Example]:
        config = task.config
        template = self._model.backend.apply_chat_template if config.apply_chat_template else None
        if config.check_integrity:
            task.examples(template, every=True)
        if config.cache_requests == "false":
            return task.examples(template)
        fingerprint = self._model.identity.fingerprint if template else None
        return prompt_cache.examples(task, config, template, fingerprint)

    def _warn(self, task: Task, examples: Sequence[Example]) -> None:
        spec, asked = task.spec, task.config.num_fewshot
        warnings = task.warnings({example.doc_id: example.target for example in examples})
        if asked and not task.num_fewshot:
            warnings += [f"its file sets num_fewshot to 0, so num_fewshot {asked} does not apply"]
        for warning in warnings:
            if warning not in self._warned:  # Tasks that include one file share its faults.
                self._warned.add(warning)
                logger.warning("%s: %s", spec.name, warning)

    def _outline(self, task: Task, examples: Sequence[Example], notes: Sequence[str]) -> TaskResult:
        spec, config = task.spec, task.config
        settings: dict[str, Any] = redact(spec.to_dict()) | {"num_fewshot": task.num_fewshot}
        is_part = len(examples) < task.total_documents
        return TaskResult(
            name=spec.name,
            alias=spec.alias,
            version=spec.version,
            file=str(spec.path),
            task_config=settings,
            num_fewshot=task.num_fewshot,
            documents=len(examples),
            total_documents=task.total_documents,
            sampled_from=task.total_documents if config.subset and is_part else None,
            breakdown=task.whole_breakdown() if is_part or config.stop_early else None,
            data_hash=task.data_hash,
            scoring_hashes=scoring_hashes(spec, self._registry),
            prompts_hash=_prompts_hash(examples),
            starts_new_turn=bool(config.apply_chat_template) or self._model.identity.seq2seq,
            notes=(*notes, *task.notes(examples)),
        )

    def _store_file(self, outline: TaskResult, decoding: Decoding | None) -> Path | None:
        output, model = self._config.output_path, self._model.identity
        if self._config.use_cache or not output:
            return cache_file(self._config)
        # Named after the work, so that another run into this folder does not remove it.
        asked = [outline.prompts_hash, decoding and attrs.asdict(decoding), self._seed]
        work = digest_of([model.fingerprint, *asked]).hexdigest()[:12]
        file = RunFiles.of(output, model.name).resume_file(outline.name, work)
        if not file.exists():
            rename_resume_file(file, model, asked)
        return file


def cache_file(config: EvaluatorConfig) -> Path | None:
    cache = config.use_cache
    return cache / "responses.sqlite" if cache and cache.is_dir() else cache


def _with_generation(
    outline: TaskResult, layers: Sequence[Mapping[str, Any]], decoding: Decoding
) -> TaskResult:
    merged = {key: value for layer in layers for key, value in layer.items()}
    if "max_gen_toks" in merged:  # A later layer may have set it by another name.
        merged["max_gen_toks"] = decoding.max_tokens
    settings = {**outline.task_config, "generation_kwargs": redact(merged)}
    return attrs.evolve(outline, task_config=settings, max_reply_tokens=decoding.max_tokens)


@contextmanager
def blaming(spec: TaskSpec) -> Iterator[None]:
    """Say which task a refused generation setting belongs to."""
    try:
        yield
    except OnlyGeneratesError as error:
        what = f"{spec.name} is scored by log-likelihood, which this model lacks: {error.problem}"
        if spec.kind.has_choices and not spec.process_results:
            what += f". To ask for a letter, name it {spec.name}@generate; a group takes that too"
        raise ConfigError(what, key="model") from None
    except ConfigError as error:
        if error.key and not error.key.startswith(
            ("model", "device", "apply_chat_template", "prices")
        ):
            error.problem += f" (task {spec.name})"
        raise


def _prompts_hash(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        texts = "\0".join([str(text) for query in example.queries for text in query])
        digest.update(f"{example.doc_id}\0{texts}\0".encode(errors="surrogatepass"))
    return digest.hexdigest()
