"""What the backends know of a server: its address, its model, and what it can be asked."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from harness_config import ConfigError, ModelError, require_extra, suggest
from harness_config.secrets import redact
from harness_models.api.address import Address
from harness_models.api.answers import RequestError, excerpt
from harness_models.api.arguments import ServerArguments
from harness_models.protocol.backend import ModelIdentity, ModelSettings
from harness_models.protocol.requests import Failure

if TYPE_CHECKING:
    from harness_models.api.connection import Client, Connection

Item = TypeVar("Item")
Result = TypeVar("Result")
DEFAULT_CONCURRENCY = 16
_FAILURES_IN_A_ROW = 24
# They say how a server is reached, not what it computes.
_TRANSPORT = {"base_url", "api_key", "api_key_env", "header", "verify_certificate", "ca_cert_path"}
_PACE = {"num_concurrent", "batch_size", "max_retries", "timeout"}


@attrs.frozen
class ModelCard:
    """The model's entry under `/models`. Only some servers fill it in."""

    is_vllm: bool = False
    sources: tuple[str, ...] = ()
    """The checkpoints behind the served name."""
    max_model_len: int | None = None
    meta: Any = None


class CircuitBreaker:
    """Ends a run in which every request fails, without ending one that has some bad prompts."""

    def __init__(self) -> None:
        self._failures = 0

    async def run(
        self, call: Awaitable[Result], easy_call: Callable[[], Awaitable[object]]
    ) -> Result | Failure:
        """`easy_call` has the same settings and a short prompt: if it fails, so will any."""
        try:
            result = await call
        except RequestError as error:
            failure = Failure(str(error))
        else:
            self._failures = 0
            return result
        self._failures += 1
        if self._failures % _FAILURES_IN_A_ROW == 0:
            try:
                await easy_call()
            except RequestError:
                problem = f"every request fails, even one with a short prompt: {failure.reason}"
                raise ModelError(problem) from None
        return failure


class Server:
    def __init__(self, settings: ModelSettings, *, hosted: bool, chat: bool) -> None:
        require_extra("openai", needed_by=f"model: {settings.model}")
        self.settings, self.hosted, self.chat = settings, hosted, chat
        self.endpoint = "chat/completions" if chat else "completions"
        self.arguments = ServerArguments.of(settings, hosted=hosted)
        self.address = Address.of(self.arguments, self.endpoint)
        self.breaker = CircuitBreaker()
        wanted, limit = self.arguments.num_concurrent, settings.batch_limit
        if limit and self.arguments.batch_size > limit:
            problem = f"is more than the run's bound of {limit} sequences at once"
            raise ConfigError(problem, key="model_args.batch_size")
        if limit and wanted and wanted > limit:
            message = "num_concurrent is %d, but batch_size allows only %d sequences at once"
            logging.getLogger(__name__).warning(message, wanted, limit)

    @cached_property
    def connection(self) -> "Connection":
        from harness_models.api.connection import Connection

        return Connection(self.address, self.arguments, hosted=self.hosted)

    def map(
        self,
        work: Callable[["Client", Item], Awaitable[Result]],
        items: Sequence[Item],
        *,
        sequences_each: int = 1,
    ) -> Iterator[tuple[int, Result]]:
        wanted, limit = self.arguments.num_concurrent, self.settings.batch_limit
        bounds = filter(None, [wanted, limit and limit // sequences_each])
        return self.connection.map(work, items, min(bounds, default=DEFAULT_CONCURRENCY))

    @cached_property
    def _cards(self) -> dict[str, Any]:
        listing = self.connection.find("models")
        try:
            return {str(card["id"]): card for card in listing["data"]}
        except (TypeError, KeyError):
            return {}

    @cached_property
    def is_ollama(self) -> bool:
        return any(card.get("owned_by") == "library" for card in self._cards.values())

    @cached_property
    def card(self) -> ModelCard:
        cards, name = self._cards, self.arguments.model
        is_vllm = any(card.get("owned_by") == "vllm" for card in cards.values())
        if name not in cards and is_vllm:
            served = excerpt(", ".join(cards))
            problem = f"{self.address.root} serves only {served}{suggest(name, cards)}"
            raise ModelError(problem, key="model_args.model")
        # A server of one model may answer to any name.
        card = cards.get(name) or (next(iter(cards.values())) if len(cards) == 1 else {})
        base = cards.get(str(card.get("parent")), card)
        sources = (card.get("root"), base.get("root"), card.get("id"))
        length = base.get("max_model_len")
        return ModelCard(
            is_vllm,
            tuple(dict.fromkeys(source for source in sources if isinstance(source, str))),
            length if isinstance(length, int) else None,
            card.get("meta"),
        )

    @cached_property
    def window(self) -> int | None:
        wanted, served = self.arguments.max_length, self.card.max_model_len
        if wanted and served and wanted > served:
            problem = f"is more than the server's window of {served} tokens"
            raise ConfigError(problem, key="model_args.max_length")
        return wanted or served

    def identity(self, **more: Any) -> ModelIdentity:
        """It asks the server, since one name and address may serve other weights tomorrow."""
        arguments = attrs.asdict(self.arguments)
        fingerprint = {
            "backend": self.endpoint,
            "address": self.address.root,
            "card": attrs.asdict(self.card),
            "arguments": {k: v for k, v in arguments.items() if k not in _TRANSPORT | _PACE},
        }
        if deployment := self.address.deployment(hosted=self.hosted):
            fingerprint["deployment"] = deployment
        public = redact(fingerprint | more, digests=True)
        return ModelIdentity(self.arguments.model, public, remote=True)
