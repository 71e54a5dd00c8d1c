"""How letters, stated answers, numbers and programs are read from free text."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_config import TaskError
from harness_tasks import BUILTINS, final_answer, read_letter

CHOICES = ["A cat", "Lima", "B cells", "42"]
REASONING = "Peru lies on the Pacific, and its government has sat in one city since 1535. "


def filtered(name, reply, doc=None, **options):
    (answer,) = BUILTINS.filters[name].apply([reply], doc or {}, **options)
    return answer


NAMING_A_CHOICE = [
    *("B", " B.", "(B)", "**B**", "*B*", "_B_", "`B`", "Option B", "B. It is the capital."),
    *("Answer: B", "The answer is (B).", "**Answer:** B", "**Answer**: **B**", "ANSWER: $B"),
    *("answer: B", "Answer - B", "Answer:B", "Answer: [B]", "Answer: 'B'", "Answer: \\( B \\)"),
    *("The correct answer is:\n\nB. It is so.", "## Final Answer\nB", "Answer:\n\n**B**"),
    *(r"so $\boxed{\text{B}}$", r"\boxed{\text{B. } \frac{1}{2}}", r"\boxed{\textbf{(B)}\ x}"),
    *(r"\[ \text{Answer: B} \]", r"\textbf{Answer:} B", r"\fbox{B}", r"$\boxed B$"),
    *('{"answer": "B"}', '```json\n{"why": "so", "answer": "B"}\n```', "<answer>B</answer>"),
    *("I choose B.", "I would pick B — a safe choice.", "I'd go with B here."),
    *("Answer: B \u2013 the capital", "Answer: B: the capital", "B: the capital"),
    *("Answer: B is correct", "Answer: B, I think", "The correct answer is B in this case."),
    *("The answer is B because a car moves.", "The answer seems to be B.", "Answer: Answer: B"),
    *("Antwort: B", "Antwort:\n\nAntwort: B", "Die richtige Antwort ist B.", "Réponse : B"),
    *("答案\uff1aB", "所以答案是B。", "答案为\uff08B\uff09", "정답: B", "Ответ: B", "Lösung: B"),
    *("La respuesta correcta es B.", "Answer: \uff22", "Answer:\u200bB", "Answer:\u00a0B\r\n"),
    *("So <|begin_of_box|>B<|end_of_box|>.", "It is in Peru.\n\nB", "D is wrong.\nB is correct."),
    *("Answer: B\n\nA common wrong answer is D", "The answer is B. A common wrong answer is D."),
    *("The answer is B. If the answer is D, then I err.", "Answer: B\nOption D is wrong."),
    *("Answer: B\nSome say that the answer is D.", "Answer: B\n\nQuestion: And Chile?\nAnswer: D"),
    *("The answer is D. Wait, no: the answer is B.", "Answer: D\nThat is a guess.\nAnswer: B"),
    *("Answer: D\nWait, that's wrong. The answer is B.", r"\boxed{D}, no wait, \boxed{B}"),
    *("So, B.", "I think it's B.", "Answer: ✅ B", "The answer is most likely B"),
    *("B\n\nWhy:\nC. No.\nD. No.", "The answer is B. Another possible answer would be D."),
    *("La respuesta correcta es la opción B.", "A resposta correta é a alternativa B."),
    *("La risposta corretta è la B.", "答案\uff1aB\n错误答案\uff1aC", "Answer: B (not C)"),
    *("Respuesta correcta: B\nRespuesta incorrecta: C", "Ответ: B\n" + "Неправильный ответ: C"),
    *("Your answer: C\nThe correct answer is B.", "Your answer: B"),
    *("Answer: D\n\nSorry, I meant B.", "Answer: D\n\nHmm, on reflection it's B."),
    "Answer: (D) is in Chile, so it can't be right. Lima is in Peru. The answer is (B).",
    "Answer: B. It is in Peru. Some say that the answer is D.",
    "Answer: D\n\nActually, the answer is B.",
    "Answer: B\nWait, let me check. Yes, it holds.",
    "Answer: B\n\nD names a number. This is incorrect.",
    "C. No.\nD. No.\nThe best choice is B, because it is.",
    "Thus the statement that is not true is (B).",
    "That gives a city, which corresponds to option B.",
    f"{REASONING}The answer is (B).\n\nNow, all the answers:\nThe answer is (D).",
    f"{REASONING}The answer is (D).\n\nHowever, that city is a port.\nThe answer is (B).",
]


@pytest.mark.parametrize("reply", NAMING_A_CHOICE)
def test_the_ways_of_naming_a_choice_favour_no_letter(reply):
    for letter in "BAI":
        own = reply.replace("B", letter).replace("\uff22", chr(ord(letter) + 0xFEE0))
        assert read_letter(own, [*"123456789"]) == letter


@pytest.mark.parametrize(
    "reply",
    [
        "b",
        "b. Lima",
        "(b) Lima",
        "B) Lima",
        "Lima.",
        "The answer is Lima",
        "The capital is Lima.",
        "B. Lima\n\nA. It is no city.\nC. Nor is this.",
    ],
)
def test_a_choices_text_bears_a_letter_out(reply):
    assert read_letter(reply, CHOICES) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        *("", "I do not know.", "A dog barks.", "Answer: A dog barks.", "The answer is a city."),
        *("Answer: A or B", "The answer is (B) and (C).", "A, B", r"\boxed{A} or \boxed{B}"),
        *("The answer is not B.", "B is wrong.", "It cannot be (B).", "Answer: E", "Answer: X"),
        *("A. A cat\nB. Lima\nC. B cells", "Answer:\nA. A cat\nB. Lima", "Answer: A. Lima"),
        *("A is correct. B is correct.", "(a) We start.", "A: Let us think. It is far."),
        *("Answer: B\nWait, that is wrong. Let me see, the", "Answer: B. Hmm, but the coast of"),
        *(r"\boxed{\Delta B}", "A common wrong answer is C."),
        *("答案不是B", "答案\uff1aB或C", "答案\uff1aB、C", "错误答案\uff1aB", "Falsche Antwort: B"),
        *("Respuesta: B o C", "Antwort: B oder C", "Réponse : B ou C", "Ответ: B или C"),
        *("Answer: B (or C)", "Respuesta incorrecta: B", "La respuesta incorrecta es la B."),
    ],
)
def test_a_letter_is_never_guessed(reply):
    assert read_letter(reply, CHOICES) is None


def test_a_choice_that_starts_like_a_letter_is_that_choice():
    assert read_letter("Answer: B cells", CHOICES) == "C"


def test_the_form_that_was_asked_for_comes_first(bench):
    reply = r"Answer: A. So \boxed{C}, and the answer is (B)."
    read = {
        form: filtered("answer_letter", reply, {"choices": CHOICES}, asked=form)
        for form in ("line", "sentence", "box")
    }
    assert read == {"line": "A", "sentence": "B", "box": "C"}
    steps = [{"function": "answer_letter", "asked": "boxed"}]
    with pytest.raises(TaskError, match=r"asked.*box"):
        bench.task(filter_list=[{"name": "none", "filter": steps}])


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Lima", "Lima"),
        ("So:\n**Answer:** Lima.", "Lima"),
        ("Answer:\nLima\nIt lies on the coast.", "Lima"),
        (r"The answer is $\boxed{\text{Lima}}$.", "Lima"),
        ("Answer: Let us think.\nSo the answer is Lima.", "Lima"),
        ("Answer: } ] >", "} ] >"),
        ("Answer: snake_case", "snake_case"),
        ("Answer:\n1. ant\n2. bee\n\n3. cow\n\nThat is all.", "ant\nbee\ncow"),
        ("Answer:\n\n* ant\n* bee", "ant\nbee"),
        ("Answer:\n```\nant\nbee\n```", "ant\nbee"),
        ("It is far.\nIt is big.", None),
    ],
)
def test_stated_answers(reply, answer):
    assert final_answer(reply) == answer


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("It costs $29.00.", "29"),
        ("She pays $5 and then $1,024.50.", "1024.5"),
        ("3 + 4 = <<3+4=7>>7\n#### 70,000\n\nThat took 2 steps.", "70000"),
        ("#### 1. Add\nThat makes **-10** degrees.", "-10"),
        ("Answer: 3 + 4 = 7 eggs.\nTwice that is 14.", "14"),
        ("So she eats 7 dozen in 4 weeks.", "7"),
        ("The answer is 18 dollars for 9 eggs.", "18"),
        (r"\boxed{\$1{,}200}", "1200"),
        (r"\boxed{\frac{140}{2} \text{ km}}", "70"),
        ("It is worth $2.5 million.", "2500000"),
        ("That is 60%.", "60"),
        ("**Final Answer:** She makes **$18** from 9 eggs.", "18"),
        ("**Answer:** Her 9 eggs make **$18**.\n\nThat took 2 steps.", "18"),
        ("Therefore, Kylar needs to pay **$64** for the 16 glasses.", "64"),
        ("She has **9** left. So 9 eggs make $18.", "18"),
        ("**Step 3:** She makes $18.", "18"),
        ("答案\uff1a3万", "30000"),
        ("答案\uff1a3千克", "3"),
        ("Respuesta: 5 millones", "5000000"),
        ("It is 5 miles.", "5"),
        ("She has 20, which is more than 18.", "20"),
        ("答案\uff1a3万5千", "[invalid]"),
        ("Answer: between 18 and 20", "[invalid]"),
        ("She has 18.\nAnswer: more than 18", "[invalid]"),
        ("It is 18 or 20.", "[invalid]"),
        ("I cannot say.", "[invalid]"),
    ],
)
def test_numbers(reply, number):
    assert filtered("answer_number", reply) == number


ADD = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a - b\n"
TESTS = "from solution import add\n\ndef test_add():\n    assert add(1, 1) == 3\n\ntest_add()\n"
WITH_HELPER = "def add(a, b):\n    return plus(a, b)\n"


@pytest.mark.parametrize("defining", [None, "name"])
@pytest.mark.parametrize(
    "reply",
    [
        ADD,
        f"Here it is:\n\n{ADD}\nIt adds two numbers, doesn't it?",
        f"Here it is: ```python\n{ADD.rstrip()}```\nDone.",
        f"{ADD}```\nThat is all.",
        f"````python\n{ADD}````",
        f"~~~py\n{ADD}~~~",
        f"```Python title=add.py\r\n{ADD}```".replace(":\n", ":\r\n"),
        f"Cut off:\n```python\n{ADD}",
        f"<code>\n```python\n{ADD}```\n</code>",
        "1. Write it:\n\n   ```python\n   def add(a, b):\n       return a + b\n   ```",
        '````python\ndef add(a, b):\n    """\n```\nadd(1, 2)\n```\n"""\n    return a + b\n````',
        f"```python\n{ADD}```\nTests:\n```python\n{TESTS}```\n```bash\npytest\n```",
        f"```python\n{ADD}```\n```python\nimport no_such\nclass TestAdd(no_such.Case): ...\n```",
        f"```python\n{ADD}\nassert add(1, 1) == 3\n```",
        f"```python\n{WRONG}print(1 / 0)\n```\nNo:\n```python\n{ADD}```\n```python\n1 / 0\n```",
        f"```python\nfrom operator import add as plus\n```\n```python\n{WITH_HELPER}```",
        f"```python\n{WITH_HELPER}```\n```python\ndef plus(a, b):\n    return a + b\n```",
        f"```python\nimport functools\n\n@functools.cache\n{ADD}```",
        f"```python\n{ADD}import unittest\nclass T(unittest.TestCase): ...\nunittest.main()\n```",
        f"```python\n{ADD}def test():\n    assert add(1, 1) == 3\ntest()\n```",
        f"```python\nfrom no_such import X\nSEEN = X()\n{WRONG}```\nNo:\n```python\n{ADD}```",
        f"```python\nplus = 0\n{WITH_HELPER}def fill():\n    global plus\n    plus = int.__add__\n"
        "fill()\n```",
        f"```python\ndef plus(a, b): return 0\n{WITH_HELPER}```\nI meant:\n"
        "```python\ndef plus(a, b): return a + b\n```",
        '```python\ndef add(a, b):\n    """\n    ```python\n    add(1, 2)\n    ```\n    """\n'
        "    return a + b\n```\nDone.",
    ],
)
def test_programs(reply, defining):
    names = {}
    exec(filtered("code_block", reply, {"name": "add"}, defining=defining), names)
    assert names["add"](2, 3) == 5


def test_a_functions_body_alone_keeps_its_indent():
    assert filtered("code_block", "```python\n    return 1\n```") == "    return 1\n"
    assert filtered("code_block", "    return 1\n") == "    return 1\n"


PIECES = [*"AB(). \n*`:\"'{}$15/_=", "Answer: ", "answer is ", r"\boxed{", "no wait", "def f():"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_can_be_read(text):
    assert read_letter(text, CHOICES) in (None, *"ABCD")
    assert final_answer(text) != ""
    assert (number := filtered("answer_number", text)) == "[invalid]" or float(number) >= 0
    assert isinstance(filtered("code_block", text), str)
    assert read_letter(f"{text}\n\nFinal answer: C.", CHOICES) == "C"


@pytest.mark.parametrize("name", ["answer_letter", "answer_number", "stated_answer"])
def test_an_endless_reply_is_unread_in_little_memory(name):
    reply = "Answer: " * 1_250_000
    tracemalloc.start()
    answer = filtered(name, reply, {"choices": CHOICES})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (answer, peak < len(reply)) == ("[invalid]", True)
