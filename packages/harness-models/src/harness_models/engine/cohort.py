"""Sequences of similar length that decode together, reading their cache in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness_models.engine.attention import Layer, as_bias
from harness_models.engine.prefill import LayerCaches
from harness_models.engine.tree import Indices


class Cohort:
    """A layer's cache is [rows, heads, columns, head size]. All rows end at the same column."""

    def __init__(self, source: LayerCaches, paths: Sequence[Indices], room: int) -> None:
        """Copy each path out of a prefill's cache, and leave room for more tokens."""
        self.column = max(map(len, paths))
        self.tokens: Sequence[int] = []
        self.positions: Sequence[int] = [len(path) for path in paths]
        self._biases: dict[Any, Tensor] = {}
        # Padding repeats slot 0: masked or not, it has to be finite.
        slots = np.zeros((len(paths), 1, self.column + room), np.int64)
        for row, path in zip(slots, paths, strict=True):
            row[0, self.column - len(path) : self.column] = path
        on_device = torch.as_tensor(slots, device=source[0][0].device)

        def gather(cache: Tensor) -> Tensor:
            heads = torch.arange(cache.shape[1], device=cache.device)[:, None]
            index = on_device * len(heads) + heads
            return cache.flatten(0, 1).index_select(0, index.flatten()).view(*index.shape, -1)

        self._caches = [(gather(keys), gather(values)) for keys, values in source]

    @property
    def slots(self) -> int:
        rows, _, columns, _ = self._caches[0][0].shape
        return rows * columns

    @property
    def is_full(self) -> bool:
        return self.column == self._caches[0][0].shape[2]

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> None:
        rows, heads, _ = key.shape
        keys, values = (cache[:rows, :, : self.column + 1] for cache in self._caches[layer.index])
        keys[:, :, -1], values[:, :, -1] = key, value
        if layer.rule not in self._biases:
            self._biases[layer.rule] = self._bias(layer, query)
        query = query.unflatten(1, (heads, -1))
        out.copy_(layer.attend(query, keys, values, self._biases[layer.rule]).flatten(1, 2))

    def advance(self, keep: Sequence[int]) -> list[int]:
        """After a step, drop all but these rows. Returns the old number of each new row."""
        kept = set(keep)
        holes = [row for row in range(len(keep)) if row not in kept]
        movers = [row for row in keep if row >= len(keep)]
        if holes:
            to, source = torch.tensor([holes, movers], device=self._caches[0][0].device)
            for caches in self._caches:
                for cache in caches:
                    cache.index_copy_(0, to, cache.index_select(0, source))
        moved = dict(zip(holes, movers, strict=True))
        order = [moved.get(row, row) for row in range(len(keep))]
        self.positions = [self.positions[row] + 1 for row in order]
        self.column += 1
        self._biases = {}
        return order

    def grow(self, rows: int, room: int) -> None:
        """Keep the first rows, and give them room for more tokens."""
        self.positions = self.positions[:rows]
        used = slice(self.column - max(self.positions), self.column)
        self.column = max(self.positions)
        for index, caches in enumerate(self._caches):
            keys, values = (_with_room(cache[:rows, :, used], room) for cache in caches)
            self._caches[index] = keys, values

    def _bias(self, layer: Layer, query: Tensor) -> Tensor:
        positions = torch.tensor(self.positions, device=query.device)
        key_positions = positions[:, None] + torch.arange(-self.column, 1, device=query.device)
        visible = (key_positions >= 0) & layer.sees(positions, key_positions)
        return as_bias(visible, query)[:, None, None]


def _with_room(cache: Tensor, room: int) -> Tensor:
    rows, heads, columns, size = cache.shape
    grown = cache.new_empty(rows, heads, columns + room, size)
    grown[:, :, :columns] = cache
    return grown
