"""HumanEval and MBPP with a chat model's replies."""

import pytest
from pyarrow import parquet

from harness_config import HarnessError
from harness_runner import evaluate
from harness_tasks import BUILTINS


@pytest.fixture(autouse=True)
def sandbox():
    if reason := BUILTINS.metrics["run_code"].unavailable():
        pytest.skip(reason)


@pytest.mark.parametrize("task", ["humaneval", "mbpp"])
def test_fenced_replies_are_refused_with_the_chat_tasks_name(hub, task):
    reply = "Here it is:\n\n```python\nimport math\ndef f():\n    pass\n```"
    with pytest.raises(HarnessError, match=f"Run {task}_chat instead"):
        evaluate(
            lambda prompt: reply,
            tasks=task,
            dataset_root=hub,
            limit=2,
            confirm_run_unsafe_code=True,
        )


@pytest.mark.parametrize("limit", [3, pytest.param(None, marks=pytest.mark.heavy)])
def test_mbpps_own_solutions_pass_in_a_chat(hub, limit):
    docs = parquet.read_table(hub / "google-research-datasets/mbpp/test.parquet").to_pylist()
    code = {"\n".join(doc["test_list"]): doc["code"] for doc in docs}

    def chat(prompt):
        tests = prompt.partition("```python\n")[2].rpartition("\n```")[0]
        return f"So:\n```python\n{code[tests]}\n```\nTry:\n```python\n{tests}\n```"

    run = evaluate(
        chat, tasks="mbpp_chat", dataset_root=hub, limit=limit, confirm_run_unsafe_code=True
    )
    assert run.score("mbpp_chat", "pass@1").value == 1
