"""Turns a HellaSwag row into plain prose."""

import re
from collections.abc import Mapping
from typing import Any

WIKIHOW_MARKER = re.compile(r"\[[^\]\n]*\]")


def completion_columns(doc: Mapping[str, Any]) -> dict[str, Any]:
    opening = f"{doc['activity_label']}: {doc['ctx_a']} {doc['ctx_b'].capitalize()}"
    query, *choices = map(_prose, [opening, *doc["endings"]])
    return {"query": query, "choices": choices, "gold": int(doc["label"])}


def _prose(text: str) -> str:
    """A [title] marker starts a new sentence. Others, such as [step], only go."""
    sentences = text.strip().split(" [title]")
    return WIKIHOW_MARKER.sub("", ". ".join(sentences)).replace("  ", " ")
