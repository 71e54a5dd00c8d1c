"""How much work is in flight at once, which bounds memory. It changes only rounding."""

from typing import Any, Self

import attrs
import torch

_MIB = 2**20


@attrs.frozen
class MemoryLimits:
    chunk: int
    """Prompt tokens in one forward pass."""
    block: int
    """Queries in one attention call."""
    reads: int
    """Positions whose logits one forward pass computes."""
    rows: int
    """Sequences that generate at once."""
    cache_bytes: int
    """The keys and values of the sequences that generate."""
    unmasked: int = 1
    """From this many, the keys that a whole block sees get an attention call of their own."""
    spare_rows: int = 0
    """About how many more rows cost as much as a pass's fixed work. Drafts fill them."""

    @classmethod
    def for_model(cls, model: Any, max_sequences: int | None) -> Self:
        logit_bytes = 4 * model.config.get_text_config(decoder=True).vocab_size
        if model.device.type == "cuda":
            # Not what is free just now: in half precision, other chunks round differently.
            own = sum(w.nbytes for w in model.parameters() if w.device == model.device)
            free = max(torch.cuda.get_device_properties(model.device).total_memory - own, 0)
            chunk = min(16384, max(512, free // (2 * _MIB)))
            reads = min(4096, max(16, free // 16 // logit_bytes))
            return cls(chunk, 1024, reads, max_sequences or 512, free // 3, 512, 128)
        weight_bytes = 4 * model.num_parameters()
        reads = max(128, 31 * _MIB // logit_bytes)
        cache_bytes = max(720 * _MIB, weight_bytes // 2)
        return cls(1024, 64, reads, max_sequences or 128, cache_bytes, 1024, 16)

    def halved(self) -> Self:
        return type(self)(*(max(1, size // 2) for size in attrs.astuple(self)))
