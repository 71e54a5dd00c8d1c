"""What the released code itself writes opens whole, and its stored responses are still used."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness_runner import evaluate, load_run, load_runs
from harness_runner.cli.main import main
from tests.models.api.conftest import server  # noqa: F401

pytestmark = pytest.mark.heavy
ROOT = Path(__file__).resolve().parents[2]
RELEASES = {"0.2.0": "16fe356", "0.3.0": "5352d2e"}
DATA = "dataset_path: csv\ndataset_kwargs: {data_files: {test: q.csv}}\ntest_split: test\n"
DATA += "doc_to_text: q\n"
TASKS = {
    "said": "doc_to_target: a\ngeneration_kwargs: {until: [.], max_gen_toks: 4}\n",
    "chosen": "output_type: multiple_choice\ndoc_to_choice: [fine, bad]\ndoc_to_target: 0\n",
    "judged": "doc_to_target: a\ngeneration_kwargs: {until: [.]}\nmetric_list: [{metric: judge}]\n",
}
DOCUMENTS = 20


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """Runs a release's own command, and gives its exit code."""
    folder, commit = tmp_path_factory.mktemp("release"), RELEASES[request.param]
    source = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if source.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-xC", folder], input=source.stdout, check=True)

    def command(line):
        path = os.pathsep.join(map(str, folder.glob("packages/*/src")))
        words = [sys.executable, "-m", "harness_runner", *shlex.split(line)]
        return subprocess.run(words, env=os.environ | {"PYTHONPATH": path}).returncode

    command.version = request.param
    return command


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("q.csv").write_text("q,a\n" + "".join(f"Is {n} well?,fine\n" for n in range(DOCUMENTS)))
    for name, keys in TASKS.items():
        Path(f"{name}.yaml").write_text(f"task: {name}\n{DATA}{keys}")


def cached(run):
    return {name: (task.counts.cached, task.counts.responses) for name, task in run.tasks.items()}


def test_a_local_model_s_store_results_and_baseline(release):
    from huggingface_hub import snapshot_download

    name = "distilbert/distilgpt2"
    files = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    shutil.copytree(files, "folder", copy_function=shutil.copyfile)
    for model in (name, "folder"):
        out, tasks = f"out_{Path(model).name}", "said.yaml,chosen.yaml"
        assert release(f"-a pretrained={model},dtype=float32 -t {tasks} -c db -o {out} -s") == 0
    for model in (name, "folder"):
        out, arguments = f"out_{Path(model).name}", f"pretrained={model},dtype=float32"
        run = evaluate("hf", model_args=arguments, tasks=tasks, use_cache="db", baseline=out)
        assert cached(run) == {"said": (20, 20), "chosen": (40, 40)}
        assert run.passed
        old = load_run(out)
        assert all(
            old.tasks[n].samples[3].answers == t.samples[3].answers for n, t in run.tasks.items()
        )
        assert main(f"rescore {out} -t {tasks}".split()) == 0
        evaluate("dummy", tasks=tasks, use_cache="db")  # It brings the file to today's format.


def test_a_server_s_unfinished_run_resumes(release, server):  # noqa: F811
    server.script = lambda body: server.refuses(400) if "Is 7" in str(body) else server.says("fine")
    arguments = f"model=m,base_url={server.url}"
    line = f"-M local-chat-completions -a {arguments} --apply_chat_template -t said.yaml -o out"
    assert release(line) == 2
    server.script = lambda body: server.says("fine")
    run = evaluate(
        "local-chat-completions", model_args=arguments, tasks="said.yaml", output_path="out"
    )
    assert cached(run) == {"said": (19, 20)}
    assert not [*Path("out").rglob(".resume*")]


def test_a_sweep_and_a_judge(release, server):  # noqa: F811
    if release.version == "0.2.0":
        pytest.skip("it had neither")
    server.script = lambda body: server.says("Yes")
    judge = {
        "judge_model": "local-chat-completions",
        "judge_model_args": f"model=j,base_url={server.url}",
    }
    line = "-M dummy --sweep reply=fine,bad -t judged.yaml -o out -s "
    line += " ".join(f"--{key} {value}" for key, value in judge.items())
    assert release(line) == 0
    assert [len(run.tasks["judged"].samples) for run in load_runs("out")] == [DOCUMENTS] * 2
    server.calls.clear()
    assert main([*line.split(), "--stored_responses", "reuse"]) == 0
    assert not server.bodies
    settings = {"model_args": "reply=fine", "tasks": "judged.yaml", "baseline": "out/fine"}
    assert evaluate("dummy", **settings, **judge).passed


def test_a_baseline_whose_replies_are_now_read_otherwise_is_stale(release):
    line = "-M dummy -a reply=<answer>fine</answer> -t said.yaml"
    assert release(f"{line} -o old -s") == 0
    assert main(f"{line} --baseline old".split()) == 3
    assert main(["rescore", "old", "-t", "said.yaml", "-o", "new"]) == 0
    assert main(f"{line} --baseline new".split()) == 0
