"""Decides whether the engine reproduces a model: by its config, then by trying it."""

import sys
from typing import Any

import numpy as np
import torch

from harness_models.engine.budget import MemoryLimits
from harness_models.engine.decode import decoders
from harness_models.engine.passes.attention import Batch, UnsupportedError
from harness_models.engine.passes.cache import Cache
from harness_models.engine.passes.forward import PackedModel
from harness_models.engine.passes.internals import can_swap_attention
from harness_models.engine.passes.tree import PrefixTree
from harness_models.engine.prefill import Prefill
from harness_models.engine.trial import FAILURES, Reference, trial_tokens

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_BRANCHES = [[11, 12, 13, 14, 15], [11, 12, 14, 22, 23]]


def unscaled_length(model: Any) -> int:
    """Up to this length, a token's result does not depend on how long its pass is."""
    config = model.config.get_text_config(decoder=True)
    ropes = getattr(config, "rope_parameters", None) or {}
    limits = [config.floor_scale] if getattr(config, "attn_temperature_tuning", False) else []
    for rope in filter(lambda rope: isinstance(rope, dict), [ropes, *ropes.values()]):
        if rope.get("rope_type") == "longrope":
            limits.append(rope["original_max_position_embeddings"])
        elif "dynamic" in str(rope.get("rope_type")):
            limits.append(config.max_position_embeddings)
    return int(min(limits, default=sys.maxsize)) - 1


def check_config(model: Any) -> None:
    """Refuse what a short trial cannot show."""
    config = model.config.get_text_config(decoder=True)
    layer_types = set(getattr(config, "layer_types", None) or ())
    obstacles = {
        "it is an encoder-decoder": model.config.is_encoder_decoder,
        "it cannot swap its attention": not can_swap_attention(model),
        "it has layers other than attention": layer_types - _ATTENTION_LAYERS,
        "it spans several devices": len({weight.device for weight in model.parameters()}) > 1,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise UnsupportedError(obstacle)


def reference(model: Any) -> Reference:
    """What `probe` must reproduce."""
    return Reference.of(model, trial_tokens(model, _BRANCHES), last=2)


@torch.no_grad()
def probe(model: Any, expected: Reference) -> PackedModel:
    """Run a forked tree in two chunks, and decode. Whatever else mixes tokens shows up."""
    packed, cache, (left, right) = PackedModel(model), Cache(8), trial_tokens(model, _BRANCHES)
    prefill = Prefill(PrefixTree([left, right[:-1]], [2, 1]), cache, MemoryLimits(6, 4, 4, 1, 1))
    try:
        with packed.attached():
            prefill.advance(cache.free)
            batch = Batch([prefill], packed.tensor([3, 4]))
            first = packed.run(batch)
        packed.last_mlp = _dense_mlp_beside(batch.callers[-1], model)
        with packed.attached():
            prefill.advance(cache.free)
            path = np.append(prefill.path_to(prefill.end - 1), cache.take(1))
            decode = decoders(cache, right[-1:].tolist(), [path], packed.decodes_in_place)
            logits = torch.cat([first, packed.forward([prefill, *decode], [0, 1])])
    except FAILURES as error:
        raise UnsupportedError(f"it does not take packed input ({type(error).__name__})") from error
    if not expected.agrees(logits):
        raise UnsupportedError("its results differ on packed input")
    packed.slot_bytes = sum(store[:, 0].nbytes for stores in cache.stores for store in stores)
    return packed


def _dense_mlp_beside(attention: torch.nn.Module, model: Any) -> torch.nn.Module | None:
    owners = [module for module in model.modules() if attention in module.children()]
    mlp = getattr(owners[0], "mlp", None)
    layers = model.config.get_text_config(decoder=True).num_hidden_layers
    # A block that runs once per pass, and takes any number of rows, as a router may not.
    runs_once = getattr(attention, "layer_idx", None) == layers - 1
    is_dense = type(mlp).__name__.endswith("MLP") and not hasattr(mlp, "experts")
    return mlp if runs_once and is_dense else None
