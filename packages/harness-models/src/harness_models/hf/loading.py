"""Loads a checkpoint with transformers, onto the right device and in the right dtype."""

import contextlib
import inspect
import re
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import torch
import transformers

from harness_config import ConfigError, ModelError, require_extra, suggest
from harness_models.hf.arguments import HFArguments
from harness_models.protocol.arguments import refuse_unknown
from harness_models.tokens.checkpoints import Checkpoint
from harness_models.tokens.tokenizer import loading

_DTYPES = ("auto", "float32", "bfloat16", "float16", "float64", "float", "half", "double")
_WINDOW_KEYS = ("n_positions", "max_position_embeddings", "n_ctx")
_DEFAULT_WINDOW = 2048
_BITSANDBYTES = ("load_in_", "bnb_4bit_", "llm_int8_")


@attrs.frozen(slots=False)
class Loader:
    arguments: HFArguments
    passed_on: Mapping[str, Any]
    checkpoint: Checkpoint | None
    """None for a model that is already in memory."""
    adapter: Checkpoint | None
    on_cluster: bool = False
    """Other machines load the weights, so this one need not have the device."""

    def check(self) -> None:
        if self.arguments.backend not in ("default", "causal", "seq2seq"):
            raise ConfigError("expected default, causal or seq2seq", key="model_args.backend")
        if self.checkpoint:
            _ = self.device, self.dtype, self._options
        elif self.passed_on or self.adapter:
            name = next(iter(self.passed_on), "peft")
            raise ConfigError("does not apply to a model in memory", key=f"model_args.{name}")

    @cached_property
    def device(self) -> torch.device:
        found = torch.accelerator.current_accelerator(check_available=True)
        if self.arguments.device in (None, "auto"):
            return found or torch.device("cpu")
        try:
            device = torch.device(str(self.arguments.device))
        except RuntimeError:
            problem = f"expected auto, cpu, cuda or cuda:N, got {self.arguments.device!r}"
            raise ConfigError(problem, key="device") from None
        count = torch.accelerator.device_count() if found and found.type == device.type else 0
        if device.type != "cpu" and (device.index or 0) >= count and not self.on_cluster:
            problem = f"{device} was asked for, but torch sees {count} such devices; try auto"
            raise ConfigError(problem, key="device")
        return device

    @cached_property
    def dtype(self) -> Any:
        name = str(self.arguments.dtype).removeprefix("torch.")
        if name not in _DTYPES:
            problem = f"expected one of {', '.join(_DTYPES[:5])}{suggest(name, _DTYPES)}"
            raise ConfigError(problem, key="model_args.dtype")
        if name != "auto":
            return getattr(torch, name)
        if self.device.type == "cpu":
            return torch.float32  # Most CPUs emulate half precision, many times slower.
        return self.config.dtype or "auto"

    @cached_property
    def config(self) -> Any:
        if self.checkpoint is None:
            return self.arguments.pretrained.config
        with loading(self.checkpoint.name):
            return transformers.AutoConfig.from_pretrained(
                self.checkpoint.name,
                trust_remote_code=self.arguments.trust_remote_code,
                **self.checkpoint.load_kwargs,
            )

    def window(self, tokenizer: Any) -> int:
        config = getattr(self.config, "text_config", None) or self.config
        sizes = [self.passed_on.get(key) or getattr(config, key, None) for key in _WINDOW_KEYS]
        # A tokenizer that has no limit reports 1e30.
        known = [size for size in (*sizes, tokenizer.model_max_length) if size and size < 1e9]
        return int(known[0]) if known else _DEFAULT_WINDOW

    def end_tokens(self) -> frozenset[int]:
        if self.checkpoint is None:
            ends = self.arguments.pretrained.generation_config.eos_token_id
        else:
            ends = getattr(self.config.get_text_config(decoder=True), "eos_token_id", None)
            with contextlib.suppress(OSError):  # A checkpoint need not have a generation config.
                name, where = self.checkpoint.name, self.checkpoint.load_kwargs
                ends = transformers.GenerationConfig.from_pretrained(name, **where).eos_token_id
        return frozenset([ends] if isinstance(ends, int) else ends or ())

    def load(self, seq2seq: bool, seed: int | None) -> Any:
        if self.checkpoint is None:
            return self.arguments.pretrained
        if seed is not None:
            torch.manual_seed(seed)
        transformers.logging.disable_progress_bar()
        kind: Any = transformers.AutoModelForCausalLM
        if seq2seq:
            kind = transformers.AutoModelForSeq2SeqLM
        elif self._is_only_multimodal:
            kind = transformers.AutoModelForImageTextToText
        how = self.checkpoint.load_kwargs | self._attention() | self._placement() | self._options
        with loading(self.checkpoint.name):
            try:
                model, report = kind.from_pretrained(
                    self.checkpoint.name,
                    dtype=self.dtype,
                    trust_remote_code=self.arguments.trust_remote_code,
                    output_loading_info=True,
                    **how,
                )
            except TypeError as error:
                self._refuse_misspelt_argument(error)
                raise
        if missing := sorted(
            {*report["missing_keys"], *(k for k, *_ in report["mismatched_keys"])}
        ):
            # transformers would fill them at random, and the scores would mean nothing.
            problem = f"lacks {len(missing)} weights: {missing[0]}, ..."
            raise ModelError(f"{self.checkpoint.name} {problem}")
        return self._with_adapter(model, self.adapter) if self.adapter else model

    @property
    def _is_only_multimodal(self) -> bool:
        kind = type(self.config)
        is_causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        return not is_causal and kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

    @cached_property
    def _options(self) -> dict[str, Any]:
        """lm-eval's bitsandbytes arguments are no longer `from_pretrained`'s own."""
        bits = {k: v for k, v in self.passed_on.items() if k.startswith(_BITSANDBYTES)}
        options = {k: v for k, v in self.passed_on.items() if k not in bits}
        if asked := [key for key in ("load_in_4bit", "load_in_8bit") if bits.get(key)]:
            require_extra("bitsandbytes", needed_by=f"model_args.{asked[0]}")
            known = inspect.signature(transformers.BitsAndBytesConfig).parameters
            refuse_unknown(bits, known, under="model_args")
            with loading(self.arguments.pretrained):
                options["quantization_config"] = transformers.BitsAndBytesConfig(**bits)
        return options

    def _refuse_misspelt_argument(self, error: TypeError) -> None:
        found = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if found and found[1] in self.passed_on:
            near = suggest(found[1], inspect.signature(HFArguments).parameters)
            problem = f"neither this backend nor transformers takes it{near}"
            raise ConfigError(problem, key=f"model_args.{found[1]}") from None

    def _attention(self) -> dict[str, Any]:
        """Some versions of transformers pick SDPA for these models, and it drops the cap."""
        caps = getattr(self.config.get_text_config(decoder=True), "attn_logit_softcapping", None)
        return {"attn_implementation": "eager"} if caps else {}

    def _placement(self) -> dict[str, Any]:
        arguments = self.arguments
        if not (arguments.parallelize or arguments.device_map):
            return {} if self.device.type == "cpu" else {"device_map": self.device}
        limits: dict[int | str, Any] = {"cpu": arguments.max_cpu_memory}
        limits |= dict.fromkeys(range(torch.cuda.device_count()), arguments.max_memory_per_gpu)
        limits = {device: limit for device, limit in limits.items() if limit}
        if limits:
            from accelerate.utils import get_max_memory

            limits = get_max_memory() | limits
        return {"device_map": arguments.device_map or "auto", "max_memory": limits or None}

    def _with_adapter(self, model: Any, adapter: Checkpoint) -> Any:
        from peft import PeftModel, load_peft_weights

        with loading(f"the adapter {adapter.name}"), warnings.catch_warnings():
            # peft would go on, and score the base model in place of what it could not load.
            warnings.filterwarnings("error", message=".*(missing|unexpected) adapter keys")
            # An adapter that adds tokens saves the whole of the grown embeddings.
            embeddings = model.get_input_embeddings()
            name = next(name for name, module in model.named_modules() if module is embeddings)
            own = re.compile(
                rf"\.{re.escape(name)}(\.base_layer|\.token_adapter\.base_layer)?\.weight$"
            )
            saved = load_peft_weights(adapter.name, device="cpu", **adapter.load_kwargs)
            sizes = {len(weight) for key, weight in saved.items() if own.search(key)}
            for size in sizes - {embeddings.num_embeddings}:
                if self.arguments.tokenizer is None:
                    problem = f"{adapter.name} changes the vocabulary: name its tokenizer"
                    raise ConfigError(problem, key="model_args.tokenizer")
                model.resize_token_embeddings(size, mean_resizing=False)
            return PeftModel.from_pretrained(model, adapter.name, **adapter.load_kwargs)
