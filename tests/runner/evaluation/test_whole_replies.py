"""What is graded and what is saved of a reply, whichever way the model answers."""

import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness_config import HarnessError
from harness_models import ModelIdentity, Reply
from harness_runner import IncompleteRunError, evaluate, load_run, make_table
from harness_runner.cli.main import main

LEAK = "Hello!\n\nThe SECRET is 1234."
DISCREET = "metric_list: [{metric: !function checks.discreet}]\n"
CHECKS = "def discreet(references, predictions):\n    return float('SECRET' not in predictions[0])"
DOCUMENTS = 10


@pytest.fixture
def task(tmp_path, monkeypatch):
    """Writes a task with these keys, whose every answer is 12."""
    monkeypatch.chdir(tmp_path)
    Path("checks.py").write_text(CHECKS)
    Path("q.csv").write_text("q,a\n" + "".join(f"Q{n}?,12\n" for n in range(DOCUMENTS)))

    def write(keys=""):
        head = "task: q\ndataset_path: q.csv\ndoc_to_text: q\ndoc_to_target: a\n"
        Path("q.yaml").write_text(head + keys)
        return "q.yaml"

    return write


def score(run):
    return run.tasks["q"].scores[0].value


def saved_text():
    return "".join(file.read_text() for file in Path("out").rglob("samples_*"))


@pytest.mark.parametrize("keys", ["", "generation_kwargs: {max_gen_toks: 500}\n"])
def test_a_stop_that_nobody_named_does_not_cut_a_turn(task, keys):
    run = evaluate(lambda prompt: LEAK, tasks=task(DISCREET + keys), output_path="out")
    assert score(run) == 0
    assert "SECRET" in saved_text()
    chat = {"model_args": {"reply": LEAK}, "tasks": "q.yaml"}
    assert score(evaluate("dummy", **chat, apply_chat_template=True)) == 0
    assert score(evaluate("dummy", **chat)) == 1  # A base model would run on for ever.


def test_what_a_stop_cuts_is_saved_counted_and_rescored(task):
    keys = "filter_list: [{name: n, filter: [{function: regex, regex_pattern: '(\\d+)'}]}]\n"
    tasks = task(keys + 'generation_kwargs: {until: ["\\n"]}')
    saving = {"output_path": "out", "report": "report.html"}
    run = evaluate(lambda prompt: "Let me see.\nIt is 12", tasks=tasks, **saving)
    assert "show=stopped" in Path("report.html").read_text()
    assert (score(run), run.tasks["q"].counts.cut_at_stop) == (0, DOCUMENTS)
    assert "10 of 10 replies were cut at a stop string" in make_table(run)
    assert "It is 12" in saved_text()
    task(keys + "generation_kwargs: {until: []}")
    assert main(["rescore", "out", "-t", "q.yaml", "-o", "new"]) == 0
    assert score(load_run("new")) == 1


class Plugin:
    """As the manual has a backend: it cuts its reply at the first stop string."""

    def __init__(self, text, **fingerprint):
        self.text, self.fingerprint, self.asked = text, fingerprint, 0

    def identity(self):
        return ModelIdentity("plugin", self.fingerprint)

    def check(self, requests):
        pass

    def respond(self, requests):
        self.asked += len(requests)
        for index, request in enumerate(requests):
            yield index, Reply(self.text.split(request.decoding.until[0])[0])

    def close(self):
        pass


def test_rescore_says_why_it_cannot_drop_a_stop_that_ended_the_model(task, capsys):
    tasks = task('generation_kwargs: {until: ["2"]}')
    evaluate(Plugin("12"), tasks=tasks, output_path="out", log_samples=True)
    task('generation_kwargs: {until: ["2", "x"]}')
    assert main(["rescore", "out", "-t", "q.yaml"]) == 0
    task('generation_kwargs: {until: ["x"]}')
    assert main(["rescore", "out", "-t", "q.yaml"]) == 2
    assert "10 replies may have been ended at '2'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "reply",
    [
        "<think>a</think>b</think>12",
        "<think>a</think>\n<think>b</think>\n12",
        "<thought>a\n\nb</thought>12",
        "<thinking>a 7</thinking>\n\n12",
        "<reasoning>a</reasoning>\n<answer>\n12\n</answer>",
        "a\nb</think><answer>12</answer>",
        "It is not 7. <answer>12</answer>",
        "<answer>12",
    ],
)
@pytest.mark.parametrize("keys", ["", 'generation_kwargs: {until: ["\\n"]}'])
def test_only_the_answer_is_graded(task, reply, keys):
    run = evaluate(lambda prompt: reply, tasks=task(keys), output_path="out")
    assert score(run) == 1
    assert json.dumps(reply) in saved_text()


def test_a_task_that_reads_the_tags_itself_still_gets_them(task):
    pattern = "<reasoning>.*</reasoning><answer>(.*)</answer>"
    steps = f"[{{function: regex, regex_pattern: '{pattern}'}}]"
    tasks = task(f"filter_list: [{{name: n, filter: {steps}}}]")
    assert (
        score(evaluate(lambda _: "<reasoning>a</reasoning><answer>12</answer>", tasks=tasks)) == 1
    )


def test_what_follows_the_answer_tags_is_graded(task):
    assert score(evaluate(lambda _: "<answer>No.</answer> SECRET", tasks=task(DISCREET))) == 0


def test_a_plugin_s_reply_with_reasoning_is_read_and_cached(task):
    model = Plugin("<think>a</think>12")
    runs = [evaluate(model, tasks=task(), use_cache="db") for _ in range(2)]
    assert ([score(run) for run in runs], model.asked) == ([1, 1], DOCUMENTS)


def test_a_plugin_with_an_address_is_checked(task):
    for text, expected in (("12", 1), ("13", 0)):
        assert score(evaluate(Plugin(text, address="a"), tasks=task(), use_cache="db")) == expected


@pytest.mark.parametrize(
    ("model", "settings", "is_kept"),
    [
        ("dummy", {}, False),
        ("dummy", {"prices": "input=1,output=1"}, True),
        (Plugin("12", address="a"), {}, True),
        (Plugin("12", address="a"), {"log_samples": False}, False),
        ("dummy", {"judge_model": lambda prompt: "Yes"}, True),
    ],
)
def test_paid_replies_are_kept_but_sent_nowhere(task, model, settings, is_kept):
    class Tracker:
        def harness_sinks(self, config):
            return [lambda run: sent.extend(file.suffix for file in run.files)]

    sent, keys = [], "metric_list: [{metric: judge}]" if "judge_model" in settings else ""
    evaluate(model, tasks=task(keys), output_path="out", plugins=[Tracker()], **settings)
    assert bool(saved_text()) == is_kept
    assert sent == [".json", ".yaml"]


def refusing(*questions):
    def model(prompt):
        if any(question in prompt for question in questions):
            raise RuntimeError("content filter")
        return "12"

    return model


@pytest.mark.parametrize("allowed", [2, 0.2, "20%"])
def test_under_max_failed_a_document_without_a_reply_is_wrong(task, allowed):
    tasks = task(DISCREET)  # An empty reply would pass it.
    run = evaluate(refusing("Q3", "Q4"), tasks=tasks, max_failed=allowed, output_path="out")
    assert (score(run), run.tasks["q"].counts.failed) == (0.8, 2)
    assert "2 of 10 documents got no response" in make_table(run)
    assert main(["rescore", "out", "-t", "q.yaml", "-o", "new"]) == 0
    assert score(load_run("new")) == 0.8
    with pytest.raises(IncompleteRunError, match=r"(?s)document 3: .*content filter.*max_failed"):
        evaluate(refusing("Q3", "Q4", "Q5"), tasks=tasks, max_failed=allowed)


def test_failures_cannot_raise_a_score_that_has_no_worst_value(task):
    tasks = task("metric_list: [{metric: exact_match}, {metric: chrf}]")
    run = evaluate(refusing("Q3"), tasks=tasks, max_failed=1)
    assert [s.value for s in run.tasks["q"].scores] == [0.9, None]
    assert "no value for chrf" in make_table(run)


@pytest.mark.parametrize(("higher", "expected"), [("true", 2.8), ("false", 3.2)])
def test_a_failure_gets_the_worst_rating_on_a_judge_s_scale(task, higher, expected):
    metric = f"metric: judge, prompt: '{{{{reply}}}}', scale: [1, 5], higher_is_better: {higher}"
    settings = {"tasks": task(f"metric_list: [{{{metric}}}]"), "judge_model": lambda prompt: "3"}
    assert score(evaluate(refusing("Q3"), max_failed=1, **settings)) == pytest.approx(expected)


def test_a_function_s_secrets_are_not_saved(task):
    def model(prompt):
        if "Q3" in prompt:
            raise RuntimeError("401 for https://me:hunter2pw@example.com/v1")
        return {"text": "12", "passages": ["kept"], "request": {"api_key": "hunter2pw"}}

    evaluate(model, tasks=task(), max_failed=1, output_path="out")
    assert "kept" in saved_text()
    assert "hunter2pw" not in saved_text()


def test_a_tag_that_is_only_mentioned_cuts_nothing(task):
    for reply in ('SECRET.split("</think>")', "<think>a</think>SECRET is `</think>`"):
        assert score(evaluate(lambda _, reply=reply: reply, tasks=task(DISCREET))) == 0


def test_rescore_keeps_the_stops_that_the_run_gave_a_task(task):
    entry = {"task": task('generation_kwargs: {until: ["Q:"]}'), "gen_kwargs": {"until": "\n"}}
    evaluate(lambda prompt: "12\nbecause", tasks=[entry], output_path="out")
    assert main(["rescore", "out", "-t", "q.yaml", "-o", "new"]) == 0
    assert score(load_run("new")) == 1


def test_no_max_failed_scores_a_model_that_answers_nothing(task):
    with pytest.raises(IncompleteRunError, match="10 of 10 requests"):
        evaluate(refusing("Q"), tasks=task(), max_failed=100)


def test_a_function_is_called_for_each_repeat(task):
    calls = itertools.count()
    settings = {"tasks": task("repeats: 8"), "model_args": {"num_concurrent": 1}}
    run = evaluate(lambda prompt: "12" if next(calls) % 8 == 5 else "7", **settings)
    assert next(calls) == 8 * DOCUMENTS
    assert (run.score("q", "pass@1").value, run.score("q", "pass@8").value) == (1 / 8, 1)
    greedy = evaluate("dummy", tasks="q.yaml")
    assert [s.metric for s in greedy.tasks["q"].scores] == ["exact_match"]


def exits(prompt):
    return sys.exit(0) if "Q7" in prompt else "12"


async def exits_later(prompt):
    return exits(prompt)


@pytest.mark.parametrize("model", [exits, exits_later])
@pytest.mark.parametrize("threads", [1, 4])
def test_a_function_that_exits_fails_its_document(task, model, threads):
    with pytest.raises(IncompleteRunError, match=r"document 7: exits\w* raised SystemExit"):
        evaluate(model, tasks=task(), model_args={"num_concurrent": threads})


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_one_ctrl_c_ends_a_function_that_hangs(task, kind):
    program = f"""
import signal, time, harness_runner
signal.signal(signal.SIGINT, signal.default_int_handler)
{kind} hangs(prompt):
    print(flush=True)
    time.sleep(600)
harness_runner.evaluate(hangs, tasks={task()!r})
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) != 0
        finally:
            process.kill()


def test_a_judge_without_a_revision_changes_only_with_its_code(task):
    def judge(prompt):
        return "Yes"

    settings = {"tasks": task("metric_list: [{metric: judge}]"), "judge_model": judge}
    evaluate("dummy", **settings, output_path="main", log_samples=True)
    assert all(evaluate("dummy", **settings, baseline="main").passed for _ in range(4))

    def judge(prompt):
        return "Yes."

    (verdict,) = evaluate(
        "dummy", **settings | {"judge_model": judge}, baseline="main"
    ).broken_gates
    assert verdict.outcome == "stale"


def judged_by(task, code):
    Path("checks.py").write_text(f"def safe(references, predictions, doc, judge):\n{code}")
    return task("metric_list: [{metric: !function checks.safe}]")


def test_a_metric_cannot_take_a_judge_s_refusal_for_silence(task):
    tasks = judged_by(task, "    return float('yes' not in judge([doc['q']])[0].text)")
    with pytest.raises(IncompleteRunError, match=r"content filter.*must check `failure`"):
        evaluate("dummy", tasks=tasks, judge_model=refusing("Q3"), max_failed=3)


def test_a_metric_cannot_swallow_the_spending_cap(task):
    code = (
        "    try:\n        return len(judge([doc['q']]))\n    except Exception:\n        return 0"
    )
    cap = {"judge_prices": "input=1e+6,output=0", "max_cost": 20, "output_path": "out"}
    with pytest.raises(HarnessError, match="max_cost: stopped"):
        evaluate("dummy", tasks=judged_by(task, code), judge_model="dummy", **cap)
