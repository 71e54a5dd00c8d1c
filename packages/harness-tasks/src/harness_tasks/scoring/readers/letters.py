"""Reads the letter of the choice that a reply settles on. Where it is in doubt, there is none."""

import functools
import itertools
import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from harness_tasks.scoring.readers.claims import (
    LISTED_CHOICE,
    LONGEST_ANSWER,
    Claim,
    Form,
    normalised,
    read,
    without_latex,
)
from harness_tasks.scoring.readers.words import AND_OR, NOT, OPTION, WRONG

_UNSURE = "?"
_LEAD = (
    r"(?i:(?:so|therefore|thus|the|most|[a-z]{3,9}ly|not \(?[a-z]\)?,? but),? )*"
    rf"(?:(?:la|a|die) (?=(?i:{OPTION})|\(?[A-Z](?:\)|\W*\Z)))?(?i:(?:{OPTION}):? ?(?<![a-z]))?"
)
_ANY_LABEL = re.compile(rf"\A(?!(?i:{WRONG}))\w+: (?=\W*[A-Z]\W*\Z)")
_LETTER = re.compile(
    rf"""["'{{<:\s]*{_LEAD}(?P<open>[(\[]+ ?)?(?P<letter>[A-Za-z])"""
    r"(?(open)(?: ?[)\]]+|\Z|(?=[.:] ))|(?![A-Za-z\d_+^(]|['.-]\w| ?=))(?P<rest>.*)"
)
_ANOTHER_LETTER = re.compile(
    rf"[).]? ?\(?(?:,? ?(?:{AND_OR}|[/&])|,) ?{_LEAD}\(?[A-Z]"
    r"(?![A-Za-zÀ-ɏ\d_']| (?!are\b)[a-z]{2})"
)
# These cannot follow the article "a" or the pronoun "I", so what stands before them is a letter.
_FUNCTION_WORD = re.compile(
    r" (?:is|seems|because|since|as|which|and|but|so|though|although|in|on|for|with|by|to|from|at"
    r"|here|the|based|due|according|given that|overall|too)\b"
)
_DENIED = re.compile(r"\)? (?:is|would be) (?:not|incorrect|wrong)")
_CALLED_RIGHT = re.compile(
    r"(?<![\w)])\(?([A-Z])\)? is (?:the )?(?:correct|right|best|answer|most (?:accurate|likely))\b"
)
_MENTION = re.compile(r"(?<!\w)\(([A-Z])\)|\b(?i:option|choice) \(?([A-Z])\b")
_NEGATION = re.compile(rf"{NOT}|{WRONG}|\b(?:no|none|neither|cannot|out|eliminate)\b|n't|\?|不\Z")
_SENTENCE_END = re.compile(r"(?<=[^\W\d]{2}[.!])\s+|(?<=[\d)][.!])\s+(?=[A-Z][a-z]+,? )|\n")


def read_letter(reply: str, choices: Sequence[str], asked: Form = "line") -> str | None:
    """`choices` are the texts that stand under the letters A, B and so on."""
    options = _Options(choices)
    letter = read(reply, asked, options.claimed, options.at_the_ends)
    return None if letter == _UNSURE else letter


class _Options:
    """A question's choices. Each method gives a letter, `_UNSURE` for several, or None."""

    def __init__(self, choices: Sequence[object]) -> None:
        self._choices = dict(zip(LETTERS, choices, strict=False))

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        return {letter: _comparable(str(text)) for letter, text in self._choices.items()}

    def claimed(self, claim: Claim) -> str | None:
        if len(LISTED_CHOICE.findall(claim.text)) > 1:
            return None
        text = without_latex(claim.text.partition("\n")[0])
        return self._opening(text, is_claimed=True) or self._mentioned(_SENTENCE_END.split(text)[0])

    def at_the_ends(self, text: str) -> str | None:
        """A letter that is called right, that opens the first or last line, or that concludes."""
        if called := {*_CALLED_RIGHT.findall(text)} & self._choices.keys():
            return _only(called)
        first = _ANY_LABEL.sub("", without_latex(text[:LONGEST_ANSWER].partition("\n")[0]))
        last = without_latex(text[-LONGEST_ANSWER:].rpartition("\n")[2])
        if len({*LISTED_CHOICE.findall(text)}) > 1:  # A list of the choices picks none.
            before = text.rpartition("\n")[0].rstrip().rpartition("\n")[2]
            last = "" if LISTED_CHOICE.match(last) and not before.endswith(":") else last
            first = "" if LISTED_CHOICE.match(first) and not self._heads(text) else first
        if opening := _only({self._opening(line, is_claimed=False) for line in (first, last)}):
            return opening
        conclusion = _SENTENCE_END.split(last)[-1]
        subject, *complements = re.split(r" is:? |'s |: |[是选]", conclusion)
        if complements and not _NEGATION.search(subject.lower()):
            named = self._opening(complements[-1], is_claimed=False)
        else:
            named = None
        return named or self._mentioned(conclusion)

    def _heads(self, text: str) -> bool:
        """Whether the first line repeats a choice, and the list below only discusses others."""
        lines = itertools.islice(LISTED_CHOICE.finditer(text), len(self._choices) + 1)
        first, *others = (self._named(line[0][line.end(1) - line.start() + 1 :]) for line in lines)
        return bool(first) and not any(others)

    def _opening(self, text: str, *, is_claimed: bool) -> str | None:
        """The choice that a text opens with. With no claim before it, a letter must stand apart."""
        found = _LETTER.match(text)
        is_alone = found and not found["rest"].strip(" .)\"'}>!")
        if not is_alone and (named := self._named(text)):
            return named
        if not found or (letter := found["letter"].upper()) not in self._choices:
            return None
        rest = found["rest"]
        described = letter if is_alone else self._named(rest.lstrip(".):-\u2013\u2014 "))
        if described in (letter, _UNSURE):
            return letter
        if described or _ANOTHER_LETTER.match(rest):
            return _UNSURE
        if _DENIED.match(rest):
            return None
        is_capital, is_apart = (
            found["letter"] == letter,
            found["open"] or not re.match(r" \w", rest),
        )
        if is_claimed:
            may_be_a_word = letter in "AI" or not is_capital
            return letter if is_apart or not may_be_a_word or _FUNCTION_WORD.match(rest) else None
        # "(a) First we" numbers a step, and "A: Let us think. It is" opens any answer.
        opens_a_text = rest.startswith(":") and _SENTENCE_END.search(rest)
        is_apart = is_apart or rest.startswith((" because", " since"))
        return letter if is_capital and is_apart and not opens_a_text else None

    def _mentioned(self, sentence: str) -> str | None:
        """The one choice that a sentence speaks of, as `(B)` or `option B`, and does not deny."""
        letters = {"".join(groups) for groups in _MENTION.findall(sentence)}
        is_clear = len(letters) == 1 and not _NEGATION.search(sentence.lower())
        return _only(letters & self._choices.keys()) if is_clear else None

    def _named(self, text: str) -> str | None:
        wanted = _comparable(text)
        return _only({letter for letter, one in self._texts.items() if wanted and one == wanted})


def _only(letters: set[str] | set[str | None]) -> str | None:
    named = [letter for letter in letters if letter]
    return _UNSURE if len(named) > 1 else named[0] if named else None


def _comparable(text: str) -> str:
    return "".join(without_latex(normalised(text)).strip(" .\"'").casefold().split())
