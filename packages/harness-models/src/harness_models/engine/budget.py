"""How much work is in flight at once, which bounds memory. It never changes a result."""

from typing import Any, Self

import attrs
import torch

_MIB = 2**20


@attrs.frozen
class Budget:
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

    @classmethod
    def for_model(cls, model: Any, max_sequences: int | None) -> Self:
        logit_bytes = 4 * model.config.get_text_config(decoder=True).vocab_size
        if model.device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(model.device)
            chunk = min(16384, max(512, free // (2 * _MIB)))
            reads = min(4096, max(16, free // 16 // logit_bytes))
            return cls(chunk, 1024, reads, max_sequences or 512, free // 3)
        weight_bytes = 4 * model.num_parameters()
        reads = max(128, 31 * _MIB // logit_bytes)
        return cls(1024, 64, reads, max_sequences or 128, max(720 * _MIB, weight_bytes // 2))

    def halved(self) -> Self:
        return type(self)(*(max(1, size // 2) for size in attrs.astuple(self)))
