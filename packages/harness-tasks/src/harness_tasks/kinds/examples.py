"""A document as the queries that a model answers, and then as a metric sees it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from harness_config import Message, Prompt

Document = Mapping[str, Any]
ChatTemplate = Callable[[Sequence[Message]], Prompt]
"""Makes a prompt of messages. A last message from the assistant is left open."""
Answer = str | float | tuple[float, bool]
"""A reply; a whole text's log-likelihood; or a continuation's, with whether it was greedy."""


class GenerationQuery(NamedTuple):
    prompt: Prompt


class ContinuationQuery(NamedTuple):
    context: str
    continuation: str


class TextQuery(NamedTuple):
    text: str


Query = GenerationQuery | ContinuationQuery | TextQuery


class Choices(NamedTuple):
    """A document's choices, and which are right.

    Each has one query, in this order. Further queries ask them again without their context.
    """

    texts: tuple[str, ...]
    right: tuple[int, ...]
    """Empty where only the task's own code knows."""
    are_contexts: bool = False
    """They precede a continuation that all share, as in WinoGrande."""


@attrs.frozen
class Example:
    """One document, ready to ask. It takes one answer per query and repeat."""

    doc_id: int
    doc: Document
    target: Any
    queries: tuple[Query, ...]
    choices: Choices | None = None
    cluster: int | None = attrs.field(default=None, eq=False)
    """Shared by the documents that depend on each other, such as the questions on one story."""

    @property
    def prompt(self) -> str:
        """The first query's prompt, context or text."""
        return str(self.queries[0][0])

    @property
    def texts(self) -> list[list[str]]:
        """The queries as they are saved."""
        return [[str(part) for part in query] for query in self.queries]


@attrs.frozen
class Outcome:
    """One document with its filtered answers, as a metric sees it."""

    doc: Document
    targets: tuple[Any, ...]
    """Every right answer: texts, or for multiple choice, indices."""
    prediction: Any = None
    """The reply, or for multiple choice, the index of the likeliest choice."""
    choices: Sequence[str] = ()
    loglikelihoods: Sequence[float] = ()
    greedy: Sequence[bool] = ()
    unconditional: Sequence[float] = ()
    """Each choice's log-likelihood with no context, if acc_mutual_info is asked for."""
    queries: Sequence[Query] = ()
    """What each of the log-likelihoods is of."""
    ignores_padding: bool = False
    """White space around a reply or a target means nothing, as in the user's own data."""

    @property
    def target(self) -> Any:
        """The right answer, or the list of them where there are several."""
        return self.targets[0] if len(self.targets) == 1 else list(self.targets)
