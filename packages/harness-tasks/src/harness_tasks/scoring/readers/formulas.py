"""Reads the number or formula that a reply settles on, as LaTeX."""

import re
import unicodedata
from decimal import Decimal

from harness_tasks.scoring.readers.claims import LONGEST_ANSWER, Claim, Form, read, without_latex

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALE = "|".join(_SCALES)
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
    formula = read(reply, asked, _claimed, _last_value)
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
    text = re.sub(
        rf"(?<=[\d}}]) *(\\text\w* ?\{{)? *({_SCALE})s?\b",
        lambda found: f"\\times10^{{{_SCALES[found[2]]}}}{found[1] or ''}",
        text,
    )
    text = " ".join(text.split()).rstrip("., ")
    while (unit := _UNIT.search(text)) and re.search(r"[\d}]|\\pi", text[: unit.start()]):
        if _NO_UNIT.fullmatch((unit["text"] or unit["word"] or "").strip()):
            break
        text = text[: unit.start()].rstrip(" /")
    return text


def _decomposed(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0]).replace("\u2212", "-")


def _claimed(claim: Claim) -> str | None:
    """A box's content, a statement with no words in it, or the formula that opens a statement."""
    if claim.form == "box":
        return claim.text
    text = _SENTENCE_END.split(claim.text.replace("\n", ", "))[0]
    if "\\boxed" in text or _ARITHMETIC.match(text) or not re.search(r"\w", text):
        return None  # A box is a claim of its own, and arithmetic is a step on the way.
    if not _WORD.search(re.sub(r"\\(?:text\w*|math\w+|begin|end)\{[^{}]*\}", "", text)):
        return text
    text = re.sub(r"\A(?:(?:about|approximately|exactly|therefore|thus),? )+", "", text)
    found = _FORMULA.match(text)
    return _value(found) if found else None


def _last_value(text: str) -> str | None:
    """The value that the last sentence with one arrives at, as 7 in "She eats 7 in 4 weeks"."""
    text = text[-LONGEST_ANSWER:]
    if re.search(r"\\boxed\{[^}]*\Z", text):
        return None
    values = [(found, value) for found in _FORMULA.finditer(text) if (value := _value(found))]
    if not values:
        return None
    start = max(
        (end.end() for end in _SENTENCE_END.finditer(text, 0, values[-1][0].start())), default=0
    )
    results = [
        value
        for found, value in values
        if found.start() >= start and not _CIRCUMSTANCE.search(text, start, found.start())
    ]
    computed = [*filter(_ARITHMETIC.match, results)]
    return (computed or results or [values[-1][1]])[-1]


def _value(found: re.Match[str]) -> str | None:
    formula = (found["display"] or found["inline"] or found[0]).strip()
    if not re.search(r"\d|\\|[π¼-¾⅐-⅞]" + ("|[-+^=]" if found.lastgroup else ""), formula):
        return None
    if found.string.endswith(" not ", 0, found.start()):
        return None
    scale = re.match(rf" (?:{_SCALE})\b", found.string[found.end() :])
    return formula + (scale[0] if scale else "")
