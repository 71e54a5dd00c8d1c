"""The committed project installs, and works, in clean environments outside the checkout."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytestmark = pytest.mark.heavy

MAIN_JOB = "model_args: pretrained=distilbert/distilgpt2\ntasks: babi_fresh\nsubset: 8\n"


class Environment:
    def __init__(self, folder, repo):
        self.folder, self.pins = folder, repo / "requirements.txt"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def run(self, program, *words):
        command = [self.folder / "venv" / "bin" / program, *words]
        env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, *what):
        self.run(
            "pip", "install", "--no-compile", "-c", self.pins, "--report", "report.json", *what
        )
        installed = json.loads((self.folder / "report.json").read_bytes())["install"]
        ours = [one for one in installed if one["metadata"]["name"].startswith("harness")]
        assert all(one["download_info"]["url"].startswith("file:") for one in ours)
        assert all(one["is_direct"] for one in ours)

    def has(self, module):
        script = f"import importlib.util as u; print(bool(u.find_spec({module!r})))"
        return self.run("python", "-c", script) == "True\n"

    def runs_the_main_job(self):
        (self.folder / "eval.yaml").write_text(MAIN_JOB)
        assert "mmlu_anatomy" in self.run("harness", "ls")
        assert "0 checked without" in self.run("harness", "validate", "--config", "eval.yaml")
        output = self.run("pytest", "--eval-config", "eval.yaml")
        return "answer_match" in output and "1 passed" in output


@pytest.fixture
def environment(tmp_path, repo):
    return Environment(tmp_path, repo)


@pytest.fixture(scope="module")
def wheels(repo, tmp_path_factory):
    """Each is built from its own source distribution."""
    dist = tmp_path_factory.mktemp("dist")
    for package in repo.glob("packages/*"):
        subprocess.run([sys.executable, "-m", "build", "-n", "-o", dist, package], check=True)
    return {
        wheel.name.split("-")[0].removeprefix("harness_"): wheel for wheel in dist.glob("*.whl")
    }


class ChatServer(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": "garden"}
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


def test_from_git(environment, repo):
    environment.install(f"git+file://{repo}")
    assert environment.runs_the_main_job()


def test_config_then_models_alone(environment, wheels):
    environment.install(wheels["config"])
    (environment.folder / "eval.yaml").write_text(MAIN_JOB)
    config = "from harness_config import EvaluatorConfig as C; config = C.from_config('eval.yaml')"
    assert environment.run("python", "-c", f"{config}; print(config.subset)") == "8\n"

    environment.install(wheels["models"])
    ask = "BACKENDS['dummy'](config).respond([Generate('a', Decoding())])"
    script = f"{config}; from harness_models import *; print(next({ask})[1].text)"
    assert environment.run("python", "-c", script) == "lol\n"
    assert not any(map(environment.has, ["datasets", "torch"]))


def test_tasks_alone_then_a_server_then_the_main_job(environment, wheels):
    environment.install(wheels["config"], wheels["tasks"])
    script = """
from harness_config import EvaluatorConfig
from harness_tasks import BUILTINS, Catalog, load_task
[spec] = Catalog().select(["babi_fresh"]).tasks
print(load_task(spec, EvaluatorConfig(limit=1), BUILTINS).examples()[0].queries[0][0])
"""
    assert environment.run("python", "-c", script).startswith("Passage: ")
    assert not any(map(environment.has, ["transformers", "torch"]))

    environment.install(f"{wheels['models']}[api]", wheels["runner"])
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatServer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"model=any,base_url=http://127.0.0.1:{server.server_port}/v1"
        flags = ["-M", "local-chat-completions", "-a", address, "--apply_chat_template"]
        assert "answer_match" in environment.run("harness", *flags, "-t", "babi_fresh", "-L", "4")
        server.shutdown()
    assert not environment.has("torch")

    environment.install(f"{wheels['models']}[hf]")
    assert environment.runs_the_main_job()
