"""Reads a judge's verdict. Where it is in doubt, there is none."""

import re
from collections.abc import Iterator, Mapping
from typing import Self

import attrs

from harness_tasks.scoring.readers.claims import (
    ANSWER,
    LONGEST_ANSWER,
    Claim,
    claims_in,
    normalised,
    without_latex,
)

_LABELS = (
    r"verdict|judge?ment|score|rating|grade|decision|conclusion|result|correct|assessment|overall"
)
_OWN_LABEL = re.compile(
    rf"\W*(?:(?:so|thus|therefore|and|but|the|my|is)[ _])*(?:{_LABELS}|answer(?! is))|.*verdict"
)
_CONCLUSION = re.compile(r".*\b(?:so|thus|therefore),? |.* (?=[\d.]+ ?(?:/|out of))")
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
            r"(?=[)\]]?(?:[.!…](?!\d)|\s*\Z|\n|[,:;] (?!or\b)|(?: -| ?[\u2013\u2014(]) ?[^\d ]"
            r"| (?:because|since|as|it|the|this|points)\b))"
        )
        pattern = rf"[(\[]?(?:an? )??(?P<verdict>{_NUMBER if scale else verdict}){outof}{alone}"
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
        for claim in claims_in(text, f"{_LABELS}|{ANSWER}") if is_whole else ():
            found = self.pattern.match(without_latex(claim.text).strip("\"'"))
            if found and "would" not in claim.label:
                name = re.findall(_LABELS, claim.label) or ["answer" if claim.label else "box"]
                yield _rank(claim), f"{name[-1]} {found['verdict']}", self._value(found)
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


def _rank(claim: Claim) -> int:
    """`Style score: 4` and `the answer is no` may speak of something else, so they rank low."""
    if claim.form == "box" or re.search("final|overall|total", claim.label):
        return _FINAL
    return _LABELLED if _OWN_LABEL.match(claim.label) else _IN_PASSING


def _plain(text: str) -> str:
    """Normalised, with `[[9]]` as a box and JSON's fields as labels."""
    text = _JSON_FIELD.sub(r"\n\1: \2\n", normalised(text).casefold())
    return _BRACKETED.sub(r"\\boxed{\1}", text).strip()


def _unquoted(quote: re.Match[str]) -> str:
    """A verdict in quotation marks must be the whole judgement, be boxed or follow a label."""
    before = quote.string[max(quote.start() - 16, 0) : quote.start()]
    is_whole = len(quote.string) - len(quote[0]) < 2
    is_boxed = quote[0][0] != ">" and "\\boxed" in quote[0]
    is_own = is_whole or is_boxed or re.search(rf"(?:{_LABELS})(?::| is:?) \Z", before)
    return quote[0][1:-1] if is_own else "(a quotation)"
