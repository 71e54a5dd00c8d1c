"""These tests need the extra `lm-eval`, and all are heavy."""

import pytest

from benchmarks.tools.punkt import untrained_punkt


@pytest.fixture(autouse=True, scope="session")
def nothing_to_download(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in untrained_punkt(tmp_path_factory.mktemp("nltk")).items():
            patch.setenv(name, value)
        patch.setenv("HF_DATASETS_OFFLINE", "1")
        patch.setenv("HF_EVALUATE_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """Random weights with a real tokenizer, chat template and window."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    folder = tmp_path_factory.mktemp("model")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 8192}
    config = LlamaConfig(vocab_size=49152, num_hidden_layers=1, num_attention_heads=2, **sizes)
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
