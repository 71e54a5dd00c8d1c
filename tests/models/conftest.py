import importlib.util
import os
import socket
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest
import torch
import transformers

from harness_config import EvaluatorConfig
from harness_models import BACKENDS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VLLM_ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
}
VOCABULARY = "abcdefghijklmnopqrstuvwxyz ABCDEFGH.,:\n<>/0123456789"
SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 64,
    "max_position_embeddings": 128,
    "initializer_range": 0.3,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
GROUPED = {"num_key_value_heads": 2, "intermediate_size": 48, "head_dim": 8}
MIXED = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
ARCHITECTURES = {
    "gpt2": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "gpt_neox": ("gpt_neox", {"intermediate_size": 48}),
    "llama": ("llama", GROUPED),
    "qwen2": ("qwen2", GROUPED | MIXED | {"use_sliding_window": True}),
    "qwen3": ("qwen3", GROUPED),
    "mistral": ("mistral", GROUPED | {"sliding_window": 6}),
    "gemma": ("gemma", GROUPED),
    "gemma2": (
        "gemma2",
        GROUPED | MIXED | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 4.0},
    ),
    "gemma3": ("gemma3_text", GROUPED | MIXED),
    "cohere": ("cohere", GROUPED | {"logit_scale": 0.5}),
    "mixtral": ("mixtral", GROUPED | {"num_local_experts": 3}),
    "alibi": ("bloom", {}),
    "sinks": ("gpt_oss", GROUPED | MIXED | {"num_local_experts": 3, "num_experts_per_tok": 2}),
    "recurrent": ("mamba", {"state_size": 4}),
    "rwkv": ("rwkv", {"attention_hidden_size": 32, "intermediate_size": 48}),
    "minimax": (
        "minimax",
        GROUPED | {"layer_types": ["linear_attention", "full_attention"], "num_local_experts": 2},
    ),
    "hybrid": ("lfm2", GROUPED | {"layer_types": ["conv", "full_attention"]}),
    "qwen3_5": (
        "qwen3_5_text",
        GROUPED
        | {"layer_types": ["linear_attention", "full_attention"]}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
        | {"linear_key_head_dim": 8, "linear_value_head_dim": 8},
    ),
    "jamba": (
        "jamba",
        GROUPED
        | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1}
        | {"mamba_d_state": 4, "use_mamba_kernels": False},
    ),
    "llama4": (
        "llama4_text",
        GROUPED
        | {"attention_chunk_size": 16, "no_rope_layers": [1, 0], "floor_scale": 40}
        | {"num_local_experts": 2, "intermediate_size_mlp": 48},
    ),
    "longrope": (
        "llama",
        GROUPED
        | {
            "rope_parameters": {
                "rope_type": "longrope",
                "rope_theta": 100.0,
                "factor": 8.0,
                "original_max_position_embeddings": 16,
                "short_factor": [1.0] * 4,
                "long_factor": [4.0] * 4,
            }
        },
    ),
}


@pytest.fixture(scope="session")
def make_tokenizer():
    """One token a character, with `<s>` as BOS and `</s>` as EOS."""
    from tokenizers import Tokenizer, decoders, models, processors

    def make(adds_bos=False, chat_template=None, adds_eos=False):
        tokens = ["<s>", "</s>", *VOCABULARY, *"!?#$%&*+=@"]
        inner = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
        inner.decoder = decoders.Fuse()
        if adds_bos or adds_eos:
            layout = [*(["<s>"] if adds_bos else []), "$A", *(["</s>"] if adds_eos else [])]
            specials = [("<s>", 0), ("</s>", 1)]
            inner.post_processor = processors.TemplateProcessing(layout, None, specials)
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=inner, bos_token="<s>", eos_token="</s>", chat_template=chat_template
        )

    return make


@pytest.fixture(scope="session")
def make_model():
    def make(architecture="llama", **sizes):
        kind, settings = ARCHITECTURES[architecture]
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **SIZES | settings | sizes)
        return transformers.AutoModelForCausalLM.from_config(
            config, attn_implementation="eager"
        ).eval()

    return make


@pytest.fixture
def folder(make_model, make_tokenizer, tmp_path):
    make_model().save_pretrained(tmp_path / "model")
    make_tokenizer().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def hf():
    """Builds hf backends, and closes them afterwards."""
    built = []

    def build(pretrained, config=None, **model_args):
        settings = EvaluatorConfig(
            model_args={"pretrained": pretrained, **model_args}, **config or {}
        )
        built.append(BACKENDS["hf"](settings))
        return built[-1]

    yield build
    for backend in built:
        backend.close()


class Reference:
    """Plain transformers, one sequence at a time, with none of our code."""

    def __init__(self, model, tokenizer):
        self.model, self.tokenizer = model, tokenizer

    @torch.no_grad()
    def likelihood(self, request):
        start = len(self.tokenizer.encode(request.context.rstrip()))
        tokens = torch.tensor(self.tokenizer.encode(request.context + request.continuation))
        logprobs = self.model(tokens[None, :-1]).logits[0, start - 1 :].log_softmax(-1)
        total = logprobs.gather(1, tokens[start:, None]).sum().item()
        return total, bool((logprobs.argmax(-1) == tokens[start:]).all())

    def reply(self, request, **settings):
        tokens = torch.tensor([self.tokenizer.encode(request.prompt)])
        output = self.model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            max_new_tokens=request.decoding.max_tokens,
            do_sample=False,
            **settings,
        )
        text = self.tokenizer.decode(output[0, tokens.shape[1] :], skip_special_tokens=True)
        stops = [text.index(stop) for stop in request.decoding.until if stop in text]
        return text[: min(stops, default=None)]


@pytest.fixture(scope="session")
def reference():
    return Reference


@pytest.fixture(scope="session")
def model_name():
    return MODEL


@pytest.fixture(autouse=True)
def without_openai_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as holder:
            return holder.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def vllm():
    if not importlib.util.find_spec("vllm"):
        pytest.skip("needs vLLM: nox -s vllm api")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in VLLM_ENVIRONMENT.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def vllm_server(vllm, free_port, tmp_path_factory):
    """The address of a real vLLM server."""
    port, log = free_port(), tmp_path_factory.mktemp("vllm") / "server.log"
    # This is `vllm serve`, whose own script does not start in the CPU build.
    command = [sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry"]
    command += [f"--model={MODEL}"]
    command += ["--host=127.0.0.1", f"--port={port}", "--dtype=float32", "--enforce-eager"]
    command += ["--max-model-len=2048", "--enable-tokenizer-info-endpoint"]
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 600
        while not _answers(f"http://127.0.0.1:{port}/health"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        if server.poll() is None:
            for process in psutil.Process(server.pid).children(recursive=True):
                process.kill()
            server.kill()
        server.wait()


def _answers(url):
    try:
        urllib.request.urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True


@pytest.fixture(scope="session")
def offline_ray():
    """Ray asks for cloud metadata even with its usage statistics off, so it gets no network."""
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs Ray: nox -s ray")
    if any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
        pytest.skip("needs a network namespace with only loopback: nox -s ray")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        yield
