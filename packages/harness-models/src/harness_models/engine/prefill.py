"""Walks a prefix tree in chunks. Of what is behind it, it needs only the current path's cache."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from harness_models.engine.budget import MemoryLimits
from harness_models.engine.passes.attention import Layer
from harness_models.engine.passes.cache import Cache, gather
from harness_models.engine.passes.kernels import as_bias, merged
from harness_models.engine.passes.tree import Indices, PrefixTree, path_to

_MOST_BLOCKS_CLIMBED = 4


@attrs.frozen
class _Keys:
    where: Tensor | slice
    """Rows to gather, or slots that lie side by side."""
    bias: Tensor | None

    def read(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        if isinstance(self.where, slice):
            return keys[None, :, self.where], values[None, :, self.where], self.bias
        return gather(keys, self.where), gather(values, self.where), self.bias


@attrs.frozen
class _Block:
    """Neighbouring queries, and the keys that any of them can see."""

    queries: slice
    parts: Sequence[_Keys]

    def attend(self, layer: Layer, query: Tensor, keys: Tensor, values: Tensor) -> Any:
        """Takes and gives [key heads, queries, query heads of each, head size]."""
        rows, shape = query.flatten(1, 2)[None], query.shape[1:3]
        if len(self.parts) == 1 and layer.softcap is None and layer.sinks is None:
            inputs = self.parts[0].read(keys, values)
            return scaled_dot_product_attention(rows, *inputs, scale=layer.scale)[0].unflatten(
                1, shape
            )
        parts = [layer.part(rows, *part.read(keys, values)) for part in self.parts]
        outs, log_totals = (
            torch.cat(side).unflatten(2, shape) for side in zip(*parts, strict=True)
        )
        return merged(outs, log_totals, None if layer.sinks is None else layer.sinks[:, None])


class Prefill:
    def __init__(self, tree: PrefixTree, cache: Cache, budget: MemoryLimits) -> None:
        self._tree, self._cache, self._budget = tree, cache, budget
        self.start = self.end = 0
        self.tokens: Sequence[int] = []
        self.positions: Sequence[int] = []
        # Both list the chunk's ancestors, then the chunk.
        self._depths, self._slots = tree.depths[:0], np.empty(0, np.int64)
        self._blocks: dict[Any, tuple[Tensor, list[_Block]]] = {}

    @property
    def is_done(self) -> bool:
        return self.end == len(self._tree)

    def path_ahead(self) -> Indices:
        """The slots of the next chunk's ancestors."""
        depth = 0 if self.is_done else self._tree.depths[self.end]
        return self.path_to(self.end - 1)[:depth] if depth else self._slots[:0]

    def path_to(self, node: int) -> Indices:
        """The slots from the root to one of the chunk's nodes."""
        return self._slots[path_to(self._depths, self.positions[0] + node - self.start)]

    def advance(self, most: int) -> None:
        """Move on to the next chunk, of at most so many nodes, and take slots for it."""
        tree, budget, path = self._tree, self._budget, self.path_ahead()
        self.start = self.end
        self.end = tree.chunk_end(self.start, min(most, budget.chunk), budget.reads)
        depths = tree.depths[self.start : self.end]
        self._depths = np.concatenate([np.arange(len(path), dtype=np.int32), depths])
        self._slots = np.concatenate([path, self._cache.take(len(depths))])
        self.tokens, self.positions = tree.tokens[self.start : self.end].tolist(), depths.tolist()
        self._blocks = {}

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> None:
        # Query heads that share a key head become extra rows, so that keys are never repeated.
        query, out = (t.unflatten(1, (key.shape[1], -1)).transpose(0, 1) for t in (query, out))
        if (kind := (layer.rule, layer.window, query.shape)) not in self._blocks:
            own = torch.as_tensor(self._slots[self.positions[0] :], device=key.device)
            self._blocks[kind] = own, [self._block(layer, query, *ends) for ends in self._bounds()]
        own, blocks = self._blocks[kind]
        keys, values = self._cache.write(layer, own, key, value)
        for block in blocks:
            out[:, block.queries] = block.attend(layer, query[:, block.queries], keys, values)

    def _bounds(self) -> Iterator[tuple[int, int]]:
        """A block ends early where the tree climbs far, as all that it climbs would be masked."""
        first, size, depths = self.positions[0], self._budget.block, self._depths
        while first < len(depths):
            is_near = depths[first : first + size] > depths[first] - _MOST_BLOCKS_CLIMBED * size
            last = first + int(is_near.cumprod().sum())
            yield first, last
            first = last

    def _block(self, layer: Layer, query: Tensor, first: int, last: int) -> _Block:
        seen = np.concatenate([path_to(self._depths, first), np.arange(first + 1, last)])
        common = int(self._depths[first:last].min())
        # What is above all the queries needs no mask, so masks do not grow with a prompt's length.
        is_split = layer.is_causal and common >= self._budget.unmasked
        parts = [self._keys(seen[:common], query, None)] if is_split else []
        seen = seen[common if is_split else layer.first_seen(common) :]

        key_nodes, key_depths = torch.as_tensor(
            np.stack([seen, self._depths[seen]]), device=query.device
        )
        query_nodes, query_depths = (
            key_nodes[first - last :, None],
            key_depths[first - last :, None],
        )
        # A key's subtree ends at the first later node that is no deeper than it.
        ends_subtree = (query_nodes > key_nodes) & (query_depths <= key_depths)
        visible = (query_nodes >= key_nodes) & (ends_subtree.cumsum(0) == 0)
        visible = (visible & layer.sees(query_depths, key_depths)).repeat_interleave(
            query.shape[2], 0
        )
        parts.append(self._keys(seen, query, as_bias(visible, query)))
        return _Block(slice(first - self.positions[0], last - self.positions[0]), parts)

    def _keys(self, nodes: Indices, query: Tensor, bias: Tensor | None) -> _Keys:
        slots = self._slots[nodes]
        if (np.diff(slots) == 1).all():
            return _Keys(slice(int(slots[0]), int(slots[-1]) + 1), bias)
        return _Keys(
            self._cache.rows(len(query), torch.as_tensor(slots, device=query.device)[None]), bias
        )
