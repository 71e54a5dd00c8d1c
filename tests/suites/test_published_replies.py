"""Replies that others published must get the scores that they published."""

import json
from collections import Counter, defaultdict

import pytest
from pyarrow import parquet

from harness_runner import evaluate
from harness_tasks import BUILTINS, Catalog, Outcome, Scorer


def rows(hub, file):
    return parquet.read_table(hub / file).to_pylist()


def replayed(hub, tasks, replies, key=lambda prompt: prompt, **settings):
    settings = {"dataset_root": hub, "model_args": {"num_concurrent": 1}} | settings
    return evaluate(lambda prompt: replies[key(prompt)], tasks=tasks, **settings)


def need_sandbox():
    if reason := BUILTINS.metrics["run_code"].unavailable():
        pytest.skip(reason)


def mmlu_pro_scores(questions, recorded):
    """The percentage that is right under each filter. Some questions are there twice."""
    spec = Catalog().select(["mmlu_pro_law"]).tasks[0]
    scorer = Scorer(spec, BUILTINS, bootstrap_iters=0, starts_new_turn=False)
    examples = [questions[row["question_id"]] for row in recorded]
    right = Counter()
    for one in scorer.score(examples, [[[row["reply"]]] for row in recorded]):
        right[one.filter] += one.metrics["exact_match"]
    return {name: round(100 * count / len(recorded), 2) for name, count in right.items()}


@pytest.mark.heavy
def test_mmlu_pro(hub, published):
    asked = evaluate("dummy", tasks="mmlu_pro", dataset_root=hub, num_fewshot=0)
    examples = (sample.example for task in asked.tasks.values() for sample in task.samples)
    questions = {example.doc["question_id"]: example for example in examples}
    scores = mmlu_pro_scores(questions, published("mmlu_pro_llama3_70b"))
    assert scores["custom-extract"] == 52.00
    assert abs(scores["final-answer"] - 52.00) < 0.2
    five = published("mmlu_pro_five_models")
    for model in {row["model"] for row in five}:
        own = [row for row in five if row["model"] == model]
        filed = sum(row["filed_letter"] == questions[row["question_id"]].target for row in own)
        assert abs(mmlu_pro_scores(questions, own)["final-answer"] - filed / 10) <= 1.5, model


def test_ifeval(hub, published):
    recorded = {row["prompt"]: row for row in published("ifeval_gpt4") if row["strict"]}
    replies = defaultdict(str, {prompt: row["reply"] for prompt, row in recorded.items()})
    verdicts, differing = 0, set()
    for sample in replayed(hub, "ifeval", replies).tasks["ifeval"].samples:
        doc = sample.example.doc
        for way in ("strict", "loose") if doc["prompt"] in recorded else ():
            ours = sample.scored[0].metrics[f"inst_level_{way}_acc"]
            verdicts += len(ours)
            differing |= {(doc["key"], way)} if ours != recorded[doc["prompt"]][way] else set()
    assert verdicts == 1664
    # task_suites/ifeval/README.md explains each.
    assert {key for key, _ in differing} == {1122, 1174, 1843, 3456, 3617}


def test_bbh(hub, published):
    recorded = published("bbh_codex_cot")
    # One question of snarks is cut short in the data, and matches no reply.
    replies = defaultdict(str, {row["question"]: row["reply"] for row in recorded})
    run = replayed(hub, "bbh_chat", replies, lambda prompt: prompt.rpartition("\n\nThink")[0])
    for task, accuracy in {row["task"]: row["published_task_accuracy"] for row in recorded}.items():
        assert abs(100 * run.score(f"bbh_chat_{task}", "exact_match").value - accuracy) < 1, task


def test_maths(published):
    recorded = published("math_qwen")
    found = BUILTINS.metrics["math_verify"].score(
        [Outcome({}, (r["answer"],), r["reply"]) for r in recorded]
    )
    assert (
        sum(a.value == r["published_verdict"] for a, r in zip(found, recorded, strict=True)) >= 799
    )


def test_humanevals_own_solutions_pass_as_completions_and_in_a_chat(hub):
    need_sandbox()
    docs = rows(hub, "openai/openai_humaneval/openai_humaneval/test.parquet")
    bodies = {doc["prompt"]: doc["canonical_solution"] for doc in docs}
    run = replayed(hub, "humaneval", bodies, confirm_run_unsafe_code=True)
    assert run.score("humaneval", "pass@1").value == 1
    chats = {
        p.strip(): f"So:\n```python\n{p}{b}```\nTry:\n```python\nprint(f)\n```"
        for p, b in bodies.items()
    }
    key = lambda prompt: prompt.partition("```python\n")[2].rpartition("\n```")[0]  # noqa: E731
    run = replayed(hub, "humaneval_chat", chats, key, confirm_run_unsafe_code=True, limit=40)
    assert run.score("humaneval_chat", "pass@1").value == 1


@pytest.mark.heavy
def test_mbpps_own_solutions_pass(hub):
    need_sandbox()
    docs = rows(hub, "google-research-datasets/mbpp/test.parquet")
    code = {"\n".join(doc["test_list"]): doc["code"] for doc in docs}
    key = lambda prompt: prompt.rpartition("tests:\n\n")[2].removesuffix("\n[BEGIN]\n")  # noqa: E731
    run = replayed(hub, "mbpp", code, key, confirm_run_unsafe_code=True)
    assert run.score("mbpp", "pass_at_1").value == 1


def test_gpt4s_judgements(published, tmp_path):
    recorded = published("nq301_judged")
    lines = (
        json.dumps({"n": n, "question": r["question"], "gold": r["gold"]})
        for n, r in enumerate(recorded)
    )
    (tmp_path / "nq.jsonl").write_text("\n".join(lines))
    (tmp_path / "nq.yaml").write_text(
        "task: nq\ndataset_path: nq.jsonl\ndoc_to_text: '{{n}}'\ndoc_to_target: gold\n"
        "metric_list: [{metric: judge, prompt: '{{n}} {{target}} {{reply}}'}]"
    )
    run = evaluate(
        lambda n: recorded[int(n)]["reply"],
        judge_model=lambda prompt: recorded[int(prompt.split()[0])]["gpt4_judgement"],
        tasks=tmp_path / "nq.yaml",
    )
    verdicts = (
        run.samples_frame()
        .assign(human=[row["human_verdict"] for row in recorded])
        .dropna(subset="judge")
    )
    assert (len(verdicts), run.score("nq", "judge").unscored) == (1479, 10)
    assert round(100 * (verdicts.judge == verdicts.human).mean(), 1) == 84.9
