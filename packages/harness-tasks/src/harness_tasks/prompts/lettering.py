"""Lists a multiple-choice document's choices under letters, for a model that only writes."""

import functools
import random
import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

import attrs

from harness_tasks.data.splits import digest_of_rows
from harness_tasks.files import variants
from harness_tasks.files.cells import Document
from harness_tasks.files.spec import each_document
from harness_tasks.prompts.fields import Fields
from harness_tasks.prompts.prompter import choices_of

_CUE = re.compile(r"(?:\n *A|\bAnswer) *:\Z", re.IGNORECASE)
_LISTED = re.compile(r"^ *\(?([A-Z])[.):] +(.+)$", re.MULTILINE)
_TOO_MANY_FOR_CHANCE = 20


class _Question(NamedTuple):
    text: str
    choices: Sequence[str]
    right: Sequence[int]


@attrs.frozen(slots=False)
class LetteredSplit:
    """A split whose documents also hold their lettered question and its answer."""

    instruction: str
    fields: Fields
    read: Callable[[], Sequence[Document]]

    def rows(self) -> Sequence[Document]:
        return self._rows

    def dataset(self) -> Any:
        raise NotImplementedError("process_docs has run already")

    def digest(self) -> str:
        return digest_of_rows(self._rows)

    @functools.cached_property
    def _rows(self) -> Sequence[Document]:
        docs = self.read()
        questions = each_document(self.fields.spec, self._question, enumerate(docs))
        # Some datasets always put the right choice first, and one letter would then score 100%.
        if len(docs) >= _TOO_MANY_FOR_CHANCE and len({q.right for q in questions}) == 1:
            questions = [q if _are_letters(q.choices) else _shuffled(q) for q in questions]
        return [{**doc, **self._columns(q)} for doc, q in zip(docs, questions, strict=True)]

    def _question(self, doc: Document) -> _Question:
        fields, target = self.fields, self.fields.target(doc)
        fields.check_question(doc)
        choices = choices_of(fields, doc, target)
        assert choices
        if len(choices.texts) > len(LETTERS):
            raise fields.error(
                f"{len(choices.texts)} choices are too many to letter", "doc_to_choice"
            )
        if choices.are_contexts:
            whole = [f"{text}{fields.layout.target_delimiter}{target}" for text in choices.texts]
            return _Question("Which of these makes the most sense?", whole, choices.right)
        text = str(fields.text(doc, may_be_label=False)).strip()
        return _Question(_CUE.sub("", text).rstrip(), choices.texts, choices.right)

    def _columns(self, question: _Question) -> dict[str, Any]:
        choices, lines = [choice.strip() for choice in question.choices], [question.text]
        if _are_letters(choices):  # Then the question lists them itself, as MMLU's do.
            listed = dict(_LISTED.findall(question.text))
            choices = [listed.get(letter, letter) for letter in LETTERS[: len(choices)]]
            is_listed = bool(listed or re.search(r"\bA[.):]", question.text))
        else:
            is_listed = False
        if not is_listed:
            lines += [f"{letter}. {text}" for letter, text in zip(LETTERS, choices, strict=False)]
        right = [LETTERS[index] for index in question.right]
        return {
            variants.PROMPT: "\n".join([*filter(None, lines), self.instruction]),
            variants.CHOICES: choices,
            variants.ANSWER: right[0] if len(right) == 1 else right,
        }


def _are_letters(choices: Sequence[str]) -> bool:
    return [choice.strip(" ().") for choice in choices] == [*LETTERS[: len(choices)]]


def _shuffled(question: _Question) -> _Question:
    count = len(question.choices)
    order = random.Random(repr(question)).sample(range(count), count)
    right = tuple(sorted(map(order.index, question.right)))
    return _Question(question.text, [question.choices[index] for index in order], right)
