"""The one way to a model. It alone stores, batches, checks a server and counts what is paid."""

import logging
import math
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path

from harness_config import ConfigError, EvaluatorConfig, ModelError, OutputError, Ruler
from harness_models import (
    Backend,
    Failure,
    Generate,
    Likelihood,
    ModelIdentity,
    Reply,
    Request,
    ruler_of,
)
from harness_runner.evaluation.asking.editions import Editions
from harness_runner.evaluation.asking.jobs import Job, Outcome
from harness_runner.evaluation.asking.spending import Budget, Meter
from harness_runner.storage.responses import ResponseStore

# Generation tasks with fewer requests share the model's batches with the next ones.
_JOINED_REQUESTS, _JOINED_TASKS = 1024, 64
_OUTCOMES = (Likelihood, Reply, Failure)
logger = logging.getLogger(__name__)


class Asker:
    """Serves one role for a whole run. Any code may ask it, at any time and from any thread.

    Its replies are as the model returned them: `read_reply` finds the answer in one.
    """

    def __init__(
        self, config: EvaluatorConfig, build: Callable[[], Backend], budget: Budget
    ) -> None:
        """`config` holds this role's model and prices. Nothing is built before it is needed."""
        self._config, self._build, self._budget = config, build, budget
        self._jobs: list[Job] = []
        self._lock = threading.Lock()

    @cached_property
    def backend(self) -> Backend:
        return self._build()

    @cached_property
    def identity(self) -> ModelIdentity:
        return self.backend.identity()

    @property
    def may_be_paid(self) -> bool:
        return bool(self._config.prices) or self.identity.remote or self.identity.is_program

    def ruler(self) -> Ruler:
        return ruler_of(self.backend)

    def open(self, name: str, file: Path | None, planned: Sequence[Request] = ()) -> Job:
        """A job whose responses are kept in the file. It refuses what could not be asked or kept.

        `planned` are the requests known so far. They may join an earlier job's batches.
        """
        if self._budget.cap is not None and self.identity.remote and not self._config.prices:
            problem = (
                f"max_cost needs those of {self.identity.name}; if it is free, input=0,output=0"
            )
            raise ConfigError(problem, key="prices")
        job = Job(name, ResponseStore(file, self.identity) if file else None)
        if job.store and self._config.use_cache and not job.store.path.exists():
            job.store.create()
        with self._lock:
            self._look_up(job, planned)
            self._jobs.append(job)
        return job

    def ask(
        self, job: Job, requests: Sequence[Request], goes_on: Callable[[], bool] = lambda: True
    ) -> None:
        """Puts each request's outcome in the job.

        A backend that refuses a request may leave the others. `goes_on` says if they are wanted.
        """
        with self._lock:
            self._look_up(job, [request for request in requests if request not in job.outcomes])
            if job.unchecked:
                self._editions.check(job, self._jobs, partial(self._outcomes, lambda _: job))
            unanswered = job.unanswered(dict.fromkeys(requests))
            while unanswered and goes_on():
                if not self._answer(self._joined(job, unanswered)):
                    raise ModelError(f"the backend left {len(unanswered)} requests unanswered")
                unanswered = job.unanswered(unanswered)

    def finish(self, job: Job) -> None:
        """Writes the job's last responses, and lets go of it."""
        if job in self._jobs:
            self._jobs.remove(job)
        try:
            if job.store:
                job.store.close()
        except OutputError as fault:
            logger.warning("%s: its last responses were not kept: %s", job.name, fault)

    def close(self, *, backend: bool = True) -> None:
        for job in [*self._jobs]:
            self.finish(job)
        if backend and "backend" in vars(self):
            self.backend.close()

    @cached_property
    def _meter(self) -> Meter:
        return Meter(self._budget, self._config.prices, self.identity)

    @cached_property
    def _editions(self) -> Editions:
        return Editions(self.identity.remote, self._config.stored_responses, self._meter)

    def _look_up(self, job: Job, requests: Sequence[Request]) -> None:
        if not requests:
            return
        new: dict[Request, None] = dict.fromkeys(requests)
        job.outcomes.update(new)
        found = job.store.find([*new], job.name) if job.store else {}
        for edition, responses in found.items():
            if not self.identity.remote:
                job.take_stored(responses)
            elif self._config.stored_responses != "refresh":
                job.unchecked.setdefault(edition, {}).update(responses)
        if may_be_asked := job.unanswered(new) if found else [*new]:
            self.backend.check(may_be_asked)
        stored = len(new) - len(may_be_asked)
        logger.info("%s: %d requests to run, %d stored", job.name, len(may_be_asked), stored)

    def _joined(self, job: Job, requests: Sequence[Request]) -> dict[Request, list[Job]]:
        """Each request's jobs. A task's last long replies would leave the batch nearly empty."""
        owners = {request: [job] for request in requests}
        may_end_early = self._config.stop_early or self._budget.cap is not None
        if may_end_early or not isinstance(requests[0], Generate):
            return owners
        joined = 0
        for other in self._jobs:
            generates = isinstance(next(iter(other.outcomes), None), Generate)
            if other is job or other.unchecked or other.failures or not generates:
                continue
            pending = other.pending
            if len(owners) + len(pending) > _JOINED_REQUESTS or joined >= _JOINED_TASKS:
                break
            joined += bool(pending)
            for request in pending:
                owners.setdefault(request, []).append(other)
        return owners

    def _answer(self, owners: Mapping[Request, Sequence[Job]]) -> bool:
        """Whether the backend gave any outcome."""
        edition, has_any = self._editions.current, False
        with closing(self._outcomes(lambda request: owners[request][0], [*owners])) as outcomes:
            for request, outcome in outcomes:
                for job in owners[request]:
                    job.take_new(request, outcome, edition)
                has_any = True
        return has_any

    def _outcomes(
        self, payer: Callable[[Request], Job], requests: Sequence[Request]
    ) -> Generator[tuple[Request, Outcome], None, None]:
        """Every call to the model passes through here."""
        meter, left = self._meter, len(requests)
        for batch in meter.affordable(requests):
            for index, outcome in self.backend.respond(batch):
                request, left = batch[index], left - 1
                if not isinstance(outcome, _OUTCOMES):
                    kind = type(outcome).__name__
                    raise ModelError(f"the backend gave {kind}, not a Reply, Likelihood or Failure")
                if isinstance(outcome, Likelihood) and math.isnan(outcome.logprob):
                    outcome = Failure("the log-likelihood is NaN")
                meter.charge(payer(request).account, request, outcome)
                yield request, outcome
                meter.check(has_more=left > 0)
