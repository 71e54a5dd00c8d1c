"""One task's dealings with the model of one role."""

from collections.abc import Callable, Iterable

import attrs

from harness_config import HarnessError
from harness_models import Failure, Request, Response
from harness_runner.evaluation.asking.spending import Account
from harness_runner.storage.responses import Responses, ResponseStore

Outcome = Response | Failure
Watcher = Callable[[Request, Outcome], None]


@attrs.define(eq=False)
class Job:
    """Holds the task's responses for as long as the task needs them. Its asker fills it in."""

    name: str
    store: ResponseStore | None
    watcher: Watcher = lambda request, outcome: None
    outcomes: dict[Request, Outcome | None] = attrs.field(factory=dict)
    """For each request so far. None while it is unanswered."""
    failures: dict[Request, str] = attrs.field(factory=dict)
    """Why each of these requests got no answer."""
    stored: set[Request] = attrs.field(factory=set)
    """The requests that an earlier run answered."""
    unchecked: dict[str, Responses] = attrs.field(factory=dict)
    """By edition, what is stored from a server that has yet to show that it is the same."""
    fault: HarnessError | None = None
    """What a task's code was told when it asked. The code may have caught it, but it stands."""
    account: Account = attrs.field(factory=Account)

    @property
    def pending(self) -> list[Request]:
        """The requests for which the model must be asked, unless a check adds to them."""
        unanswered = self.unanswered(self.outcomes)
        hoped_for = {request for responses in self.unchecked.values() for request in responses}
        return [r for r in unanswered if r not in hoped_for] if hoped_for else unanswered

    def unanswered(self, requests: Iterable[Request]) -> list[Request]:
        outcomes = self.outcomes
        return [request for request in requests if outcomes[request] is None]

    def raise_fault(self) -> None:
        if self.fault:
            raise self.fault

    def take_stored(self, responses: Responses) -> None:
        self.outcomes.update(responses)
        self.stored.update(responses)

    def take_new(self, request: Request, outcome: Outcome, edition: str) -> None:
        self.outcomes[request] = outcome
        if isinstance(outcome, Failure):
            self.failures[request] = outcome.reason
        elif self.store:
            self.store.add(request, outcome, edition)
        self.watcher(request, outcome)
