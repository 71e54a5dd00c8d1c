"""Generation on a server, which knows nothing of think tags and takes only four stop strings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from harness_config import ConfigError
from harness_models.api.answers import RequestError, Written, read_written
from harness_models.api.server import Server
from harness_models.arguments import refuse_unknown
from harness_models.decoding import SETTING_NAMES, Decoding
from harness_models.replies import THINK_START, ReplyReader
from harness_models.requests import Failure, Reply, Request, decodings_of

if TYPE_CHECKING:
    from harness_models.api.connection import Caller

_MOST_STOPS = 4
# Servers drop settings that they do not know in silence, so only these are passed on.
_SETTINGS = ("extra_body", "frequency_penalty", "logit_bias", "presence_penalty")
_CHAT_SETTINGS = ("reasoning_effort", "response_format", "service_tier", "verbosity")
_LOCAL_SETTINGS = ("bad_words", "min_tokens", "repetition_penalty", "structured_outputs")
# vLLM takes whatever a request leaves out from the checkpoint's generation_config.json.
_NEUTRAL = {"top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
_NEUTRAL |= {"frequency_penalty": 0, "presence_penalty": 0}


@attrs.frozen
class Order:
    fields: Mapping[str, Any]
    """The part of the call that holds the prompt."""
    decoding: Decoding
    seed: int | None
    reader: ReplyReader
    truncated: bool = False
    decode: Callable[[Sequence[int]], str] | None = None
    """Used in place of the server's text, if the server also gives the tokens."""


class Writer:
    """Every stop string is applied here. The server is told of some only to save it work."""

    def __init__(self, server: Server) -> None:
        self._server = server
        # A chat template may open the reasoning out of our sight, so a whole reply must show first.
        self._send_stops = not server.chat
        self._never_send_stops = server.arguments.think_end_token is not None

    def check(self, requests: Sequence[Request]) -> None:
        server = self._server
        known = [*SETTING_NAMES, *_SETTINGS]
        known += _CHAT_SETTINGS if server.chat else ()
        known += () if server.hosted else _LOCAL_SETTINGS
        for decoding in decodings_of(requests):
            refuse_unknown(decoding.extra, known, under="gen_kwargs")
            if not isinstance(decoding.extra.get("extra_body", {}), Mapping):
                raise ConfigError("expected a mapping", key="gen_kwargs.extra_body")
            for name in ("top_k", "min_p"):
                if server.hosted and getattr(decoding, name):
                    raise ConfigError("OpenAI does not take it", key=f"gen_kwargs.{name}")

    def write(self, orders: Sequence[Order]) -> Iterator[tuple[int, Reply | Failure]]:
        neutral = _NEUTRAL if self._server.card.is_vllm else {}

        async def work(caller: "Caller", order: Order) -> Reply | Failure:
            try:
                return await self._write(caller, order, neutral | self._body(order))
            except RequestError as error:
                return Failure(str(error))

        return self._server.map(work, orders)

    async def _write(self, caller: "Caller", order: Order, body: Mapping[str, Any]) -> Reply:
        eos = self._server.arguments.eos_string
        if eos:
            reader = attrs.evolve(order.reader, until=(*order.reader.until, eos))
            order = attrs.evolve(order, reader=reader)
        stops = order.reader.until[:_MOST_STOPS]
        may_reason = order.reader.starts_thinking or order.reader.may_be_thinking
        safe = self._send_stops and not (self._never_send_stops or may_reason)
        if not (stops and safe):
            return await self._ask(caller, order, body)
        try:
            reply = await self._ask(caller, order, {**body, "stop": stops})
            if reply.text or reply.reasoning is None:
                return reply
        except RequestError as error:
            if error.parameter != "stop":
                raise
            self._never_send_stops = True
        # The server refused the stop strings, or may have met one before the answer began.
        return await self._ask(caller, order, body)

    async def _ask(self, caller: "Caller", order: Order, body: Mapping[str, Any]) -> Reply:
        server = self._server
        written = read_written(await caller.post(server.endpoint, body), chat=server.chat)
        reply = self._read(order, written)
        if reply.reasoning is not None:
            self._never_send_stops = True
        elif not written.cut_off:
            self._send_stops = True
        return reply

    def _read(self, order: Order, written: Written) -> Reply:
        reader, text = order.reader, written.text
        if order.decode and written.tokens:
            text = order.decode(written.tokens)
        if written.reasoning is not None and reader.think_end not in text:
            answer = reader.think_end + text if text or not written.cut_off else ""
            text = THINK_START + written.reasoning + answer
        elif self._server.chat:
            declared = self._server.arguments.think_end_token is not None
            if reader.think_end in text or (declared and written.cut_off):
                reader = attrs.evolve(reader, starts_thinking=True)
        return reader.read(
            text,
            cut_off=written.cut_off,
            prompt_tokens=written.prompt_tokens,
            reply_tokens=written.reply_tokens,
            truncated=order.truncated,
        )

    def _body(self, order: Order) -> dict[str, Any]:
        server, decoding = self._server, order.decoding
        length = "max_completion_tokens" if server.hosted and server.chat else "max_tokens"
        body = {"model": server.arguments.model, length: decoding.max_tokens, **order.fields}
        body["temperature"] = decoding.temperature
        if decoding.top_p != 1 or (decoding.temperature and not server.hosted):
            body["top_p"] = decoding.top_p
        body |= {name: value for name in ("top_k", "min_p") if (value := getattr(decoding, name))}
        seeds = [seed for seed in (order.seed, server.arguments.seed) if seed is not None]
        if seeds:
            body["seed"] = sum(seeds) % 2**31
        extra = dict(decoding.extra)
        verbatim = extra.pop("extra_body", {})
        return {**body, **extra, **verbatim}
