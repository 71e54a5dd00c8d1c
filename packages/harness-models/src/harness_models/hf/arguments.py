"""The hf backend's `model_args`."""

from typing import Any

import attrs

from harness_models.tokens.tokenizer import TokenArguments


@attrs.frozen(kw_only=True)
class HFArguments(TokenArguments):
    """Any other argument goes to transformers' `from_pretrained`."""

    pretrained: Any
    """A name, a folder, or a model in memory."""
    revision: str | None = None
    subfolder: str = ""
    token: str | None = attrs.field(default=None, repr=False)
    cache_dir: str | None = None
    dtype: Any = "auto"
    peft: str | None = None
    peft_revision: str | None = None
    tokenizer_revision: str | None = None
    backend: str = "default"
    use_fast_tokenizer: bool = True
    device: str | None = None
    parallelize: bool = False
    device_map: str | dict[str, Any] | None = None
    max_memory_per_gpu: str | int | None = None
    max_cpu_memory: str | int | None = None
    engine: bool = True


REFUSED = {
    "truncation": "set the top-level truncation",
    "logits_cache": "shared prefixes are always computed once; remove it",
    "softmax_dtype": "the softmax is always in float32; remove it",
    "mixed_precision_dtype": "set dtype",
    "delta": "merge the delta into the weights first",
    "autogptq": "transformers loads GPTQ checkpoints by itself; remove it",
    "gptqmodel": "transformers loads GPTQ checkpoints by itself; remove it",
}
