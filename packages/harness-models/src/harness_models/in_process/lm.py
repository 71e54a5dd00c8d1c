"""An object with the three methods of lm-eval's `LM`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import attrs

from harness_config import Chat, ConfigError, Message, ModelError, Prompt
from harness_models.in_process.arguments import PythonArguments
from harness_models.protocol.backend import ModelIdentity, OnlyGeneratesError
from harness_models.protocol.decoding import Decoding
from harness_models.protocol.replies import ReplyReader
from harness_models.protocol.requests import (
    Generate,
    Likelihood,
    Request,
    Response,
    ScoreContinuation,
    ScoreText,
)

_METHODS = {
    Generate: "generate_until",
    ScoreContinuation: "loglikelihood",
    ScoreText: "loglikelihood_rolling",
}
_ONLY_ARGS = "a request has only `args`, and no `{}`: it may serve several tasks and documents"
_REQUESTS_A_CALL = 1024  # Enough to batch well, and few enough that progress is seen and stored.


class _NoTaskName:
    """lm-eval's own classes print a request's task, if it has one. No model may act on it."""

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        raise ModelError(_ONLY_ARGS.format("task_name"))

    def __hash__(self) -> int:
        raise ModelError(_ONLY_ARGS.format("task_name"))


@attrs.frozen(eq=False)
class Instance:
    """A request, as such an object reads it."""

    request_type: str
    args: tuple[Any, ...]
    task_name = _NoTaskName()

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.args

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(_ONLY_ARGS.format(name))


class LMBackend:
    def __init__(self, arguments: PythonArguments) -> None:
        self._model, self._identity = arguments.pretrained, arguments.identity(starts_afresh=False)
        self._takes_chats = False

    def identity(self) -> ModelIdentity:
        return self._identity

    def apply_chat_template(self, messages: Sequence[Message]) -> Prompt:
        """An object that calls a chat API has its own form of the messages, and gets that later."""
        prompt = self._templated(messages)
        self._takes_chats = not isinstance(prompt, str)
        return Chat.of(messages) if self._takes_chats else prompt

    def _templated(self, messages: Sequence[Message]) -> Any:
        is_new_turn = messages[-1]["role"] != "assistant"
        try:
            return self._model.apply_chat_template([*messages], is_new_turn)
        except (AttributeError, NotImplementedError):
            problem = f"{self._identity.name} has no chat template"
            raise ConfigError(problem, key="apply_chat_template") from None

    def check(self, requests: Sequence[Request]) -> None:
        for kind in set(map(type, requests)):
            if kind is ScoreContinuation and self._takes_chats:
                raise OnlyGeneratesError(
                    f"{self._identity.name} only replies to chats", key="model"
                )
            if not hasattr(self._model, _METHODS[kind]):
                error = ConfigError if kind is Generate else OnlyGeneratesError
                raise error(f"{self._identity.name} has no method {_METHODS[kind]}", key="model")

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response]]:
        by_method = defaultdict(list)
        for index, request in enumerate(requests):
            by_method[_METHODS[type(request)]].append(index)
        for method, indices in by_method.items():
            for start in range(0, len(indices), _REQUESTS_A_CALL):
                some = indices[start : start + _REQUESTS_A_CALL]
                instances = [Instance(method, self._arguments(requests[index])) for index in some]
                with _as_the_only_copy(self._model):
                    answers = list(getattr(self._model, method)(instances))
                if len(answers) != len(some):
                    raise ModelError(
                        f"{method} gave {len(answers)} answers to {len(some)} requests"
                    )
                for index, answer in zip(some, answers, strict=True):
                    yield index, _response(requests[index], answer)

    def close(self) -> None:
        pass

    def _arguments(self, request: Request) -> tuple[Any, ...]:
        if not isinstance(request, Generate):
            return attrs.astuple(request)
        prompt = request.prompt
        prompt = self._templated(prompt.messages) if isinstance(prompt, Chat) else prompt
        return prompt, _settings(request.decoding)


def _as_the_only_copy(model: Any) -> AbstractContextManager[object]:
    """Under a launcher, lm-eval's models would wait for ranks that are on other requests."""
    from unittest.mock import patch

    is_one_of_several = getattr(model, "_world_size", 1) > 1
    return patch.object(model, "_world_size", 1) if is_one_of_several else nullcontext()


def _settings(decoding: Decoding) -> dict[str, Any]:
    settings = {
        "until": [*decoding.until],
        "max_gen_toks": decoding.max_tokens,
        "do_sample": decoding.temperature > 0,
        "temperature": decoding.temperature,
    }
    unbounded = {"top_p": 1, "top_k": 0, "min_p": 0}
    settings |= {k: v for k, none in unbounded.items() if (v := getattr(decoding, k)) != none}
    return settings | dict(decoding.extra)


def _response(request: Request, answer: Any) -> Response:
    if isinstance(request, ScoreText):
        return Likelihood(float(answer), greedy=False)
    if isinstance(request, ScoreContinuation):
        return Likelihood(float(answer[0]), bool(answer[1]))
    if not isinstance(answer, str):
        raise ModelError(f"generate_until gave {type(answer).__name__}, not text")
    return ReplyReader.of(request).reply(answer, cut_off=False)
