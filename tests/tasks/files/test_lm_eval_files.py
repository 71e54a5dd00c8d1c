import os
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from harness_config import EvaluatorConfig, TaskError
from harness_tasks import BUILTINS, Catalog, load_task, validate


def test_a_helper_imports_the_lm_eval_package_around_it(bench, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    bench.write("lm_eval/__init__.py", "import a_dependency_that_is_absent")
    bench.write("lm_eval/utils.py", "def shout(doc): return doc['q'].upper()")
    bench.write("lm_eval/tasks/x/utils.py", "from lm_eval.utils import shout")
    bench.write("lm_eval/tasks/x/docs.jsonl", '{"q": "q", "a": "a"}')
    path = bench.file("lm_eval/tasks/x/quiz.yaml", doc_to_text="!function utils.shout")
    try:
        task = load_task(Catalog().select_file(path).tasks[0], EvaluatorConfig(), BUILTINS)
        assert task.examples()[0].queries == (("Q",),)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "lm_eval"]:
            del sys.modules[name]


@pytest.mark.heavy
@pytest.mark.skipif("LM_EVAL_TASKS" not in os.environ, reason="run by `nox -s stock`")
def test_nearly_all_of_lm_eval_s_tasks_validate():
    folder, config = Path(os.environ["LM_EVAL_TASKS"]).resolve(), EvaluatorConfig()
    start = time.process_time()
    assert Catalog([folder]).select(["boolq"]).tasks[0].path.is_relative_to(folder)
    print(f"\nOne look-up: {time.process_time() - start:.1f} s")

    start, catalog, reasons = time.process_time(), Catalog([folder]), Counter()
    tasks = [e for e in catalog.entries() if e.kind == "task" and e.path.is_relative_to(folder)]
    print(f"Parsing every file: {time.process_time() - start:.1f} s")
    for entry in tasks:
        try:
            validate(catalog.select([entry.name]).tasks[0], config, BUILTINS)
        except TaskError as error:
            reasons[error.problem] += 1
    passed = len(tasks) - reasons.total()
    print(f"{passed} of {len(tasks)} pass, in {time.process_time() - start:.1f} s")
    print(*(f"{count}: {reason}" for reason, count in reasons.most_common()), sep="\n")
    assert passed >= 13_026 >= 0.99 * len(tasks)  # None that has worked may start to fail.


@pytest.mark.parametrize(
    "line",
    ["from lm_eval.tasks.x import rules", "import lm_eval.tasks.x.rules", "from .rules import a"],
)
def test_validation_warns_of_what_a_helpers_helper_lacks(bench, line):
    bench.write("lm_eval/__init__.py", "")
    bench.write("lm_eval/tasks/x/utils.py", f"{line}\ndef score(doc, results): pass")
    bench.write("lm_eval/tasks/x/rules.py", "from . import utils\nimport absent_detector")
    bench.write("lm_eval/tasks/x/docs.jsonl", '{"q": "q", "a": "a"}')
    path = bench.file("lm_eval/tasks/x/quiz.yaml", process_results="!function utils.score")
    [warning] = validate(Catalog().select_file(path).tasks[0], EvaluatorConfig(), BUILTINS).warnings
    assert warning.endswith(
        'absent_detector, which is not installed: pip install "absent_detector"'
    )
