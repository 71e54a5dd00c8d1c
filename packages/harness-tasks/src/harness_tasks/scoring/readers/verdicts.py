"""Reads a judge's verdict. Where it is in doubt, there is none."""

import re
from collections.abc import Iterator, Mapping
from typing import Self

import attrs

from harness_tasks.scoring.readers.claims import (
    LONGEST_ANSWER,
    Claim,
    claims_in,
    normalised,
    without_latex,
)
from harness_tasks.scoring.readers.words import ANSWER

_LABELS = (
    r"verdict|judge?ment|score|rating|grade|decision|conclusion|result|correct|assessment|overall"
)
_PLAIN = r"\W*(?:(?:so|thus|therefore|and|but|the|my|is|final)[ _])*"
_OWN_LABEL = re.compile(rf"{_PLAIN}(?:{_LABELS})|.*verdict")
# These also name what the candidate, or the reference, arrives at.
_AN_ANSWER = rf"(?:(?:{ANSWER})\W*|(?:{ANSWER}|result|conclusion|decision) \w[\w ]*:?)\Z"
_CONCLUSION = re.compile(r".*\b(?:so|thus|therefore|actually),? |.* (?=[\d.]+ ?(?:/|out of))")
_NUMBER = r"-?\d{1,9}(?:\.\d+)?"
_BRACKETED = re.compile(r"\[\[([^\[\]{}\n]{1,40})\]\]")
_JSON_FIELD = re.compile(r"""["'](\w{1,30})["'] *: *["']?([\w ./-]{1,40})["']?(?=\s*[,}])""")
_QUOTED = re.compile(r"""^ *>.*$|"[^"\n]{0,400}"|(?<!\w)'[^'\n]{0,400}'(?!\w)""", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_FINAL, _LABELLED, _IN_PASSING = range(3)


@attrs.frozen
class Verdicts:
    """The verdicts that a judge may give: words with their values, or a scale."""

    words: Mapping[str, float]
    scale: tuple[float, float] | None
    pattern: re.Pattern[str]
    wording: str
    """How a prompt asks for one, as in "yes or no"."""

    @classmethod
    def of(cls, words: Mapping[str, float], scale: tuple[float, float] | None) -> Self:
        words = {word.casefold(): value for word, value in words.items()}
        wording = f"a number from {scale[0]:g} to {scale[1]:g}" if scale else " or ".join(words)
        if words.keys() == {"yes", "no"}:  # As JSON spells them.
            words |= {"true": words["yes"], "false": words["no"]}
        verdict = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        outof = rf"(?: ?(?:/|out of) ?{scale[1]:g})?" if scale else ""
        # "No doubt it is right", "yes/no" and "3 of its claims" are no verdicts.
        alone = (
            r"(?=[)\]}]?(?:[.!…](?!\d)|\s*\Z|\n|[,:;] (?!or\b)|(?: -| ?[\u2013\u2014(]) ?[^\d ]"
            r"| (?:because|since|as|it|the|this|points)\b))"
        )
        pattern = rf"[(\[{{]?(?:an? )??(?P<verdict>{_NUMBER if scale else verdict}){outof}{alone}"
        return cls(words, scale, re.compile(pattern), wording)

    def read(self, judgement: str, reply: str, *, is_whole: bool = True) -> float | None:
        """The most explicit verdicts decide, and must agree."""
        if len(reply.split()) > 1 and reply.strip() != judgement.strip():
            judgement = judgement.replace(reply.strip(), "(the reply)")
        theirs = {said for _, said, _ in self._stated(_plain(reply), is_whole=True) if said}
        own, copied = dict[int, set[float | None]](), set[float | None]()
        text = _QUOTED.sub(_unquoted, _plain(judgement))
        for rank, said, value in self._stated(text, is_whole=is_whole):
            (copied if said in theirs else own.setdefault(rank, set())).add(value)
        # Words that the reply has too count only against it, or it could choose to go unscored.
        lowest = self.scale[0] if self.scale else min(self.words.values())
        values = own[min(own)] if own else copied if copied == {lowest} else set()
        return values.pop() if len(values) == 1 else None

    def _stated(self, text: str, *, is_whole: bool) -> Iterator[tuple[int, str, float | None]]:
        """Each verdict's rank, the words by which a copy of it is known, and its value."""
        for rank, name, stated in _statements(text) if is_whole else ():
            if found := self.pattern.match(stated):
                yield rank, f"{name} {found['verdict']}", self._value(found)
        first, *_ = _SENTENCE_END.split(text[:LONGEST_ANSWER], maxsplit=1)
        *_, last = _SENTENCE_END.split(text[-LONGEST_ANSWER:])
        numbers_a_list = first == "1." and text != first
        if (found := self.pattern.match(first)) and not numbers_a_list:
            yield _IN_PASSING, first if " " in first else "", self._value(found)
        found = self.pattern.match(last := _CONCLUSION.sub("", last, count=1))
        if is_whole and last != text and found and not last[found.end() :].strip(".!)"):
            yield _IN_PASSING, found["verdict"], self._value(found)

    def _value(self, found: re.Match[str]) -> float | None:
        if self.scale is None:
            return float(self.words[found["verdict"]])
        value = float(found["verdict"])
        return value if self.scale[0] <= value <= self.scale[1] else None


def _statements(text: str) -> Iterator[tuple[int, str, str]]:
    """The rank, label and text of each statement that may be the judge's verdict."""
    for mark in _BRACKETED.finditer(text):
        is_supposed = text.endswith("would be ", 0, mark.start())
        yield _IN_PASSING if is_supposed else _FINAL, "box", mark[1].strip()
    labelled = ""
    for claim in claims_in(text, f"{_LABELS}|{ANSWER}"):
        stated = without_latex(claim.text).strip("\"'")
        if claim.form != "box":
            labelled = claim.text
            if (rank := _rank(claim)) is not None:
                yield rank, (re.findall(_LABELS, claim.label) or ["answer"])[-1], stated
        elif "\\boxed" not in labelled and not re.search(r"\w", text[claim.end :]):
            yield _IN_PASSING, "box", stated  # Elsewhere, a box is the judge's own working.


def _rank(claim: Claim) -> int | None:
    """None where it speaks of another's answer. `Style score: 4` may too, so it ranks low."""
    if "would" in claim.label:
        return None
    if re.search(_AN_ANSWER, claim.label):
        goes_on = claim.form == "sentence" and re.match(r"[^.]*[,;]", claim.text)
        return _IN_PASSING if re.match(_PLAIN + _AN_ANSWER, claim.label) and not goes_on else None
    if "'s " in claim.label:
        return _IN_PASSING
    if re.search("final|overall|total", claim.label):
        return _FINAL
    return _LABELLED if _OWN_LABEL.match(claim.label) else _IN_PASSING


def _plain(text: str) -> str:
    """Normalised, with JSON's fields as labels."""
    return _JSON_FIELD.sub(r"\n\1: \2\n", normalised(text).casefold()).strip()


def _unquoted(quote: re.Match[str]) -> str:
    """A verdict in quotation marks must be the whole judgement, be marked or follow a label."""
    before = quote.string[max(quote.start() - 16, 0) : quote.start()]
    is_whole = len(quote.string) - len(quote[0]) < 2
    is_marked = quote[0][0] != ">" and _BRACKETED.search(quote[0])
    is_own = is_whole or is_marked or re.search(rf"(?:{_LABELS})(?::| is:?) \Z", before)
    return quote[0][1:-1] if is_own else "(a quotation)"
