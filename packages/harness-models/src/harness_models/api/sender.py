"""Sends a request in the form that a server takes. Servers differ, and tell only by refusing."""

import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import attrs

from harness_models.api.answers import Completion, RefusedError, read_completion
from harness_models.api.server import Server
from harness_models.protocol.decoding import Decoding
from harness_models.protocol.replies import ReplyReader

if TYPE_CHECKING:
    from harness_models.api.connection import Client

logger = logging.getLogger(__name__)
_OLD_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_LIMIT_REACHED = re.compile(r"output limit was reached|max completion tokens reached")
# vLLM takes whatever a request leaves out from the checkpoint's generation_config.json.
_NEUTRAL = {"top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
_NEUTRAL |= {"frequency_penalty": 0, "presence_penalty": 0}
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
_SLOWEST_TOKENS_A_SECOND = 10
_TOKENS_A_TIMEOUT = 10_000  # Hidden reasoning sends nothing, however long it is.
_NAMES_THE_LIMIT = re.compile(r"max(imum)?[ _]?(new|completion|output)?[ _]?tokens", re.IGNORECASE)
_NAMES_THE_WINDOW = re.compile(r"context|prompt|input", re.IGNORECASE)
_COUNT = re.compile(r"(?<![\w.-])\d{3,7}(?![\w-])")
_LOWEST_OUTPUT_CAP = 512  # Lower numbers are status codes.
_EASY_QUESTION = "Which is larger, 17 or 71? Reply with that number."


@attrs.frozen
class ApiRequest:
    fields: Mapping[str, Any]
    """The part of the call that holds the prompt."""
    decoding: Decoding
    seed: int | None
    reader: ReplyReader
    truncated: bool = False
    decode: Callable[[Sequence[int]], str] | None = None
    """Used in place of the server's text, if the server also gives the tokens."""

    def with_max_tokens(self, max_tokens: int) -> Self:
        return attrs.evolve(self, decoding=attrs.evolve(self.decoding, max_tokens=max_tokens))

    def with_fields(self, **fields: Any) -> Self:
        return attrs.evolve(self, fields={**self.fields, **fields})

    def with_easy_question(self) -> Self:
        """A system message and an opened reply stay, since a template may act on them."""
        if "messages" not in self.fields:
            return self.with_fields(prompt=_EASY_QUESTION)
        messages = self.fields["messages"]
        system = [message for message in messages if message["role"] == "system"]
        opened = [message for message in messages[-1:] if message["role"] == "assistant"]
        question = {"role": "user", "content": _EASY_QUESTION}
        return self.with_fields(messages=[*system, question, *opened])


class Sender:
    """Retries without a refused optional field, or with the length limit that the server wants."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._refused: set[str] = set()
        self._output_cap = math.inf

    @cached_property
    def _limit_name(self) -> str:
        server = self._server
        is_openai_chat = server.hosted and server.chat and not server.is_ollama
        return _NEW_LIMIT if is_openai_chat else _OLD_LIMIT

    async def send(
        self, client: "Client", request: ApiRequest, stops: Sequence[str] = ()
    ) -> Completion:
        wanted = request.decoding.max_tokens
        if wanted > self._output_cap:
            return await self._send_capped(client, request, stops, int(self._output_cap))
        try:
            return await self._send(client, request, stops)
        except RefusedError as refusal:
            for cap in _caps_named(refusal.message, below=wanted):
                with suppress(RefusedError):
                    return await self._send_capped(client, request, stops, cap)
            raise

    async def _send_capped(
        self, client: "Client", request: ApiRequest, stops: Sequence[str], cap: int
    ) -> Completion:
        completion = await self._send(client, request.with_max_tokens(cap), stops)
        self._output_cap = cap
        return attrs.evolve(completion, max_tokens=cap)

    async def _send(
        self, client: "Client", request: ApiRequest, stops: Sequence[str]
    ) -> Completion:
        limit, optional = self._limit_name, self._optional_fields(request, stops)

        async def with_other_limit() -> Completion:
            other = _OLD_LIMIT if limit == _NEW_LIMIT else _NEW_LIMIT
            completion = await self._post(client, request, other, optional)
            self._limit_name = other
            return completion

        try:
            completion = await self._post(client, request, limit, optional)
        except RefusedError as refusal:
            if self._server.chat and _NEW_LIMIT in refusal.body:  # It is wanted, or unknown.
                with suppress(RefusedError):
                    return await with_other_limit()
            raise
        if limit == _NEW_LIMIT and completion.limited_tokens > request.decoding.max_tokens:
            with suppress(RefusedError):
                return await with_other_limit()
        return completion

    async def _post(
        self, client: "Client", request: ApiRequest, limit: str, optional: dict[str, Any]
    ) -> Completion:
        server, optional = self._server, _without(optional, self._refused)
        max_tokens = request.decoding.max_tokens
        body = self._body(request, {limit: max_tokens, **optional})
        try:
            answer = await client.post(
                server.endpoint, body, max(1, max_tokens / _TOKENS_A_TIMEOUT)
            )
            return read_completion(answer, chat=server.chat)
        except RefusedError as refusal:
            if _LIMIT_REACHED.search(refusal.body):
                return Completion(reasoning="", cut_off=True, reply_tokens=max_tokens)
            named = optional.keys() & re.findall(r"\w+", refusal.body)
            if not optional or (not named and _caps_named(refusal.message, below=max_tokens)):
                raise
        if "stream" in named and "stream_options" not in named:
            named.add("stream_options")
        fewer = _without(optional, named) if named else {}
        completion = await self._post(client, request, limit, fewer)
        if "seed" in named - self._refused:
            logger.warning("%s takes no seed, so its draws will not repeat", server.address.root)
        self._refused |= named
        return completion

    def _optional_fields(self, request: ApiRequest, stops: Sequence[str]) -> dict[str, Any]:
        server, decoding = self._server, request.decoding
        fields: dict[str, Any] = {"stop": stops} if stops else {}
        if decoding.temperature and decoding.top_p == 1 and not server.hosted:
            fields["top_p"] = 1.0  # The server's own default may be lower.
        parts = (request.seed, decoding.extra.get("seed"), server.arguments.seed)
        if seeds := [seed for seed in parts if seed is not None]:
            fields["seed"] = sum(seeds) % 2**31
        # Only a stream tells a long reply from a server that has stalled. It costs more to read.
        if decoding.max_tokens > server.arguments.timeout * _SLOWEST_TOKENS_A_SECOND:
            fields |= _STREAMED
        return fields

    def _body(self, request: ApiRequest, fields: dict[str, Any]) -> dict[str, Any]:
        server, decoding = self._server, request.decoding
        body = {"model": server.arguments.model, **request.fields}
        if server.card.is_vllm:
            body |= _NEUTRAL
        body["temperature"] = decoding.temperature
        if decoding.top_p != 1:
            body["top_p"] = decoding.top_p
        body |= {name: value for name in ("top_k", "min_p") if (value := getattr(decoding, name))}
        extra = dict(decoding.for_engine().extra)
        verbatim = extra.pop("extra_body", {})
        return {**body, **fields, **extra, **verbatim}


def _caps_named(refusal: str, below: int) -> list[int]:
    """The most tokens that a reply may have, by a refusal's words. Gemini's range excludes it."""
    if not _NAMES_THE_LIMIT.search(refusal) or _NAMES_THE_WINDOW.search(refusal):
        return []
    counts = map(int, _COUNT.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", refusal)))
    cap = max((count for count in counts if _LOWEST_OUTPUT_CAP <= count < below), default=0)
    return [cap, cap - 1] if cap else []


def _without(fields: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
