"""All that comes before inference: a task's examples, its requests and what is already stored."""

import hashlib
import logging
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, cast

import attrs

from harness_config import ConfigError, EvaluatorConfig, Ruler
from harness_config.secrets import redact
from harness_models import (
    Backend,
    Decoding,
    Generate,
    ModelIdentity,
    OnlyGeneratesError,
    Request,
    ScoreContinuation,
    ScoreText,
    ruler_of,
)
from harness_runner.evaluation.asking.model import StoredModel, Watcher
from harness_runner.evaluation.asking.replies import generation_layers
from harness_runner.evaluation.asking.spending import Budget, Meter
from harness_runner.results.outcome import TaskResult
from harness_runner.storage import prompt_cache
from harness_runner.storage.files import RunFiles
from harness_runner.storage.responses import ResponseStore, digest_of
from harness_tasks import (
    ContinuationQuery,
    Example,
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
    """All that can go wrong before inference has been tried."""

    spec: TaskSpec
    outline: TaskResult
    """Its result, as yet without samples or scores."""
    examples: Sequence[Example]
    requests: Sequence[Requests]
    model: StoredModel


@attrs.frozen
class Shared:
    """What all the runs of a sweep have in common."""

    budget: Budget
    prompts: dict[str, tuple[object, Task, Sequence[Example] | None]] | None = None
    """By task: what its data depends on, its documents, and its prompts if they need no model."""


class Preparer:
    def __init__(
        self, config: EvaluatorConfig, registry: Registry, backend: Backend, shared: Shared
    ) -> None:
        self._config, self._registry, self._backend = config, registry, backend
        self._shared = shared
        unseeded = config.seed.torch is None
        self._seed = random.SystemRandom().getrandbits(32) if unseeded else config.seed.torch or 0
        self._warned: set[str] = set()

    @cached_property
    def identity(self) -> ModelIdentity:
        return self._backend.identity()

    def prepare(self, spec: TaskSpec, watcher: Watcher) -> PreparedTask:
        started, fitting = time.perf_counter(), WindowFitting(self._ruler)
        with seeded(self._config.seed):
            task, examples = self._load(spec, fitting)
        config, decoding = task.config, None
        outline = self._outline(task, examples, fitting.notes)
        if spec.output_type == "generate_until":
            with _blaming(spec):
                layers = generation_layers(spec, config, outline.starts_new_turn, self._ruler)
                decoding = Decoding.from_kwargs(*layers)
            outline = _with_generation(outline, layers, decoding)
        self._warn(task, examples)
        requests = [self._requests(spec, example, decoding) for example in examples]
        distinct = list(dict.fromkeys(chain.from_iterable(chain.from_iterable(requests))))
        with _blaming(spec):
            model = StoredModel(
                self._backend,
                self.identity,
                distinct,
                job=spec.name,
                file=self._store_file(spec, outline, decoding),
                meter=Meter(self._shared.budget, config.prices),
                policy=config.stored_responses,
                watcher=watcher,
            )
        outline = attrs.evolve(outline, seconds={"prepare": time.perf_counter() - started})
        return PreparedTask(spec, outline, examples, requests, model)

    def _ruler(self) -> Ruler:
        return ruler_of(self._backend)

    def _load(self, spec: TaskSpec, fitting: WindowFitting) -> tuple[Task, Sequence[Example]]:
        config, kept = self._config, self._shared.prompts
        if kept is None or is_fitted(spec):
            task = load_task(spec, config, self._registry, fitting)
            return task, self._examples(task)
        inputs = (dataset_arguments(spec, config), config.apply_chat_template)
        if spec.name not in kept or kept[spec.name][0] != inputs:
            kept[spec.name] = inputs, load_task(spec, config, self._registry), None
        _, task, examples = kept[spec.name]
        task.config = task.spec.configured(config)  # It names this run's model.
        examples = examples or self._examples(task)
        kept[spec.name] = inputs, task, None if config.apply_chat_template else examples
        return task, examples

    def _requests(self, spec: TaskSpec, example: Example, decoding: Decoding | None) -> Requests:
        first = example.queries[0]
        if isinstance(first, TextQuery):
            return [[ScoreText(first.text)] * spec.repeats]
        if isinstance(first, ContinuationQuery):
            pairs = cast(Sequence[ContinuationQuery], example.queries)
            return [[ScoreContinuation(*pair)] * spec.repeats for pair in pairs]
        assert decoding
        if not decoding.temperature:
            return [[Generate(first.prompt, decoding)] * spec.repeats]
        draws = (f"{self._seed}/{spec.name}/{example.doc_id}/{n}" for n in range(spec.repeats))
        seeds = (int(hashlib.sha256(draw.encode()).hexdigest(), 16) % 2**31 for draw in draws)
        return [[Generate(first.prompt, decoding, seed) for seed in seeds]]

    def _examples(self, task: Task) -> Sequence[Example]:
        config = task.config
        template = self._backend.apply_chat_template if config.apply_chat_template else None
        if config.check_integrity:
            task.examples(template, every=True)
        if config.cache_requests == "false":
            return task.examples(template)
        fingerprint = self.identity.fingerprint if template else None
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
            starts_new_turn=bool(config.apply_chat_template) or self.identity.seq2seq,
            notes=(*notes, *task.notes(examples)),
        )

    def _store_file(
        self, spec: TaskSpec, outline: TaskResult, decoding: Decoding | None
    ) -> Path | None:
        output = self._config.output_path
        if file := cache_file(self._config):
            if not file.exists():  # Making it now shows that it can be made.
                ResponseStore(file, self.identity).close()
            return file
        if not output:
            return None
        # Named after the work, so that another run into this folder does not remove it.
        asked = [outline.prompts_hash, decoding and attrs.asdict(decoding), self._seed]
        work = digest_of([self.identity.fingerprint, *asked]).hexdigest()[:12]
        return RunFiles.of(output, self.identity.name).resume_file(spec.name, work)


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
def _blaming(spec: TaskSpec) -> Iterator[None]:
    """Say which task a refused generation setting belongs to."""
    try:
        yield
    except OnlyGeneratesError as error:
        what = f"{spec.name} is scored by log-likelihood, which this model lacks: {error.problem}"
        if spec.output_type == "multiple_choice" and not spec.process_results:
            what += f". To ask for a letter, name it {spec.name}@generate; a group takes that too"
        raise ConfigError(what, key="model") from None
    except ConfigError as error:
        if error.key and not error.key.startswith(("model", "device", "apply_chat_template")):
            error.problem += f" (task {spec.name})"
        raise


def _prompts_hash(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        texts = "\0".join([str(text) for query in example.queries for text in query])
        digest.update(f"{example.doc_id}\0{texts}\0".encode(errors="surrogatepass"))
    return digest.hexdigest()
