"""What kept programs from a fair verdict is counted under the table."""

import json

import pytest

from harness_runner import evaluate, load_run
from harness_runner.display.notes import notes_on_tasks
from harness_tasks import BUILTINS

REPLIES_AND_TESTS = [
    ("x = 1", "assert x == 1"),
    ("x = 2", "assert x == 1"),
    ("import time; time.sleep(30)", "assert x == 1"),
    ("import socket; socket.socket()", "assert x == 1"),
    ("import multiprocessing; multiprocessing.Pool(2)", "assert x == 1"),
    ("pass", "def check():\n    assert x == 1"),
    ("```python\nx = 1\n```", "assert x == 1"),
]
TASK = """
task: code
dataset_path: code.jsonl
doc_to_text: reply
doc_to_target: tests
repeats: 2
metric_list: [{metric: run_code, timeout: 1}]
"""


def test_time_outs_and_denials_are_counted_by_document_and_saved(tmp_path):
    if reason := BUILTINS.metrics["run_code"].unavailable():
        pytest.skip(reason)
    rows = (json.dumps({"reply": reply, "tests": tests}) for reply, tests in REPLIES_AND_TESTS)
    (tmp_path / "code.jsonl").write_text("\n".join(rows))
    (task := tmp_path / "code.yaml").write_text(TASK)
    run = evaluate(
        lambda prompt: prompt,
        tasks=str(task),
        confirm_run_unsafe_code=True,
        output_path=tmp_path / "out",
    )
    assert run.score("code", "run_code").value == pytest.approx(1 / 7)
    assert [*notes_on_tasks([load_run(run.files[0]).tasks["code"]])] == [
        "code: the program timed out for 1 of 7 documents.",
        "code: the sandbox denied the program something for 2 of 7 documents.",
        "code: the task's tests proved nothing for 1 of 7 documents, which score 0. Their notes"
        " say what to change.",
        "code: the code was in a fence for 1 of 7 documents. The filter code_block reads that.",
    ]
