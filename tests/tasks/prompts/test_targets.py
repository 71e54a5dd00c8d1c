"""Which answer is the right one, however the data spells it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_config import EvaluatorConfig, TaskError
from harness_tasks import BUILTINS, Catalog, Fields, load_task

CHOICE = {"output_type": "multiple_choice", "doc_to_choice": "choices"}
COLUMNS = {"output_type": "multiple_choice", "doc_to_choice": "{{[x, y, z]|select|list}}"}
WORDS = ["red", "green", "blue", "pink"]
ODD = ["3", "5", "7", "9"]
FIRST_ONLY = {"limit": 1}


def quiz(answers, choices=WORDS):
    return [{"q": f"q{i}", "choices": choices, "a": a} for i, a in enumerate(answers)]


def golds(task):
    """The right choices, as scoring finds them with no dataset."""
    fields = Fields(task.spec)
    return ["|".join(fields.answers(e.doc, e.target)) for e in task.examples()]


def csv_task(bench, text, config=None, **keys):
    bench.write("d.csv", text)
    return bench.task(config=config, dataset_path="d.csv", **keys)


def suggestions(error):
    return str(error.value).split('"')[1::2]


@pytest.mark.parametrize(
    ("cells", "expression"),
    [
        ("0 1", "'yes' if a == 1 else 'no'"),
        ("0 1", "'yes' if a == '1' else 'no'"),
        ("0 1", "'no' if a != 1 else 'yes'"),
        ("0 2", "'yes' if a else 'no'"),
        ("0 1", "'no' if not a and q else 'yes'"),
        ("0 1", "a and 'yes' or 'no'"),
        ("0 1", "not a and 'no' or 'yes'"),
        ("False True", "q and a and 'yes' or 'no'"),
        ("0 1", "['yes', 'no'][(not a)|int]"),
        ("0.0 1.0", "['no', 'yes'][a]"),
        ("0 1", "{0: 'no', 1: 'yes'}[a]"),
        ("0 1", "{1: 'yes'}.get(a, 'no')"),
        ("1 2", "['no', 'yes'][a - 1]"),
        ("9 10", "'no' if a < 10 else 'yes'"),
        ("3 4", "'no' if a % 2 else 'yes'"),
        ("0.2 0.8", "'yes' if a * 2 > 1 else 'no'"),
        ("2 1", "'yes' if a in [0, 1] else 'no'"),
        ("False True", "'yes' if a else 'no'"),
        ("False True", "['no', 'yes'][a|int]"),
        ("false true", "'yes' if a is true else 'no'"),
        ("1 10", "['', 'no', 'yes'][a|int(base=2)]"),
        ("FALSE TRUE", "'yes' if a == true else 'no'"),
    ],
)
def test_a_csv_cell_is_a_number_beside_a_number(bench, cells, expression):
    text = "q,a\n" + "".join(f"007,{cell}\n" for cell in cells.split())
    examples = csv_task(bench, text, doc_to_target="{{ " + expression + " }}").examples()
    assert [(e.queries[0][0], e.target) for e in examples] == [("007?", "no"), ("007?", "yes")]


def test_a_csv_cell_in_a_function_and_in_a_folder(bench):
    bench.write("set/test.csv", "q,a\nq,0\nq,1.0\n")
    bench.write(
        "utils.py",
        """
        def compared(doc): return "yes" if doc["a"] == 1 else "no"
        def converted(doc): return ["no", "yes"][int(float(doc["a"]))]
        def tested(doc): return "yes" if doc["a"] else "no"
        """,
    )
    keys = {"dataset_path": "set", "test_split": "test"}
    for name in ("compared", "converted"):
        task = bench.task(doc_to_target=f"!function utils.{name}", **keys)
        assert [example.target for example in task.examples()] == ["no", "yes"]
    with pytest.raises(TaskError, match="'0' is false as a value and true as text"):
        bench.task(doc_to_target="!function utils.tested", **keys)


@pytest.mark.parametrize("key", ["process_doc", "process_docs"])
def test_a_cell_from_a_folder_in_code_that_changes_documents(bench, key):
    bench.write("set/test.csv", "q,a\n007,0\n007,1\n")
    bench.write(
        "utils.py",
        """
        def process_doc(doc): return {"a": "yes" if doc["a"] == 1 else "no"}
        def process_docs(dataset): return dataset.map(process_doc)
        """,
    )
    task = bench.task(dataset_path="set", test_split="test", **{key: f"!function utils.{key}"})
    assert [(e.doc["q"], e.target) for e in task.examples()] == [("007", "no"), ("007", "yes")]


@pytest.mark.parametrize("expression", ["z and 'or ' ~ z or ''", "q and z and 'or ' ~ z"])
def test_and_that_guards_a_cell_asks_whether_it_is_filled(bench, expression):
    task = csv_task(bench, "q,z,a\nq,0,a\nq,,a\n", doc_to_text="{{q}} {{" + expression + "}}")
    assert [task.fields.text(example.doc) for example in task.examples()] == ["q or 0", "q "]


@pytest.mark.parametrize("key", ["process_doc", "process_docs", "process_results"])
def test_a_csv_cell_in_code_that_changes_or_scores_documents(bench, key):
    bench.write("d.csv", "q,a\n007,0\n007,1\n")
    bench.write(
        "utils.py",
        """
        def process_doc(doc): return {"q": doc["q"], "a": "yes" if doc["a"] == 1 else "no"}
        def process_docs(dataset): return dataset.filter(lambda doc: doc["a"] < 2).map(process_doc)
        def process_results(doc, replies): return {"exact_match": process_doc(doc)["a"] in replies}
        """,
    )
    keys = {"dataset_path": "d.csv", key: f"!function utils.{key}"}
    assert bench.replies([], ["no", "yes"], **keys)[0]["exact_match"].value == 1
    assert type(bench.task(**keys).examples()[0].doc["q"]) is str
    assert bench.prompts(**keys)[0] == "007?"


def test_a_zero_is_not_taken_for_an_empty_cell(bench):
    text = "q,x,y,z,a\nq,1,2,0,2\nq,u,v,,0\n"
    guarded = "{{q}}{% if z %} or {{z}}{% endif %}"
    task = csv_task(bench, text, doc_to_text=guarded, **COLUMNS | {"doc_to_target": "{{a|int}}"})
    assert [example.queries[0][0] for example in task.examples()] == ["q or 0", "q"]
    assert golds(task) == ["0", "u"]
    with pytest.raises(TaskError, match=r"document 0: `if z` is ambiguous .* `if z != ''`"):
        csv_task(bench, text, doc_to_text="{{q}} {{3 if z else 2}} options")
    with pytest.raises(TaskError, match="may add or join"):
        csv_task(bench, text, doc_to_target="{{x + y}}")


@pytest.mark.parametrize("target", ["a", "{{a}}"])
@pytest.mark.parametrize(
    ("answers", "choices", "expected"),
    [
        ([True, False], ["True", "False"], ["True", "False"]),
        ([True, False], ["yes", "no"], ["yes", "no"]),
        (["TRUE", "FALSE"], ["True", "False"], ["True", "False"]),
        ([True, False], ["negative", "positive"], ["positive", "negative"]),
        ([1, 0], ["True", "False"], ["False", "True"]),
        ([3, 9, 5], ODD, ["3", "9", "5"]),
        ([3] * 60 + [9], ODD, ["3"] * 60 + ["9"]),
        ([3.0, 9.0], ODD, ["3", "9"]),
        ([3, 0, 1], ODD, ["9", "3", "5"]),
        ([1, 4, 2], ["1", "2", "3", "4"], ["1", "4", "2"]),
        (["1", "0"], WORDS, ["green", "red"]),
        (["B", "d", "(A)", "C."], WORDS, ["green", "pink", "red", "blue"]),
        ([["A", "C"], ["B"]], WORDS, ["red|blue", "green"]),
        (["B", "A"], ["B", "A"], ["B", "A"]),
        (["B", "C"], ["B", "A", "O"], ["A", "O"]),
        (["Green ", "red"], WORDS, ["green", "red"]),
    ],
)
def test_the_whole_column_says_how_a_target_names_its_choice(
    bench, answers, choices, expected, target
):
    docs, keys = quiz(answers, choices), CHOICE | {"doc_to_target": target}
    assert golds(bench.task(docs, **keys)) == expected
    assert golds(bench.task(docs, FIRST_ONLY, **keys)) == expected[:1]
    prompt = bench.prompts(docs, num_fewshot=1, fewshot_config={"sampler": "first_n"}, **keys)[1]
    assert prompt == f"q0? {expected[0].split('|')[0]}\n\nq1?"


@pytest.mark.parametrize("target", ["a", "{{a}}"])
def test_answers_that_are_all_both_indices_and_choices_are_refused_with_fixes(bench, target):
    docs = quiz([3], ODD) + quiz([2], ["2", "4", "6", "8"])
    with pytest.raises(TaskError, match="3 is an index and also a choice") as error:
        bench.validate(docs, **CHOICE, doc_to_target=target)
    found = [golds(bench.task(docs, **CHOICE, doc_to_target=fix)) for fix in suggestions(error)]
    assert found == [["3", "2"], ["9", "6"], ["7", "4"]]
    assert golds(bench.task(quiz(["3"], ODD), **CHOICE)) == ["3"]


def test_a_mistake_in_a_column_of_choices_is_not_read_as_an_index(bench):
    with pytest.raises(TaskError, match="document 4: the target 2 is not one of its choices"):
        bench.prompts(quiz([3, 5, 7, 9, 2], ODD), **CHOICE)


@pytest.mark.parametrize("target", ["a", "{{a|int}}"])
@pytest.mark.parametrize("answers", [[1, 2, 4], [1, 2, 3] * 7], ids=["the last", "many"])
def test_indices_from_one_are_refused_with_the_fix(bench, answers, target):
    with pytest.raises(TaskError, match="no target is 0") as error:
        bench.task(quiz(answers), FIRST_ONLY, **CHOICE, doc_to_target=target)
    fix = suggestions(error)[0]
    assert golds(bench.task(quiz(answers), FIRST_ONLY, **CHOICE, doc_to_target=fix)) == ["red"]


@pytest.mark.parametrize(
    ("answers", "target"),
    [([1, 2, 3], "a"), ([1] * 40, "a"), ([1, 2] * 20, 1), ([1, 2] * 20, "{{a|int + 0}}")],
)
def test_a_column_may_lack_0(bench, answers, target):
    assert golds(bench.task(quiz(answers), FIRST_ONLY, **CHOICE, doc_to_target=target)) == ["green"]


def published(bench, docs, folder="tasks", **keys):
    """A task on a copy of a Hub dataset."""
    bench.write("hub/org/quiz/test.jsonl", "".join(json.dumps(doc) + "\n" for doc in docs))
    file = bench.file(f"{folder}/q.yaml", dataset_path="org/quiz", test_split="test", **keys)
    config = EvaluatorConfig(dataset_root=bench.folder / "hub")
    return load_task(Catalog().select_file(file).tasks[0], config, BUILTINS)


@pytest.mark.parametrize("folder", ["lm_eval/tasks", "mine"])
@pytest.mark.parametrize(
    ("answers", "choices", "keys", "right"),
    [
        ([1, 2, 3] * 10, ["1", "2", "3", "4"], CHOICE, "2"),
        (["B", "A"], WORDS, CHOICE, "green"),
        ([True, False], ["True", "False"], CHOICE, "True"),
        ([3.0], [], {}, "3.0"),
    ],
)
def test_published_targets_are_read_alike_from_any_folder(
    bench, folder, answers, choices, keys, right
):
    task = published(bench, quiz(answers, choices), folder, **keys)
    example = task.examples()[0]
    assert list(map(str, task.fields.answers(example.doc, example.target))) == [right]


@pytest.mark.parametrize("answers", [[0, -1, 1, 2, 3], ["red", "teal", "red", "blue", "pink"]])
def test_a_published_target_that_is_no_choice_is_wrong_and_counted(bench, answers):
    task = published(bench, quiz(answers), **CHOICE)
    examples = task.examples()
    assert [len(example.choices.right) for example in examples] == [1, 0, 1, 1, 1]
    assert task.notes(examples)[0].startswith("1 of 5 documents count as wrong")
    with pytest.raises(TaskError, match="document 1: the target"):
        bench.prompts(quiz(answers), **CHOICE)


def test_a_published_column_that_names_no_choices_is_refused(bench):
    with pytest.raises(TaskError, match="document 0: the target 'teal'"):
        published(bench, quiz(["teal", "grey"]), **CHOICE).examples()


@pytest.mark.parametrize("answers", [[1, 0], [1.0, 0.0], [True, False], ["yes", "no"]])
def test_a_target_that_needs_no_translation_is_saved_as_it_is(bench, answers):
    examples = bench.task(quiz(answers, ["no", "yes"]), **CHOICE).examples()
    assert repr([example.target for example in examples]) == repr(answers)


def test_any_spelling_of_the_labels_gives_the_same_golds(bench):
    spellings = [int, float, str, "ABCD".__getitem__, WORDS.__getitem__]

    @given(st.lists(st.integers(0, 3), max_size=30), st.sampled_from(spellings), st.integers(1, 9))
    def check(indices, spell, limit):
        indices = [*indices, 0]
        task = bench.task(quiz(map(spell, indices)), {"limit": limit}, **CHOICE)
        assert golds(task) == [WORDS[index] for index in indices[:limit]]

    check()


def test_an_example_shows_the_choice_of_a_float_label(bench):
    shots = {"num_fewshot": 1, "fewshot_config": {"sampler": "first_n"}}
    assert bench.prompts(quiz([1.0, 0.0]), **CHOICE, **shots)[1] == "q0? green\n\nq1?"


def test_examples_with_a_layout_of_their_own_show_what_it_gives(bench):
    own = {"sampler": "first_n", "doc_to_target": "{{a}}"}
    prompts = bench.prompts(quiz("BA"), num_fewshot=1, fewshot_config=own, **CHOICE)
    assert prompts[1] == "q0? B\n\nq1?"


@pytest.mark.parametrize(("text", "kind"), [("{{q}}", str), ("{{q}}", int), ("q", int)])
def test_a_question_may_be_a_number(bench, text, kind):
    docs = [{"q": kind(q), "choices": ["even", "odd"], "a": q % 2} for q in (1, 0, 17)]
    examples = bench.task(docs, doc_to_text=text, **CHOICE).examples()
    assert [example.queries[1] for example in examples] == [(q, " odd") for q in ("1", "0", "17")]


@pytest.mark.parametrize(
    ("answers", "target"),
    [
        ("2210", "a"),
        ("CCBA", "a"),
        ("wwvu", "a"),
        ("3321", "{{a|int - 1}}"),
        ("CCBA", "{{'ABC'.index(a)}}"),
        ("wwvu", "{{([x, y, z]|select|list).index(a)}}"),
    ],
)
def test_an_index_counts_the_options_that_select_leaves_out(bench, answers, target):
    rows = zip(["u,,w", "u,v,w", ",v,w", "u,v,"], answers, strict=True)
    text = "q,x,y,z,a\n" + "".join(f"q,{options},{answer}\n" for options, answer in rows)
    assert golds(csv_task(bench, text, doc_to_target=target, **COLUMNS)) == list("wwvu")


def test_gaps_in_a_list_of_options(bench):
    keys = CHOICE | {"doc_to_choice": "{{choices|select|list}}"}
    assert golds(bench.task(quiz([2, 0], ["u", None, "w", "x"]), **keys)) == ["w", "u"]
    with pytest.raises(TaskError, match="document 0: the target 1 names an empty choice"):
        bench.prompts(quiz([1, 0], ["u", "", "w"]), **keys)


@pytest.mark.parametrize("text", ["q", "Q: {{q}}\nA:", "{{q}}\nA. {{x}}", "{{q|trim}}"])
def test_an_empty_question_is_refused(bench, text):
    docs = [{"q": q, "x": "x", "a": "a"} for q in ("why", " ")]
    for check in (bench.validate, bench.prompts):
        with pytest.raises(TaskError, match="document 1: the question is missing: 'q' is empty"):
            check(docs, doc_to_text=text)
    assert bench.prompts([{"q": "q", "hint": "", "a": "a"}], doc_to_text="{{hint}}{{q}}")


@pytest.mark.parametrize("target", ["a", "{{a}}"])
def test_a_reply_may_spell_a_json_value_as_json_or_python_does(bench, target):
    right = [(True, "true"), (True, "True"), (False, "false"), (3.0, "3"), (3.0, "3.0")]
    wrong = [(True, "false"), (True, "1"), (3.5, "3"), ("3.0", "3"), ("True", "true")]
    _, samples, _ = bench.replies(*zip(*right, *wrong, strict=True), doc_to_target=target)
    assert [sample.metrics["exact_match"] for sample in samples] == [1] * 5 + [0] * 5


def test_a_json_number_with_more_zeros(bench):
    bench.write("d.jsonl", '{"q": "q", "a": 3.00}')
    assert bench.replies([], ["3"], dataset_path="d.jsonl")[0]["exact_match"].value == 1


def typed_task(bench, lines, docs=({"q": "q", "a": "no"},)):
    bench.spec(docs)
    path = bench.write("quiz.yaml", bench.file().read_text() + lines)
    return load_task(Catalog().select_file(path).tasks[0], EvaluatorConfig(), BUILTINS)


@pytest.mark.parametrize(
    "typed", ["yes", "No", "010", "12:30", "1.10", "true", "1_000", "0x1F", "+1", "=", "2020-13-01"]
)
def test_samples_are_shown_as_typed(bench, typed):
    lines = f"num_fewshot: 1\nfewshot_config:\n  samples:\n  - q: {typed}\n    a: {typed}\n"
    assert typed_task(bench, lines).examples()[0].queries == ((f"{typed}? {typed}\n\nq?",),)


def test_samples_still_compare_as_values(bench):
    lines = """num_fewshot: 3\nfewshot_config:
      sampler: first_n
      doc_to_target: "{{'Y' if a else 'N'}}{{n + 1}}"
      samples: [{q: x, a: false, n: 1}, {q: y, a: no, n: 1.50}, {q: z, a: true, n: 010}]
    """
    assert typed_task(bench, lines).examples()[0].queries[0][0].split()[1::2] == [
        "N2",
        "N2.5",
        "Y11",
    ]


def test_other_keys_are_read_as_typed_and_settings_are_not(bench):
    lines = """doc_to_choice: [yes, no, 010]
generation_kwargs: {until: [12:30], do_sample: no}
filter_list: [{name: n, filter: [{function: map, mapping_dict: {1: yes, no: 0}}]}]
metadata: {version: 1.10, stop: 5, samples: 1_000}
"""
    task = typed_task(bench, lines)
    assert task.fields.choices({}) == ["yes", "no", "010"]
    assert task.spec.generation == {"until": ["12:30"], "do_sample": False}
    assert task.spec.pipelines[0].filter[0].options == {"mapping_dict": {"1": "yes", "no": 0}}
    assert task.spec.metadata == {"version": "1.10", "stop": 5, "samples": 1000}


@pytest.mark.parametrize(
    ("header", "text"),
    [
        ("Question,Answer,Topic", "{{question}}"),
        ("QUESTION , answer ,topic", "question"),
        ("Question Text,Answer:,Topic", "{{question_text}}"),
        ("question text,answer,TOPIC", "{{ Question Text }}"),
        ("questionText,answer,Topic", "question text"),
    ],
)
def test_a_header_in_another_case_or_with_spaces(bench, header, text):
    keys = {"doc_to_text": text, "doc_to_target": "answer", "breakdown": "topic", "num_fewshot": 1}
    example = csv_task(bench, f"{header}\nwhy,so,art\nhow,thus,law\n", **keys).examples()[0]
    assert (example.queries, example.target) == ((("how thus\n\nwhy",),), "so")
    assert example.doc["topic"] == "art"


def test_a_column_is_never_guessed(bench):
    for header in ("Question,QUESTION,a", "question id,x,a"):
        with pytest.raises(TaskError, match="no column 'question'"):
            csv_task(bench, f"{header}\nu,v,w\n", doc_to_text="{{question}}").examples()


@pytest.mark.parametrize(
    ("gen_kwargs", "warns"),
    [({}, True), ({"until": None}, False), ({"stop": "!"}, False), ({"stop": ["!", "2"]}, True)],
)
def test_the_run_s_stops_decide_whether_a_target_is_reachable(bench, gen_kwargs, warns):
    docs, keys = [{"q": "q", "a": "1.25"}], {"generation_kwargs": {"until": ["."]}}
    assert bool(bench.validate(docs, {"gen_kwargs": gen_kwargs}, **keys).warnings) == warns
