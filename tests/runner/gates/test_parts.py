"""A member, a slice or a few large clusters cannot hide in a sound whole."""

import json
from pathlib import Path

import pytest

from tests.runner.quiz import QUIZ, answer_to

LARGE, SMALL = range(1500), range(2000, 2030)


def write(file, numbers, topic=lambda number: "a"):
    rows = ({"number": n, "answer": answer_to(n), "topic": topic(n)} for n in numbers)
    Path("tasks", file).write_text("".join(json.dumps(row) + "\n" for row in rows))


def outcomes(results):
    return {name: verdict.outcome for name, verdict in results.verdicts.items()}


@pytest.fixture
def exam(run):
    """The member `other` has 2% of the group's documents."""
    write("quiz.jsonl", LARGE)
    write("other.jsonl", SMALL)
    Path("tasks/other.yaml").write_text(QUIZ.format(name="other").replace("quiz.j", "other.j"))
    run(tasks="exam", save="main")
    return lambda wrong, **more: run(wrong, **{"tasks": "exam", "baseline": "main"} | more)


@pytest.mark.parametrize("rule", [None, {"max_drop": 0.05}, {"min_recovery": 0.9}], ids=str)
def test_a_small_member_that_collapses_is_a_regression(exam, rule):
    gates = {"stop_early": True, "expect": rule and {"exam": {"exact_match": rule}}}
    for seed in range(2):
        assert outcomes(exam(SMALL, seed=seed, **gates))["other"] == "regression"
    sound = exam([], **gates)
    assert (sound.passed, sound.tasks["quiz"].stopped_early) == (True, True)


def test_a_member_takes_its_groups_pass_only_if_its_collapse_is_ruled_out(exam):
    (taken, *_) = exam(SMALL[:3]).verdicts["other"].findings
    assert (taken.outcome, taken.cause, taken.subject) == ("pass", "passed_with_group", "exam")
    write("other.jsonl", SMALL[:3])
    exam([], baseline=None, save="few")
    found = outcomes(exam(SMALL, baseline="few"))
    assert found == {"quiz": "pass", "other": "inconclusive", "exam": "pass"}


@pytest.mark.parametrize("rule", [{"max_drop": 0.11}, {"tolerance": 0.05}], ids=str)
def test_a_members_own_rule_decides_for_it(exam, rule):
    part = {"other": list(range(25))}
    exam([], baseline=None, samples=part, save="part")
    results = exam(
        SMALL[:2], baseline="part", samples=part, expect={"other": {"exact_match": rule}}
    )
    assert outcomes(results) == {"quiz": "pass", "other": "inconclusive", "exam": "pass"}


def test_a_few_large_clusters_are_not_missed(run, extend):
    write("quiz.jsonl", range(700), lambda n: f"large{n % 3}" if n < 105 else str(n))
    Path("tasks/quiz.yaml").write_text(QUIZ.format(name="quiz").replace("breakdown", "cluster"))
    run(save="main")
    for seed in range(4):
        assert not run(range(105), baseline="main", stop_early=True, seed=seed).passed
        bound = {"quiz": {"exact_match": {"min": 0.9}}}
        assert not run(range(105), expect=bound, stop_early=True, seed=seed).passed


def test_a_slice_that_may_have_collapsed_forbids_an_early_pass(run):
    write("quiz.jsonl", LARGE, lambda n: "rare" if n < 20 else "common")
    run(save="main")
    for seed in range(3):
        verdict = run(range(20), baseline="main", stop_early=True, seed=seed).verdicts["quiz"]
        assert verdict.outcome == "regression"


def test_a_collapsed_slice_is_a_regression_though_the_task_gained_elsewhere(run):
    run(range(20, 40), save="main")
    verdict = run(range(20), baseline="main").verdicts["quiz"]
    assert verdict.message.startswith("Regression: quiz exact_match has collapsed for topic a\n")
    assert verdict.findings[0].documents == {"quiz": tuple(range(20))}
