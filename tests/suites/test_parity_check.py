"""The parity check must be able to fail."""

import copy
import importlib

import pytest

from harness_runner import simple_evaluate

SETTINGS = {"limit": 3, "num_fewshot": 1, "metadata": {"questions_per_skill": 3}}


@pytest.fixture
def parity():
    return importlib.import_module("benchmarks.parity.__main__")


@pytest.fixture(scope="module")
def results():
    return simple_evaluate("dummy", {"reply": " garden"}, ["babi_fresh"], **SETTINGS)


def differences(parity, theirs, ours, real_model=False):
    comparison = parity.Comparison(parity.Case("case", [], {}, real_model))
    comparison.compare(theirs, ours)
    return [difference.what for difference in comparison.differences]


def changed(results, path, value):
    results = copy.deepcopy(results)
    section, *steps, last = path
    place = results[section]["babi_fresh"]
    for step in steps:
        place = place[step]
    place[last] = value
    return results


@pytest.mark.parametrize(
    ("what", "path", "value"),
    [
        ("prompt", ("samples", 0, "arguments"), [("other",)]),
        ("target", ("samples", 0, "target"), "other"),
        ("response", ("samples", 1, "resps"), [["other"]]),
        ("filtered", ("samples", 1, "filtered_resps"), []),
        ("sample exact_match", ("samples", 2, "exact_match"), 0.5),
        ("documents", ("samples", 2, "doc_id"), 7),
        ("exact_match,none", ("results", "exact_match,none"), 0.123),
        ("exact_match_stderr,none", ("results", "exact_match_stderr,none"), None),
        ("f1,none", ("results", "f1,none"), 1.0),
        ("n-samples", ("n-samples", "original"), 1),
    ],
)
def test_each_kind_of_difference_is_found(parity, results, what, path, value):
    assert differences(parity, results, changed(results, path, value)) == [what]


def test_only_a_real_model_gets_a_tolerance(parity, results):
    theirs, near, far = (
        changed(results, ("samples", 0, "resps"), [[(value, True)]])
        for value in (-9.0, -9.0005, -9.002)
    )
    assert differences(parity, theirs, near, real_model=True) == []
    assert differences(parity, theirs, far, real_model=True) == ["response"]
    assert differences(parity, theirs, near) == ["response"]


def test_the_replay_answers_only_the_same_requests(parity, results):
    def replayed(**settings):
        replay = parity.harness_side.Replay(results)
        return simple_evaluate(replay, tasks=["babi_fresh"], **SETTINGS, **settings)

    assert differences(parity, results, replayed()) == []
    assert "response" in differences(parity, results, replayed(gen_kwargs={"until": ["?"]}))


def test_an_allowance_covers_its_own_case_and_what_follows_from_it(parity):
    def sort_out(reply, chat):
        case = parity.Case("case", [], {"apply_chat_template": chat})
        sample = {"doc_id": 0, "target": " garden", "filtered_resps": [reply]}
        found = [
            parity.Difference(case, "babi", "sample exact_match", 0, 1, sample),
            parity.Difference(case, "babi", "target", "a", "b", sample | {"doc_id": 1}),
            parity.Difference(case, "babi", "exact_match,none", 0.0, 0.5),
            parity.Difference(case, "other", "exact_match,none", 0.0, 0.5),
        ]
        allowed, undocumented = parity.apply_allowances(found)
        return dict(allowed), [found.index(difference) for difference in undocumented]

    assert sort_out("garden", chat=True) == ({"leading-space": 1}, [1, 3])
    assert sort_out("garden", chat=False) == sort_out("park", chat=True) == ({}, [0, 1, 2, 3])


@pytest.mark.parametrize(("ours", "is_allowed"), [(0.5, True), (0.45, False), (None, False)])
def test_only_the_right_clustered_error_is_allowed(parity, ours, is_allowed):
    found = parity.Difference(
        parity.Case("case", [], {}), "babi", "em_stderr,none", 0.29, ours, None, [[1, 1], [0, 0]]
    )
    assert (not parity.apply_allowances([found])[1]) == is_allowed


def test_every_allowance_is_documented_and_every_suite_is_compared(parity, repo):
    page = parity.DIFFERENCES_PAGE.read_text(encoding="utf-8")
    assert [name for name in parity.ALLOWANCES if f"| `{name}` |" not in page] == []
    folders = {file.parent.name for file in repo.glob("task_suites/*/*.yaml")}
    ours = {"babi_long", "bbh_chat", "cards", "gpqa", "math500"}
    assert folders - ours == {suite for suite in parity.SUITES if not suite.startswith("stock-")}
