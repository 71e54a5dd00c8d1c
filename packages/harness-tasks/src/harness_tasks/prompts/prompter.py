"""Lays a document and its few-shot examples out as the queries that the model answers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from harness_config import Prompt, TaskError
from harness_tasks.files.cells import Document
from harness_tasks.files.schema import Invalid
from harness_tasks.files.spec import TaskSpec
from harness_tasks.kinds.examples import ChatTemplate, Choices, Query
from harness_tasks.kinds.output_types import Question
from harness_tasks.prompts.conversations import conversation_in
from harness_tasks.prompts.fields import Fields


class Turn(NamedTuple):
    """One message of a prompt."""

    role: str
    content: str
    delimiter: str = ""
    """What follows it where turns are joined into one text."""


@attrs.frozen
class Prompter:
    """Turns documents into prompts, with or without a chat template."""

    fields: Fields
    example_fields: Fields
    system_instruction: str | None
    chat_template: ChatTemplate | None
    multiturn: bool

    def example_turns(self, doc: Document) -> list[Turn]:
        """A solved few-shot example."""
        fields, layout = self.example_fields, self.example_fields.layout
        fields.check_question(doc)
        question = fields.text(doc, may_be_label=fields.choices_are_contexts)
        answer = fields.target(doc)
        has_answer = answer is not None and answer != ""
        if fields.choices_are_contexts:
            choices = fields.choices(doc)
            question = choices[fields.gold_indices(question, choices)[0]]
        elif isinstance(answer, list) and answer:
            answer = answer[0]
        is_index = isinstance(answer, int | float) and not fields.choices_are_contexts
        if is_index and layout.doc_to_choice:
            answer = fields.answers(doc, answer)[0]
        prefix = fields.prefix(doc)
        turns = self._open_turns(doc, question, prefix, layout.target_delimiter)
        turns = [turn for turn in turns if turn.role != "system"]  # A chat has only one.
        if not has_answer:
            return turns
        last = turns.pop()
        asked = turns if prefix else [*turns, last._replace(delimiter=layout.target_delimiter)]
        return [
            *asked,
            Turn("assistant", _join(prefix, str(answer), " "), layout.fewshot_delimiter),
        ]

    def queries(
        self, doc: Document, target: Any, choices: Choices | None, examples: Sequence[Turn]
    ) -> tuple[Query, ...]:
        """What the model is asked about the document, after these few-shot examples."""
        spec = self.fields.spec
        prompts = self._prompts(doc, examples) if spec.kind.has_prompt else []
        if spec.kind.asks_target:
            target = self._text(target, "doc_to_target")
        opens_turn = self.chat_template and (not spec.gen_prefix or spec.gen_prefix[-1].isspace())
        delimiter = "" if opens_turn else spec.target_delimiter
        alone = any(metric.metric == "acc_mutual_info" for metric in spec.metric_list or ())
        return spec.kind.queries(Question(prompts, target, choices, delimiter, alone))

    def _prompts(self, doc: Document, examples: Sequence[Turn]) -> list[Prompt]:
        fields, spec = self.fields, self.fields.spec
        system = _join(
            self.system_instruction or "", fields.description(doc), spec.fewshot_delimiter
        )
        prefix = fields.prefix(doc)
        if fields.choices_are_contexts:
            contexts = [self._open_turns(doc, choice, prefix, "") for choice in fields.choices(doc)]
        else:
            question = fields.text(doc, may_be_label=False)
            contexts = [self._open_turns(doc, question, prefix, spec.target_delimiter)]
        if contexts[0][0].role == "system":  # A conversation brings its own.
            system = _join(system, contexts[0].pop(0).content, spec.fewshot_delimiter)
        opening = [Turn("system", system), *examples] if system else list(examples)
        flattens = bool(examples) and not self.multiturn
        return [self._render(opening + turns, flattens) for turns in contexts]

    def _open_turns(self, doc: Document, question: Any, prefix: str, delimiter: str) -> list[Turn]:
        """A question, and the words that its answer is made to start with."""
        *earlier, (_, question) = self._messages(doc, question)
        turns = [Turn(role, text, self.fields.spec.fewshot_delimiter) for role, text in earlier]
        if not prefix:
            return [*turns, Turn("user", question)]
        touching = question and not question[-1].isspace() and not prefix[0].isspace()
        asked = Turn("user", question, delimiter if touching else "")
        return [*turns, asked, Turn("assistant", prefix)]

    def _messages(self, doc: Document, question: Any) -> list[tuple[str, str]]:
        try:
            messages = conversation_in(question, doc)
        except Invalid as error:
            raise self.fields.error(str(error), "doc_to_text") from None
        if messages and not self.chat_template:
            problem = "this is a list of messages, which needs apply_chat_template"
            raise self.fields.error(problem, "doc_to_text")
        return messages or [("user", self._text(question, "doc_to_text"))]

    def _render(self, turns: list[Turn], flattens: bool) -> Prompt:
        if self.chat_template is None:
            return _as_text(turns)
        turns = _single_turn(turns) if flattens else turns
        return self.chat_template([{"role": t.role, "content": t.content} for t in turns])

    def _text(self, value: Any, key: str) -> str:
        if not isinstance(value, str):
            raise self.fields.error(f"expected text, got {value!r:.80}", key)
        return value


def choices_of(fields: Fields, doc: Document, target: Any) -> Choices | None:
    if not fields.spec.kind.has_choices:
        return None
    texts, are_contexts = fields.choices(doc), fields.choices_are_contexts
    try:
        right = fields.gold_indices(fields.text(doc) if are_contexts else target, texts)
    except TaskError:
        if grades_by_target(fields.spec) and not fields.allows_strays:
            raise
        right = ()
    return Choices(tuple(texts), right, are_contexts)


def grades_by_target(spec: TaskSpec) -> bool:
    return not spec.process_results and [metric.name for metric in spec.metrics] != ["bypass"]


def _as_text(turns: Sequence[Turn]) -> str:
    return "".join([turn.content + turn.delimiter for turn in turns])


def _single_turn(turns: list[Turn]) -> list[Turn]:
    """Everything between the system message and an open answer, as one message from the user."""
    start = 1 if turns[0].role == "system" else 0
    end = len(turns) - 1 if turns[-1].role == "assistant" else len(turns)
    asked = _as_text(turns[start : end - 1]) + turns[end - 1].content
    return [*turns[:start], Turn("user", asked), *turns[end:]]


def _join(first: str, second: str, delimiter: str) -> str:
    """The delimiter goes only between two texts that have no white space where they meet."""
    touching = first and second and not first[-1].isspace() and not second[0].isspace()
    return first + (delimiter if touching else "") + second
