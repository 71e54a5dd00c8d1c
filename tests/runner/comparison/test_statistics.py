"""The tests' error rates by seeded simulation, and their arithmetic against scipy's."""

import functools
import json
import math
from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness_config import EvaluatorConfig
from harness_runner.comparison.statistics import McNemar, averaged, margin, paired_test
from harness_runner.evaluation.stopping import looks
from harness_runner.gates.gates import Gates
from harness_runner.results.intervals import after_stopping, score_interval
from harness_tasks import BUILTINS, Catalog, Score


@pytest.fixture
def fails(run):
    """Whether the gate of one task among `tasks` fails, by how many documents went each way."""

    def build(documents, tasks):
        rows = [{"number": 4 * n + 1, "answer": "yes", "topic": ""} for n in range(documents)]
        Path("tasks/quiz.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        numbers, half = [row["number"] for row in rows], documents // 2
        before = run(numbers[half:], save="main").tasks["quiz"]
        inverse = run(numbers[:half]).tasks["quiz"].samples
        (spec,) = Catalog([Path("tasks")]).select(["quiz"]).tasks
        others = [attrs.evolve(spec, task=f"task{n}") for n in range(1, tasks)]
        selection = attrs.evolve(Catalog().select([]), tasks=(spec, *others))
        gates = Gates(EvaluatorConfig(baseline="main"), selection, BUILTINS)

        @functools.cache
        def verdict(down, up):
            end = documents - up
            samples = inverse[:down] + before.samples[down:end] + inverse[end:]
            score = attrs.evolve(before.scores[0], value=(half - down + up) / documents)
            judged = gates.judge_task(attrs.evolve(before, samples=samples, scores=(score,)))
            assert judged.outcome in ("pass", "inconclusive", "regression")
            return judged.outcome == "regression"

        return np.vectorize(verdict)

    return build


def flips(documents, down, up, size):
    drawn = np.random.default_rng(0).multinomial(documents, [down, up, 1 - down - up], size)
    return drawn[..., 0], drawn[..., 1]


def test_at_most_5_percent_of_runs_of_20_tasks_raise_a_false_alarm(fails):
    alarms = fails(400, tasks=20)(*flips(400, 0.05, 0.05, (5000, 20)))
    rate = alarms.any(axis=1).mean()
    print(f"false alarms: {rate:.1%}")
    assert 0.01 < rate <= 0.05


def test_a_2_point_drop_on_1319_documents_is_caught_90_percent_of_the_time(fails):
    rate = fails(1319, tasks=1)(*flips(1319, 0.035, 0.015, 1000)).mean()
    print(f"detected: {rate:.1%}")
    assert rate >= 0.9


@pytest.mark.heavy
@pytest.mark.parametrize("documents", [3, 10, 100])
def test_the_t_test_holds_its_error_rate_on_few_documents(documents):
    generator, alarms = np.random.default_rng(0), 0
    for _ in range(1000):
        test = paired_test(*generator.lognormal(size=(2, documents)))
        alarms += test.difference < 0 and test.p_value <= 0.05
    print(f"false alarms: {alarms / 1000:.1%}")
    assert alarms <= stats.binom.ppf(0.99, 1000, 0.05)


@given(st.integers(0, 60), st.integers(1, 60), st.integers(0, 100))
def test_mcnemar_is_the_exact_binomial_test(up, more, rest):
    down = up + more
    test = paired_test([1] * down + [0] * up + [1] * rest, [0] * down + [1] * up + [1] * rest)
    assert test.p_value == pytest.approx(stats.binomtest(up, up + down, alternative="less").pvalue)


@pytest.mark.parametrize("step", [1, 0.7], ids=["right or wrong", "any mean"])
@pytest.mark.parametrize(
    ("documents", "down", "up"), [(40, 0.1, 0.1), (40, 0.3, 0.1), (400, 0.05, 0.02), (400, 0.1, 0)]
)
def test_a_95_percent_interval_covers_the_true_difference_about_that_often(
    documents, down, up, step
):
    @functools.cache
    def covers(fell, rose):
        rest = [0] * (documents - fell - rose)
        test = paired_test([step] * fell + [0] * rose + rest, [0] * fell + [step] * rose + rest)
        low, high = test.limits(0.025)
        return low <= (up - down) * step <= high

    assert 0.935 <= np.mean([*map(covers, *flips(documents, down, up, 4000))]) <= 0.99


@pytest.mark.parametrize("truth", [0.5, 0.97])
def test_a_score_stays_in_its_interval_at_every_look(truth):
    @functools.cache
    def covers(right, size, share):
        value = right / size
        stderr = (value * (1 - value) / (size - 1)) ** 0.5
        low, high = after_stopping(Score("acc", "none", value, stderr, size, True), share).interval
        return low <= truth <= high

    totals = (np.random.default_rng(0).random((1000, 3000)) < truth).cumsum(axis=1)
    planned = [*looks({"task": [[0]] * 3000})]
    sizes = np.cumsum([len(look.batches["task"]) for look in planned])
    steps = [(int(size), look.alpha_share) for size, look in zip(sizes, planned, strict=True)]
    assert np.mean([all(covers(run[n - 1], n, s) for n, s in steps) for run in totals]) >= 0.95


@given(st.integers(0, 20), st.integers(40, 2000))
def test_the_bound_on_a_drop_is_near_the_exact_binomial_one(down, documents):
    exact = stats.binomtest(down, documents, alternative="less").proportion_ci().high
    bound = down / documents + margin(McNemar(documents, down, 0), 0.05, -1, 1)
    assert 0.99 * exact <= bound <= 1.1 * exact


def test_a_mean_gets_the_paired_t_test():
    before, noise = np.random.default_rng(0).normal(size=(2, 200))
    after = before + noise / 10 - 0.01
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert paired_test(before, after).limits(0.025) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("loss", [10, 1000])
def test_a_perplexity_that_explodes_is_significant(loss):
    before, noise = np.random.default_rng(0).normal(-3, 3, size=(2, 12))
    perplexity = BUILTINS.aggregations["perplexity"].value
    test = paired_test([*before], [*(before + noise - loss)], perplexity)
    assert test.p_value < 0.001
    assert test.limits(0.025)[0] > 0


def test_an_unweighted_group_is_not_pooled():
    small, large = McNemar(10, 5, 0), McNemar(990, 0, 20)
    assert averaged([small, large], [0.01, 0.99]) == McNemar(1000, 5, 20)
    assert averaged([small, large], [0.5, 0.5]).difference == pytest.approx(-0.25 + 10 / 990)


@given(st.integers(0, 50), st.integers(2, 50))
def test_a_proportion_gets_wilsons_interval(right, wrong):
    total = right + wrong
    stderr = math.sqrt(right / total * wrong / total / (total - 1))
    expected = stats.binomtest(right, total).proportion_ci(method="wilson")
    assert score_interval(right / total, stderr, total) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("aggregate", [None, lambda values: float(np.exp(np.mean(values)))])
def test_rounding_that_leans_one_way_is_no_change(aggregate):
    losses = np.random.default_rng(0).uniform(1, 5, 500)
    assert paired_test([*losses], [*losses * (1 + 1e-6)], aggregate).p_value == 1
    assert paired_test([*losses], [*losses * (1 + 1e-3)], aggregate).p_value < 1e-6
