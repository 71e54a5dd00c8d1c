"""A backend without a model, for trying a task."""

import zlib
from collections.abc import Iterator, Sequence

import attrs

from harness_config import Message, text_in
from harness_models.protocol.arguments import read_arguments
from harness_models.protocol.backend import ModelIdentity, ModelSettings
from harness_models.protocol.requests import Generate, Likelihood, Reply, Request, Response


@attrs.frozen
class DummyArguments:
    reply: str = "lol"


class DummyBackend:
    """Always writes the same reply, and gives each text an arbitrary but fixed log-likelihood."""

    def __init__(self, settings: ModelSettings) -> None:
        # The other arguments are some real model's: `--model dummy` tries any config as it is.
        self._arguments, _ = read_arguments(DummyArguments, settings.model_args)

    def identity(self) -> ModelIdentity:
        return ModelIdentity("dummy", {"backend": "dummy", "reply": self._arguments.reply})

    def apply_chat_template(self, messages: Sequence[Message]) -> str:
        text = "\n".join(f"{message['role']}: {text_in(message)}" for message in messages)
        return text if messages[-1]["role"] == "assistant" else f"{text}\nassistant:"

    def check(self, requests: Sequence[Request]) -> None:
        pass

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response]]:
        for index, request in enumerate(requests):
            if isinstance(request, Generate):
                yield index, Reply(self._arguments.reply, is_whole=True)
            else:
                text = "\0".join(attrs.astuple(request, recurse=False))
                checksum = zlib.crc32(text.encode(errors="replace"))
                yield index, Likelihood(-1 - checksum / 2**32, greedy=False)

    def close(self) -> None:
        pass
