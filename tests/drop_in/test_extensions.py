"""lm-eval's backends and helpers work here, and so do the models and filters added to it."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness_config import HarnessError
from harness_runner import evaluate
from harness_runner.cli.main import main

pytestmark = pytest.mark.heavy

SCRIPT = """
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM
from harness_runner import cli_evaluate

@register_model("mine")
class Mine(HFLM):
    pass

cli_evaluate()
print("The script goes on.")
"""
FILTER = """
from lm_eval.api.filter import Filter
from lm_eval.api.registry import register_filter

@register_filter("last_word")
class LastWord(Filter):
    def __init__(self, suffix):
        self.suffix = suffix
    def apply(self, resps, docs):
        return [[reply.split()[-1] + self.suffix for reply in draws] for draws in resps]

def text(doc):
    return doc["q"]
"""


def task(folder, **keys):
    rows = [{"q": f"Say {word}", "a": f"{word}!"} for word in ("red", "green")]
    (folder / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    keys = {"task": "t", "dataset_path": "d.jsonl", "doc_to_text": "q", "doc_to_target": "a"} | keys
    (folder / "t.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return str(folder / "t.yaml")


def test_a_script_with_a_subclass_of_hflm_ports_by_one_import(small_model, tmp_path):
    file = task(tmp_path, output_type="loglikelihood", doc_to_target="' {{a}}'")
    (tmp_path / "script.py").write_text(SCRIPT)
    flags = ["--model", "mine", "--model_args", f"pretrained={small_model}", "--tasks", file]
    command = [sys.executable, tmp_path / "script.py", *flags, "--output_path", tmp_path / "out"]
    assert subprocess.check_output(command, text=True).endswith("The script goes on.\n")
    [saved] = (tmp_path / "out").rglob("results_*.json")
    ours = evaluate(model_args={"pretrained": str(small_model)}, tasks=[file]).tasks["t"].scores[0]
    theirs = json.loads(saved.read_text())["results"]["t"]["perplexity,none"]
    assert theirs == pytest.approx(ours.value, rel=1e-3)


def test_lm_eval_s_anthropic_backend_gets_the_chat_and_leaks_no_key(tmp_path, monkeypatch):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"content": [{"type": "text", "text": "red!"}]}')

    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-made-up-for-a-test")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        arguments = {"model": "m", "base_url": f"http://127.0.0.1:{server.server_port}/v1/messages"}
        settings = {"apply_chat_template": True, "output_path": tmp_path / "out"}
        run = evaluate(
            model="anthropic-chat", model_args=arguments, tasks=[task(tmp_path)], **settings
        )
        server.shutdown()
    assert run.tasks["t"].scores[0].value == 0.5
    assert {call["messages"][0]["content"][0]["text"] for call in asked} == {"Say red", "Say green"}
    assert not any(b"sk-made-up" in file.read_bytes() for file in tmp_path.rglob("out/**/*.*"))


def test_a_backend_that_lacks_its_package_says_so(small_model, tmp_path, capsys):
    flags = ["--model", "openvino", "--model_args", f"pretrained={small_model}"]
    assert main([*flags, "--tasks", task(tmp_path)]) == 2
    assert "optimum" in capsys.readouterr().err


def test_a_filter_that_a_helper_registers(tmp_path):
    (tmp_path / "utils.py").write_text(FILTER)
    steps = "[{name: n, filter: [{function: last_word, suffix: '!'}, {function: take_first}]}]"
    file = task(tmp_path, doc_to_text="!function utils.text", filter_list=steps)
    assert main(["validate", "--tasks", file]) == 0
    assert evaluate(model=lambda prompt: prompt, tasks=[file]).tasks["t"].scores[0].value == 1


def test_ruler_has_a_score_for_each_length_that_ran(small_model):
    sizing = {"tokenizer": str(small_model), "max_seq_lengths": [512, 768]}
    picked = {"niah_single_1": [0, 500]}
    run = evaluate(
        model=lambda prompt: prompt, tasks=["niah_single_1"], metadata=sizing, samples=picked
    )
    scores = run.tasks["niah_single_1"].scores
    assert [(s.metric, s.value, s.scored) for s in scores] == [("512", 1, 1), ("768", 1, 1)]


def test_a_helper_gets_squad_s_metrics_where_transformers_has_none():
    assert main(["validate", "--tasks", "coqa,record"]) == 0


def test_validation_names_a_missing_package_and_its_command(capsys):
    assert main(["validate", "--tasks", "tinyArc"]) == 2
    assert "needs tinyBenchmarks, which is not installed: pip install" in capsys.readouterr().err


def test_a_registered_filter_wins_over_ours_and_a_vote_is_no_draw(tmp_path, monkeypatch):
    from lm_eval.api.registry import filter_registry

    monkeypatch.setattr(filter_registry, "_objs", dict(filter_registry._objs))
    code = FILTER.replace("last_word", "answer_number").replace("in draws]", "in draws[-1:]]")
    (tmp_path / "voting.py").write_text(code)
    steps = "[{function: answer_number, suffix: '!'}, {function: take_first}]"
    keys = {"doc_to_text": "!function voting.text", "repeats": 3}
    file = task(tmp_path, filter_list=f"[{{name: last, filter: {steps}}}]", **keys)
    scores = evaluate(lambda prompt: prompt, tasks=file).tasks["t"].scores
    assert [(score.metric, score.value) for score in scores] == [("exact_match", 1)]


def test_a_model_cannot_act_on_a_task_s_name_that_it_is_not_given(tmp_path):
    class ByTask:
        def generate_until(self, requests):
            return ["red!" if request.task_name == "t" else "" for request in requests]

    with pytest.raises(HarnessError, match="only `args`, and no `task_name`"):
        evaluate(ByTask(), tasks=task(tmp_path))
