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
        f"import pytest\ndef test_add():\n    {CHECK}\nexit(pytest.main([__file__]))",
        CASE,
        f"{CASE}\nif __name__ == '__main__':\n    unittest.main()",
        f"{CASE}\nunittest.main(exit=False)",
        "import sys\r\nsys.exit(add(1, 2) != 3)",
    ]
    results = iter(graded([(reply, tests) for tests in styles for reply in (RIGHT, WRONG)]))
    for tests in styles:
        assert (next(results), next(results).value) == (Noted(1, ""), 0), tests


def test_tests_that_never_ran_pass_nothing():
    pairs = [
        (WRONG, f"METADATA = {{}}\ndef check(add):\n    {CHECK}"),
        (WRONG, f"def test_add(fixture):\n    {CHECK}"),
        (WRONG, f"    {CHECK}"),
        (WRONG, "add(1, 2) == 3"),
        (WRONG, f"def check():\n    {CHECK}\ndef main():\n    check()\nprint('ok')"),
        (f"{WRONG}\ndef other(): \\", CHECK),
    ]
    for result in graded(pairs):
        assert result.value == 0
        assert result.note.startswith("the tests never ran")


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
