"""Seeded simulations of the verdicts. `pytest -s` prints their rates."""

import functools

import numpy as np
import pytest

from harness_runner.comparison.changes import Change
from harness_runner.comparison.statistics import McNemar, paired_test
from harness_runner.evaluation.stopping import looks
from harness_runner.gates.drops import DropJudge
from harness_runner.gates.gates import FALSE_ALARM_RATE
from harness_runner.results.intervals import after_stopping
from harness_tasks import Score

WHOLE = 12_000


@pytest.fixture(autouse=True)
def no_advice(monkeypatch):
    """Counting the documents that would settle it takes most of the time."""
    monkeypatch.setattr(DropJudge, "_advice", lambda *_: "")


@functools.cache
def outcome(test, documents, drop, alpha_share, tasks, is_last):
    change = Change(
        metric="acc",
        filter="none",
        higher_is_better=True,
        before=0.6,
        after=0.6 - drop,
        documents=documents,
        test=test,
        is_bounded=True,
        alpha_share=alpha_share,
    )
    judge = DropJudge(
        baseline="", total_documents=WHOLE, is_whole=documents == WHOLE, is_final=is_last
    )
    return judge.test(change, FALSE_ALARM_RATE / tasks, 0.05).outcome


@functools.cache
def schedule(documents, cluster, stop_early):
    """The number of documents and the error share at each look."""
    if not stop_early:
        return [(documents, 1.0)]
    planned = [*looks({"task": [[0] * cluster] * (documents // cluster)})]
    sizes = np.cumsum([len(look.batches["task"]) for look in planned])
    return [(int(size), look.alpha_share) for size, look in zip(sizes, planned, strict=True)]


def simulate(generator, down, up, documents, stop_early, cluster=1, tasks=1):
    """One task's verdict and the documents that it took. A cluster flips mostly as one."""
    steps = generator.choice([-1, 1, 0], documents // cluster, p=[down, up, 1 - down - up])
    steps = np.repeat(steps, cluster)
    if cluster > 1:
        own = generator.choice([-1, 1, 0], documents, p=[down, up, 1 - down - up])
        steps = np.where(generator.random(documents) < 0.8, steps, own)
    for size, share in schedule(documents, cluster, stop_early):
        seen = steps[:size]
        test = McNemar(size, int((seen < 0).sum()), int((seen > 0).sum()))
        if cluster > 1:
            test = paired_test(seen < 0, seen > 0, None, [*(np.arange(size) // cluster)])
        found = outcome(test, size, -seen.mean(), share, tasks, size == documents)
        if found != "inconclusive":
            break
    return found, size


@pytest.mark.parametrize("stop_early", [False, True], ids=["fixed", "early"])
@pytest.mark.parametrize(
    ("cluster", "tasks", "runs"),
    [
        (1, 1, 2000),
        pytest.param(5, 1, 4000, marks=pytest.mark.heavy),
        pytest.param(1, 20, 2000, marks=pytest.mark.heavy),
        pytest.param(5, 20, 1000, marks=pytest.mark.heavy),
    ],
)
def test_at_most_5_percent_of_runs_raise_a_false_alarm(cluster, tasks, runs, stop_early):
    generator = np.random.default_rng(0)
    verdicts = [
        [simulate(generator, 0.05, 0.05, 800, stop_early, cluster, tasks)[0] for _ in range(tasks)]
        for _ in range(runs)
    ]
    rate = np.mean(["regression" in run for run in verdicts])
    print(f" false regressions: {rate:.1%}")
    assert 0 < rate <= 0.05


@pytest.mark.parametrize("stop_early", [False, True], ids=["fixed", "early"])
@pytest.mark.parametrize("cluster", [1, pytest.param(5, marks=pytest.mark.heavy)])
@pytest.mark.parametrize(
    ("down", "up", "documents"), [(0.06, 0, 60), (0.06, 0, 400), (0.16, 0.1, 400), (0.06, 0, 3000)]
)
def test_at_most_5_percent_pass_with_a_drop_of_6_points(down, up, documents, cluster, stop_early):
    """It is one of 20 tasks, so that a regression seldom takes the place of a pass."""
    generator = np.random.default_rng(0)
    found = [
        simulate(generator, down, up, documents, stop_early, cluster, 20)[0] for _ in range(1000)
    ]
    print(f" false passes: {found.count('pass') / 1000:.1%}")
    assert found.count("pass") <= 50


@pytest.mark.parametrize(
    ("down", "up", "expected"),
    [
        (0.184, 0.106, "regression"),
        (0.075, 0.025, "regression"),
        (0.025, 0.025, "pass"),
        (0, 0, "pass"),
    ],
)
def test_a_verdict_takes_a_median_of_at_most_400_of_12000_documents(down, up, expected):
    generator = np.random.default_rng(0)
    verdicts, sizes = zip(
        *(simulate(generator, down, up, WHOLE, True) for _ in range(300)), strict=True
    )
    print(f" median {np.median(sizes):.0f}, mean {np.mean(sizes):.0f}")
    assert np.median(sizes) <= 400
    assert verdicts.count(expected) >= 0.95 * 300


@pytest.mark.parametrize("truth", [0.5, 0.97])
def test_a_score_stays_in_its_interval_at_every_look(truth):
    @functools.cache
    def covers(right, size, share):
        value = right / size
        stderr = (value * (1 - value) / (size - 1)) ** 0.5
        low, high = after_stopping(Score("acc", "none", value, stderr, size, True), share).interval
        return low <= truth <= high

    totals = (np.random.default_rng(0).random((1000, 3000)) < truth).cumsum(axis=1)
    planned = schedule(3000, 1, True)
    assert np.mean([all(covers(run[n - 1], n, s) for n, s in planned) for run in totals]) >= 0.95
