"""Whether a server still gives the responses that were stored from it.

Some stored requests are asked again. One that comes back different is asked a second time, and
that response sides with the nearer of the other two. If the server is only noisy, all three are
draws from one model, so it sides with each equally often. A new model sides with itself.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Literal

import attrs

from harness_models import Failure, Generate, Likelihood, Reply, Request, Response, read_reply

Outcomes = Mapping[Request, Response | Failure]
Ask = Callable[[Sequence[Request]], Outcomes]
Finding = Literal["same", "changed", "too noisy"]

SMALLEST_ROUND, LARGEST_ROUND = 16, 32
"""Requests in a round. One-letter replies need many, as two models often pick the same."""
_ROUNDING = 1e-3
_UNRELATED = 0.5
_MOST_NOISE = 1 / 3
_WORD = re.compile(r" ?\w+|.", re.ASCII | re.DOTALL)


def find_drift(
    stored: Mapping[Request, Response], ask: Ask, ask_again: Ask, affordable: float = math.inf
) -> Finding:
    """Asks in the order of `stored`, round by round, until the evidence is clear."""
    requests, tally = list(stored), _Tally()
    size = int(max(SMALLEST_ROUND, min(LARGEST_ROUND, len(requests) // 3, affordable)))
    for start in range(0, len(requests), size):
        first = _read(ask(requests[start : start + size]))
        old = _read({request: stored[request] for request in first})
        gaps = {request: distance(old[request], first[request]) for request in first}
        tally.gaps += gaps.values()
        second = _read(ask_again([request for request, gap in gaps.items() if gap]))
        for request, response in second.items():
            tally.add(distance(old[request], response), distance(first[request], response))
        if finding := tally.finding():
            return finding
    return "changed"  # Every request now has a new response, so a doubt costs nothing more.


def _read(responses: Outcomes) -> Outcomes:
    """Answers are compared, since a model's reasoning varies far more."""
    return {
        request: read_reply(response, request.decoding.until)
        if isinstance(request, Generate) and isinstance(response, Reply)
        else response
        for request, response in responses.items()
    }


def distance(one: Response | Failure, other: Response | Failure) -> float:
    """From 0, the same, to 1, unrelated. To refuse what it once answered is a change too."""
    if isinstance(one, Failure) or isinstance(other, Failure):
        return float(type(one) is not type(other))
    if isinstance(one, Reply) and isinstance(other, Reply):
        if one.text == other.text:
            return 0.0
        words = SequenceMatcher(None, _WORD.findall(one.text), _WORD.findall(other.text))
        return max(1 - words.quick_ratio(), _ROUNDING)
    assert isinstance(one, Likelihood) and isinstance(other, Likelihood)
    if math.isclose(one.logprob, other.logprob, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
        return 0.0
    gap = abs(one.logprob - other.logprob)
    return 1.0 if math.isinf(gap) else gap / max(1, gap, abs(one.logprob), abs(other.logprob))


@attrs.define
class _Tally:
    gaps: list[float] = attrs.field(factory=list)
    """From each stored response to the first new one."""
    with_stored: int = 0
    with_new: int = 0
    with_neither: int = 0
    to_stored: float = 0.0
    to_new: float = 0.0

    def add(self, to_stored: float, to_new: float) -> None:
        self.to_stored += to_stored
        self.to_new += to_new
        self.with_stored += to_stored < to_new
        self.with_new += to_new < to_stored
        self.with_neither += to_new == to_stored > _UNRELATED

    def finding(self) -> Finding | None:
        stored, new = self.with_stored, self.with_new
        if abs(new - stored) > 3 * math.sqrt(new + stored):  # Standard errors of a sign test.
            return "changed"
        if sum(self.gaps) > _MOST_NOISE * len(self.gaps):
            return "too noisy" if sum(map(bool, self.gaps)) >= LARGEST_ROUND else None
        is_even = new + self.with_neither <= 1.5 * stored and stored <= 1.5 * new + 1
        return "same" if is_even and self.to_stored <= 1.25 * self.to_new else None
