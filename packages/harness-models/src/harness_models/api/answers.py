"""Reads a server's JSON. What is incomplete is refused, so that it is never scored or stored."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from harness_config import printable
from harness_models.protocol.requests import Bill
from harness_models.protocol.usage import NoCountError, bill_in, count_in, reasoning_tokens_in
from harness_models.tokens.backend import Scored

# OpenAI's names, and those of Together, TGI, Mistral, Anthropic and Gemini.
_FINISHED = ("stop", "eos", "eos_token", "stop_sequence", "end_turn")
_CUT_OFF = ("length", "model_length", "max_tokens")


class RequestError(Exception):
    """This request has no answer, though others may get one."""


class RefusedError(RequestError):
    """The server objects to something in the call."""

    def __init__(self, reason: str, message: str, body: str) -> None:
        super().__init__(reason)
        self.message, self.body = message, body  # The server's words, which may quote a secret.


@attrs.frozen(kw_only=True)
class Completion:
    text: str = ""
    reasoning: str | None
    """Where the server sets it apart from the text. It is empty if the server hides it."""
    tokens: Sequence[int] | None = None
    cut_off: bool
    prompt_tokens: int = 0
    reply_tokens: int
    """With those of its reasoning."""
    limited_tokens: int = 0
    """Those that the server holds against the length limit."""
    max_tokens: int | None = None
    """The limit that it had, where the server would not allow the request's."""
    by_ollama: bool = False


def excerpt(text: str) -> str:
    """A server's words as one short line, with nothing in it that a terminal would obey."""
    return printable(" ".join(text.split())[:500])


def read_completion(answer: Any, *, chat: bool) -> Completion:
    with _expecting("a reply"):
        (choice,) = _choices(answer, 1)
        usage, finish = answer.get("usage") or {}, choice.get("finish_reason") or ""
        if finish and finish.lower() not in _FINISHED + _CUT_OFF:
            raise RequestError(f"the server ended the reply with finish_reason {excerpt(finish)}")
        cut_off = finish.lower() in _CUT_OFF
        text, reasoning = _message(choice, cut_off) if chat else (choice["text"], None)
        if not isinstance(text, str) or not isinstance(reasoning, str | None):
            raise TypeError
        bill = bill_in(usage)
        if reasoning_tokens_in(usage):
            reasoning = reasoning or ""
        if not text and not finish:
            raise RequestError("the server's answer has neither text nor a finish_reason")
        return Completion(
            text=text,
            reasoning=reasoning,
            tokens=choice.get("token_ids"),
            cut_off=cut_off,
            prompt_tokens=bill.prompt_tokens,
            reply_tokens=bill.reply_tokens,
            limited_tokens=count_in(usage, "completion_tokens"),
            by_ollama=answer.get("system_fingerprint") == "fp_ollama",
        )


def read_bill(answer: Any) -> Bill:
    with _expecting("a reply"):
        return bill_in(answer.get("usage") or {})


def read_scores(answer: Any, spans: Sequence[tuple[int, int]]) -> list[Scored]:
    """For each echoed prompt, the score of its tokens from `start` to its `length`."""
    with _expecting("the prompt's log-probabilities, which need `echo`"):
        choices = zip(_choices(answer, len(spans)), spans, strict=True)
        return [_score(choice["logprobs"], *span) for choice, span in choices]


def _message(choice: Any, cut_off: bool) -> tuple[Any, Any]:
    """The text, and the reasoning if it is set apart."""
    message = choice.get("message", {}) if cut_off else choice["message"]
    text = message.get("content") or message.get("refusal") or ""
    reasoning = message.get("reasoning") or message.get("reasoning_content") or None
    if isinstance(text, list):
        thoughts = [part for part in text if part["type"] in ("thinking", "reasoning")]
        if thoughts:
            reasoning = _text_of(thoughts)
        text = _text_of([part for part in text if part not in thoughts])
    if cut_off and not text:
        reasoning = reasoning or ""  # The whole limit went on tokens that the server hides.
    return text, reasoning


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    return _text_of(content.get("thinking", content.get("summary", content.get("text"))))


def _score(logprobs: Any, start: int, length: int) -> Scored:
    # One generated token follows the prompt's, since not every server takes `max_tokens: 0`.
    chosen, best = logprobs["token_logprobs"], logprobs["top_logprobs"]
    if len(chosen) != length + 1:
        counts = f"{len(chosen)} log-probabilities for {length + 1} tokens"
        raise RequestError(f"the server gave {counts}: it lacks `echo`, or tokenizes otherwise")
    if math.inf in chosen:
        raise RequestError("the server gave a log-probability of Infinity")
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
    except NoCountError as error:
        raise RequestError(f"the server's {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise RequestError(f"the server's answer lacks {what}") from None
