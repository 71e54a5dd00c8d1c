"""The model cards, and those of their benchmarks that need no published reply."""

import csv
from collections import Counter

import attrs
import pytest

from harness_config import EvaluatorConfig
from harness_runner import evaluate, make_table
from harness_tasks import BUILTINS, Catalog, Scorer, load_task


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")


@pytest.mark.parametrize(("card", "rows"), [("base_card", 8), ("chat_card", 7)])
def test_a_card_ends_in_one_row_for_each_benchmark(hub, card, rows):
    run = evaluate("dummy", tasks=card, limit=2, dataset_root=hub)
    lines = make_table(run, fold=True).splitlines()
    assert [line.split()[1] for line in lines[-rows:]] == [
        *Catalog().select([card]).groups[0].members
    ]
    assert len(lines) < 24
    assert "set confirm_run_unsafe_code" in "".join(lines)
    assert run.passed


def test_a_wider_folder_leaves_the_cards_out(repo):
    assert not [g for g in Catalog().select([str(repo / "task_suites")]).groups if g.main_metrics]


def test_gpqa_shuffles_its_choices_alike_under_any_seed(tmp_path):
    folder = tmp_path / "Idavidrein" / "gpqa"
    folder.mkdir(parents=True)
    (folder / "README.md").write_text(
        "---\nconfigs:\n- {config_name: gpqa_diamond, data_files: d.csv}\n---\n"
    )
    with (folder / "d.csv").open("w", newline="") as file:
        header = ["Question", "Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3))]
        csv.writer(file).writerows(
            [header, *([f"Which, {n}?", " [right]\n", "x", "y", "z"] for n in range(80))]
        )

    def knows(prompt):
        return f"Hmm.\n\n**Answer: {prompt.partition('. [right]')[0][-1]}**"

    runs = [
        evaluate(knows, tasks="gpqa_diamond", dataset_root=tmp_path, seed=seed) for seed in (0, 1)
    ]
    first, second = (run.tasks["gpqa_diamond"] for run in runs)
    assert (first.scores[0].value, first.prompts_hash) == (1, second.prompts_hash)
    assert (
        min(Counter(sample.example.target for sample in first.samples)[letter] for letter in "ABCD")
        > 10
    )


@pytest.mark.parametrize(
    ("reply", "literal", "equal"),
    [
        (r"So \boxed{588}.", 1, 1),
        ("$n = 588$", 1, 1),
        (r"\boxed{\frac{1176}{2}}", 0, 1),
        (r"\boxed{58}", 0, 0),
    ],
)
def test_aime_reports_both_scores(hub, reply, literal, equal):
    run = evaluate(lambda _: reply, tasks="aime25", samples={"aime25": [1]}, dataset_root=hub)
    assert [score.value for score in run.tasks["aime25"].scores] == [equal, literal]


def test_the_vote_on_aime_is_on_the_values_of_answers(hub):
    replies = [r"\boxed{12}", r"\boxed{12}!", r"So \boxed{\frac{140}{2}}", r"\boxed{70.0}", "Is 70"]
    spec = attrs.evolve(Catalog().select(["aime25"]).tasks[0], repeats=9)
    example = load_task(spec, EvaluatorConfig(dataset_root=hub), BUILTINS).examples()[0]
    scorer = Scorer(spec, BUILTINS, bootstrap_iters=0, starts_new_turn=False)
    (scored,) = scorer.score([example], [[[*replies, *["I give up."] * 4]]])
    assert (scored.metrics["maj@9"], scored.metrics["math_verify"]) == (1, 1 / 3)


def test_the_cards_ask_for_a_box_and_show_the_better_reader():
    chat, base = (Catalog().select([card]) for card in ("chat_card", "base_card"))
    assert "\\boxed{}" in next(task for task in chat.tasks if task.name == "aime25").doc_to_text
    shown = {**chat.groups[0].main_metrics, **base.groups[0].main_metrics}
    assert shown["mmlu_pro"] == shown["gsm8k"] == "exact_match,final-answer"


def test_gsm8k_reports_lm_evals_figures_and_the_final_answers(hub):
    run = evaluate(lambda _: "It costs $18.00.", tasks="gsm8k", limit=1, dataset_root=hub)
    scores = {score.filter: score.value for score in run.tasks["gsm8k"].scores}
    assert scores == {"strict-match": 0, "flexible-extract": 0, "final-answer": 1}


def test_bbh_reads_a_list_on_several_lines(helpers):
    bbh = helpers("bbh_chat/answers.py")
    doc = {"input": "Sort the following words: bee ant", "target": "ant bee"}
    replies = ["So.\nAnswer:\n1. ant\n2. bee", "Answer:\n- ant\n- bee", "Answer:\nant,\nbee"]
    assert bbh.read([replies], [doc | bbh.with_form(doc)]) == [["ant bee"] * 3]


@pytest.mark.parametrize("blank", ["", "\n\n", " \n\n\n\n"])
def test_blank_lines_are_no_paragraph_in_ifeval(helpers, blank):
    options = {"num_paragraphs": 2, "nth_paragraph": 1, "first_word": "elm"}
    doc = {
        "prompt": "",
        "instruction_id_list": ["length_constraints:nth_paragraph_first_word"],
        "kwargs": [options],
    }
    scores = helpers("ifeval/scoring.py").process_results(doc, [f"{blank}Elm trees.\n\nOaks."])
    assert scores["inst_level_strict_acc"] == [True]
