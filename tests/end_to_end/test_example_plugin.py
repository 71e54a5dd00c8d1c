"""examples/plugin, installed with pip and as a conftest.py."""

import shutil
import subprocess
import sys

import pytest

from harness_runner import evaluate


@pytest.fixture
def example(work, repo, monkeypatch):
    monkeypatch.setenv("SCORE_LOG", "scores.log")
    return shutil.copytree(repo / "examples" / "plugin", work.path / "plugin")


def test_installed(work, example, monkeypatch):
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", "site", example], check=True)
    monkeypatch.syspath_prepend(work.path / "site")
    assert work.command("--model parrot --tasks plugin/whereabouts.yaml")[0] == 0
    assert work.take("scores") == ["parrot whereabouts contains 0.75"]


def test_as_a_conftest(work, example, pytester):
    (example / "harness_example.py").rename(example / "conftest.py")
    pytester.runpytest(".", "--eval-model=parrot", "--ignore=tasks", "--ignore=run.yaml")
    assert work.take("scores") == ["parrot whereabouts contains 0.75"]


def test_a_sink_that_fails_costs_no_result(work):
    class Plugin:
        def harness_sinks(self):
            return [lambda run: 1 / 0, received.append]

    received = []
    run = evaluate(work.config(output_path="out"), plugins=[Plugin()])
    assert run.passed
    assert "failed: ZeroDivisionError" in run.notices[0]
    assert received[0].files == run.files
    assert work.results("out")["status"] == "complete"
