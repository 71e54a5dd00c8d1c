"""`stop_early`, through each interface."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_runner import make_table
from harness_runner.evaluation.stopping import looks
from tests.runner.quiz import write_quiz
from tests.runner.workspace import SUMS

SIZE = 1500


def some(share):
    return random.Random(1).sample(range(SIZE), int(share * SIZE))


@pytest.fixture
def early(run):
    write_quiz(SIZE)
    run(save="main", tasks="exam")
    return lambda *wrong, **more: run(*wrong, **{"baseline": "main", "stop_early": True} | more)


def ids(results, task="quiz"):
    return [sample.example.doc_id for sample in results.tasks[task].samples]


@pytest.mark.parametrize(("share", "outcome"), [(0, "pass"), (0.3, "regression")])
def test_it_stops_at_a_verdict_and_is_marked_as_partial(early, share, outcome):
    results = early(some(share), save="new")
    assert (results.verdicts["quiz"].outcome, len(ids(results))) == (outcome, 100)
    assert ids(results) == ids(early()) != ids(early(seed=1))
    score = results.score("quiz", "exact_match")
    assert score.interval[0] < min(score.value - 2 * score.stderr, 1 - share) <= score.interval[1]
    table = make_table(results)
    assert "stopped early, after 100 of 1500 documents" in table
    assert f"{score.interval[0]:.4f} to {score.interval[1]:.4f}" in table
    assert json.loads(results.files[0].read_text())["results"]["quiz"]["partial"]


def test_it_goes_on_until_it_can_tell_and_then_equals_a_whole_run(early, run):
    results = early(some(0.002), tolerance=0.002)
    assert (results.passed, results.stopped_early) == (True, False)
    assert results.tasks["quiz"].scores == run(some(0.002)).tasks["quiz"].scores


def test_a_groups_tasks_advance_together_and_take_its_pass(early):
    results = early(tasks="exam")
    assert results.passed
    assert [task.documents for task in results.tasks.values()] == [50, 50]
    assert results.score("exam", "exact_match").interval


def test_a_groups_pass_does_not_cut_short_a_members_own_bound(early):
    results = early([3, 5], tasks="exam", expect={"quiz": {"exact_match": {"min": 0.999}}})
    assert results.verdicts["quiz"].outcome == "regression"


@pytest.mark.parametrize(("bound", "outcome"), [(0.5, "pass"), (0.9, "regression")])
def test_a_fixed_bound_needs_no_baseline(early, bound, outcome):
    results = early(
        some(0.3),
        baseline=None,
        expect={"quiz": {"exact_match": {"min": bound}}},
        tasks="quiz,other",
    )
    assert results.verdicts["quiz"].outcome == outcome
    assert [task.stopped_early for task in results.tasks.values()] == [True, False]


def test_whole_clusters_are_drawn(early, extend):
    Path("tasks/own.py").write_text("def story(doc):\n    return doc['number'] // 5\n")
    extend("cluster: !function own.story")
    drawn = Counter(doc_id // 5 for doc_id in ids(early()))
    assert set(drawn.values()) == {5}
    assert 59 < len(drawn) < SIZE / 5  # Fewer stories could hide a drop of 5 points.


def test_a_prompt_that_was_not_reached_still_makes_the_baseline_stale(early):
    unseen = min(set(range(SIZE)) - set(ids(early())))
    data = Path("tasks/quiz.jsonl")
    data.write_text(data.read_text().replace(f'"number": {unseen},', '"number": 9999,'))
    assert early().verdicts["quiz"].outcome == "stale"


def test_a_partial_run_never_becomes_the_baseline(early):
    assert early(save="main").passed
    assert early(save="main").passed
    early(save="partial")
    assert "the baseline stopped early" in early(baseline="partial").verdicts["quiz"].message


def test_a_saved_partial_run_gives_the_same_verdict_again(early, harness):
    message = early(some(0.3), save="new").verdicts["quiz"].message
    assert message in harness("rescore new --include_path tasks --baseline main")[1]
    assert harness("compare main new")[0] == harness("report main new")[0] == 0


@given(
    st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=300), min_size=1, max_size=3),
    st.booleans(),
)
def test_the_looks_cover_every_document_once_and_spend_the_error_rate_once(tasks, by_size):
    def clusters(sizes):
        positions = iter(range(sum(sizes)))
        return [[next(positions) for _ in range(size)] for size in sizes]

    planned = [*looks({name: clusters(sizes) for name, sizes in enumerate(tasks)}, by_size)]
    assert sum(look.alpha_share for look in planned) == pytest.approx(1)
    for name, sizes in enumerate(tasks):
        assert [p for look in planned for p in look.batches[name]] == [*range(sum(sizes))]


@pytest.fixture
def gated(work):
    work.documents(400)
    work.task("sums", SUMS, doc_to_text="First.\nQ: {{a}}+{{b}}\nA:")
    work.evaluate(output_path="main", log_samples=True)
    work.take("asked")
    work.write(
        "run.yaml",
        Path("run.yaml").read_text()
        + "baseline: main\nstop_early: true\nlog_samples: true\noutput_path: python",
    )
    assert work.evaluate().passed
    return work.outcome("python"), sorted(work.take("asked"))


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=str)
def test_pytest_asks_the_same_documents_once(work, pytester, gated, workers):
    result = pytester.runpytest_subprocess(
        *workers, "--eval-config=run.yaml", "--eval-output-path=out"
    )
    result.assert_outcomes(passed=4)
    assert (work.outcome("out"), sorted(work.take("asked"))) == gated
    assert work.results("out")["n-samples"]["odd"]["effective"] == 50


def test_it_resumes(work, gated, monkeypatch):
    last = gated[0]["samples"]["odd"][0]["doc_id"]
    with monkeypatch.context() as patch:
        patch.setenv("FAULT", f"interrupt:Is {last} odd")
        assert work.command("-C run.yaml -o out")[0] == 130
    assert work.command("-C run.yaml -o out")[0] == 0
    assert (work.outcome("out"), sorted(work.take("asked"))) == gated


def test_an_inconclusive_task_or_group_fails_under_pytest(work, pytester):
    work.documents(400)
    work.evaluate(output_path="main", log_samples=True, limit=4)
    words = (
        "--eval-config=run.yaml",
        "--eval-baseline=main",
        "--eval-limit=4",
        "--eval-model-args=weights=2",
    )
    result = pytester.runpytest(*words, "--eval-tasks=choices")
    result.assert_outcomes(failed=3)  # On four documents, a member may also have collapsed.
    result.stdout.fnmatch_lines(["Inconclusive: 3 of 3 gates*", "FAILED groups::choices*"])
    pytester.runpytest(*words, "--eval-tasks=choices", "-k", "odd").assert_outcomes(failed=1)
