"""Which of the responses stored from a server its present model gave.

A server can change its model and keep its name. So each stored response carries an edition, which
stands for one model. An edition is used only once the server has repeated a sample of it.
"""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial

from harness_config import ConfigError, TaskError
from harness_models import Failure, Request
from harness_runner.evaluation.asking import drift
from harness_runner.evaluation.asking.jobs import Job, Outcome
from harness_runner.evaluation.asking.spending import Meter, SpendingCapError

Send = Callable[[Sequence[Request]], Iterable[tuple[Request, Outcome]]]
_SHARE_OF_A_CAP = 0.2  # What a round of the check may take, so that a capped run gets on.
_WAYS_ON = "Raise it, or set stored_responses to `reuse` if the server has the same model"
logger = logging.getLogger(__name__)


class Editions:
    def __init__(self, is_remote: bool, policy: str, meter: Meter) -> None:
        """`policy` is the setting stored_responses."""
        self.current = datetime.now(UTC).isoformat() if is_remote else ""
        """The edition of new responses. A later one sorts after an earlier."""
        self._policy, self._meter = policy, meter
        self._is_served: dict[str, bool] = {}
        # What the check has asked once, and twice. It pays for each only once.
        self._asked: tuple[dict[Request, Outcome], ...] = ({}, {})

    def check(self, job: Job, jobs: Sequence[Job], send: Send) -> None:
        """Gives the job the stored responses that hold. All the jobs share each edition's check."""
        holders = Counter(request for stored in job.unchecked.values() for request in stored)
        is_trusted = self._policy == "reuse" and max(holders.values()) == 1
        for edition in sorted(job.unchecked, reverse=True):
            stored = job.unchecked[edition]
            wanted = {request: stored[request] for request in job.unanswered(stored)}
            if wanted and (is_trusted or self._holds(edition, job, jobs, send)):
                job.take_stored(wanted)
        job.unchecked.clear()
        if outdated := job.unanswered(holders):
            message = "%s: the server does not repeat its stored responses, so it is asked anew"
            logger.warning(message, job.name)
        for request in (request for request in outdated if request in self._asked[0]):
            job.take_new(request, self._asked[0][request], self.current)

    def _holds(self, edition: str, job: Job, jobs: Sequence[Job], send: Send) -> bool:
        if edition in self._is_served:
            return self._is_served[edition]
        pooled = [*{r: v for j in jobs for r, v in j.unchecked.get(edition, {}).items()}.items()]
        stored = dict(random.Random(0).sample(pooled, len(pooled)))
        ask, ask_again = (partial(self._ask, job, send, asked) for asked in self._asked)
        within_cap = self._meter.calls_within_cap(pooled[: drift.LARGEST_ROUND])
        if within_cap <= min(len(stored), drift.SMALLEST_ROUND):
            raise SpendingCapError(f"would all go on checking stored responses. {_WAYS_ON}")
        finding = drift.find_drift(stored, ask, ask_again, _SHARE_OF_A_CAP * within_cap)
        if finding == "too noisy" and self._policy != "reuse":
            raise ConfigError(
                f"the server's responses vary too much to tell whether its model gave the"
                f" {len(stored)} that are stored for {job.name}. Set it to `reuse` if the model"
                " is the same, or to `refresh` to ask anew",
                key="stored_responses",
            )
        holds = finding != "changed"
        if len(stored) >= drift.SMALLEST_ROUND:  # Fewer vouch only for themselves.
            self._is_served[edition] = holds
            self.current = edition if holds else self.current
        return holds

    def _ask(
        self, job: Job, send: Send, asked: dict[Request, Outcome], requests: Sequence[Request]
    ) -> drift.Outcomes:
        try:
            asked.update(send([request for request in requests if request not in asked]))
        except SpendingCapError:
            problem = f"was spent while checking stored responses. {_WAYS_ON}"
            raise SpendingCapError(problem) from None
        outcomes = {request: asked[request] for request in requests if request in asked}
        reasons = [one.reason for one in outcomes.values() if isinstance(one, Failure)]
        if asked is self._asked[0] and len(reasons) == len(requests):
            problem = f"its stored responses cannot be checked against the server: {reasons[0]}"
            raise TaskError(problem, key=job.name)
        return outcomes
