"""What a backend must do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self

import attrs

from harness_config import ConfigError, EvaluatorConfig, Message, Prompt, Ruler, Seeds
from harness_models.protocol.requests import Failure, Request, Response


@attrs.frozen(kw_only=True, repr=False)  # The arguments may hold secrets.
class ModelSettings:
    """One model's part of a run's settings, under the names that `EvaluatorConfig` gives them."""

    model: str
    model_args: Mapping[str, Any]
    trust_remote_code: bool
    device: str
    batch_limit: int | None
    ray_address: str | None
    seed: Seeds
    truncation: str
    apply_chat_template: bool | str
    gen_kwargs: Mapping[str, Any]
    verbosity: str

    @classmethod
    def of(cls, config: EvaluatorConfig) -> Self:
        settings = {name: getattr(config, name) for name in attrs.fields_dict(cls)}
        if config.model.endswith("completions"):  # There batch_size counts a call's prompts.
            return cls(**settings)
        # lm-eval's scripts also give the bounds among a local model's arguments.
        arguments = dict(config.model_args)
        given = {key: arguments.pop(key, None) for key in ("batch_size", "max_batch_size")}
        bounds = filter(None, (config.batch_limit, EvaluatorConfig(**given).batch_limit))
        settings.update(model_args=arguments, batch_limit=min(bounds, default=None))
        return cls(**settings)


@attrs.frozen
class ModelIdentity:
    name: str
    fingerprint: Mapping[str, Any]
    """JSON values for all that can change a response, and no secret. It keys the cache."""
    revision: str | None = None
    seq2seq: bool = False
    """Its replies start afresh instead of continuing the prompt."""
    remote: bool = attrs.Factory(lambda self: "address" in self.fingerprint, takes_self=True)
    """Its weights may change while the fingerprint stays, so stored responses need a check."""
    is_program: bool = False
    """It is code that may do anything with a prompt. So its draws may differ at any temperature,
    and only it can count its tokens."""
    pinned_args: Mapping[str, str] = attrs.field(factory=dict)
    """`model_args` that give this very model again, where a name or `auto` might give another."""


class Backend(Protocol):
    """Building one is cheap. Nothing heavy loads before `check`, and no weights before `respond`,
    so that a wholly cached run never pays for them."""

    def identity(self) -> ModelIdentity: ...

    def apply_chat_template(self, messages: Sequence[Message]) -> Prompt:
        """The prompt for these messages. A last message from the assistant is left open."""

    def check(self, requests: Sequence[Request]) -> None:
        """Raise a HarnessError, without inference, if such requests cannot be served."""

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response | Failure]]:
        """Yield each request's index and outcome once, as soon as it is known, in any order."""

    def close(self) -> None: ...


BackendFactory = Callable[[EvaluatorConfig], Backend]


class OnlyGeneratesError(ConfigError):
    """`check` met a request for a log-likelihood. `problem` says what would give one."""


def ruler_of(backend: Backend) -> Ruler:
    """A backend that knows its window or its tokenizer has a method `ruler`."""
    ruler: Ruler = getattr(backend, "ruler", Ruler)()
    return ruler


def check_unchanged(backend: Backend) -> None:
    """A backend whose files can be replaced has a method that raises if its identity is stale."""
    getattr(backend, "check_unchanged", lambda: None)()
