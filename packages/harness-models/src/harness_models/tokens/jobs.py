"""Requests as tokens: where a continuation starts, what is cut, how a long text is windowed."""

from collections.abc import Sequence

import attrs
import numpy as np

from harness_models.protocol.decoding import Decoding
from harness_models.protocol.replies import ReplyReader
from harness_models.protocol.requests import Generate, Reply, ScoreContinuation, ScoreText
from harness_models.tokens.tokenizer import Tokenizer, Tokens

# vLLM and servers score by echoing a prompt: they read its last token too, and generate one more.
ECHO_OVERHEAD = 2


@attrs.frozen(eq=False)
class ScoreJob:
    """Score `tokens[start:]`, given the tokens before. `start` is at least 1."""

    tokens: Tokens
    start: int
    truncated: bool = False

    @property
    def context(self) -> Tokens:
        return self.tokens[: self.start]

    @property
    def continuation(self) -> Tokens:
        return self.tokens[self.start :]


@attrs.frozen(eq=False)
class GenerateJob:
    prompt: Tokens
    decoding: Decoding
    seed: int | None
    reader: ReplyReader
    tokenizer: Tokenizer
    end_tokens: frozenset[int]
    """EOS, and the `stop_tokens`."""
    truncated: bool = False
    stop_tokens: frozenset[int] = frozenset()
    """The stop strings that are special tokens, and would not end the reply anyway."""

    def has_stopped(self, generated: Sequence[int]) -> bool:
        """Call after each token. Only the reply's tail is decoded until a stop string shows."""
        if self._has_ended(generated):
            return True
        if not self.decoding.until or self._may_yet_think(generated):
            return False
        longest = max(len(stop.encode()) for stop in self.decoding.until)
        tail = self.tokenizer.decode(generated[-longest - 2 :])
        shows_stop = any(stop in tail for stop in self.decoding.until)
        return shows_stop and self.reader.is_complete(self.tokenizer.decode(generated))

    def text_of(self, generated: Sequence[int]) -> str:
        return self.tokenizer.decode(generated[:-1] if self._has_ended(generated) else generated)

    def reply(self, generated: Sequence[int], path: str = "") -> Reply:
        text, has_ended = self.text_of(generated), self._has_ended(generated)
        is_stop_token = has_ended and generated[-1] in self.stop_tokens
        return self.reader.reply(
            text,
            cut_off=not has_ended and len(generated) >= self.decoding.max_tokens,
            is_whole=not (is_stop_token or self.reader.is_complete(text)),
            prompt_tokens=len(self.prompt),
            reply_tokens=len(generated),
            truncated=self.truncated,
            path=path,
        )

    def _may_yet_think(self, generated: Sequence[int]) -> bool:
        """GLM writes a newline before its opening tag, and a newline is often a stop string."""
        is_early = len(generated) <= 2 and self.tokenizer.has_think_tags
        return is_early and self.tokenizer.decode(generated).isspace()

    def _has_ended(self, generated: Sequence[int]) -> bool:
        return bool(generated) and generated[-1] in self.end_tokens


@attrs.frozen
class JobMaker:
    tokenizer: Tokenizer
    window: int
    seq2seq: bool = False
    end_tokens: frozenset[int] = frozenset()
    """Tokens that end a reply, besides the tokenizer's EOS."""
    echo_capacity: int | None = None
    """For an engine that scores by echoing: the most tokens it takes, prompt and reply together."""

    @property
    def _scoring_window(self) -> int:
        capacity = self.echo_capacity
        return min(self.window, capacity - ECHO_OVERHEAD) if capacity else self.window

    def for_generation(self, requests: Sequence[Generate]) -> list[GenerateJob]:
        tokenizer = self.tokenizer
        decodings = {d: d.for_engine() for d in {request.decoding for request in requests}}
        ends = frozenset({*self.end_tokens, tokenizer.library.eos_token_id} - {None})
        stops = {decoding: self._special_stops(decoding) - ends for decoding in decodings.values()}
        prompts = tokenizer.encode([str(r.prompt) for r in requests], closed=self.seq2seq)
        jobs = []
        for request, prompt in zip(requests, prompts, strict=True):
            decoding, seed = decodings[request.decoding], request.seed
            if seed is not None:
                seed += request.decoding.extra.get("seed", 0)
            room = self.window if self.seq2seq else self.window - decoding.max_tokens
            kept = prompt[-room:] if len(prompt) else self._after_prefix(prompt)
            reader = ReplyReader.of(request, tokenizer.think_end)
            own, cut = stops[decoding], len(prompt) > room
            jobs.append(GenerateJob(kept, decoding, seed, reader, tokenizer, ends | own, cut, own))
        return jobs

    def for_continuations(self, requests: Sequence[ScoreContinuation]) -> list[ScoreJob]:
        """A job whose continuation is empty, or leaves no context (`start` < 1), cannot run."""
        # Trailing space belongs to the next word's token, so it is scored with the continuation.
        contexts = [request.context.rstrip() for request in requests]
        wholes = [request.context + request.continuation for request in requests]
        encoded_contexts = self.tokenizer.encode(contexts, closed=self.seq2seq)
        if self.seq2seq:
            rests = [whole[len(context) :] for context, whole in zip(contexts, wholes, strict=True)]
            pairs = zip(encoded_contexts, self.tokenizer.encode(rests, bare=True), strict=True)
            return [self._two_sided(context, continuation) for context, continuation in pairs]
        jobs = []
        for context, whole in zip(encoded_contexts, self.tokenizer.encode(wholes), strict=True):
            # Where a token spans the boundary, scoring starts with that token.
            start = shared_length(context, whole)
            if start == 0:
                whole, start = self._after_prefix(whole), 1
            excess = max(0, len(whole) - self._scoring_window - 1)
            jobs.append(ScoreJob(whole[excess:], start - excess, excess > 0))
        return jobs

    def for_texts(self, requests: Sequence[ScoreText]) -> list[list[ScoreJob]]:
        """Each token is scored once. The last window is filled up with context."""
        texts = [request.text for request in requests]
        encoded = self.tokenizer.encode(texts, bare=not self.seq2seq, closed=self.seq2seq)
        return [self._windows(self._after_prefix(tokens)) for tokens in encoded]

    def _windows(self, tokens: Tokens) -> list[ScoreJob]:
        jobs, window = [], self._scoring_window
        for start in range(1, len(tokens), window):
            end = min(start + window, len(tokens))
            first = max(0, end - window - 1)
            jobs.append(ScoreJob(tokens[first:end], start - first))
        return jobs

    def _two_sided(self, context: Tokens, continuation: Tokens) -> ScoreJob:
        kept = context[-self.window :] if len(context) else self._after_prefix(context)
        return ScoreJob(np.concatenate([kept, continuation]), len(kept), len(context) > self.window)

    def _after_prefix(self, tokens: Tokens) -> Tokens:
        if len(tokens) and tokens[0] == self.tokenizer.prefix:
            return tokens
        return np.insert(tokens, 0, self.tokenizer.prefix)

    def _special_stops(self, decoding: Decoding) -> frozenset[int]:
        special = self.tokenizer.special
        return frozenset(special[stop] for stop in decoding.until if stop in special)


def shared_length(first: Tokens, second: Tokens) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
