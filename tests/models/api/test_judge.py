"""A judge on a server, and what a run costs."""

import json
from pathlib import Path

import pytest

from harness_config import ConfigError, EvaluatorConfig, HarnessError, TaskError
from harness_runner import IncompleteRunError, evaluate, load_run, make_table
from harness_runner.cli.main import main

TASK = "task: quiz\ndataset_path: quiz.csv\ndoc_to_text: question\n"
TASK += "doc_to_target: answer\nmetric_list: "


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("quiz.csv").write_text("question,answer\n" + "".join(f"Q{n}?,A{n}\n" for n in range(20)))
    Path("quiz.yaml").write_text(TASK + "[{metric: judge}]")
    verdicts = {"Q0?": "Unclear.", "Q1?": "No, it differs."}
    server.script = lambda body: server.says(
        next((v for q, v in verdicts.items() if q in str(body)), "Yes.")
    )
    judge = {
        "judge_model": "local-chat-completions",
        "judge_model_args": {"model": "j", "base_url": server.url},
    }
    config = EvaluatorConfig(
        model="dummy", model_args={"reply": "One.\n\nTwo.<|im_end|>"}, tasks="quiz.yaml", **judge
    )
    return lambda **settings: evaluate(config, **settings)


def test_verdicts_explanations_and_the_judge_are_saved(run, server):
    table = make_table(
        run(output_path="out", log_samples=True, judge_prices="input=1000,output=2000")
    )
    assert "judge (19 of 20 scored)" in table
    assert "could not be read for 1 of 20 documents" in table
    assert "Judge (j): 21 requests; 147 tokens in and 63 out; median latency" in table
    assert "cost 0.273." in table
    task = load_run("out").tasks["quiz"]
    assert (task.scores[0].value, task.judge.name) == (18 / 19, "j")
    assert [s.scored[0].notes["judge"] for s in task.samples[:2]] == [
        "No verdict could be read: Unclear.",
        "No, it differs.",
    ]
    prompt = server.bodies[0]["messages"][0]["content"]
    assert "One.\n\nTwo." in prompt
    assert "<|im_end|>" not in prompt


def test_an_unclear_judge_is_asked_once_more(run, server):
    unclear = server.script
    server.script = lambda body: server.says("no") if "alone" in str(body) else unclear(body)
    task = run().tasks["quiz"]
    assert (task.scores[0].value, len(server.bodies)) == (18 / 20, 21)
    assert task.samples[0].scored[0].notes["judge"] == "Unclear.\nAsked again: no"
    again = server.bodies[-1]["messages"][0]["content"]
    assert all(part in again for part in ("Q0?", "Unclear.", "no other words: yes or no."))


def test_several_criteria_and_a_scale_need_no_target(run, server):
    criteria = "[{metric: judge, name: clear, prompt: 'Rate {{reply}}', scale: [1, 5]},"
    criteria += " {metric: judge, name: rude, prompt: '{{question}} {{reply}}',"
    criteria += " verdicts: {yes: 1, no: 0}, higher_is_better: false}]"
    Path("quiz.yaml").write_text(TASK.replace("doc_to_target: answer\n", "") + criteria)
    server.script = lambda body: server.says("4/5" if "Rate" in str(body) else "no")
    scores = run().tasks["quiz"].scores
    assert [(s.metric, s.value, s.higher_is_better) for s in scores] == [
        ("clear", 4, True),
        ("rude", 0, False),
    ]


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("prompt: 'Good?'", "would not see the reply"),
        ("scale: [1, 5]", "need a prompt"),
        ("prompt: '{{reply}}', scale: [5]", r"metric_list\[0\].scale"),
        ("prompt: '{{reply}} {{anser}}'", "did you mean 'answer'"),
        ("}, {metric: judge", "give each a `name`"),
    ],
)
def test_mistakes_are_found_before_any_call(run, server, entry, problem):
    Path("quiz.yaml").write_text(TASK + f"[{{metric: judge, {entry}}}]")
    with pytest.raises(TaskError, match=problem) as raised:
        run()
    assert not server.bodies
    assert not isinstance(raised.value, IncompleteRunError)


def test_a_missing_or_wrong_judge_is_named(run):
    with pytest.raises(TaskError, match="set judge_model"):
        evaluate("dummy", tasks="quiz.yaml")
    with pytest.raises(ConfigError, match=r"judge_model_args\.modle"):
        run(judge_model_args="modle=x")


def test_its_calls_resume_and_are_reused(run, server):
    healthy = server.script
    server.script = lambda body: server.refuses(400) if "Q7?" in str(body) else healthy(body)
    with pytest.raises(IncompleteRunError, match=r"the judge of quiz: .*1 of 20"):
        run(output_path="out")
    server.script, server.calls = healthy, []
    run(output_path="out", stored_responses="reuse")
    assert len(server.bodies) == 2  # The refused call, and the unclear verdict's second.


def test_another_judge_makes_a_baseline_stale_until_it_is_rescored(run, server):
    run(output_path="main", log_samples=True)
    assert run(baseline="main").passed
    (verdict,) = run(baseline="main", judge_model_args="model=k").broken_gates
    assert (verdict.outcome, "the judge was j, and is k" in verdict.message) == ("stale", True)
    judge = f"--judge_model local-chat-completions --judge_model_args model=k,base_url={server.url}"
    assert main(f"rescore main -t quiz.yaml -o new {judge}".split()) == 0
    assert run(baseline="new", judge_model_args="model=k").passed


def test_a_cap_stops_the_run_and_the_same_command_resumes(run, server):
    Path("quiz.yaml").write_text(TASK + "[{metric: exact_match}]")
    config = EvaluatorConfig(
        model="local-chat-completions",
        model_args={"model": "m", "base_url": server.url},
        tasks="quiz.yaml",
        prices="input=100000,output=100000",
        max_cost=12.5,
        output_path="out",
        stored_responses="reuse",
    )
    with pytest.raises(HarnessError, match=r"max_cost: stopped after spending 12, of 12\.5"):
        evaluate(config)
    assert len(server.bodies) == 12
    resumed = evaluate(config)
    assert (len(server.bodies), resumed.costs["model"].requests) == (20, 8)
    saved = json.loads(resumed.files[0].read_text())["harness"]["costs"]["model"]
    assert 0 < saved["median_seconds"] <= saved["p95_seconds"]
    with pytest.raises(ConfigError, match="max_cost: needs output_path"):
        config.updated({"output_path": None})


def test_prompts_estimates_the_run(run, capsys):
    line = "prompts -t quiz.yaml --file p.jsonl --prices input=1e+6,output=1e+6"
    line += " --gen_kwargs max_gen_toks=5"
    assert main(line.split()) == 0
    model, judge = capsys.readouterr().err.splitlines()
    assert (
        model
        == "Model: 20 requests; about 20 tokens in and at most 100 out; cost about 20.00 to 120.00."
    )
    assert judge.startswith("Judge: 20 requests")
