"""A check for each of IFEval's 25 kinds of instruction. The parameters are the data's own keys."""

import json
import re
from collections.abc import Callable, Sequence

_SENTENCE_END = re.compile(r"""(?<![.!?])[.!?]+["')\]*\u201d]*(?=\s|\Z)""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:mrs?|ms|dr|prof|st|jr|sr|vs|inc|ltd|co|corp|[a-z]|(?:[a-z]\.)+[a-z]))\Z",
    re.IGNORECASE,
)
# A word runs on over a hyphen, a slash or an inner dot. "I'm" is the word "I", and then "'m".
_WORD = re.compile(r"\w+(?:[-/.]\w+)*")


def _count_is(count: int, relation: str, bound: int) -> bool:
    return {"less than": count < bound, "at least": count >= bound}[relation]


def _is_in(language: str, text: str) -> bool:
    """A text with no letters is in no language."""
    import py3langid

    return any(map(str.isalpha, text)) and py3langid.classify(text.lower())[0] == language


def _sentences(text: str) -> int:
    ends = [end.end() for end in _SENTENCE_END.finditer(text) if not _runs_on(text, end)]
    return len(ends) + bool(text[ends[-1] if ends else 0 :].strip())


def _runs_on(text: str, end: re.Match[str]) -> bool:
    """After an ellipsis, an abbreviation, or a number with a small letter behind it."""
    before, after = text[max(end.start() - 12, 0) : end.start()], text[end.end() : end.end() + 2]
    is_ordinal = before[-1:].isdigit() and after.islower()
    return end[0].startswith("..") or (
        end[0][0] == "." and bool(is_ordinal or _ABBREVIATION.search(before))
    )


def _parts(text: str, divider: str) -> list[str] | None:
    """None where two dividers have nothing between them."""
    parts = [part.strip() for part in text.split(divider)]
    return [*filter(None, parts)] if all(parts[1:-1]) else None


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json)?|```\Z", "", text.strip(), flags=re.IGNORECASE))
    except (ValueError, RecursionError):
        return False
    return True


def _two_responses(text: str) -> bool:
    parts = _parts(text, "******") or []
    return len(parts) == len(set(parts)) == 2


def _paragraph_starts(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [part.strip() for part in text.split("\n\n") if part.strip()]
    if not nth_paragraph <= len(paragraphs) == num_paragraphs:
        return False
    opening = paragraphs[nth_paragraph - 1].lstrip("'").lstrip('"')
    return re.split(r"""[\s.,?!'"]""", opening, maxsplit=1)[0].lower() == first_word.lower()


def _highlights(text: str, num_highlights: int) -> bool:
    marked = [*re.findall(r"\*([^\n*]*)\*", text), *re.findall(r"\*\*([^\n*]*)\*\*", text)]
    return sum(bool(words.strip()) for words in marked) >= num_highlights


def _bullets(text: str, num_bullets: int) -> bool:
    lines = [line.lstrip() for line in text.split("\n")]
    return (
        sum(line.startswith(("-", "*")) and not line.startswith("**") for line in lines)
        == num_bullets
    )


def _has_postscript(text: str, postscript_marker: str) -> bool:
    letters = re.escape(postscript_marker.removesuffix(".")).replace(r"\.", r"\.\s?")
    closing = r"\." if postscript_marker.endswith(".") else ""
    return bool(re.search(letters + closing, text, re.IGNORECASE))


def _has_title(text: str) -> bool:
    lines = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(title.strip("<> \t") for title in lines)


def _capital_words(text: str, capital_relation: str, capital_frequency: int) -> bool:
    return _count_is(
        sum(map(str.isupper, _WORD.findall(text))), capital_relation, capital_frequency
    )


def _avoids(text: str, forbidden_words: Sequence[str]) -> bool:
    return not re.search(
        rf"\b(?:{'|'.join(map(re.escape, forbidden_words))})\b", text, re.IGNORECASE
    )


def _placeholders(text: str, num_placeholders: int) -> bool:
    closed = (part for line in text.split("\n") for part in line.split("]")[:-1])
    return sum("[" in part for part in closed) >= num_placeholders


CHECKS: dict[str, Callable[..., bool]] = {
    "change_case:capital_word_frequency": _capital_words,
    "change_case:english_capital": lambda text: text.isupper() and _is_in("en", text),
    "change_case:english_lowercase": lambda text: text.islower() and _is_in("en", text),
    "combination:repeat_prompt": lambda text, prompt_to_repeat: (
        text.strip().lower().startswith(prompt_to_repeat.strip().lower())
    ),
    "combination:two_responses": _two_responses,
    "detectable_content:number_placeholders": _placeholders,
    "detectable_content:postscript": _has_postscript,
    "detectable_format:constrained_response": lambda text: bool(
        re.search(r"My answer is (?:yes|no|maybe)\.", text)
    ),
    "detectable_format:json_format": _is_json,
    "detectable_format:multiple_sections": lambda text, section_spliter, num_sections: (
        len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d", text)) >= num_sections
    ),
    "detectable_format:number_bullet_lists": _bullets,
    "detectable_format:number_highlighted_sections": _highlights,
    "detectable_format:title": _has_title,
    "keywords:existence": lambda text, keywords: all(
        word.lower() in text.lower() for word in keywords
    ),
    "keywords:forbidden_words": _avoids,
    "keywords:frequency": lambda text, keyword, relation, frequency: _count_is(
        text.lower().count(keyword.strip().lower()), relation, frequency
    ),
    "keywords:letter_frequency": lambda text, letter, let_relation, let_frequency: _count_is(
        text.lower().count(letter.lower()), let_relation, let_frequency
    ),
    "language:response_language": lambda text, language: _is_in(language, text),
    "length_constraints:nth_paragraph_first_word": _paragraph_starts,
    "length_constraints:number_paragraphs": lambda text, num_paragraphs: (
        len(_parts(text, "***") or []) == num_paragraphs
    ),
    "length_constraints:number_sentences": lambda text, relation, num_sentences: _count_is(
        _sentences(text), relation, num_sentences
    ),
    "length_constraints:number_words": lambda text, relation, num_words: _count_is(
        len(re.findall(r"\w+", text)), relation, num_words
    ),
    "punctuation:no_comma": lambda text: "," not in text,
    "startend:end_checker": lambda text, end_phrase: (
        text.strip().strip('"').lower().endswith(end_phrase.strip().lower())
    ),
    "startend:quotation": lambda text: bool(re.fullmatch(r'".*"', text.strip(), re.DOTALL)),
}
