import os
import re
import sys
import tomllib

import pytest

from harness_config import EvaluatorConfig, TaskError
from harness_tasks import BUILTINS, Catalog, load_task, validate


def test_a_helper_imports_the_lm_eval_package_around_it(bench, monkeypatch):
    def imported():
        return [name for name in sys.modules if name.partition(".")[0] == "lm_eval"]

    for name in imported():  # An earlier test may have used the installed one.
        monkeypatch.delitem(sys.modules, name)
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
        for name in imported():
            del sys.modules[name]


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


def test_a_helper_that_rewords_a_failed_import_still_names_the_package(bench):
    reworded = "try:\n import tinyBenchmarks\nexcept ImportError:\n raise ModuleNotFoundError('no')"
    bench.write("utils.py", f"{reworded}\ndef score(doc, results): pass")
    [warning] = bench.validate(process_results="!function utils.score").warnings
    assert 'imports tinyBenchmarks, which is not installed: pip install "git+' in warning
    with pytest.raises(TaskError, match="needs tinyBenchmarks, which is not installed: pip"):
        bench.task(process_results="!function utils.score")


def test_a_helper_is_refused_under_an_antlr_that_would_make_it_score_0(bench, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "4.13.2")
    bench.write("utils.py", "# Needs antlr4-python3-runtime==4.11\ndef score(doc, results): pass")
    with pytest.raises(TaskError, match=r"runtime 4\.11, not 4\.13\.2: pip install"):
        bench.validate(process_results="!function utils.score")


@pytest.fixture
def installed(bench, monkeypatch):
    """A folder that stands for an installed lm-eval's tasks."""
    folder = bench.folder / "site" / "tasks"
    for name in ("boolq", "babi_extra", "piqa", "mine"):
        bench.file(f"site/tasks/{name}.yaml", task=name, tag="theirs")
    bench.write("site/tasks/both.yaml", "group: both\ntask: [boolq, piqa]")
    bench.file("mine/quiz.yaml")
    monkeypatch.chdir(bench.folder)
    monkeypatch.setattr("harness_tasks.files.installed.lm_eval_tasks", lambda: folder)
    return folder


@pytest.mark.parametrize(
    ("pattern", "theirs", "ours"),
    [
        ("boolq", ["boolq"], []),
        ("bool*", ["boolq"], []),
        ("both", ["boolq"], ["piqa"]),
        ("piq*", [], ["piqa"]),
        ("mine", [], ["quiz"]),
    ],
)
def test_lm_eval_s_names_come_after_all_others(installed, pattern, theirs, ours):
    specs = Catalog().select([pattern]).tasks
    assert [spec.name for spec in specs if installed in spec.path.parents] == theirs
    assert [spec.name for spec in specs if installed not in spec.path.parents] == ours


def test_a_built_in_name_reads_none_of_lm_eval_s_files(installed, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    Catalog().select(["piqa", "ai2_arc", "babi*"])
    assert listed and str(installed) not in listed


def test_without_lm_eval_an_unknown_name_gets_the_command_that_installs_the_extra(repo):
    project = tomllib.loads((repo / "packages/harness-tasks/pyproject.toml").read_text())["project"]
    [extra] = project["optional-dependencies"]["lm-eval"]
    with pytest.raises(TaskError, match=re.escape(f'pip install "{extra}"')):
        Catalog().select(["boolq"])


def test_validation_imports_lm_eval_s_helpers_offline_unless_a_run_follows(installed, bench):
    downloads = "import socket\nsocket.getaddrinfo('127.0.0.1', 80)\ndef score(doc, results): pass"
    bench.write("site/tasks/utils.py", downloads)
    bench.write("site/tasks/docs.jsonl", '{"q": "q", "a": "a"}')
    path = bench.file("site/tasks/quiz.yaml", process_results="!function utils.score")
    (spec,), config = Catalog().select_file(path).tasks, EvaluatorConfig()
    with pytest.raises(TaskError, match="validation is offline"):
        validate(spec, config, BUILTINS)
    assert validate(spec, config, BUILTINS, will_run=True).with_data
