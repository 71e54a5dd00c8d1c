"""The paired test against a baseline, for tasks and groups."""

import json
import re
from pathlib import Path

import pytest

from harness_config import ConfigError

GROUP_RULE = {"exam": {"exact_match": {"min": 0.1}}}


def rewrite(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))


def test_a_failure_shows_scores_interval_and_both_replies(run):
    run([39], save="main")
    message = run(range(1, 13), baseline="main").verdicts["quiz"].message
    assert message.startswith("Regression: quiz exact_match is significantly worse")
    for part in (
        "baseline:   0.9750",
        "now:        0.7000",
        "difference: -0.2750  (90% interval -0.3982 to -0.1256)",
        "exact McNemar, one-sided: p = 0.0017",
        "12 of 40 documents went from right to wrong, and 1 from wrong to right",
        "quiz, document 1\n",
    ):
        assert part in message
    assert re.search(r"baseline: 'yes'\n +now: +'maybe'", message)


def test_the_error_rate_is_shared_among_tasks(run):
    run(save="main", tasks="quiz,other")
    assert run(range(5), baseline="main").verdicts["quiz"].outcome == "regression"
    shared = run(range(5), baseline="main", tasks="quiz,other")
    assert shared.verdicts["quiz"].outcome == "inconclusive"


def test_a_group_catches_a_drop_too_thin_for_any_of_its_tasks(run):
    run(save="main", tasks="exam")
    verdicts = run(range(4), baseline="main", tasks="exam").verdicts
    outcomes = {name: verdict.outcome for name, verdict in verdicts.items()}
    assert outcomes == {"quiz": "inconclusive", "other": "inconclusive", "exam": "regression"}


def test_a_groups_tolerance_stands_for_its_tasks(run):
    run(save="main", tasks="quiz,other")
    rules = {"exam": {"exact_match": {"max_drop": 0.3}}}
    assert run(range(12), baseline="main", tasks="exam", expect=rules).passed
    assert not run(range(13), baseline="main", tasks="exam", expect=rules).passed


@pytest.mark.parametrize(
    ("edit", "settings", "reason"),
    [
        (
            ("quiz.yaml", '"Q', '"Ask Q'),
            {},
            "prompt differs for 40 documents: in document 0, 'Q0:'",
        ),
        (("quiz.jsonl", '"no"', '"nay"'), {}, "content differs for 10 documents"),
        (("quiz.yaml", "target: answer", "target: topic"), {}, "target differs for 40"),
        (None, {"limit": 30}, "documents differ: 40 before, 30 now, 30 in both"),
        (None, {"num_fewshot": 1}, "num_fewshot was 0, and is 1"),
        (("quiz.yaml", "breakdown: topic", "metric_list: [{metric: chrf}]"), {}, "has no chrf"),
    ],
)
def test_a_stale_baseline_says_what_differs(run, edit, settings, reason):
    run(save="main")
    if edit:
        rewrite(f"tasks/{edit[0]}", *edit[1:])
    message = run(baseline="main", bootstrap_iters=0, **settings).verdicts["quiz"].message
    assert message.startswith("Stale baseline: quiz ")
    assert reason in message


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("metric_list: [{metric: exact_match, ignore_case: true}]", "the metric exact_match"),
        ("filter_list: [{name: none, filter: [{function: lowercase}]}]", "the filter none"),
    ],
)
def test_more_lenient_scoring_cannot_hide_a_drop(run, extend, harness, keys, reason):
    run(replies=dict.fromkeys([1, 2, 3, 5, 6, 7], "YES"), save="main")
    extend(keys)
    wrong = [9, 10, 11, 13, 14, 15]
    verdict = run(wrong, baseline="main").verdicts["quiz"]
    assert verdict.outcome == "stale"
    assert f"{reason} is defined differently" in verdict.message

    harness("rescore main --include_path tasks --output_path anew")
    assert run(wrong, baseline="anew").verdicts["quiz"].outcome == "regression"
    assert f"{reason} is defined differently" in harness("compare main anew")[1]


def test_a_new_score_or_a_spelt_out_default_leaves_a_baseline_fit(run, extend):
    run(save="main")
    spelt_out = "{metric: exact_match, aggregation: mean, higher_is_better: true}"
    extend(f"metric_list: [{spelt_out}, {{metric: chrf}}]")
    assert run(baseline="main").passed


def test_a_task_that_the_baseline_lacks_is_stale_and_so_is_its_group(run):
    run(save="main")
    verdicts = run(baseline="main", tasks="exam").verdicts
    assert [verdicts[name].outcome for name in ("quiz", "other", "exam")] == [
        *("pass", "stale", "stale")
    ]


def test_an_unusable_baseline_is_refused_before_the_run(run):
    run(output_path="bare")
    run(output_path="replies", predict_only=True)
    for folder, cause in [("bare", "log_samples"), ("replies", "no scores"), ("x", "no such")]:
        with pytest.raises(ConfigError, match=f"baseline: .*{cause}"):
            run(baseline=folder)


def test_a_failed_run_does_not_become_its_own_baseline(run):
    run(save="main")
    for _ in range(2):
        assert run(range(20), baseline="main", save="main").verdicts["quiz"].outcome == "regression"


def test_lm_evals_output_is_a_baseline(run, lm_eval_run):
    assert run(range(0, 40, 4), baseline=lm_eval_run).passed
    assert run(range(40), baseline=lm_eval_run).verdicts["quiz"].outcome == "regression"


def test_a_skipped_task_and_its_partial_group_do_not_pass(run):
    run(save="main", tasks="exam")
    rewrite("tasks/other.yaml", "quiz.jsonl", "nobody/nothing\ntest_split: test")
    settings = {"tasks": "exam", "on_missing_data": "skip"}
    verdicts = run(baseline="main", **settings).verdicts
    assert verdicts["other"].message.startswith("Error: other has a gate, but was skipped")
    assert verdicts["exam"].message.startswith("Error: exam has a gate, but no score from 1 of")
    assert run(expect=GROUP_RULE, **settings).verdicts["exam"].outcome == "error"


def test_a_tasks_own_aggregation_is_resampled(run, extend):
    Path("tasks/own.py").write_text("def squared(items):\n    return sum(items) ** 2 / 1600\n")
    extend("metric_list: [{metric: exact_match, aggregation: !function own.squared}]")
    run(save="main")
    assert run([3], baseline="main").passed
    message = run(range(20), baseline="main").verdicts["quiz"].message
    assert "paired bootstrap" in message
    assert "difference: -0.7500" in message


def test_a_score_with_no_direction_cannot_pass_untested(run, extend):
    Path("tasks/own.py").write_text("def length(item):\n    return len(item[1])\n")
    extend("metric_list: [{metric: !function own.length}]")
    run(save="main")
    message = run(baseline="main").verdicts["quiz"].message
    assert message == "Error: quiz length is untested: it lacks higher_is_better"


def test_a_failure_holds_no_secret_and_no_control_character(run):
    run(save="main")
    replies = dict.fromkeys(range(40), "\x1b[2J sk-very-secret")
    results = run(replies=replies, baseline="main", model_args={"api_key": "sk-very-secret"})
    assert r"'\x1b[2J ***'" in results.verdicts["quiz"].message


def test_an_aggregation_that_needs_the_whole_task_is_reported_and_loses_no_result(run, extend):
    Path("tasks/own.py").write_text(
        "def whole(items):\n    return 1 / (items.index(0.0) if len(items) == 40 else 1)\n"
    )
    extend("metric_list: [{metric: exact_match, aggregation: !function own.whole}]")
    run([1], save="main")
    results = run([2], baseline="main")
    assert results.score("quiz", "exact_match").value == 0.5
    assert results.verdicts["quiz"].message.endswith("so it has no test. Set max_drop.")


def test_a_baseline_that_was_cut_at_a_blank_line_is_stale_for_replies_that_hold_one(run):
    file = run(save="main").files[0]
    stored = json.loads(file.read_text())
    stored["harness"]["tasks"][0]["task_config"]["generation_kwargs"]["until"] = ["\n\n"]
    file.write_text(json.dumps(stored))
    settings = {"baseline": "main", "gen_kwargs": {"until": []}}
    assert run(**settings).passed
    verdict = run(replies={1: "yes\n\nI am sure."}, **settings).verdicts["quiz"]
    assert (verdict.outcome, "cut at a blank line" in verdict.message) == ("stale", True)
