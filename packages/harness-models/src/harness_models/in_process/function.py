"""A function from a prompt or messages to a reply, plain or async, called concurrently."""

import asyncio
import copy
import inspect
import itertools
import queue
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import attrs

from harness_config import Chat, Message
from harness_config.secrets import redact
from harness_models.in_process.arguments import PythonArguments
from harness_models.protocol.backend import ModelIdentity, OnlyGeneratesError
from harness_models.protocol.replies import ReplyReader, tag_left_open
from harness_models.protocol.requests import Bill, Failure, Generate, Reply, Request
from harness_models.protocol.usage import bill_in


class FunctionBackend:
    """Its threads are daemons, so that a call that hangs does not keep the program alive."""

    def __init__(self, arguments: PythonArguments, batch_limit: int | None) -> None:
        self._function = arguments.pretrained
        self._identity = attrs.evolve(arguments.identity(starts_afresh=True), is_program=True)
        self._concurrency = min(arguments.num_concurrent, batch_limit or arguments.num_concurrent)
        # One event loop for the whole run, since an async client stays bound to its first.
        self._loop: asyncio.AbstractEventLoop | None = None

    def identity(self) -> ModelIdentity:
        return self._identity

    def apply_chat_template(self, messages: Sequence[Message]) -> Chat:
        return Chat.of(messages)

    def check(self, requests: Sequence[Request]) -> None:
        if not all(isinstance(request, Generate) for request in requests):
            raise OnlyGeneratesError("a function gives only text", key="model")

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply | Failure]]:
        self.check(requests)
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_run_until_stopped, args=[self._loop], daemon=True).start()
        waiting = enumerate(cast(Sequence[Generate], requests))
        if self._concurrency == 1:  # Then it need not be safe to call from another thread.
            return ((index, self._answer(request)) for index, request in waiting)
        return self._in_threads(waiting, min(self._concurrency, len(requests)))

    def close(self) -> None:
        if loop := self._loop:
            loop.call_soon_threadsafe(loop.stop)
        self._loop = None

    def _in_threads(
        self, waiting: Iterator[tuple[int, Generate]], threads: int
    ) -> Iterator[tuple[int, Reply | Failure]]:
        """A call starts only once an earlier one's outcome is taken, so few are ever lost."""
        calls: queue.SimpleQueue[tuple[int, Generate] | None] = queue.SimpleQueue()
        outcomes: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()

        def work() -> None:
            for index, request in iter(calls.get, None):
                try:
                    outcomes.put((index, self._answer(request)))
                except BaseException as error:
                    outcomes.put((index, error))

        for call in itertools.islice(waiting, threads):
            calls.put(call)
            threading.Thread(target=work, daemon=True).start()
        running = threads
        try:
            while running:
                index, outcome = outcomes.get()
                if isinstance(outcome, BaseException):
                    raise outcome
                yield index, outcome
                calls.put(following := next(waiting, None))
                running -= following is None
        finally:
            for _ in range(running):
                calls.put(None)

    def _answer(self, request: Generate) -> Reply | Failure:
        prompt, started, name = request.prompt, time.perf_counter(), self._identity.name
        given = copy.deepcopy([*prompt.messages]) if isinstance(prompt, Chat) else prompt
        try:
            returned = self._function(given)
            if inspect.isawaitable(returned):
                returned = self._awaited(returned)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Also sys.exit, and pytest's skip and fail.
            return Failure(f"{name} raised {type(error).__name__}: {error}")
        fields = dict(returned) if isinstance(returned, Mapping) else {"text": returned}
        text, seconds = fields.pop("text", None), time.perf_counter() - started
        try:
            bill = _bill_of(fields.pop("usage", None))
        except (AttributeError, TypeError, ValueError):
            return Failure(f"{name} returned a usage without prompt_tokens and completion_tokens")
        if not isinstance(text, str):
            return Failure(f"{name} returned {type(text).__name__}, not text", bill)
        reader = ReplyReader.of(request)
        return reader.reply(
            text,
            cut_off=False,
            is_whole=True,
            awaited_tag=reader.awaited_tag or tag_left_open(text),
            extra=redact(fields),
            prompt_tokens=bill.prompt_tokens,
            reply_tokens=bill.reply_tokens,
            seconds=seconds,
        )

    def _awaited(self, awaitable: Any) -> Any:
        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await awaitable, None
            except (SystemExit, KeyboardInterrupt) as error:  # They would end the event loop.
                return None, error

        assert self._loop
        returned, error = asyncio.run_coroutine_threadsafe(outcome(), self._loop).result()
        if error:
            raise error
        return returned


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    """The runner then cancels whatever still runs."""
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        while True:
            try:
                return runner.get_loop().run_forever()
            except SystemExit:  # From a task that a call started. That call still hears of it.
                continue


def _bill_of(usage: Any) -> Bill:
    """`usage` is a mapping in OpenAI's form, or the object that its client gives."""
    if usage is None:
        return Bill(1)
    counts = usage.model_dump() if hasattr(usage, "model_dump") else usage
    if None in (counts.get("prompt_tokens"), counts.get("completion_tokens")):
        raise ValueError
    return bill_in(counts)
