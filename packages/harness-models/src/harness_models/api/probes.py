"""Extra calls that find out what a server does without saying so."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from harness_config import text_in
from harness_models.api.answers import Completion, RequestError
from harness_models.api.sender import ApiRequest, Sender
from harness_models.api.server import Server
from harness_models.protocol.replies import TAGS, tag_left_open

if TYPE_CHECKING:
    from harness_models.api.connection import Client

_PADDING = " and so on"
_SMALLEST_WINDOW = 128
_CHARACTERS_A_TOKEN = 6  # Prose has about four.
_TEMPLATE_TOKENS = 32  # Around one message.
_ROOM_TO_REASON = 2048
_OWN_QUESTIONS = 8


class TruncationProbe:
    """Notices a prompt that the server cut to fit its window, as Ollama does.

    If a few more words leave the server's count of tokens as it was, it did not read them.
    """

    def __init__(self, server: Server, sender: Sender) -> None:
        self._server, self._sender = server, sender
        self._ollama_window: int | None = None

    async def was_cut(self, client: "Client", request: ApiRequest, completion: Completion) -> bool:
        if not await self._is_in_doubt(client, request, completion):
            return False
        padded = await self._sender.send(client, _padded(request).with_max_tokens(1))
        return padded.prompt_tokens == completion.prompt_tokens

    async def _is_in_doubt(self, client: "Client", request: ApiRequest, got: Completion) -> bool:
        texts, count = _texts(request), got.prompt_tokens
        if not (texts and count):
            return False
        if got.by_ollama or self._server.is_ollama:
            # It drops whole earlier messages, and then keeps at least half a window of the rest.
            dropped = max((len(text.encode(errors="replace")) for text in texts[:-1]), default=0)
            return count + max(count, dropped) + _TEMPLATE_TOKENS >= await self._window(client)
        fewest = sum(max(text.count(" "), len(text) // _CHARACTERS_A_TOKEN) for text in texts)
        return _SMALLEST_WINDOW <= count < fewest and not self._server.card.is_vllm

    async def _window(self, client: "Client") -> int:
        """The smallest among the models that Ollama has loaded, or 0 if it does not tell."""
        if self._ollama_window is None:
            loaded = await client.find(self._server.address.beside_api("api/ps"))
            try:
                self._ollama_window = min(int(m["context_length"]) for m in loaded["models"])
            except (ArithmeticError, LookupError, TypeError, ValueError):
                self._ollama_window = 0
        return self._ollama_window


def _texts(request: ApiRequest) -> list[str]:
    if "messages" in request.fields:
        return [text_in(message) for message in request.fields["messages"]]
    prompt = request.fields["prompt"]
    return [prompt] if isinstance(prompt, str) else []


def _padded(request: ApiRequest) -> ApiRequest:
    """The padding goes into the message that a server drops first."""
    if "messages" not in request.fields:
        return request.with_fields(prompt=request.fields["prompt"] + _PADDING)
    messages: list[dict[str, Any]] = [dict(message) for message in request.fields["messages"]]
    first = next(message for message in messages if message["role"] != "system")
    parts = isinstance(first["content"], list)
    first["content"] = first["content"] + (
        [{"type": "text", "text": _PADDING}] if parts else _PADDING
    )
    return request.with_fields(messages=messages)


class ReasoningProbe:
    """Finds out whether a chat server's template opens the reasoning, which no reply's start shows.

    It makes calls of its own, so that no reply depends on which others have arrived.
    """

    def __init__(self, server: Server, sender: Sender) -> None:
        self._server, self._sender = server, sender
        self._verdicts: dict[str, str | None] = {}
        self.prepare(())

    def prepare(self, requests: Sequence[ApiRequest]) -> None:
        """Call before each batch, since each runs in an event loop of its own."""
        self._requests, self._lock = requests, asyncio.Lock()

    async def tag_opened(self, client: "Client", request: ApiRequest) -> str | None:
        """The closing tag that the template's replies await, if any."""
        if request.fields["messages"][-1]["role"] == "assistant":
            return None  # The reply's opening is ours.
        settings = repr(request.decoding.extra)
        async with self._lock:
            if settings not in self._verdicts:
                alike = [r for r in self._requests if r.decoding.extra == request.decoding.extra]
                self._verdicts[settings] = await self._run(client, alike)
        return self._verdicts[settings]

    async def _run(self, client: "Client", requests: Sequence[ApiRequest]) -> str | None:
        window = self._server.window
        room = min(_ROOM_TO_REASON, window // 2) if window else _ROOM_TO_REASON
        easy = requests[0].with_easy_question().with_max_tokens(room)
        # A model may answer an easy question at once, so some of the task's follow.
        own = random.Random(0).sample(requests, min(len(requests), _OWN_QUESTIONS))
        for request in (easy, *own):
            with suppress(RequestError):
                completion = await self._sender.send(client, request)
                if any(end in completion.text for end in TAGS.values()):
                    return tag_left_open(completion.text)
        return None
