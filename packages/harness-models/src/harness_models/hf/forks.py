"""Scoring through a causal model's own forward, forking its own cache where prefixes are shared."""

import copy
import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from harness_models.engine.budget import MemoryLimits
from harness_models.engine.likelihoods import Reads
from harness_models.engine.passes.tree import Branch, Branches, Indices
from harness_models.engine.trial import FAILURES, Reference, trial_tokens
from harness_models.tokens.tokenizer import Tokens

_WORTH_SHARING = 8  # A shorter prefix saves less than its own pass costs.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # By release and by model.
_CACHED_CHUNKS = 8  # Each row has its own copy of the cache, so their lengths are bounded too.


class _Batch(NamedTuple):
    """Branches that start at one position, and the row of the cache that each continues."""

    cache: dict[str, Any]
    start: int
    branches: Sequence[Branch]
    parents: Sequence[int]


@attrs.frozen
class OwnPasses:
    model: Any
    forks: bool
    """Otherwise each distinct sequence runs whole, in one pass."""
    pads: bool
    """Whether tokens that follow a sequence leave its results alone."""
    narrows: bool = True
    """Whether the output head may be given only the positions that are read."""

    def __call__(
        self, sequences: Sequence[Tokens], counts: Sequence[int], budget: MemoryLimits
    ) -> Iterator[Reads]:
        return _Walk(self, sequences, counts, budget).run()

    @torch.inference_mode()
    def passes_trial(self) -> bool:
        """Chunks, nested forks, padding and single tokens must give a plain pass's logits."""
        tokens = np.tile(np.arange(11, 31, dtype=np.int32), (4, 1))
        tokens[2:, 9:] += np.arange(1, 12)
        tokens[1::2, 17:] += np.arange(1, 4)
        tokens = trial_tokens(self.model, tokens)
        sequences = [row[:length] for row, length in zip(tokens, (20, 18, 19, 20), strict=True)]
        expected = [Reference.of(self.model, sequence[None], last=2) for sequence in sequences]
        found = [torch.full_like(one.logits, torch.nan) for one in expected]
        try:
            for budget in (MemoryLimits(80, 1, 80, 16, 1), MemoryLimits(6, 1, 6, 16, 1))[
                : 1 + self.forks
            ]:
                for logits, *reads in self(sequences, [2] * 4, budget):
                    for row, reader, position in zip(*reads, strict=True):
                        found[reader][position - len(sequences[reader])] = logits[row]
                if not all(map(Reference.agrees, expected, found)):
                    return False
        except FAILURES:
            return False
        return True


class _Walk:
    def __init__(
        self,
        how: OwnPasses,
        sequences: Sequence[Tokens],
        counts: Sequence[int],
        budget: MemoryLimits,
    ) -> None:
        self._how, self._budget, self._tree = how, budget, Branches(sequences)
        self._order = np.array(self._tree.order)
        self._firsts = self._tree.lengths - np.array(counts)[self._order]
        """In sorted order, the first position that each sequence reads."""

    def run(self) -> Iterator[Reads]:
        # The shortest first: dynamic RoPE keeps the scale of the longest input so far.
        pending = [*self._batches({}, 0, [range(len(self._order))])][::-1]
        while pending:
            cache, start, branches, parents = pending.pop()
            cache, end = self._forked(cache, parents), max(branch.end for branch in branches)
            while start < end:
                stop = self._chunk_end(branches, start, end)
                keeps_cache = bool(cache) or stop < end or branches[0].goes_on
                yield self._pass(branches, start, stop, cache, keeps_cache)
                start = stop
            if branches[0].goes_on:
                pending += self._batches(cache, end, [branch.members for branch in branches])

    def _batches(
        self, cache: dict[str, Any], start: int, rows: Sequence[range]
    ) -> Iterator[_Batch]:
        """Padding would enter a recurrent state, so branches that go on must be equally long."""
        least = _WORTH_SHARING if self._how.forks else sys.maxsize // 2
        found = [
            (branch, parent)
            for parent, members in enumerate(rows)
            for branch in self._tree.split(members, start, least)
        ]
        found.sort(key=lambda pair: (pair[0].goes_on, pair[0].end))
        budget, most_rows = self._budget, max(1, self._budget.rows // (4 if cache else 1))

        def kind(pair: tuple[Branch, int]) -> tuple[bool, int]:
            branch = pair[0]
            return branch.goes_on, branch.end if branch.goes_on or not self._how.pads else 0

        for _, alike in itertools.groupby(found, kind):
            batch: list[tuple[Branch, int]] = []
            reads = 0
            for branch, parent in alike:
                own, size = branch.end - max(start, self._first_read(branch)), len(batch) + 1
                if batch and (
                    size > most_rows
                    or size * (branch.end - start) > budget.chunk
                    or size * branch.end > _CACHED_CHUNKS * budget.chunk
                    or reads + own > budget.reads
                ):
                    yield _Batch(cache, start, *zip(*batch, strict=True))
                    batch, reads = [], 0
                batch.append((branch, parent))
                reads += max(own, 0)
            yield _Batch(cache, start, *zip(*batch, strict=True))

    def _first_read(self, branch: Branch) -> int:
        return int(self._firsts[branch.members.start : branch.members.stop].min())

    def _chunk_end(self, branches: Sequence[Branch], start: int, end: int) -> int:
        if len(branches) > 1 or not self._how.forks:
            return end
        first_read = max(start, self._first_read(branches[0]))
        return min(end, start + self._budget.chunk, first_read + self._budget.reads)

    def _forked(self, cache: dict[str, Any], parents: Sequence[int]) -> dict[str, Any]:
        forked = copy.deepcopy(cache)  # A pass changes it in place.
        for states in forked.values():
            states.reorder_cache(self._tensor(parents))
        return forked

    def _pass(
        self, branches: Sequence[Branch], start: int, stop: int, cache: dict[str, Any], keeps: bool
    ) -> Reads:
        """It brings `cache` up to date."""
        width = stop - start
        tokens = np.empty((len(branches), width), np.int64)
        readers, places = [], []
        for row, branch in enumerate(branches):
            end = min(stop, branch.end)
            own = self._tree.sequences[branch.members.start][start:end]
            tokens[row, : len(own)], tokens[row, len(own) :] = own, own[-1]
            members = np.arange(branch.members.start, branch.members.stop)
            members = members[self._firsts[members] < end]
            member, column = np.nonzero(self._firsts[members, None] <= np.arange(start, end))
            readers.append(self._order[members[member]])
            places.append(row * width + column)
        distinct, rows = np.unique(np.concatenate(places), return_inverse=True)
        inputs = {"input_ids": self._tensor(tokens), "use_cache": keeps, **cache}
        logits, output = _logits_at(self._how, inputs, distinct // width, distinct % width)
        if keeps:
            [name] = output.keys() & _CACHE_NAMES
            cache[name] = output[name]
        return Reads(logits, rows, np.concatenate(readers), start + distinct[rows] % width)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self._how.model.device)


def _logits_at(
    how: OwnPasses, inputs: dict[str, Any], rows: Indices, columns: Indices
) -> tuple[Tensor, Any]:
    height, width = inputs["input_ids"].shape
    # From the end: prompt tuning puts tokens of its own in front.
    places = torch.as_tensor(rows), torch.as_tensor(columns - width)
    is_narrowed = False

    def narrow(_: torch.nn.Module, given: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        nonlocal is_narrowed
        is_narrowed = bool(given) and given[0].ndim == 3 and len(given[0]) == height
        return (given[0][places][None], *given[1:]) if is_narrowed else None

    with ExitStack() as undo:
        if how.narrows and (head := how.model.get_output_embeddings()) is not None:
            undo.enter_context(head.register_forward_pre_hook(narrow))
        output = how.model(**inputs)
    return (output.logits[0] if is_narrowed else output.logits[places]).float(), output
