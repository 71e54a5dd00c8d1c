"""Reads the number or formula that a reply settles on, as LaTeX."""

import functools
import re
import unicodedata
from collections import deque
from decimal import Decimal

from harness_tasks.scoring.readers.claims import (
    LONGEST_ANSWER,
    LONGEST_REPLY,
    MOST_CLAIMS,
    Claim,
    Form,
    normalised,
    read,
    without_latex,
)
from harness_tasks.scoring.readers.words import POWERS_OF_TEN

_SCALE = rf"(?:万亿|{'|'.join(POWERS_OF_TEN)})(?![a-zà-ÿ])"
_TERM = (
    r"(?:\d{1,3}(?: \d{3})+\b|\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?|\.\d+|\\[a-zA-Z]+|\\?[%$]"
    r"|\{[^{}]*\}|\([^()a-zA-Z]*\)|(?<![a-zA-Z])(?:sqrt|pi|[a-zA-Z])(?![a-zA-Z'])"
    r"|[{}^_°√π²³¼-¾⅐-⅞])++"
)
_FORMULA = re.compile(
    r"(?:\$\$|\\[(\[])(?P<display>.+?)(?:\$\$|\\[)\]])"
    r"|(?<!\\)\$(?P<inline>(?:[^$\s]|[^$]*\\[a-z])[^$]*(?<![\s\\])| [^$a-z]+ )\$(?!\d)"
    rf"|(?<![a-zA-Z\d])-?{_TERM}(?:(?: ?[-+*/=\u00d7·] ?-?|(?<=\^)-|:(?=\d)| (?=\\|\d+/)){_TERM})*",
    re.DOTALL,
)
_WORD = re.compile(r"(?<![\\a-zA-Z])(?!(?:and|or|sqrt|pi)\b)[a-zA-Z]{2,}|[^\W\d\x00-\u03ff]")
_ARITHMETIC = re.compile(r"[^a-zA-Z=]*\d[^=]*=")
_CIRCUMSTANCE = re.compile(r"\b(?:in|after|over|per|by|out of|mod|modulo|base) \Z")
_BOUND = re.compile(r"\b(?:than|between(?: \S+ and)?) \Z|\d or \Z")
_GOES_ON = re.compile(rf" ?(?:{_SCALE}\d*|[+*^\u00d7] ?\w+)")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*(:?)")
_IN_CONTEXT = re.compile(r"\d+(?:[.,]\d+)*[^.\n]{0,12}")
_REPEATING = re.compile(r"(?<!\d)(\d{0,30})\.(\d{0,30})\\(?:overline|bar) ?(\d|\{\d{1,30}\})")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\\!)\s+|\n(?!\s*\\[\])]|\s*\$\$)")
_UNIT = re.compile(
    r"(?:\\(?:text\w*|mathrm|mbox) ?\{(?P<text>(?:[^{}\d]|\^\d)*)\}|(?<=\\circ) ?[CF]"
    r"| (?P<word>(?:[a-zA-Z]{3,}|[ckm]?m|[km]g|m[lL]|ft|in|lb|oz)(?:/[a-z]+)?))(?:\^\{?\d\}?)?\Z"
)
_NO_UNIT = re.compile(r"[eik]|[ap]\.?m\.?|dozen|squared|cubed|factorial|or .*")
_SPELLINGS = {
    r"\\[,;:! ]|~|\\q?quad": " ",
    r"\\?\$|[€£¥₹]|\\[()]|(?<!\\)\\[\[\]]": "",
    r"(?<=\d)(?: ?\{,\} ?|, {2,}| )(?=\d{3}(?!\d))": ",",
    r"\\(?:text)?color\{\w+\}|\\pmod ?\{\d+\}": "",
    r"\\text\w*\{ ?(-?\d[^{}]*)\}": r"\1",
    # Math-Verify would take 2(3) for a mixed number.
    r"(?<![\w^.])(\d+) ?(?=(?:\\left)?\( ?(?:\d|\\[dt]?frac))": r"\1\\cdot",
    r"°": r"^\\circ ",
    r"√ ?(?:\(([^()]*)\)|\{([^{}]*)\}|([\d.]+|\w))": r"\\sqrt{\1\2\3}",
    r"π|(?<![\\a-z])pi\b": r"\\pi ",
    r"∞": r"\\infty ",
    r"[\u00d7·⋅]": r"\\times ",
    r"±": r"\\pm ",
    r"\*\*": "^",
    r"(?<!\\)%": r"\\%",
    r"\A(?:\\approx|≈|=)": "",
}
_SUPERSCRIPT, _VULGAR = re.compile("[⁻⁰¹²³⁴-⁹]+"), re.compile("[¼-¾⅐-⅞]")
_NUMBER = re.compile(
    r"(-?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))(?:\\times10\^\{(\d\d?)\})?(?:\\%)?"
)
_FRACTION = re.compile(r"\\[dt]?frac\{(\d{1,30})\}\{(\d{1,30})\}|(\d{1,30})/(\d{1,30})")


def read_formula(reply: str, asked: Form = "box") -> str | None:
    bold = _in_bold(reply[-LONGEST_REPLY:])
    formula = read(
        reply, asked, functools.partial(_claimed, bold), functools.partial(_last_value, bold)
    )
    return (formula and as_latex(formula)) or None


def read_number(reply: str, asked: Form = "line") -> str | None:
    """The answer in plain digits, so that `$1,029.00` is `1029`."""
    formula = without_latex(read_formula(reply, asked) or "")
    text = formula.rpartition("=")[2].replace(" ", "").removesuffix("^\\circ")
    text = re.sub(r",(?=\d{3}(?!\d))", "", text)
    if found := _NUMBER.fullmatch(text):
        value = Decimal(f"{found[1]}e{found[2] or 0}")
    elif found := _FRACTION.fullmatch(text):
        above, below = map(Decimal, filter(None, found.groups()))
        if not below:
            return None
        value = above / below
    else:
        return None
    digits = f"{value or Decimal(0):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def as_latex(formula: str) -> str:
    """The formula in LaTeX's own signs, without its currency, unit and full stop."""
    text = _SUPERSCRIPT.sub(lambda found: f"^{{{_decomposed(found)}}}", formula)
    text = _VULGAR.sub(
        lambda found: "\\frac{" + _decomposed(found).replace("\u2044", "}{") + "}", text
    )
    text = re.sub(r", ?\\! ?", ",", text)
    for spelling, latex in _SPELLINGS.items():
        text = re.sub(spelling, latex, text)
    text = re.sub(rf"(?<=[\d}}]) *(\\text\w* ?\{{)? *({_SCALE})", _as_power, text)
    text = _REPEATING.sub(_as_fraction, text)
    text = " ".join(text.split()).rstrip("., ")
    while (unit := _UNIT.search(text)) and re.search(r"[\d}]|\\pi", text[: unit.start()]):
        if _NO_UNIT.fullmatch((unit["text"] or unit["word"] or "").strip()):
            break
        text = text[: unit.start()].rstrip(" /")
    return text


def _decomposed(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0]).replace("\u2212", "-")


def _as_power(found: re.Match[str]) -> str:
    power = next(n for word, n in POWERS_OF_TEN.items() if re.fullmatch(word, found[2]))
    return f"\\times10^{{{power}}}{found[1] or ''}"


def _as_fraction(found: re.Match[str]) -> str:
    whole, fixed, period = found[1], found[2], found[3].strip("{}")
    above = int(whole + fixed + period) - int(whole + fixed or 0)
    return f"\\frac{{{above}}}{{{'9' * len(period)}{'0' * len(fixed)}}}"


def _in_bold(reply: str) -> set[str]:
    """Each number in bold with the words after it, by which it is known in the normalised text."""
    starts = [
        span.start(1) + number.start(1)
        for span in deque(_BOLD.finditer(reply), MOST_CLAIMS)
        if not span[2] and (number := re.fullmatch(r"\W*(\d[\d.,]*(?<!\.))[^\d:]*", span[1]))
    ]
    found = (_IN_CONTEXT.match(normalised(reply[start : start + 100])) for start in starts)
    return {one[0].strip() for one in found if one}


def _is_bold(bold: set[str], found: re.Match[str]) -> bool:
    numbers = re.finditer(r"\d[\d.,]*", found[0])
    contexts = (_IN_CONTEXT.match(found.string, found.start() + n.start()) for n in numbers)
    return any(one and one[0].strip() in bold for one in contexts)


def _claimed(bold: set[str], claim: Claim) -> str | None:
    """A box's content, a statement with no words, or its opening or bold formula."""
    if claim.form == "box":
        return claim.text
    text = _SENTENCE_END.split(claim.text.replace("\n", ", "))[0]
    if "\\boxed" in text or _ARITHMETIC.match(text) or not re.search(r"\w", text):
        return None  # A box is a claim of its own, and arithmetic is a step on the way.
    if not _WORD.search(re.sub(r"\\(?:text\w*|math\w+|begin|end)\{[^{}]*\}", "", text)):
        return text
    text = re.sub(r"\A(?:(?:about|approximately|exactly|therefore|thus),? )+", "", text)
    if found := _FORMULA.match(text):
        return _value(found)
    if any(_is_bold(bold, found) for found in _FORMULA.finditer(text)):
        return _last_value(bold, text)
    return None


def _last_value(bold: set[str], text: str) -> str | None:
    """The value that the last sentence with one arrives at, as 7 in "She eats 7 in 4 weeks"."""
    text = re.sub(r"\\boxed\{\s*\}", "", text[-LONGEST_ANSWER:])
    if re.search(r"\\boxed\{[^}]*\Z", text):
        return None
    values = [(found, value) for found in _FORMULA.finditer(text) if (value := _value(found))]
    if not values:
        return None
    start = max(
        (end.end() for end in _SENTENCE_END.finditer(text, 0, values[-1][0].start())), default=0
    )
    exact = [(f, value) for f, value in values if f.start() >= start and not _is_bound(f)]
    results = [(f, value) for f, value in exact if not _CIRCUMSTANCE.search(text, start, f.start())]
    stressed = [(found, value) for found, value in results if _is_bold(bold, found)]
    computed = [(found, value) for found, value in results if _ARITHMETIC.match(value)]
    return (stressed or computed or results or exact)[-1][1] if exact else None


def _is_bound(found: re.Match[str]) -> bool:
    """Whether it only limits the answer, as in "more than 18" or "18 or 20"."""
    before = found.string[max(found.start() - 40, 0) : found.start()]
    return bool(_BOUND.search(before) or re.match(r" or \$?\d", found.string[found.end() :]))


def _value(found: re.Match[str]) -> str | None:
    formula = (found["display"] or found["inline"] or found[0]).strip()
    if not re.search(r"\d|\\|[π¼-¾⅐-⅞]" + ("|[-+^=]" if found.lastgroup else ""), formula):
        return None
    if found.string.endswith(" not ", 0, found.start()):
        return None
    rest = _GOES_ON.match(found.string, found.end())
    return formula + (rest[0] if rest else "")
