"""Each suite on a row made up in its dataset's columns. `nox -s parity` covers the real rows."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import Table, parquet

from harness_config import EvaluatorConfig
from harness_runner import simple_evaluate
from harness_tasks import BUILTIN_SUITES, BUILTINS, Catalog, validate


@pytest.fixture(scope="module")
def catalog():
    return Catalog()


@pytest.fixture
def run(catalog, tmp_path):
    """Evaluates a task on rows that every split holds. Gives the first sample, and the scores."""

    def run(task, row, reply="", more=(), **settings):
        (spec,) = catalog.select([task]).tasks
        folder = tmp_path / spec.dataset_path
        folder.mkdir(parents=True, exist_ok=True)
        parquet.write_table(Table.from_pylist([row, *more]), folder / "rows.parquet")
        splits = ("train", "dev", "validation", "test")
        files = [{"split": split, "path": "rows.parquet"} for split in splits]
        card = {"configs": [{"config_name": spec.dataset_name or "default", "data_files": files}]}
        (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
        settings = {"num_fewshot": 0, "dataset_root": tmp_path, **settings}
        results = simple_evaluate("dummy", {"reply": reply}, [task], **settings)
        return results["samples"][task][0], results["results"][task]

    return run


ARC = {"question": "Hot?", "choices": {"text": ["ice", "sun"], "label": ["1", "2"]}}
HELLASWAG = {
    "activity_label": "Tea",
    "ctx_a": "[header] How to brew [title] Boil water",
    "ctx_b": "then YOU",
    "endings": [" pour. [step] Wait.", "run."],
    "label": "0",
}
MMLU = {"question": " Why? ", "subject": "us_foreign_policy", "choices": [*"wxyz"], "answer": 2}
WINOGRANDE = {"sentence": "Al beat Bo as _ is fast.", "option1": "Al", "option2": "Bo"}
ASKED = {
    "arc_easy": (ARC | {"answerKey": "2"}, "Question: Hot?\nAnswer:", [" ice", " sun"], "1"),
    "arc_challenge": (ARC | {"answerKey": "1"}, "Question: Hot?\nAnswer:", [" ice", " sun"], "0"),
    "hellaswag": (
        HELLASWAG,
        "Tea: How to brew. Boil water Then you",
        [" pour. Wait.", " run."],
        "0",
    ),
    "piqa": (
        {"goal": "Dry it", "sol1": "towel", "sol2": "7", "label": 0},
        "Question: Dry it\nAnswer:",
        [" towel", " 7"],
        "0",
    ),
    "lambada_openai": ({"text": "It was\nall a dream"}, "It was\nall a", [" dream"], " dream"),
    "mmlu_us_foreign_policy": (
        MMLU,
        "The following are multiple choice questions (with answers) about us foreign policy.\n\n"
        "Why?\nA. w\nB. x\nC. y\nD. z\nAnswer:",
        [" A", " B", " C", " D"],
        "2",
    ),
}


@pytest.mark.parametrize("task", ASKED)
def test_prompt_continuations_and_target(run, task):
    row, prompt, continuations, target = ASKED[task]
    sample, _ = run(task, row)
    assert sample["arguments"] == [(prompt, continuation) for continuation in continuations]
    assert str(sample["target"]) == target


def test_winogrande_scores_one_ending_after_each_option(run):
    first, _ = run("winogrande", WINOGRANDE | {"answer": "1"})
    second, _ = run("winogrande", WINOGRANDE | {"answer": "2"})
    assert first["arguments"] == [(f"Al beat Bo as {name}", " is fast.") for name in ("Al", "Bo")]
    assert first["acc"] == (first["filtered_resps"][0] > first["filtered_resps"][1])
    assert second["acc"] == 1 - first["acc"]


@pytest.mark.parametrize(
    ("reply", "strict", "flexible"), [("#### 1200", 1, 1), ("3 at $1,200.", 0, 1), ("12", 0, 0)]
)
def test_gsm8k_finds_the_final_number_in_two_ways(run, reply, strict, flexible):
    sample, scores = run("gsm8k", {"question": "Cost?", "answer": "3*400\n#### 1,200"}, reply)
    assert sample["arguments"][0][0] == "Question: Cost?\nAnswer:"
    assert scores["exact_match,strict-match"] == strict
    assert scores["exact_match,flexible-extract"] == flexible


def test_wikitext_reads_clean_text_and_counts_the_raw_words(run):
    page = ' = = Life = = \n Bo \'s 1 @,@ 000 @-@ day trip ( " Far " ) ended , at 5 ° C . \n'
    sample, scores = run("wikitext", {"page": page})
    assert sample["arguments"] == [(' == Life ==\nBo\'s 1,000-day trip ("Far") ended, at 5°C.\n',)]
    (likelihood,) = sample["filtered_resps"]
    words = len(page.split()) + 2  # The blanks at both ends count, as in lm-eval.
    assert scores["word_perplexity,none"] == pytest.approx(math.exp(-likelihood / words))
    assert scores["byte_perplexity,none"] == pytest.approx(math.exp(-likelihood / (len(page) + 1)))


def test_drop_accepts_the_validators_answers_and_keeps_lm_evals_examples(run):
    date = {"day": "", "month": "May", "year": "1900"}
    row = {
        "query_id": "q",
        "passage": "It fell.",
        "question": "When?",
        "answer": {"number": "1900", "date": date, "spans": []},
        "validated_answers": {"number": ["", "1900"], "date": [date, date], "spans": [[], []]},
    }
    sample, scores = run("drop", row, " may 1900. So", [row | {"question": "Year?"}], num_fewshot=1)
    assert sample["arguments"][0][0] == "It fell. Year?number,date,spans\n\nIt fell. When?"
    assert sample["doc"]["answers"] == [["1900"], ["May 1900"]]
    assert (scores["em,none"], scores["f1,none"]) == (1, 1)


@pytest.mark.parametrize(
    ("reply", "answers", "em", "f1"),
    [
        ("The Red-Sox!", [["red sox"]], 1, 1),
        ("1,000", [["1000.0"]], 1, 1),
        ("12 yards", [["12"]], 0, 0.67),
        ("13 yards", [["12 yards"]], 0, 0),
        ("Al", [["Al", "Bo", "Cy"]], 0, 0.33),
        ("", [[""]], 0, 0),
    ],
)
def test_drop_scores(helpers, reply, answers, em, f1):
    scores = helpers("drop/scoring.py").em_and_f1({"answers": answers}, [reply])
    assert scores == {"em": em, "f1": f1}


@given(reply=st.text("a1 .-B"), gold=st.text("a1 .-B").filter(str.strip))
def test_drop_f1_is_never_below_exact_match(helpers, reply, gold):
    em_and_f1 = helpers("drop/scoring.py").em_and_f1
    scores = em_and_f1({"answers": [[gold]]}, [reply])
    assert 0 <= scores["em"] <= scores["f1"] <= 1
    assert em_and_f1({"answers": [[gold]]}, [gold])["em"] == 1


def test_babi_tells_wording_from_reasoning(run):
    row = {"passage": "Al went to the park.\n", "question": "Where is Al?", "answer": "park"}
    sample, scores = run("babi", row | {"task": 1}, " He is in the park.\nPassage: garden")
    prompt = "Passage: Al went to the park.\nQuestion: Where is Al?\nAnswer:"
    assert (sample["arguments"][0][0], sample["target"]) == (prompt, " park")
    assert (scores["exact_match,none"], scores["answer_match,none"]) == (0, 1)


def test_a_copy_of_babi_without_its_last_skill_is_reported_as_19_skills(run, caplog):
    row = {"passage": "Al went to the park.\n", "question": "Where is Al?", "answer": "park"}
    first, *more = [row | {"task": skill} for skill in range(1, 20)]
    run("babi", first, more=more)
    lack = "no documents for skill 20 (agent's motivations), so the score covers the other 19"
    assert lack in caplog.text


def test_babi_fresh_needs_no_data_and_takes_its_settings_from_metadata():
    metadata = "story_length=4,story_seed=3,questions_per_skill=2,skills=[1,2,3,6,7,8,9,10]"
    results = simple_evaluate("dummy", "reply=No.", "babi_fresh", num_fewshot=2, metadata=metadata)
    samples = results["samples"]["babi_fresh"]
    assert len(samples) == 16
    for sample in samples:
        assert sample["arguments"][0][0].count(".\n") == 3 * 4
        assert sample["answer_match"] == (sample["doc"]["answer"] == "no")


def test_mmlu_is_57_subjects_in_four_groups(catalog):
    sizes = {"mmlu": 57, "mmlu_stem": 19, "mmlu_humanities": 13, "mmlu_social_sciences": 12}
    for group, size in (sizes | {"mmlu_other": 13}).items():
        assert len(catalog.select([group]).tasks) == size
    for spec in catalog.select(["mmlu"]).tasks:
        assert spec.name == f"mmlu_{spec.dataset_name}" == f"mmlu_{spec.alias}"


def test_every_task_is_valid_on_the_real_data(catalog, hub):
    config = EvaluatorConfig(dataset_root=hub, limit=5)
    checked = [validate(s, config, BUILTINS) for s in catalog.select([str(BUILTIN_SUITES)]).tasks]
    assert len(checked) == 119
    assert [one.with_data for one in checked].count(False) == 1  # GPQA is gated.
    assert {one.warnings for one in checked} == {()}


def test_babi_is_clustered_by_story(helpers, real_babi):
    numbers = [*helpers("babi/stories.py").story_numbers(real_babi)]
    stories = [len(set(numbers[start : start + 1000])) for start in range(0, 20_000, 1000)]
    assert (stories[0], stories[14], stories[18]) == (200, 250, 1000)


def test_the_error_of_babi_s_deduction_counts_stories(hub):
    samples = {"babi": range(14_000, 14_100)}
    results = simple_evaluate("dummy", "reply=wolf", "babi", samples=samples, dataset_root=hub)
    scores = results["results"]["babi"]
    unclustered = math.sqrt(scores["answer_match,none"] * (1 - scores["answer_match,none"]) / 99)
    assert scores["answer_match_stderr,none"] > 1.4 * unclustered
