"""Command lines from public model cards and repositories, with another model and size.

The model is `--model`, `--device`, `pretrained` and any arguments that only vLLM takes.
"""

import re
import shlex

import pytest

from benchmarks.parity.made_up import with_made_up_data
from harness_runner.cli.main import main

pytestmark = pytest.mark.heavy

HF = "--model hf --model_args pretrained=MODEL"
CHAT = "--apply_chat_template --fewshot_as_multiturn"
COMMANDS = {
    # Red Hat's model cards.
    f"{HF},dtype=auto,add_bos_token=True --tasks openllm --write_out --batch_size auto "
    "--output_path output_dir --show_config": "truthfulqa_gen",
    f"{HF},dtype=auto,add_bos_token=False {CHAT} --tasks leaderboard --batch_size auto": "leaderb",
    # Scripts, READMEs and bug reports on GitHub.
    f"{HF},dtype=bfloat16,max_length=4096,trust_remote_code=True "
    "--tasks niah_single_1,niah_single_2,niah_single_3 "
    """--metadata='{"max_seq_lengths":[2048,4096]}' """
    "--batch_size auto --trust_remote_code": "niah",
    f"run {HF},trust_remote_code=True,dtype=float16,max_length=4096 --tasks niah_single_1 "
    """--batch_size 1 --metadata '{"max_seq_lengths":[4096]}' --output_path ctx4096""": "niah",
    f"{HF} --tasks gsm8k_cot_llama --log_samples --output_path ./llama_lora_gsm8k --batch_size 64 "
    f"--trust_remote_code --confirm_run_unsafe_code {CHAT}": "gsm8k_cot_llama",
    f"{HF},dtype=bfloat16 --tasks humaneval --batch_size 1 --output_path humaneval "
    "--confirm_run_unsafe_code": "humaneval",
    f"{HF},dtype=float16,parallelize=True --tasks wikitext,arc_easy --batch_size 4 --log_samples "
    "--output_path results/lm_eval/rtn": "wikitext",
    f"{HF} --tasks mmlu,hellaswag,arc_challenge,gsm8k,truthfulqa_mc2 --batch_size 8 "
    "--output_path results/base.json": "truthfulqa_mc2",
    f"{HF} --tasks openbookqa,arc_easy,winogrande,hellaswag,arc_challenge,piqa,boolq": "boolq",
    f"{HF} --tasks swde --batch_size 32 --log_samples --output_path output/based-360m": "swde",
}
"""With the start of a name that must have a score."""


@pytest.mark.parametrize(("command", "name"), COMMANDS.items(), ids=COMMANDS.values())
def test_it_runs(command, name, hub, small_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(with_made_up_data(hub, tmp_path))
    words = shlex.split(command.replace("MODEL", str(small_model)))
    assert main([*words, "--limit", "1", "--gen_kwargs", "max_gen_toks=4"]) == 0
    assert re.search(rf"^\| {name}.* \d+\.\d{{4}} \|", capsys.readouterr().out, re.MULTILINE)
