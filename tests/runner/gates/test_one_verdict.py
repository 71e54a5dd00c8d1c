"""Findings are saved as data, and every reader of them gives the same verdict."""

import csv
import json
import random
import re
from pathlib import Path

import pytest

from harness_runner import evaluate, load_run
from harness_runner.results.verdicts import Rule
from tests.runner.quiz import QUIZ, Scripted, answer_to, write_quiz


@pytest.fixture
def advice(harness):
    def of(runs):
        assert harness(f"report {runs} -o r.html")[0] == 0
        return re.search(r'id="advice".*?<h2>([\w ]+?) ?<', Path("r.html").read_text(), re.S)[1]

    return of


def test_findings_are_saved_with_their_rule_figures_and_documents(run):
    run(save="main")
    rules = {"quiz": {"exact_match": {"max_drop": 0.1}}}
    results = run(range(3, 9), baseline="main", expect=rules, save="new")
    assert load_run("new").verdicts == results.verdicts
    (found,) = results.verdicts["quiz"].findings
    assert (found.outcome, found.cause) == ("regression", "breaks_rule")
    assert found.rule == Rule("exact_match", "none", "max_drop", 0.1)
    assert (found.figures.before, found.figures.value) == (1, 0.85)
    assert found.documents == {"quiz": (3, 4, 5, 6, 7, 8)}


def test_a_verdict_saved_without_findings_still_opens(run, advice):
    run(save="main")
    file = run(range(20), baseline="main", save="new").files[0]
    stored = json.loads(file.read_text())
    del stored["harness"]["tasks"][0]["verdict"]["findings"]
    file.write_text(json.dumps(stored))
    assert load_run("new").verdicts["quiz"].message.startswith("Regression: quiz")
    assert advice("main new") == "Do not ship"


def test_rescore_judges_again_or_gives_no_verdict(run, extend, harness, advice):
    extend("metric_list: [{metric: exact_match, ignore_case: true}]")
    shouting = {number: answer_to(number).upper() for number in range(40)}
    assert run(replies=shouting, expect={"quiz": {"exact_match": {"min": 0.9}}}, save="a").passed
    Path("tasks/quiz.yaml").write_text(QUIZ.format(name="quiz"))
    assert "Passed" not in harness("rescore a --include_path tasks --output_path b")[1]
    assert (load_run("b").verdicts, advice("b")) == ({}, "Cannot tell")
    rule = '{"quiz":{"exact_match":{"min":0.9}}}'
    assert harness(f"rescore a --include_path tasks --expect {rule}")[0] == 1


def test_the_report_is_no_surer_than_the_gate(run, extend, advice):
    extend("cluster: topic")
    run(limit=4, save="a")
    run(limit=4, replies={1: "maybe"}, save="b")
    run(limit=4, replies={1: "perhaps"}, save="c")
    assert run(limit=4, replies={1: "perhaps"}, baseline="b").verdicts["quiz"].outcome != "pass"
    assert advice("b c") == "Cannot tell"


def test_the_report_is_no_stricter_than_the_rule_against_the_same_baseline(run, advice):
    run(save="main")
    assert run(
        range(9), baseline="main", expect={"quiz": {"exact_match": {"max_drop": 0.3}}}, save="new"
    ).passed
    assert advice("main new") == "Ship"


@pytest.mark.parametrize(
    "gates", [{}, {"expect": {"quiz": {"exact_match": {"min": 0.5}}}}], ids=str
)
def test_a_run_that_another_clearly_beats_is_not_shipped(run, advice, gates):
    write_quiz(100)
    for name, wrong in {"a": 67, "b": 20, "c": 17, "d": 42}.items():
        run(range(wrong), save=name, **gates)
    assert (advice("a b c d"), advice("a b d c")) == ("Do not ship", "Ship")


def test_a_rule_is_not_met_by_a_sample_that_cannot_show_it(run):
    write_quiz(2000)
    run(limit=200, save="main")
    for rule, outcome in [({}, "inconclusive"), ({"tolerance": 0.05}, "pass")]:
        expect = {"quiz": {"exact_match": {"min_recovery": 0.99} | rule}}
        verdict = run([1], limit=200, baseline="main", expect=expect).verdicts["quiz"]
        assert (verdict.outcome, "meets" in verdict.message) == (outcome, False)


@pytest.mark.parametrize(("options", "best"), [({}, "yes"), ({"scale": [1, 5]}, "Score: 5")])
def test_an_unclear_judge_counts_against_both_runs_and_helps_neither(project, options, best):
    write_quiz(300)
    metric = {"metric": "judge", "prompt": "{{question}} {{reply}}"} | options
    Path("tasks/quiz.yaml").write_text(
        QUIZ.format(name="quiz") + f"metric_list: [{json.dumps(metric)}]"
    )

    def judge(prompt):
        is_unclear = "Zzz" in str(prompt) or random.Random(str(prompt)).random() < 0.02
        return "Hard to say." if is_unclear else best

    def outcome(model, **more):
        settings = {"tasks": "tasks/quiz.yaml", "judge_model_args": {"revision": "1"}}
        verdicts = evaluate(model, judge_model=judge, **settings, **more).verdicts
        return verdicts and verdicts["quiz"].outcome

    outcome(lambda prompt: "Yes", output_path="main", log_samples=True)
    assert outcome(lambda prompt: "Surely", baseline="main") == "pass"
    evasive = lambda prompt: "Zzz" if prompt.endswith("1:") else "Yes"  # noqa: E731
    assert outcome(evasive, baseline="main") == "regression"


@pytest.mark.parametrize("change", [{"limit": 30}, {"num_fewshot": 1}], ids=str)
def test_nothing_is_asked_for_a_baseline_that_is_stale_from_the_start(
    run, monkeypatch, caplog, change
):
    run(tasks="exam", save="main")
    monkeypatch.setattr(Scripted, "respond", lambda *_: pytest.fail("a request was sent"))
    results = run(tasks="exam", baseline="main", report="r.html", **change)
    assert "Cannot tell" in Path("r.html").read_text()
    assert {verdict.outcome for verdict in results.verdicts.values()} == {"stale"}
    assert [*results.verdicts] == ["quiz", "other", "exam"]
    assert "quiz is not evaluated, as its baseline is stale" in caplog.text


@pytest.mark.parametrize(
    ("settings", "partial"),
    [({}, "False"), ({"subset": 50}, "True"), ({"stop_early": True}, "True")],
    ids=str,
)
def test_the_csv_marks_every_score_over_a_part(run, harness, settings, partial):
    write_quiz(200)
    run(tasks="exam", expect={"exam": {"exact_match": {"min": 0.5}}}, save="a", **settings)
    rows = [*csv.DictReader(harness("compare a --format csv")[1].splitlines())]
    assert [row["partial"] for row in rows] == [partial] * 3


PICTURES = """\
import os

import numpy


class Note:
    def __init__(self, text):
        self.text = text


class Picture(Note):
    def tobytes(self):
        return bytes([self.text])


def add(doc):
    shade = int(os.environ["SHADE"])
    return doc | {"extra": COLUMN}
"""


@pytest.mark.parametrize("column", ["[Picture(shade)]", "Note(shade)", "numpy.array([shade, 1])"])
def test_a_column_of_objects_is_compared_by_content(run, extend, monkeypatch, column):
    Path("tasks/own.py").write_text(PICTURES.replace("COLUMN", column))
    extend("process_doc: !function own.add")
    monkeypatch.setenv("SHADE", "1")
    run(save="main")
    assert run(baseline="main").passed
    monkeypatch.setenv("SHADE", "2")
    assert "the content differs for 40" in run(baseline="main").verdicts["quiz"].message
