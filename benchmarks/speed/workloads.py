"""What the speed benchmark runs."""

from dataclasses import dataclass

PYTHIA = "EleutherAI/pythia-160m"
SMOLLM = "HuggingFaceTB/SmolLM2-135M"
GPT2 = "openai-community/gpt2"


@dataclass(frozen=True)
class Workload:
    task: str
    model: str
    settings: dict
    """Config keys that both programs take."""
    batch_sizes: tuple[int, ...]
    """lm-eval runs at each, and its best time counts. The likeliest comes first."""
    target: float = 1.0
    """The speed-up to reach."""
    unlike: tuple[str, ...] = ()
    """The ids in docs/differences.md by which the replies cannot be equal."""


FIRST_20_OF_EACH_SKILL = [skill * 1000 + index for skill in range(20) for index in range(20)]

TUNED = {
    "babi": Workload(
        "babi", PYTHIA, {"samples": {"babi": FIRST_20_OF_EACH_SKILL}}, (16, 8, 4), 3.5
    ),
    "arc_easy": Workload("arc_easy", PYTHIA, {"limit": 300}, (16, 32, 64), 4.5),
    "hellaswag": Workload("hellaswag", PYTHIA, {"limit": 100}, (16, 8, 4), 3),
    "mmlu_anatomy": Workload("mmlu_anatomy", SMOLLM, {"num_fewshot": 5}, (8, 2, 1), 6),
    "gsm8k": Workload("gsm8k", SMOLLM, {"limit": 16, "num_fewshot": 5}, (8, 16, 4), 3.5),
    "lambada_openai": Workload("lambada_openai", PYTHIA, {"limit": 200}, (4, 8, 16), 2),
    "wikitext": Workload("wikitext", GPT2, {"limit": 3}, (2, 1), 1.5),
}

RANDOM = "random:"
"""Before an architecture, for a model that benchmarks/tools/random_models.py builds."""
_MMLU, _ARC = {"limit": 50, "num_fewshot": 5}, {"limit": 200}
_RULER = {
    "metadata": {"max_seq_lengths": [4096, 8192]},
    "samples": {"niah_single_1": [0, 500]},  # Both programs make 500 of each length.
}
TODAYS = {
    "mmlu_qwen3_5": Workload("mmlu_astronomy", f"{RANDOM}qwen3_5_text", _MMLU, (2, 1, 8), 5),
    "mmlu_gpt_oss": Workload("mmlu_astronomy", f"{RANDOM}gpt_oss", _MMLU, (2, 1, 8), 5),
    "arc_qwen3_5": Workload("arc_easy", f"{RANDOM}qwen3_5_text", _ARC, (16, 32), 2.5),
    "arc_gpt_oss": Workload("arc_easy", f"{RANDOM}gpt_oss", _ARC, (32, 16), 3.5),
    "ifeval": Workload(
        "ifeval_prompts",
        f"{SMOLLM}-Instruct",
        {"limit": 48, "apply_chat_template": True},
        (48, 16),
        4,
    ),
    "ruler": Workload("niah_single_1", SMOLLM, _RULER, (1,), 2.5),
}

_SAMPLING = {"do_sample": True, "temperature": 0.7, "max_gen_toks": 32}
UNTUNED = {
    "piqa_gpt2": Workload("piqa", GPT2, {"limit": 150}, (16, 32)),
    "drop_gpt2": Workload("drop", GPT2, {"limit": 16}, (8, 4)),
    "chat": Workload(
        "arc_challenge", f"{SMOLLM}-Instruct", {"limit": 30, "apply_chat_template": True}, (16, 8)
    ),
    "sampling_repeats": Workload(
        "gsm8k_repeats", SMOLLM, {"limit": 8, "gen_kwargs": _SAMPLING}, (32, 16), unlike=("draws",)
    ),
    "flan_t5_scoring": Workload(
        "arc_easy", "google/flan-t5-small", {"limit": 200}, (32, 64), unlike=("tied-head",)
    ),
    "flan_t5_generation": Workload(
        "babi",
        "google/flan-t5-small",
        {"limit": 200, "gen_kwargs": {"max_gen_toks": 8}},
        (32, 64),
        unlike=("tied-head",),
    ),
    "hellaswag_lfm2": Workload("hellaswag", f"{RANDOM}lfm2", {"limit": 50}, (8, 16)),
    "lambada_2000": Workload("lambada_openai", PYTHIA, {"limit": 2000}, (8,)),
}
