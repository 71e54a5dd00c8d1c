"""Two processes under torchrun and `accelerate launch`, in a network that has only loopback."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from huggingface_hub import snapshot_download

from tests.runner.workspace import DATA

pytestmark = pytest.mark.heavy
OFFLINE = ("unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && "$@"', "sh")
TORCHRUN = "torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
ACCELERATE = (
    "accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1"
    " --num_machines 1 --mixed_precision no --dynamo_backend no"
)
# Each rank notes what it is asked. After a response, rank 1 runs the code in $RANK_FAULT.
PROLOGUE = """
import json, os, sys, time
import scripted
from harness_models.ranks import backend, group
from harness_runner import *
from harness_runner.cli.main import main

RANK, respond = int(os.environ["RANK"]), scripted.Scripted.respond
backend.PATIENCE_SECONDS = 2

def noted(self, requests):
    while RANK == 0 and not os.path.exists("rank1.log"):
        time.sleep(0.05)  # Or it would have answered all before rank 1 is up.
    for index, response in respond(self, requests):
        scripted._note(f"rank{RANK}.log", repr(requests[index]))
        yield index, response
        if RANK == 1:
            exec(os.environ.get("RANK_FAULT", ""))

scripted.Scripted.respond = noted
"""


@pytest.fixture
def launch(work):
    def run(script, launcher=TORCHRUN, **variables):
        work.write("script.py", PROLOGUE + script)
        command = [*OFFLINE, sys.executable, "-m", *shlex.split(launcher), "script.py"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"} | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    work.documents(40)
    return run


def command(line):
    return f"sys.exit(main({shlex.split(line)}))"


@pytest.mark.parametrize("launcher", [TORCHRUN, ACCELERATE], ids=["torchrun", "accelerate"])
def test_the_ranks_share_a_sweep_and_one_writes_it(work, launch, launcher):
    line = "-C run.yaml --sweep weights=1,2 -s -o"
    done = launch(command(f"{line} shared"), launcher)
    assert done.returncode == 0, done.stderr
    first, second = work.take("rank0"), work.take("rank1")
    work.take("asked")
    _, table, _ = work.command(f"{line} alone")
    assert first and second and sorted(first + second) == sorted(work.take("asked"))
    assert done.stdout.count(table.splitlines()[2]) == 1
    assert len([*work.path.glob("shared/*/results_*")]) == 2
    assert all(work.outcome(f"shared/{n}") == work.outcome(f"alone/{n}") for n in (1, 2))


@pytest.fixture
def folder():
    files = ["*.json", "*.txt", "model.safetensors"]
    return snapshot_download("distilbert/distilgpt2", allow_patterns=files)


def test_from_python_with_a_real_model_and_calls_that_one_rank_makes(work, launch, folder):
    script = f"""
given = dict(model_args="pretrained={folder}", tasks="odd,sums", include_path="tasks")
given["gen_kwargs"] = "max_gen_toks=4"
import torch.distributed
torch.distributed.init_process_group("gloo")
if RANK == 0:
    evaluate("dummy", tasks="odd", include_path="tasks")
from harness_models.hf.backend import HFBackend
own = HFBackend.respond
def respond(self, requests):
    scripted._note(f"rank{{RANK}}.log", "")
    while not os.path.exists("rank1.log"):
        time.sleep(0.05)
    return own(self, requests)
HFBackend.respond = respond
mapping = simple_evaluate("hf", **given, output_path="shared")
scores = [evaluate("hf", **given).score("odd", "acc").value, mapping and [*mapping["results"]]]
torch.distributed.barrier()
group.PATIENCE_SECONDS = 0.1
if RANK == 1:
    scores.append(len(evaluate("dummy", tasks="big", include_path="tasks").tasks["big"].samples))
json.dump(scores, open(f"{{RANK}}.json", "w"))
"""
    done = launch(script)
    assert done.returncode == 0, done.stderr
    given = {"model": "hf", "model_args": {"pretrained": folder}, "gen_kwargs": "max_gen_toks=4"}
    alone = work.evaluate(**given, tasks="odd,sums", output_path="alone", log_samples=True)
    score = alone.score("odd", "acc").value
    returned = [json.loads((work.path / f"{rank}.json").read_text()) for rank in (0, 1)]
    assert returned == [[score, ["odd", "sums"]], [score, None, 40]]
    ours, theirs = ([s["resps"] for s in work.samples(o, "sums")] for o in ("shared", "alone"))
    assert ours == theirs


def test_lm_eval_s_own_models_as_a_class_and_as_an_object(work, launch, folder):
    pytest.importorskip("lm_eval")
    text = {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "{{a}} {{b}}",
    }
    work.task("text", DATA | text)
    script = f"""
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM

@register_model("mine")
class Mine(HFLM): ...

given = dict(tasks="text", include_path="tasks", limit=16)
found = [simple_evaluate("mine", "pretrained={folder}", **given)]
model = Mine(pretrained="{folder}", device="cpu")
model._rank, model._world_size = RANK, 2  # As it sets them itself where there are GPUs.
found.append(simple_evaluate(model, **given))
scores = [one and one["results"]["text"]["bits_per_byte,none"] for one in found]
json.dump(scores, open(f"{{RANK}}.json", "w"))
"""
    done = launch(script, ACCELERATE_USE_CPU="true")
    assert done.returncode == 0, done.stderr
    alone = work.evaluate(model="hf", model_args={"pretrained": folder}, tasks="text", limit=16)
    score = pytest.approx(alone.score("text", "bits_per_byte").value, rel=1e-4)
    returned = [json.loads((work.path / f"{rank}.json").read_text()) for rank in (0, 1)]
    assert returned == [[score, score], [None, None]]


def test_a_gate_that_stops_early_gives_one_process_s_verdict(work, launch):
    work.documents(400)
    work.command("-C run.yaml -t sums -s -o base")
    broken = json.dumps({"reply": {"text": "x"}})
    line = f"-C run.yaml -t sums --baseline base --stop_early -a '{broken}' -s -o"
    done = launch(command(f"{line} shared"))
    code, _, _ = work.command(f"{line} alone")
    assert (code, done.returncode, "Regression" in done.stdout) == (1, 1, True)
    assert work.outcome("shared") == work.outcome("alone")
    assert work.results("shared")["n-samples"]["sums"]["effective"] < 400


@pytest.mark.parametrize("fault", ["os._exit(9)", "1 / 0"])
def test_a_rank_that_fails_ends_the_run_and_the_same_command_resumes(work, launch, fault):
    script = command("-C run.yaml -t sums -s -o shared")
    failed = launch(script, RANK_FAULT=f"time.sleep(1.5); {fault}", PAUSE="0.2")
    assert failed.returncode != 0 and "| sums" not in failed.stdout
    assert ("rank 1: ZeroDivisionError" in failed.stderr) == (fault == "1 / 0")
    work.take("asked")
    assert launch(script).returncode == 0
    assert len(work.take("asked")) < 40
    work.command("-C run.yaml -t sums -s -o alone")
    assert work.outcome("shared") == work.outcome("alone")


def test_rank_0_takes_over_from_a_rank_that_leaves_without_an_error(work, launch):
    done = launch(command("-C run.yaml -t sums -s -o shared"), RANK_FAULT="os._exit(0)")
    work.command("-C run.yaml -t sums -s -o alone")
    assert (done.returncode, work.outcome("shared")) == (0, work.outcome("alone"))
