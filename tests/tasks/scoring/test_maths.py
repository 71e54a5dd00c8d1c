"""The metric math_verify."""

import pytest

from harness_tasks import BUILTINS, Outcome, Unextracted

RIGHT = [
    (r"\frac{1}{2}", r"so \boxed{0.5}"),
    (r"\frac{1}{3}", r"\boxed{0.333333}"),
    (r"\frac{1}{2^{99}}", r"\boxed{2^{-99}}"),
    ("x^2-1", r"$\boxed{(x-1)(x+1)}$"),
    ("12", r"\boxed{10}, no wait, \boxed{12}"),
    ("12", "The answer is \\boxed{10}. Wait, that's wrong. It comes to 12."),
    ("4", "\\boxed{004}.\n\n**Final Answer**\n\\boxed{004}"),
    ("1,2", r"$x = \boxed{2}$ or $x = \boxed{1}$"),
    ("1,2", "The answer is $1$ and $2$."),
    ("73", "We need the answer modulo 1000. The sum is 2073, so the remainder is 73."),
    ("73", "It is 73 modulo 1000."),
    ("73", "So the answer is consistent: 2*234 = 468.\n\nFinal Answer: **73**"),
    ("70", r"\boxed{70.}"),
    ("70", r"\fbox{70}"),
    ("70", r"\boxed{\textbf{70}}"),
    ("70", "<|begin_of_box|>70<|end_of_box|>"),
    ("70", "答案\uff1a\uff17\uff10"),
    ("70", "\\boxed{70}\n\nWait, let me check: 7 tens make it. Good."),
    ("70", "\\boxed{70}\n\nI was asked to put it in \\boxed{}."),
    ("70", "Answer:\n\\[\nn = 70\n\\]"),
    (r"90^\circ", r"\boxed{90°}"),
    ("90", r"\boxed{90°}"),
    ("90", r"\boxed{90 \text{ degrees}}"),
    (r"2\sqrt{3}", r"\boxed{2√3}"),
    (r"2\sqrt{3}", r"So the side is $2\sqrt3$."),
    (r"\frac{\pi}{2}", r"\boxed{π/2}"),
    (r"x^2+\frac12", r"\boxed{x² + ½}"),
    ("70", r"\boxed{\text{70 apples}}"),
    ("70", r"\boxed{70\ \mathrm{m/s^2}}"),
    ("-3", "\\boxed{\u22123}"),
    ("12", r"\boxed{12\,\mathrm{cm}^2}"),
    (r"5.4 \text{ cents}", r"\boxed{5.4}"),
    (r"\$32,\!348", r"\boxed{32348}"),
    (r"10\%", r"\boxed{10}"),
    ("0.125", "So it is 12.5%."),
    ("2t", r"\boxed{t+t}"),
    ("5000000", r"\boxed{5 \text{ million}}"),
    ("52_8", r"\boxed{52_{8}}"),
    ("52_8", r"\boxed{52}"),
    (r"\text{east}", r"\boxed{\text{East}}"),
    (r"\left(3, \frac{\pi}{2}\right)", r"The answer is $(3, \pi/2)$."),
    ("Two and two make $4$, so $\\boxed{5}$.", "5"),
    ("2 + 2 = 4\n#### 4", "It is 4"),
    ("6", r"\boxed{2(3)}"),
    ("3", r"\boxed{\log_2(8)}"),
    (r"\frac52", r"\boxed{2\frac12}"),
    (r"\text{east}", r"\boxed{East}"),
    ("east", r"\boxed{\text{East}}"),
    ("abc", r"\boxed{a \cdot b \cdot c}"),
    ("-3", r"$-\boxed{3}$"),
    ("3", "So:\n- \\boxed{3}"),
    (r"3\sqrt2", r"$\boxed{3}\sqrt{2}$"),
    ("3", r"\boxed{3}, not \boxed{5}"),
    ("3,5", r"\boxed{3} 和 \boxed{5}"),
    (r"\frac13", r"\boxed{0.\overline{3}}"),
    (r"\frac76", r"\boxed{1.1\overline6}"),
]
WRONG = [
    ("3", "It is 4."),
    ("10", r"\boxed{10}, no wait, \boxed{12}"),
    ("10", r"\boxed{10} or \boxed{12}"),
    ("1000", "We need the answer modulo 1000. The remainder is 73."),
    (r"\frac{1}{2^{99}}", r"\boxed{\frac{1}{2^{98}}}"),
    (r"\frac{1}{2004!}", r"\boxed{\frac{1}{2006!}}"),
    (r"(1, 2^{-99})", r"\boxed{(1, 2^{-98})}"),
    ("0.0000001", r"\boxed{0.0000002}"),
    ("0", r"\boxed{0.0000002}"),
    ("2t", r"\boxed{2}"),
    ("2", r"\boxed{2t}"),
    (r"10\%", r"\boxed{1\%}"),
    ("3m", r"\boxed{3}"),
    ("4", r"\boxed{4\sqrt(2)}"),
    ("4", r"\boxed{4\text{i}}"),
    ("5", r"\boxed{5 \text{ million}}"),
    ("5", "The answer is 5 thousand."),
    ("70", r"\boxed{70 \text{ dozen}}"),
    ("70", "The answer is not 70."),
    ("70", "\\boxed{70}\nBut wait, this contradicts the rule. Take the case of 3."),
    ("22", r"\boxed{2²}"),
    ("52_8", r"\boxed{52_9}"),
    ("12:00", r"\boxed{1:00}"),
    (r"4:30 \text{ p.m.}", r"\boxed{4:30 \text{ a.m.}}"),
    ("70", r"The answer is \boxed{70}. Wait, that's wrong. Let me recompute: we have"),
    ("70", r"So \boxed{70}. Hmm, but let me reconsider. With 70 of the"),
    ("70", r"The answer is 70. No, that is not right, since 70"),
    ("70", r"The answer is \boxed{70"),
    ("5", r"\boxed{2(3)}"),
    ("5", r"\boxed{2 3}"),
    (r"\frac52", r"\boxed{2\left(\frac12\right)}"),
    ("seat", r"\boxed{east}"),
    ("3", r"-\boxed{3}"),
    ("3", r"\boxed{3}\sqrt{2}"),
    ("5", r"\boxed{3}, not \boxed{5}"),
    ("5", r"\boxed{3} 或 \boxed{5}"),
    ("5", r"\boxed{3} oder \boxed{5}"),
    ("0.3", r"\boxed{0.\overline{3}}"),
    ("158", "The answer is 158 + LK."),
    ("1", r"\boxed{1E999999999}"),
    ("1", "Answer: " * 1_250_000),
]
EQUAL = [
    ["70", "70.0", r"\frac{140}{2}", "n = 70"],
    ["0.5", r"\frac12", "1/2"],
    [r"2\sqrt{3}", r"\sqrt{12}"],
    ["x^2-1", "(x-1)(x+1)"],
    ["1, 2", "2, 1"],
]
BOXED = [("0.5", f"\\boxed{{{one}}}") for same in EQUAL for one in same]


@pytest.fixture(scope="module")
def scored():
    cases = [*RIGHT, *WRONG, *BOXED, ("3", ""), ("3", r"\boxed{}")]
    found = BUILTINS.metrics["math_verify"].score([Outcome({}, (t,), r) for t, r in cases])
    return dict(zip(cases, found, strict=True))


def test_an_answer_with_the_targets_value_is_right(scored):
    assert [(case, scored[case].note) for case in RIGHT if scored[case].value != 1] == []


def test_any_other_is_wrong(scored):
    assert [(case, scored[case].note) for case in WRONG if scored[case].value != 0] == []


def test_the_note_says_what_was_read(scored):
    assert (scored["3", "It is 4."].note, scored["3", ""].note) == ("read as 4", "no answer found")


def test_an_empty_box_is_no_answer(scored):
    assert isinstance(scored["3", r"\boxed{}"].answer, Unextracted)


def test_it_is_refused_where_no_process_can_fork(monkeypatch):
    assert BUILTINS.metrics["math_verify"].unavailable() is None
    monkeypatch.delattr("os.fork")
    assert "Windows" in BUILTINS.metrics["math_verify"].unavailable()


def test_equal_values_are_one_answer(scored):
    answers = [{scored["0.5", f"\\boxed{{{one}}}"].answer for one in same} for same in EQUAL]
    assert [*map(len, answers)] == [1] * len(EQUAL)
    assert len(set.union(*answers)) == len(EQUAL)


def test_an_answer_that_takes_too_long_costs_only_its_own_score():
    outcomes = [Outcome({}, ("7",), f"\\boxed{{{one}}}") for one in ("7.0", "9^{9^{9^9}}", "14/2")]
    found = BUILTINS.metrics["math_verify"].score(outcomes, timeout=1)
    assert [one.value for one in found] == [1, 0, 1]
    assert "too costly" in found[1].note
