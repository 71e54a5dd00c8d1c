"""DROP's exact match and F1, for a reply that is read as a single span."""

import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

ARTICLE = re.compile(r"\b(?:a|an|the)\b")
WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
ANSWER_FORMS = ("number", "spans", "date")


def accepted_answers(doc: Mapping[str, Any]) -> dict[str, Any]:
    """The distinct answers of the question's writer and its validators, each a list of spans."""
    written = [doc["answer"][form] for form in ANSWER_FORMS]
    validated = zip(*(doc["validated_answers"][form] for form in ANSWER_FORMS), strict=True)
    distinct = dict.fromkeys(_spans(*answer) for answer in (written, *validated))
    return {"id": doc["query_id"], "answers": [list(spans) for spans in distinct]}


def _spans(number: str, spans: Sequence[str], date: Mapping[str, str]) -> tuple[str, ...]:
    if number:
        return (number,)
    return tuple(spans) or (f"{date['day']} {date['month']} {date['year']}".strip(),)


def em_and_f1(doc: Mapping[str, Any], results: Sequence[str]) -> dict[str, float]:
    """The reply's best scores over the accepted answers."""
    (reply,) = map(_words, results)
    answers = [list(map(_words, spans)) for spans in doc["answers"] if spans[0].strip()]
    return {
        "em": float([reply] in answers),
        "f1": max((_answer_f1(reply, spans) for spans in answers), default=0.0),
    }


def _answer_f1(reply: list[str], spans: list[list[str]]) -> float:
    """The reply is paired with the span that suits it best, and the other spans score 0."""
    mean = max(_span_f1(set(reply), set(span)) for span in spans) / len(spans)
    return round(mean * 100) / 100  # NumPy's rounding, which round(mean, 2) is not


def _span_f1(reply: set[str], span: set[str]) -> float:
    if reply == span:
        return 1.0
    numbers = {word for word in span if _as_number(word)}
    shared = len(reply & span)
    if not shared or (numbers and not numbers & reply):
        return 0.0
    precision, recall = shared / len(reply), shared / len(span)
    return 2 * precision * recall / (precision + recall)


def _words(text: str) -> list[str]:
    """Lower case, with no articles or punctuation, and one spelling for each number."""
    words = []
    for token in re.split("[ -]", text.lower()):
        bare = token.translate(WITHOUT_PUNCTUATION)
        words += (_as_number(token) or _as_number(bare) or ARTICLE.sub(" ", bare)).split()
    return words


def _as_number(token: str) -> str | None:
    try:
        return str(float(token))
    except ValueError:
        return None
