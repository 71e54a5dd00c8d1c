"""Generation on a server, which knows nothing of think tags and takes only four stop strings."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from harness_config import ConfigError
from harness_models.api.answers import Completion, RequestError
from harness_models.api.probes import ReasoningProbe, TruncationProbe
from harness_models.api.sender import ApiRequest, Sender
from harness_models.api.server import Server
from harness_models.protocol.arguments import refuse_unknown
from harness_models.protocol.decoding import SETTING_NAMES
from harness_models.protocol.replies import TAGS, read_reply, tag_left_open
from harness_models.protocol.requests import Failure, Reply, Request, decodings_of

if TYPE_CHECKING:
    from harness_models.api.connection import Client

_MOST_STOPS = 4
# Servers drop settings that they do not know in silence, so only these are passed on.
_SETTINGS = ("extra_body", "frequency_penalty", "logit_bias", "presence_penalty")
_CHAT_SETTINGS = ("reasoning_effort", "response_format", "service_tier", "verbosity")
_LOCAL_SETTINGS = ("bad_words", "min_tokens", "repetition_penalty", "structured_outputs")


class Generator:
    """Tells a completions server of some stop strings, to save it work. The runner applies all."""

    def __init__(self, server: Server) -> None:
        self._server, self._sender = server, Sender(server)
        self._reasoning = ReasoningProbe(server, self._sender)
        self._truncation = TruncationProbe(server, self._sender)
        # A chat template may open the reasoning out of our sight, and a stop inside it won't show.
        self._send_stops = not server.chat and server.arguments.think_end_token is None

    def check(self, requests: Sequence[Request]) -> None:
        server = self._server
        known = [*SETTING_NAMES, *_SETTINGS, "seed", "chat_template_kwargs"]
        if server.chat:
            known += _CHAT_SETTINGS
        if not server.hosted:
            known += _LOCAL_SETTINGS
        for decoding in decodings_of(requests):
            refuse_unknown(decoding.extra, known, under="gen_kwargs")
            if not isinstance(decoding.extra.get("extra_body", {}), Mapping):
                raise ConfigError("expected a mapping", key="gen_kwargs.extra_body")
            for name in ("top_k", "min_p"):
                if server.hosted and getattr(decoding, name):
                    raise ConfigError("OpenAI does not take it", key=f"gen_kwargs.{name}")

    def generate(self, requests: Sequence[ApiRequest]) -> Iterator[tuple[int, Reply | Failure]]:
        self._server.card  # noqa: B018  It is fetched once, before the calls that read it.
        self._reasoning.prepare(requests)

        async def work(client: "Client", request: ApiRequest) -> Reply | Failure:
            started = time.perf_counter()
            outcome = await self._server.breaker.run(
                self._generate(client, request),
                lambda: self._sender.send(client, request.with_easy_question()),
            )
            if isinstance(outcome, Failure):
                return attrs.evolve(outcome, bill=client.take_bill())
            seconds = time.perf_counter() - started
            return attrs.evolve(outcome, seconds=seconds, bill=client.take_bill())

        return self._server.map(work, requests)

    async def _generate(self, client: "Client", request: ApiRequest) -> Reply:
        reader, eos = request.reader, self._server.arguments.eos_string
        stops = (*reader.until, *filter(None, [eos]))[:_MOST_STOPS]
        if not self._send_stops or reader.awaited_tag or reader.named_tag:
            stops = ()
        completion = await self._sender.send(client, request, stops)
        reply = await self._reply(client, request, completion, is_whole=not stops)
        if stops and (read := read_reply(reply, reader.until)).reasoning is not None:
            self._send_stops = False
            if not read.text:  # The server may have met one before the answer began.
                completion = await self._sender.send(client, request)
                reply = await self._reply(client, request, completion, is_whole=True)
        if not await self._truncation.was_cut(client, request, completion):
            return reply
        if self._server.settings.truncation == "error":
            kept = f"the server cut the prompt to {completion.prompt_tokens} tokens"
            raise RequestError(f"{kept}, and truncation is error")
        return attrs.evolve(reply, truncated=True)

    async def _reply(
        self, client: "Client", request: ApiRequest, completion: Completion, *, is_whole: bool
    ) -> Reply:
        reader, text, cut_off = request.reader, completion.text, completion.cut_off
        if request.decode and completion.tokens:
            text = request.decode(completion.tokens)
        if (eos := self._server.arguments.eos_string) and eos in text:
            text, cut_off = text.partition(eos)[0], False
        blank = text.removesuffix(text.lstrip())
        if completion.reasoning is None and self._server.chat:
            awaited = await self._tag_awaited(client, request, completion)
            reader = attrs.evolve(reader, awaited_tag=reader.awaited_tag or awaited)
        elif text.lstrip().startswith(tuple(TAGS)) and reader.is_complete(blank):
            # A stop before `<think>` ends the reply, whether or not it was sent.
            text, cut_off, is_whole = blank, False, False
        return reader.reply(
            text,
            cut_off=cut_off,
            reasoning=completion.reasoning,
            is_whole=is_whole or cut_off,
            max_tokens=completion.max_tokens,
            prompt_tokens=completion.prompt_tokens,
            reply_tokens=completion.reply_tokens,
            truncated=request.truncated,
        )

    async def _tag_awaited(
        self, client: "Client", request: ApiRequest, completion: Completion
    ) -> str | None:
        """The tag that closes the reasoning, if the server's template opened that."""
        reader, text = request.reader, completion.text
        if reader.named_tag:
            return reader.named_tag if completion.cut_off and reader.named_tag not in text else None
        if closing := tag_left_open(text):
            return closing
        # Ollama sets reasoning apart itself, also where its template opened it.
        if not completion.cut_off or completion.by_ollama:
            return None
        if read_reply(reader.reply(text, cut_off=True), ()).reasoning is not None:
            return None
        return await self._reasoning.tag_opened(client, request)
