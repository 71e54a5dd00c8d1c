"""The hf backend up to the point where weights are needed. Importing it does not import torch."""

import logging
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs

from harness_config import ConfigError, require_extra
from harness_config.secrets import redact
from harness_models.hf.arguments import REFUSED, HFArguments
from harness_models.protocol.arguments import (
    pinned_args,
    read_arguments,
    refuse_unknown,
    refuse_unsupported,
)
from harness_models.protocol.backend import ModelIdentity, ModelSettings
from harness_models.protocol.decoding import SETTING_NAMES
from harness_models.protocol.requests import Failure, Reply, Request, decodings_of
from harness_models.tokens.backend import Scored, TokenBackend
from harness_models.tokens.checkpoints import Checkpoint
from harness_models.tokens.jobs import GenerateJob, JobMaker, ScoreJob
from harness_models.tokens.model_files import ModelFiles, check_vocabulary, may_lack_tokenizer
from harness_models.tokens.tokenizer import Tokenizer

if TYPE_CHECKING:
    from harness_models.hf.loading import Loader
    from harness_models.hf.model import LoadedModel

logger = logging.getLogger(__name__)

# They say where a model runs or lies, not what it computes.
_PLACEMENT = ("device", "device_map", "parallelize", "max_memory_per_gpu", "max_cpu_memory")
_ACCESS = ("cache_dir", "token", "peft_revision", "tokenizer_revision")
_OF_TRANSFORMERS = ("generate", "generation_config", "get_output_embeddings")
_NOT_SETTINGS = {"max_length", "num_return_sequences", "return_dict_in_generate"}


class HFBackend(TokenBackend):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        require_extra("torch", needed_by="model: hf", install="torch accelerate")
        arguments, self._passed_on = read_arguments(HFArguments, settings.model_args)
        refuse_unsupported(self._passed_on, REFUSED)
        if arguments.peft:
            require_extra("peft", needed_by="model_args.peft")
        if self._passed_on.get("gguf_file"):
            require_extra("gguf", needed_by="model_args.gguf_file")
        self._files = ModelFiles(arguments.token, arguments.cache_dir, adapter_key="peft")
        self._arguments = attrs.evolve(
            arguments,
            pretrained=_as_model(_as_text(arguments.pretrained)),
            tokenizer=_as_text(arguments.tokenizer),
            device=arguments.device if settings.device == "auto" else settings.device,
            trust_remote_code=arguments.trust_remote_code or settings.trust_remote_code,
        )

    def identity(self) -> ModelIdentity:
        if self._checkpoint and may_lack_tokenizer(self._tokenizer_source):
            _ = self._tokenizer  # Responses may be stored that were made without one.
        return self._identity

    def check_unchanged(self) -> None:
        self._files.check_unchanged()

    def check(self, requests: Sequence[Request]) -> None:
        from transformers import GenerationConfig

        super().check(requests)
        self._loader.check()
        known = [*SETTING_NAMES, *vars(GenerationConfig()).keys() - _NOT_SETTINGS]
        for decoding in decodings_of(requests):
            refuse_unknown(decoding.for_engine().extra, known, under="gen_kwargs")
            if decoding.temperature and decoding.extra.get("num_beams", 1) > 1:
                raise ConfigError("cannot be combined with sampling", key="gen_kwargs.num_beams")

    @cached_property
    def job_maker(self) -> JobMaker:
        arguments, loader, tokenizer = self._arguments, self._loader, self._tokenizer
        if not self._adapter:  # One may bring embeddings of its own.
            is_named = bool(self._checkpoint) and arguments.tokenizer is not None
            config = loader.config.get_text_config(decoder=True)
            check_vocabulary(tokenizer.library, config, is_named=is_named)
        window = arguments.max_length or loader.window(tokenizer.library)
        return JobMaker(tokenizer, window, self._identity.seq2seq, loader.end_tokens())

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Reply | Failure]]:
        return self._model.generate(jobs)

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, Scored]]:
        return self._model.score(jobs)

    def close(self) -> None:
        if model := vars(self).pop("_model", None):
            model.close()

    @cached_property
    def _identity(self) -> ModelIdentity:
        arguments, checkpoint = self._arguments, self._checkpoint
        if checkpoint is None:
            # Weights in memory may change at any step, so their responses are never reused.
            config = arguments.pretrained.config
            name = config.name_or_path or type(arguments.pretrained).__name__
            return ModelIdentity(name, {"run": uuid.uuid4().hex}, None, config.is_encoder_decoder)
        given = attrs.asdict(arguments, recurse=False) | self._passed_on
        dtype = self._loader.dtype if arguments.dtype == "auto" else arguments.dtype
        tokenizer = self._tokenizer_source
        version = tokenizer.version if isinstance(tokenizer, Checkpoint) else uuid.uuid4().hex
        fingerprint = {k: v for k, v in given.items() if k not in (*_PLACEMENT, *_ACCESS)} | {
            "pretrained": checkpoint.version,
            "revision": None,
            "dtype": str(dtype).removeprefix("torch."),
            "tokenizer": version,
            "peft": self._adapter and self._adapter.version,
            "truncation": self.settings.truncation,
        }
        seq2seq = bool(checkpoint.settings.get("is_encoder_decoder"))
        if arguments.backend != "default":
            seq2seq = arguments.backend == "seq2seq"
        return ModelIdentity(
            arguments.peft or arguments.pretrained,
            {"backend": "hf", "arguments": redact(fingerprint, digests=True)},
            checkpoint.revision,
            seq2seq,
            pinned_args=pinned_args(
                dtype=fingerprint["dtype"],
                revision=checkpoint.revision,
                tokenizer_revision=arguments.tokenizer and getattr(tokenizer, "revision", None),
                peft_revision=self._adapter and self._adapter.revision,
            ),
        )

    @cached_property
    def _checkpoint(self) -> Checkpoint | None:
        arguments = self._arguments
        if not isinstance(arguments.pretrained, str):
            if not hasattr(arguments.pretrained, "generate"):
                problem = (
                    "expected a name, a folder, a transformers language model or a torch module"
                )
                raise ConfigError(problem, key="model_args.pretrained")
            return None
        name, revision = arguments.pretrained, arguments.revision
        file = str(self._passed_on.get("gguf_file") or "config.json")
        return self._files.weights(name, file, revision=revision, subfolder=arguments.subfolder)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        fast = self._arguments.use_fast_tokenizer
        return Tokenizer(self._tokenizer_source, self._arguments, self.settings, use_fast=fast)

    @cached_property
    def _tokenizer_source(self) -> Any:
        """A checkpoint, a name or a loaded tokenizer."""
        arguments = self._arguments
        if isinstance(arguments.tokenizer, str):
            return self._files.tokenizer(arguments.tokenizer, revision=arguments.tokenizer_revision)
        if arguments.tokenizer is not None:
            return arguments.tokenizer
        if self._checkpoint is None and not arguments.pretrained.config.name_or_path:
            raise ConfigError("a model built in memory needs one", key="model_args.tokenizer")
        return self._checkpoint or arguments.pretrained.config.name_or_path

    @cached_property
    def _adapter(self) -> Checkpoint | None:
        peft, revision = self._arguments.peft, self._arguments.peft_revision
        return self._files.adapter(peft, revision=revision) if peft else None

    @cached_property
    def _loader(self) -> "Loader":
        from harness_models.hf.loading import Loader

        on_cluster = bool(self.settings.ray_address)
        return Loader(self._arguments, self._passed_on, self._checkpoint, self._adapter, on_cluster)

    @cached_property
    def _model(self) -> "LoadedModel":
        started = time.perf_counter()
        from harness_models.hf.cpu_kernels import leave_checkpoint_file
        from harness_models.hf.model import LoadedModel

        module = self._loader.load(self._identity.seq2seq, self.settings.seed.torch)
        model = LoadedModel(
            module,
            owned=self._checkpoint is not None,
            use_engine=self._arguments.engine,
            max_sequences=self.settings.batch_limit,
        )
        if self._checkpoint and not self._checkpoint.revision:
            leave_checkpoint_file(module)
        self.check_unchanged()
        logger.info("Loaded the model in %.2f s", time.perf_counter() - started)
        return model


def _as_model(source: Any) -> Any:
    if hasattr(source, "parameters") and not all(hasattr(source, n) for n in _OF_TRANSFORMERS):
        from harness_models.hf.bare import BareModel

        return BareModel(source)
    return source


def _as_text(source: Any) -> Any:
    return str(source) if isinstance(source, os.PathLike | int) else source
