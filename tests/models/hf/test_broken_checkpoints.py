"""A checkpoint that is not whole, or not one model, gets an error and never a score."""

import shutil

import pytest
import safetensors.torch
import transformers

from harness_config import ConfigError, EvaluatorConfig, HarnessError, ModelError
from harness_models import BACKENDS, Failure, ScoreText
from harness_models.hf.loading import Loader

TEXTS = [ScoreText("the cat sat")]


@pytest.fixture
def adapter(folder, make_model):
    import peft

    model, path = make_model(), folder.parent / "adapter"
    model.name_or_path = str(folder)
    settings = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    peft.get_peft_model(model, settings).save_pretrained(path, save_embedding_layers=False)
    return path


@pytest.fixture
def other_weights(make_model, tmp_path):
    make_model(initializer_range=0.2).save_pretrained(tmp_path / "other")
    return tmp_path / "other" / "model.safetensors"


@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox", "qwen3", "gemma3_text", "t5", "llama"])
@pytest.mark.parametrize("backend", ["hf", "vllm"])
def test_no_tokenizer_files(kind, backend, tmp_path, monkeypatch):
    """The identity is refused, so responses that are stored under it are not used either."""
    monkeypatch.setattr("harness_models.vllm.backend.require_extra", lambda *_, **__: None)
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match=r"^model_args\.tokenizer: "):
        BACKENDS[backend](EvaluatorConfig(model_args={"pretrained": tmp_path})).identity()


def test_a_tokenizer_without_its_vocabulary(folder, make_model, hf, tmp_path):
    make_model("qwen2").save_pretrained(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer"}')
    loaded = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for backend in (hf(tmp_path), hf(folder, tokenizer=tmp_path), hf(folder, tokenizer=loaded)):
        with pytest.raises(ModelError, match=r"model_args\.tokenizer: .* holds no tokenizer"):
            backend.check(TEXTS)


def test_a_text_that_gives_no_token_has_no_likelihood(folder, hf):
    [(_, outcome)] = hf(folder).respond([ScoreText("日本語")])
    assert isinstance(outcome, Failure)


@pytest.mark.parametrize(
    "sizes", [{"vocab_size": 40}, {"vocab_size": 2000}, {"vocab_size": 100, "eos_token_id": 99}]
)
def test_another_model_s_tokenizer(sizes, folder, make_model, hf, tmp_path):
    make_model(**sizes).save_pretrained(tmp_path)
    with pytest.raises(ConfigError, match=r"model_args\.tokenizer: .* has 64 tokens, and the"):
        hf(tmp_path, tokenizer=folder).check(TEXTS)


def test_a_model_may_have_more_embeddings_than_its_own_tokenizer(folder, make_model, hf, outcomes):
    make_model(vocab_size=2000).save_pretrained(folder)
    assert outcomes(hf(folder), TEXTS)[0].logprob < 0


def test_weights_of_the_wrong_shape_are_not_filled_at_random(folder, hf, outcomes):
    with pytest.raises(ModelError, match="lacks 6 weights"):
        outcomes(hf(folder, intermediate_size=16, ignore_mismatched_sizes=True), TEXTS)


def test_a_folder_with_only_an_adapter(folder, adapter, hf):
    with pytest.raises(ConfigError, match=f"set pretrained={folder},peft={adapter}$"):
        hf(adapter).identity()


def test_an_adapter_whose_weights_have_other_names(folder, adapter, hf, outcomes):
    file = adapter / "adapter_model.safetensors"
    renamed = {f"_orig_mod.{k}": v.clone() for k, v in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(renamed, file)
    with pytest.raises(ModelError, match="missing adapter keys"):
        outcomes(hf(folder, peft=adapter), TEXTS)


@pytest.mark.parametrize("moment", ["before loading", "while loading"])
def test_weights_replaced_after_the_fingerprint(moment, folder, other_weights, hf, monkeypatch):
    backend, load = hf(folder), Loader.load
    backend.identity()

    def replace_and_load(*arguments):
        shutil.copy(other_weights, folder)
        return load(*arguments)

    if moment == "before loading":
        shutil.copy(other_weights, folder)
    else:
        monkeypatch.setattr(Loader, "load", replace_and_load)
    for _ in range(2):
        with pytest.raises(HarnessError, match="was written to after this run began"):
            next(backend.respond(TEXTS))


@pytest.mark.parametrize("engine", [True, False])
def test_weights_overwritten_in_mid_run_change_nothing(engine, folder, other_weights, hf, outcomes):
    backend = hf(folder, engine=engine)
    before = outcomes(backend, TEXTS)
    shutil.copy(other_weights, folder)
    assert outcomes(backend, TEXTS) == before
