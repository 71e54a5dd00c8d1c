"""A baseline is never compared with scores that another scorer gave."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest

from harness_config import EvaluatorConfig, TaskError
from harness_runner import evaluate
from tests.runner.quiz import Scripted

SCORER = """\
from . import words

LIMIT = 9


def right(references, predictions):
    return float(same(references[0], predictions[0][:LIMIT]))


def same(target, reply):
    return words.clean(target) == words.clean(reply)


def unused():
    return 1
"""
WORDS = "def clean(text):\n    return text.strip()\n"
OWN_METRIC = "metric_list: [{metric: !function own.right, higher_is_better: true}]"
EVERY = range(40)


def rewrite(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def edit_results(file, change):
    stored = json.loads(file.read_text())
    change(stored)
    file.write_text(json.dumps(stored))


def as_first_release(run, **values):
    """Takes out of the results what 0.2.0 did not save, and puts in the scores it gave."""

    def change(stored):
        for task in stored["harness"]["tasks"]:
            task.pop("scoring_hashes", None)
            task.pop("scorer_version", None)
            for score in task["scores"]:
                score["value"] = values.get(score["metric"], score["value"])

    edit_results(run.files[0], change)


@pytest.fixture
def edit(project, extend, monkeypatch):
    """The quiz has a scorer of its own. An edit takes effect as in a new process."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("tasks/own.py").write_text(SCORER)
    Path("tasks/words.py").write_text(WORDS)
    extend(OWN_METRIC)

    def edit(file, old, new):
        rewrite(f"tasks/{file}", old, new)
        for name, module in list(sys.modules.items()):
            if str(project) in str(vars(module).get("__file__")):
                del sys.modules[name]
                vars(sys.modules.get(name.partition(".")[0], module)).pop(Path(file).stem, None)

    return edit


@pytest.mark.parametrize(
    "change",
    [
        ("own.py", "float(same(references[0], predictions[0][:LIMIT]))", "1.0"),
        ("own.py", "== words.clean(reply)", "is not None"),
        ("own.py", "LIMIT = 9", "LIMIT = 8"),
        ("words.py", "text.strip()", "''"),
    ],
)
def test_an_edited_scorer_makes_the_baseline_stale(run, edit, harness, change):
    run(save="main")
    edit(*change)
    verdict = run(EVERY, baseline="main").verdicts["quiz"]
    assert verdict.outcome == "stale"
    assert "the code of own.right has changed" in verdict.message
    run(EVERY, save="new")
    assert "the code of own.right has changed" in harness("compare main new")[1]
    harness("rescore main --include_path tasks -o anew")
    assert run(baseline="anew").passed


@pytest.mark.parametrize(
    "change",
    [
        ("own.py", "reply):\n", 'reply):\n    """Why."""\n\n    # How.\n'),
        ("own.py", "(references, predictions)", "(\n    references,\n    predictions,\n)"),
        ("own.py", "return 1", "return 2"),
        ("words.py", "text.strip()", "(text.strip())  # Both ends."),
    ],
)
def test_comments_layout_and_unused_functions_do_not_count(run, edit, change):
    run(save="main")
    edit(*change)
    assert run(baseline="main").passed


def test_an_edit_during_a_run_is_not_taken_for_the_code_that_scored_it(run, edit):
    class Editing(Scripted):
        def respond(self, requests):
            rewrite("tasks/own.py", "== words.clean(reply)", "is not None")
            return super().respond(requests)

    config = EvaluatorConfig(tasks="quiz", include_path="tasks", output_path="a", log_samples=True)
    evaluate(config, backend=Editing({}, "scripted"))
    assert run(EVERY, baseline="a").verdicts["quiz"].outcome == "stale"


def test_the_digest_is_the_same_on_every_python(run, edit):
    edit("own.py", "LIMIT = 9", "LIMIT = 9\nclass Word:\n    text = f'{LIMIT!r:>4}'")
    assert run().tasks["quiz"].scoring_hashes["own.right"] == "11971805992ca632"


@pytest.mark.parametrize(
    ("folder", "outcome"), [("lib", "stale"), ("tasks/.venv/site-packages", "pass")]
)
def test_the_projects_modules_count_and_libraries_do_not(run, edit, monkeypatch, folder, outcome):
    Path(folder).mkdir(parents=True)
    module = Path("tasks/words.py").rename(f"{folder}/words_{outcome}.py")
    monkeypatch.syspath_prepend(Path(folder).resolve())
    edit("own.py", "from . import words", f"import {module.stem} as words")
    run(save="main")
    edit(f"../{module}", "strip", "lstrip")
    assert run(baseline="main").verdicts["quiz"].outcome == outcome


PLUGIN = """\
from harness_tasks import Filter, Metric

def right(outcome):
    return float(outcome.prediction in outcome.targets)

def harness_metrics():
    return {"right": Metric(right)}

def harness_filters():
    return {"tidy": Filter(lambda draws, doc: draws[0].strip())}
"""


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("in outcome.targets", "is not None", "the metric right"),
        ("draws[0].strip()", "doc['answer']", "the filter tidy"),
    ],
)
def test_an_edited_plugin_makes_the_baseline_stale(run, extend, old, new, name):
    def plugins(file, text):
        Path(file).write_text(text)
        spec = importlib.util.spec_from_file_location("plugin", Path(file).resolve())
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return [module]

    extend("metric_list: [{metric: right}]\nfilter_list: [{name: x, filter: [{function: tidy}]}]")
    run(save="main", plugins=plugins("first.py", PLUGIN))
    assert run(baseline="main", plugins=plugins("moved.py", PLUGIN)).passed
    edited = plugins("edited.py", PLUGIN.replace(old, new))
    message = run(EVERY, baseline="main", plugins=edited).verdicts["quiz"].message
    assert f"the code of {name} has changed" in message


def test_a_baseline_without_digests_serves_until_its_scorer_is_edited(run, edit):
    as_first_release(run(save="main"))
    assert run(baseline="main").passed
    assert run(EVERY, baseline="main").verdicts["quiz"].outcome == "regression"
    edit("own.py", "== words.clean(reply)", "is not None")
    assert run(EVERY, baseline="main").verdicts["quiz"].outcome == "stale"


def test_its_replies_show_an_edit_in_a_module_that_the_scorer_imports(run, edit, harness):
    as_first_release(run([3, 5], save="main"))
    edit("words.py", "text.strip()", "''")
    cause = "right scores the same reply differently in 2 documents, such as document 3"
    assert cause in run(EVERY, baseline="main", save="new").verdicts["quiz"].message
    assert cause in harness("compare main new")[1]


def test_a_median_that_was_taken_in_another_way_is_stale(run, extend, harness):
    extend("metric_list: [{metric: exact_match, aggregation: median}]")
    as_first_release(run(range(20), save="main"), exact_match=1.0)
    verdict = run(range(20), baseline="main", save="new").verdicts["quiz"]
    assert verdict.outcome == "stale"
    assert "its replies scored 1.0000 on exact_match, and score 0.5000 today" in verdict.message
    assert "exact_match was aggregated differently" in harness("compare main new")[1]


def test_an_unsafe_scorer_is_not_replayed_without_consent(run, edit, extend):
    extend("unsafe_code: true")
    as_first_release(run(save="main", confirm_run_unsafe_code=True))
    edit("words.py", "    return", "    open('ran', 'w').close()\n    return")
    with pytest.raises(TaskError, match="confirm_run_unsafe_code"):
        run(baseline="main")
    assert not Path("ran").exists()


def test_lm_evals_baseline_with_other_options_is_stale(run, extend, harness, lm_eval_run):
    extend("metric_list: [{metric: exact_match, ignore_case: true}]")
    verdict = run(baseline=lm_eval_run).verdicts["quiz"]
    assert verdict.outcome == "stale"
    assert "the metric exact_match is defined differently" in verdict.message
    harness(f"rescore {lm_eval_run} --include_path tasks -o anew")
    assert run(baseline="anew").passed


@pytest.mark.parametrize(("test", "outcome"), [("==", "pass"), (">=", "stale")])
def test_lm_evals_saved_source_is_held_against_the_scorer(run, extend, lm_eval_run, test, outcome):
    source = "def mark(doc, replies):\n    return {'exact_match': replies[0] == doc['answer']}\n"
    (file,) = lm_eval_run.glob("*/results*")
    edit_results(file, lambda stored: stored["configs"]["quiz"].update(process_results=source))
    Path("tasks/own.py").write_text(source.replace("==", test) + "# A comment.\n")
    extend("process_results: !function own.mark")
    assert run(baseline=lm_eval_run).verdicts["quiz"].outcome == outcome


def test_an_array_that_lm_eval_saved_as_text_is_no_change(extend, harness, lm_eval_run):
    extend("\nmetric_list: [{metric: acc}, {metric: brier_score}]", "pick")
    (samples,), (results,) = lm_eval_run.glob("*/samples_pick*"), lm_eval_run.glob("*/results*")
    rewrite(samples, '["acc"]', '["acc", "brier_score"], "brier_score": [1, "[0.1192 0.8808]"]')
    rewrite(samples, '[1, "[0.1192 0.8808]"], "acc": 0.0', '[0, "[0.1192 0.8808]"], "acc": 0.0')
    rewrite(results, '"acc,none"', '"brier_score,none": 0.4092156, "acc,none"')
    run = "run --model dummy --include_path tasks --tasks pick -s -o new"
    assert "Stale" not in harness(f"{run} --baseline {lm_eval_run}")[1]
    assert "differently" not in harness(f"compare {lm_eval_run} new")[1]


def test_lm_evals_values_must_come_back(run, lm_eval_run):
    (file,) = lm_eval_run.glob("*/samples_quiz*")
    file.write_text(file.read_text().replace('"exact_match": 0.0', '"exact_match": 1.0', 1))
    message = run(baseline=lm_eval_run).verdicts["quiz"].message
    assert "exact_match scores the same reply differently in 1 document" in message
