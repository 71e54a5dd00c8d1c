"""run_code: which tests run, and what a reply may hold."""

import pytest

from harness_tasks import BUILTINS, Noted, Outcome

RUN_CODE = BUILTINS.metrics["run_code"]
RIGHT, WRONG = "def add(a, b):\n    return a + b", "def add(a, b):\n    pass"
CHECK = "assert add(1, 2) == 3"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        " + CHECK


@pytest.fixture(autouse=True)
def sandbox():
    if reason := RUN_CODE.unavailable():
        pytest.skip(reason)


def graded(pairs, doc=None, **options):
    outcomes = [Outcome(doc or {}, (tests,), reply) for reply, tests in pairs]
    results = RUN_CODE.score(outcomes, **options)
    return [one if isinstance(one, Noted) else Noted(one, "") for one in results]


def assert_that_they_tell_right_from_wrong(styles):
    results = iter(graded([(reply, tests) for tests in styles for reply in (RIGHT, WRONG)]))
    for tests in styles:
        assert (next(results), next(results).value) == (Noted(1, ""), 0), tests


def test_tests_run_however_they_are_written():
    styles = [
        f"if __name__ == '__main__':\n    {CHECK}",
        f"def test_add():\n    {CHECK}",
        f"def test_one():\n    pass\ndef test_add():\n    {CHECK}\ntest_one()",
        f"calls = []\ndef test_once():\n    calls.append(1)\n    {CHECK} * len(calls)\ntest_once()",
        f"async def test_add():\n    {CHECK}",
        "class TestAdd:\n    def setup_method(self):\n        self.sum = 3\n"
        "    def test_add(self):\n        assert add(1, 2) == self.sum",
        f"def check():\n    {CHECK}\ndef main():\n    check()\nmain()",
        CASE,
        f"{CASE}\nif __name__ == '__main__':\n    unittest.main()",
        f"{CASE}\nunittest.main(exit=False)",
        f"import threading\ndef check():\n    {CHECK}\n"
        "(thread := threading.Thread(target=check)).start(); thread.join()",
        f"def one():\n    {CHECK}\ntry:\n    one()\nexcept Exception:\n    print('failed')",
        f"def assert_close(a, b):\n    assert abs(a - b) < 1\n{CHECK}",
        f"{CASE}\n    @unittest.skip('')\n    def test_other(self):\n        assert not add",
        "def test_sum():\n    return add(1, 2) == 3\nassert add",
        "if add(1, 2) != 3:\n    raise ValueError",
        "def test():\n    try:\n        add(1, '')\n    except TypeError:\n        return\n"
        "    assert False",
        "import unittest\nwith unittest.TestCase().assertRaises(TypeError):\n    add(1, '')",
        "import sys\r\nsys.exit(add(1, 2) != 3)",
    ]
    assert_that_they_tell_right_from_wrong(styles)


@pytest.mark.heavy
def test_tests_may_use_pytest():
    styles = [
        f"import pytest\ndef test_add():\n    {CHECK}\nexit(pytest.main([__file__]))",
        "import pytest\nwith pytest.raises(TypeError):\n    add(1, '')",
    ]
    assert_that_they_tell_right_from_wrong(styles)


def test_tests_that_assert_nothing_pass_nothing():
    hollow = [
        "",
        f"# {CHECK}",
        "assert True",
        "assert (add(1, 2) == 3, 'sum')",
        "print(add(1, 2) == 3)",
        "def check():\n    return add(1, 2) == 3\ncheck()\nexit(0)",
        f"if __name__ == 'main':\n    {CHECK}",
        f"for case in []:\n    {CHECK}",
        f"try:\n    {CHECK}\nexcept AssertionError:\n    print('failed')",
    ]
    for tests, result in zip(hollow, graded([(WRONG, one) for one in hollow]), strict=True):
        assert (result.value, result.incidents) == (0, ("untested",)), tests
        assert "they ran no assertion" in result.note


def test_a_test_that_did_not_run_is_named_though_others_passed():
    unrun = [
        f"def left(add):\n    {CHECK}",
        "def left():\n    if add(1, 2) != 3:\n        raise ValueError",
        f"async def left():\n    {CHECK}\nleft()",
        f"def test_left():\n    yield\n    {CHECK}",
        f"def test_left(fixture):\n    {CHECK}",
        f"def test_left():\n    {CHECK}\ndef test_left():\n    pass",
        f"class TestA:\n    class TestB:\n        def test_left(self):\n            {CHECK}",
        CASE.replace("def test", "async def test_left"),
    ]
    results = graded([(WRONG, f"{tests}\nassert callable(add)") for tests in unrun])
    for tests, result in zip(unrun, results, strict=True):
        assert (result.value, result.incidents) == (0, ("untested",)), tests
        assert "left did not run to its end" in result.note


def test_a_reply_cannot_take_in_the_tests():
    results = graded([(WRONG, f"    {CHECK}"), (f"{WRONG}\ndef other(): \\", CHECK)])
    assert [result.incidents for result in results] == [("untested",)] * 2


def test_a_program_of_only_the_reply_passes_by_ending():
    results = graded([("x = 1\n", ""), ("1 / 0", "")], program="{{reply}}")
    assert [result.value for result in results] == [1, 0]


def test_a_reply_cannot_end_the_tests_early():
    (result,) = graded([("def add(a, b):\n    exit(0)", CHECK)])
    assert (result.value, result.note) == (0, "exited with 0 before the end")


@pytest.mark.parametrize(
    "program",
    [
        "{{prompt}}\n{{reply}}\n{{target}}",
        "{{reply.split('#')[1]}}\n{{target}}",
        "def test_add():\n    {{target}}\n{{reply}}",
        "try:\n{{reply|indent(first=True)}}\n    {{target}}\nfinally:\n    pass",
    ],
)
def test_a_replys_own_demonstration_and_tests_do_not_run(program):
    own = "#\n{}\ndef test_own():\n    assert False\nif __name__ == '__main__':\n    input()"
    pairs = [(own.format(reply), CHECK) for reply in (RIGHT, WRONG)]
    results = graded(pairs, {"prompt": "import math"}, program=program)
    assert [result.value for result in results] == [1, 0]


def test_a_reply_may_import_from_the_future_after_the_prompt():
    reply = "from __future__ import annotations\ndef add(a: Unknown, b):\n    return a + b"
    template = "{{prompt}}\n{{reply}}\n{{target}}"
    assert graded([(reply, CHECK)], {"prompt": "import math"}, program=template) == [Noted(1, "")]
