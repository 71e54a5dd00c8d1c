"""Walks a prefix tree in chunks, keeping keys and values only for the current path."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from harness_models.engine.attention import Layer, as_bias
from harness_models.engine.budget import Budget
from harness_models.engine.tree import Indices, PrefixTree, path_to

LayerCaches = list[tuple[Tensor, Tensor]]


@attrs.frozen
class _Block:
    """Neighbouring queries, and the slots that any of them can see."""

    rows: slice
    slots: Tensor | slice
    bias: Tensor


class Prefill:
    """The cache holds the chunk's ancestors, then the chunk: [slots, heads, head size] a layer."""

    def __init__(self, tree: PrefixTree, budget: Budget) -> None:
        self.tree, self._budget = tree, budget
        self.start = self.end = 0
        self.tokens: Sequence[int] = []
        self.positions: Sequence[int] = []
        self.caches: LayerCaches = []
        self._depths = tree.depths[:0]
        self._blocks: dict[Any, list[_Block]] = {}

    def advance(self, limit: int | None = None) -> None:
        """Move on to the next chunk, which ends before node `limit` at the latest."""
        tree, budget = self.tree, self._budget
        self.start = self.end
        self.end = min(tree.chunk_end(self.start, budget.chunk, budget.reads), limit or len(tree))
        depths = tree.depths[self.start : self.end]
        self._keep_path(int(depths[0]))
        self._depths = np.concatenate([np.arange(depths[0], dtype=np.int32), depths])
        self.tokens, self.positions = tree.tokens[self.start : self.end].tolist(), depths.tolist()
        self._blocks = {}

    def slots_to(self, node: int) -> Indices:
        """Where the path to one of the chunk's nodes lies in the cache."""
        return path_to(self._depths, self.positions[0] + node - self.start)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> None:
        if layer.index == len(self.caches):
            slots = min(self.tree.height + self._budget.chunk, len(self.tree))
            empty = [new.new_empty(slots, *new.shape[1:]) for new in (key, value)]
            self.caches.append((empty[0], empty[1]))
        caches = self.caches[layer.index]
        for cache, new in zip(caches, (key, value), strict=True):
            cache[self.positions[0] : len(self._depths)] = new

        # Query heads that share a key head become extra rows, so that keys are never repeated.
        query, out = (t.unflatten(1, (key.shape[1], -1)).transpose(0, 1) for t in (query, out))
        if layer.rule not in self._blocks:
            self._blocks[layer.rule] = self._plan_blocks(layer, query)
        for block in self._blocks[layer.rule]:
            keys, values = (_take(cache, block.slots).transpose(0, 1)[None] for cache in caches)
            rows = query[:, block.rows]
            result = layer.attend(rows.flatten(1, 2)[None], keys, values, block.bias)
            out[:, block.rows] = result[0].unflatten(1, rows.shape[1:3])

    def _keep_path(self, length: int) -> None:
        if length == 0:
            return
        path = path_to(self._depths, len(self._depths) - 1)[:length]
        in_place = int((path == np.arange(length)).sum())
        if in_place < length:
            moved = torch.as_tensor(path[in_place:], device=self.caches[0][0].device)
            for caches in self.caches:
                for cache in caches:
                    cache[in_place:length] = cache.index_select(0, moved)

    def _plan_blocks(self, layer: Layer, query: Tensor) -> list[_Block]:
        offset, size, device = self.positions[0], self._budget.block, query.device
        depths = torch.as_tensor(self._depths, device=device)
        blocks = []
        for first in range(offset, len(depths), size):
            last = min(first + size, len(depths))
            seen = np.concatenate([path_to(self._depths, first), np.arange(first + 1, last)])
            slots = torch.as_tensor(seen, device=device)
            query_slots = slots[first - last :, None]
            query_depths, key_depths = depths[first:last], depths[slots]
            # A key's subtree ends at the first later node that is no deeper than it.
            ends_subtree = (query_slots > slots) & (query_depths[:, None] <= key_depths)
            visible = (query_slots >= slots) & (ends_subtree.cumsum(0) == 0)
            bias = as_bias(visible & layer.sees(query_depths, key_depths), query)
            contiguous = seen[-1] - seen[0] + 1 == len(seen)
            blocks.append(
                _Block(
                    slice(first - offset, last - offset),
                    slice(int(seen[0]), last) if contiguous else slots,
                    bias.repeat_interleave(query.shape[2], dim=0),
                )
            )
        return blocks


def _take(cache: Tensor, slots: Tensor | slice) -> Tensor:
    return cache[slots] if isinstance(slots, slice) else cache.index_select(0, slots)
