"""One more token for each of some sequences of similar length."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness_models.engine.attention import Layer, as_bias
from harness_models.engine.cache import Cache, gather
from harness_models.engine.tree import Indices


class Decode:
    def __init__(self, cache: Cache, tokens: Sequence[int], paths: Sequence[Indices]) -> None:
        """A path is a sequence's slots. The last is for its new token."""
        self._cache, self.tokens = cache, tokens
        self.positions: Sequence[int] = [len(path) - 1 for path in paths]
        self._padded = np.empty((len(paths), max(map(len, paths))), np.int64)
        for row, path in zip(self._padded, paths, strict=True):
            # Padding repeats the new token's slot: masked or not, it has to be finite.
            row[: len(path)], row[len(path) :] = path, path[-1]
        self._plans: dict[Any, tuple[Tensor, Tensor, Tensor]] = {}

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> None:
        query = query.unflatten(1, (key.shape[1], -1))
        if (kind := (layer.rule, query.shape)) not in self._plans:
            self._plans[kind] = self._plan(layer, query)
        own, where, bias = self._plans[kind]
        keys, values = self._cache.write(layer, own, key, value)
        if where.is_sparse_csr:
            result = _attend_in_place(layer, query, keys, values, where, bias)
        else:
            result = layer.attend(query, gather(keys, where), gather(values, where), bias)
        out.copy_(result.reshape(out.shape))

    def _plan(self, layer: Layer, query: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The new tokens' slots, where each query's keys are, and its mask."""
        slots, heads = torch.as_tensor(self._padded, device=query.device), query.shape[1]
        where = self._cache.rows(heads, slots)
        if query.is_cpu and query.dtype == torch.float32:
            where = _pattern(where, query, heads * self._cache.size)
        positions = torch.tensor(self.positions, device=query.device)
        key_positions = torch.arange(slots.shape[1], device=query.device)
        visible = (key_positions <= positions[:, None]) & layer.sees(positions, key_positions)
        return slots[:, -1], where, as_bias(visible, query)[:, None, None]


def _pattern(rows: Tensor, query: Tensor, width: int) -> Tensor:
    """A sparse matrix with a row for each query head, and an entry for each key that it reads."""
    columns = rows[:, :, None].expand(*query.shape[:3], -1).flatten()
    starts = torch.arange(0, len(columns) + 1, rows.shape[-1])
    size = len(starts) - 1, width
    with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
        return torch.sparse_csr_tensor(
            starts, columns, torch.zeros(len(columns)), size, check_invariants=False
        )


def _attend_in_place(
    layer: Layer, query: Tensor, keys: Tensor, values: Tensor, pattern: Tensor, bias: Tensor
) -> Tensor:
    """Both products read the cache where it lies, twice as fast as the CPU's fused kernel."""
    products = torch.sparse.sampled_addmm(pattern, query.flatten(0, 2), keys.flatten(0, 1).T)
    weights = layer.weights(products.values().view(*query.shape[:3], -1), query, bias)
    return torch.nn.functional.embedding_bag(
        pattern.col_indices(),
        values.flatten(0, 1),
        pattern.crow_indices(),
        mode="sum",
        per_sample_weights=weights.flatten(),
        include_last_offset=True,
    )
