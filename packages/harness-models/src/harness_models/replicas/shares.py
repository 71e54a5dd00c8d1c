"""Divides requests among replicas so that a shared prefix is computed by one of them."""

import os
from collections.abc import Sequence

from harness_models.protocol.requests import Generate, Request, ScoreContinuation

SHARES_EACH = 4  # For each copy of a model. More even out their speeds; fewer make fuller batches.


def split_by_prefix(requests: Sequence[Request], count: int) -> list[list[int]]:
    """At most `count` lists of indices, alike in size, and none of them empty."""
    prompts = [_prompt(request) for request in requests]
    order = sorted(range(len(prompts)), key=prompts.__getitem__)
    # The choices of one question are never parted.
    cuts = [at for at in range(1, len(order)) if prompts[order[at - 1]] != prompts[order[at]]]

    def cost(at: int, ideal: float) -> tuple[int, float]:
        neighbours = [prompts[order[at - 1]], prompts[order[at]]]
        return len(os.path.commonprefix(neighbours)), abs(at - ideal)  # noqa: RUF071

    size = len(order) / count
    near: dict[int, list[int]] = {}
    for at in cuts:
        near.setdefault(round(at / size), []).append(at)
    chosen = [
        min(options, key=lambda at: cost(at, number * size))
        for number, options in near.items()
        if 0 < number < count
    ]
    bounds = zip([0, *chosen], [*chosen, len(order)], strict=True)
    return [order[start:end] for start, end in bounds if start < end]


def _prompt(request: Request) -> str:
    if isinstance(request, Generate):
        return str(request.prompt)
    return request.context if isinstance(request, ScoreContinuation) else request.text
