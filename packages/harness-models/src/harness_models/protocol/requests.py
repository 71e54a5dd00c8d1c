"""What a model is asked, and what it answers."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import attrs

from harness_config import Chat, Prompt, estimate_tokens, text_in
from harness_models.protocol.decoding import Decoding

Finish = Literal["stop", "length", "thinking"]
"""`thinking`: the reply ended inside its reasoning, so it has no answer."""
_TOKENS_AROUND_A_MESSAGE = 4


@attrs.frozen
class Generate:
    prompt: Prompt
    """A `Chat` only for a backend whose `apply_chat_template` returns one."""
    decoding: Decoding
    seed: int | None = None
    """Set where draws can differ. A draw depends on it alone, never on the batch."""


@attrs.frozen
class ScoreContinuation:
    context: str
    continuation: str


@attrs.frozen
class ScoreText:
    """The log-likelihood of a whole text, over as many windows as it takes."""

    text: str


Request = Generate | ScoreContinuation | ScoreText


def decodings_of(requests: Iterable[Request]) -> set[Decoding]:
    return {request.decoding for request in requests if isinstance(request, Generate)}


def estimate_prompt_tokens(request: Request) -> int:
    if isinstance(request, ScoreText):
        return estimate_tokens(request.text)
    if isinstance(request, ScoreContinuation):
        return estimate_tokens(request.context + request.continuation)
    if isinstance(request.prompt, Chat):
        texts = map(text_in, request.prompt.messages)
        return sum(estimate_tokens(text) + _TOKENS_AROUND_A_MESSAGE for text in texts)
    return estimate_tokens(request.prompt)


class Bill(NamedTuple):
    """What some calls are charged for. Where a model counts no tokens, there are none here."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0

    def plus(self, other: "Bill") -> "Bill":
        return Bill(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


@attrs.frozen(kw_only=True)
class Usage:
    """What every response tells of how it came about."""

    prompt_tokens: int = 0
    reply_tokens: int = 0
    """Generated, or scored."""
    truncated: bool = False
    """The prompt was cut from the left to fit the window."""
    path: str = ""
    """Which way the backend computed it, where it has several."""
    failure: str | None = None
    """In a sample under `max_failed`, why the model gave nothing. This stands in its place."""
    seconds: float | None = attrs.field(default=None, eq=False, repr=False)
    """How long it took. Like the bill, it is no part of the response, and is not stored."""
    bill: Bill | None = attrs.field(default=None, eq=False, repr=False)
    """Of all the calls that it took, where there may be several."""


class Output(NamedTuple):
    """A reply's text, finish and reasoning as the model returned them."""

    text: str
    finish: Finish
    reasoning: str | None


@attrs.frozen
class Reply(Usage):
    """A backend returns all that the model wrote. `read_reply` then leaves the answer in `text`."""

    text: str
    finish: Finish = "stop"
    reasoning: str | None = None

    is_whole: bool = attrs.field(default=False, kw_only=True)
    """Nothing stopped the model at a stop string, so other stop strings can be applied later."""
    awaited_tag: str | None = attrs.field(default=None, kw_only=True)
    """The tag that closes the reasoning, where the prompt or its template opened that."""
    named_tag: str | None = attrs.field(default=None, kw_only=True)
    """The user's think_end_token."""
    max_tokens: int | None = attrs.field(default=None, kw_only=True)
    """The limit that it had, where a server would not allow the request's."""
    extra: Mapping[str, Any] = attrs.field(factory=dict, hash=False, kw_only=True)
    """Whatever else the model returned."""

    returned: Output | None = attrs.field(default=None, kw_only=True)
    """Once it is read, what it was before, if that differs."""
    cut_at: str | None = attrs.field(default=None, kw_only=True)
    """Once it is read, the stop string that ended its answer before the model did."""

    @property
    def is_empty(self) -> bool:
        return not self.text.strip() and self.finish != "thinking" and not self.failure


@attrs.frozen
class Likelihood(Usage):
    logprob: float
    greedy: bool


Response = Reply | Likelihood


@attrs.frozen
class Failure:
    """One request got no answer. It is never stored, and the others go on."""

    reason: str
    bill: Bill | None = attrs.field(default=None, eq=False, repr=False)
