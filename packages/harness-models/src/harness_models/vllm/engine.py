"""Runs jobs on vLLM a step at a time, so that results stream and our own stop rules apply."""

import dataclasses
import inspect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeVar

import attrs
from vllm import LLM, EngineArgs, SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.lora.request import LoRARequest
from vllm.platforms import current_platform
from vllm.sampling_params import MAX_LOGPROB_TOKEN_IDS, RequestOutputKind
from vllm.v1.engine.exceptions import EngineDeadError

from harness_config import ConfigError, ModelError
from harness_models.protocol.arguments import refuse_unknown
from harness_models.protocol.backend import ModelSettings
from harness_models.protocol.decoding import Decoding
from harness_models.protocol.requests import Failure, Reply
from harness_models.tokens.backend import Scored
from harness_models.tokens.checkpoints import Checkpoint
from harness_models.tokens.jobs import ECHO_OVERHEAD, GenerateJob, ScoreJob
from harness_models.tokens.tokenizer import Tokens, loading
from harness_models.vllm.arguments import VLLMArguments

Result = TypeVar("Result")
_MOST_QUEUED = 2048  # Enough to fill any batch, and few enough that results start at once.
_ONE_TOKEN = {
    "temperature": 0,
    "max_tokens": 1,
    "detokenize": False,
    "output_kind": RequestOutputKind.FINAL_ONLY,
}
_ENGINE_ARGUMENTS = {field.name for field in dataclasses.fields(EngineArgs)}


class Engine:
    """The weights load at the first job."""

    def __init__(
        self,
        settings: ModelSettings,
        arguments: VLLMArguments,
        passed_on: Mapping[str, Any],
        model: Checkpoint,
        tokenizer: Checkpoint,
        adapter: Checkpoint | None,
        check_unchanged: Callable[[], None],
    ) -> None:
        known = {*_ENGINE_ARGUMENTS, *inspect.signature(LLM).parameters}
        refuse_unknown(passed_on, known | {*attrs.fields_dict(VLLMArguments)}, under="model_args")
        device = current_platform.device_type
        if settings.device not in ("auto", device, f"{device}:0"):
            problem = f"this vLLM runs on {device}; choose among GPUs with CUDA_VISIBLE_DEVICES"
            raise ConfigError(problem, key="device")
        self._arguments, self._batch_limit = arguments, settings.batch_limit
        self._adapter = adapter and LoRARequest("adapter", 1, adapter.name)
        self._check_unchanged = check_unchanged
        self._ids = map(str, itertools.count())
        # Half precision is slow on most CPUs, and hf uses float32 there too.
        dtype = "float32" if arguments.dtype == "auto" and device == "cpu" else arguments.dtype
        self._options = {
            "model": model.name,
            "revision": model.revision,
            "tokenizer": tokenizer.name,
            "tokenizer_revision": tokenizer.revision,
            "dtype": dtype,
            "trust_remote_code": arguments.trust_remote_code or settings.trust_remote_code,
            "hf_token": arguments.hf_token,
            "download_dir": arguments.download_dir,
            "max_model_len": arguments.max_model_len,
            "seed": arguments.seed,
            "enable_lora": adapter is not None,
            **passed_on,
        }

    @cached_property
    def config(self) -> Any:
        options = {k: v for k, v in self._options.items() if k in _ENGINE_ARGUMENTS}
        with loading(self._arguments.pretrained):
            return EngineArgs(**options).create_model_config()

    @cached_property
    def capacity(self) -> int:
        """The most tokens in one sequence. It leaves `max_length` whole for scoring if it can."""
        model = self.config
        if model.is_encoder_decoder:
            raise ConfigError("an encoder-decoder model needs model: hf", key="model")
        most, wanted = int(model.max_model_len), self._arguments.max_length
        if wanted and wanted > most:
            problem = f"is more than the model's window of {most} tokens"
            raise ConfigError(problem, key="model_args.max_length")
        return min(most, wanted + ECHO_OVERHEAD) if wanted else most

    def check(self, decoding: Decoding) -> None:
        try:
            self._sampling(decoding, None, ())
        except (TypeError, ValueError, VLLMValidationError) as error:
            raise ConfigError(str(error), key="gen_kwargs") from None

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Reply | Failure]]:
        generated: dict[int, list[int]] = {}

        def read(index: int, output: Any) -> Reply | None:
            job, delta, tokens = jobs[index], output.outputs[0], generated.setdefault(index, [])
            for token in delta.token_ids:
                tokens.append(token)
                if job.has_stopped(tokens):
                    return job.reply(generated.pop(index))
            if delta.finish_reason == "stop":  # At an end token that only vLLM knew of.
                job = attrs.evolve(job, end_tokens=frozenset(tokens[-1:]))
            return job.reply(generated.pop(index)) if output.finished else None

        prompts = ((j.prompt, self._sampling(j.decoding, j.seed, j.end_tokens)) for j in jobs)
        return self._run(prompts, read)

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, Scored | Failure]]:
        """vLLM does not use its prefix cache for a prompt's own log-probabilities. So one-token
        choices are asked for as the next token, all in one request that does use it.
        """
        by_context, longer = defaultdict[bytes, list[int]](list), list[int]()
        for index, job in enumerate(jobs):
            is_single = len(job.tokens) == job.start + 1
            (by_context[job.tokens[:-1].tobytes()] if is_single else longer).append(index)
        size = MAX_LOGPROB_TOKEN_IDS
        groups = [
            ids[at : at + size] for ids in by_context.values() for at in range(0, len(ids), size)
        ]
        for place, found in self._next_tokens(
            [[jobs[index] for index in group] for group in groups]
        ):
            outcomes = [found] * len(groups[place]) if isinstance(found, Failure) else found
            yield from zip(groups[place], outcomes, strict=True)
        for place, scored in self._echoed([jobs[index] for index in longer]):
            yield longer[place], scored

    def _next_tokens(
        self, groups: Sequence[Sequence[ScoreJob]]
    ) -> Iterator[tuple[int, Sequence[Scored] | Failure]]:
        wanted = [[int(job.tokens[-1]) for job in group] for group in groups]

        def read(index: int, output: Any) -> Sequence[Scored]:
            (greedy,), (row,) = output.outputs[0].token_ids, output.outputs[0].logprobs
            return [Scored(row[token].logprob, token == greedy) for token in wanted[index]]

        prompts = (
            (
                group[0].tokens[:-1],
                SamplingParams(**_ONE_TOKEN, logprob_token_ids=sorted(set(tokens))),
            )
            for group, tokens in zip(groups, wanted, strict=True)
        )
        return self._run(prompts, read)

    def _echoed(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, Scored | Failure]]:
        def read(index: int, output: Any) -> Scored:
            job = jobs[index]
            rows = zip(output.prompt_logprobs[job.start :], job.continuation.tolist(), strict=True)
            chosen = [row[token] for row, token in rows]
            return Scored(math.fsum(c.logprob for c in chosen), all(c.rank == 1 for c in chosen))

        echo = SamplingParams(**_ONE_TOKEN, prompt_logprobs=1)
        return self._run(((job.tokens, echo) for job in jobs), read)

    def close(self) -> None:
        if engine := vars(self).pop("_engine", None):
            engine.engine_core.shutdown()

    @cached_property
    def _engine(self) -> Any:
        with loading(self._arguments.pretrained):
            engine = LLM(**self._options | {"max_model_len": self.capacity}).llm_engine
        with ExitStack() as on_error:
            on_error.callback(engine.engine_core.shutdown)
            if self._adapter:  # vLLM would read it only for the first request.
                with loading(f"the adapter {self._adapter.lora_path}"):
                    engine.add_lora(self._adapter)
            self._check_unchanged()
            on_error.pop_all()
        return engine

    def _sampling(self, decoding: Decoding, seed: int | None, ends: Iterable[int]) -> Any:
        extra = dict(decoding.extra)
        extra["stop_token_ids"] = [*ends, *extra.get("stop_token_ids", ())]
        return SamplingParams.from_optional(
            max_tokens=decoding.max_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            top_k=decoding.top_k,
            min_p=decoding.min_p,
            seed=None if seed is None else (seed + self._arguments.seed) % 2**31,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
            **extra,
        )

    def _run(
        self, prompts: Iterable[tuple[Tokens, Any]], read: Callable[[int, Any], Result | None]
    ) -> Iterator[tuple[int, Result | Failure]]:
        """`read` sees each output of a request, until it gives a result."""
        engine, waiting = self._engine, enumerate(prompts)
        running: dict[str, int] = {}
        try:
            while True:
                room = (self._batch_limit or _MOST_QUEUED) - len(running)
                for index, (tokens, sampling) in itertools.islice(waiting, room):
                    running[self._add(tokens, sampling)] = index
                if not running:
                    return
                for output in engine.step():
                    if (name := output.request_id) not in running:
                        continue
                    if (finish := output.outputs[0].finish_reason) in ("abort", "error"):
                        yield running.pop(name), Failure(f"vLLM ended the request: {finish}")
                    elif (result := read(running[name], output)) is not None:
                        if not output.finished:
                            engine.abort_request([name])
                        yield running.pop(name), result
        except EngineDeadError:
            running.clear()
            raise ModelError("vLLM's engine died; its own log above says why") from None
        finally:
            if running:
                engine.abort_request(list(running))

    def _add(self, tokens: Tokens, sampling: Any) -> str:
        name = next(self._ids)
        try:
            (prompt,) = self._engine.renderer.render_cmpl([{"prompt_token_ids": tokens.tolist()}])
            self._engine.add_request(name, prompt, sampling, lora_request=self._adapter)
        except (ValueError, VLLMValidationError) as error:
            raise ModelError(f"vLLM refuses a request: {error}") from None
        return name
