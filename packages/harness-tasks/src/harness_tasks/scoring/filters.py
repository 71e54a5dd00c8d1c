"""The built-in filters: what happens to a reply before it is scored."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from harness_tasks.files.cells import Document
from harness_tasks.scoring.readers.claims import Form, final_answer
from harness_tasks.scoring.readers.formulas import read_number
from harness_tasks.scoring.readers.letters import read_letter
from harness_tasks.scoring.readers.programs import read_program

_GSM8K_ANSWER = r"#### (\-?[0-9\.\,]+)"
_ENTITY_WORDS = {
    "per": ("person", "people", "persons", "per"),
    "loc": ("location", "counties", "places", "country", "continent", "loc"),
    "org": ("organization", "company", "org"),
    "date": ("time", "date"),
}
_ENTITY_KINDS = {word: kind for kind, words in _ENTITY_WORDS.items() for word in words}


@attrs.frozen
class Filter:
    apply: Callable[..., Any]
    """Takes one query's list of draws, its document and the task file's options. Returns a list."""


class Unextracted(str):
    """The text that stands in for an answer that a filter could not find."""


UNREAD = Unextracted("[invalid]")


def _find(pattern: str, reply: Any, group_select: int) -> str | None:
    """The chosen match's first group that is not empty."""
    matches = re.findall(pattern, reply if isinstance(reply, str) else "")
    if not -len(matches) <= group_select < len(matches):
        return None
    match = matches[group_select]
    found = next(filter(None, match), None) if isinstance(match, tuple) else match
    return None if found is None else str(found).strip()


def regex(
    draws: Sequence[Any],
    doc: Document,
    regex_pattern: str = _GSM8K_ANSWER,
    group_select: int = 0,
    fallback: str = "[invalid]",
) -> list[str]:
    found = (_find(regex_pattern, draw, group_select) for draw in draws)
    return [Unextracted(fallback) if text is None else text for text in found]


def multi_choice_regex(
    draws: Sequence[Any],
    doc: Document,
    regex_pattern: str = _GSM8K_ANSWER,
    group_select: int = 0,
    fallback: str = "[invalid]",
    ignore_case: bool = False,
    ignore_punctuation: bool = False,
    regexes_to_ignore: Sequence[str] = (),
) -> list[str]:
    """The pattern; failing that, a choice's text; failing that, a letter after a colon."""

    def normal(text: str) -> str:
        for pattern in regexes_to_ignore:
            text = re.sub(pattern, "", text)
        text = text.lower() if ignore_case else text
        if ignore_punctuation:
            return "".join(c for c in text if not unicodedata.category(c).startswith("P"))
        return text

    letters = [chr(ord("A") + index) for index in range(len(doc["choices"]))]
    texts = [normal(choice.strip()) for choice in doc["choices"]]
    labels = {text: f"({letter})" for text, letter in zip(texts, letters, strict=True)}
    any_text = "|".join(sorted(map(re.escape, texts), key=len, reverse=True))
    any_letter = rf":\s*({'|'.join(map(re.escape, letters))})"

    def extract(draw: str) -> str:
        if found := _find(regex_pattern, draw, group_select):
            return found
        if found := _find(any_text, normal(draw), group_select):
            return labels.get(found, found)
        found = _find(any_letter, draw, group_select)
        return f"({found})" if found else Unextracted(fallback)

    return [extract(draw) for draw in draws]


def answer_letter(
    draws: Sequence[Any], doc: Document, column: str = "choices", asked: Form = "line"
) -> list[str]:
    """The letter of the choice that a reply settles on. The column holds the choices' texts."""
    return [read_letter(draw, doc[column], asked) or UNREAD for draw in draws]


def answer_number(draws: Sequence[Any], doc: Document, asked: Form = "line") -> list[str]:
    """The number that a reply settles on, in plain digits."""
    return [read_number(draw, asked) or UNREAD for draw in draws]


def stated_answer(draws: Sequence[Any], doc: Document, asked: Form = "line") -> list[str]:
    """The text that a reply states as its answer."""
    return [final_answer(draw, asked) or UNREAD for draw in draws]


def code_block(draws: Sequence[Any], doc: Document, defining: str | None = None) -> list[str]:
    """A reply's program. `defining` is a column with the name of a function that it must define."""
    return [read_program(draw, doc[defining] if defining else None) for draw in draws]


def regex_pos(draws: Sequence[Any], doc: Document, fallback: Any = None) -> list[Any]:
    """The tags in a reply of the form [('word', 'TAG'), ...]."""
    tagged = (re.findall(r"\('[^']*', '([^']*)'\)", draw) for draw in draws)
    return [tags or fallback or ["invalid"] for tags in tagged]


def format_span(draws: Sequence[Any], doc: Document) -> list[str]:
    """Named entities as `kind: name $ kind: name`."""

    def rewrite(draw: str) -> str:
        label = rf"\b({'|'.join(_ENTITY_KINDS)})\s*:"
        text = re.sub(label, lambda m: f"{_ENTITY_KINDS[m[1]].upper()}:", draw.lower())
        text = text.rstrip("$").replace("\n", "$").strip()
        return " $ ".join(
            f"{kind.lower()}: {name.strip()}"
            for kind, names in re.findall(r"\b(PER|LOC|ORG|DATE):\s*([^$]+)", text)
            for name in names.split(",")
            if name.strip().lower() != "none"
        )

    return [rewrite(draw) for draw in draws]


def take_first_k(draws: Sequence[Any], doc: Document, k: int) -> Sequence[Any]:
    if not 1 <= k <= len(draws):
        raise ValueError(f"cannot take {k} of {len(draws)} draws; raise repeats")
    return draws[:k]


def look_up(
    draws: Sequence[Any],
    doc: Document,
    mapping_dict: Mapping[Any, Any] | None = None,
    default_value: Any = None,
) -> list[Any]:
    return [(mapping_dict or {}).get(draw, default_value) for draw in draws]


def _each(change: Callable[[str], str]) -> Filter:
    return Filter(lambda draws, doc: [change(draw) for draw in draws])


FILTERS = {
    "regex": Filter(regex),
    "multi_choice_regex": Filter(multi_choice_regex),
    "answer_letter": Filter(answer_letter),
    "answer_number": Filter(answer_number),
    "stated_answer": Filter(stated_answer),
    "code_block": Filter(code_block),
    "regex_pos": Filter(regex_pos),
    "format_span": Filter(format_span),
    "take_first": Filter(lambda draws, doc: draws[0]),
    "take_first_k": Filter(take_first_k),
    "majority_vote": Filter(lambda draws, doc: [Counter(draws).most_common(1)[0][0]]),
    "remove_whitespace": _each(str.strip),
    "lowercase": _each(str.lower),
    "uppercase": _each(str.upper),
    "map": Filter(look_up),
}
