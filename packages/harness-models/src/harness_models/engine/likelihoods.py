"""Log-likelihoods, from the logits of any path, and the engine's pass over a prefix tree."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness_models.engine.budget import MemoryLimits
from harness_models.engine.logits import read_targets
from harness_models.engine.passes.cache import Cache
from harness_models.engine.passes.forward import PackedModel
from harness_models.engine.passes.tree import Indices, PrefixTree
from harness_models.engine.prefill import Prefill
from harness_models.tokens.backend import Scored
from harness_models.tokens.jobs import ScoreJob
from harness_models.tokens.tokenizer import Tokens


class Reads(NamedTuple):
    """One pass's logits. Sequence `readers[i]` has row `rows[i]` at `positions[i]`."""

    logits: Tensor
    rows: Indices
    readers: Indices
    positions: Indices


Passes = Callable[[Sequence[Tokens], Sequence[int], MemoryLimits], Iterator[Reads]]
"""Gives the logits of each sequence's last so many positions."""


@torch.inference_mode()
def score(
    passes: Passes, path: str, jobs: Sequence[ScoreJob], budget: MemoryLimits
) -> Iterator[tuple[int, Scored]]:
    lengths = [len(job.continuation) for job in jobs]
    targets = np.concatenate([job.continuation for job in jobs]).astype(np.int64)
    offsets = np.cumsum(lengths) - [len(job.tokens) - 1 for job in jobs]
    unread, totals, greedy = np.array(lengths), np.zeros(len(jobs)), np.ones(len(jobs), bool)
    for logits, rows, readers, positions in passes([j.tokens[:-1] for j in jobs], lengths, budget):
        logprobs, is_best = read_targets(logits, rows, targets[offsets[readers] + positions])
        del logits  # Before the next pass makes as many.
        np.add.at(totals, readers, logprobs)
        np.logical_and.at(greedy, readers, is_best)
        np.subtract.at(unread, readers, 1)
        for index in np.unique(readers[unread[readers] == 0]).tolist():
            yield index, Scored(float(totals[index]), bool(greedy[index]), path)


def tree_passes(
    model: PackedModel, sequences: Sequence[Tokens], counts: Sequence[int], budget: MemoryLimits
) -> Iterator[Reads]:
    tree = PrefixTree(sequences, counts)
    cache = Cache(min(tree.height + budget.chunk, len(tree)))
    prefill = Prefill(tree, cache, budget)
    with model.attached():
        while not prefill.is_done:
            cache.keep_only([prefill.path_ahead()])
            prefill.advance(cache.free)
            reads = tree.reads_in(prefill.start, prefill.end)
            nodes, rows = np.unique(tree.read_nodes[reads], return_inverse=True)
            yield Reads(
                model.forward([prefill], (nodes - prefill.start).tolist()),
                rows,
                tree.readers[reads],
                tree.depths[nodes][rows].astype(np.int64),
            )
