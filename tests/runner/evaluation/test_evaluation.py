"""What `evaluate` does with each setting, and what it says of its scores."""

import logging
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_config import ConfigError, OutputError, TaskError
from harness_runner import IncompleteRunError, evaluate, make_table
from tests.runner.workspace import ABSENT, CHOICE, SUMS


def with_scorer(work, body):
    work.write("tasks/judge.py", f"def score(doc, results):\n    return {body}\n")
    work.task("sums", SUMS)
    with (work.path / "tasks/sums.yaml").open("a") as file:
        file.write("process_results: !function judge.score\n")


def test_scores_are_the_mean_of_the_samples(work):
    run = work.evaluate()
    samples = run.tasks["sums"].samples
    right = [
        s.responses[0][0].text == str(s.example.doc["a"] + s.example.doc["b"]) for s in samples
    ]
    assert 0 < sum(right) < 12
    assert run.score("sums", "exact_match").value == pytest.approx(sum(right) / 12)
    members = [run.score(name, "acc").value for name in ("odd", "big")]
    assert run.score("choices", "acc").value == pytest.approx(sum(members) / 2)


def test_a_document_does_not_depend_on_order_or_company(work):
    common = {"num_fewshot": 2, "gen_kwargs": "temperature=1"}
    whole = work.evaluate(**common)

    @settings(max_examples=8)
    @given(st.permutations(["sums", "odd", "big"]), st.sets(st.integers(0, 11), min_size=1))
    def check(names, ids):
        part = work.evaluate(tasks=names, samples=dict.fromkeys(names, sorted(ids)), **common)
        for name in names:
            assert part.tasks[name].samples == tuple(
                whole.tasks[name].samples[i] for i in sorted(ids)
            )

    check()


def test_repeats_differ_are_all_scored_and_come_again(work):
    work.task("sums", SUMS, repeats=4)

    def draws(**settings):
        run = work.evaluate(tasks="sums", gen_kwargs="temperature=0.7", **settings)
        assert run.score("sums", "pass@4").scored == 12
        return [[reply.text for reply in s.responses[0]] for s in run.tasks["sums"].samples]

    first = draws()
    assert all(len(set(four)) == 4 for four in first)
    assert draws() == first != draws(seed=1)


def test_global_state_is_left_alone(work):
    def state():
        logger = logging.getLogger("harness_runner")
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            logger.level,
            logger.handlers[:],
        )

    before = state()
    work.evaluate(verbosity="DEBUG")
    assert state() == before


def test_all_unknown_names_come_together(work):
    with pytest.raises(TaskError, match=r"'sumz'; did you mean 'sums'\?\n.*'choises'; .*'choices'"):
        work.evaluate(tasks="odd,sumz,choises")


@pytest.mark.parametrize(
    ("tasks", "names"),
    [
        ("arithmetic", {"sums"}),
        ("su?s,odd", {"sums", "odd"}),
        ("tasks/odd.yaml", {"odd"}),
        ("tasks/[bo]*.yaml", {"odd", "big"}),
        ("./tasks", {"sums", "odd", "big"}),
    ],
)
def test_ways_to_name_tasks(work, tasks, names):
    assert work.evaluate(tasks=tasks, limit=1).tasks.keys() == names


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"tasks": ()}, ConfigError, "tasks: name at least one"),
        ({"model": "scriptd"}, ConfigError, "did you mean 'scripted'"),
        ({"samples": {"sum": [0]}}, ConfigError, "did you mean 'sums'"),
        ({"gen_kwargs": "top_p=7,temperature=1"}, ConfigError, r"top_p: .*\(task sums\)"),
        ({"output_path": "run.yaml/out"}, OutputError, "output_path: cannot write"),
        ({"output_path": "run.yaml"}, OutputError, "is a file, not a folder"),
        ({"report": "tasks"}, OutputError, "is a folder, not a file"),
        ({"dataset_root": "nowhere"}, ConfigError, "dataset_root: no folder nowhere"),
        ({"use_cache": "run.yaml/db"}, OutputError, "cannot use the response store"),
        ({"tasks": "odd,big,broken"}, TaskError, "broken.yaml.*did you mean 'a'"),
        ({"tasks": "odd,unsafe"}, TaskError, "confirm_run_unsafe_code"),
        ({"tasks": "late", "limit": 2, "check_integrity": True}, TaskError, "document 9"),
    ],
)
def test_faults_come_before_the_model_loads(work, settings, error, message):
    work.task("broken", SUMS, doc_to_text="{{aa}}")
    work.task("unsafe", SUMS, unsafe_code=True)
    work.task("late", CHOICE, doc_to_text="{{ 1 // (a - 9) }}?")
    with pytest.raises(error, match=message):
        work.evaluate(**settings)
    assert not work.take("loads")


def test_missing_data_fails_or_skips(work):
    work.task("absent", ABSENT)
    with pytest.raises(TaskError, match="dataset_root"):
        work.evaluate(tasks="absent,odd")
    run = work.evaluate(tasks="absent,odd", on_missing_data="skip")
    assert [task.status for task in run.tasks.values()] == ["skipped", "complete"]
    alone = work.evaluate(tasks="absent", on_missing_data="skip")
    assert "nothing was measured" in make_table(alone)


def test_a_scorer_that_crashes_loses_nothing(work):
    with_scorer(work, "1 / 0")
    with pytest.raises(IncompleteRunError, match="ZeroDivisionError"):
        work.evaluate(tasks="sums,odd", output_path="out", log_samples=True)
    saved = work.results("out")
    assert (saved["status"], [*saved["results"]]) == ("failed", ["odd"])
    assert len(work.samples("out", "sums")) == 12


def test_a_nan_is_never_scored_or_kept(work, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(IncompleteRunError, match=r"3: .* NaN"):
        patch.setenv("FAULT", "nan:Is 3 odd")
        work.evaluate(tasks="odd", use_cache="cache.db")
    assert work.evaluate(tasks="odd", use_cache="cache.db").tasks["odd"].counts.cached == 22


@pytest.mark.parametrize(
    ("fault", "error"), [("error", IncompleteRunError), ("crash", RuntimeError)]
)
def test_a_model_that_breaks_leaves_the_finished_tasks(work, monkeypatch, fault, error):
    monkeypatch.setenv("FAULT", f"{fault}:Q: 7+")
    with pytest.raises(error):
        work.evaluate(output_path="out")
    saved = work.results("out")
    assert (saved["status"], {*saved["results"]}) == ("failed", {"odd", "big", "choices"})


def test_unscored_documents_are_counted(work):
    with_scorer(work, "{'exact_match': 1} if doc['a'] > 1 else {}")
    assert "exact_match (4 of 6 scored)" in make_table(work.evaluate(tasks="sums", limit=6))


@pytest.mark.parametrize(
    ("reply", "note"),
    [
        ({"text": " "}, "12 of 12 replies were empty"),
        ({"text": "1", "finish": "length"}, "12 of 12 replies were cut off"),
        ({"text": "", "finish": "thinking"}, "12 of 12 replies were cut off"),
        ({"text": "1", "truncated": True}, "12 of 12 prompts were cut"),
        ({"text": "none"}, "the filter digits found no answer for 12 of 12"),
    ],
)
def test_the_table_explains_a_low_score(work, reply, note):
    steps = [{"function": "regex", "regex_pattern": r"\d+"}, {"function": "take_first"}]
    work.task("sums", SUMS, filter_list=[{"name": "digits", "filter": steps}])
    assert f"sums: {note}" in make_table(work.evaluate(tasks="sums", model_args={"reply": reply}))


@pytest.mark.parametrize(("unread", "is_noted"), [(1, False), (3, True)])
def test_many_unread_replies_show_what_is_at_stake(tmp_path, unread, is_noted):
    (tmp_path / "d.csv").write_text("q,a\n" + "".join(f"{n},{n % 6}\n" for n in range(12)))
    (tmp_path / "t.yaml").write_text(
        "task: t\ndataset_path: d.csv\ndoc_to_text: q\ndoc_to_target: a\nfilter_list:\n"
        "- {name: none, filter: [{function: answer_number}, {function: take_first}]}"
    )
    run = evaluate(lambda q: "Pass." if int(q) < unread else q, tasks=tmp_path / "t.yaml")
    note = "t: if the unread replies were right, exact_match would be up to 0.5000."
    assert (note in make_table(run)) == is_noted


def test_part_of_a_dataset_is_marked(work):
    table = make_table(work.evaluate(tasks="sums", limit=0.25))
    assert "3 of 12" in table
    assert "not comparable" in table
    assert "not comparable" not in make_table(work.evaluate(tasks="sums"))


def test_an_error_that_cannot_be_computed_is_null(work):
    work.evaluate(tasks="sums", limit=1, output_path="out")
    assert work.results("out")["results"]["sums"]["exact_match_stderr,none"] is None


def test_prompt_settings_reach_the_model(work):
    def prompt(**settings):
        run = work.evaluate(tasks="sums", limit=1, num_fewshot=1, **settings)
        return run.tasks["sums"].samples[0].example.queries[0][0]

    chat = {"apply_chat_template": True, "system_instruction": "Add."}
    assert prompt(**chat).startswith("<system>Add.<user>Q: ")
    assert prompt(**chat).count("<user>") == 2
    assert prompt(**chat, fewshot_as_multiturn=False).count("<user>") == 1
    assert prompt(seed="0,0,0,1") != prompt(seed="0,0,0,5")


def test_metadata_is_merged_over_model_args(work):
    work.write("tasks/make.py", "def rows(a, b, **_):\n    return {'test': [{'a': a, 'b': b}]}\n")
    work.task("made", {key: value for key, value in SUMS.items() if "dataset" not in key})
    with (work.path / "tasks/made.yaml").open("a") as file:
        file.write("custom_dataset: !function make.rows\n")
    run = work.evaluate(tasks="made", model_args="a=1,b=2", metadata="b=3")
    assert run.tasks["made"].samples[0].example.doc == {"a": 1, "b": 3}


def test_max_gen_toks_under_model_args_is_only_a_default(work):
    def asked(**settings):
        work.evaluate(tasks="sums", limit=1, model_args={"max_gen_toks": 7}, **settings)
        return (work.path / "asked.log").read_text().splitlines()[-1]

    assert "max_tokens=7," in asked()
    assert "max_tokens=9," in asked(gen_kwargs={"max_gen_toks": 9})


@pytest.mark.parametrize(
    ("own", "given", "length"),
    [
        (None, {}, 1024),
        (None, {"max_new_tokens": 9}, 9),
        ({"until": ["\n"]}, {}, 1024),
        ({"max_tokens": 16}, {}, 16),
        ({"max_gen_toks": 256}, {}, 256),
    ],
)
def test_the_length_limit_that_applies_is_the_one_saved(work, own, given, length):
    work.task("sums", SUMS, generation_kwargs=own)
    run = work.evaluate(tasks="sums", limit=1, model_args="max_gen_toks=1024", gen_kwargs=given)
    assert f"max_tokens={length}," in work.take("asked")[0]
    assert run.tasks["sums"].task_config["generation_kwargs"]["max_gen_toks"] == length
