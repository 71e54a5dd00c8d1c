"""The part that every backend which works on tokens has in common."""

import abc
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from harness_config import ConfigError, Message, Ruler
from harness_models.protocol.backend import ModelSettings
from harness_models.protocol.decoding import template_kwargs_in
from harness_models.protocol.requests import (
    Failure,
    Generate,
    Likelihood,
    Reply,
    Request,
    Response,
    ScoreContinuation,
    ScoreText,
    decodings_of,
)
from harness_models.tokens.jobs import GenerateJob, JobMaker, ScoreJob

Kind = TypeVar("Kind")
Outcomes = Iterator[tuple[int, Response | Failure]]
NOT_A_NUMBER = Failure("the model gave NaN; try a wider dtype, such as float32")


class Scored(NamedTuple):
    logprob: float
    greedy: bool
    path: str = ""


class TokenBackend(abc.ABC):
    """A subclass says how to tokenize, and runs jobs. It yields their indices in any order."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings

    @property
    @abc.abstractmethod
    def job_maker(self) -> JobMaker: ...

    @abc.abstractmethod
    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Reply | Failure]]: ...

    @abc.abstractmethod
    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, Scored | Failure]]: ...

    def apply_chat_template(self, messages: Sequence[Message]) -> str:
        return self.job_maker.tokenizer.apply_chat_template(messages)

    def ruler(self) -> Ruler:
        maker = self.job_maker
        return Ruler(maker.window, lambda text: len(maker.tokenizer.encode([text], bare=True)[0]))

    def check(self, requests: Sequence[Request]) -> None:
        if not self.job_maker.seq2seq:
            check_room(requests, self.job_maker.window)
        for decoding in decodings_of(requests):
            # The tokenizer applies the run's, before any request exists.
            wanted, key = template_kwargs_in(decoding.extra), "chat_template_kwargs"
            if wanted and not self.settings.apply_chat_template:
                raise ConfigError("needs apply_chat_template", key=key)
            if wanted and wanted != template_kwargs_in(self.settings.gen_kwargs):
                raise ConfigError("this backend takes it from gen_kwargs, not from a task", key=key)

    def respond(self, requests: Sequence[Request]) -> Outcomes:
        maker = self.job_maker
        prompts, pairs = _of_kind(Generate, requests), _of_kind(ScoreContinuation, requests)
        texts = _of_kind(ScoreText, requests)
        generating = dict(zip(prompts, maker.for_generation([*prompts.values()]), strict=True))
        scoring = dict(zip(texts, maker.for_texts([*texts.values()]), strict=True))
        unread = [index for index in texts if not scoring[index] and texts[index].text.strip()]
        refused = dict.fromkeys(unread, "the tokenizer has no token for any of the text")
        for index, job in zip(pairs, maker.for_continuations([*pairs.values()]), strict=True):
            scoring[index] = [job]
            if job.start < 1:
                refused[index] = f"the continuation is longer than the window of {maker.window}"
            elif job.start == len(job.tokens):
                refused[index] = "the continuation is empty"
        if self.settings.truncation == "error":
            cut = [index for index, job in generating.items() if job.truncated]
            cut += [index for index in pairs if scoring[index][0].truncated]
            problem = f"the prompt does not fit the window of {maker.window}"
            refused |= dict.fromkeys(cut, f"{problem}, and truncation is error")
        if refused:
            # The task cannot be scored, so no inference is spent on the others.
            yield from ((index, Failure(reason)) for index, reason in refused.items())
            return

        if generating:
            owners = list(generating)
            for position, reply in self.generate([*generating.values()]):
                yield owners[position], reply
        if scoring:
            yield from self._sum_windows(scoring)

    def _sum_windows(self, windows: Mapping[int, Sequence[ScoreJob]]) -> Outcomes:
        yield from ((index, Likelihood(0.0, True)) for index, jobs in windows.items() if not jobs)
        owners = [index for index, jobs in windows.items() for _ in jobs]
        parts: dict[int, list[Scored | Failure]] = {}
        for position, part in self.score([job for jobs in windows.values() for job in jobs]):
            index = owners[position]
            parts.setdefault(index, []).append(part)
            if len(parts[index]) == len(windows[index]):
                yield index, _total(windows[index], parts.pop(index))


def check_room(requests: Sequence[Request], window: int) -> None:
    longest = max((decoding.max_tokens for decoding in decodings_of(requests)), default=0)
    if longest >= window:
        problem = f"{longest} leaves no room for a prompt in a window of {window} tokens"
        raise ConfigError(problem, key="max_gen_toks")


def _of_kind(kind: type[Kind], requests: Sequence[Request]) -> dict[int, Kind]:
    return {index: request for index, request in enumerate(requests) if isinstance(request, kind)}


def _total(jobs: Sequence[ScoreJob], parts: Sequence[Scored | Failure]) -> Likelihood | Failure:
    scored = [part for part in parts if isinstance(part, Scored)]
    if len(scored) < len(parts):
        return next(part for part in parts if isinstance(part, Failure))
    logprob = math.fsum(part.logprob for part in scored)
    if math.isnan(logprob):
        return NOT_A_NUMBER
    return Likelihood(
        logprob,
        all(part.greedy for part in scored),
        prompt_tokens=sum(job.start for job in jobs),
        reply_tokens=sum(len(job.tokens) - job.start for job in jobs),
        truncated=any(job.truncated for job in jobs),
        path=scored[0].path,
    )
