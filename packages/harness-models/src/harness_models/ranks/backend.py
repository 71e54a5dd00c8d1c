"""Rank 0 offers each call's requests in shares, and every rank takes the next when it is free."""

import gc
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import attrs

from harness_config import EvaluatorConfig, Message, ModelError, Prompt, Ruler
from harness_models.protocol.backend import Backend, BackendFactory, ModelIdentity, ruler_of
from harness_models.protocol.requests import Failure, Likelihood, Request, Response
from harness_models.ranks.group import PATIENCE_SECONDS, POLL_SECONDS, RankGroup, own_device
from harness_models.replicas.shares import SHARES_EACH, split_by_prefix

Outcomes = Iterator[tuple[int, Response | Failure]]
END = "end"
"""The name of rank 0's last message."""


class Leading:
    """The backend of rank 0. Its own copy of the model takes whatever no other rank has taken."""

    def __init__(self, group: RankGroup, factory: BackendFactory, config: EvaluatorConfig) -> None:
        self._group, self._label = group, config.label or ""
        # vLLM and Ray place their own processes, and would compete for the ranks' devices.
        self._shares = config.model != "vllm" and config.replicas == 1 and not config.ray_address
        self._local = factory(_on_own_device(config) if self._shares else config)

    def identity(self) -> ModelIdentity:
        return self._local.identity()

    def apply_chat_template(self, messages: Sequence[Message]) -> Prompt:
        return self._local.apply_chat_template(messages)

    def ruler(self) -> Ruler:
        return ruler_of(self._local)

    def check(self, requests: Sequence[Request]) -> None:
        self._local.check(requests)

    def respond(self, requests: Sequence[Request]) -> Outcomes:
        identity = self.identity()
        is_server = identity.remote and not identity.is_program  # It has bounds on its calls.
        if is_server or not self._shares:
            return self._local.respond(requests)
        self._group.post("run", self._label)
        return _Call(self._group, self._local, self._label, requests).outcomes()

    def close(self) -> None:
        self._local.close()


class _Call:
    """One call's requests, on their way through the ranks."""

    def __init__(
        self, group: RankGroup, local: Backend, label: str, requests: Sequence[Request]
    ) -> None:
        self._group, self._local, self._requests = group, local, requests
        self._offers, self._queue = f"shares of {label}", uuid.uuid4().hex
        self._open = dict(enumerate(split_by_prefix(requests, group.size * SHARES_EACH)))
        """The shares that no rank has finished."""
        self._answered: set[int] = set()
        self._last_heard = self._last_looked = time.monotonic()

    def outcomes(self) -> Outcomes:
        for index, outcome in self._from_all_ranks():
            if index not in self._answered:
                self._answered.add(index)
                yield index, outcome

    def _from_all_ranks(self) -> Outcomes:
        model = _model_of(self._local)
        try:
            for number, indices in self._open.items():
                share = {index: self._requests[index] for index in indices}
                self._group.push(self._offers, (self._queue, number, share, model))
            while self._open:
                if offer := self._group.pop(self._offers):
                    yield from self._answer(offer[1])
                elif time.monotonic() - self._last_heard > PATIENCE_SECONDS:
                    yield from self._answer(min(self._open))  # Its rank may be gone.
                else:
                    time.sleep(POLL_SECONDS)
                yield from self._receive()
        finally:
            while self._group.pop(self._offers):
                pass

    def _answer(self, number: int) -> Outcomes:
        indices = [index for index in self._open[number] if index not in self._answered]
        requests = [self._requests[index] for index in indices]
        for place, outcome in self._local.respond(requests) if requests else ():
            yield indices[place], outcome
            if time.monotonic() - self._last_looked > POLL_SECONDS:
                yield from self._receive()
        self._open.pop(number, None)

    def _receive(self) -> Outcomes:
        while message := self._group.pop(self._queue):
            self._last_heard = time.monotonic()
            match message:
                case "outcome", outcome:
                    yield outcome
                case "done", number:
                    self._open.pop(number, None)
                case "error", problem:
                    raise ModelError(problem)
        self._last_looked = time.monotonic()


def follow(
    group: RankGroup, factory: BackendFactory, config_of: Callable[[str], EvaluatorConfig]
) -> Any:
    """Answer shares of each run, known by its label, until rank 0 posts the end. Give that."""
    while (end := group.read(END)) is None:
        if (label := group.read("run")) is None:
            time.sleep(POLL_SECONDS)
        else:
            _follow_run(group, factory, config_of, label)
            gc.collect()  # A model's modules hold cycles, and the next one needs its memory.
    return end


def _follow_run(
    group: RankGroup,
    factory: BackendFactory,
    config_of: Callable[[str], EvaluatorConfig],
    label: str,
) -> None:
    def offers() -> Iterator[Any]:
        while group.read(END) is None and group.read("run") == label:
            if offer := group.pop(f"shares of {label}"):
                yield offer
            else:
                time.sleep(POLL_SECONDS)

    queue = None
    with ExitStack() as undo:
        try:
            backend = undo.enter_context(closing(factory(_on_own_device(config_of(label)))))
            for queue, number, share, model in offers():
                if model != _model_of(backend):
                    raise ModelError("its model's files or arguments are not those of rank 0")
                _answer_share(group, backend, queue, share)
                group.push(queue, ("done", number))
        except Exception as error:  # Rank 0 reports it, once it has saved what there is.
            problem = f"rank {group.rank}: {type(error).__name__}: {error}"
            if queue:
                group.push(queue, ("error", problem))
            for queue, *_ in offers():
                group.push(queue, ("error", problem))


def _answer_share(
    group: RankGroup, backend: Backend, queue: str, share: dict[int, Request]
) -> None:
    indices, requests = [*share], [*share.values()]
    backend.check(requests)
    for place, outcome in backend.respond(requests):
        if isinstance(outcome, Likelihood):  # A plugin may give numpy's numbers.
            outcome = attrs.evolve(
                outcome, logprob=float(outcome.logprob), greedy=bool(outcome.greedy)
            )
        group.push(queue, ("outcome", (indices[place], outcome)))


def _model_of(backend: Backend) -> str:
    """What every rank's copy must have in common. An object in memory is new to each `run`."""
    fingerprint = backend.identity().fingerprint
    return repr({key: value for key, value in fingerprint.items() if key != "run"})


def _on_own_device(config: EvaluatorConfig) -> EvaluatorConfig:
    asked = config.model_args.get("device") if config.device == "auto" else config.device
    return attrs.evolve(config, device=own_device(str(asked or "auto")))
