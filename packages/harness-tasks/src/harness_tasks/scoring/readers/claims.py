"""Finds the places where a reply states an answer, and settles which of them is its last word.

Every reader goes the same way: the form that the prompt asked for, then any other statement, then
the reply's ends. A reader only says what a stated text means for its kind of answer.
"""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from harness_tasks.scoring.readers.words import AND_OR, ANSWER, NOT, WRONG

Form = Literal["line", "sentence", "box"]
"""How an answer is stated: `Answer: X`, `the answer is X` or `\\boxed{X}`."""

LONGEST_REPLY = 1_000_000
LONGEST_ANSWER = 2000
MOST_CLAIMS = 100

LISTED_CHOICE = re.compile(r"^[ *-]*\(?([A-Za-z])[.):](?: .*|$)", re.MULTILINE)

_WIDE = re.compile(
    "[\u00a0\u2000-\u200a\u202f\u24b6-\u24e9\u3000\uff01-\uff5e\U0001d400-\U0001d7ff]+"
)
_SIGNS = str.maketrans("\u2212\u2018\u2019“”。", "-''\"\".", "\r\u200b\u200c\u200d\u2060\ufeff")
_TICKS = re.compile("[✅✔✓❌✘✗👉➡⭐🎯\ufe0f] ?")
_TAGGED = re.compile(r"<(\w{1,20})>\s{0,20}([^<>]{1,200})</\1>")
_GSM8K_MARK = re.compile(r"#### *(?=[-$]{0,2}\d[\d,.]{0,40} *$)", re.MULTILINE)
# Stars that stand between two operands, or between spaces, are arithmetic.
_MARKDOWN = re.compile(
    r"```+\w*|`|^#+ |(?<![\w)}*^])\*++(?!\s)|(?<![\s*^])\*++(?![\w(\\])"
    r"|(?<![^\s:(])_++|_\b(?![{\\(])",
    re.MULTILINE,
)
_LATEX_TEXT = re.compile(r"\\(?:text|math|mbox)[a-z]{0,6} ?\{([^{}]*)\}")
_LATEX_MARKS = re.compile(r"\$|\\[()\[\]]|\\(?:boxed|fbox|displaystyle|left|right)\b")
_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?: ?\{| (?=([^\s$]{1,40})))")
_BRACE = re.compile(r"\\.|[{}]")
_BETWEEN_BOXES = re.compile(rf"(?:[\s$,;{{}}]|\\[()\[\] ]|\\text|\\q?quad|{AND_OR}|\w ?=)*")
_DENIES_A_BOX = re.compile(rf"(?:{NOT}|rather than|instead of)[ $\\(}}]*\Z", re.IGNORECASE)
_SIGN = re.compile(r"(?<![\w)}-])-\Z")
_OPERATIONS = re.compile(
    r"(?:(?: ?\\(?:sqrt|pi|d?frac|times|cdot)(?![a-z]) ?|[-+/^](?=[\d{]))(?:\{[^{}]*\}|\d+)*)*"
)
_COLON = r"[\"'}]? ?(?:[:=\]→]|-+>|[-\u2013\u2014] )| *(?=\n)"
_IS = (
    r"(?: (?:to|for) (?:\w+ ){1,3}?(?:question|problem)| here| choice| option| \w+(?= [eèé]))?"
    r"(?: (?:is|(?:would|must|should|will|seems to|appears to) be|ist|lautet|est?|[éè])\b"
    r"|[是为為は은는]):?"
)
_I_CHOOSE = r"I(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b"
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)]) +")
_CLAUSE_END = re.compile(r"[\n.,;:!?]")
_SUPPOSED = re.compile(
    r"\b(?:if|whether|unless|suppose|maybe|(?:might|may|could|not|some) (?:think|say))\b"
    rf"|(?:{WRONG}) *\Z"
    r"|\b(?:mistaken|tempting|common|naive|previous|initial|(?:an)?other(?: \w+)?"
    r"|alternative|might|may|could) +\Z",
    re.IGNORECASE,
)
_SOMEONE_ELSES = re.compile(r"(?:\byour|\btheir|\w's) (?:final )?answer")
_GOES_ON = re.compile(r"\w [a-z]+[.!?] ")
_DOUBT = (
    r"(?:^|(?<=[.,!?}$] )|(?<=\bbut ))"
    r"(?:wait|hold on|hmm+|oops|sorry|actually|correction|on reflection|on second thought"
    r"|let me re\w+)\b"
)
_IS_WRONG = (
    r"(?:that|this|it|my)(?: answer)?(?:(?:'s| is| was| seems) (?:wrong|incorrect|a mistake)"
    r"|(?:'s not| is not| isn't| can't be| cannot be| doesn't (?:seem|look)) (?:right|correct|it)"
    r"| contradicts| doesn't work)\b"
)
_RETRACTION = re.compile(
    rf"\A\W*(?:(?:but|however|no)\W+)?{_IS_WRONG}|{_DOUBT}.{{0,30}}?\b{_IS_WRONG}"
    rf"|(?:\bI meant|{_DOUBT}\W+it(?:'s| is| should be)) (?=\W?(?:[a-z]|[\d.,]+)\)?(?:[.,]|$))"
    r"|\b(?:no\W{1,3}wait|wait\W{1,3}no(?=[^\w ])|scratch that|start(?:ing)? over"
    r"|I (?:was wrong|made an? (?:mistake|error))(?! earlier| before))",
    re.IGNORECASE | re.MULTILINE,
)
_REVISION = re.compile(
    rf"{_DOUBT}|\b(?:but|however|no|so|check|again|final|wait)\b|\d", re.IGNORECASE
)
_NEXT_QUESTION = re.compile(r"^(?:Q|Question|Problem|User|Human):", re.MULTILINE)
_A_FEW_WORDS = 80


class Claim(NamedTuple):
    """One statement of an answer."""

    start: int
    end: int
    form: Form
    text: str
    label: str = ""
    """The words of its clause up to the answer, in lower case."""


def normalised(reply: str) -> str:
    """The reply without Markdown, ticks and look-alike signs. A tag becomes a label."""
    if len(reply) > LONGEST_REPLY:
        return ""
    text = _WIDE.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), reply).translate(_SIGNS)
    text = text.replace("<|begin_of_box|>", "\\boxed{").replace("<|end_of_box|>", "}")
    text = _GSM8K_MARK.sub("\nAnswer: ", _TAGGED.sub(r"\n\1: \2\n", text))
    return _MARKDOWN.sub("", _TICKS.sub("", text)).strip()


def without_latex(text: str) -> str:
    for _ in range(2):  # As in \text{\textbf{B}}.
        text = _LATEX_TEXT.sub(r"\1", text)
    return re.sub(r"\\[ ,;]", " ", _LATEX_MARKS.sub("", text)).strip()


def read(
    reply: str,
    asked: Form,
    meaning: Callable[[Claim], str | None],
    from_ends: Callable[[str], str | None],
) -> str | None:
    """The answer that a reply settles on.

    `meaning` gives None for a claim that holds no answer of its kind. `from_ends` reads a text that
    has no claim.
    """
    text = normalised(reply)
    answers = {c: answer for c in claims_in(text) if (answer := meaning(c)) is not None}
    if not answers:
        return from_ends(text)
    claims, text = _until_it_moves_on([*answers], text)
    # A label that opens the reply may head its reasoning, as in "Answer: Let us think."
    first = claims[0]
    heads = first.start == 0 and (" " in answers[first] or _GOES_ON.search(first.text))
    own = {c for c in (claims[1:] if heads else claims) if not _SOMEONE_ELSES.search(c.label)}
    while claims:
        preferred = [c for c in claims if c in own and (c.form == asked or "final" in c.label)]
        last = (preferred or claims)[-1]
        rest = _after_withdrawal(text, last, claims[-1])
        if rest is None:
            return answers[last]
        claims = [claim for claim in claims if claim.start >= rest]
    return None if _is_cut_off(text) else from_ends(text[rest:])


def final_answer(reply: str, asked: Form = "line") -> str | None:
    """The answer that a reply states, as text. A reply of one line is its own answer."""

    def bare(text: str) -> str | None:
        return without_latex(text).rstrip(". ").strip("\"' ") or None

    def meaning(claim: Claim) -> str | None:
        return None if _BOX.search(claim.text) else bare(claim.text)

    return read(reply, asked, meaning, lambda text: None if "\n" in text else bare(text))


def claims_in(text: str, labels: str = ANSWER) -> list[Claim]:
    """The last claims in a normalised text, in order. `labels` is a pattern for their names."""
    return sorted([*_labelled(text, labels), *_boxed(text)])


def _labelled(text: str, labels: str) -> Iterator[Claim]:
    pattern = rf"(?<![a-z])(?:(?:{labels})(?:{_COLON}|(?P<verb>{_IS}))|(?P<choice>{_I_CHOOSE}))"
    for found in deque(re.finditer(pattern, text, re.IGNORECASE), MOST_CLAIMS):
        before = _CLAUSE_END.split(text[max(found.start() - _A_FEW_WORDS, 0) : found.start()])[-1]
        is_sentence = found["verb"] or found["choice"]
        is_heading = text[found.end() : found.end() + 1] == "\n" and found[0][-1] != ":"
        if _SUPPOSED.search(before) or re.search(WRONG, found[0]):
            continue
        if is_heading and not is_sentence and before.count(" ") > 2:
            continue
        following = text[found.end() : found.end() + LONGEST_ANSWER].lstrip(" ")
        if "{" in before:  # As in \text{Answer: } B.
            following = re.sub(r"\A([^{}\n]*)\}", r"\1", following)
        answer = _block(following) if following[:1] == "\n" else following.partition("\n")[0]
        if re.match(rf"(?i)(?:\w+,? ){{0,3}}(?:{pattern})", answer):
            continue  # The statement that it introduces is the claim.
        if quoted := re.match(r'"([^"]*)" *[,}]', answer):  # A field of JSON.
            answer = quoted[1]
        form: Form = "sentence" if is_sentence else "line"
        yield Claim(found.start(), found.end(), form, answer.strip(), (before + found[0]).lower())


def _block(text: str) -> str:
    """What stands under a label: a list's items, a displayed formula, or else one line."""
    text = text.strip()
    if displayed := re.match(r"\\\[.*?\\\]|\$\$.*?\$\$", text, re.DOTALL):
        return displayed[0].replace("\n", " ")
    if _LIST_ITEM.match(text):
        items = []
        for line in filter(str.strip, text.split("\n")):
            if not (marker := _LIST_ITEM.match(line)):
                break
            items.append(line[marker.end() :])
        return "\n".join(items)
    lines = text.partition("\n\n")[0].split("\n")
    are_items = (
        all(len(line.split()) == 1 for line in lines) or len(LISTED_CHOICE.findall(text)) > 1
    )
    return "\n".join(lines) if are_items else lines[0]


def _boxed(text: str) -> list[Claim]:
    """Boxes with only a comma, `and` or `or` between them are one answer."""
    boxes: list[Claim] = []
    for found in deque(_BOX.finditer(text), MOST_CLAIMS):
        content = found[1] or _until_closed(text[found.end() : found.end() + LONGEST_ANSWER])
        before = text[max(found.start() - _A_FEW_WORDS, 0) : found.start()]
        if not content.strip() or _BOX.search(content) or _DENIES_A_BOX.search(before):
            continue
        end = found.end() + len(content) + 1
        formula = _whole_formula(before, content.strip(), text[end : end + _A_FEW_WORDS])
        box = Claim(found.start(), end, "box", formula)
        gap = text[boxes[-1].end : box.start] if boxes else ""
        is_joined = len(gap) < _A_FEW_WORDS and re.search(f",|{AND_OR}", gap)
        if is_joined and _BETWEEN_BOXES.fullmatch(gap) and box.text != boxes[-1].text:
            first = boxes.pop()
            box = box._replace(start=first.start, text=f"{first.text}, {box.text}")
        boxes.append(box)
    return boxes


def _whole_formula(before: str, boxed: str, after: str) -> str:
    """A box may hold only part of a formula, as in `-\\boxed{3}\\sqrt{2}`."""
    sign = "-" if _SIGN.search(before) else ""
    operations = found[0] if (found := _OPERATIONS.match(after)) else ""
    needs_brackets = (sign or operations) and re.search("[-+]", boxed)
    return f"{sign}({boxed}){operations}" if needs_brackets else sign + boxed + operations


def _until_closed(text: str) -> str:
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return text[: brace.start()]
    return ""


def _until_it_moves_on(claims: list[Claim], text: str) -> tuple[list[Claim], str]:
    """Drops what follows the answer: another question, or other answers with no reason given."""
    if question := _NEXT_QUESTION.search(text, claims[0].end):
        text = text[: question.start()]
        claims = [claim for claim in claims if claim.start < len(text)]
    first, *later = claims
    is_reasoned = first.start > _A_FEW_WORDS
    if is_reasoned and later and first.form == later[0].form == "sentence":
        _, _, between = text[first.end : later[0].start].partition("\n\n")
        reason = LISTED_CHOICE.sub("", between).strip()
        if 0 < len(reason) < _A_FEW_WORDS and not _REVISION.search(reason):
            return [first], text[: later[0].start]
    return claims, text


def _after_withdrawal(text: str, claim: Claim, latest: Claim) -> int | None:
    """Where the reply goes on after it has taken a claim back, if it does.

    A doubt is enough where another claim follows it, or where the reply is cut off.
    """
    start = claim.end
    if claim.form != "box":
        start += len(_CLAUSE_END.split(claim.text)[0]) + 1
    doubts_end = len(text) if _is_cut_off(text) else latest.start
    found = _RETRACTION.search(text[start:]) or re.search(f"(?im){_DOUBT}", text[start:doubts_end])
    return start + found.end() if found else None


def _is_cut_off(text: str) -> bool:
    return not text.rstrip().endswith(tuple(".!)]}$\"'")) or text.endswith("...")
