"""A loaded model: sends each job down the engine or the plain path, within a memory budget."""

import gc
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import attrs
import torch
from torch import OutOfMemoryError
from transformers import GenerationConfig

from harness_config import ModelError
from harness_models.engine import likelihoods, scheduler, support
from harness_models.engine.budget import MemoryLimits
from harness_models.engine.passes.attention import UnsupportedError
from harness_models.engine.passes.forward import PackedModel
from harness_models.engine.passes.internals import generation_defaults
from harness_models.hf import heap
from harness_models.hf.cpu_kernels import use_fast_kernels
from harness_models.hf.forks import OwnPasses
from harness_models.hf.plain import PlainModel
from harness_models.protocol.decoding import Decoding
from harness_models.protocol.requests import Failure, Reply
from harness_models.tokens.backend import Scored
from harness_models.tokens.jobs import GenerateJob, ScoreJob

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
Runner = Callable[[Sequence[Job], MemoryLimits], Iterator[tuple[int, Outcome]]]
logger = logging.getLogger(__name__)

_TOO_LONG = "it scales long inputs by their length"
_ROWS_OF_A_PASS = ("chunk", "reads", "rows")
# Only CUDA's own allocator has an exception for it. These are Linux, Windows, MPS and cuBLAS.
_NO_MEMORY = re.compile("allocate memory|not enough memory|out of memory|_ALLOC_FAILED")
# A checkpoint's generation settings that the task decides, or that change no reply.
_NOT_INHERITED = {
    *("do_sample", "temperature", "top_p", "top_k", "min_p", "max_length", "max_new_tokens"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"),
    *("use_cache", "cache_implementation", "output_attentions", "output_hidden_states"),
    *("transformers_version", "return_dict_in_generate"),
}


class LoadedModel:
    def __init__(self, model: Any, *, owned: bool, use_engine: bool, max_sequences: int | None):
        """A model that is not `owned` is the caller's, and `close` leaves it as it was found."""
        self._model, self._owned, self._undo = model, owned, ExitStack()
        for module in model.modules():
            self._undo.callback(setattr, module, "training", module.training)
        model.eval()
        heap.limit_kernel_caches()
        self._plain = cache(partial(PlainModel, model))  # Each has its trials once.
        self._packed: PackedModel | None = None
        self._obstacle, self._may_fork = "model_args.engine is false", use_engine
        self._defaults = generation_defaults() if use_engine else {}
        try:
            self._packed = self._start_engine() if use_engine else None
        except UnsupportedError as obstacle:
            self._obstacle = str(obstacle)
            self._undo.enter_context(use_fast_kernels(model, pack=False))
        if owned and model.device.type == "cpu":
            heap.reuse_freed_memory()
        self._longest = support.unscaled_length(model)
        budget = MemoryLimits.for_model(model, max_sequences)
        if self._packed:  # A packed pass counts as one input, which must be short enough too.
            most = {key: min(getattr(budget, key), self._longest // 2) for key in _ROWS_OF_A_PASS}
            budget = attrs.evolve(budget, **most)
        self._budget = budget

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, Scored]]:
        return self._routed(jobs, lambda job: self._obstacle_at(len(job.tokens)), self._scorer)

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Reply | Failure]]:
        decodings = {d: self._with_checkpoint_settings(d) for d in {job.decoding for job in jobs}}
        jobs = [attrs.evolve(job, decoding=decodings[job.decoding]) for job in jobs]

        def obstacle(job: GenerateJob) -> str:
            extras = job.decoding.extra.items()
            unusual = [
                k for k, v in extras if k != "repetition_penalty" and v != self._defaults.get(k)
            ]
            found = self._obstacle_at(len(job.prompt) + job.decoding.max_tokens)
            return found or (f"it generates with {unusual[0]}" if unusual else "")

        return self._routed(jobs, obstacle, self._generator)

    def close(self) -> None:
        if not self._owned:
            self._undo.close()

    def _start_engine(self) -> PackedModel:
        support.check_config(self._model)
        expected = support.reference(self._model)
        with use_fast_kernels(self._model, pack=self._owned) as kernels:
            packed = support.probe(self._model, expected)
            self._undo.enter_context(kernels.pop_all())
        return packed

    def _obstacle_at(self, length: int) -> str:
        """Why the engine cannot take a sequence of this length. Empty if it can."""
        return _TOO_LONG if length > self._longest else "" if self._packed else self._obstacle

    def _scorer(self, obstacle: str) -> Runner[ScoreJob, Scored]:
        if self._packed and not obstacle:
            return partial(
                likelihoods.score, partial(likelihoods.tree_passes, self._packed), "engine"
            )
        if self._model.config.is_encoder_decoder:
            return self._plain(f"plain ({obstacle})").score
        passes = self._own_passes
        if obstacle == _TOO_LONG:
            passes = attrs.evolve(passes, forks=False, pads=False)
        path = "forked" if passes.forks else "plain"
        return partial(likelihoods.score, passes, f"{path} ({obstacle})")

    @cached_property
    def _own_passes(self) -> OwnPasses:
        """The fastest way that passes its trial."""
        way = partial(OwnPasses, self._model, forks=False, pads=False)
        ways = [way(forks=True, pads=True)] if self._may_fork else []
        return next(
            filter(OwnPasses.passes_trial, [*ways, way(pads=True), way()]), way(narrows=False)
        )

    def _generator(self, obstacle: str) -> Runner[GenerateJob, Reply | Failure]:
        if self._packed and not obstacle:
            return partial(scheduler.generate, self._packed)
        return self._plain(f"plain ({obstacle})").generate

    def _routed(
        self,
        jobs: Sequence[Job],
        obstacle_of: Callable[[Job], str],
        runner: Callable[[str], Runner[Job, Outcome]],
    ) -> Iterator[tuple[int, Outcome]]:
        by_obstacle: dict[str, dict[int, Job]] = defaultdict(dict)
        for index, job in enumerate(jobs):
            by_obstacle[obstacle_of(job)][index] = job
        for obstacle, own in by_obstacle.items():
            yield from self._within_memory(runner(obstacle), own)

    def _with_checkpoint_settings(self, decoding: Decoding) -> Decoding:
        own = self._model.generation_config.to_diff_dict()
        names = {key for key in vars(GenerationConfig()) if key[0] != "_"} - _NOT_INHERITED
        inherited = {k: v for k, v in own.items() if k in names and v != self._defaults.get(k)}
        return attrs.evolve(decoding, extra=inherited | dict(decoding.extra))

    def _within_memory(
        self, run: Runner[Job, Outcome], left: dict[int, Job]
    ) -> Iterator[tuple[int, Outcome]]:
        """When memory runs out, halve the budget and run what is left."""
        while left:
            indices = list(left)
            try:
                for position, outcome in run([*left.values()], self._budget):
                    del left[indices[position]]
                    yield indices[position], outcome
                return
            except (RuntimeError, MemoryError) as error:
                if not isinstance(error, OutOfMemoryError | MemoryError) and not _NO_MEMORY.search(
                    str(error)
                ):
                    raise
                if self._budget.chunk == 1:
                    problem = "out of memory on one sequence; lower model_args.max_length"
                    raise ModelError(problem) from None
            self._budget = self._budget.halved()
            logger.warning("Out of memory: going on with %d tokens a pass", self._budget.chunk)
            gc.collect()
            if self._model.device.type in ("cuda", "mps"):
                torch.get_device_module(self._model.device).empty_cache()
