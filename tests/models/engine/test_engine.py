"""The engine gives what plain transformers gives."""

import functools
import types

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_models import Decoding, Failure, Generate, ScoreContinuation
from harness_models.engine import support
from harness_models.engine.budget import MemoryLimits
from harness_models.engine.decode import GatheredDecode
from harness_models.engine.logits import nucleus
from harness_models.engine.passes import forward
from harness_models.engine.passes.cache import Cache
from harness_models.engine.passes.tree import PrefixTree
from harness_models.engine.prefill import Prefill
from harness_models.hf.forks import OwnPasses
from harness_models.hf.plain import PlainModel

ON_THE_ENGINE = ["gpt2", "gpt_neox", "llama", "qwen2", "qwen3", "mistral", "mixtral"]
ON_THE_ENGINE += ["gemma", "gemma2", "gemma3", "cohere", "sinks"]
PATHS = {architecture: {"engine"} for architecture in ON_THE_ENGINE}
PATHS |= {architecture: {"forked", "plain"} for architecture in ("alibi", "hybrid", "qwen3_5")}
PATHS |= {architecture: {"engine", "plain"} for architecture in ("longrope", "llama4")}
PATHS |= {architecture: {"plain"} for architecture in ("recurrent", "jamba", "rwkv", "minimax")}
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]

STORY = "the cat sat on the mat and then"
PROMPTS = [STORY, STORY, STORY + " left", STORY[:12] + "up", "a", "be", "zebras graze at dawn"]
PROMPTS += ["do"]  # As long as another, so that the two need no padding to share a batch.
PAIRS = [ScoreContinuation(prompt, end) for prompt in PROMPTS for end in (" a", " a dog", "x")]
GENERATIONS = [Generate(prompt, Decoding(max_tokens=20, until=("e", "ab"))) for prompt in PROMPTS]


def use_budget(monkeypatch, budget):
    monkeypatch.setattr(MemoryLimits, "for_model", lambda *_: budget)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", PATHS)
def test_architectures(
    architecture, device, make_model, make_tokenizer, hf, outcomes, reference, tmp_path, monkeypatch
):
    model, tokenizer = make_model(architecture), make_tokenizer()
    model.save_pretrained(tmp_path)
    plain = reference(model, tokenizer)
    use_budget(monkeypatch, MemoryLimits(chunk=16, block=5, reads=4, rows=3, cache_bytes=2**20))
    backend = hf(tmp_path, {"device": device}, tokenizer=tokenizer, dtype="float32", max_length=128)

    scores, replies = outcomes(backend, PAIRS), outcomes(backend, GENERATIONS)

    expected = [plain.likelihood(pair) for pair in PAIRS]
    assert [s.logprob for s in scores] == pytest.approx([e[0] for e in expected], abs=5e-4)
    assert [s.greedy for s in scores] == [e[1] for e in expected]
    assert [reply.text for reply in replies] == [plain.reply(r) for r in GENERATIONS]
    paths = {response.path.split()[0] for response in scores + replies}
    assert paths == PATHS[architecture]


texts = st.lists(st.sampled_from(["a", "b", "abab", "cdefghij"]), min_size=1, max_size=6).map(
    "".join
)
budgets = st.builds(
    MemoryLimits,
    chunk=st.integers(1, 40),
    block=st.integers(1, 12),
    reads=st.integers(1, 10),
    rows=st.integers(1, 6),
    cache_bytes=st.integers(1, 60_000),
    unmasked=st.integers(1, 12),
    spare_rows=st.sampled_from([0, 4, 100]),
)
decodings = st.builds(
    Decoding,
    max_tokens=st.sampled_from([1, 3, 20, 36]),
    until=st.lists(st.text("aeiou ", min_size=1, max_size=2), max_size=2).map(tuple),
)


# Decoding reads a float32 cache in place, and gathers any other, as it does on a GPU.
@pytest.fixture(scope="module", params=["qwen2-float32", "qwen2-float64", "hybrid-float32"])
def windowed(request, make_model, make_tokenizer, reference):
    architecture, dtype = request.param.split("-")
    model, tokenizer = make_model(architecture).to(getattr(torch, dtype)), make_tokenizer()
    plain = reference(make_model(architecture), tokenizer)
    return model, tokenizer, functools.cache(plain.likelihood), functools.cache(plain.reply)


@settings(max_examples=30)
@given(
    pairs=st.lists(st.builds(ScoreContinuation, texts, texts), max_size=8),
    prompts=st.lists(st.builds(Generate, texts, decodings), max_size=6),
    budget=budgets,
)
def test_random_trees_stops_and_budgets(
    windowed, hf, outcomes, monkeypatch, pairs, prompts, budget
):
    model, tokenizer, likelihood, reply = windowed
    use_budget(monkeypatch, budget)
    backend = hf(model, tokenizer=tokenizer)
    responses = outcomes(backend, pairs + prompts)
    backend.close()
    scores, replies = responses[: len(pairs)], responses[len(pairs) :]
    assert [s.logprob for s in scores] == pytest.approx([likelihood(p)[0] for p in pairs], abs=1e-3)
    assert [r.text for r in replies] == [reply(prompt) for prompt in prompts]


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_models(name, hf, outcomes, reference):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    plain = reference(model, transformers.AutoTokenizer.from_pretrained(name))
    story = "Mary went to the kitchen. John went to the garden."
    prompts = [f"{story} Mary is in the", f"{story} Where is John? In", "One, two,"]
    pairs = [ScoreContinuation(p, end) for p in prompts for end in (" kitchen", " the garden.")]
    generations = [Generate(p, Decoding(max_tokens=6, until=(".",))) for p in prompts]

    responses = outcomes(hf(name, {"device": "cpu"}), pairs + generations)

    expected = [plain.likelihood(pair)[0] for pair in pairs]
    assert [r.logprob for r in responses[:6]] == pytest.approx(expected, abs=1e-3)
    assert [r.text for r in responses[6:]] == [plain.reply(request) for request in generations]
    assert {response.path for response in responses} == {"engine"}


def test_a_shared_prefix_runs_once(make_model, make_tokenizer, hf, outcomes):
    model = make_model()
    backend = hf(model, tokenizer=make_tokenizer())
    outcomes(backend, PAIRS[:1])
    seen, projected = [], []
    model.model.embed_tokens.register_forward_hook(lambda _, __, out: seen.append(out.shape[1]))
    model.lm_head.register_forward_hook(lambda _, __, out: projected.append(out.shape[1]))
    outcomes(backend, [ScoreContinuation(STORY, end) for end in ("ab", "cd", "e")])
    assert (sum(seen), sum(projected)) == (len(STORY) + 2, 3)


def test_sequences_that_decode_share_the_cache_of_their_prefix(
    make_model, make_tokenizer, hf, outcomes, reference, monkeypatch
):
    model, tokenizer = make_model(), make_tokenizer()
    requests = [Generate(STORY * 2 + end, Decoding(max_tokens=3)) for end in "abcdef"]
    expected = [reference(model, tokenizer).reply(request) for request in requests]
    config = model.config
    slot_bytes = 8 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    use_budget(monkeypatch, MemoryLimits(128, 16, 8, 8, cache_bytes=3 * len(STORY) * slot_bytes))
    backend = hf(model, tokenizer=tokenizer)
    outcomes(backend, requests[:1])
    seen = []
    model.model.embed_tokens.register_forward_hook(lambda _, __, out: seen.append(out.shape[1]))
    assert [reply.text for reply in outcomes(backend, requests)] == expected
    assert seen == [2 * len(STORY) + 6, 6, 6]


def test_a_pass_keeps_its_tensors_on_the_device_and_reads_none_back(make_model):
    """A meta tensor has no values to read, and does not mix with the host's."""
    packed = forward.PackedModel(make_model("qwen2").to("meta", torch.bfloat16))
    sequences = [np.array(tokens, np.int32) for tokens in ([1, 2, 3], [1, 2, 4, 5], [1, 6, 7])]
    cache = Cache(10)
    prefill = Prefill(PrefixTree(sequences, [1, 1, 1]), cache, MemoryLimits(4, 2, 4, 2, 1))
    with torch.inference_mode(), packed.attached():
        prefill.advance(4)
        packed.forward([prefill], [2])
        decode = GatheredDecode(cache, [8], [np.append(prefill.path_to(2), cache.take(1))])
        prefill.advance(4)
        logits = packed.forward([decode, prefill], [0, 1, 3])
    assert (logits.device.type, len(logits)) == ("meta", 3)


@given(seed=st.integers(0, 1000), top_p=st.floats(0, 0.999), spread=st.floats(0.1, 8))
def test_top_p_keeps_what_transformers_keeps(seed, top_p, spread):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.randn(3, 200, generator=generator, dtype=torch.float64) * spread
    assert torch.equal(nucleus(scores, top_p), transformers.TopPLogitsWarper(top_p)(None, scores))


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
        RuntimeError("DefaultCPUAllocator: not enough memory"),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_running_out_of_memory_changes_no_result(
    error, make_model, make_tokenizer, hf, outcomes, monkeypatch
):
    backend = hf(make_model(), tokenizer=make_tokenizer())
    expected = outcomes(backend, GENERATIONS + PAIRS)
    run, refusals = forward.PackedModel.run, []

    def cramped(self, step):
        if sum(len(segment.tokens) for segment in step.segments) > 10:
            refusals.append(step)
            raise error
        return run(self, step)

    monkeypatch.setattr(forward.PackedModel, "run", cramped)
    responses = outcomes(backend, GENERATIONS + PAIRS)
    count = len(GENERATIONS)
    assert refusals
    assert responses[:count] == expected[:count]
    assert [r.logprob for r in responses[count:]] == pytest.approx(
        [r.logprob for r in expected[count:]], abs=1e-4
    )


@pytest.mark.parametrize("engine", [True, False])
def test_nan_is_a_failure(engine, make_model, make_tokenizer, hf, outcomes):
    model, tokenizer = make_model(), make_tokenizer()
    model.model.embed_tokens.weight.data[tokenizer.encode("z")] = torch.nan
    backend = hf(model, tokenizer=tokenizer, engine=engine)
    for response in outcomes(
        backend, [ScoreContinuation("az", "b"), Generate("az", Decoding(max_tokens=3))]
    ):
        assert isinstance(response, Failure)
        assert "NaN" in response.reason


def test_half_precision_stays_on_the_engine(make_model, make_tokenizer, hf, outcomes, reference):
    model, tokenizer = make_model().bfloat16(), make_tokenizer()
    expected = reference(model, tokenizer).likelihood(PAIRS[0])[0]
    [score] = outcomes(hf(model, tokenizer=tokenizer), PAIRS[:1])
    assert (score.path, score.logprob) == ("engine", pytest.approx(expected, rel=0.05))


def test_half_precision_is_judged_by_its_own_noise():
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "openai-community/gpt2", dtype=torch.bfloat16, attn_implementation="eager"
    )
    expected = support.reference(model)
    support.probe(model, expected)
    assert not expected.agrees(expected.logits.roll(1, 0))


def test_a_gpus_budget_does_not_depend_on_its_free_memory(make_model, monkeypatch):
    config, budgets = make_model().config, set()
    model = types.SimpleNamespace(config=config, device=torch.device("cuda", 0), parameters=list)
    card = types.SimpleNamespace(total_memory=2**34)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    for free in (2**31, 2**33):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _, free=free: (free, 2**34))
        budgets.add(MemoryLimits.for_model(model, None))
    assert len(budgets) == 1


@pytest.mark.parametrize("architecture", ["llama", "sinks", "gemma2"])
def test_gathered_decoding_with_nested_prefixes(
    architecture, make_model, make_tokenizer, hf, outcomes, reference
):
    model, tokenizer = make_model(architecture), make_tokenizer()
    middles = [STORY[::-1] + " so", "a", "ABC" + STORY + " be"]
    prompts = [
        f"{STORY} he {middle}{end}" for middle in middles for end in ("", "a", "bc", "d" * 9)
    ]
    requests = [Generate(prompt, Decoding(max_tokens=12)) for prompt in prompts]
    expected = [reference(model, tokenizer).reply(request) for request in requests]
    backend = hf(model, tokenizer=tokenizer)
    backend._model._packed.decodes_in_place = False
    assert [reply.text for reply in outcomes(backend, requests)] == expected


@pytest.mark.parametrize(
    "settings", [{}, {"temperature": 0.1}, {"extra": {"repetition_penalty": 1.01}}]
)
def test_drafts_save_passes_and_change_no_reply(settings, hf, outcomes, monkeypatch):
    decoding = Decoding(max_tokens=24, **settings)
    requests = [Generate("red, green, blue, " * n, decoding, seed=n) for n in (4, 6)]
    run, replies, passes = forward.PackedModel.run, [], []
    monkeypatch.setattr(forward.PackedModel, "run", lambda *a: passes[-1].append(1) or run(*a))
    for spare_rows in (0, 16):
        passes.append([])
        use_budget(monkeypatch, MemoryLimits(256, 64, 64, 8, 2**26, spare_rows=spare_rows))
        replies.append(outcomes(hf("distilbert/distilgpt2"), requests))
    assert replies[0] == replies[1]
    assert len(passes[1]) < len(passes[0]) / 2


@pytest.mark.parametrize("engine", [True, False])
def test_a_hybrid_shares_prefixes_and_projects_only_what_is_read(
    engine, make_model, make_tokenizer, hf, outcomes
):
    model = make_model("qwen3_5")
    backend = hf(model, tokenizer=make_tokenizer(), engine=engine)
    outcomes(backend, PAIRS[:1])
    seen, projected = [], []
    model.model.embed_tokens.register_forward_hook(lambda _, a, __: seen.append(a[0].numel()))
    model.lm_head.register_forward_hook(lambda _, __, out: projected.append(out.shape[1]))
    outcomes(backend, [ScoreContinuation(STORY, end) for end in "abcd"])
    assert (sum(seen), sum(projected)) == (len(STORY), 1)
    seen.clear()
    outcomes(backend, [ScoreContinuation(STORY, end) for end in ("ab", "cd", "ef")])
    assert sum(seen) == (len(STORY) + 3 if engine else 3 * (len(STORY) + 1))


def test_a_repetition_penalty_keeps_plain_batches_whole(
    make_model, make_tokenizer, hf, outcomes, reference
):
    model, tokenizer = make_model(), make_tokenizer()
    model.generation_config.repetition_penalty = 1.3
    expected = [reference(model, tokenizer).reply(request) for request in GENERATIONS]
    backend, heights = hf(model, tokenizer=tokenizer, engine=False), []
    model.model.embed_tokens.register_forward_hook(lambda _, a, __: heights.append(len(a[0])))
    assert [reply.text for reply in outcomes(backend, GENERATIONS)] == expected
    assert heights[-1] == len(GENERATIONS)


def test_chunked_attention_is_not_padded_past_its_chunk(
    make_model, make_tokenizer, hf, outcomes, reference
):
    model, tokenizer = make_model("llama4"), make_tokenizer()
    requests = [Generate(STORY[:n], Decoding(max_tokens=20)) for n in range(3, 27, 2)]
    expected = [reference(model, tokenizer).reply(request) for request in requests]
    replies = outcomes(hf(model, tokenizer=tokenizer, engine=False), requests)
    assert [reply.text for reply in replies] == expected


@pytest.mark.parametrize("size", [4, 10, 11])
def test_the_trials_fit_a_small_vocabulary(size, make_model):
    model = make_model(vocab_size=size)
    support.probe(model, support.reference(model))
    assert OwnPasses(model, forks=True, pads=True).passes_trial()
    assert PlainModel(model, "plain")._longest_padded
    assert not PlainModel(make_model("rwkv", vocab_size=size), "plain")._batches_agree
