"""One class for each `output_type`. Other code asks a task's kind, and never tests that name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from harness_config import Chat, Prompt
from harness_tasks.kinds.examples import (
    Choices,
    ContinuationQuery,
    Document,
    Example,
    GenerationQuery,
    Outcome,
    Query,
    TextQuery,
)

OutputType = Literal[
    "generate_until",
    "generate_or_abstain",
    "multiple_choice",
    "loglikelihood",
    "loglikelihood_rolling",
]
RightReplies = Callable[[Document, Any], tuple[Any, ...]]
"""From a document and its target to every reply that would be right."""


class Question(NamedTuple):
    """One document as its task lays it out."""

    prompts: Sequence[Prompt]
    """One; or one for each choice, where the choices are contexts; or none, for a whole text."""
    target: Any
    choices: Choices | None
    delimiter: str
    """What stands between a prompt and a choice."""
    asks_choices_alone: bool
    """Each choice is also asked with no context."""


class Kind(ABC):
    """How a task's documents are put to a model, and how the answers reach its metrics."""

    title: ClassVar[str]
    required_keys: ClassVar[tuple[str, ...]] = ("doc_to_target", "doc_to_text")
    default_metrics: ClassVar[tuple[str, ...]]
    extra_metrics: ClassVar[tuple[str, ...]] = ("target_bpb",)
    """Reported whatever the task file lists."""
    generates: ClassVar[bool] = False
    """The model writes a reply. Otherwise it gives log-likelihoods."""
    has_prompt: ClassVar[bool] = True
    has_choices: ClassVar[bool] = False
    asks_target: ClassVar[bool] = False
    """The target is the text to be scored, and not an answer to be found."""

    @abstractmethod
    def queries(self, question: Question) -> tuple[Query, ...]:
        """What the model is asked about one document."""

    @abstractmethod
    def saved_query(self, parts: Sequence[Any]) -> Query:
        """One of its queries, from the parts that JSON kept."""

    @abstractmethod
    def outcome(self, example: Example, answers: Sequence[Any], right: RightReplies) -> Outcome:
        """What a metric sees, given one answer for each query."""


class Generation(Kind):
    """The model writes a reply to a prompt."""

    title = "generation"
    default_metrics = ("exact_match",)
    extra_metrics = ()
    generates = True

    def queries(self, question: Question) -> tuple[Query, ...]:
        return (GenerationQuery(question.prompts[0]),)

    def saved_query(self, parts: Sequence[Any]) -> Query:
        return GenerationQuery(parts[0] if isinstance(parts[0], str) else Chat.of(parts[0]))

    def outcome(self, example: Example, answers: Sequence[Any], right: RightReplies) -> Outcome:
        reply, targets = answers[0], right(example.doc, example.target)
        if isinstance(reply, str | list):
            targets = tuple(map(str, targets))
        elif isinstance(reply, int | float):  # A filter mapped the reply to a number.
            targets = tuple(map(type(reply), targets))
        return Outcome(example.doc, targets, reply)


class GenerationOrAbstention(Generation):
    """The model writes a reply, and also scores the word "unanswerable", as SQuAD 2.0 needs."""

    def queries(self, question: Question) -> tuple[Query, ...]:
        abstention = ContinuationQuery(str(question.prompts[0]), " unanswerable")
        return (*super().queries(question), abstention)

    def saved_query(self, parts: Sequence[Any]) -> Query:
        return ContinuationQuery(*parts) if len(parts) > 1 else super().saved_query(parts)


class Loglikelihood(Kind):
    """The model scores the target as the continuation of a prompt."""

    title = "likelihood"
    default_metrics: ClassVar[tuple[str, ...]] = ("perplexity", "acc")
    asks_target = True

    def queries(self, question: Question) -> tuple[Query, ...]:
        return (ContinuationQuery(str(question.prompts[0]), question.target),)

    def saved_query(self, parts: Sequence[Any]) -> Query:
        return ContinuationQuery(*parts)

    def outcome(self, example: Example, answers: Sequence[Any], right: RightReplies) -> Outcome:
        values, greedy = zip(*answers, strict=True)
        targets, queries = (example.target,), example.queries
        return Outcome(example.doc, targets, loglikelihoods=values, greedy=greedy, queries=queries)


class MultipleChoice(Loglikelihood):
    """The model scores each choice, and the likeliest is its answer."""

    title = "multiple choice"
    required_keys = ("doc_to_target", "doc_to_text", "doc_to_choice")
    default_metrics = ("acc", "acc_norm")
    has_choices = True
    asks_target = False

    def queries(self, question: Question) -> tuple[Query, ...]:
        prompts, target, choices, delimiter, asks_choices_alone = question
        assert choices
        if choices.are_contexts:
            queries = [ContinuationQuery(str(prompt), f"{delimiter}{target}") for prompt in prompts]
        else:
            context = str(prompts[0])
            queries = [ContinuationQuery(context, delimiter + text) for text in choices.texts]
        if asks_choices_alone:
            queries += [ContinuationQuery("", delimiter + text) for text in choices.texts]
        return tuple(queries)

    def outcome(self, example: Example, answers: Sequence[Any], right: RightReplies) -> Outcome:
        if example.choices is None:  # In lm-eval's samples, a lone choice cannot be told as one.
            return super().outcome(example, answers, right)
        values, greedy = zip(*answers, strict=True)
        texts, count = example.choices.texts, len(example.choices.texts)
        return Outcome(
            example.doc,
            example.choices.right,
            prediction=max(range(count), key=values.__getitem__),
            choices=[*texts],
            loglikelihoods=values[:count],
            greedy=greedy[:count],
            unconditional=values[count:],
            queries=example.queries,
        )


class RollingLoglikelihood(Kind):
    """The model scores the target as a whole text, however long."""

    title = "perplexity"
    required_keys = ("doc_to_target",)
    default_metrics = ("word_perplexity", "byte_perplexity", "bits_per_byte")
    has_prompt = False
    asks_target = True

    def queries(self, question: Question) -> tuple[Query, ...]:
        return (TextQuery(question.target),)

    def saved_query(self, parts: Sequence[Any]) -> Query:
        return TextQuery(*parts)

    def outcome(self, example: Example, answers: Sequence[Any], right: RightReplies) -> Outcome:
        targets, queries = (example.target,), example.queries
        return Outcome(example.doc, targets, loglikelihoods=answers, queries=queries)


KINDS: dict[str, Kind] = {
    "generate_until": Generation(),
    "generate_or_abstain": GenerationOrAbstention(),
    "multiple_choice": MultipleChoice(),
    "loglikelihood": Loglikelihood(),
    "loglikelihood_rolling": RollingLoglikelihood(),
}
"""By `output_type`."""
