"""SQuAD's scores, as its papers define them.

The first three functions also stand in for `transformers.data.metrics.squad_metrics`, which
lm-eval's helpers import and transformers no longer has.
"""

import itertools
import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

from harness_tasks.files.cells import Document

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


def normalize_answer(text: str) -> str:
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def compute_exact(a_gold: str, a_pred: str) -> int:
    return int(normalize_answer(a_gold) == normalize_answer(a_pred))


def compute_f1(a_gold: str, a_pred: str) -> float:
    gold, given = (Counter(normalize_answer(text).split()) for text in (a_gold, a_pred))
    words = gold.total() + given.total()
    return 2 * (gold & given).total() / words if words else 1.0


def process_results(doc: Document, results: Sequence[Any]) -> dict[str, Any]:
    """A document's scores on SQuAD 2.0, in percent. Only an empty reply says "no answer"."""
    reply, (abstention, _) = results
    answers = doc["answers"]["text"]
    golds = [answer for answer in answers if normalize_answer(answer)] or [""]
    values: dict[str, Any] = {}
    for name, compare in (("exact", compute_exact), ("f1", compute_f1)):
        score = 100.0 * max(compare(gold, reply) for gold in golds)
        values[name] = values[f"{'HasAns' if answers else 'NoAns'}_{name}"] = score
        answering, abstaining = (score, 0) if answers else (0 if reply else 100, 100)
        values[f"best_{name}"] = (math.exp(abstention), answering, abstaining)
    return values


def at_best_threshold(documents: Sequence[Sequence[float]]) -> float:
    """The highest mean that abstaining above some chance of "unanswerable" would give.

    Each document has that chance, its score if it answers, and its score if it abstains.
    """
    ranked = sorted(documents, key=lambda document: document[0])
    gains = (answering - abstaining for _, answering, abstaining in ranked)
    always_abstaining = sum(abstaining for _, _, abstaining in ranked)
    return max(itertools.accumulate(gains, initial=always_abstaining)) / len(ranked)


def contains_value(doc: Document, results: Sequence[str]) -> dict[str, int]:
    """Whether the reply holds the document's value, in any case."""
    found = re.search(re.escape(doc["value"].strip()), results[0], re.IGNORECASE)
    return {"contains": int(bool(found))}
