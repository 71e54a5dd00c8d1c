"""The vllm backend up to the point where vLLM is needed. Importing it does not import vLLM."""

import importlib.metadata
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import attrs

from harness_config import Message, Ruler, require_extra
from harness_config.secrets import redact
from harness_models.protocol.arguments import pinned_args, refuse_unknown
from harness_models.protocol.backend import ModelIdentity, ModelSettings
from harness_models.protocol.decoding import SETTING_NAMES
from harness_models.protocol.requests import Failure, Reply, Request, decodings_of
from harness_models.tokens.backend import Scored, TokenBackend
from harness_models.tokens.checkpoints import Checkpoint
from harness_models.tokens.jobs import GenerateJob, JobMaker, ScoreJob
from harness_models.tokens.model_files import ModelFiles, check_vocabulary, may_lack_tokenizer
from harness_models.tokens.tokenizer import Tokenizer
from harness_models.vllm.arguments import read_vllm_arguments

if TYPE_CHECKING:
    from harness_models.vllm.engine import Engine

_SETTINGS = (
    *("allowed_token_ids", "bad_words", "logit_bias", "min_tokens", "stop_token_ids"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
)
# They say how much memory is used or where files lie, not what is computed.
_PLACEMENT = ("gpu_memory_utilization", "max_num_seqs", "download_dir", "hf_token")


class VLLMBackend(TokenBackend):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        require_extra("vllm", needed_by="model: vllm")
        self._arguments, self._passed_on = read_vllm_arguments(settings.model_args)
        token, cache_dir = self._arguments.hf_token, self._arguments.download_dir
        self._files = ModelFiles(token, cache_dir, adapter_key="lora_local_path")

    def identity(self) -> ModelIdentity:
        arguments, adapter = self._arguments, self._adapter
        if may_lack_tokenizer(self._tokenizer_source):
            _ = self._tokenizer  # Responses may be stored that were made without one.
        given = attrs.asdict(arguments) | self._passed_on
        builds = importlib.metadata.packages_distributions().get("vllm", ())
        fingerprint = {k: v for k, v in given.items() if k not in _PLACEMENT} | {
            "pretrained": self._checkpoint.version,
            "revision": None,
            "tokenizer": self._tokenizer_source.version,
            "lora_local_path": adapter and adapter.version,
            "truncation": self.settings.truncation,
            # It also tells a CPU build, on which `dtype: auto` means something else.
            "vllm": {name: importlib.metadata.version(name) for name in builds},
        }
        return ModelIdentity(
            arguments.lora_local_path or arguments.pretrained,
            {"backend": "vllm", "arguments": redact(fingerprint, digests=True)},
            self._checkpoint.revision,
            pinned_args=pinned_args(
                revision=self._checkpoint.revision,
                tokenizer_revision=arguments.tokenizer and self._tokenizer_source.revision,
            ),
        )

    def check_unchanged(self) -> None:
        self._files.check_unchanged()

    def apply_chat_template(self, messages: Sequence[Message]) -> str:
        return self._tokenizer.apply_chat_template(messages)

    def ruler(self) -> Ruler:
        given = self._arguments.max_model_len or self._arguments.max_length
        # vLLM tells its window only where the devices are.
        return Ruler(given) if self.settings.ray_address else super().ruler()

    def check(self, requests: Sequence[Request]) -> None:
        decodings = [decoding.for_engine() for decoding in decodings_of(requests)]
        for decoding in decodings:
            refuse_unknown(decoding.extra, [*SETTING_NAMES, *_SETTINGS], under="gen_kwargs")
        if self.settings.ray_address:
            return  # vLLM looks for this machine's devices. The replicas check the rest.
        super().check(requests)
        for decoding in decodings:
            self._engine.check(decoding)

    @cached_property
    def job_maker(self) -> JobMaker:
        capacity = self._engine.capacity
        window = self._arguments.max_length or capacity
        if not self._adapter:
            config, is_named = self._engine.config.hf_text_config, bool(self._arguments.tokenizer)
            check_vocabulary(self._tokenizer.library, config, is_named=is_named)
        return JobMaker(self._tokenizer, window, echo_capacity=capacity)

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Reply | Failure]]:
        return self._engine.generate(jobs)

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, Scored | Failure]]:
        return self._engine.score(jobs)

    def close(self) -> None:
        if engine := vars(self).get("_engine"):
            engine.close()

    @cached_property
    def _engine(self) -> "Engine":
        # vLLM reads these on import. Left alone, it reports usage and logs into our table.
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", self.settings.verbosity)
        from harness_models.vllm.engine import Engine

        checkpoints = (self._checkpoint, self._tokenizer_source, self._adapter)
        return Engine(
            self.settings, self._arguments, self._passed_on, *checkpoints, self.check_unchanged
        )

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self._tokenizer_source, self._arguments, self.settings)

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return self._files.weights(self._arguments.pretrained, revision=self._arguments.revision)

    @cached_property
    def _tokenizer_source(self) -> Checkpoint:
        name, revision = self._arguments.tokenizer, self._arguments.tokenizer_revision
        if not name and not revision:
            return self._checkpoint
        name = name or self._arguments.pretrained
        return self._files.tokenizer(name, revision=revision)

    @cached_property
    def _adapter(self) -> Checkpoint | None:
        path = self._arguments.lora_local_path
        return self._files.adapter(path) if path else None
