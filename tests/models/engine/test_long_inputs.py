"""What long prompts and many sequences cost, counted rather than timed."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from harness_models.engine import decode, prefill
from harness_models.engine.budget import MemoryLimits
from harness_models.engine.passes import kernels
from harness_models.engine.passes.attention import Layer
from harness_models.engine.passes.cache import Cache, gather
from harness_models.engine.passes.forward import PackedModel
from harness_models.engine.passes.tree import PrefixTree

ON_A_GPU = MemoryLimits(16384, 1024, 4096, 512, 2**34, 512, 128)


def like_llama_8b(kind="llama", **more):
    """Two of its layers, which cost the same as each of the others."""
    sizes = {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8}
    config = transformers.AutoConfig.for_model(kind, num_hidden_layers=2, **sizes, **more)
    with torch.device("meta"):
        return PackedModel(transformers.AutoModelForCausalLM.from_config(config).bfloat16())


@pytest.mark.parametrize(("subjects", "draws"), [(1, 1), (7, 1), (3, 8)])
@torch.inference_mode()
def test_a_decoding_step_moves_little_more_than_its_distinct_cache(subjects, draws, monkeypatch):
    generator, cache, paths = np.random.default_rng(0), Cache(200_000), []
    shots = [cache.take(900) for _ in range(subjects)]
    for question in range(512 // draws):
        prompt = [shots[question % subjects], cache.take(generator.integers(40, 140))]
        own = [cache.take(generator.integers(1, 100)) for _ in range(draws)]
        paths += [np.concatenate([*prompt, reply]) for reply in own]
    moved = []
    monkeypatch.setattr(decode, "gather", lambda *given: moved.append(gather(*given)) or moved[-1])
    model = like_llama_8b()
    with model.attached():
        model.forward(
            [*decode.decoders(cache, [1] * 512, paths, model.decodes_in_place)], range(512)
        )
    distinct = (cache.size - cache.free) * sum(
        s[:, 0].nbytes for both in cache.stores for s in both
    )
    assert distinct <= sum(tensor.nbytes for tensor in moved) <= 1.5 * distinct


@pytest.mark.parametrize("settings", [{}, {"kind": "mistral", "sliding_window": 4096}])
@torch.inference_mode()
def test_prompts_of_128k_tokens_need_under_1_gib_of_masks(settings, monkeypatch):
    masks, unmasked, part = [], [], Layer.part

    def as_bias(*given):
        masks.append(kernels.as_bias(*given))
        return masks[-1]

    monkeypatch.setattr(prefill, "as_bias", as_bias)
    monkeypatch.setattr(
        Layer, "part", lambda *given: unmasked.append(given[-1] is None) or part(*given)
    )
    tree = PrefixTree([np.full(2**17 - 100, token, np.int32) for token in (1, 2)], [1, 1])
    model, cache = like_llama_8b(**settings), Cache(len(tree))
    walk = prefill.Prefill(tree, cache, ON_A_GPU)
    while walk.end < 2**17:  # Up to the chunk in which one prompt ends and the next begins.
        walk.advance(cache.free)
    with model.attached():
        model.forward([walk], [0])
    assert 0 < sum(mask.nbytes for mask in masks) < 2**30
    assert any(unmasked) == (not settings), "FlashAttention takes no mask"


def test_a_kernel_that_is_wrong_is_not_used(monkeypatch):
    query, keys, values = torch.randn(3, 1, 2, 5, 24, generator=torch.Generator().manual_seed(0))
    expected = kernels.attend_part(query, keys, values, None, 0.2, None)
    assert kernels._can_fuse(query.device, query.dtype, 24, 24)
    fused = kernels.fused_attention
    monkeypatch.setattr(kernels, "fused_attention", lambda *a: (fused(*a)[0], fused(*a)[1] / 0.693))
    monkeypatch.setattr(kernels, "_can_fuse", kernels._can_fuse.__wrapped__)
    torch.testing.assert_close(kernels.attend_part(query, keys, values, None, 0.2, None), expected)


HYBRID = """
import re, tokenizers, transformers
from harness_config import EvaluatorConfig
from harness_models import BACKENDS, ScoreContinuation
config = transformers.AutoConfig.for_model(
    "qwen3_5_text", vocab_size=152_000, hidden_size=64, intermediate_size=128, num_hidden_layers=4,
    num_attention_heads=4, num_key_value_heads=2, head_dim=16, linear_num_key_heads=2,
    linear_num_value_heads=2, linear_key_head_dim=16, linear_value_head_dim=16,
)
inner = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1}, []))
arguments = {
    "pretrained": transformers.AutoModelForCausalLM.from_config(config),
    "tokenizer": transformers.PreTrainedTokenizerFast(tokenizer_object=inner),
}
backend = BACKENDS["hf"](EvaluatorConfig(model_args=arguments))
[(_, score)] = backend.respond([ScoreContinuation("ab" * 8000, "ba")])
assert score.logprob < 0 and not score.truncated
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_hybrid_scores_16000_tokens_in_under_1_5_gb():
    assert int(subprocess.check_output([sys.executable, "-c", HYBRID])) * 1024 < 1.5e9
