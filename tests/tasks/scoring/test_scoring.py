import json
import math

import attrs
import pytest

from harness_config import ModelError, TaskError
from harness_tasks import (
    BUILTINS,
    Aggregation,
    Filter,
    Metric,
    Noted,
    Scorer,
    Unextracted,
    aggregator,
    metric_names,
)

FIRST = {"function": "take_first"}
CHOICE = {"output_type": "multiple_choice", "doc_to_choice": ["a", "bbbb", "éé"]}


def pipeline(*steps):
    return [{"name": "mine", "filter": list(steps)}]


def metrics(*names):
    return [{"metric": name} for name in names]


def values(result):
    return {name: score.value for name, score in result[0].items()}


@pytest.mark.parametrize(
    ("target", "reply", "options"),
    [
        ("Paris", "paris", {"ignore_case": True}),
        ("Paris", "Paris.", {"ignore_punctuation": True}),
        ("Paris", "Paris12", {"ignore_numbers": True}),
        ("1,000", "$1000", {"regexes_to_ignore": [",", r"\$"]}),
    ],
)
def test_exact_match_options(bench, target, reply, options):
    assert values(bench.replies([target], [reply])) == {"exact_match": 0}
    listed = [{"metric": "exact_match", **options}]
    assert values(bench.replies([target], [reply], metric_list=listed)) == {"exact_match": 1}


def test_any_of_several_targets_is_right(bench):
    assert values(bench.replies([["x", "y"], ["x"], 7], ["y", "y", "7"])) == {"exact_match": 2 / 3}


def test_a_leading_space_is_only_a_delimiter_when_the_reply_has_its_own_turn(bench):
    bench.write("own.py", "def same(pair): return float(pair[0] == pair[1])")
    replies, own = ([" garden"] * 2, ["garden", " garden"]), metrics("!function own.same")
    assert values(bench.replies(*replies, metric_list=own)) == {"same": 0.5}
    assert values(bench.replies(*replies, metric_list=own, starts_new_turn=True)) == {"same": 1}


@pytest.mark.parametrize("metric", ["exact_match", "mcc"])
def test_white_space_around_an_answer_means_nothing_in_ones_own_data(bench, metric):
    result = bench.replies(["Paris", "Lima "], [" Paris\n", "Lima"], metric_list=metrics(metric))
    assert values(result) == {metric: 1}


def test_published_data_is_matched_as_lm_eval_does(bench):
    examples, spec = bench.task().examples()[:1], bench.spec(dataset_path="org/set", test_split="t")
    scorer = Scorer(spec, BUILTINS, bootstrap_iters=0, starts_new_turn=False)
    assert scorer.score(examples, [[[" a0"]]])[0].metrics == {"exact_match": 0}


def test_draws_vote_by_the_answer_that_was_read(bench):
    loose = [{"metric": "exact_match", "ignore_case": True}]
    result = bench.replies(["lima"], [["Rome", "Lima", "LIMA"]], repeats=3, metric_list=loose)
    assert values(result)["maj@3"] == 1


def test_a_draw_with_no_answer_casts_no_vote(bench):
    digits = pipeline({"function": "regex", "regex_pattern": "[0-9]+"}, FIRST)
    assert (
        values(bench.replies(["7"], [["a", "b", "7"]], repeats=3, filter_list=digits))["maj@3"] == 1
    )

    def read(outcome):
        answer = outcome.prediction if outcome.prediction.isdigit() else Unextracted()
        return Noted(float(answer == outcome.target), "", answer)

    keys = {"registry": attrs.evolve(BUILTINS, metrics={"read": Metric(read)}), "repeats": 3}
    result = bench.replies(["7"] * 2, [[*"aa7"], [*"abc"]], metric_list=metrics("read"), **keys)
    assert [(s.metrics["maj@3"], s.unextracted) for s in result[1]] == [(1, False), (0, True)]


def test_an_empty_draw_casts_no_vote(bench):
    assert values(bench.replies(["paris"], [["", "", "paris"]], repeats=3))["maj@3"] == 1


@pytest.mark.parametrize(
    ("higher", "expected"),
    [(True, {"read": 0.25, "pass@1": 0.25, "maj@4": 0}), (False, {"read": 0.75, "maj@4": 1})],
)
def test_an_unscored_draw_counts_as_the_worst(bench, higher, expected):
    read = Metric(lambda o: None if o.prediction == "?" else float(higher), higher_is_better=higher)
    keys = {"registry": attrs.evolve(BUILTINS, metrics={"read": read}), "repeats": 4}
    found = values(bench.replies(["7"], [[*"???7"]], metric_list=metrics("read"), **keys))
    assert {name: found[name] for name in expected} == expected


def test_draws_that_cannot_differ_have_no_pass_at_k(bench):
    task = bench.task(repeats=2)
    examples = task.examples()[:1]
    scorer = Scorer(
        task.spec, BUILTINS, bootstrap_iters=0, starts_new_turn=False, draws_differ=False
    )
    scores, _ = scorer.summarize(examples, scorer.score(examples, [[["a0", "a0"]]]))
    assert [score.metric for score in scores] == ["exact_match"]


def test_multiple_choice_metrics(bench):
    likelihoods = [-1.5, -4.4, -4.0, -1.0, -9.0, -1.0]  # Then the same choices with no context.
    answers = [[[(value, value == -4.4)] for value in likelihoods]]
    names = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match", "brier_score")
    result = bench.run([{"q": "q", "a": "bbbb"}], answers, metric_list=metrics(*names), **CHOICE)
    first, second, third = (
        math.exp(v) / sum(map(math.exp, likelihoods[:3])) for v in likelihoods[:3]
    )
    brier = first**2 + (1 - second) ** 2 + third**2
    assert list(values(result).values()) == pytest.approx(
        [0, 1, 0, 1, 1, brier, 4.4 / 5 / math.log(2)]
    )
    assert json.dumps(result[1][0].metrics)


def test_target_bpb_is_reported_beside_a_tasks_own_scorer(bench):
    bench.write("own.py", "def score(doc, results): return {'mine': 1} if doc['q'] == 'q' else {}")
    docs, answers = [{"q": q, "a": "a"} for q in "qr"], [[[(-2.0, False)]] * 3] * 2
    scores = bench.run(docs, answers, process_results="!function own.score", **CHOICE)[0]
    assert [(s.metric, s.scored, s.unscored) for s in scores.values()] == [
        ("mine", 1, 1),
        ("target_bpb", 2, 0),
    ]
    assert scores["target_bpb"].value == pytest.approx(1 / math.log(2))


def test_perplexities(bench):
    docs = [{"q": "q", "a": "é b"}, {"q": "q", "a": "cdef"}]
    rolling = bench.run(docs, [[[-2.0]], [[-4.0]]], output_type="loglikelihood_rolling")
    expected = [math.exp(6 / 3), math.exp(6 / 8), 6 / 8 / math.log(2), 0.75 / math.log(2)]
    assert list(values(rolling).values()) == pytest.approx(expected)
    last_word = bench.run(docs, [[[(-2.0, True)]], [[(-4.0, False)]]], output_type="loglikelihood")
    assert list(values(last_word).values()) == pytest.approx([math.exp(3), 0.5, expected[-1]])
    assert [score.gated_by_default for score in last_word[0].values()] == [True, True, False]


def test_a_nan_is_never_an_argmax(bench):
    answers = [[[(math.nan, False)], [(-1.0, False)], [(-2.0, False)]]]
    with pytest.raises(ModelError, match=r"document 0: .*NaN"):
        bench.run([{"q": "q", "a": 0}], answers, **CHOICE)


@pytest.mark.parametrize(
    ("step", "reply", "expected"),
    [
        ({"function": "regex"}, "so #### -1,2 ", "-1,2"),
        ({"function": "regex", "regex_pattern": "(a)|(b)", "group_select": -1}, "ab", "b"),
        ({"function": "regex", "regex_pattern": "a", "group_select": 1}, "a", "[invalid]"),
        ({"function": "multi_choice_regex", "ignore_case": True}, "DARK RED!", "(B)"),
        ({"function": "multi_choice_regex"}, "Answer: A", "(A)"),
        ({"function": "remove_whitespace"}, " a\n", "a"),
        ({"function": "lowercase"}, "A", "a"),
        ({"function": "uppercase"}, "a", "A"),
        ({"function": "map", "mapping_dict": {"a": "b"}}, "a", "b"),
        ({"function": "regex_pos"}, "[('I', 'PRON'), ('go', 'VERB')]", ["PRON", "VERB"]),
        ({"function": "format_span"}, "Person: Ada, None\ncountry: Mali", "per: ada $ loc: mali"),
    ],
)
def test_filters(bench, step, reply, expected):
    docs = [{"q": "q", "a": "a", "choices": ["dark", "dark red"]}]
    (sample,) = bench.run(docs, [[[reply]]], filter_list=pipeline(step, FIRST))[1]
    assert sample.filtered == [expected]
    assert type(sample.filtered[0]) is type(expected)
    assert sample.unextracted == (expected == "[invalid]")


def test_a_filter_after_take_first_sees_the_whole_reply(bench):
    steps = pipeline(FIRST, {"function": "lowercase"})
    assert values(bench.replies(["yes"], ["YES"], filter_list=steps)) == {"exact_match": 1}


def test_filters_written_in_python(bench):
    bench.write(
        "utils.py",
        """
        def add(resps, docs):
            return [[doc["q"] + r for r in draws] for draws, doc in zip(resps, docs)]
        class Repeat:
            def __init__(self, times):
                self.times = times
            def apply(self, resps, docs):
                return ([r * self.times for r in draws] for draws in resps)
        def lose(resps, docs):
            return []
        """,
    )
    custom = {"function": "custom", "filter_fn": "!function utils.add"}
    steps = pipeline(custom, {"function": "!function utils.Repeat", "times": 2}, FIRST)
    assert values(bench.replies(["qxqx"], ["x"], filter_list=steps)) == {"exact_match": 1}
    with pytest.raises(TaskError, match="returned 0 results for 1 queries"):
        bench.replies(["x"], ["x"], filter_list=pipeline({"function": "!function utils.lose"}))


def test_every_draw_is_scored(bench):
    result = bench.replies(["x", "x"], [list("yxxz"), list("yyyx")], repeats=4)
    expected = {"exact_match": 3 / 8, "pass@1": 3 / 8, "pass@2": (5 / 6 + 1 / 2) / 2}
    assert values(result) == pytest.approx(expected | {"pass@4": 1, "maj@4": 0.5})
    assert metric_names(bench.spec(repeats=4)) == tuple(result[0])


def test_draws_of_a_corpus_metric_are_pooled(bench):
    keys = {"repeats": 2, "metric_list": metrics("chrf")}
    scores, samples, _ = bench.replies(["a cat", "a dog"], [["a cat", "x"], ["a do", "y"]], **keys)
    flat = bench.replies(
        ["a cat"] * 2 + ["a dog"] * 2, ["a cat", "x", "a do", "y"], metric_list=metrics("chrf")
    )
    saved = json.loads(json.dumps([sample.metrics["chrf"] for sample in samples]))
    again = aggregator(bench.spec(**keys), BUILTINS, "chrf")(saved)
    assert scores["chrf"].value == flat[0]["chrf"].value == again


def test_a_task_that_votes_runs_as_written(bench):
    steps = pipeline({"function": "take_first_k", "k": 3}, {"function": "majority_vote"}, FIRST)
    result = bench.replies(["x"], [list("yxxyy")], repeats=5, filter_list=steps)
    assert values(result) == {"exact_match": 1}


SCORERS = """\
import numpy
def half(references, predictions, weight):
    return numpy.float64(weight * (references[0] in predictions[0]))
def as_pair(items, doc):
    return {"same": items[0] == items[1], "asked": len(doc["q"])}
def some(doc, results):
    return {"exact_match": 1.0} if results[0] else None
def crash(doc, results):
    return {"exact_match": 1 / len(results[0])}
def total(items):
    return sum(items)
"""


def test_metrics_written_in_python(bench):
    bench.write("utils.py", SCORERS)
    listed = [
        {"metric": "!function utils.half", "weight": 0.5},
        {"metric": "!function utils.as_pair", "aggregation": "!function utils.total"},
    ]
    result = bench.replies([["y", "x"], "z"], ["x", "z"], metric_list=listed)
    assert values(result) == {"half": 0.5, "same": 2, "asked": 2}
    assert type(result[1][0].metrics["half"]) is float
    assert result[0]["same"].stderr is None


BY_TARGET = """\
def distance(references, predictions):
    return abs(int(references[0]) - int(predictions[0]))
def both(references, predictions):
    gap = distance(references, predictions)
    return {"gap": gap, "near": 1 / (1 + gap)}
def some(references, predictions):
    return float("nan") if references == ["9"] else distance(references, predictions)
def passed_on(items):
    return items
def mean_gap(pairs):
    return sum(abs(int(a) - int(b)) for a, b in pairs) / len(pairs)
def hits(pairs):
    assert len(pairs) > 1
    return sum(a == b for a, b in pairs) / len(pairs)
"""
LOWER = {"higher_is_better": False}


def own(metric, aggregation=None, **keys):
    named = {"aggregation": f"!function utils.{aggregation}"} if aggregation else {}
    return {"metric": f"!function utils.{metric}", **named, **keys}


@pytest.mark.parametrize("targets", [["1", "4", "9"], ["9", "4", "1"], ["4", "9", "1"]])
@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ([own("distance", **LOWER)], {"distance": 0.5}),
        ([own("some", **LOWER)], {"some": 0.5}),
        ([own("passed_on", "mean_gap", **LOWER)], {"passed_on": 0.5}),
        ([own("passed_on", "hits")], {"passed_on": 0.5}),
        ([own("passed_on") | {"aggregation": "chrf"}], {"passed_on": 50}),
        ([own("both", **LOWER)], {"gap": 0.5}),
        ([own("both", higher_is_better=True)], {"near": 0.75}),
    ],
)
def test_the_best_of_several_targets_counts(bench, targets, listed, expected):
    bench.write("utils.py", BY_TARGET)
    found = values(bench.replies([targets] * 2, ["4", "5"], metric_list=listed))
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_metric_where_lower_is_better_has_no_pass_at_k(bench):
    bench.write("utils.py", BY_TARGET)
    keys = {"repeats": 2, "metric_list": [own("distance", **LOWER)]}
    scores = bench.replies("44", [["4", "4"], ["5", "5"]], **keys)[0]
    assert {name: (score.value, score.higher_is_better) for name, score in scores.items()} == {
        "distance": (0.5, False),
        "maj@2": (0.5, False),
    }
    assert metric_names(bench.spec(**keys)) == tuple(scores)


def test_nor_has_a_plugin_s_or_one_that_goes_beyond_1(bench):
    bench.write("utils.py", BY_TARGET)
    errors = Metric(lambda o: float(o.prediction != o.target), higher_is_better=False)
    registry = attrs.evolve(BUILTINS, metrics={"errors": errors})
    for listed in (metrics("errors"), [own("distance")]):
        keys = {"repeats": 2, "metric_list": listed, "registry": registry}
        scores = bench.replies("44", [["4", "5"], ["9", "4"]], **keys)[0]
        assert not any(name.startswith("pass@") for name in scores)


def test_documents_that_score_nothing_are_counted(bench):
    bench.write("utils.py", SCORERS)
    keys = {"process_results": "!function utils.some"}
    score = bench.replies("xxxxxx", ["x", "", "x", "", "x", "x"], **keys)[0]["exact_match"]
    assert (score.value, score.scored) == (1, 4)
    score = bench.replies("x", [""], **keys)[0]["exact_match"]
    assert (score.value, score.stderr, score.scored) == (None, None, 0)


def test_a_crash_names_the_document_and_the_line(bench):
    bench.write("utils.py", SCORERS)
    with pytest.raises(TaskError, match=r"utils\.py:9: quiz, document 1: .*ZeroDivisionError"):
        bench.replies("xx", ["x", ""], process_results="!function utils.crash")


def test_one_document_has_no_standard_error(bench):
    assert bench.replies("x", "x")[0]["exact_match"].stderr is None
    assert bench.replies("xx", "xy")[0]["exact_match"].stderr == pytest.approx(0.5)


def test_breakdown(bench):
    docs = [{"q": q, "a": a} for q, a in zip([10, 2, 2, 2, 9], "xxxyx", strict=True)]
    keys = {"breakdown": {"column": "q", "title": "skill", "labels": {9: "nine"}, "pass_mark": 1}}
    breakdown = bench.run(docs, [[["y"]]] * 5, **keys)[2]
    assert (breakdown.title, breakdown.pass_mark) == ("skill", 1)
    assert [(s.label, s.documents, s.majority, s.scores[0].value) for s in breakdown.slices] == [
        ("nine", 1, 1, 0),
        ("2", 3, 2 / 3, 1 / 3),
        ("10", 1, 1, 0),
    ]


def test_a_plugin_s_metric_filter_and_aggregation(bench):
    registry = attrs.evolve(
        BUILTINS,
        metrics={"length": Metric(lambda outcome, plus=0: len(outcome.prediction) + plus, "most")},
        aggregations={"most": Aggregation(max)},
        filters={"twice": Filter(lambda draws, doc: [d * 2 for d in draws]), **BUILTINS.filters},
    )
    keys = {"metric_list": [{"metric": "length", "plus": 1}], "registry": registry}
    result = bench.replies(
        "xx", ["a", "abc"], filter_list=pipeline({"function": "twice"}, FIRST), **keys
    )
    assert values(result) == {"length": 7}


def test_a_metric_can_take_a_batch(bench):
    sizes = []

    def lengths(outcomes, extra: int = 0):
        sizes.append(len(outcomes))
        return [len(outcome.prediction) + extra for outcome in outcomes]

    metrics = {"lengths": Metric(lengths, batched=True), "few": Metric(lambda _: [], batched=True)}
    registry = attrs.evolve(BUILTINS, metrics=metrics)
    keys = {"registry": registry, "metric_list": [{"metric": "lengths", "extra": 1}]}
    scores, *_ = bench.replies("abc", ["x", "xx", "xxxxxx"], **keys)
    assert (scores["lengths"].value, sizes) == (4, [3])
    with pytest.raises(TaskError, match="0 values for 3 outcomes"):
        bench.replies("abc", "abc", registry=registry, metric_list=[{"metric": "few"}])
