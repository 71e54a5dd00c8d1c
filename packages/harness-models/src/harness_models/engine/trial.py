"""What a model computes in one plain pass, which any faster way must reproduce."""

from contextlib import ExitStack, suppress
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from harness_models.tokens.tokenizer import Tokens

FAILURES = (TypeError, ValueError, AttributeError, LookupError, RuntimeError)
"""How a model refuses input that it was not written for."""
_NOISE_ALLOWED = 4
_LOOSEST = 0.5  # A token that sees the wrong context is further off than this.


def trial_tokens(model: Any, tokens: Any) -> Tokens:
    """The ids, wrapped into the vocabulary. Only neighbouring ones are sure to stay distinct."""
    ids = np.array(tokens, np.int32)
    size = getattr(model.config.get_text_config(decoder=True), "vocab_size", None)
    return ids % size if size else ids


@attrs.frozen
class Reference:
    logits: Tensor
    tolerance: float
    """As a share of the logits' spread."""

    @classmethod
    @torch.no_grad()
    def of(cls, model: Any, tokens: Any, last: int) -> Self:
        """The logits of each row's last so many positions."""
        inputs = torch.as_tensor(tokens, dtype=torch.int64, device=model.device)

        def run() -> Tensor:
            logits: Tensor = model(input_ids=inputs, use_cache=False).logits[:, -last:]
            return logits.flatten(0, 1).float()

        logits = run()
        if torch.finfo(model.dtype).bits >= 32:
            return cls(logits, 2e-3)
        # Models differ widely in how far rounding carries, so each is measured.
        with ExitStack() as undo:
            with suppress(NotImplementedError):
                undo.enter_context(model.get_input_embeddings().register_forward_hook(_jostled))
            noise = _distance(run(), logits)
        return cls(logits, min(max(_NOISE_ALLOWED * noise, 0.1), _LOOSEST))

    def agrees(self, logits: Tensor) -> bool:
        """Equal but for rounding."""
        is_whole = logits.shape == self.logits.shape
        return is_whole and _distance(logits.to(self.logits), self.logits) <= self.tolerance


def _distance(logits: Tensor, expected: Tensor) -> float:
    return float(((logits - expected).std(-1) / expected.std(-1).clamp(min=1e-30)).max())


def _jostled(_: torch.nn.Module, __: Any, output: Tensor) -> Tensor:
    """Every other value moves by its last bit."""
    moves = torch.arange(output.shape[-1], device=output.device) % 2
    return (output * (1 + moves * torch.finfo(output.dtype).eps)).to(output.dtype)
