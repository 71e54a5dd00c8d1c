"""What the parity check runs. Both programs' processes import this."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MODEL_ARGS = {"pretrained": "HuggingFaceTB/SmolLM2-135M-Instruct", "dtype": "float32"}

BUILT_IN = {
    "arc": ["ai2_arc"],
    "babi": ["babi"],
    "drop": ["drop"],
    "gsm8k": ["gsm8k"],
    "hellaswag": ["hellaswag"],
    "lambada": ["lambada_openai"],
    "mmlu": ["mmlu"],
    "piqa": ["piqa"],
    "wikitext": ["wikitext"],
    "winogrande": ["winogrande"],
}
"""The names to run, by folder under task_suites."""

STOCK = {
    "stock-standard": [
        *(name for suite, names in BUILT_IN.items() if suite != "mmlu" for name in names),
        "mmlu_social_sciences",
    ],
    "stock-variants": [
        "arc_challenge_chat",
        "arc_challenge_llama",
        "boolq",
        "boolq-seq2seq",
        "super_glue-boolq-t5-prompt",
        "lambada_openai_cloze_yaml",
        "openbookqa",
        "truthfulqa_mc1",
        "truthfulqa_mc2",
    ],
    "stock-gsm8k": [
        "gsm8k_cot",
        "gsm8k_cot_llama",
        "gsm8k_cot_self_consistency",
        "gsm8k_cot_zeroshot",
    ],
    "stock-mmlu": [
        "mmlu_anatomy_continuation",
        "mmlu_anatomy_generative",
        "mmlu_flan_cot_fewshot_anatomy",
        "mmlu_flan_cot_zeroshot_anatomy",
        "mmlu_flan_n_shot_generative_anatomy",
        "mmlu_flan_n_shot_loglikelihood_anatomy",
    ],
    "stock-bbh": [
        "bbh_cot_fewshot",
        "bbh_cot_zeroshot",
        "bbh_fewshot",
        "bbh_zeroshot",
        "leaderboard_bbh",
    ],
}
"""lm-eval's own task files, which harness reads through include_path."""

AS_WRITTEN = {
    "aime": ["aime24", "aime25"],
    "humaneval": ["humaneval"],
    "ifeval": ["ifeval"],
    "mbpp": ["mbpp"],
    "mmlu_pro": ["mmlu_pro"],
}
"""Built-in suites whose shots are part of the benchmark."""

BY_NAME = {
    "stock-leaderboard": ["leaderboard"],
    "stock-openllm": ["openllm"],
    "stock-longbench": ["longbench"],
    "stock-popular": ["truthfulqa", "minerva_math", "triviaqa"],
    "stock-code": ["humaneval_plus", "mbpp_plus"],
    "stock-classes": ["swde", "fda", "squad_completion", "squadv2"],
}
"""lm-eval's own, which harness finds in the installed lm-eval. Most have made-up rows."""
RULER = (
    "niah_single_1",
    "niah_multikey_2",
    "niah_multiquery",
    "ruler_vt",
    "ruler_cwe",
    "ruler_fwe",
)
"""One of each generator. Each runs alone, since in lm-eval they share one stream of numbers."""
SUITES = (*BUILT_IN, *AS_WRITTEN, *STOCK, *BY_NAME, "stock-ruler")

CHAT = {"apply_chat_template": True}
ONE_TURN = CHAT | {"fewshot_as_multiturn": False, "system_instruction": "Answer briefly."}
FEW_RESAMPLES = {"bootstrap_iters": 2000}  # lm-eval's default takes it minutes on all of LAMBADA
STAND_IN_RUNS: dict[str, dict[str, Any]] = {
    "0-shot, every document": {"num_fewshot": 0},
    "3-shot": {"num_fewshot": 3, "limit": 0.05},
    "0-shot chat": {"num_fewshot": 0, "limit": 0.05, **CHAT},
    "3-shot chat": {"num_fewshot": 3, "limit": 0.05, **CHAT},
    "5-shot in one turn": {"num_fewshot": 5, "limit": 0.02, **ONE_TURN},
}
REAL_RUNS: dict[str, dict[str, Any]] = {
    "0-shot": {"num_fewshot": 0},
    "1-shot": {"num_fewshot": 1},
    "0-shot chat": {"num_fewshot": 0, **CHAT},
    "1-shot chat": {"num_fewshot": 1, **CHAT},
}


@dataclass(frozen=True)
class Case:
    """One evaluation that both programs run."""

    name: str
    tasks: Sequence[str]
    settings: Mapping[str, Any]
    """Keyword arguments that both `simple_evaluate` functions take."""
    real_model: bool = False
    stock: bool = False
    made_up: bool = False
    """It reads the rows of made_up.py, in place of any real ones."""

    @property
    def file_name(self) -> str:
        """Where lm-eval's results go. Another choice of tasks or settings gets another file."""
        return f"{self.name} {zlib.crc32(repr(self).encode()):08x}.json"


def cases(suites: Sequence[str]) -> Iterator[Case]:
    """The stand-in model covers many documents. The real one covers a few of each kind."""
    built_in = [name for suite in suites for name in BUILT_IN.get(suite, ())]
    if built_in:
        for prompting, settings in STAND_IN_RUNS.items():
            yield Case(f"stand-in, {prompting}", built_in, settings | FEW_RESAMPLES)
    if "lambada_openai" in built_in:
        own_split = {"num_fewshot": 3, **FEW_RESAMPLES}
        yield Case("stand-in, examples from the test split", ["lambada_openai"], own_split)
    if fixed := [name for suite in suites for name in AS_WRITTEN.get(suite, ())]:
        consent = {"confirm_run_unsafe_code": True}
        yield Case("stand-in, shots as written", fixed, {"limit": 60, **consent})
        yield Case("stand-in, shots as written, chat", fixed, {"limit": 10, **consent, **CHAT})
    if "ifeval" in suites:
        yield Case("stand-in, all of IFEval", ["ifeval"], {})
    for suite in filter(STOCK.__contains__, suites):
        limit = {"limit": 10 if suite == "stock-bbh" else 50}
        yield Case(f"{suite}, as written", STOCK[suite], limit, stock=True)
        chat = {"num_fewshot": 2, **limit, **CHAT}
        yield Case(f"{suite}, 2-shot chat", STOCK[suite], chat, stock=True)
    for suite in filter(BY_NAME.__contains__, suites):
        few = {"limit": 3 if suite == "stock-openllm" else 12, "confirm_run_unsafe_code": True}
        if suite == "stock-leaderboard":
            # This comes first, since `datasets` keeps the first shuffle of the choices.
            yield Case(f"{suite}, GPQA alone", ["leaderboard_gpqa_main"], few, made_up=True)
            yield Case(f"{suite}, chat", BY_NAME[suite], few | CHAT, made_up=True)
        yield Case(f"{suite}, as written", BY_NAME[suite], few, made_up=True)
    for task in RULER if "stock-ruler" in suites else ():
        lengths = [768, 1024] if task == RULER[0] else [1024]
        sizing = {"metadata": {"tokenizer": MODEL_ARGS["pretrained"], "max_seq_lengths": lengths}}
        yield Case(f"stock-ruler, {task}", [task], sizing, made_up=True)

    short = ["mmlu_anatomy" if name == "mmlu" else name for name in built_in if name != "wikitext"]
    if short:
        for prompting, settings in REAL_RUNS.items():
            small = {"limit": 2, "gen_kwargs": {"max_gen_toks": 12}}
            yield Case(f"SmolLM2, {prompting}", short, settings | small, real_model=True)
    if "wikitext" in built_in:
        # Its text is the same under every prompting, as the stand-in's cases show.
        yield Case("SmolLM2, whole articles", ["wikitext"], {"limit": 1}, real_model=True)


def stand_in_chat(messages: Sequence[Mapping[str, str]], *, open_new_turn: bool) -> str:
    """The stand-in's chat template, which shows every boundary between messages."""
    turns = "</>".join(f"<{message['role']}>{message['content']}" for message in messages)
    return f"{turns}</><assistant>" if open_new_turn else turns
