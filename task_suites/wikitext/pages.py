"""WikiText pages come with spaces around punctuation. The model reads them as ordinary text."""

import re
from collections.abc import Mapping, Sequence

# Each table applies in order, and the order changes the text.
MARKS = {
    "s '": "s'",
    **{f" @{mark}@ ": mark for mark in "-,."},
    **{f" {mark} ": f"{mark} " for mark in ":;.!?,"},
}
ENCLOSURES = (r"\([^)]*\)", r"\[[^]]*\]", r"\{[^}]*\}", r'"[^"]*"', r"'[^']*'")
LAYOUT = {
    **{" ".join("=" * depth): "=" * depth for depth in (4, 3, 2)},
    " ° ": "°",
    " \n": "\n",
    "\n ": "\n",
    " N ": " 1 ",
    " 's": "'s",
}


def detokenized(doc: Mapping[str, str]) -> str:
    text = _replaced(doc["page"], MARKS)
    for enclosure in ENCLOSURES:
        text = re.sub(enclosure, _unpadded, text)
    return _replaced(text, LAYOUT)


def _replaced(text: str, table: Mapping[str, str]) -> str:
    for old, new in table.items():
        text = text.replace(old, new)
    return text


def _unpadded(match: re.Match[str]) -> str:
    enclosed = match[0]
    return enclosed[0] + enclosed[1:-1].strip() + enclosed[-1]


def weighted_by_raw_size(
    doc: Mapping[str, str], results: Sequence[float]
) -> dict[str, tuple[float, int]]:
    """Words and bytes are those of the page as distributed, whatever text the model read."""
    per_word = results[0], len(re.findall(r"\s+", doc["page"])) + 1
    per_byte = results[0], len(doc["page"].encode())
    return {"word_perplexity": per_word, "byte_perplexity": per_byte, "bits_per_byte": per_byte}
