"""Copies of any backend on Ray, which share each call's requests."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from harness_config import (
    ConfigError,
    EvaluatorConfig,
    HarnessError,
    Message,
    ModelError,
    Prompt,
    Ruler,
    require_extra,
)
from harness_models.protocol.backend import (
    Backend,
    BackendFactory,
    ModelIdentity,
    check_unchanged,
    ruler_of,
)
from harness_models.protocol.requests import Failure, Request, Response
from harness_models.replicas.cluster import connect, resources_each
from harness_models.replicas.shares import SHARES_EACH, split_by_prefix

_MOST_LOSSES = 3
_START_SECONDS = 600
logger = logging.getLogger(__name__)


class _Worker:
    """The Ray actor."""

    def start(self, factory: BackendFactory, config: EvaluatorConfig) -> ModelIdentity:
        self._backend = factory(config)
        return self._backend.identity()

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response | Failure]]:
        self._backend.check(requests)  # Only here is the device at hand.
        yield from self._backend.respond(requests)


@attrs.define(eq=False)
class _Replica:
    actor: Any
    awaited: Any
    """Its start, then its stream of responses; None while it is idle."""
    started: bool = False
    unanswered: dict[int, int] = attrs.field(factory=dict)
    """From each request's place in the share to its place in the whole call."""


class Replicated:
    """Ray starts at the first request. Until then a local copy, without weights, answers.

    That copy keeps `ray_address`, which tells it that the devices may be on other machines.
    """

    def __init__(self, factory: BackendFactory, config: EvaluatorConfig) -> None:
        require_extra("ray", needed_by="replicas" if config.replicas > 1 else "ray_address")
        if config.device.partition(":")[2] not in ("", "0"):
            raise ConfigError("Ray gives each replica its own device: use auto", key="device")
        self._factory, self._config = factory, config
        self._single = attrs.evolve(config, replicas=1, ray_address=None)
        self._local: Backend = factory(attrs.evolve(config, replicas=1))
        self._replicas: list[_Replica] = []
        self._resources: dict[str, Any] | None = None
        self._owns_ray = False

    def identity(self) -> ModelIdentity:
        return self._local.identity()

    def apply_chat_template(self, messages: Sequence[Message]) -> Prompt:
        return self._local.apply_chat_template(messages)

    def ruler(self) -> Ruler:
        return ruler_of(self._local)

    def check(self, requests: Sequence[Request]) -> None:
        self._local.check(requests)

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response | Failure]]:
        shares = deque(split_by_prefix(requests, self._config.replicas * SHARES_EACH))
        losses: Counter[int | None] = Counter()
        try:
            while shares or any(replica.started and replica.awaited for replica in self._replicas):
                self._dispatch(shares, requests)
                for replica in self._wait():
                    try:
                        yield from self._receive(replica)
                    except _ReplicaLostError as lost:
                        self._replace(replica, shares, losses, str(lost))
        finally:
            # Nothing else interrupts an actor in the middle of a forward pass.
            for replica in [r for r in self._replicas if r.started and r.awaited]:
                self._remove(replica)

    def close(self) -> None:
        self._local.close()
        for replica in list(self._replicas):
            self._remove(replica)
        if self._owns_ray:
            import ray

            ray.shutdown()
        self._resources, self._owns_ray = None, False

    def _dispatch(self, shares: deque[list[int]], requests: Sequence[Request]) -> None:
        while shares and len(self._replicas) < self._config.replicas:
            self._replicas.append(self._spawn())
        for replica in self._replicas:
            if shares and replica.awaited is None:
                share = shares.popleft()
                replica.unanswered = dict(enumerate(share))
                replica.awaited = replica.actor.respond.remote([requests[i] for i in share])

    def _wait(self) -> list[_Replica]:
        """The replicas that have something to report."""
        import ray

        awaited = {replica.awaited: replica for replica in self._replicas if replica.awaited}
        working = any(replica.started for replica in self._replicas)
        ready, _ = ray.wait(list(awaited), timeout=None if working else _START_SECONDS)
        if not ready:
            problem = f"Ray found no room for a replica in {_START_SECONDS} s: {self._resources}"
            raise ModelError(problem, key="ray_address")
        return [awaited[reference] for reference in ready]

    def _receive(self, replica: _Replica) -> Iterator[tuple[int, Response | Failure]]:
        if not replica.started:
            there, here = _get(replica.awaited).revision, self.identity().revision
            if there != here:
                raise ModelError(f"a replica has revision {there} of the model, not {here}")
            check_unchanged(self._local)  # From here on, the replica checks its own files.
            replica.started, replica.awaited = True, None
        elif (reference := next(replica.awaited, None)) is None:
            replica.awaited, replica.unanswered = None, {}
        else:
            place, response = _get(reference)
            yield replica.unanswered.pop(place), response

    def _replace(
        self, replica: _Replica, shares: deque[list[int]], losses: Counter[int | None], why: str
    ) -> None:
        self._remove(replica)
        if indices := list(replica.unanswered.values()):
            shares.appendleft(indices)
        # Machines may fail, but a request that kills every replica must end the run.
        losses.update(indices if replica.started else [None])
        if max(losses.values(), default=0) >= _MOST_LOSSES + self._config.replicas:
            raise ModelError(self._config.scrub(f"replicas keep dying on the same work: {why}"))
        logger.warning("A replica was lost. Its %d unanswered requests run again.", len(indices))

    def _remove(self, replica: _Replica) -> None:
        import ray

        self._replicas.remove(replica)
        ray.kill(replica.actor)

    def _spawn(self) -> _Replica:
        if self._resources is None:
            self._owns_ray = connect(self._config)
            self._resources = resources_each(self._config)
        import ray

        worker = ray.remote(_Worker).options(scheduling_strategy="SPREAD", **self._resources)
        actor = worker.remote()
        return _Replica(actor, actor.start.remote(self._factory, self._single))


class _ReplicaLostError(Exception):
    """A replica's process or machine is gone."""


def _get(reference: Any) -> Any:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, HarnessError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise _ReplicaLostError(str(error)) from None
