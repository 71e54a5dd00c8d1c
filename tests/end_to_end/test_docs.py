"""The examples in the pages on running harness."""

import re
import shutil

import pytest

from harness_config import EvaluatorConfig


@pytest.fixture
def blocks(repo):
    def blocks(page, language):
        text = (repo / "docs" / page).read_text("utf-8")
        found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
        assert found
        return found

    return blocks


def test_the_config(work, blocks):
    work.write("eval.yaml", blocks("config.md", "yaml")[0])
    assert EvaluatorConfig.from_config("eval.yaml").num_fewshot == 2


def test_the_commands(work, blocks, repo):
    shutil.copy(repo / "eval.yaml", work.path)
    for line in blocks("command.md", "sh")[0].splitlines():
        assert work.command(line.removeprefix("harness "))[0] == 0, line


def test_the_python(work, blocks, pytester):
    scripts = [block for block in blocks("python.md", "python") if "transformers" not in block]
    for number, script in enumerate(scripts):
        work.write(f"test_{number}.py", script)
    work.write("test_fixture.py", blocks("pytest.md", "python")[0])
    pytester.runpytest().assert_outcomes(passed=1)
