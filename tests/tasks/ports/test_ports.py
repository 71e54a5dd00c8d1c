"""Our own code for parts of lm-eval's tasks. `nox -s parity` compares it with lm-eval's."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_config import TaskError
from harness_tasks.ports import squad
from harness_tasks.ports.ruler import TokenCounter, WordPairs
from harness_tasks.scoring.checkers.code import RUN_CODE

WORDS = st.lists(st.text("ab- ", min_size=1, max_size=3), min_size=1, max_size=6)


@given(WORDS, WORDS)
def test_word_pairs_are_the_sorted_list_of_them_all(adjectives, nouns):
    pairs = WordPairs(adjectives, nouns)
    listed = sorted({f"{adjective}-{noun}" for adjective in adjectives for noun in nouns})
    assert [pairs[index] for index in range(len(pairs))] == listed


@pytest.mark.parametrize("tokenize", [str.split, lambda text: text[::5]], ids=["words", "across"])
def test_a_count_of_tokens_is_exact_whether_or_not_tokens_span_words(tokenize):
    def tokenizer(texts, add_special_tokens, verbose):
        return SimpleNamespace(input_ids=[[0] * add_special_tokens + [*tokenize(t)] for t in texts])

    counter = TokenCounter(tokenizer)
    for size in range(9, 0, -1):
        text = "The grass is  green.\nHere we go 42 times. " * size
        assert len(counter(text).input_ids) == 1 + len(tokenize(text))


def test_squad_abstains_where_that_scores_best():
    def scored(answers, reply, abstention):
        return squad.process_results({"answers": {"text": answers}}, [reply, (abstention, False)])

    rows = [scored(["red fox"], " The Fox!", -9), scored([], "owl", -1), scored(["x"], "x", -0.5)]
    assert [row["f1"] for row in rows] == pytest.approx([200 / 3, 0, 100])
    assert ["NoAns_f1" in row for row in rows] == [False, True, False]
    assert squad.at_best_threshold([row["best_f1"] for row in rows]) == pytest.approx(500 / 9)


def test_a_class_that_is_not_lm_eval_s_very_own_is_refused(bench):
    bench.write("task.py", "class SWDE: pass")
    with pytest.raises(TaskError, match="Python class"):
        bench.spec(**{"class": "!function task.SWDE"})


def test_a_helper_s_code_eval_runs_in_the_sandbox(bench, tmp_path):
    if reason := RUN_CODE.unavailable():
        pytest.skip(reason)
    bench.write(
        "utils.py",
        """
        import evaluate
        metric = evaluate.load("code_eval")
        def passes(references, predictions):
            return metric.compute(references=references, predictions=[predictions], k=[1, 2])[0]
        """,
    )
    replies = ["x = 1", "x = 2", f"x = 1; open({str(tmp_path / 'escaped')!r}, 'w')"]
    metrics = [{"metric": "!function utils.passes"}]
    _, samples, _ = bench.replies(["assert x == 1"] * 3, replies, metric_list=metrics)
    assert [sample.metrics for sample in samples] == [{"pass@1": n} for n in (1, 0, 0)]
    assert not (tmp_path / "escaped").exists()
