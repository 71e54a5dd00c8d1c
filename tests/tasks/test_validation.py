import pytest

from harness_config import MissingDataError, TaskError

TRIPWIRE = "import absent_package\nraise RuntimeError('ran')\ndef process(x): ...\n"


@pytest.mark.parametrize("key", ["custom_dataset", "process_docs", "process_doc", "doc_to_text"])
def test_no_code_is_run(bench, key):
    bench.write("utils.py", TRIPWIRE)
    result = bench.validate(**{key: "!function utils.process"})
    assert not result.with_data
    assert "imports absent_package, which is not installed" in result.warnings[0]
    assert "would run !function utils.process" in result.warnings[1]
    with pytest.raises(TaskError, match=r"utils\.py:1: .* needs absent_package"):
        bench.task(**{key: "!function utils.process"})


def test_a_scorer_does_not_stop_the_data_from_being_checked(bench):
    bench.write("utils.py", TRIPWIRE)
    assert bench.validate(process_results="!function utils.process").with_data


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("utils.proces", "quiz.yaml:5: process_results: .*did you mean 'process'"),
        ("util.process", "did you mean 'utils'"),
        ("process", "expected module.name"),
        ("broken.process", "broken.py:1: not valid Python"),
    ],
)
def test_a_function_must_exist(bench, reference, message):
    bench.write("utils.py", TRIPWIRE)
    bench.write("broken.py", "def process(:")
    with pytest.raises(TaskError, match=message):
        bench.validate(process_results=f"!function {reference}")


def test_a_target_that_holds_a_stop_string(bench):
    docs = [{"q": "q", "a": "12"}, {"q": "q", "a": "12.25"}]
    (warning,) = bench.validate(docs, generation_kwargs={"until": ["."]}).warnings
    assert warning.startswith("no reply can match the target '12.25' of document 1")
    assert bench.validate(docs).warnings == ()


def test_an_unknown_metric_lists_the_metrics(bench):
    with pytest.raises(TaskError, match=r"'nothing'.*; the metrics are acc, acc_bytes"):
        bench.validate(metric_list=[{"metric": "nothing"}])


def test_a_literal_target_is_pointed_out(bench):
    assert "the word 'Yes' for every document" in bench.validate(doc_to_target="Yes").warnings[0]


@pytest.mark.parametrize("label", [2, -1, "C", None])
def test_a_label_outside_the_choices(bench, label):
    docs = [{"q": "q", "a": 0}, {"q": "q", "a": label}]
    keys = {"output_type": "multiple_choice", "doc_to_choice": ["A", "B"]}
    for check in (bench.validate, bench.prompts):
        with pytest.raises(TaskError, match=f"document 1: the target {label!r} is neither"):
            check(docs, **keys)


def test_a_missing_file_fails_unless_skipped(bench):
    with pytest.raises(MissingDataError, match=r"no file gone\.csv"):
        bench.validate(dataset_path="gone.csv")
    assert not bench.validate(config={"on_missing_data": "skip"}, dataset_path="gone.csv").with_data


def test_unsafe_code_needs_confirming(bench):
    with pytest.raises(TaskError, match="confirm_run_unsafe_code"):
        bench.task(unsafe_code=True)
    assert bench.task(config={"confirm_run_unsafe_code": True}, unsafe_code=True).examples()
