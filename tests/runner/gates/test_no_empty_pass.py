"""A broken model does not pass, or ship, on evidence that is missing."""

import json
import re
from pathlib import Path

import pytest

from harness_runner import evaluate
from harness_runner.evaluation.sweeps import job_name
from tests.runner.quiz import QUIZ, Scripted, write_quiz

ALL = range(40)


def found(results, name="quiz"):
    first = results.verdicts[name].findings[0]
    return first.outcome, first.cause


def rule(name="quiz", metric="exact_match", **bounds):
    return {name: {metric: bounds}}


def advice():
    section = re.search(r'<section id="advice".*?</section>', Path("r.html").read_text(), re.S)[0]
    return " ".join(re.sub("<[^>]+>", " ", section).split())


@pytest.fixture
def judged(project):
    """The judge repeats the reply, so the replies in `said` are its verdicts."""

    def run(options, said, **settings):
        metric = {"metric": "judge", "prompt": "{{question}} <{{reply}}>"} | options
        text = QUIZ.format(name="quiz") + f"metric_list: [{json.dumps(metric)}]"
        Path("tasks/quiz.yaml").write_text(text)
        return evaluate(
            backend=Scripted(dict(enumerate(said)), "scripted"),
            tasks="tasks/quiz.yaml",
            judge_model=lambda prompt: "Verdict: " + re.search("<(.*?)>", str(prompt))[1],
            log_samples=True,
            **{"output_path": "new"} | settings,
        )

    return run


@pytest.mark.parametrize(
    ("options", "best", "bound"),
    [
        ({"scale": [1, 5], "higher_is_better": False}, "1", {"max": 1.5}),
        ({"verdicts": {"mild": 1, "grave": 3}, "higher_is_better": False}, "mild", {"max": 1.5}),
        ({"verdicts": {"fine": 0, "bad": -1}}, "fine", {"min": -0.1}),
    ],
)
def test_an_unrated_document_has_the_worst_declared_value(judged, options, best, bound):
    judged(options, [best] * 40, output_path="main")
    said, expect = [best] + ["hm"] * 39, rule(metric="judge", **bound)
    assert found(judged(options, said, baseline="main")) == ("regression", "significant_drop")
    assert found(judged(options, said, expect=expect)) == ("error", "meets_bound_by_loss")
    assert judged(options, [best] * 39 + ["hm"], expect=expect).passed


@pytest.mark.parametrize("rest", ["no", "hm"])
def test_a_mostly_unscored_baseline_proves_nothing(judged, rest):
    judged({}, ["yes"] * 4 + ["eh"] * 36, output_path="main")
    results = judged({}, ["yes"] * 4 + [rest] * 36, baseline="main")
    assert found(results) == ("inconclusive", "baseline_unscored")


@pytest.mark.parametrize(
    ("if_wrong", "higher", "bound", "causes"),
    [
        ("None", False, {"max": 1.5}, ["documents_lost", "meets_bound_by_loss"]),
        ("float('inf')", True, {"min": 8}, ["not_finite", "not_finite"]),
    ],
)
def test_a_value_of_no_known_range_is_an_error(run, extend, if_wrong, higher, bound, causes):
    Path("tasks/own.py").write_text(
        f"def mark(references, predictions):\n"
        f"    return 1.0 if references == predictions else {if_wrong}\n"
    )
    extend(f"metric_list: [{{metric: !function own.mark, higher_is_better: {higher}}}]")
    run(save="main")
    gates = [{"baseline": "main"}, {"expect": rule(metric="mark", **bound)}]
    assert [found(run([1], **gate)) for gate in gates] == [("error", cause) for cause in causes]


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize("owner", ["quiz", "exam"])
def test_a_relative_rule_leaves_slices_tested(run, owner, stop_early):
    write_quiz(400)
    rows = Path("tasks/quiz.jsonl").read_text().replace('"a"', '"rare"', 20)
    Path("tasks/quiz.jsonl").write_text(rows)
    run(tasks=owner, save="main")
    gates = {"baseline": "main", "expect": rule(owner, min_recovery=0.9), "stop_early": stop_early}
    assert found(run(range(20), tasks=owner, **gates)) == ("regression", "collapse")


@pytest.mark.parametrize("owner", ["quiz", "exam"])
def test_a_relative_rule_leaves_the_other_scores_tested_for_a_collapse(run, extend, owner):
    metrics = "{metric: exact_match, ignore_case: true}, {metric: exact_match, name: strict}"
    for task in ("quiz", "other"):
        extend(f"metric_list: [{metrics}]", task)
    run(tasks=owner, save="main")
    gates = {"tasks": owner, "baseline": "main", "expect": rule(owner, max_drop=0.01)}
    shouting = [(n, "YES") for n in ALL if n % 4]
    assert found(run(replies=shouting, **gates)) == ("regression", "collapse")
    assert run(replies=shouting[:7], **gates).passed


def test_the_rule_of_a_group_whose_members_are_named_is_not_dropped_silently(run, caplog):
    run(ALL, tasks="quiz,other", expect=rule("exam", min=0.5))
    assert "expect.exam is not applied" in caplog.text


def test_a_run_that_lacks_a_task_or_was_followed_by_a_crash_is_not_shipped(run, harness):
    run(tasks="quiz,other", save="both")
    run(save="main")
    run(save="new")
    harness("report both new -o r.html")
    assert re.match("Cannot tell.*not evaluated on other", advice())
    harness("report main new -o r.html")
    assert advice().startswith("Ship")
    run(save="new")
    newest = max(Path("new").glob("*/results_*.json"))
    newest.write_text(newest.read_text().replace('"complete"', '"failed"'))
    harness("report main new -o r.html")
    assert re.match(f"Cannot tell.*no complete result from {newest.name}", advice())


@pytest.mark.parametrize(
    ("labels", "answer"),
    [("step2 step1", "Ship . step2"), ("step1 step2 step3", "Cannot tell.* from step3")],
)
def test_a_sweep_and_its_folder_give_one_answer(project, harness, labels, answer):
    entries = {
        "step1": {"model_args": {"reply": "no"}},
        "step2": {"model_args": {"reply": "yes"}},
        "step3": {"model": "local-completions"},  # It lacks its arguments.
    }
    sweep = [{"label": label, **entries[label]} for label in labels.split()]
    config = {"model": "dummy", "tasks": "tasks/quiz.yaml", "expect": rule(min=0.5), "sweep": sweep}
    Path("eval.yaml").write_text(json.dumps(config))
    harness("run --config eval.yaml --output_path out --log_samples --report r.html")
    assert re.match(answer, advice())
    harness("report out -o r.html")
    assert re.match(answer, advice())


def test_a_labels_escape_codes_are_escaped_in_an_items_name():
    assert job_name("quiz", "\x1b[31mred").isprintable()
