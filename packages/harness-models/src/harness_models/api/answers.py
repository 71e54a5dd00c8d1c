"""Reads a server's JSON. What is incomplete is refused, so that it is never scored or stored."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from harness_models.token_backend import Scored


class RequestError(Exception):
    """This request has no answer, though others may get one."""

    def __init__(self, reason: str, *, parameter: str | None = None) -> None:
        super().__init__(reason)
        self.parameter = parameter


@attrs.frozen(kw_only=True)
class Written:
    text: str
    reasoning: str | None
    """Where the server sets it apart from the text. It is empty if the server hides it."""
    tokens: Sequence[int] | None
    cut_off: bool
    prompt_tokens: int
    reply_tokens: int


def read_written(answer: Any, *, chat: bool) -> Written:
    with _expecting("a reply"):
        (choice,) = _choices(answer, 1)
        usage, finish = answer.get("usage") or {}, choice.get("finish_reason")
        if finish in ("abort", "error", "content_filter", "tool_calls", "function_call"):
            raise RequestError(f"the server ended the reply with finish_reason {finish}")
        text, reasoning = _message(choice["message"]) if chat else (choice["text"], None)
        if not isinstance(text, str) or not isinstance(reasoning, str | None):
            raise TypeError
        if (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"):
            reasoning = reasoning or ""
        if not text and not finish:
            raise RequestError("the server's answer has neither text nor a finish_reason")
        return Written(
            text=text,
            reasoning=reasoning,
            tokens=choice.get("token_ids"),
            cut_off=finish == "length",
            prompt_tokens=int(usage.get("prompt_tokens") or 0),
            reply_tokens=int(usage.get("completion_tokens") or 0),
        )


def read_scores(answer: Any, spans: Sequence[tuple[int, int]]) -> list[Scored]:
    """For each echoed prompt, the score of its tokens from `start` to its `length`."""
    with _expecting("the prompt's log-probabilities, which need `echo`"):
        choices = zip(_choices(answer, len(spans)), spans, strict=True)
        return [_score(choice["logprobs"], *span) for choice, span in choices]


def _message(message: Any) -> tuple[Any, Any]:
    text = message.get("content") or message.get("refusal") or ""
    return text, message.get("reasoning") or message.get("reasoning_content") or None


def _score(logprobs: Any, start: int, length: int) -> Scored:
    # One generated token follows the prompt's, since not every server takes `max_tokens: 0`.
    chosen, best = logprobs["token_logprobs"], logprobs["top_logprobs"]
    if len(chosen) != length + 1:
        counts = f"{len(chosen)} log-probabilities for {length + 1} tokens"
        raise RequestError(f"the server gave {counts}: it lacks `echo`, or tokenizes otherwise")
    pairs = zip(chosen[start:length], best[start:length], strict=True)
    greedy = [logprob >= max(top.values()) for logprob, top in pairs]
    return Scored(math.fsum(chosen[start:length]), all(greedy))


def _choices(answer: Any, count: int) -> list[Any]:
    choices = answer.get("choices") or []
    if len(choices) != count:
        raise RequestError(f"the server gave {len(choices)} choices for {count} prompts")
    by_index = {choice["index"]: choice for choice in choices} if count > 1 else {0: choices[0]}
    return [by_index[index] for index in range(count)]


@contextmanager
def _expecting(what: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        raise RequestError(f"the server's answer lacks {what}") from None
