"""Counts what each call costs, and stops at `max_cost`."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import attrs

from harness_config import ConfigError, HarnessError, estimate_tokens
from harness_models import (
    Bill,
    Failure,
    Generate,
    Likelihood,
    ModelIdentity,
    Reply,
    Request,
    Response,
    estimate_prompt_tokens,
)
from harness_runner.results.costs import Cost, price_of

_MOST_TOKENS_PER_ESTIMATED = 4  # A token is a byte at the least.


class SpendingCapError(HarnessError):
    """The run has reached `max_cost`. That ends a sweep too."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem, key="max_cost")


@attrs.define
class Budget:
    """What one command may spend, over its tasks, its roles and all the runs of its sweep."""

    cap: float | None
    spent: float = 0.0


@attrs.define
class Account:
    """What one job has spent."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    is_estimated: bool = False
    is_uncounted: bool = False
    """Some calls were a program's that gave no count of its tokens, so the cost is unknown."""
    money: float | None = None
    milliseconds: Counter[int] = attrs.field(factory=Counter)

    def cost(self) -> Cost:
        known = not self.is_uncounted
        return Cost(
            requests=self.calls,
            prompt_tokens=self.prompt_tokens if known else 0,
            reply_tokens=self.reply_tokens if known else 0,
            is_estimated=self.is_estimated,
            money=self.money if known else None,
            milliseconds=dict(self.milliseconds),
        )


class Meter:
    """Charges one model's calls to the budget."""

    def __init__(
        self, budget: Budget, prices: Mapping[str, float] | None, model: ModelIdentity
    ) -> None:
        self._budget, self._prices, self._model = budget, prices, model
        self._dearest: float | None = None
        self._uncapped: str | None = None

    def charge(self, account: Account, request: Request, outcome: Response | Failure) -> None:
        bill = _bill_of(outcome)
        if not bill.calls:
            return
        if not bill.prompt_tokens and self._model.is_program:
            account.is_uncounted = True
        elif not bill.prompt_tokens:
            bill, account.is_estimated = _estimated(bill, request, outcome), True
        account.calls += bill.calls
        account.prompt_tokens += bill.prompt_tokens
        account.reply_tokens += bill.reply_tokens
        if not isinstance(outcome, Failure) and outcome.seconds is not None:
            account.milliseconds[int(float(f"{outcome.seconds * 1000:.3g}"))] += 1
        if self._prices:
            money = price_of(bill.prompt_tokens, bill.reply_tokens, self._prices)
            account.money = (account.money or 0) + money
            self._budget.spent += money
            self._dearest = max(self._dearest or 0, money)
        if self._model.is_program and self._budget.cap is not None:
            self._uncapped = self._why_uncapped(bill)

    def check(self, *, has_more: bool) -> None:
        """Stops a batch that has passed the cap, or a program whose spending the cap cannot see."""
        if self._uncapped:
            raise ConfigError(self._uncapped, key="max_cost")
        if has_more and self._budget.cap is not None and self._budget.spent > self._budget.cap:
            raise self._stopped()

    def affordable(self, requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
        """Batches that fit the cap even at their longest, so that no call in flight is wasted.

        When none does, requests go singly, while the dearest so far would still fit.
        """
        budget, prices, start = self._budget, self._prices, 0
        if budget.cap is None or not prices or not any(prices.values()):
            yield from [requests] if requests else []
            return
        while start < len(requests):
            left, end = budget.cap - budget.spent, start
            if left <= 0 or left < (self._dearest or 0):
                raise self._stopped()
            while (
                end < len(requests) and (left := left - self._at_most(requests[end], prices)) >= 0
            ):
                end += 1
            yield requests[start : max(end, start + 1)]
            start = max(end, start + 1)

    def calls_within_cap(self, past: Sequence[tuple[Request, Response]]) -> float:
        """How many calls like these fit the cap."""
        if self._budget.cap is None or not self._prices:
            return math.inf
        bills = [_estimated(_bill_of(response), request, response) for request, response in past]
        money = sum(price_of(b.prompt_tokens, b.reply_tokens, self._prices) for b in bills)
        return self._budget.cap * len(past) / money if money else math.inf

    def _stopped(self) -> SpendingCapError:
        way_on = "The same command resumes the run"
        if "run" in self._model.fingerprint:
            way_on = f"{self._model.name} has no `revision`, so another run would start afresh"
        budget = self._budget
        return SpendingCapError(
            f"stopped after spending {budget.spent:.4g}, of {budget.cap:g}. {way_on}"
        )

    def _at_most(self, request: Request, prices: Mapping[str, float]) -> float:
        if self._dearest is None:  # One call first shows how the model counts.
            return math.inf
        read = _MOST_TOKENS_PER_ESTIMATED * estimate_prompt_tokens(request)
        written = request.decoding.max_tokens if isinstance(request, Generate) else 0
        return max(price_of(read, written, prices), self._dearest)

    def _why_uncapped(self, bill: Bill) -> str | None:
        name = self._model.name
        if not self._prices:
            return f"{name} counts its tokens, so it needs prices" if bill.prompt_tokens else None
        if not bill.prompt_tokens and any(self._prices.values()):
            usage = '{"text": ..., "usage": {"prompt_tokens": ..., "completion_tokens": ...}}'
            return f"only {name} knows what it spends, so it must return {usage}"
        return None


def _bill_of(outcome: Response | Failure) -> Bill:
    if isinstance(outcome, Likelihood):
        return Bill(1, outcome.prompt_tokens + outcome.reply_tokens)
    if isinstance(outcome, Reply) and outcome.bill is None:
        return Bill(1, outcome.prompt_tokens, outcome.reply_tokens)
    return outcome.bill or Bill()


def _estimated(bill: Bill, request: Request, outcome: Response | Failure) -> Bill:
    """The bill with tokens guessed from the text, where the model did not count them."""
    if bill.prompt_tokens:
        return bill
    text = (outcome.reasoning or "") + outcome.text if isinstance(outcome, Reply) else ""
    written = bill.reply_tokens or bill.calls * estimate_tokens(text)
    return Bill(bill.calls, bill.calls * estimate_prompt_tokens(request), written)
